"""The entry point: check the input, run the compiled solver, and raise if it failed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rsbjax._core.autodiff import without_derivative
from rsbjax._core.checks import all_hold, enforce, with_array_leaves
from rsbjax._core.control import is_concrete, select, stop_gradient
from rsbjax._core.stages import stage
from rsbjax.ansatz.abstract import AbstractAnsatz, as_it_is, regime, sample
from rsbjax.ansatz.smooth import AbstractSmooth
from rsbjax.ansatz.staircase import AbstractStaircase, FullRSB
from rsbjax.errors import ConvergenceError
from rsbjax.observables.order_parameter import OrderParameter, order_parameter
from rsbjax.observables.rates import Rates, padded
from rsbjax.observables.remapping import shown
from rsbjax.order import moves
from rsbjax.order.opf import StepOPF, to_steps
from rsbjax.order.scalars import SELF_OVERLAP, Branch
from rsbjax.order.state import State
from rsbjax.order.steps import NO_SCALARS, Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel, Observables, prepared
from rsbjax.solver import branches, sampled
from rsbjax.solver.advice import advice
from rsbjax.solver.codes import Continuous, Outcome, Phase, Result
from rsbjax.solver.derivatives import differentiable
from rsbjax.solver.descent import checked_optimizer, sets_off
from rsbjax.solver.estimate import Convergence, Estimate
from rsbjax.solver.maximise import Search
from rsbjax.solver.outputs import completed
from rsbjax.solver.progress import Goal
from rsbjax.solver.refinement import Refined, interpolated, refined
from rsbjax.solver.settings import (
    DEFAULT_MAX_STEPS,
    DEFAULT_TOL,
    LEAST_TOL,
    Settings,
    Shape,
    checked_branch,
    checked_settings,
    shape,
)
from rsbjax.solver.solution import Solution


def _scalar(value: float) -> Array:
    """A setting as an array, so that a new value is not a new program."""
    return jax.device_put(np.asarray(value))


def _given(init: Solution | OrderParameter | StepOPF, model: AbstractModel, overlaps: int) -> Steps:
    """`init` in arrays of the solver's size; with a count of 0 if it is invalid."""
    if isinstance(init, Solution | OrderParameter):
        opf = init.opf if isinstance(init, Solution) else init
        steps, valid = opf._single().steps.thawed(), jnp.isfinite(opf.q_min)
    elif isinstance(init, StepOPF):
        # Its form says which temperature it belongs to.
        T = model.T if init.eta is None else jnp.where(init.q[-1] < init.self_overlap, model.T, 0.0)
        steps, checks = to_steps(init, T, model.shown_domain())
        enforce(checks)
        valid = all_hold(checks)
    else:
        raise ValueError(f"init must be a Solution or a StepOPF, not {type(init).__name__}.")
    if model.remaps:
        steps = model.own_steps(steps._replace(scalars=jnp.asarray(model.ranges().at(0.5))))
    return _resized(steps, valid, overlaps)


@stage(heavy=False)
def _resized(steps: Steps, valid: Array, overlaps: int) -> Steps:
    steps = moves.distinct(steps.padded(max(overlaps, steps.m.size)))
    fewer = moves.resample(steps, jnp.asarray(0), steps.count - 1, jnp.asarray(overlaps))
    steps = select(steps.count > overlaps, fewer, steps)
    count = jnp.where(valid, steps.count, 0)
    u, m = steps.u[: overlaps + 1], steps.m[:overlaps]
    return steps._replace(u=u, m=m, count=count, scalars=NO_SCALARS)


def task(
    ansatz: AbstractStaircase,
    search: Search,
    settings: Settings,
    size: Shape,
    given: Steps | None = None,
) -> tuple[Goal, Search]:
    """What a climb of the ladder needs to maximise over `ansatz` in arrays of this `size`."""
    restricted, (most, resolution) = not isinstance(ansatz, FullRSB), size
    if given is None:
        zero, u = np.zeros(()), np.ones(most + 2)
        given = Steps(
            *jax.device_put((u, 0 * u[1:], np.zeros((), int), zero, zero, np.array(False), u[0]))
        )
    branch = Branch(NO_SCALARS, _scalar(dict(settings.branch).get(SELF_OVERLAP, np.nan)))
    k = ansatz.k if restricted else most
    goal = Goal(_scalar(k), _scalar(restricted), _scalar(settings.tol), given, branch)
    return goal, search._replace(resolution=resolution)


@stage(heavy=False)
def _usual_starts(model: AbstractModel) -> Array:
    return model.starts()


def _starts(model: AbstractModel, branch: tuple[tuple[str, float], ...]) -> Array:
    """The coordinates of the scalars from which to descend, in rows."""
    given = {name: value for name, value in branch if name in model.scalars}
    if model.scalars and not given:
        return _usual_starts(model)
    return jax.device_put(model.ranges().starts(given))


