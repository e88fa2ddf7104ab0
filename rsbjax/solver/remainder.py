"""What more steps would add to the highest rung, wherever in q they would go.

The last rungs refined one part of x(q), and their limit says what is left there, provided that the
optimality test agrees. For the other parts that test is all there is.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.control import select
from rsbjax.solver import extrapolation
from rsbjax.solver.estimate import ETA, Q_EA, Q_MIN
from rsbjax.solver.extrapolation import Limit
from rsbjax.solver.objective import NOISE
from rsbjax.solver.parts import part_at
from rsbjax.solver.progress import Progress
from rsbjax.solver.verdict import Signs, replicon_signs

# The relative error of a gain from the optimality test: where the replicon is small, and what is
# added where it is 1/2 or more, so that an expansion to second order is only a guide.
_SLIGHT, _STRONG = 0.15, 5.0
# The share of such a gain that more steps are sure to find.
_LEAST = 0.8
# Across a step that is this wide in ln u, a polynomial misses G by as much as it finds.
_WIDE = 2.5
# A residual at q = 0 below this share of its unit is rounding, and allows a q_min of this size.
_SYMMETRIC, ORIGIN_ERROR = 1e-19, 2e-6
# A lowest overlap below this share of the best place for another has not left q = 0.
_STUCK = 1e-2
# At T = 0 a continuous part that is narrower than this may lie above every probe.
_UNPROBED = 2e-7


class Outstanding(NamedTuple):
    """The objective's remainder."""

    limit: Limit
    """That of the rungs, which is nothing unless the optimality test confirms it."""
    covered: Array
    """Whether the gain beside each overlap is in that limit."""
    rest: Array
    rest_error: Array
    """The gain beside the others."""

    @property
    def error(self) -> Array:
        return self.limit.gain_error + self.rest_error


def _gain_errors(state: Progress) -> tuple[Array, Array]:
    """How much more and how much less may be left beside each overlap than the test finds."""
    (steps, best, _), test = state.rung, state.test
    gains, replicon = test.gains.by_overlap(), jnp.abs(test.at.forces.replicon)
    # Between probes G is only as good as the replicons, and as a polynomial in ln u.
    unsure = gains * jnp.minimum(replicon_signs(steps, test, best.replicon).error / replicon, 1.0)
    widths = jnp.diff(jnp.log(steps.u + 1e-300), prepend=0.0)
    wide = (widths > 0) * ~test.gains.plateau * jnp.minimum((widths / _WIDE) ** 4, 1.0)
    wide = test.gains._replace(gain=test.gains.gain * wide[:, None]).by_overlap()
    less = jnp.minimum(jnp.nan_to_num(unsure) + wide, gains)
    # At T = 0 the stiffness is singular in the top step, whatever the replicon.
    top = (jnp.arange(gains.size) == 0) * steps.zero_temperature * test.gains.gain[1].sum()
    return less + _STRONG * (gains * jnp.minimum(2 * replicon, 1.0) + top), less


def outstanding(state: Progress) -> Outstanding:
    """That of a rung which has been tested."""
    steps, test = state.rung.steps, state.test
    limit, gains = extrapolation.free_steps(state.history), test.gains.by_overlap()
    more, less = _gain_errors(state)
    errors = _SLIGHT * gains + more
    own = part_at(test.gains, steps, state.focus).holds(gains.size)
    least, most = _LEAST * own @ (gains - less), own @ (gains + errors)
    mismatch = jnp.maximum(least - limit.gain, limit.gain - most)
    confirmed = (state.history.known >= 4) & (mismatch < limit.gain_error)
    # The first rungs follow no law, and then the test alone is the better judge.
    confirmed &= limit.gain_error < jnp.maximum(limit.gain, own @ errors)
    limit = limit._replace(gain_error=limit.gain_error + jnp.maximum(mismatch, 0.0))
    covered = own & confirmed
    limit = select(confirmed, limit, Limit(*map(jnp.zeros_like, limit)))
    return Outstanding(limit, covered, ~covered @ gains, ~covered @ errors)


def symmetric(state: Progress) -> Array:
    """Whether F vanishes at q = 0."""
    return jnp.abs(state.test.origin) < _SYMMETRIC


