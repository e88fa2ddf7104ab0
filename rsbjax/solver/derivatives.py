"""The rules that let JAX differentiate a solution, which is found with the model held constant.

First derivatives are implicit. Second ones are central differences of those along the maximum's own
tangent, so they need no further solve, and keep to one branch. A third derivative is NaN.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from rsbjax._core.autodiff import undefined_where, without_derivative
from rsbjax._core.control import is_concrete, select, stop_gradient
from rsbjax._core.differences import applied, central, moving, with_slopes
from rsbjax._core.loops import outer_loop, perhaps, repeat
from rsbjax._core.stages import stage
from rsbjax.models.parameters import parameters, with_parameters
from rsbjax.observables.rates import MOST_MOVING, Rates, flattened
from rsbjax.order.state import State
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import NUMBERS, AbstractModel, Observables
from rsbjax.solver.codes import Outcome
from rsbjax.solver.estimate import Estimate
from rsbjax.solver.refinement import Refined, interpolated, neighbour
from rsbjax.solver.sensitivity import AbstractFamily, one_sided, outputs, sensitivity

MAX_PARAMETERS = 1000

# The step of a central difference, as the largest relative change that it makes.
_STEP = 5e-4
# Differences of differences take steps that are this much longer.
_WIDER = 4


class _Problem(NamedTuple):
    model: AbstractModel
    estimate: Estimate
    families: tuple[AbstractFamily, AbstractFamily]
    """Around the finest maximum and the one before it."""
    resolution: Resolution


class _Masks(NamedTuple):
    rows: Array
    """The outputs that have no derivative."""
    columns: Array
    """The parameters by which there is none."""
    reach: Array
    """The factor on the last two maxima's difference that extrapolates each output."""


@stage(heavy=False)
def _masks(model: AbstractModel, estimate: Estimate) -> _Masks:
    values = estimate.values._replace(
        eta=jnp.where(estimate.errors.eta < estimate.values.eta / 2, estimate.values.eta, jnp.nan)
    )
    rows = ~jnp.isfinite(outputs(values, estimate.steps))
    rows |= (estimate.result != Outcome.CONVERGED) | ~jnp.isfinite(estimate.objective)
    return _Masks(
        rows, one_sided(model), jnp.pad(estimate.reach, (0, rows.size - estimate.reach.size))
    )


def _filler(shape: tuple[int, ...]) -> np.ndarray:
    """Finite stand-ins for missing derivatives. They never cancel, so every use of them is seen."""
    return 2 + np.cos(np.arange(np.prod(shape)) ** 2).reshape(shape)


@stage(heavy=False)
def _usable(derivative: Array, masks: _Masks) -> Array:
    """`derivative[output, parameter, ...]`, filled in where there is none."""
    undefined = (masks.rows[:, None] | masks.columns)[(..., *[None] * (derivative.ndim - 2))]
    return jnp.where(undefined, _filler(derivative.shape), derivative)


def _extrapolated(problem: _Problem, masks: _Masks, derive: Callable, zeros: Array) -> Array:
    """`derive(family)` in the limit of many steps, extrapolated as the values are."""
    rounds = 1 + (masks.reach != 0).any()

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, total = state
        weight = jnp.where(done == 0, 1 + masks.reach, -masks.reach)
        weight = weight.reshape(-1, *[1] * (total.ndim - 1))
        derivative = derive(select(done == 0, *problem.families))
        return done + 1, total + jnp.where(weight == 0, 0.0, weight * derivative)

    total = repeat(lambda state: state[0] >= rounds, add, (jnp.zeros((), int), zeros))[1]
    return _usable(total, masks)


@outer_loop
def _first(problem: _Problem, masks: _Masks) -> Array:
    def derive(family: AbstractFamily) -> Array:
        return sensitivity(problem.model, family, masks.columns, problem.resolution).jacobian

    return _extrapolated(problem, masks, derive, jnp.zeros((masks.rows.size, masks.columns.size)))


