"""A local maximum of the objective, by an optax optimiser in coordinates whitened by the Hessian.

The Hessian's condition number passes 1e8, which stops any first-order method. Each round therefore
takes the exact Hessian, damps it so that a Newton step stays within a trust region, and hands the
optimiser coordinates in which that step is a unit vector and the curvature is 1.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from rsbjax import optim
from rsbjax._core.control import batch_max, select, take
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel
from rsbjax.replica.functional import AbstractFunctional
from rsbjax.solver import envelope
from rsbjax.solver.descent import descend
from rsbjax.solver.examine import Landscape, Maximum, Mover, examine, nowhere
from rsbjax.solver.objective import NOISE
from rsbjax.solver.self_overlap import Tether

_NEWTON = optim.newton()

_ROUNDS = 120
_FIRST_RADIUS, _LARGEST_RADIUS, _LEAST_RADIUS = 0.7, 1.5, 1e-6
_NEAR, _SHORT, _FEW = 0.3, 0.1, 6
_DAMPING = np.append(0.0, np.logspace(-13, 3, 41))
# How often the self-overlap may jump to a lower minimum before the point counts as no saddle.
_JUMPS = 2
# How often its tether may be moved along.
_RELEASES = 30


class Search(NamedTuple):
    """How to maximise."""

    resolution: Resolution
    max_steps: Array
    optimizer: optax.GradientTransformation | None = None
    """None stands for `optim.newton`."""


def _first_within(
    radius: Array, move: Mover, shifts: Callable[[Array], Array], count: int, point: Array
) -> tuple[Array, Array, Array]:
    """The index of the first of ever shorter shifts that fits, or the last; and its `move`."""

    def bisect(state: tuple) -> tuple:
        low, (high, *_) = state
        index = jnp.where(low < 0, 0, (low + high) // 2)
        moved, length = move(shifts(index))
        fits = (length <= radius) | (index == count - 1)
        return jnp.where(fits, low, index), select(fits, (index, moved, length), state[1])

    start = jnp.array(-1, int), (jnp.array(count, int), point, jnp.zeros(()))
    return lax.while_loop(lambda state: state[1][0] - state[0] > 1, bisect, start)[1]


def _propose(
    functional: AbstractFunctional,
    landscape: Landscape,
    search: Search,
    best: Maximum,
    radius: Array,
    budget: Array,
) -> tuple[Array, Array, Array, Array]:
    """The optimiser's shift along the axes, its point and length, and the updates that it took."""
    mover = landscape.mover(best.point)

    def move(shift: Array) -> tuple[Array, Array]:
        return mover(best.axes @ shift)

    # Among many steps a negative curvature comes from the distance to the valley's floor, and is
    # about as large as the gain from going there.
    astray = (best.curvatures.min() < 0) & (landscape.in_use.sum() > _FEW)
    least = best.stiffness() + astray * jnp.abs(best.decrement())

    def damping(index: Array) -> Array:
        return best.magnitude * take(jnp.asarray(_DAMPING), index)

    def newton(index: Array) -> Array:
        state = _NEWTON.init(best.slopes)
        return _NEWTON.update(-best.slopes, state, hessian=least, damping=damping(index))[0]

    first, point, size = _first_within(radius, move, newton, _DAMPING.size, best.point)
    if search.optimizer is None:
        return newton(first), point, size, jnp.ones((), int)
    stiffness = least + damping(first)
    promise = jnp.maximum(best.slopes**2 @ (1 / stiffness), 1e-300)
    unit = jnp.sqrt(promise / stiffness).at[landscape.scalars].set(0.0)
    gradient = -best.slopes * unit / promise

    def exact(z: Array) -> Array:
        steps = landscape.steps(best.point, best.axes @ (unit * z))
        damping = (1 - best.stiffness() / stiffness) @ z**2 / 2
        return (best.value - functional.value(steps)) / promise + damping

    def quadratic(z: Array) -> Array:
        return gradient @ z + z @ z / 2

    def loss(z: Array) -> Array:
        # Close to the maximum the expansion has more digits than a difference of objectives.
        far = (size > 0.03) & (promise > 1e3 * NOISE * best.magnitude)
        far &= move(lax.stop_gradient(unit * z))[1] < 3 * radius
        value = lax.cond(batch_max(far), exact, quadratic, jnp.where(far, z, 0.0))
        return jnp.where(far, value, quadratic(z))

    budget = jnp.minimum(budget, 2000)
    z, steps = descend(
        loss, gradient, lambda z: move(unit * z)[1] < 2 * radius, search.optimizer, budget
    )
    first, point, size = _first_within(radius, move, lambda n: unit * z * 0.5**n, 24, best.point)
    return unit * z * 0.5**first, point, size, steps


class _State(NamedTuple):
    best: Maximum
    trial: Array
    size: Array
    promise: Array
    radius: Array
    records: Array
    """The highest objective so far, and minus the least decrement."""
    idle: Array
    """Rounds since either was clearly beaten."""
    rounds: Array
    steps: Array
    tether: Tether
    done: Array


class _Release(NamedTuple):
    best: Maximum
    visits: Array
    stretches: Array
    """The last two moves of the self-overlap's logarithm."""
    due: Array


