"""Parisi's PDE as a scan of exact steps (Györgyi's Eq. 7.4)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._jax import scan_first, when
from rsbjax.parisi.boundary import Boundary
from rsbjax.parisi.cumulants import Cumulants, top_field
from rsbjax.parisi.features import Table
from rsbjax.parisi.grid import Resolution, derivative, extrapolate, make_grid
from rsbjax.parisi.level import SAVED, Green, Level, Step, field_below, prepare, schedule, widened
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.top import tabulate, top_cumulants

# Second derivatives jump at a corner, so they are as accurate as its cell is short.
_SHARP = 2e-9


class Top(NamedTuple):
    """The boundary function on its own grid, and the field that it gives at the top overlap."""

    table: Table
    dividers: Array
    cumulants: Cumulants


def _top(boundary: Boundary, steps: Steps, resolution: Resolution) -> tuple[Top, Level]:
    table, dividers, start = tabulate(boundary, steps.eta, steps.T, resolution)
    size, span = resolution.points * start.position.size, boundary.span(resolution.reach)
    width = jnp.where(resolution.sharp & steps.pinned & ~start.shock, _SHARP, start.width)
    grid = make_grid(size, span, start.position, width, *schedule(steps)[1])
    found = top_cumulants(boundary, table, dividers, grid.y, steps.eta, steps.T, resolution.nodes)
    slope, curvature = lax.stop_gradient((found.slope, found.curvature))
    # At T = 0 chi jumps inside a cell; only as the derivative of m does it keep its integral.
    curvature = jnp.where(steps.pinned, derivative(grid, slope), curvature)
    return Top(table, dividers, found), Level(grid, start, found.f, slope, curvature)


def _at_origin(level: Level) -> Array:
    return level.f[jnp.argmin(jnp.abs(level.grid.y))]


def _stacked(top: Level, below: Level) -> Level:
    return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), top, below)


def integrate(boundary: Boundary, steps: Steps, resolution: Resolution) -> tuple[Array, Level]:
    """f(0, 0) and the fields at every node, from the top overlap down.

    f(0, 0) has exact first and second derivatives with respect to the steps and the boundary.
    """
    (top, level), span = _top(boundary, steps, resolution), boundary.span(resolution.reach)

    def body(level: Level, step: Step) -> tuple[Level, Level]:
        def advance(level: Level) -> Level:
            below, green = prepare(level, step, span, resolution.nodes)
            f = extrapolate(green.kernel.grid.y, level.f)
            return below._replace(f=widened(green, below, step, f))

        policy = jax.checkpoint_policies.save_only_these_names(SAVED)
        below = when(step.active, jax.checkpoint(advance, prevent_cse=False, policy=policy), level)
        return below, below

    level = level._replace(f=top_field(top.cumulants, jnp.ones(()), steps.eta, steps.T))
    bottom, below = lax.scan(body, level, schedule(steps)[0])
    return _at_origin(bottom), _stacked(level._replace(curvature=top.cumulants.curvature), below)


class Descent(NamedTuple):
    """The PPDE's solution with the Green function of every step; all constants."""

    value: Array
    steps: Steps
    top: Top
    levels: Level
    """At T = 0 the top one's chi is the derivative of m, which suits integrals of chi alone."""
    greens: Green
    rates: Array
    """The derivatives of f below each step by its m and its variance: `[step, point, 2]`."""
    bends: Array | None
    """The second derivatives."""


def descend(boundary: Boundary, steps: Steps, resolution: Resolution, order: int = 1) -> Descent:
    """Solve the PPDE, and differentiate each step by its own m and variance, up to this order.

    Unlike `integrate`, it spends no time on unused steps, and leaves the chain rule to the caller.
    """
    (top, level), span = _top(boundary, steps, resolution), boundary.span(resolution.reach)

    def body(level: Level, step: Step) -> tuple[Level, tuple]:
        below, green = prepare(level, step, span, resolution.nodes)

        def field(own: Array) -> Array:
            return widened(green, below, step._replace(m=own[0], variance=own[1]), green.f)

        def rates(own: Array) -> tuple[Array, Array]:
            found = jax.jacfwd(field)(own)
            return found, found

        own = jnp.stack([step.m, step.variance])
        second, first = jax.jacfwd(rates, has_aux=True)(own) if order > 1 else (None, rates(own)[0])
        below = below._replace(f=field_below(green, green.f, step.m))
        return below, (below, green._replace(kernel=green.kernel.truncated(order)), first, second)

    bottom, (below, *rest) = scan_first(steps.count, body, level, schedule(steps)[0], up=False)
    return Descent(_at_origin(bottom), steps, top, _stacked(level, below), *rest)
