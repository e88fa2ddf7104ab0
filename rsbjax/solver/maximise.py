"""A local maximum of the objective, by an optax optimiser in coordinates whitened by the Hessian.

The Hessian's condition number passes 1e8, which stops any first-order method. Each round therefore
takes the exact Hessian, damps it so that a Newton step stays within a trust region, and hands the
optimiser coordinates in which that step is a unit vector and the curvature is 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from rsbjax._jax import batch_max, eigh, select
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import AbstractTerm
from rsbjax.solver import objective

NEWTON = optax.sgd(1.0)
"""The default optimiser. In whitened coordinates a unit gradient step is Newton's."""

NOISE = 1e-12
"""Differences of the objective below this share of its magnitude mean nothing."""

_ROUNDS, _PATIENCE = 120, 12
_FIRST_RADIUS, _LARGEST_RADIUS, _LEAST_RADIUS = 0.7, 1.5, 1e-6
_DAMPING = np.append(0.0, np.logspace(-13, 3, 41))
# No satisfiable state has an entropy below minus this, short of 1 - q = 1e-20.
_RUNAWAY = 30.0


def checked_optimizer(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """A user's optimiser."""
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise ValueError(f"optimizer must be one such as optax.adam(1e-2), not {optimizer!r}.")
    return optimizer


class Landscape(NamedTuple):
    """A family of step functions, as functions of a point and a shift away from it."""

    steps: Callable[[Array, Array], Steps]
    move: Callable[[Array, Array], Array]
    """The shifted point."""
    length: Callable[[Array, Array], Array]
    """The relative change of the step function; NaN if it is no longer admissible."""
    in_use: Array


class Search(NamedTuple):
    """How to maximise."""

    resolution: Resolution
    optimizer: optax.GradientTransformation
    max_steps: Array


class Maximum(NamedTuple):
    """A point, and the objective around it."""

    point: Array
    value: Array
    response: Array
    magnitude: Array
    replicon: Array
    response_gradient: Array
    axes: Array
    curvatures: Array
    """Eigenvectors, as columns, and eigenvalues of minus the Hessian."""
    slopes: Array
    """The gradient along the axes."""
    converged: Array
    runaway: Array
    """Whether the entropy of a satisfiable state fell without bound, so that there is none."""

    def stiffness(self) -> Array:
        return jnp.maximum(jnp.abs(self.curvatures), 1e-2 * NOISE * self.magnitude)

    def newton(self) -> Array:
        """The step to the maximum along each axis, as far as a quadratic can be trusted."""
        return jnp.clip(self.slopes / self.stiffness(), -1.0, 1.0)

    def decrement(self) -> Array:
        """Twice the gain that the step promises."""
        return self.slopes @ self.newton()

    def summit(self) -> tuple[Array, Array]:
        """The objective and the response that the step promises."""
        rise = self.response_gradient @ self.axes @ self.newton()
        return self.value + self.decrement() / 2, self.response + rise


def nowhere(point: Array, overlaps: int) -> Maximum:
    """A placeholder that any maximum exceeds."""
    zero, vector, no = jnp.zeros(()), jnp.zeros_like(point), jnp.array(False)
    nodes, axes = jnp.zeros(overlaps + 1), jnp.zeros((point.size, point.size))
    return Maximum(
        point, zero - jnp.inf, zero, zero + 1, nodes, vector, axes, vector, vector, no, no
    )


def _examine(
    model: AbstractModel, term: AbstractTerm, landscape: Landscape, point: Array
) -> Maximum:
    use, origin = landscape.in_use, jnp.zeros_like(point)
    at, hessian, response_gradient = objective.expand(
        model, term, lambda shift: landscape.steps(point, shift), origin
    )
    hessian = jnp.where(use & use[:, None], -hessian, at.magnitude * jnp.eye(point.size))
    gradient = jnp.where(use, at.gradient, 0.0)
    finite = jnp.isfinite(hessian).all() & jnp.isfinite(gradient).all()
    curvatures, axes = eigh(jnp.where(finite, hessian, 0.0))
    slopes = gradient @ axes
    # At a saddle the gradient may vanish by symmetry, so leave it regardless.
    push = jnp.where(curvatures < -1e-7 * at.magnitude, -0.05 * curvatures, 0.0)
    slopes = jnp.where(jnp.abs(slopes) < 1e-6 * push, push, slopes)
    return Maximum(
        *(point, jnp.where(finite, at.value, jnp.nan), at.response, at.magnitude, at.replicon),
        *(jnp.where(use, response_gradient, 0.0), axes * use[:, None], curvatures, slopes),
        converged=jnp.array(False),
        runaway=landscape.steps(point, origin).satisfiable & (at.value > _RUNAWAY),
    )


class _Descent(NamedTuple):
    z: Array
    state: optax.OptState
    steps: Array
    best: Array
    least: Array
    patience: Array


def _optimise(
    loss: Callable[[Array], Array],
    gradient: Array,
    inside: Callable[[Array], Array],
    optimizer: optax.GradientTransformation,
    budget: Array,
) -> tuple[Array, Array]:
    """The lowest point that `optimizer` finds from the origin, and the updates that it took.

    It stops once the gradient has fallen tenfold, it has left the region, or it makes no progress.
    """
    optimizer = optax.with_extra_args_support(optimizer)

    def body(carry: _Descent) -> _Descent:
        z, state, steps, best, least, patience = carry
        value, grad = jax.value_and_grad(loss)(z)
        lower = (value < least) | (steps == 1)
        best, least = select(lower, (z, value), (best, least))
        updates, state = optimizer.update(grad, state, z, value=value, grad=grad, value_fn=loss)
        going = (jnp.linalg.norm(grad) > 0.1) & inside(z)
        patience = jnp.where(going, jnp.where(lower, _PATIENCE, patience - 1), 0)
        return _Descent(optax.apply_updates(z, updates), state, steps + 1, best, least, patience)

    origin, none = jnp.zeros_like(gradient), jnp.zeros((), int)
    start = _Descent(origin, optimizer.init(origin), none, origin, jnp.zeros(()), none + _PATIENCE)
    end = lax.while_loop(lambda carry: (carry.patience > 0) & (carry.steps <= budget), body, start)
    return end.best, jnp.maximum(end.steps - 1, 1)


def _propose(
    model: AbstractModel,
    term: AbstractTerm,
    landscape: Landscape,
    search: Search,
    best: Maximum,
    radius: Array,
    budget: Array,
) -> tuple[Array, Array, Array]:
    """The optimiser's shift along the axes, its length, and the updates that it took."""

    def length(shift: Array) -> Array:
        return landscape.length(best.point, best.axes @ shift)

    def shorten(shifts: Array) -> tuple[Array, Array]:
        lengths = jax.vmap(length)(shifts)
        first = jnp.argmax((lengths <= radius).at[-1].set(True))
        return first, lengths[first]

    stiffnesses = best.stiffness() + best.magnitude * _DAMPING[:, None]
    first, size = shorten(best.slopes / stiffnesses)
    stiffness = stiffnesses[first]
    promise = jnp.maximum(best.slopes**2 @ (1 / stiffness), 1e-300)
    unit = jnp.sqrt(promise / stiffness)
    gradient = -best.slopes * unit / promise
    if search.optimizer == NEWTON:
        return unit * NEWTON.update(gradient, NEWTON.init(gradient))[0], size, jnp.ones((), int)

    def exact(z: Array) -> Array:
        steps = landscape.steps(best.point, best.axes @ (unit * z))
        damping = (1 - best.stiffness() / stiffness) @ z**2 / 2
        return (best.value - objective.value(model, term, steps)) / promise + damping

    def quadratic(z: Array) -> Array:
        return gradient @ z + z @ z / 2

    def loss(z: Array) -> Array:
        # Close to the maximum the expansion has more digits than a difference of objectives.
        far = (size > 0.03) & (promise > 1e3 * NOISE * best.magnitude)
        far &= length(lax.stop_gradient(unit * z)) < 3 * radius
        value = lax.cond(batch_max(far), exact, quadratic, jnp.where(far, z, 0.0))
        return jnp.where(far, value, quadratic(z))

    budget = jnp.minimum(budget, 2000)
    z, steps = _optimise(
        loss, gradient, lambda z: length(unit * z) < 2 * radius, search.optimizer, budget
    )
    shifts = unit * z * 0.5 ** np.arange(24)[:, None]
    first, size = shorten(shifts)
    return shifts[first], size, steps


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
    done: Array


def maximise(
    model: AbstractModel,
    landscape: Landscape,
    start: Array,
    search: Search,
    enough: Callable[[Array], Array],
) -> Maximum:
    """Climb from `start`. `enough(value)` is a promised gain too small to be worth a step."""
    first = landscape.steps(start, jnp.zeros_like(start))
    term = model.term(first.satisfiable, search.resolution)

    def body(state: _State) -> _State:
        found = _examine(model, term, landscape, state.trial)
        gain, noise = found.value - state.best.value, NOISE * found.magnitude
        # Within the noise of the value, the gradient is the better judge.
        closer = (gain > -100 * noise) & (found.decrement() < state.best.decrement())
        accepted = (gain > noise) | closer
        best = select(accepted, found, state.best)
        trusted = (gain > state.promise / 2) & (state.size > state.radius / 3)
        radius = jnp.where(trusted, jnp.minimum(2 * state.radius, _LARGEST_RADIUS), state.radius)
        radius = jnp.where(accepted, radius, state.size / 3)
        scores = jnp.stack([found.value, -found.decrement()])
        progress = (found.value > state.records[0] + noise) | closer & (
            20 * scores[1] > state.records[1]
        )
        idle, records = jnp.where(progress, 0, state.idle + 1), jnp.fmax(state.records, scores)

        decrement, noise = best.decrement(), NOISE * best.magnitude
        remaining = jnp.abs(best.newton()).max()
        converged = (remaining < 1e-7) | (decrement < enough(best.value))
        cornered = ~(radius > _LEAST_RADIUS)
        converged |= (cornered | (idle >= 2)) & (decrement < noise / 10)
        converged |= (cornered | (idle >= 4)) & (decrement < 300 * noise)
        converged &= jnp.isfinite(best.value)
        stuck = ~jnp.isfinite(best.value) | cornered | (idle >= 12)
        spent = (state.rounds >= _ROUNDS) | (state.steps >= search.max_steps)
        done = converged | stuck | spent | best.runaway

        budget = jnp.where(done, 0, search.max_steps - state.steps)
        shift, size, steps = _propose(model, term, landscape, search, best, radius, budget)
        return _State(
            best=best._replace(converged=converged),
            trial=landscape.move(best.point, best.axes @ shift),
            size=size,
            promise=best.slopes @ shift - best.curvatures @ shift**2 / 2,
            radius=radius,
            records=records,
            idle=idle,
            rounds=state.rounds + 1,
            steps=state.steps + steps,
            done=done,
        )

    zero, none = jnp.zeros(()), jnp.zeros((), int)
    radius, records = zero + _FIRST_RADIUS, jnp.full(2, -jnp.inf, float)
    state = _State(
        nowhere(start, first.m.size), start, zero, zero, radius, records, none, none, none, none > 0
    )
    return lax.while_loop(lambda state: ~state.done, body, state).best
