"""Ising spins whose couplings have random eigenvectors.

The steps are those of the field's variance q-hat, whose total is their self-overlap. In those f is
a maximum over the shape and a minimum over the total, whereas in the spins' own overlaps it is a
saddle. With Delta the inverse R-transform of Delta-hat(q-hat),

    f = f-hat(0, h) + (1/2) of the integral of Delta over q-hat, from 0 to that total.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax._core.autodiff import displacement
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.cavity import AbstractCavity, AbstractCavityResponse
from rsbjax.replica.coupling import AbstractCoupling
from rsbjax.replica.functional import AbstractLocal, Forces
from rsbjax.replica.site import AbstractSite, CavityField, cumulants, expand_site
from rsbjax.replica.transforms import AbstractTransform

_NODES = 32


class _Cells(NamedTuple):
    """The range above the top overlap, and then each step."""

    variance: Array
    top: Array
    rise: Array
    """Delta-hat at its upper end, and how much that rises across it."""

    @staticmethod
    def of(steps: Steps) -> "_Cells":
        variance, delta = jnp.append(steps.T * steps.eta, steps.variance), steps.delta[:-1]
        rows = variance, jnp.append(0.0, delta), jnp.append(steps.eta, steps.m * steps.variance)
        return _Cells(*(steps.norm * row for row in rows))

    def means(self, transform: AbstractTransform, orders: int, count: int = _NODES) -> Array:
        """Those of Delta and its derivatives times the powers of the share of the rise."""
        # Delta has poles just beyond either end of its range.
        nodes, weights = np.polynomial.legendre.leggauss(count)
        shares, weights = (1 + np.sin(np.pi * nodes / 2)) / 2, weights * np.cos(np.pi * nodes / 2)
        weights /= weights.sum()
        rows = jnp.stack(transform.inverse(self.top[:, None] + self.rise[:, None] * shares, orders))
        return rows @ (weights * shares ** np.arange(3)[:, None]).T

    def closed(self, means: Array, factor: Array | float = 1.0) -> Array:
        """The second term of f, to second order about the cells that the `means` belong to."""
        a, b = (displacement(factor * row) for row in (self.top, self.rise))
        value, slope, bend = means
        second = a * a * bend[:, 0] + 2 * a * b * bend[:, 1] + b * b * bend[:, 2]
        return (
            factor
            * self.variance
            @ (value[:, 0] + a * slope[:, 0] + b * slope[:, 1] + second / 2)
            / 2
        )


def spin_steps(transform: AbstractTransform, steps: Steps) -> Steps:
    """The same x(q) in the spins' overlaps, whose self-overlap is 1."""
    cells = _Cells.of(steps)
    slopes = cells.means(transform, 2)[1, :, 0]
    u = jnp.cumsum(cells.variance * slopes)
    shown = steps._replace(norm=jnp.ones(()))
    return shown.reshaped(u[:-1] / u[-1], steps.m, steps.count, cells.rise[0] * slopes[0] / u[-1])


def field_steps(transform: AbstractTransform, steps: Steps) -> Steps:
    """The inverse of `spin_steps`."""
    hat = transform.forward(steps.norm * steps.delta)
    cells = _Cells(_Cells.of(steps).variance, jnp.append(0.0, hat[:-1]), jnp.diff(hat, prepend=0.0))
    u = jnp.cumsum(cells.variance / cells.means(transform, 2)[1, :, 0])
    return steps._replace(norm=u[-1]).reshaped(u[:-1] / u[-1], steps.m, steps.count, hat[0] / u[-1])


def lost_entropy(transform: AbstractTransform, steps: Steps) -> Array:
    """Minus the entropy at T = 0."""
    top = _Cells(*(row[:1] for row in _Cells.of(steps)))
    return top.rise[0] * top.means(transform, 1)[0, 0, 0] / 2


def rough_state(
    site: AbstractSite, transform: AbstractTransform, field: Array, T: Array, low: Array
) -> tuple[Array, Array]:
    """A rough RS state, from a high or a `low` overlap: its eta and its self-overlap."""
    z, most = np.linspace(-8, 8, 200), 0.999 * transform.edge()
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()

    def update(_: Array, state: Array) -> Array:
        (hat, variance), spread = state, jnp.sqrt(state[1])
        top = cumulants(site, field + spread * z, -hat, T, 0.1 * spread, Resolution())
        measured = jnp.maximum(-(weights * z) @ top.slope / spread, 1e-11)
        delta, slope = transform.inverse(hat, 2)
        growth = jnp.clip(measured / delta, 0.1, 2.0) ** 0.5
        wanted = (weights @ top.slope**2 + 1e-6) / slope
        return jnp.stack([jnp.minimum(hat * growth, (hat + most) / 2), jnp.sqrt(variance * wanted)])

    ordered = 1 / transform.inverse(jnp.zeros(()), 2)[1]
    first = jnp.stack([jnp.minimum(0.01 * ordered, most / 2), jnp.where(low, 1e-4, 1.0) * ordered])
    hat, variance = lax.fori_loop(0, 60, update, first)
    norm = jnp.maximum(variance, 1e-3 * T * hat) + T * hat
    return hat / norm, norm


