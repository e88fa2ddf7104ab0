"""The PPDE of one spin or synapse in a Gaussian field: Györgyi's Eq. 8.8.

The top field is -T log of the sum over s of w(s) exp((s y - stiffness s^2 / 2) / T). Its steps are
those of the conjugate overlap, whose total is not 1, so the engine measures y in a unit of its own.
"""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._core.autodiff import displacement
from rsbjax._core.control import stop_gradient
from rsbjax.order.steps import Steps
from rsbjax.pde import adjoint, parisi
from rsbjax.pde.cumulants import Cumulants, second_order
from rsbjax.pde.features import Features
from rsbjax.pde.grid import Resolution, make_grid
from rsbjax.pde.level import Guide, schedule
from rsbjax.pde.term import AbstractSolved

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


class Kinks(NamedTuple):
    """Where the top field bends most."""

    position: Array
    width: Array
    jump: Array
    """That of the spin across each, once it is sharp."""
    shock: Array
    """Whether they are sharp at T = 0. If not, they bound a range where the spin yields."""


class AbstractSite(eqx.Module):
    """The measure on one spin or synapse."""

    @abstractmethod
    def values_at(self, y: Array, stiffness: Array, T: Array, resolution: Resolution) -> Values:
        """A quadrature rule for the measure in the fields `y`; at T = 0, the candidates."""

    @abstractmethod
    def kinks(self, stiffness: Array, T: Array) -> Kinks:
        """Those at this stiffness. Each step lowers it by m times its variance."""

    @abstractmethod
    def extremes(self) -> Array:
        """The least and the greatest value."""

    @abstractmethod
    def points(self, resolution: Resolution) -> int:
        """The size of a grid."""


class CavityField(NamedTuple):
    """What acts on the spin, with steps listed from the top overlap down."""

    variance: Array
    m: Array
    count: Array  # type: ignore[assignment]
    stiffness: Array
    field: Array
    T: Array
    norm: Array
    """The mean of s^2, roughly."""
    exponent: Array | None = None
    """A power to which the weights are raised. With it, V is the logarithm of the weight."""


def cumulants(
    site: AbstractSite,
    y: Array,
    stiffness: Array,
    T: Array,
    tie: Array,
    resolution: Resolution,
    exponent: Array | None = None,
) -> Cumulants:
    """The top field, with S = s^2 / 2 and V = -s y. At T = 0, V is the logarithm of the weight."""
    s, log_weight, softness = site.values_at(y, stiffness, T, resolution)
    cold, y = T == 0, y[:, None]
    warmth, present = jnp.where(cold, tie, T), log_weight > -1e200
    power = jnp.where(cold, 0.0, 1.0 if exponent is None else exponent)
    logs = jnp.where(present, power * log_weight, -1e300) + s * (y - stiffness * s / 2) / warmth
    top = lax.stop_gradient(logs.max(1, keepdims=True))
    total = jnp.exp(logs - top).sum(1, keepdims=True)
    p = jnp.exp(logs - top) / total

    def mean(a: Array) -> Array:
        return (p * a).sum(1, keepdims=True)

    V = jnp.where(cold | (exponent is not None), jnp.where(present, log_weight, 0.0), -s * y)
    S = s * s / 2
    dV, dS, ds = V - mean(V), S - mean(S), s - mean(s)
    moments = (
        *(-warmth * (top + jnp.log(total)), mean(V), mean(S)),
        *(
            mean(dV * dV) / warmth,
            mean(dV * dS) / warmth,
            mean(dS * dS / warmth + softness * s * s),
        ),
        *(-mean(s), -mean(ds * ds / warmth + softness)),
    )
    return Cumulants(*(column[:, 0] for column in moments))


class Frame(NamedTuple):
    """The constants of one discretisation."""

    unit: Array
    """That of the engine's y."""
    y: Array
    stiffness: Array
    tie: Array
    exponent: Array | None

    def cumulants(
        self, site: AbstractSite, field: Array, T: Array, resolution: Resolution
    ) -> Cumulants:
        """The top field as the engine takes it, with derivatives by the arguments."""
        moments = cumulants(
            site, self.unit * self.y + field, self.stiffness, T, self.tie, resolution, self.exponent
        )
        return moments._replace(
            slope=moments.slope * self.unit, curvature=moments.curvature * self.unit**2
        )

    def inputs(self, c: Cumulants, strength: Array, cavity: CavityField) -> tuple[Array, Array]:
        """The top field to second order in a factor on V and in the stiffness, and the steps."""
        top = second_order(c, strength, cavity.stiffness)
        return top, jnp.stack([cavity.m, cavity.variance / self.unit**2], axis=1)


