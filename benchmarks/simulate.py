"""Time the simulations, and compare them with the theory.

    python benchmarks/simulate.py [wendemuth] [digits]

The digits need scikit-learn.
"""

import sys

from measure import machine, timed

import rsbjax as rsb
from rsbjax import simulate


def wendemuth(samples=8):
    print("Wendemuth's algorithm at alpha = kappa = 1, compilation included")
    for inputs in 500, 1000:
        seconds, found = timed(lambda n: simulate.wendemuth(1, 1, n, samples=samples), inputs)
        print(
            f"N = {inputs}: error {found.mean:.4f} +/- {found.standard_error:.4f} from {samples} "
            f"samples, {seconds / samples:.1f} s each, at most {found.steps.max():,} steps"
        )


def digits(samples=400):
    from sklearn.datasets import load_digits

    data = simulate.Data(load_digits().data / 16)
    twin = simulate.Correlated(data.spectrum.eigenvalues)
    print(f"Digits, {data.spectrum.describe()}; {samples} samples")
    print("| α | theory | Gaussian | separable | digits | separable |")
    for alpha in 0.125, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75:
        cells = [f"{alpha:g}", f"{rsb.margin(alpha, spectrum=data.spectrum):.4f}"]
        for ensemble in twin, data:
            found = simulate.margin(alpha, ensemble, samples=samples)
            cells += [f"{found.mean:.4f} ± {found.standard_error:.4f}", f"{found.separable:.0%}"]
        print(f"| {' | '.join(cells)} |")
    print(f"Capacity at kappa = 0: theory {rsb.capacity(spectrum=data.spectrum).alpha:.3f}")
    for ensemble in twin, data:
        found = simulate.capacity(0, ensemble, samples=samples)
        print(f"{ensemble}: {found.mean:.3f} +/- {found.standard_error:.3f}")


if __name__ == "__main__":
    print(machine())
    for name in sys.argv[1:] or ["wendemuth", "digits"]:
        {"wendemuth": wendemuth, "digits": digits}[name]()
