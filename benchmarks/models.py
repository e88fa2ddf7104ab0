"""Time the SK ground state and some capacities against the baseline's perceptron solve, in one run.

    python benchmarks/models.py

Each is compiled first. It then alternates with the baseline at alpha = 3 and kappa = T = 0, and the
medians are reported. The references are published, or from a separate program.
"""

import statistics

import numpy_baseline
from measure import machine, timed

import rsbjax as rsb

REPEATS = 3


def ground_state():
    found = rsb.solve(rsb.SK())
    return float(found.free_energy), float(found.error.free_energy)


def capacity(kappa):
    found = rsb.capacity(kappa)
    return float(found.alpha), float(found.error)


CASES = {
    "SK, T = 0": (ground_state, (), -0.7631667265),
    **{
        f"capacity, kappa = {kappa}": (capacity, (kappa,), exact)
        for kappa, exact in {-0.1: None, -0.5: 4.69659724, -1: 12.2805692, -2.5: None}.items()
    },
}


def main():
    print(f"{machine()}\ncase | value | error | distance | time | times the baseline's")
    for name, (function, arguments, exact) in CASES.items():
        value, error = function(*arguments)
        runs = [
            (timed(numpy_baseline.solve, 3.0, 0.0)[0], timed(function, *arguments)[0])
            for _ in range(REPEATS)
        ]
        theirs, ours = map(statistics.median, zip(*runs, strict=True))
        distance = "" if exact is None else f"{abs(value - exact):.0e}"
        row = (
            name,
            f"{value:.9f}",
            f"{error:.0e}",
            distance,
            f"{ours:.2f} s",
            f"{ours / theirs:.2f}",
        )
        print(*row, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
