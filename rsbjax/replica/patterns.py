"""The channels of random patterns, each of which costs a potential of its stability."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm
from jax.tree_util import Partial
from jax.typing import ArrayLike

from rsbjax._core.checks import Check, must_be_positive, real, single_numbers
from rsbjax._core.control import stop_gradient
from rsbjax._core.integrate import gauss_legendre
from rsbjax.pde.boundary import WALL, Boundary
from rsbjax.pde.diagnosis import unlisted
from rsbjax.pde.grid import Resolution
from rsbjax.pde.initial import AbstractStart, Points, check_start
from rsbjax.pde.term import AbstractTerm, ParisiTerm
from rsbjax.replica.allowed import Allowed
from rsbjax.replica.channel import AbstractTermChannel
from rsbjax.replica.overlap_functions import (
    AbstractOverlapFunction,
    Given,
    Identity,
    overlap_function,
)
from rsbjax.replica.potential import AbstractPotential, ReducedPotential, check_potential, pieces
from rsbjax.replica.prior import AbstractPrior
from rsbjax.replica.small_field import SmallFieldTerm
from rsbjax.replica.variance import InVariance

PROBES = np.sinh(np.linspace(-2.5, 2.5, 101) + 0.01234567)
"""Where a user's function is evaluated to recognise it; at no round number, so on no jump."""


def _cost(
    potential: AbstractPotential, kappa: Array, satisfiable: Array, allowed: Allowed, y: Array
) -> Array:
    return jnp.where(satisfiable, WALL * allowed.violated(y), potential(y, kappa))


class AbstractPatterns(AbstractTermChannel):
    """A load of patterns with a potential."""

    load: Array
    potential: AbstractPotential
    kappa: Array

    def _take(self, load: ArrayLike, potential: AbstractPotential, kappa: ArrayLike) -> None:
        check_potential(potential)
        self.load, self.potential, self.kappa = real("load", load), potential, real("kappa", kappa)

    def _costs(self, y: ArrayLike) -> Array:
        return jax.vmap(lambda y: self.potential(y, self.kappa))(jnp.asarray(y))

    def allowed(self) -> Allowed:
        """The stabilities at which the potential is least."""
        return Allowed(self.potential.points(self.kappa), self.least()[1])

    def least(self) -> tuple[Array, Array, Array]:
        """The potential's `floor`."""
        return self.potential.floor(self.kappa)

    def boundary(self, satisfiable: Array | bool = False) -> Boundary:
        """The potential, or if `satisfiable` a wall around the allowed stabilities."""
        value = Partial(_cost, self.potential, self.kappa, jnp.asarray(satisfiable), self.allowed())
        return Boundary(value, self.potential.points(self.kappa), self.potential.smooth_bend)

    def checks(self) -> list[Check]:
        single_numbers({"load": self.load, "kappa": self.kappa})
        return [must_be_positive("load", self.load), *self.potential.checks(self.kappa)]

    def fingerprint(self) -> Array:
        return jnp.concatenate([self.load[None], self._costs(PROBES), self.allowed().points])

    def over(self, unit: Array) -> Self:
        return eqx.tree_at(lambda a: a.potential, self, ReducedPotential(self.potential, unit))

    def diagnosis(self) -> str:
        return unlisted(self.boundary())


