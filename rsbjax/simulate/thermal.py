"""What parallel tempering returns, and whether it reached equilibrium."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rsbjax.simulate.statistics import Samples, with_error

# Fewer samples than this do not show the size of their own errors.
_LEAST_SAMPLES = 10
# The chance that a run in equilibrium fails at any of its temperatures, for Gaussian errors.
_FALSE_ALARM = 0.01
_ROUNDING = 1e-10


@dataclass(frozen=True, repr=False, eq=False)
class Tempering:
    """Averages over the second half of a run. Each mean has the temperatures on its first axis."""

    T: np.ndarray
    """The temperatures, in rising order."""
    h: float
    """The field."""
    energy: Samples
    """H / N."""
    overlaps: Samples
    """The probability of each `q` between two replicas. Times N / 2, it is the density P(q)."""
    drift: Samples
    """The energy in the second half of the run, less that in its second quarter."""
    memory: Samples
    """A replica's overlap with its own past, less that with the other replica's past."""
    acceptance: np.ndarray
    """The share of the swaps that were accepted, between each temperature and the next."""
    sweeps: int
    """The length of the run, with the half that is discarded."""
    seed: int
    """The seed of the random numbers."""
    alpha: float | None = None
    """For Hopfield, the load that was simulated: a whole number of patterns over N."""

    @property
    def q(self) -> np.ndarray:
        """The N + 1 overlaps that two replicas can have, from -1 to 1."""
        spins = self.overlaps.values.shape[-1] - 1
        return np.arange(-spins, spins + 1, 2) / spins

    @property
    def equilibrated(self) -> np.ndarray:
        """At each temperature, whether `drift` and `memory` are 0 within their errors.

        They must be so at every higher one too, since states come down from there. It is False
        with fewer than 10 samples, which are too few to tell.
        """
        from scipy.special import stdtrit

        samples = len(self.energy.values)
        # Two tests at each temperature, with two tails each.
        allowed = -stdtrit(samples - 1, _FALSE_ALARM / (4 * self.T.size))
        tests = self.drift, self.memory
        passed = [abs(test.mean) <= allowed * test.standard_error + _ROUNDING for test in tests]
        return np.logical_and.accumulate(np.all(passed, 0)[::-1])[::-1] & (
            samples >= _LEAST_SAMPLES
        )

    def _settings(self) -> dict[str, Any]:
        model = (
            {"model": "SK"} if self.alpha is None else {"model": "Hopfield", "alpha": self.alpha}
        )
        size = {"spins": self.q.size - 1, "samples": len(self.energy.values), "sweeps": self.sweeps}
        return model | {"h": self.h} | size | {"seed": int(self.seed)}

    def to_dict(self) -> dict[str, Any]:
        """The settings and every result, as plain Python values."""
        arrays = {n: getattr(self, n).tolist() for n in ("T", "q", "acceptance", "equilibrated")}
        means = {n: getattr(self, n).to_dict() for n in ("energy", "overlaps", "drift", "memory")}
        return self._settings() | arrays | means

    def __repr__(self) -> str:
        squares = Samples(self.overlaps.values @ self.q**2)
        failed = "no: add sweeps" if len(squares.values) >= _LEAST_SAMPLES else "too few samples"
        columns = {
            "T": [f"{T:.5g}" for T in self.T],
            "energy": map(with_error, self.energy.mean, self.energy.standard_error),
            "<q^2>": map(with_error, squares.mean, squares.standard_error),
            "swaps": [*(f"{share:.0%}" for share in self.acceptance), ""],
            "equilibrated": ["yes" if passed else failed for passed in self.equilibrated],
        }
        rows = [columns, *zip(*columns.values(), strict=True)]
        settings = ", ".join(f"{name} {value}" for name, value in self._settings().items())
        return "\n".join([settings, *("{:<9} {:<23} {:<23} {:<6} {}".format(*r) for r in rows)])