def _guide(
    site: AbstractSite, cavity: CavityField, top: Kinks, reaches: Array, unit: Array
) -> Guide:
    """The features and the reach at the top and below each step, in the engine's unit."""
    m, variance = cavity.m, cavity.variance
    stiffness = cavity.stiffness - jnp.append(0.0, jnp.cumsum(m * variance))
    kinks = jax.vmap(site.kinks, (0, None))(stiffness, cavity.T)

    def step(width: Array, scanned: tuple) -> tuple[Array, Array]:
        m, variance, above, below, kinks = scanned
        # A range in which the spin yields contracts with the stiffness, and its corners sharpen.
        ratio = jnp.where(kinks.shock, 0.0, below / jnp.where(kinks.shock, 1.0, above))
        corner = jnp.sqrt(ratio * (ratio * width**2 + 4 * variance))
        shock = jnp.minimum(jnp.sqrt(width**2 + 4 * variance), jnp.pi / (m * kinks.jump + 1e-300))
        return (jnp.maximum(corner, shock),) * 2

    scanned = m, variance, stiffness[:-1], stiffness[1:], jax.tree.map(lambda a: a[1:], kinks)
    widths = jnp.concatenate([top.width[None], lax.scan(step, top.width, scanned)[1]])
    far = reaches[:, None]
    position = jnp.clip(kinks.position - cavity.field, -2 * far, 2 * far) / unit
    widths = jnp.clip(widths, 1e-11 * far, far / 4) / unit
    rifts = jnp.broadcast_to(jnp.arange(widths.shape[1]), widths.shape)
    return Guide(Features(position, widths, 0 * widths, kinks.shock, rifts), reaches / unit)


def _start(
    site: AbstractSite, cavity: CavityField, resolution: Resolution
) -> tuple[parisi.Start, Steps, Frame]:
    site, cavity = stop_gradient((site, cavity))
    variance, m, count, stiffness, field, T, norm, exponent = cavity
    # The field diffuses, and drifts with the spin's mean.
    speed = jnp.minimum(jnp.abs(site.extremes()).max(), resolution.reach * jnp.sqrt(norm))
    spread, drift = (jnp.append(jnp.cumsum(a[::-1])[::-1], 0.0) for a in (variance, m * variance))
    reaches = resolution.reach * jnp.sqrt(spread + 1e-6 * spread[0] + 1e-40) + speed * drift
    unit = reaches[0] / resolution.reach
    tie, kinks = _ROUNDED * unit * jnp.sqrt(norm), site.kinks(stiffness, T)
    kinks = kinks._replace(width=jnp.where(T == 0, _ROUNDED * unit, kinks.width))
    guide = _guide(site, cavity, kinks, reaches, unit)
    features = jax.tree.map(lambda a: a[0], guide.features)

    u = features.width.min() ** 2 / 4 + jnp.append(0.0, jnp.cumsum(variance / unit**2))
    steps = Steps(u, m, count, 0 * T + _UNSQUEEZED, T, jnp.array(False), jnp.ones(()))
    span = resolution.reach * jnp.array([-1.0, 1.0])
    # Each thin step interpolates, and on this one grid those errors would add up.
    size = site.points(resolution) * (1 + resolution.thin_steps)
    grid = make_grid(size, span, features.position, features.width, *schedule(steps)[1])
    frame = Frame(unit, grid.y, stiffness, tie, exponent)
    top = parisi.Top(frame.cumulants(site, field, T, resolution), (T == 0) & kinks.shock.any())
    start = parisi.start_at(grid, features, top, T == 0)
    return start._replace(guide=jax.tree.map(lambda a: a[1:], guide)), steps, frame


def site_value(site: AbstractSite, cavity: CavityField, resolution: Resolution) -> Array:
    """f(0, 0), with exact first and second derivatives."""
    start, steps, frame = _start(site, cavity, resolution)
    moments = frame.cumulants(site, cavity.field, cavity.T, resolution)
    top, own = frame.inputs(moments, jnp.ones(()), cavity)
    growth = jnp.append(0.0, jnp.cumsum(displacement(own[:, 1])))
    steps = steps._replace(u=steps.u + growth, m=cavity.m)
    return parisi.integrate_from(start, top, steps, resolution.nodes)[0]


class SiteExpansion(AbstractSolved):
    """The solved PDEs. Its fields are in the spin's own units; its steps are a `CavityField`."""

    frame: Frame

    @property
    def data(self) -> Cumulants:
        return self.top

    def data_of(self, term: tuple[AbstractSite, Array, Resolution], T: Array) -> Cumulants:
        site, field, resolution = term
        return self.frame.cumulants(site, field, T, resolution)

    def inputs(self, data: Cumulants, strength: Array, steps: CavityField) -> tuple[Array, Array]:  # type: ignore[override]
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
    site: AbstractSite, cavity: CavityField, resolution: Resolution, order: int
) -> SiteExpansion:
    """Solve both PDEs; constant arguments only."""
    start, steps, frame = _start(site, cavity, resolution)
    descent = parisi.descend(start, steps, resolution, order)
    return SiteExpansion(descent, adjoint.ascend(descent, order), frame)