class Patterns(AbstractPatterns):
    """Random patterns, each of which adds a potential of its stability y to the energy.

    Args:
        load: Their number per synapse.
        potential: `Power(b)`, `Potential(fn)` or another.
        kappa: The margin that the potential is given.
        start: The distribution of a part of y that is the same in every replica, as `Points` or a
            `Density`. The SPDE starts from it.
        variance: The covariance c(q) of the rest of y between replicas of overlap q, given as for
            `Covariance`, with c(0) = 0. By default it is q.
    """

    start: AbstractStart | None
    variance: AbstractOverlapFunction | None

    def __init__(
        self,
        load: ArrayLike,
        potential: AbstractPotential,
        kappa: ArrayLike = 0.0,
        *,
        start: AbstractStart | None = None,
        variance: Given | AbstractOverlapFunction | None = None,
    ) -> None:
        self._take(load, potential, kappa)
        check_start(start)
        self.start = start
        self.variance = None if variance is None else overlap_function("variance", variance)

    @property
    def plain(self) -> bool:
        """Whether the stability is a Gaussian whose variance is the self-overlap."""
        return self.start is None and self.variance is None

    def term(
        self, prior: AbstractPrior, satisfiable: Array, resolution: Resolution
    ) -> tuple[Array, AbstractTerm]:
        own = self.boundary(satisfiable)
        term = ParisiTerm(
            Boundary(own.value, own.breakpoints, own.smooth_bend, self.start), resolution
        )
        if prior.unit_norm and self.variance is None:
            return self.load, term
        return self.load, InVariance(term, self.variance or Identity())

    def at_capacity(self) -> tuple[Array, Array]:
        """For RS on the sphere as q nears 1: its share of the capacity, and of the instability."""
        c, allowed = self.variance or Identity(), self.allowed()
        total, slope, bend = (c.derivative(jnp.ones(()), order) for order in range(3))
        y, weights, _ = (self.start or Points(0.0)).rule(Resolution())

        def at(y: Array) -> Array:
            own = Allowed((allowed.points - y) / jnp.sqrt(total), allowed.pieces)
            return jnp.stack([total * own.squared_distance(), own.violations()])

        distance, violations = self.load * weights @ jax.vmap(at)(y)
        return distance / slope, violations + bend * distance / slope**2

    def checks(self) -> list[Check]:
        checks = super().checks() + ([] if self.start is None else self.start.checks())
        if self.variance is None:
            return checks
        ends = self.variance.derivative(jnp.arange(2.0), 0)
        sentence = "A variance must vanish at q = 0: give what all replicas share as start."
        vanishes = Check(jnp.abs(ends[0]) <= 1e-12 * ends[1], sentence)
        return [*checks, *self.variance.checks("variance"), vanishes]

    def fingerprint(self) -> Array:
        parts = [super().fingerprint()]
        if self.start is not None:
            y, weights, _ = self.start.rule(Resolution())
            parts.append(weights @ jnp.cos(y[:, None] * PROBES[::10] + 1))
        if self.variance is not None:
            parts.append(self.variance.derivative(jnp.linspace(0, 1, 33), 0))
        return jnp.concatenate(parts)

    def unit(self, prior: AbstractPrior) -> Array | None:
        return self.boundary().height() if self.potential.smooth_bend else None

    def mean_potential(self) -> Array:
        """That over a unit Gaussian, which is most of the energy at high T."""
        lower, upper = pieces(self.potential.points(self.kappa))
        y, weights = gauss_legendre(jnp.append(lower, upper[-1]), 64)
        return weights * norm.pdf(y) @ self._costs(y)

    def scale_free(self) -> Array:
        """Whether it counts errors without a margin, which does not depend on the norm."""
        costs = stop_gradient(self)._costs(np.array([-2.0, -1.0, 1.0, 2.0]))
        return (self.allowed().points == 0).all() & (costs[::2] == costs[1::2]).all() & self.plain

    def admits(self, satisfiable: Array) -> Check:
        """The condition under which a wall stands for the potential."""
        _, allowed, in_part = self.least()
        sentence = (
            "The satisfiable phase needs a potential that is least on whole intervals, "
            "with their ends among its breakpoints."
        )
        return Check(~satisfiable | (allowed.any() & ~in_part), sentence)


class SmallField(AbstractPatterns):
    """`Patterns` to second order in the potential over T, without the first: Györgyi's VI E.

    It needs T > 0, and a prior whose self-overlap is 1.

    Args:
        load: The number of patterns per synapse.
        potential: `Power(b)`, `Potential(fn)` or another.
        kappa: The margin that the potential is given.
    """

    def __init__(
        self, load: ArrayLike, potential: AbstractPotential, kappa: ArrayLike = 0.0
    ) -> None:
        self._take(load, potential, kappa)

    def term(
        self, prior: AbstractPrior, satisfiable: Array, resolution: Resolution
    ) -> tuple[Array, AbstractTerm]:
        return self.load, SmallFieldTerm(self.boundary(), resolution)