class _Response(AbstractCavityResponse):
    field: Array
    means: Array

    @property
    def data(self) -> tuple:
        return self.site.data, self.means

    def data_of(self, term: Any, T: Array) -> tuple:
        top = self.site.data_of((term.site, term.field, term.resolution), T)
        return top, term.means(self.steps)

    def inputs(self, data: tuple, strength: Array, steps: Steps) -> tuple:
        cavity, factor = _cavity(steps, self.field), self.passed_on(strength, steps)[0]
        cavity = cavity._replace(stiffness=factor**2 * cavity.stiffness)
        return self.site.inputs(data[0], strength, cavity), _Cells.of(steps).closed(data[1], factor)

    def conjugate(self) -> Array:
        return self.steps.norm * (1 - self.steps.u)


class _Local(AbstractCoupling):
    """The couplings turn q-hat into overlaps, and those of the spins differ from them."""

    prior: _Response
    inverse: Array
    """Delta and three derivatives, at each node."""

    def forces(self) -> Forces:
        norm, rises = self.steps.norm, _Cells.of(self.steps).variance * self.prior.means[1, :, 0]
        q = jnp.append(jnp.cumsum(rises[:0:-1])[::-1], 0.0)
        force, unit = norm * (q - self.prior.site.squares()[0][:-1]), norm**2 * self.inverse[1]
        replicon = 1 - self.prior.curvatures() / self.inverse[1]
        return Forces(force, unit * replicon, force, replicon, unit, self.prior.conjugate())

    def growth(self, node: Array, rough: bool) -> Array:
        _, slope, second, third = self.inverse[:, node]
        own = jnp.array([[0, -second, 0], [0, 0, third]]) - self.prior.growth(node, rough)
        return own * self.steps.norm ** np.array([[1], [2]]) / slope

    def replicons(self, nodes: Array) -> Array:
        (delta, slope, *_), hat = (
            self.inverse[:, nodes[1:]],
            self.steps.norm * self.steps.delta[nodes[1:]],
        )
        close = jnp.abs(hat[0] - hat[1]) < 1e-5 * hat.sum(0)
        chord = (delta[0] - delta[1]) / jnp.where(close, 1.0, hat[0] - hat[1])
        return 1 - self.prior.replicons(nodes) / jnp.where(close, slope.mean(0), chord)

    def second_variation(self, rows: Array, columns: Array) -> Array:
        raise ValueError(
            "With rotation-invariant couplings f is a saddle in x(q), so its Hessian does not "
            "decide the stability: the replicons and `stable` do."
        )


def _cavity(steps: Steps, field: Array) -> CavityField:
    variance, m = jnp.append(steps.norm * steps.variance, 0.0), jnp.append(steps.m, 0.0)
    return CavityField(
        variance, m, steps.count, -steps.norm * steps.eta, field, steps.T, jnp.ones(())
    )


class Rotational(AbstractCavity):
    """Spins with the measure `site`, whose couplings have this transform."""

    transform: AbstractTransform
    field: Array
    resolution: Resolution = eqx.field(static=True)

    def means(self, steps: Steps) -> Array:
        cells = lax.stop_gradient(_Cells.of(steps))
        return cells.means(self.transform, 3, self.resolution.points // 4)

    def assembled(self, steps: Steps) -> tuple[CavityField, Array]:
        return _cavity(steps, self.field), _Cells.of(steps).closed(self.means(steps))

    def _bare(self, steps: Steps) -> tuple[Array, float, Resolution]:
        return jnp.sqrt(steps.norm), 0.0, self.resolution

    def expand(self, steps: Steps, order: int) -> AbstractLocal:
        site = expand_site(self.site, _cavity(steps, self.field), self.resolution, order)
        terms = tuple(term.expand(steps, order) for term in self.terms)
        inverse = jnp.stack(self.transform.inverse(steps.norm * steps.delta, 4))
        response = _Response(site, steps, self.field, self.means(steps))
        return _Local(response, terms, self.loads, steps, inverse)
