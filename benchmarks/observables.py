"""Time what follows from a solution, in units of the solve itself, all compiled.

    python benchmarks/observables.py

The observables are those of a fresh solution: the stabilities with their atoms, gaps, a mean and
200 values of the density, the overlap distribution, and 32 replicons. The gradient and the Hessian
are those of f by alpha and kappa, and include their solve.
"""

import statistics

import jax
import jax.numpy as jnp
import numpy as np
from measure import machine, timed

import rsbjax as rsb

POINTS = (3.0, 0.0, 0.0), (1.0, 1.0, 0.0), (3.0, 0.0, 0.1), (3.0, 0.0, 0.5)
REPEATS = 5


def observe(sol):
    rho, q = sol.stabilities, np.linspace(sol.q_min, sol.q_ea, 32)
    stabilities = rho.atoms, rho.gaps, rho.mean(jnp.abs), rho.density(np.linspace(-3, 3, 200))
    return jax.block_until_ready(
        (stabilities, sol.overlaps.atoms, sol.overlaps.density(q), sol.replicon(q))
    )


def times(alpha, kappa, T):
    def free_energy(p):
        return rsb.solve(rsb.Perceptron(p[0], p[1], T)).free_energy

    solve, sol = timed(lambda: jax.block_until_ready(rsb.solve(rsb.Perceptron(alpha, kappa, T))))
    derivatives = (
        timed(lambda d=d: d(free_energy)(np.array([alpha, kappa])).tolist())[0]
        for d in (jax.grad, jax.hessian)
    )
    return solve, timed(observe, sol)[0], *derivatives


def main():
    print(machine())
    print("alpha kappa    T |  solve | observables gradient Hessian")
    for point in POINTS:
        runs = [times(*point) for _ in range(REPEATS + 1)][1:]
        solve, *rest = map(statistics.median, zip(*runs, strict=True))
        print(
            "{:5g} {:5g} {:4g} | {:4.2f} s |".format(*point, solve),
            "{:11.2f} {:8.2f} {:7.2f}".format(*(time / solve for time in rest)),
        )


if __name__ == "__main__":
    main()