@stage(heavy=False)
def _neighbour(
    model: AbstractModel, family: AbstractFamily, tangent: Array, index: Array, side: Array
) -> tuple[AbstractModel, AbstractFamily, Array]:
    theta = parameters(model)
    rate = jnp.maximum(jnp.abs(tangent[:, index]).max(), 1 / jnp.maximum(jnp.abs(theta[index]), 1))
    step = side * _STEP / rate
    other = with_parameters(model, theta.at[index].add(step))
    return other, family.moved(other, step * tangent[:, index]), step


@outer_loop
def _second(problem: _Problem, masks: _Masks, along: np.ndarray) -> Array:
    """`[output, parameter, direction]`, for the directions of the parameters listed in `along`."""
    model, resolution, fixed = problem.model, problem.resolution, masks.columns
    zeros = jnp.zeros((masks.rows.size, fixed.size, along.size))

    def derive(family: AbstractFamily) -> Array:
        def visit(state: tuple[Array, Array, AbstractFamily, Array]) -> tuple:
            """The first visit finds the tangent; then each side takes one to settle, and one."""
            done, tangent, closer, total = state
            direction, side, settled = (done - 1) // 4, 1 - (done - 1 & 2), (done % 2 == 0)
            index = jnp.asarray(along)[jnp.maximum(direction, 0)]
            other, guess, step = _neighbour(model, family, tangent, index, side)
            other = with_parameters(
                model, jnp.where(done == 0, parameters(model), parameters(other))
            )

            def measure(state: tuple) -> tuple:
                here = select(done == 0, family, select(settled, closer, guess))
                derived = sensitivity(other, here, fixed, resolution)
                change = jnp.where(settled & (done > 0), derived.jacobian / (2 * step), 0.0)
                first = jnp.where(done == 0, derived.tangent, tangent)
                return first, derived.closer, total.at[..., direction].add(change)

            return done + 1, *perhaps((done == 0) | ~fixed[index], measure, state[1:])

        start = jnp.zeros((), int), jnp.zeros((family.point.size, fixed.size)), family, zeros
        total = repeat(lambda state: state[0] > 4 * along.size, visit, start)[-1]
        square = total[:, along]
        mean = jnp.where(jnp.isfinite(square.mT), (square + square.mT) / 2, square)
        return total.at[:, along].set(mean)

    return jnp.where(fixed[along], 1.0, _extrapolated(problem, masks, derive, zeros))


class _Differenced(NamedTuple):
    """The constants from which the solved pieces are followed."""

    model: AbstractModel
    refined: Refined
    resolution: Resolution


def _refined_numbers(values: Observables, state: State) -> Array:
    vector = values.vector()
    return jnp.append(jnp.where(jnp.isinf(vector), 0.0, vector), flattened(state)[0])


def _steps(problem: _Problem, masks: _Masks, first: Array, along: np.ndarray) -> Array:
    """For each of these parameters, one that changes the state little; NaN if there is none."""
    steps, theta = problem.estimate.steps, parameters(problem.model)[along]
    sizes = jnp.concatenate([jnp.minimum(steps.u, 1.01 - steps.u), steps.m + steps.delta[-1]])
    rates = jnp.abs(jnp.nan_to_num(first[-sizes.size :, along])) / (sizes[:, None] + 1e-300)
    # Few steps do not say how their overlaps slide along a continuous part.
    rate = jnp.clip(jnp.median(rates, 0), 1 / jnp.maximum(jnp.abs(theta), 1), None)
    rate = jnp.maximum(rate, jnp.maximum(rates[0], rates[steps.count - 1]))
    return jnp.where(masks.columns[along] | masks.rows[0], jnp.nan, _STEP / rate)


def _followed(given: _Differenced, theta: Array, steps: Array, along: np.ndarray) -> Array:
    """The derivatives of `_refined_numbers` at these parameters."""
    model, refined, resolution = given
    assert refined.continuum is not None
    root = refined.continuum.root.point

    def beside(direction: Array, step: Array, last: Array) -> tuple[Array, Array]:
        other = with_parameters(model, theta.at[jnp.asarray(along)[direction]].add(step)).packed()
        # The second side starts from the mirror image of the first.
        start = jnp.where(step > 0, root, 2 * root - last)
        values, pieces, point = neighbour(other, refined, start, resolution)
        return _refined_numbers(values, refined.state._replace(pieces=pieces)), point

    shape = _refined_numbers(refined.estimate.values, refined.state).shape
    return central(beside, jnp.where(refined.state.solved, steps, jnp.nan), shape, root)


