"""Parisi's PDE and Sompolinsky's, as scans of exact steps (Györgyi's Eqs. 7.4 to 7.9)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from rsbjax._jax import displacement, expm1_over_x, log1p_over_x, when
from rsbjax.parisi import features as feature
from rsbjax.parisi.boundary import Boundary, tabulate, top_field
from rsbjax.parisi.features import Features, Table
from rsbjax.parisi.grid import (
    Grid,
    Resolution,
    derivative,
    differences,
    extend,
    extrapolate,
    make_grid,
)
from rsbjax.parisi.kernel import SAVED, Kernel, make_kernel
from rsbjax.parisi.steps import Steps

# Below this product of m and the range of f, the kernel is left untilted and exp(-m f) - 1 is
# averaged instead, which keeps its digits down to m = 0.
_WEAK = 3.0
# A step thinner than this fraction of u is differentiated through the PDE, not through its kernel.
_THIN = 1e-9
_LEAST_VARIANCE = 1e-30


class Level(NamedTuple):
    """The fields at one overlap; stacked, at each node of the steps."""

    grid: Grid
    features: Features
    f: Array
    slope: Array
    """Györgyi's m = df/dy."""
    curvature: Array
    """Györgyi's chi."""


class _Step(NamedTuple):
    m: Array
    variance: Array
    active: Array
    last: Array
    u: Array
    """Where the step ends."""
    kernel: Array
    squeezed: Array
    """The widths, as in `make_grid`, of the step after this one."""


def _schedule(steps: Steps) -> tuple[_Step, tuple[Array, Array]]:
    """The steps to scan over, and the kernel widths of the first."""
    index, fixed = jnp.arange(steps.m.size), lax.stop_gradient(steps)
    kernel = jnp.append(jnp.sqrt(jnp.maximum(fixed.variance, _LEAST_VARIANCE)), 1.0)
    # The curvature of f is at most 1 / Delta.
    squeezed = kernel * jnp.append(jnp.sqrt(fixed.delta[:-1] / fixed.delta[1:]), 1.0)
    flags = index < steps.count, index == steps.count - 1
    scanned = _Step(steps.m, steps.variance, *flags, fixed.u[1:], kernel[1:], squeezed[1:])
    return scanned, (kernel[0], squeezed[0])


def _kernel(level: Level, step: _Step, y: Array, nodes: int) -> tuple[Kernel, Array, Array, Array]:
    """A step's kernel, whether it is untilted, and the extended grid and field that it acts on."""
    grid, f = extend(level.grid), lax.stop_gradient(level.f)
    m, variance = lax.stop_gradient((step.m, step.variance))
    f = extrapolate(grid.y, f)
    weak = m * (f.max() - f.min()) < _WEAK
    action = jnp.where(weak, 0.0, m * f)
    variance = jnp.maximum(variance, _LEAST_VARIANCE)
    return make_kernel(grid, level.features, action, y, variance, nodes), weak, grid.y, f


def _tilt(weak: Array, m: Array, f: Array) -> Array:
    """The factor that an untilted kernel lacks."""
    return jnp.exp(jnp.where(weak, -m * (f - f.min()), 0.0))


def _next_grid(level: Level, step: _Step, span: Array) -> tuple[Grid, Features]:
    f, m, variance = lax.stop_gradient((level.f, step.m, step.variance))
    table = Table(level.grid, f, *differences(level.grid.y, f))
    position, drift = level.features.position, m * variance
    guess = position + drift * jnp.interp(position, level.grid.y, table.slope)
    moved = feature.advance(level.features, table, guess, m, drift, step.u)
    grid = make_grid(f.size, span, moved.position, moved.width, step.kernel, step.squeezed)
    # The last grid is never integrated over, so one of its points can move to the origin.
    origin = step.last & (jnp.arange(f.size) == jnp.argmin(jnp.abs(grid.y)))
    return checkpoint_name((Grid(jnp.where(origin, 0.0, grid.y), grid.weight), moved), SAVED)


