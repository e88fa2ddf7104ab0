"""The free energy of independent spins in a Gaussian energy, where q-hat is c'(q).

    f = f-hat(0, h) + (1/2) of the integral of m q c''(q) dq.

It is stationary in the self-overlap where that is the spins' mean square, so it has no multiplier.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax.order.domain import SelfOverlapDomain
from rsbjax.order.steps import Steps, make_steps
from rsbjax.pde.boundary import Boundary
from rsbjax.pde.distribution import AbstractDistribution, Rescaled
from rsbjax.pde.grid import Resolution
from rsbjax.pde.term import AbstractExpansion, AbstractTerm, ParisiTerm
from rsbjax.replica.conjugate import AbstractSiteResponse
from rsbjax.replica.coupling import AbstractCoupling
from rsbjax.replica.covariance import CovarianceExpansion, CovarianceTerm, areas
from rsbjax.replica.functional import AbstractFunctional, AbstractLocal, Forces
from rsbjax.replica.overlap_functions import numbers_of
from rsbjax.replica.site import (
    AbstractSite,
    CavityField,
    cumulants,
    expand_site,
    site_value,
)


def _own_stiffness(covariance: CovarianceTerm) -> Array | float:
    return 0.0 if covariance.anisotropy is None else 2 * covariance.anisotropy


def _assemble(covariance: CovarianceTerm, steps: Steps) -> tuple[CavityField, Array]:
    """What acts on a spin, and the part of f that is in closed form."""
    (bends, moments), area = covariance.means(steps, 2), areas(steps)
    variance = steps.norm * steps.variance * bends[1:]
    # A linear part of c is a random field, and a step of its own beyond q = 0.
    random = covariance.c.derivative(jnp.zeros(()), 1)
    variance = jnp.append(variance, 0.0) + (jnp.arange(steps.u.size) == steps.count) * random
    count = steps.count + (random > 1e-30 * variance.sum())
    rest = _own_stiffness(covariance) - area[0] * bends[0], covariance.field, steps.T, steps.norm
    return CavityField(variance, jnp.append(steps.m, 0.0), count, *rest), area @ moments / 2


def iterated(
    site: AbstractSite, covariance: CovarianceTerm, domain: SelfOverlapDomain, T: Array, low: Array
) -> tuple[Array, Array]:
    """A rough RS state, by iterating its equations from a high or a `low` overlap.

    Returns eta over the self-overlap, and the latter.
    """
    z = np.linspace(-8, 8, 200)
    weights, c = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum(), covariance.c.derivative

    def update(_: Array, state: Array) -> Array:
        eta, norm = state
        q = jnp.maximum(norm - T * eta, 1e-6 * norm)
        spread = jnp.sqrt(c(q, 1) + 1e-12 * c(norm, 1))
        y = covariance.field + spread * z
        stiffness = _own_stiffness(covariance) - eta * c((q + norm) / 2, 2)
        top = cumulants(site, y, stiffness, T, 0.1 * spread, covariance.resolution)
        return (
            state + jnp.stack([-(weights * z) @ top.slope / spread, 2 * weights @ top.mean_s])
        ) / 2

    norm = jnp.where(low | ~domain.free, domain.norm, jnp.minimum(domain.span[1], 4 * domain.norm))
    first = jnp.stack([jnp.where(low, 0.9 * norm / T, 0.0), norm])
    eta, norm = lax.fori_loop(0, 40, update, first)
    least = 1e-11 / jnp.sqrt(norm * c(norm, 1))
    return jnp.clip(eta / norm, least, 0.999 / T), jnp.where(domain.free, norm, domain.norm)


class AbstractCavityResponse(AbstractSiteResponse):
    """Its part of f takes in that of the channel. The inputs are the site's, and a closed form."""

    def passed_on(self, strength: Array, steps: Steps) -> tuple[Array, Steps, float]:
        # At T = 0 the energy is f, and the strength is free to measure the degeneracy.
        return jnp.where(steps.zero_temperature, 1.0, strength), steps, 1.0

    def linear(self, inputs: tuple) -> Array:
        return jnp.stack([inputs[1], self.site.linear(inputs[0])])

    def remainder(self, jacobian: tuple) -> Array:
        return self.site.remainder(jacobian[0])

    def curvatures(self) -> Array:
        return super().curvatures()[:-1]


class _Response(AbstractCavityResponse):
    covariance: CovarianceTerm

    @property
    def data(self) -> tuple:
        return self.site.data, numbers_of(self.covariance)

    def data_of(self, term: "Cavity", T: Array) -> tuple:
        covariance = term.covariance
        top = self.site.data_of((term.site, covariance.field, covariance.resolution), T)
        return top, numbers_of(covariance)

    def inputs(self, data: tuple, strength: Array, steps: Steps) -> tuple:
        covariance, factor = (
            eqx.combine(data[1], self.covariance),
            self.passed_on(strength, steps)[0],
        )
        (cavity, closed), own = _assemble(covariance, steps), _own_stiffness(covariance)
        cavity = cavity._replace(stiffness=factor * (own + factor * (cavity.stiffness - own)))
        return self.site.inputs(data[0], strength, cavity), factor**2 * closed

    def conjugate(self) -> Array:
        return self.covariance.c.at_nodes(self.steps, 1)


