"""The field that gives independent synapses a prescribed x(q): Györgyi's Eq. 8.15a, inverted.

The unknowns are the stiffness that is left at q = 0, and the logarithm of each step's variance. The
equations match eta, and each gap between overlaps, on a logarithmic scale, where they are nearly
linear. They hold also at overlaps without weight, where the functional does not depend on q-hat.

Below q_min the steps act as one, whose variance is the last of those unknowns. A node within it is
placed by its depth, a share of that variance. A measure with a mean allows no overlap below its
square, and there the depth stays at 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._core.autodiff import log1p_over_x
from rsbjax._core.control import select
from rsbjax._core.linalg import pseudo_inverse
from rsbjax.order.steps import Steps
from rsbjax.pde import adjoint
from rsbjax.pde.grid import Grid, Resolution, derivative
from rsbjax.replica.site import AbstractSite, CavityField, SiteExpansion, expand_site

_ROUNDS = 40
# Mismatches: the aim, that below which a stall is rounding, and the most that is accepted.
_AIM, _NOISY, _ALLOWED = 3e-11, 1e-6, 1e-5
# As shares of the self-overlap: a gap that is too narrow to be measured, and one that is closed.
_NARROW, _CLOSED = 1e-9, 1e-20


class Statistics(NamedTuple):
    """Those of the measure, from which a first guess is made."""

    mean: Array
    variance: Array
    spacing: Array
    """That of its values; 0 if they are continuous."""


def _bottom(steps: Steps) -> Array:
    """The node of q_min."""
    return (steps.m > 0).sum()


def _guess(measure: Statistics, steps: Steps) -> Array:
    """The solution for a Gaussian, where q saturates exponentially once single values count."""
    delta, q, bottom = steps.norm * steps.delta, steps.norm * (1 - steps.u), _bottom(steps)
    index = jnp.arange(steps.m.size)
    above = q[bottom] - jnp.minimum(measure.mean**2, 0.8 * q[bottom])
    gaps = jnp.maximum(jnp.where(index == bottom, above, -jnp.diff(q)), _CLOSED * steps.norm)
    middle = delta[:-1] / log1p_over_x(steps.m * gaps / delta[:-1])
    variance = gaps / (delta[:-1] * delta[1:] + steps.m * measure.spacing**2 * middle / 8)
    stiffness = 1 / delta[-1] - steps.T / measure.variance
    depth = jnp.clip((q[bottom] - q[:-1]) / gaps[bottom], _CLOSED, 1.0)
    return jnp.append(stiffness, jnp.log(jnp.where(index > bottom, depth, variance)))


def _cavity_field(point: Array, steps: Steps, exponent: Array) -> CavityField:
    index, bottom, sizes = jnp.arange(steps.m.size), _bottom(steps), jnp.exp(point[1:])
    depth = jnp.where(index < steps.count, jnp.where(index > bottom, sizes, 0.0), 1.0)
    shares = jnp.diff(lax.cummax(jnp.minimum(depth, 1.0)), append=1.0)
    variance = jnp.where(index < bottom, sizes, sizes[bottom] * shares)
    rest = point[0] + steps.m @ variance, 0 * steps.T, steps.T, steps.norm, exponent
    return CavityField(variance, steps.m, steps.count, *rest)


def _moments(site: SiteExpansion, steps: Steps) -> Array:
    """eta, and the mean of m^2 at each node."""
    descent, weights, unit = site.descent, site.ascent.weights, site.frame.unit
    squares, eta = site.squares()[0], -weights[0] @ descent.levels.curvature[0] / unit**2
    # Rounding a kink moves each of these to first order, but not the derivative by the variance.
    norm = 2 * weights[0] @ site.data.mean_s
    cold = jnp.append(eta + steps.m[0] * (squares[0] - norm), squares.at[0].set(norm))
    return jnp.where(steps.zero_temperature, cold, jnp.append(eta, squares))


def _moment_rates(site: SiteExpansion, bottom: Array) -> Array:
    """Their derivatives by the unknowns, as `[moment, unknown]`."""
    descent, weights, unit = site.descent, site.ascent.weights, site.frame.unit
    levels, unknowns = descent.levels, jnp.eye(len(weights))
    stiffness = jnp.append(1.0, descent.steps.m * descent.steps.variance * unit**2)
    top = stiffness[:, None] * site.data.mean_s
    changes, shifts = adjoint.tangents(
        descent, site.ascent, top, unknowns[1 + jnp.minimum(jnp.arange(len(weights) - 1), bottom)]
    )
    slopes = jax.vmap(jax.vmap(derivative, (None, 0)))(levels.grid, changes)
    m, w = levels.slope[:, None], weights[:, None]
    squares = jnp.where(w != 0, (shifts * m + 2 * w * slopes) * m, 0.0).sum(2)
    grid = Grid(levels.grid.y[0], levels.grid.weight[0])
    bend = weights[0] @ derivative(grid, derivative(grid, site.data.mean_s))
    eta = -shifts[0] @ levels.curvature[0] - stiffness * bend
    return jnp.concatenate([eta[None], squares]) / unit**2


def _gaps(eta: Array, q: Array, bottom: Array) -> Array:
    """eta, the gaps between overlaps, q_min, and the distances below that."""
    index = jnp.arange(q.size - 1)
    below = jnp.where(index == bottom, q[bottom], q[bottom] - q[:-1])
    return jnp.maximum(jnp.append(eta, jnp.where(index < bottom, -jnp.diff(q), below)), _CLOSED)


def _newton(site: SiteExpansion, point: Array, steps: Steps) -> tuple[Array, Array, Array]:
    """The step from `point`, the mismatch there, and the sum of the equations' squares."""
    moments, index, bottom = _moments(site, steps), jnp.arange(steps.u.size), _bottom(steps)
    wanted = _gaps(steps.eta, 1 - steps.u, bottom)
    used = index <= steps.count
    depths = index > bottom + 1
    narrow = (index > 0) & (wanted < _NARROW)
    solved = used & ~narrow & ~depths

    def equations(moments: Array) -> Array:
        return jnp.log(_gaps(moments[0], moments[1:], bottom) / (steps.norm * wanted))

    # The stiffness that moves a synapse by its own size.
    reach = (
        jnp.abs(point[0]) + jnp.sqrt(jnp.exp(point[bottom + 1]) / steps.norm) + steps.T / steps.norm
    )
    units, logs = solved * jnp.where(index > 0, 1.0, reach / 4), equations(moments)
    rates = jnp.where(solved, _moment_rates(site, bottom) * units, 0.0)
    jacobian = jnp.where(solved[:, None], jax.jacfwd(equations)(moments) @ rates, 0.0)
    step = -pseudo_inverse(jacobian.T @ jacobian, 1e-11) @ jacobian.T @ jnp.where(solved, logs, 0.0)
    step = units * step / jnp.maximum(1.0, jnp.abs(step).max() / 2)

    # The overlap rises with the variance at the rate chi^2, which settles the rest one by one.
    squares = site.squares()[1]
    rise = jnp.exp(point + depths * point[bottom + 1]) * jnp.where(
        depths, jnp.roll(squares, 1), squares
    )
    direct = jnp.log(steps.norm * wanted / (rise + 1e-300))
    secant = jnp.clip(-logs * jnp.exp(logs + direct), -3.0, 3.0)
    own = jnp.where(narrow, direct, secant)
    own = jnp.where(depths, jnp.minimum(own, -point), own)

    floor = jnp.where(index > 0, 1e-3, jnp.where(steps.zero_temperature, 0.0, 1e-6 / steps.T))
    counted = used & ~(depths & (point >= 0) & (logs < 0))
    size = jnp.abs(jnp.where(counted, jnp.expm1(logs) * wanted / (wanted + floor), 0.0)).max()
    return jnp.where(used & ~solved, own, step), size, jnp.where(solved, logs**2, 0.0).sum()