def _fall_of_q_min(state: Progress, weakness: Array) -> Array:
    """How far q_min falls, in units of the self-overlap, if its replicon is minus `weakness`.

    Below q_min F is concave, and more steps tilt it about q = 0. At the true q_min it vanishes
    together with its slope, so there F = q F'. Their difference is taken as F(0) plus a power of q.
    """
    steps, test = state.rung.steps, state.test
    q, unit = 1 - steps.u_max, test.at.forces.unit[steps.count - 1]
    at_origin = jnp.abs(test.origin) / unit
    at_q_min = at_origin + q * weakness + 1e-300
    power = q * q * test.recovery[1] / at_q_min
    fall = jnp.where(power > 0, -q * jnp.expm1(jnp.log(at_origin / at_q_min) / power), 0.0)
    # At q = 1 the replicon has no slope to go by, but the best place for a new overlap is known.
    (gain, _), (u, _) = test.gains.gain[1], test.gains.u[1]
    return jnp.where(steps.u_max > 0, fall, (weakness > 0) * jnp.maximum((gain > 0) * u, _UNPROBED))


def _lower_end(state: Progress, left: Outstanding, signs: Signs) -> tuple[Array, Array]:
    """The shift of q_min and its error. An unstable one moves to where its replicon vanishes."""
    steps, limit, bottom = state.rung.steps, left.limit, state.rung.steps.count - 1
    shift, error = limit.shift[Q_MIN], limit.shift_error[Q_MIN]
    fall = steps.norm * _fall_of_q_min(state, signs.weakness[bottom])
    unrefined = signs.negative[bottom] & ~left.covered[bottom]
    shift = jnp.where(unrefined, -fall, shift)
    error = jnp.where(unrefined, fall * jnp.where(steps.u_max > 0, 0.5, 3.0), error)
    error = jnp.maximum(error, (fall > 0) * jnp.abs(shift + fall))
    # An unstable overlap at 0 in a field says only that q_min lies within its step.
    rise = steps.u_max - state.test.gains.u[bottom, 1]
    stuck = signs.negative[bottom] & (bottom > 0) & (1 - steps.u_max < _STUCK * rise)
    return shift, error + (stuck & ~symmetric(state)) * 3 * steps.norm * rise


def _upper_end(state: Progress, signs: Signs, optimal: Array) -> Array:
    """The share by which 1 - q_ea and eta may fall before the top replicon vanishes."""
    (steps, _, frame), test, weakness = state.rung, state.test, signs.weakness[0]
    cold = jnp.maximum(5 * weakness, 10 * jnp.abs(test.gains.eta) / steps.eta) * ~optimal
    warm = 2 * weakness / (steps.u[0] * jnp.abs(test.recovery[0]) + 1e-300)
    share = jnp.minimum(jnp.where(steps.zero_temperature, cold, warm), 1.0)
    return share * (~signs.positive[0] & ~steps.above(frame.T))


def remainder(state: Progress, optimal: Array, widths: np.ndarray) -> Limit:
    """What more steps add to every number. If the rung is `optimal`, only doubts are left.

    `widths` are those of the scalars' ranges.
    """
    (steps, best, frame), left = state.rung, outstanding(state)
    left = select(optimal, jax.tree.map(jnp.zeros_like, left), left)
    limit, signs = left.limit, replicon_signs(steps, state.test, best.replicon)

    # By Cauchy and Schwarz a number moves with the root of the gain, at most.
    root = jnp.sqrt(best.magnitude)
    sizes = steps.norm / root * jnp.stack([frame.varied, 1.0, steps.u[0], steps.eta])
    least = jnp.concatenate(
        [jnp.full(3, root), sizes, steps.T[None] * steps.m[0] / root, widths / root]
    )
    sensitivity = jnp.maximum(state.sensitivity, least)
    moved = 2 * sensitivity * jnp.sqrt(left.rest + left.rest_error)

    # The ends of x(q) move further than that.
    low, low_error = _lower_end(state, left, signs)
    high = steps.norm * _upper_end(state, signs, optimal) * ~left.covered[0]
    error = limit.shift_error.at[Q_MIN].set(low_error)
    error = error.at[Q_EA].add(high * steps.u[0]).at[ETA].add(high * steps.eta)
    return limit._replace(
        gain=limit.gain + left.rest,
        gain_error=left.error + ~optimal * NOISE * best.magnitude,
        shift=limit.shift.at[Q_MIN].set(low),
        shift_error=error + moved,
    )