class _ChannelSolved(AbstractCoupling):
    """q-hat is c'(q), so the overlaps that the spins then have differ from q."""

    prior: _Response

    def _covariance(self) -> CovarianceExpansion:
        return self.prior.covariance.expand(self.steps, 1)

    def _channels(self, quantity: Callable[[AbstractExpansion], Any]) -> Array:
        return quantity(self._covariance())

    def forces(self) -> Forces:
        c2, c3 = (self._covariance().derivative(order) for order in (2, 3))
        residual = 1 - self.steps.u - self.prior.site.squares()[0][:-1] / self.steps.norm
        replicon, one = 1 - c2 * self._prior_square(), 1 + 0 * residual
        rate = c3 * residual + c2 * replicon
        return Forces(c2 * residual, rate, residual, replicon, one, self.prior.conjugate())

    def growth(self, node: Array, rough: bool) -> Array:
        c2, c3, c4 = (self._covariance().derivative(order)[node] for order in (2, 3, 4))
        square = jnp.array([self._prior_square()[node], 0, 0])
        first, second = self._prior_growth(node, rough)
        slope = c3 * square + c2**2 * first
        return -jnp.stack([slope, c4 * square + 3 * c3 * c2 * first + c2**3 * second])

    def second_variation(self, rows: Array, columns: Array) -> Array:
        pace = self._covariance().derivative(2) / self.steps.norm
        return pace[rows, None] * pace[columns] * self.prior.site.second_variation(rows, columns)


class _Bare(eqx.Module):
    """The free energy of one spin in the field `unit * y + field`."""

    site: AbstractSite
    T: Array
    unit: Array
    field: Array
    stiffness: Array | float
    resolution: Resolution = eqx.field(static=True)

    def __call__(self, y: Array) -> Array:
        y, T = self.unit * y + self.field, jnp.where(self.T > 0, self.T, 1.0)
        stiffness = self.stiffness + 0 * T
        hot = cumulants(self.site, y[None], stiffness, T, T, self.resolution).f[0]
        s, logs, _ = self.site.values_at(y[None], stiffness, 0 * T, self.resolution)
        cold = jnp.where(logs > -1e200, s * (stiffness * s / 2 - y), jnp.inf).min()
        return jnp.where(self.T > 0, hot, cold)


class AbstractCavity(AbstractFunctional):
    """Independent spins in a field whose variance is a closed form of the steps."""

    site: AbstractSite
    terms: tuple[AbstractTerm, ...]
    """Others, which do not depend on x(q)."""
    loads: tuple[Array, ...]

    @abstractmethod
    def assembled(self, steps: Steps) -> tuple[CavityField, Array]:
        """What acts on a spin, and the part of f that is in closed form."""

    @abstractmethod
    def _bare(self, steps: Steps) -> tuple[Array, Array | float, Resolution]:
        """The root of the field's whole variance, the spin's own stiffness, and the grid."""

    def value(self, steps: Steps) -> Array:
        cavity, closed = self.assembled(steps)
        closed += sum(term.value(steps) for term in self.terms)
        return closed + site_value(self.site, cavity, self._bare(steps)[2])

    def parisi(self, steps: Steps) -> tuple[ParisiTerm, Steps]:
        cavity, (unit, stiffness, resolution) = self.assembled(steps)[0], self._bare(steps)
        eta = (stiffness - cavity.stiffness) / unit**2
        u = steps.T * eta + jnp.append(0.0, jnp.cumsum(cavity.variance[:-2])) / unit**2
        bare = _Bare(self.site, steps.T, unit, cavity.field, stiffness, resolution)
        kinks = (
            jnp.zeros(1)
            if isinstance(stiffness, float)
            else self.site.kinks(stiffness, 0 * eta).position
        )
        term = ParisiTerm(Boundary(bare, (kinks - cavity.field) / unit, True), resolution)
        rest = steps.count, jnp.maximum(eta, 1e-12), steps.T, steps.satisfiable
        return term, make_steps(jnp.minimum(u, 1.0), steps.m, *rest)

    def distribution(self, steps: Steps) -> AbstractDistribution:
        term, own = self.parisi(steps)
        return Rescaled(
            term.distribution(own), self._bare(steps)[0], self.assembled(steps)[0].field
        )


class Cavity(AbstractCavity):
    """Spins with the measure `site`, whose energy has this covariance."""

    covariance: CovarianceTerm

    def assembled(self, steps: Steps) -> tuple[CavityField, Array]:
        return _assemble(self.covariance, steps)

    def _bare(self, steps: Steps) -> tuple[Array, Array | float, Resolution]:
        unit = jnp.sqrt(self.covariance.c.derivative(steps.norm, 1))
        return unit, _own_stiffness(self.covariance), self.covariance.resolution

    def expand(self, steps: Steps, order: int) -> AbstractLocal:
        site = expand_site(self.site, self.assembled(steps)[0], self.covariance.resolution, order)
        terms = tuple(term.expand(steps, order) for term in self.terms)
        return _ChannelSolved(_Response(site, steps, self.covariance), terms, self.loads, steps)

    def clock(self, u: Array, steps: Steps) -> Array:
        return steps.norm * self.covariance.c.derivative(steps.norm * (1 - u), 1)