class _State(NamedTuple):
    site: SiteExpansion
    point: Array
    size: Array
    """The mismatch there."""
    base: Array
    merit: Array
    step: Array
    """The best point so far, the sum of its equations' squares, and the step from it."""
    rounds: Array
    done: Array


def invert(
    site: AbstractSite, measure: Statistics, steps: Steps, exponent: Array, resolution: Resolution
) -> tuple[SiteExpansion, CavityField, Array]:
    """The solved PDEs, their cavity field, and whether the overlaps could be matched."""
    # The tangents of the PDEs need every step's Green function.
    resolution = resolution._replace(objective_only=False, thin_steps=False)

    @jax.jit
    def solved(point: Array) -> SiteExpansion:
        return expand_site(site, _cavity_field(point, steps, exponent), resolution, 2)

    def body(state: _State) -> _State:
        point = state.base + state.step
        site_at = solved(point)
        step, size, merit = _newton(site_at, point, steps)
        better = (merit < state.merit + 1e-8) | (size < state.size)
        better &= jnp.isfinite(step).all()
        best = select(better, (point, merit, step), (state.base, state.merit, state.step / 3))
        done = (size < _AIM) | (size < _NOISY) & (size > state.size / 2)
        done |= (state.rounds >= _ROUNDS) | ~(jnp.abs(best[2]).max() > 1e-14)
        return _State(site_at, point, size, *best, state.rounds + 1, done)

    start, far = _guess(measure, steps), jnp.full((), jnp.inf, float)
    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(solved, start))
    state = _State(empty, start, far, start, far, 0 * start, jnp.zeros((), int), jnp.array(False))
    site_at, point, size, *_ = lax.while_loop(lambda state: ~state.done, body, state)
    return site_at, _cavity_field(point, steps, exponent), size < _ALLOWED
