"""The channel of a Gaussian energy with covariance N c(q): Györgyi's Eq. 6.51."""

from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import Check, must_be_finite, real, single_numbers
from rsbjax.order.steps import Steps
from rsbjax.pde.distribution import AbstractDistribution, Gaussian, Rescaled
from rsbjax.pde.grid import Resolution
from rsbjax.pde.term import AbstractClosedForm, AbstractExpansion, AbstractTerm
from rsbjax.replica.channel import AbstractTermChannel
from rsbjax.replica.overlap_functions import (
    AbstractOverlapFunction,
    Combination,
    Given,
    numbers_of,
    overlap_function,
)
from rsbjax.replica.prior import AbstractPrior


def areas(steps: Steps) -> Array:
    """The integral of m dq above the top overlap, and over each step."""
    return steps.norm * jnp.append(steps.eta, steps.m * steps.variance)


class CovarianceTerm(AbstractTerm):
    """-(1/2) of the integral of m (c' + h^2) dq. The field h enters so only on the sphere."""

    c: AbstractOverlapFunction
    field: Array
    resolution: Resolution = eqx.field(static=True)
    anisotropy: Array | None = None
    """For independent spins alone."""

    def means(self, steps: Steps, order: int) -> tuple[Array, Array]:
        return self.c.means(steps, order, self.resolution)

    def value(self, steps: Steps) -> Array:
        return -areas(steps) @ (self.means(steps, 1)[0] + self.field**2) / 2

    def expand(self, steps: Steps, order: int) -> "CovarianceExpansion":
        return CovarianceExpansion(self, steps)

    def distribution(self, steps: Steps) -> AbstractDistribution:
        # A spin follows its field y as y / mu, with thermal variance T / mu, and is Gaussian.
        mu = 1 / steps.eta + steps.eta * self.means(steps, 2)[0][0]
        mean = mu * self.field * steps.delta[-1]
        return Rescaled(Gaussian(jnp.zeros(1)), jnp.sqrt(mu * (mu - steps.T) - mean**2), mean)


class CovarianceExpansion(AbstractClosedForm, AbstractExpansion):
    term: CovarianceTerm
    steps: Steps

    @property
    def data(self) -> Any:
        return numbers_of(self.term)

    def data_of(self, term: CovarianceTerm, T: Array) -> Any:
        return numbers_of(term)

    def inputs(self, data: Any, strength: Array, steps: Steps) -> Array:
        return strength**2 * eqx.combine(data, self.term).value(steps)

    def derivative(self, order: int) -> Array:
        """That of c at each node, by the overlap over the self-overlap."""
        return self.steps.norm**order * self.term.c.at_nodes(self.steps, order)

    def squares(self) -> tuple[Array, Array]:
        return self.derivative(1) + self.steps.norm * self.term.field**2, self.derivative(2)

    def growth(self, node: Array, rough: bool) -> Array:
        return jnp.array([[self.derivative(order)[node], 0, 0] for order in (3, 4)])

    def replicons(self, nodes: Array) -> Array:
        return self.derivative(2)[nodes[0]]


class Covariance(AbstractTermChannel):
    """A Gaussian energy with E[H(s) H(s')] = N c(s.s' / N), as in a spin glass.

    Args:
        c: A JAX function of one overlap, whose power series has no negative coefficient; or the
            coefficient of each power, as in `{2: 0.5}`.
        field: It adds minus this times the sum of s to the energy. Beside another kind of channel
            it needs the prior `Spherical()`.
        anisotropy: It adds this times the sum of s^2 to the energy of independent spins, if there
            is no other kind of channel.
    """

    c: AbstractOverlapFunction
    field: Array | None
    anisotropy: Array | None

    def __init__(
        self,
        c: Given | AbstractOverlapFunction,
        field: ArrayLike | None = None,
        anisotropy: ArrayLike | None = None,
    ) -> None:
        self.c = overlap_function("covariance", c)
        self.field = None if field is None else real("field", field)
        self.anisotropy = None if anisotropy is None else real("anisotropy", anisotropy)

    @staticmethod
    def sum(parts: list["Covariance"]) -> "Covariance":
        """That of the sum of independent energies."""
        given = (
            [a for a in row if a is not None]
            for row in zip(*((a.field, a.anisotropy) for a in parts), strict=True)
        )
        c = Combination(tuple(part.c for part in parts), jnp.ones(()))
        return (
            parts[0] if len(parts) == 1 else Covariance(c, *(sum(a) if a else None for a in given))
        )

    @property
    def h(self) -> Array:
        return jnp.zeros(()) if self.field is None else self.field

    def term(
        self, prior: AbstractPrior, satisfiable: Array, resolution: Resolution
    ) -> tuple[Array, CovarianceTerm]:
        return jnp.ones(()), CovarianceTerm(self.c, self.h, resolution, self.anisotropy)

    def checks(self) -> list[Check]:
        given = {"field": self.h, "anisotropy": self.anisotropy}
        single_numbers(given)
        finite = (must_be_finite(name, a) for name, a in given.items() if a is not None)
        return [*finite, *self.c.checks("covariance")]

    def fingerprint(self) -> Array:
        own = jnp.array([a for a in (self.h, self.anisotropy) if a is not None])
        return jnp.append(self.c.derivative(jnp.linspace(0, 1, 33), 0), own)

    def unit(self, prior: AbstractPrior) -> Array:
        ends = self.c.derivative(jnp.arange(2.0) * prior.domain().norm, 0)
        return jnp.sqrt(2 * (ends[1] - ends[0]))

    def over(self, unit: Array) -> Self:
        own = (None if a is None else a / unit for a in (self.field, self.anisotropy))
        return type(self)(Combination((self.c,), unit**-2), *own)
