"""The PPDE of one spin or synapse in a Gaussian field: Györgyi's Eq. 8.8.

The top field is -T log of the sum over s of w(s) exp((s y - stiffness s^2 / 2) / T). Its steps are
those of the conjugate overlap, whose total is not 1, so the engine measures y in a unit of its own.
"""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._autodiff import displacement
from rsbjax._jax import frozen
from rsbjax.parisi import adjoint, pde
from rsbjax.parisi.cumulants import Cumulants
from rsbjax.parisi.features import Features
from rsbjax.parisi.grid import Resolution, make_grid
from rsbjax.parisi.level import schedule
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import AbstractSolved

# At T = 0 a kink is rounded to this share of the range of y, which moves f by its square.
_ROUNDED = 1e-6
# A concave field never narrows a kernel, which the engine learns from a large Delta.
_UNSQUEEZED = 1e30
# What stands for the mean square of a delta function.
_INFINITE = 1e30


class Values(NamedTuple):
    """The values that a spin may take, in a row for each y."""

    s: Array
    log_weight: Array
    softness: Array | float = 0.0
    """At T = 0, how far s yields to a change of y."""


class AbstractSite(eqx.Module):
    """The measure on one spin or synapse."""

    @abstractmethod
    def values_at(self, y: Array, stiffness: Array, T: Array, resolution: Resolution) -> Values:
        """A quadrature rule for the measure in the fields `y`; at T = 0, the candidates."""

    @abstractmethod
    def kinks(self, stiffness: Array, T: Array) -> Features:
        """Where the top field bends most."""

    @abstractmethod
    def extremes(self) -> Array:
        """The least and the greatest value."""

    @abstractmethod
    def points(self, resolution: Resolution) -> int:
        """The size of a grid."""


class Medium(NamedTuple):
    """What acts on the spin, with steps listed from the top overlap down."""

    variance: Array
    m: Array
    count: Array  # type: ignore[assignment]
    stiffness: Array
    field: Array
    T: Array
    norm: Array
    """The mean of s^2, roughly."""


def cumulants(
    site: AbstractSite, y: Array, stiffness: Array, T: Array, tie: Array, resolution: Resolution
) -> Cumulants:
    """The top field, with S = s^2 / 2 and V = -s y. At T = 0, V is the logarithm of the weight."""
    s, log_weight, softness = site.values_at(y, stiffness, T, resolution)
    cold, y = T == 0, y[:, None]
    warmth, present = jnp.where(cold, tie, T), log_weight > -1e200
    logs = jnp.where(cold & present, 0.0, log_weight) + s * (y - stiffness * s / 2) / warmth
    top = lax.stop_gradient(logs.max(1, keepdims=True))
    total = jnp.exp(logs - top).sum(1, keepdims=True)
    p = jnp.exp(logs - top) / total

    def mean(a: Array) -> Array:
        return (p * a).sum(1, keepdims=True)

    V, S = jnp.where(cold, jnp.where(present, log_weight, 0.0), -s * y), s * s / 2
    dV, dS, ds = V - mean(V), S - mean(S), s - mean(s)
    found = (
        *(-warmth * (top + jnp.log(total)), mean(V), mean(S)),
        *(
            mean(dV * dV) / warmth,
            mean(dV * dS) / warmth,
            mean(dS * dS / warmth + softness * s * s),
        ),
        *(-mean(s), -mean(ds * ds / warmth + softness)),
    )
    return Cumulants(*(column[:, 0] for column in found))


class Frame(NamedTuple):
    """The constants of one discretisation."""

    unit: Array
    """That of the engine's y."""
    y: Array
    stiffness: Array
    tie: Array

    def cumulants(
        self, site: AbstractSite, field: Array, T: Array, resolution: Resolution
    ) -> Cumulants:
        """The top field as the engine takes it, with derivatives by the arguments."""
        found = cumulants(site, self.unit * self.y + field, self.stiffness, T, self.tie, resolution)
        return found._replace(
            slope=found.slope * self.unit, curvature=found.curvature * self.unit**2
        )

    def inputs(self, c: Cumulants, strength: Array, medium: Medium) -> tuple[Array, Array]:
        """The top field to second order in a factor on V and in the stiffness, and the steps."""
        a, b = displacement(strength), displacement(medium.stiffness)
        second = a * a * c.var_v + 2 * a * b * c.cov + b * b * c.var_s
        top = c.f + a * c.mean_v + b * c.mean_s - second / 2
        return top, jnp.stack([medium.m, medium.variance / self.unit**2], axis=1)