class _Found(NamedTuple):
    """A constant estimate, and its numbers and its state with their derivatives."""

    estimate: Estimate
    values: Observables
    state: State
    rates: Rates
    overlaps: int
    """Those to report."""


def _free_steps(
    model: AbstractModel,
    ansatz: AbstractStaircase,
    init: Solution | OrderParameter | StepOPF | None,
    search: Search,
    settings: Settings,
    valid: Array,
    smooth: bool = True,
) -> _Found:
    """The maximum over free steps, and if `smooth` over the pieces that they stand for."""
    fixed = stop_gradient(model)
    starts = _starts(fixed, settings.branch)
    for size in dict.fromkeys([shape(settings.tol, ansatz.k), shape(LEAST_TOL)]):
        given, (most, resolution) = None if init is None else _given(init, fixed, size[0] + 1), size
        goal = task(ansatz, search, settings, size, given)
        estimate, families = branches.lowest(fixed.packed(), *goal, valid, starts)
        # Under jit or vmap the shape is fixed. Elsewhere a larger one is better than a failure.
        if not is_concrete(estimate.result) or estimate.result != Outcome.TOO_FEW_STEPS:
            break
    # A start may lead to a lesser maximum, from which the climb finds no way on.
    if init is not None and is_concrete(estimate.result) and estimate.result == Outcome.NO_MAXIMUM:
        return _free_steps(model, ansatz, None, search, settings, valid, smooth)
    if smooth and isinstance(ansatz, FullRSB):
        whole = refined(fixed.packed(), estimate, families[0].frame, goal[0].tol, resolution)
    else:
        whole = Refined(estimate, interpolated(estimate), None)
    k = most if isinstance(ansatz, FullRSB) else ansatz.k
    return _Found(whole.estimate, *differentiable(model, whole, families, resolution), k + 1)


def _parametrised(
    model: AbstractModel,
    ansatz: AbstractAnsatz,
    init: Solution | OrderParameter | StepOPF | None,
    search: Search,
    settings: Settings,
    valid: Array,
) -> _Found:
    """The same for an ansatz with parameters of its own. The true maximum says if it is stable."""
    fixed = stop_gradient(model)
    params = with_array_leaves(ansatz.init(fixed))
    checks = sample(ansatz, params, fixed, sampled.MESHES[0])[1]
    enforce(checks)
    if init is not None and not isinstance(ansatz, AbstractSmooth):
        raise ValueError("An ansatz of your own starts from its init method: leave out init=.")
    newton = search._replace(optimizer=None, max_steps=_scalar(DEFAULT_MAX_STEPS))
    tol, usual = settings.tol, settings._replace(tol=max(settings.tol, DEFAULT_TOL))
    unrestricted = _free_steps(model, FullRSB(), init, newton, usual, valid, smooth=False)
    true = unrestricted.estimate
    finite = (true.result == Outcome.CONVERGED) & ~true.parts.any()
    contained = jnp.array(False)
    if isinstance(ansatz, AbstractSmooth):
        # These families contain every OPF with one step or none.
        contained = finite & (true.steps.count <= 2)
        params = select(
            (true.steps.count > 1) & ~true.steps.is_frozen,
            ansatz.near(stop_gradient(true.steps)),
            params,
        )

    search = search._replace(resolution=shape(tol)[1])
    wanted = valid & all_hold(checks) & ~contained
    norm = jnp.where(true.result == Outcome.CONVERGED, true.steps.norm, fixed.domain().norm)
    near = stop_gradient(true.steps._replace(norm=norm))
    ansatz = as_it_is(ansatz, params, fixed, sampled.MESHES)
    estimate, families = sampled.refine(fixed, ansatz, params, near, search, _scalar(tol), wanted)
    whole = Refined(estimate, interpolated(estimate), None)
    own = _Found(estimate, *differentiable(model, whole, families, search.resolution), 0)
    gap = jnp.abs(estimate.objective - true.objective)
    reaches = (estimate.result == Outcome.CONVERGED) & (gap <= true.objective_error)
    reported = estimate.steps.m.size
    reaches &= true.steps.count <= reported
    size = max(unrestricted.overlaps, reported)
    both = (_padded(found, size)[:-1] for found in (unrestricted, own))
    return _Found(*select(contained | finite & reaches, *both), reported)


def _padded(found: _Found, size: int) -> _Found:
    """The same in arrays that hold this many overlaps."""
    estimate, (state, rates) = found.estimate, padded(found.state, found.rates, size)
    steps, error = state.steps, estimate.steps_error.padded(size)
    estimate = estimate._replace(steps=stop_gradient(steps), steps_error=error, parts=state.parts)
    return found._replace(estimate=estimate, state=state, rates=rates)


@stage(heavy=False)
def admitted(model: AbstractModel) -> tuple[Array, list[Any]]:
    """Whether the model can be solved, and the checks that say so."""
    checks = model.checks() + model.admits(regime(model)[1])
    return all_hold(checks), checks