def maximise(
    model: AbstractModel,
    landscape: Landscape,
    start: Array,
    search: Search,
    enough: Callable[[Maximum], Array],
    expected: Array | float = 0.0,
) -> Maximum:
    """Climb from `start`, with an `expected` gain. `enough(best)` is one not worth a step."""
    first = landscape.steps(start, jnp.zeros_like(start))
    functional = model.functional(first.satisfiable, search.resolution)

    def body(state: _State) -> _State:
        candidate = examine(model, functional, landscape, state.trial, state.promise, state.tether)
        gain, noise = candidate.value - state.best.value, NOISE * candidate.magnitude
        # Within the noise of the value, the gradient is the better judge.
        closer = (gain > -100 * noise) & (candidate.decrement() < state.best.decrement())
        accepted = (gain > noise) | closer
        best = select(accepted, candidate, state.best)
        trusted = (gain > state.promise / 2) & (state.size > state.radius / 3)
        radius = jnp.where(trusted, jnp.minimum(2 * state.radius, _LARGEST_RADIUS), state.radius)
        radius = jnp.where(accepted, radius, state.size / 3)
        scores = jnp.stack([candidate.value, -candidate.decrement()])
        progress = (candidate.value > state.records[0] + noise) | closer & (
            20 * scores[1] > state.records[1]
        )
        idle, records = jnp.where(progress, 0, state.idle + 1), jnp.fmax(state.records, scores)

        decrement, noise = best.decrement(), NOISE * best.magnitude
        remaining = jnp.abs(best.newton()).max()
        # Newton's last step is taken unseen, as `ahead`, so a short one may promise more.
        unseen = jnp.where((remaining < _SHORT) & (search.optimizer is None), 10, 1)
        converged = (remaining < 1e-7) | (decrement < unseen * enough(best))
        cornered = ~(radius > _LEAST_RADIUS)
        converged |= (cornered | (idle >= 2)) & (decrement < noise / 10)
        converged |= (cornered | (idle >= 4)) & (decrement < 300 * noise)
        converged &= jnp.isfinite(best.value)
        stuck = ~jnp.isfinite(best.value) | cornered | (idle >= 12)
        spent = (state.rounds >= _ROUNDS) | (state.steps >= search.max_steps)
        done = converged | stuck | spent | best.runaway

        budget = jnp.where(done, 0, search.max_steps - state.steps)
        shift, trial, size, steps = _propose(functional, landscape, search, best, radius, budget)
        return _State(
            best=best._replace(
                converged=converged, ahead=jnp.where(size < _NEAR, trial, best.point)
            ),
            trial=trial,
            size=size,
            promise=best.slopes @ shift - best.curvatures @ shift**2 / 2,
            radius=radius,
            records=records,
            idle=idle,
            rounds=state.rounds + 1,
            steps=state.steps + steps,
            tether=state.tether._replace(scan=jnp.array(False)),
            done=done,
        )

    zero, none = jnp.zeros(()), jnp.zeros((), int)
    radius, records = zero + _FIRST_RADIUS, jnp.full(2, -jnp.inf, float)
    empty = nowhere(start, first.m.size, first.scalars.size)

    def climb(point: Array, restraint: Array, scan: Array) -> Maximum:
        counts, tether = (none, none, none), Tether(point[-1], restraint, scan)
        state = _State(
            empty, point, zero, zero + expected, radius, records, *counts, tether, none > 0
        )
        return lax.while_loop(lambda state: ~state.done, body, state).best

    # A maximum at which the self-overlap is the global minimiser is also the least of the maxima.
    def again(restraint: Array, state: _Release) -> _Release:
        before, visits, earlier, _ = state
        scan = landscape.scanned & (visits > 0) & (visits <= _JUMPS)
        # The tether's moves shrink geometrically, so every second one goes to their limit.
        ratio = jnp.nan_to_num(earlier[1] / earlier[0])
        leap = jnp.clip(earlier[1] * ratio / (1 - ratio), -_NEAR, _NEAR)
        leaps = (visits % 2 == 1) & (visits > 2) & (ratio > 0) & (ratio < 1) & (restraint > 0)
        start = before.point.at[-1].add(jnp.where(leaps, leap, 0.0))
        candidate = climb(start, restraint, scan)
        stretch = candidate.point[-1] - start[-1]
        jumped = landscape.scanned & ((visits == 0) | (jnp.abs(stretch) > 0.03))
        least = jnp.maximum(enough(candidate), NOISE * candidate.magnitude / 1e3)
        due = candidate.converged & (jumped | (restraint * stretch**2 > least))
        spent = visits >= jnp.where(jumped, _JUMPS, _RELEASES)
        candidate = candidate._replace(converged=candidate.converged & ~(due & spent))
        return _Release(candidate, visits + 1, jnp.stack([earlier[1], stretch]), due & ~spent)

    def at_fixed_scalars(point: Array) -> Maximum:
        if not model.varies_norm:
            return climb(point, zero, none > 0)
        steps = landscape.steps(point, 0 * point) if model.scalars else first
        restraint = jnp.where(landscape.in_use[-1], model.restraint(steps), 0.0)
        state = _Release(empty._replace(point=point), none, jnp.zeros(2), none == 0)
        return lax.while_loop(lambda state: state.due, partial(again, restraint), state).best

    if not model.scalars:
        return at_fixed_scalars(start)
    return envelope.minimum(at_fixed_scalars, landscape, empty, enough)