def _start(
    site: AbstractSite, medium: Medium, resolution: Resolution
) -> tuple[pde.Start, Steps, Frame]:
    site, (variance, m, count, stiffness, field, T, norm) = frozen((site, medium))
    reach, extremes = resolution.reach, site.extremes()
    # The field diffuses, and drifts with the spin's mean.
    speed = jnp.minimum(jnp.abs(extremes).max() / 9, jnp.sqrt(norm))
    unit = jnp.sqrt(variance.sum() + 1e-40) + speed * (m @ variance)
    tie = _ROUNDED * unit * jnp.sqrt(norm)
    kinks = site.kinks(stiffness, T)
    width = jnp.where(T == 0, _ROUNDED, jnp.clip(kinks.width / unit, 1e-10, 2.0))
    position = jnp.clip((kinks.position - field) / unit, -2 * reach, 2 * reach)
    features = Features(position, width, kinks.slope * unit, kinks.shock)

    u = width.min() ** 2 / 4 + jnp.append(0.0, jnp.cumsum(variance / unit**2))
    steps = Steps(u, m, count, 0 * T + _UNSQUEEZED, T, jnp.array(False), jnp.ones(()))
    span = jnp.array([-reach, reach])
    grid = make_grid(site.points(resolution), span, position, width, *schedule(steps)[1])
    frame = Frame(unit, grid.y, stiffness, tie)
    top = pde.Top(frame.cumulants(site, field, T, resolution), (T == 0) & kinks.shock.any())
    return pde.start_at(grid, features, top, T == 0, span), steps, frame


def site_value(site: AbstractSite, medium: Medium, resolution: Resolution) -> Array:
    """f(0, 0), with exact first and second derivatives."""
    start, steps, frame = _start(site, medium, resolution)
    found = frame.cumulants(site, medium.field, medium.T, resolution)
    top, own = frame.inputs(found, jnp.ones(()), medium)
    growth = jnp.append(0.0, jnp.cumsum(displacement(own[:, 1])))
    steps = steps._replace(u=steps.u + growth, m=medium.m)
    return pde.integrate_from(start, top, steps, resolution.nodes)[0]


class SiteExpansion(AbstractSolved):
    """The solved PDEs. Its fields are in the spin's own units, and its steps are a `Medium`."""

    frame: Frame

    def data_of(self, term: tuple[AbstractSite, Array, Resolution], T: Array) -> Cumulants:
        site, field, resolution = term
        return self.frame.cumulants(site, field, T, resolution)

    def inputs(self, data: Cumulants, strength: Array, steps: Medium) -> tuple[Array, Array]:  # type: ignore[override]
        return self.frame.inputs(data, strength, steps)

    def squares(self) -> tuple[Array, Array]:
        (slopes, curvatures), unit = super().squares(), self.frame.unit
        shocked = (jnp.arange(slopes.size) == 0) & self.descent.top.shocked
        return slopes / unit**2, jnp.where(shocked, _INFINITE, curvatures / unit**4)

    def growth(self, node: Array, rough: bool) -> Array:
        return super().growth(node, rough) / self.frame.unit ** jnp.array([[6], [8]])

    def replicons(self, nodes: Array) -> Array:
        return super().replicons(nodes) / self.frame.unit**4

    def second_variation(self, rows: Array, columns: Array) -> Array:
        return super().second_variation(rows, columns) / self.frame.unit**4


def expand_site(
    site: AbstractSite, medium: Medium, resolution: Resolution, order: int
) -> SiteExpansion:
    """Solve both PDEs; constant arguments only."""
    start, steps, frame = _start(site, medium, resolution)
    descent = pde.descend(start, steps, resolution.nodes, order)

    return SiteExpansion(start.top.cumulants, descent, adjoint.ascend(descent, order), frame)
