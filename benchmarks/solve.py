"""Time a default solve against the NumPy baseline, in one run.

    python benchmarks/solve.py

Errors are distances from values extrapolated for this project by a separate program. Compiled
solves and the baseline alternate, and the median of each is reported. A first result is the command
line in a new process, with no compilation cache.
"""

import os
import resource
import statistics
import subprocess
import sys

import numpy_baseline
from measure import machine, peak_gigabytes, timed

import rsbjax as rsb

POINTS = {(3.0, 0.0): 0.1175885704, (1.0, 1.0): 0.1358402603, (6.0, 0.0): 0.8053812051}
REPEATS = 3


def compiled(alpha, kappa):
    return float(rsb.solve(rsb.Perceptron(alpha, kappa)).free_energy)


def first_result():
    command = [sys.executable, "-m", "rsbjax", "solve", "perceptron", "--alpha", "3"]
    environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return peak_gigabytes(resource.RUSAGE_CHILDREN)


def main():
    first, gigabytes = timed(first_result)
    print(machine())
    compiled(3.0, 0.0)
    print("alpha kappa | baseline   error | rsbjax   error | speed-up")
    baselines = []
    for point, exact in POINTS.items():
        runs = [
            (timed(numpy_baseline.solve, *point), timed(compiled, *point)) for _ in range(REPEATS)
        ]
        slow, fast = (statistics.median(run[side][0] for run in runs) for side in (0, 1))
        (_, (theirs, _)), (_, ours) = runs[0]
        baselines.append(slow)
        print(
            f"{point[0]:5g} {point[1]:5g} | {slow:6.2f} s {abs(theirs - exact):7.0e} | "
            f"{fast:4.2f} s {abs(ours - exact):7.0e} | {slow / fast:.1f}"
        )
    print(
        f"first result: {first:.1f} s, "
        f"{first / baselines[0]:.1f} times the baseline, {gigabytes:.2f} GB"
    )


if __name__ == "__main__":
    main()
