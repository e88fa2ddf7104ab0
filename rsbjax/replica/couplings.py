"""The channel of pairwise couplings with random eigenvectors."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import Check, must_be_finite, real, single_numbers
from rsbjax.replica.channel import AbstractChannel
from rsbjax.replica.prior import AbstractPrior
from rsbjax.replica.transforms import AbstractTransform, Hebb, Listed

MAX_EIGENVALUES = 10_000


def fractions_of(eigenvalues: Array, weights: Array | None) -> Array:
    """The share of each of a user's eigenvalues."""
    if eigenvalues.ndim != 1 or not 2 <= eigenvalues.size <= MAX_EIGENVALUES:
        raise ValueError(f"eigenvalues must be a flat list of 2 to {MAX_EIGENVALUES:,} numbers.")
    weights = jnp.ones_like(eigenvalues) if weights is None else weights
    if weights.shape != eigenvalues.shape:
        raise ValueError(f"weights needs one number for each of {eigenvalues.size} eigenvalues.")
    return weights / jnp.abs(weights).sum()


class Couplings(AbstractChannel):
    """The energy -s.J s / 2 of Ising spins, where J has random eigenvectors and a trace of 0.

    Make one with `hebb` or `with_spectrum`. It is the only channel of its theory.
    """

    transform: AbstractTransform
    field: Array

    @staticmethod
    def hebb(load: ArrayLike, field: ArrayLike = 0.0) -> "Couplings":
        """Hebb's rule, for patterns that the spins do not overlap with.

        Args:
            load: Their number per spin.
            field: It adds minus this times the sum of s to the energy.
        """
        return Couplings(Hebb(real("load", load), jnp.ones(())), real("field", field))

    @staticmethod
    def with_spectrum(
        eigenvalues: ArrayLike | list,
        weights: ArrayLike | list | None = None,
        field: ArrayLike = 0.0,
    ) -> "Couplings":
        """Any spectrum. Its mean is taken off, since that only adds a constant to the energy.

        Args:
            eigenvalues: From 2 to 10,000 numbers.
            weights: Their multiplicities or fractions; by default 1.
            field: It adds minus this times the sum of s to the energy.
        """
        values = real("eigenvalues", eigenvalues)
        fractions = fractions_of(values, None if weights is None else real("weights", weights))
        return Couplings(Listed(values - fractions @ values, fractions), real("field", field))

    def checks(self) -> list[Check]:
        single_numbers({"field": self.field})
        return [must_be_finite("field", self.field), *self.transform.checks()]

    def fingerprint(self) -> Array:
        probes = jnp.linspace(0.1, 2, 8) / self.transform.unit()
        return jnp.append(self.transform.forward(probes / 3), self.field)

    def unit(self, prior: AbstractPrior) -> Array:
        return self.transform.unit()

    def over(self, unit: Array) -> Self:
        return type(self)(self.transform.over(unit), self.field / unit)