@outer_loop
def _pieces_first(given: _Differenced, steps: Array, along: np.ndarray) -> Array:
    return _followed(given, parameters(given.model), steps, along)


@outer_loop
def _pieces_second(given: _Differenced, steps: Array, along: np.ndarray, outer: Array) -> Array:
    """`[output, along, direction]`, where each row of `outer` is a step in the parameters."""
    theta, lengths = parameters(given.model), jnp.abs(outer).max(1)

    def beside(direction: Array, step: Array, _: None) -> tuple[Array, None]:
        return _followed(given, theta + outer[direction] * jnp.sign(step), steps, along), None

    shape = _refined_numbers(given.refined.estimate.values, given.refined.state).shape
    return central(beside, lengths, (*shape, along.size))


def differentiable(
    model: AbstractModel,
    refined: Refined,
    families: tuple[AbstractFamily, AbstractFamily],
    resolution: Resolution,
) -> tuple[Observables, State, Rates]:
    """What was `refined` for a constant `model`, with the derivatives by `model`."""
    (estimate, state, _), blank = refined, Rates.blank(model, refined.state)
    leaves = jax.tree.leaves(eqx.filter(model, eqx.is_inexact_array))
    if is_concrete(leaves):
        return estimate.values, state, blank
    fixed, count = stop_gradient(model), estimate.reach.size
    arrays, rest = eqx.partition(
        (
            _Problem(fixed, estimate, families, resolution.sharper()),
            _Differenced(fixed, refined, resolution),
        ),
        eqx.is_array,
    )

    def unpacked(arrays: tuple) -> tuple[_Problem, _Masks, _Differenced]:
        if sum(leaf.size for leaf in leaves) > MAX_PARAMETERS:
            raise ValueError(
                f"solve has derivatives for models with up to {MAX_PARAMETERS} parameters: "
                "for more, differentiate free_energy(model, sol.opf.steps())."
            )
        problem, given = eqx.combine(stop_gradient(arrays), rest)
        return problem, _masks(problem.model, problem.estimate), given

    @jax.custom_jvp
    def jacobian(leaves: list[Array], arrays: tuple) -> tuple[Array, Array]:
        """Also a zero for each output, whose derivative is NaN if it has no second derivative."""
        first = _first(*unpacked(arrays)[:2])
        return first, jnp.zeros(len(first))

    def jacobian_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
        (problem, masks, _), (along, change) = unpacked(primals[1]), moving(tangents[0])
        second = _second(problem, masks, along)
        broken, change = ~jnp.isfinite(second), undefined_where(masks.columns[along], change)
        second = without_derivative(jnp.where(broken, 0.0, second), primals[0])
        used = jnp.where(broken.any(1), _filler(broken.shape[::2]), 0.0) @ change
        return jacobian(*primals), (second @ change, undefined_where(broken.any((1, 2)), used))

    def pieces_jacobian(primals: tuple, first: Array, along: np.ndarray) -> tuple[Array, Array]:
        """That of `_refined_numbers`, and the steps of its differences."""
        problem, masks, given = unpacked(primals[1])
        steps = _steps(problem, masks, first, along)
        if refined.continuum is None or along.size > MOST_MOVING:
            size = _refined_numbers(estimate.values, state).size
            return jnp.full((size, along.size), jnp.nan), steps

        def slopes(_: Any, constants: tuple, others: np.ndarray) -> Array:
            problem, masks, given, first, steps = constants
            lengths = _WIDER * _steps(problem, masks, first, others)
            outer = lengths[:, None] * np.eye(masks.columns.size)[others]
            second = _pieces_second(given, _WIDER * steps, along, outer)
            return jnp.where(given.refined.state.solved, second, 0.0)

        constants = problem, masks, given, first, steps
        return with_slopes(_pieces_first(given, steps, along), primals[0], constants, slopes), steps

    @jax.custom_jvp
    def numbers(leaves: list[Array], arrays: tuple) -> tuple[Array, Array, Rates]:
        estimate, state, _ = eqx.combine(arrays, rest)[1].refined
        own = _refined_numbers(estimate.values, state)
        return outputs(estimate.values, estimate.steps), own, jax.tree.map(jnp.asarray, blank)

    def numbers_jvp(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
        (_, masks, given), (along, change) = unpacked(primals[1]), moving(tangents[0])
        first, zeros = jacobian(*primals)
        own, steps = pieces_jacobian(primals, stop_gradient(first), along)
        broken = ~jnp.isfinite(stop_gradient(first)[:, along]).all(1)
        usable = jnp.where(broken[:, None], _filler((broken.size, along.size)), first[:, along])
        moved = usable @ undefined_where(masks.columns[along], change)
        moved = undefined_where(masks.rows | broken, moved, zeros)
        *values, rates = numbers(*primals)
        if along.size <= MOST_MOVING:
            slopes = stop_gradient((first[:, along], own[count:]))
            rates = _rates(rates, given.refined, along, steps, *slopes)
        none = jax.tree.map(lambda a: SymbolicZero(jax.typeof(a).to_tangent_aval()), rates)
        return (*values, rates), (moved, applied(own, change), none)

    jacobian.defjvp(jacobian_jvp, symbolic_zeros=True)
    numbers.defjvp(numbers_jvp, symbolic_zeros=True)
    by_steps, by_pieces, rates = numbers(leaves, arrays)
    return *_assembled(refined, by_steps, by_pieces), rates


def _moved_state(refined: Refined, by_steps: Array) -> State:
    """The interpolated state, as a function of `outputs`."""
    estimate, count = refined.estimate, refined.estimate.reach.size
    steps = estimate.steps
    cuts = np.cumsum([3, steps.scalars.size, steps.u.size])
    (eta, T, norm), scalars, u, m = jnp.split(by_steps[count:], cuts)
    ends = jnp.stack([0, steps.count - 1])
    extent = estimate.extent + (u[ends] - steps.u[ends]) * (estimate.extent < 1)
    steps = steps._replace(eta=eta, T=T, norm=norm, u=u, m=m, scalars=scalars)
    return interpolated(estimate._replace(steps=steps, extent=extent))


@stage(heavy=False)
def _rates(
    blank: Rates, refined: Refined, along: np.ndarray, steps: Array, first: Array, own: Array
) -> Rates:
    """From the derivatives of the `outputs`, and those of the pieces if they were solved for."""
    estimate = refined.estimate

    def slope(change: Array) -> Array:
        point = jnp.nan_to_num(outputs(estimate.values, estimate.steps))
        return jax.jvp(lambda a: flattened(_moved_state(refined, a))[0], (point,), (change,))[1]

    slopes = jnp.where(refined.state.solved, own.T, jax.vmap(slope)(jnp.nan_to_num(first.T)))
    steps = jnp.where(jnp.isfinite(slopes).all(1), steps, jnp.nan)
    filled = along, steps, jnp.nan_to_num(slopes)
    return Rates(*(a.at[: along.size].set(new) for a, new in zip(blank, filled, strict=True)))


@stage(heavy=False)
def _assembled(refined: Refined, by_steps: Array, by_pieces: Array) -> tuple[Observables, State]:
    """The numbers and the state, each with the better of the two derivatives."""
    (estimate, state, _), count = refined, refined.estimate.reach.size
    moved, own = _moved_state(refined, by_steps), flattened(state)[1](by_pieces[count:])
    # The steps give the derivatives of f, the energy and the entropy exactly.
    follows = state.solved & (np.arange(count) >= NUMBERS.index("self_overlap"))
    follows &= jnp.isfinite(estimate.values.vector())
    values = estimate.values.filled(jnp.where(follows, by_pieces[:count], by_steps[:count]))
    pieces = select(state.solved, own.pieces, moved.pieces)
    return values, state._replace(steps=moved.steps, pieces=pieces)
