"""The field that gives independent synapses a prescribed x(q): Györgyi's Eq. 8.15a, inverted.

The unknowns are the stiffness and the logarithm of each step's variance. The equations match eta,
and each gap between overlaps, on a logarithmic scale, where they are nearly linear. They hold also
at overlaps without weight, where the functional does not depend on q-hat.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._autodiff import log1p_over_x
from rsbjax._jax import pseudo_inverse, select
from rsbjax.parisi import adjoint
from rsbjax.parisi.grid import Grid, Resolution, derivative
from rsbjax.parisi.site import AbstractSite, Medium, SiteExpansion, expand_site
from rsbjax.parisi.steps import Steps

_ROUNDS = 40
# Mismatches: the aim, that below which a stall is rounding, and the most that is accepted.
_AIM, _NOISY, _ALLOWED = 3e-11, 1e-6, 1e-5
# Gaps below this share of the self-overlap are not resolved.
_LEAST_GAP = 1e-11


class Statistics(NamedTuple):
    """Those of the measure, from which a first guess is made."""

    mean: Array
    variance: Array
    spacing: Array
    """That of its values; 0 if they are continuous."""


def _guess(measure: Statistics, steps: Steps) -> Array:
    """The solution for a Gaussian, where q saturates exponentially once single values count."""
    delta, q = steps.norm * steps.delta, steps.norm * (1 - steps.u)
    gaps = -jnp.diff(jnp.maximum(q, jnp.minimum(measure.mean**2, q[steps.count - 1] / 2)))
    gaps = jnp.maximum(gaps, 1e-3 * _LEAST_GAP * steps.norm)
    middle = delta[:-1] / log1p_over_x(steps.m * gaps / delta[:-1])
    variance = gaps / (delta[:-1] * delta[1:] + steps.m * measure.spacing**2 * middle / 8)
    stiffness = 1 / delta[-1] + steps.m @ variance - steps.T / measure.variance
    return jnp.append(stiffness, jnp.log(variance))


def _medium(point: Array, steps: Steps) -> Medium:
    variance = jnp.where(jnp.arange(steps.m.size) < steps.count, jnp.exp(point[1:]), 0.0)
    return Medium(variance, steps.m, steps.count, point[0], 0 * steps.T, steps.T, steps.norm)


def _moments(found: SiteExpansion, steps: Steps) -> Array:
    """eta, and the mean of m^2 at each node."""
    descent, weights, unit = found.descent, found.ascent.weights, found.frame.unit
    squares, eta = found.squares()[0], -weights[0] @ descent.levels.curvature[0] / unit**2
    # Rounding a kink moves each of these to first order, but not the derivative by the variance.
    norm, rate = 2 * weights[0] @ found.data.mean_s, weights[1] @ descent.rates[0, :, 1] / unit**2
    cold = jnp.append(-2 * rate - steps.m[0] * norm, squares.at[0].set(norm))
    return jnp.where(steps.pinned, cold, jnp.append(eta, squares))


def _moment_rates(found: SiteExpansion) -> Array:
    """Their derivatives by the unknowns, as `[moment, unknown]`."""
    descent, weights, unit = found.descent, found.ascent.weights, found.frame.unit
    levels, unknowns = descent.levels, jnp.eye(len(weights))
    top = unknowns[:, :1] * found.data.mean_s
    changes, shifts = adjoint.tangents(descent, found.ascent, top, unknowns[1:])
    slopes = jax.vmap(jax.vmap(derivative, (None, 0)))(levels.grid, changes)
    m, w = levels.slope[:, None], weights[:, None]
    squares = jnp.where(w != 0, (shifts * m + 2 * w * slopes) * m, 0.0).sum(2)
    bend = derivative(Grid(levels.grid.y[0], levels.grid.weight[0]), slopes[0, 0])
    eta = -shifts[0] @ levels.curvature[0] - unknowns[0] * (weights[0] @ bend)
    return jnp.concatenate([eta[None], squares]) / unit**2


def _mismatch(moments: Array, steps: Steps) -> tuple[Array, Array]:
    """The equations, and how far they are from being met."""
    squares, index = moments[1:] / steps.norm, jnp.arange(steps.u.size)
    # A measure with a mean allows no overlap below its square.
    wanted = -jnp.diff(jnp.maximum(1 - steps.u, jnp.where(index > 0, squares[steps.count], 0.0)))
    wanted, gaps = jnp.maximum(wanted, 0.0), jnp.maximum(-jnp.diff(squares), 0.0)
    eta, used = moments[0] / steps.norm, index <= steps.count
    logs = jnp.log(jnp.append(eta / steps.eta, (gaps + _LEAST_GAP) / (wanted + _LEAST_GAP)))
    floor = jnp.where(steps.pinned, 0.0, 1e-3 / steps.T)
    sizes = jnp.append((eta - steps.eta) / (steps.eta + floor), (gaps - wanted) / (wanted + 1e-3))
    return jnp.where(used, logs, 0.0), jnp.abs(jnp.where(used, sizes, 0.0)).max()


class _State(NamedTuple):
    found: SiteExpansion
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
    site: AbstractSite, measure: Statistics, steps: Steps, resolution: Resolution
) -> tuple[SiteExpansion, Medium, Array]:
    """The solved PDEs, their medium, and whether the overlaps could be matched."""
    used = jnp.arange(steps.u.size) <= steps.count

    @jax.jit
    def solved(point: Array) -> SiteExpansion:
        return expand_site(site, _medium(point, steps), resolution, 2)

    def body(state: _State) -> _State:
        point = state.base + state.step
        found = solved(point)
        moments = _moments(found, steps)
        (logs, size), by_moments = _mismatch(moments, steps), jax.jacfwd(_mismatch)(moments, steps)
        # The stiffness that moves a synapse by its own size.
        reach = jnp.abs(point[0]) + found.frame.unit / jnp.sqrt(steps.norm) + steps.T / steps.norm
        units = jnp.ones_like(point).at[0].set(reach / 4)
        jacobian = jnp.where(used, by_moments[0] @ _moment_rates(found) * units, 0.0)
        step = -pseudo_inverse(jacobian.T @ jacobian, 1e-11) @ jacobian.T @ logs
        step = jnp.maximum(step / jnp.maximum(1.0, jnp.append(-step[0], step).max() / 2), -4.0)
        merit = logs @ logs
        better = ((merit < state.merit) | (size < state.size)) & jnp.isfinite(step).all()
        best = select(
            better, (point, merit, units * step), (state.base, state.merit, state.step / 3)
        )
        done = (size < _AIM) | (size < _NOISY) & (size > state.size / 2)
        done |= (state.rounds >= _ROUNDS) | ~(jnp.abs(best[2]).max() > 1e-14)
        return _State(found, point, size, *best, state.rounds + 1, done)

    start, far = _guess(measure, steps), jnp.full((), jnp.inf, float)
    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(solved, start))
    state = _State(empty, start, far, start, far, 0 * start, jnp.zeros((), int), jnp.array(False))
    found, point, size, *_ = lax.while_loop(lambda state: ~state.done, body, state)
    return found, _medium(point, steps), size < _ALLOWED
