"""Time a full-RSB sweep and RS ones against the NumPy baseline, in one run.

    python benchmarks/sweep.py

The grid is 32 x 32 in alpha from 2.5 to 8 and kappa from 0 to 1, at T = 0 and tol = 1e-6. The
baseline solves 16 of its points, half before the sweep and half after. Errors at those points are
distances from `solve` at its default tol. Two grids of a tenth of the size show how the cost grows.
The baseline solves no RS point, so those sweeps are set against the same time of it.
"""

import statistics
from functools import partial

import jax
import numpy as np
import numpy_baseline
from measure import machine, peak_gigabytes, timed

import rsbjax as rsb

SAMPLE = [(i, j) for i in (1, 11, 20, 30) for j in (1, 11, 20, 30)]


SYMMETRIC = {
    "satisfiable": {"alpha": np.linspace(0.1, 1.2, 32), "kappa": np.linspace(0, 0.3, 32)},
    "warm": {"alpha": np.linspace(0.5, 3, 32), "T": np.linspace(0.5, 2, 32)},
}


def sweep(rows, columns):
    over = {"alpha": np.linspace(2.5, 8, rows), "kappa": np.linspace(0, 1, columns)}
    return rsb.sweep(rsb.Perceptron(3.0), over, tol=1e-6, progress=False)


def baseline(indices):
    alpha, kappa = np.linspace(2.5, 8, 32), np.linspace(0, 1, 32)
    return {(i, j): timed(numpy_baseline.solve, alpha[i], kappa[j]) for i, j in indices}


def main():
    jax.config.update("jax_enable_compilation_cache", False)
    print(machine())
    print(f"compilation and 4 points: {timed(sweep, 2, 2)[0]:.1f} s")
    runs, small = baseline(SAMPLE[::2]), timed(sweep, 10, 10)[0]
    before, (large, grid) = peak_gigabytes(), timed(sweep, 32, 32)
    after, small = peak_gigabytes(), (small + timed(sweep, 10, 10)[0]) / 2
    runs |= baseline(SAMPLE[1::2])

    slow, fast = statistics.mean(seconds for seconds, _ in runs.values()), large / grid.phase.size
    print(f"converged: {int(grid.converged.sum())} of {grid.phase.size};", *np.unique(grid.phase))
    print(f"a point: {fast:.3f} s, baseline {slow:.2f} s, speed-up {slow / fast:.1f}")
    print(f"ten times the points: {10 * fast / (small / 100):.1f} times the time")
    print(f"peak memory: {before:.2f} GB after 100 points, {after:.2f} GB after {grid.phase.size}")

    symmetric = partial(rsb.sweep, rsb.Perceptron(1), tol=1e-6, progress=False)
    print(f"compilation and an RS point: {timed(symmetric, {'alpha': [1]})[0]:.1f} s")
    for name, over in SYMMETRIC.items():
        seconds, found = timed(symmetric, over)
        point = seconds / found.phase.size
        print(f"{name}:", *np.unique(found.phase), f"{point:.5f} s, speed-up {slow / point:.0f}")

    errors = []
    for index, (_, (theirs, _)) in runs.items():
        point = grid.isel(alpha=index[0], kappa=index[1])
        exact = float(rsb.solve(rsb.Perceptron(point.alpha.item(), point.kappa.item())).free_energy)
        errors.append(np.abs(np.array([theirs, point.free_energy.item()]) - exact) / max(exact, 1))
    print("largest relative error of f: baseline {:.0e}, sweep {:.0e}".format(*np.max(errors, 0)))


if __name__ == "__main__":
    main()
