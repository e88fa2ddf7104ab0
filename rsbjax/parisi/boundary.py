"""The field at the top overlap, from the boundary function: Györgyi's Eqs. 7.69 and 7.71."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._jax import batch_max, displacement, frozen, select
from rsbjax.parisi import features as feature
from rsbjax.parisi.features import TIE, Features, Table
from rsbjax.parisi.grid import Grid, Resolution, make_grid
from rsbjax.parisi.quadrature import find_peaks, grid_terms, make_rule

MAX_BREAKPOINTS = 8

WALL = 1e15
"""The value of a boundary function where the Boltzmann weight is exactly 0."""

# A jump is placed to within this distance.
_JUMP = 1e-12
# The inverse temperature that stands for T = 0 in locating shocks; no value depends on it.
_COLD = 1e14


class Boundary(eqx.Module):
    """The boundary condition f(1, y) = value(y)."""

    value: Callable[[Array], Array]
    """A function of a scalar, smooth between the breakpoints."""
    breakpoints: Array
    """Its kinks and jumps; at least one point."""
    smooth_bend: bool = eqx.field(static=True)
    """Whether it may bend sharply away from its breakpoints."""

    def __call__(self, y: Array) -> Array:
        return jnp.vectorize(self.value)(y)

    def derivatives(self, y: Array) -> tuple[Array, Array, Array]:
        """Value, slope and curvature."""
        one = jnp.ones_like(y)
        (value, slope), (_, curvature) = jax.jvp(
            lambda y: jax.jvp(self, (y,), (one,)), (y,), (one,)
        )
        return value, slope, curvature

    def span(self, reach: float) -> Array:
        """The range of y that every grid covers."""
        points = jnp.append(lax.stop_gradient(self.breakpoints), 0.0)
        return jnp.stack([points.min() - reach, points.max() + reach])


class Cumulants(NamedTuple):
    """The field at each y, and its derivatives.

    With z distributed as exp(-(V + S / eta) / T), S = (z - y)^2 / 2, the derivatives with respect
    to a factor on V and to 1 / eta are means of V and S, and their covariances over T.
    """

    f: Array
    mean_v: Array
    mean_s: Array
    var_v: Array
    cov: Array
    var_s: Array
    slope: Array
    curvature: Array


class Part(NamedTuple):
    """Some of the points z of that distribution, in a row for each y."""

    probability: Array
    value: Array
    """V(z)."""
    shift: Array
    """z - y, with digits that z itself may lack."""
    position: Array


def _cumulants(f: Array, parts: list[Part], eta: Array, T: Array) -> Cumulants:
    def mean(quantity: Callable[[Array, Array], Array]) -> Array:
        sums = ((p * quantity(value, d)).sum(1, keepdims=True) for p, value, d, _ in parts)
        return sum(sums, jnp.zeros(()))

    v, s, shift = mean(lambda v, d: v), mean(lambda v, d: d * d / 2), mean(lambda v, d: d)
    moments = (
        v,
        s,
        mean(lambda value, d: (value - v) ** 2) / T,
        mean(lambda value, d: (value - v) * (d * d / 2 - s)) / T,
        mean(lambda value, d: (d * d / 2 - s) ** 2) / T,
        -shift / eta,
        1 / eta - mean(lambda value, d: (d - shift) ** 2) / (T * eta**2),
    )
    return Cumulants(f, *(moment[:, 0] for moment in moments))


def _attached(grid: Grid, points: Array) -> Grid:
    """The grid, with derivatives that make it follow the breakpoints when they move."""
    fixed = lax.stop_gradient(points)

    def motion(z: Array) -> Array:
        nearness = 1 / ((z[:, None] - fixed) ** 2 + 1e-40)
        return (nearness / nearness.sum(1, keepdims=True)) @ (points - fixed)

    if points.size == 1:
        return Grid(grid.y + (points - fixed), grid.weight)
    shift, stretch = jax.jvp(motion, (grid.y,), (jnp.ones_like(grid.y),))
    return Grid(grid.y + shift, grid.weight * (1 + stretch))


def _thermal(
    boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array, T: Array, nodes: int
) -> tuple[Array, list[Part]]:
    """Eq. 7.69."""
    fixed, points = frozen(boundary), lax.stop_gradient(boundary.breakpoints)
    variance, fixed_T = lax.stop_gradient(T * eta), lax.stop_gradient(T)
    peaks = find_peaks(table.grid.y, eta * table.slope, dividers, y, variance)
    rule = make_rule(
        lambda z: fixed(z) / fixed_T, peaks, y, variance, points, jnp.zeros_like(points), nodes
    )
    offset = rule.offset.reshape(y.size, -1)
    d, ratio = jnp.sqrt(variance) * offset, fixed_T / T
    on_peaks = boundary(y[:, None] + d)
    peak_logs = rule.log_weight.reshape(d.shape) - on_peaks / T
    peak_logs += (jnp.log(ratio) + offset**2 * (1 - ratio)) / 2

    grid = _attached(table.grid, boundary.breakpoints)
    on_grid = boundary(grid.y)
    _, grid_logs = grid_terms(rule.lower, rule.upper, grid, on_grid / T, y, T * eta)

    top = lax.stop_gradient(jnp.maximum(peak_logs.max(1), grid_logs.max(1)))[:, None]
    p_peaks, p_grid = jnp.exp(peak_logs - top), jnp.exp(grid_logs - top)
    total = (p_peaks.sum(1) + p_grid.sum(1))[:, None]
    parts = [
        Part(p_peaks / total, on_peaks, d, y[:, None] + d),
        Part(p_grid / total, on_grid, grid.y - y[:, None], grid.y),
    ]
    return -T * (top + jnp.log(total))[:, 0], parts


def _warm(
    boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array, T: Array, nodes: int
) -> Cumulants:
    f, parts = _thermal(boundary, table, dividers, y, eta, T, nodes)
    found, least, variance = _cumulants(f, parts, eta, T), table.value.min(), T * eta
    # At high T the rule's errors in the bare Gaussian, which are multiplied by T, are taken out.
    weak = table.value.max() - least < lax.stop_gradient(T)
    excess = [p * jnp.expm1(jnp.where(weak, (v - least) / T, 0.0)) for p, v, *_ in parts]
    rise = sum(a.sum(1) for a in excess)
    first, second, fourth = (
        sum(((p.probability + a) * p.shift**n).sum(1) for p, a in zip(parts, excess, strict=True))
        / (1 + rise)
        for n in (1, 2, 4)
    )
    corrected = found._replace(
        f=least + T * jnp.log1p(rise),
        mean_s=found.mean_s - (second - variance) / 2,
        var_s=found.var_s - (fourth - second**2 - 2 * variance**2) / (4 * T),
        slope=found.slope + first / eta,
        curvature=found.curvature + (second - variance) / (variance * eta),
    )
    return select(weak, corrected, found)


def _contest(
    boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array
) -> tuple[Array, Part, Array]:
    """Eq. 7.71: the least of the local minima between breakpoints and the values on them.

    Returns it, the minimiser with its closest rival, and how far each of them yields to a force.
    """
    fixed, z = frozen(boundary), table.grid.y
    peaks = find_peaks(z, eta * table.slope, dividers, y, jnp.zeros(()))
    y = y[:, None]

    def newton(function: Boundary, point: Array) -> tuple[Array, Array]:
        _, slope, curvature = function.derivatives(point)
        stiffness = jnp.maximum(curvature + 1 / eta, 1e-6 / eta)
        return point - (slope + (point - y) / eta) / stiffness, stiffness

    def polish(_: Array, point: Array) -> Array:
        return jnp.clip(newton(fixed, point)[0], z[peaks.cell], z[peaks.cell + 1])

    free = lax.fori_loop(0, 3, polish, peaks.position)
    moved, stiffness = newton(boundary, free)
    free += moved - lax.stop_gradient(moved)

    nudge = 4e-16 * jnp.maximum(jnp.abs(lax.stop_gradient(boundary.breakpoints)), 1e-100)
    pinned = jnp.concatenate([boundary.breakpoints + side * nudge for side in (-1, 0, 1)])
    pinned = jnp.broadcast_to(pinned, (y.size, pinned.size))
    point = jnp.concatenate([free, pinned], axis=1)
    valid = jnp.concatenate([peaks.found, jnp.ones(pinned.shape, bool)], axis=1)
    softness = jnp.concatenate([1 / stiffness, jnp.zeros(pinned.shape)], axis=1)
    value, d = boundary(point), point - y
    energy = jnp.where(valid, value + d * d / (2 * eta), 1e300)

    first = jnp.argmin(energy, axis=1, keepdims=True)
    distinct = jnp.abs(d - jnp.take_along_axis(d, first, 1)) > 4e-3 * jnp.sqrt(eta)
    rivals = jnp.where(distinct, energy, 1e300)
    pair = jnp.concatenate([first, jnp.argmin(rivals, axis=1, keepdims=True)], axis=1)
    value, d, point, softness = (
        jnp.take_along_axis(a, pair, 1) for a in (value, d, point, softness)
    )
    least = energy.min(1, where=jnp.arange(energy.shape[1]) == first, initial=1e300)
    lead = (jnp.take_along_axis(rivals, pair[:, 1:], 1)[:, 0] - least) / TIE
    odds = jnp.exp(-jnp.where(lead < 200, lead, 200.0))
    p = jnp.stack([jnp.ones_like(odds), odds], axis=1) / (1 + odds[:, None])
    return least - TIE * jnp.log1p(odds), Part(p, value, d, point), softness


def minimum(
    boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array
) -> tuple[Array, Array]:
    """The field at T = 0, and its minimiser: exactly a breakpoint, if that is low enough."""
    f, pair, _ = _contest(boundary, table, dividers, y, eta)
    z, points = pair.position[:, 0], boundary.breakpoints
    nearest = jnp.argmin(jnp.abs(z[:, None] - points), axis=1)
    on = jnp.abs(z - points[nearest]) <= 1e-15 * jnp.maximum(jnp.abs(points[nearest]), 1e-100)
    return f, jnp.where(
        on & (boundary(points)[nearest] <= pair.value[:, 0] + 1e-9), points[nearest], z
    )


def _on_ties(boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array) -> Array:
    """The points `y`, moved onto the shock at T = 0 that each is close to, if there is one."""

    def newton(_: Array, y: Array) -> Array:
        _, (_, value, d, z), _ = _contest(boundary, table, dividers, y, eta)
        step = (eta * jnp.diff(value + d * d / (2 * eta)) / jnp.diff(z))[:, 0]
        return y + jnp.where(jnp.abs(step) < 0.1 * jnp.abs(jnp.diff(z)[:, 0]), step, 0.0)

    return lax.fori_loop(0, 3, newton, y)


def _ground(boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array) -> Cumulants:
    f, pair, softness = _contest(boundary, table, dividers, y, eta)
    tie, p, d = _cumulants(f, [pair], eta, jnp.asarray(TIE)), pair.probability, pair.shift
    # A free minimiser yields to a change of either term, and there V' = -d / eta.
    yielding = (p * softness * d * d).sum(1)
    return tie._replace(
        var_v=tie.var_v + yielding / eta**2,
        cov=tie.cov - yielding / eta,
        var_s=tie.var_s + yielding,
        curvature=tie.curvature - (p * softness).sum(1) / eta**2,
    )


def tabulate(
    boundary: Boundary, eta: Array, T: Array, resolution: Resolution
) -> tuple[Table, Array, Features]:
    """The boundary function on its own grid, its dividers, and the features of the top field."""
    boundary, eta, T = frozen(boundary), lax.stop_gradient(eta), lax.stop_gradient(T)
    points, kernel = boundary.breakpoints, jnp.where(T > 0, jnp.sqrt(T * eta), 1e-2)
    grid = make_grid(
        resolution.points * (2 * points.size + boundary.smooth_bend),
        boundary.span(resolution.reach + 1),
        points,
        jnp.full_like(points, _JUMP),
        kernel,
        kernel / jnp.sqrt(1 + 2 * eta),
    )
    table = Table(grid, *boundary.derivatives(grid.y))
    start, guess = feature.initial(table, points, boundary.smooth_bend, eta)
    dividers = jnp.append(points, start.position[2 * points.size :])
    beta = jnp.where(T > 0, 1 / T, _COLD)
    moved = feature.advance(start, table, guess, beta, eta, T * eta)
    # The table places a shock to 1e-4, which is far wider than a tie.
    tied = _on_ties(boundary, table, dividers, moved.position, eta)
    position = jnp.where((T == 0) & moved.shock, tied, moved.position)
    return table, dividers, moved._replace(position=position)


def top_cumulants(
    boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array, T: Array, nodes: int
) -> Cumulants:
    """The field at the points `y` for u = T eta, with derivatives by the boundary and by T."""
    eta, hot = lax.stop_gradient(eta), T > 0
    zero = Cumulants(*[jnp.zeros_like(y)] * len(Cumulants._fields))
    safe_T = jnp.where(hot, T, 1.0)
    return select(
        hot,
        lax.cond(
            batch_max(hot),
            lambda: _warm(boundary, table, dividers, y, eta, safe_T, nodes),
            lambda: zero,
        ),
        lax.cond(batch_max(~hot), lambda: _ground(boundary, table, dividers, y, eta), lambda: zero),
    )


def top_part(
    boundary: Boundary, table: Table, dividers: Array, y: Array, eta: Array, T: Array, nodes: int
) -> Part:
    """The whole distribution of z at the points `y`, for u = T eta."""
    hot = _thermal(boundary, table, dividers, y, eta, jnp.where(T > 0, T, 1.0), nodes)[1]
    parts = [part._replace(probability=jnp.where(T > 0, part.probability, 0.0)) for part in hot]
    cold = _contest(boundary, table, dividers, y, eta)[1]
    parts.append(cold._replace(probability=jnp.where(T > 0, 0.0, cold.probability)))
    columns = zip(*(jnp.broadcast_arrays(*part) for part in parts), strict=True)
    return Part(*(jnp.concatenate(column, axis=1) for column in columns))


def top_field(c: Cumulants, strength: Array, eta: Array, T: Array) -> Array:
    """f as a second-order expansion in eta and in a factor `strength` = 1 on the boundary function.

    So a Hessian with respect to the order parameter does not differentiate the quadrature.
    """
    a, b = displacement(strength), displacement(1 / eta)
    f = (
        c.f
        + a * c.mean_v
        + b * c.mean_s
        - (a * a * c.var_v + 2 * a * b * c.cov + b * b * c.var_s) / 2
    )
    return f + T * jnp.log(eta / lax.stop_gradient(eta)) / 2