def _advance(level: Level, step: _Step, span: Array, nodes: int) -> Level:
    """f <- -(1 / m) log of the integral of Dz exp(-m f(y + z sqrt(variance))).

    The kernel is built from constants. What is differentiated is the mean, under that kernel, of
    the change in the integrand, so reverse mode multiplies by its transpose: the SPDE's step.
    """
    grid, moved = _next_grid(level, step, span)
    kernel, weak, z, fixed_f = _kernel(level, step, grid.y, nodes)
    m, fixed_m = step.m, lax.stop_gradient(step.m)

    tilt = _tilt(weak, fixed_m, fixed_f)
    slope, curvature = (extrapolate(z, a) for a in (level.slope, level.curvature))
    sums = kernel.mean @ (
        jnp.stack([tilt, slope, slope**2, curvature], axis=1).at[:, 1:].mul(tilt[:, None])
    )
    slope, square, curvature = lax.stop_gradient(sums[:, 1:] / sums[:, :1]).T
    curvature -= fixed_m * (square - slope**2)

    over_m = jnp.where(weak, 0.0, 1 / jnp.where(weak, 1.0, m))
    floor = jnp.where(weak, fixed_f.min(), 0.0)
    excess = extrapolate(z, level.f) - floor - fixed_f * (fixed_m * over_m)
    change = excess * expm1_over_x(-m * excess)

    variance = lax.stop_gradient(step.variance)
    thin, widening = variance < _THIN * step.u, displacement(step.variance)
    growth = jnp.where(thin, 0.0, widening / jnp.where(thin, 1.0, variance))
    mean = kernel.mean @ change + growth * (kernel.rate @ (change - over_m))
    mean += growth**2 / 2 * (kernel.acceleration @ lax.stop_gradient(change - over_m))
    f = floor - kernel.log_norm * over_m + mean * log1p_over_x(-m * mean)
    f += jnp.where(thin, widening, 0.0) * (curvature - m * slope**2) / 2
    return Level(grid, moved, f, slope, curvature)


def no_sources(boundary: Boundary, steps: Steps, resolution: Resolution) -> Array:
    """Zeros, one for each point of each level's grid."""
    features = 2 * boundary.breakpoints.size + boundary.smooth_bend
    return jnp.zeros((steps.u.size, resolution.points * features))


def integrate(
    boundary: Boundary, steps: Steps, resolution: Resolution, sources: Array | None = None
) -> tuple[Array, Level]:
    """Solve the PPDE. Returns f(0, 0) and the fields at every node, from the top overlap down.

    f(0, 0) has exact first and second derivatives with respect to the steps and the boundary.
    `sources` is added to f at each node. The gradient with respect to it solves the SPDE in weak
    form: its rows are weights that average a smooth function over P.
    """
    if sources is None:
        sources = no_sources(boundary, steps, resolution)
    scanned, widths = _schedule(steps)
    span = boundary.span(resolution.reach)
    table, dividers, start = tabulate(boundary, steps.eta, steps.T, resolution)
    grid = make_grid(sources.shape[1], span, start.position, start.width, *widths)
    f, *derivatives = top_field(
        boundary, table, dividers, grid.y, steps.eta, steps.T, resolution.nodes
    )
    slope, curvature = lax.stop_gradient(derivatives)
    # At T = 0 chi jumps inside a cell; only as the derivative of m does it keep its integral.
    top = Level(grid, start, f, slope, jnp.where(steps.pinned, derivative(grid, slope), curvature))

    def body(level: Level, scanned: tuple[_Step, Array]) -> tuple[Level, Level]:
        step, source = scanned
        advance = jax.checkpoint(
            lambda level: _advance(level, step, span, resolution.nodes),
            prevent_cse=False,
            policy=jax.checkpoint_policies.save_only_these_names(SAVED),
        )
        return when(step.active, advance, level._replace(f=level.f + source)), level

    bottom, above = lax.scan(body, top, (scanned, sources[:-1]))
    levels = jax.tree.map(lambda a, b: jnp.concatenate([a, b[None]]), above, bottom)
    levels = levels._replace(curvature=levels.curvature.at[0].set(curvature))
    return (bottom.f + sources[-1])[jnp.argmin(jnp.abs(bottom.grid.y))], levels


def densities(levels: Level, steps: Steps, resolution: Resolution) -> Array:
    """The SPDE point by point: P on the grid of every node with q > 0, by Eq. 7.74.

    Below q_min it is a Gaussian; the steps there may be subdivided.
    """

    def body(density: Array, scanned: tuple[Level, Level, _Step]) -> tuple[Array, Array]:
        upper, lower, step = scanned
        grid, y = extend(lower.grid), upper.grid.y
        variance = jnp.maximum(step.variance, _LEAST_VARIANCE)
        action = -step.m * extrapolate(grid.y, lower.f)
        kernel = make_kernel(grid, lower.features, action, y, variance, resolution.nodes)
        padded = jnp.pad(density, (grid.y.size - y.size) // 2)
        spread = jnp.exp(kernel.log_norm - step.m * upper.f) * (kernel.mean @ padded)
        q = 1 - step.u + variance
        gaussian = jnp.exp(-y * y / (2 * q)) / jnp.sqrt(2 * jnp.pi * q)
        density = jnp.where((step.m == 0) | (step.u == 1), gaussian, spread)
        return density, density

    upper = jax.tree.map(lambda a: a[:-1], levels)
    lower = jax.tree.map(lambda a: a[1:], levels)
    scanned = upper, lower, _schedule(steps)[0]
    return lax.scan(body, jnp.zeros_like(levels.f[0]), scanned, reverse=True)[1]