def _unless(good: Array, tree: Any) -> Any:
    """`tree`, or NaN for each of its numbers; as a sum, so that a NaN derivative stays one."""
    mark = jnp.where(good, 0.0, jnp.nan)
    return jax.tree.map(lambda a: a + mark if eqx.is_inexact_array(a) else a, tree)


@stage(heavy=False)
def _report(estimate: Estimate, valid: Array) -> tuple:
    """Whether the solve succeeded, and the fields of a `Solution` that have no derivative."""
    result = jnp.where(valid, estimate.result, Outcome.INVALID_INPUT)
    good, history = result == Outcome.CONVERGED, estimate.history
    rows = good & (jnp.arange(history.steps.size)[::-1] < history.known)
    values = estimate.values.vector()
    numbers = jnp.where(jnp.isinf(values), values, history.numbers)
    convergence = _unless(
        rows, Convergence(history.steps, estimate.values.filled(numbers.T), history.objective)
    )
    phase = Phase(jnp.where(good, estimate.phase, Continuous.NONE))
    return (
        good,
        (_unless(good, estimate.errors), convergence),
        phase,
        good & estimate.stable,
        Result(result),
    )


_marked = stage(heavy=False)(_unless)


def solve(
    model: AbstractModel,
    ansatz: AbstractAnsatz = FullRSB(),  # noqa: B008
    *,
    tol: float = DEFAULT_TOL,
    branch: Mapping[str, float] | None = None,
    init: Solution | OrderParameter | StepOPF | None = None,
    optimizer: optax.GradientTransformation | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    throw: bool = True,
) -> Solution:
    """Maximise the model's free energy over the order parameter x(q).

    Args:
        model: What to solve. It may be traced by `jax.jit`, `vmap`, `grad`, `jacfwd` or `hessian`.
        ansatz: The family of x(q). The default is unrestricted, and finds the phase itself.
        tol: A bound, from 1e-9 up, on the error of f relative to max(1, |f|), in the model's own
            unit of energy. For perceptrons |f - alpha <V>| replaces |f| where it is smaller. In the
            satisfiable phase it bounds the error of the entropy.
        branch: Values of some of the model's scalars, as in `{"magnetisation": 1.0}`. The state is
            then the local minimum that lies downhill from there, and not the lowest one.
        init: A starting point. None is needed, and the result does not depend on it.
        optimizer: Any optax transformation but `lookahead`; by default Newton's method. It
            minimises a shifted and scaled -f in whitened coordinates, and is passed `value`,
            `grad` and `value_fn`.
        max_steps: The most updates of the optimiser for each number of steps in x(q).
        throw: Whether failure raises. Without it, and under `jit` or `vmap`, a failed solve has NaN
            values and says why in `result`.

    Raises:
        ValueError: If an argument is invalid.
        ConvergenceError: If `tol` could not be reached and confirmed.
    """
    model = prepared(model)
    settings = checked_settings(ansatz, tol, max_steps, optimizer)
    settings = settings._replace(branch=checked_branch(model, branch))
    optimizer = None if optimizer is None else checked_optimizer(optimizer)
    search = Search(Resolution(), _scalar(settings.max_steps), optimizer)
    valid, checks = admitted(stop_gradient(model))
    if throw:
        enforce(checks)

    moving = None if optimizer is None else sets_off(optimizer)
    if throw and moving is not None and is_concrete(moving) and not moving:
        raise ConvergenceError("This optimizer never moves: give it a learning rate above 0.")

    arguments = stop_gradient(init), search, settings, valid if moving is None else valid & moving
    if isinstance(ansatz, AbstractStaircase):
        estimate, values, state, rates, overlaps = _free_steps(model, ansatz, *arguments)
    else:
        estimate, values, state, rates, overlaps = _parametrised(
            model, stop_gradient(ansatz), *arguments
        )
    if moving is not None:
        estimate = estimate._replace(result=jnp.where(moving, estimate.result, Outcome.NO_MAXIMUM))
    good, constants, phase, stable, result = _report(estimate, valid)
    if throw and is_concrete(result) and int(result) != Outcome.CONVERGED:
        raise ConvergenceError(advice(result, stop_gradient(model), settings))
    values, state = without_derivative(_marked(good, (values, state)), ansatz)
    values, errors, displayed = shown(model, values, constants[0], state)
    values, errors = completed(model, values, errors)
    if model.remaps:
        # The rungs' overlaps are not those that a solution shows.
        unknown = dict.fromkeys(
            ("self_overlap", "q_min", "q_ea", "eta"), jnp.nan * constants[1].steps
        )
        constants = errors, constants[1]._replace(values=constants[1].values._replace(**unknown))
    errors, convergence = without_derivative((errors, constants[1]), (model, ansatz))
    return Solution(
        **values._asdict(),
        error=errors,
        opf=order_parameter(values, errors, displayed, overlaps),
        phase=phase,
        stable=stable,
        result=result,
        convergence=convergence,
        model=model,
        settings=settings,
        _state=state,
        _rates=rates,
    )
