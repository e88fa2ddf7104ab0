"""Ising spins whose couplings have random eigenvectors: Györgyi's section II D, and beyond."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import Check, enforce, must_be_positive, real, single_numbers
from rsbjax.models.discrete import Ising
from rsbjax.models.magnet import MAGNETISED, AbstractMagnet
from rsbjax.replica.couplings import Couplings, fractions_of
from rsbjax.replica.theory import Theory


class Hopfield(AbstractMagnet):
    """H = -sum over i < j of J_ij s_i s_j, with Hebb's J = xi^T xi / N for alpha N patterns.

    Its `magnetisation` is the overlap with one of the patterns.

    Args:
        alpha: The load, in patterns per spin.
        T: The temperature; T = 0 is exact.
        h: A field along that pattern.
    """

    alpha: Array
    T: Array
    h: Array

    scalars = MAGNETISED

    def __init__(self, alpha: ArrayLike, T: ArrayLike = 0.0, h: ArrayLike = 0.0) -> None:
        self.alpha, self.T, self.h = real("alpha", alpha), real("T", T), real("h", h)
        enforce([must_be_positive("alpha", self.alpha)])

    def checks(self) -> list[Check]:
        single_numbers({"alpha": self.alpha})
        return super().checks()

    def hottest(self) -> Array:
        return 1 + jnp.sqrt(self.alpha)

    def theory(self, magnetisation: Array) -> Theory:
        couplings = Couplings.hebb(self.alpha, self.h + magnetisation)
        return Theory(Ising(), couplings, energy=magnetisation**2 / 2)

    def describe(self) -> str:
        return (
            f"Hopfield network: alpha = {float(self.alpha):.12g}, T = {float(self.T):.12g}, "
            f"h = {float(self.h):.12g}\nJ = xi^T xi / N, without its diagonal\n"
            "Free energy, energy and entropy per spin; the entropy counts states"
        )


class OrthogonalGlass(AbstractMagnet):
    """Ising spins with H = -s.J s / 2, where J has these eigenvalues and random eigenvectors.

    Args:
        eigenvalues: From 2 to 10,000 numbers.
        weights: Their multiplicities or fractions; by default 1.
        T: The temperature.
        h: The external field.
    """

    eigenvalues: Array
    weights: Array
    T: Array
    h: Array

    def __init__(
        self,
        eigenvalues: ArrayLike | list[float],
        weights: ArrayLike | list[float] | None = None,
        T: ArrayLike = 0.0,
        h: ArrayLike = 0.0,
    ) -> None:
        self.eigenvalues, self.T, self.h = (
            real("eigenvalues", eigenvalues),
            real("T", T),
            real("h", h),
        )
        self.weights = (
            jnp.ones_like(self.eigenvalues) if weights is None else real("weights", weights)
        )
        enforce(self._couplings().transform.checks())

    def _couplings(self) -> Couplings:
        return Couplings.with_spectrum(self.eigenvalues, self.weights, self.h)

    def hottest(self) -> Array:
        return self._couplings().transform.edge()

    def theory(self) -> Theory:
        mean = fractions_of(self.eigenvalues, self.weights) @ self.eigenvalues
        return Theory(Ising(), self._couplings(), energy=-mean / 2)

    def describe(self) -> str:
        return (
            f"Ising spins with random orthogonal couplings: T = {float(self.T):.12g}, "
            f"h = {float(self.h):.12g}\n{self.eigenvalues.size} eigenvalues from "
            f"{float(self.eigenvalues.min()):.6g} to {float(self.eigenvalues.max()):.6g}\n"
            "Free energy, energy and entropy per spin; the entropy counts states"
        )
