"""A plain optax loop that raises the free energy of a parametrised order parameter."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rsbjax._core.checks import all_hold, enforce, whole, with_array_leaves
from rsbjax._core.control import is_concrete, stop_gradient
from rsbjax._core.loops import repeat
from rsbjax._core.progress import progress_bar
from rsbjax._core.stages import jitted, stage
from rsbjax.ansatz.abstract import AbstractAnsatz, as_it_is, sample
from rsbjax.errors import ConvergenceError
from rsbjax.observables.order_parameter import OrderParameter, of_steps
from rsbjax.order.moves import distinct
from rsbjax.order.opf import MAX_OVERLAPS
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel, prepared
from rsbjax.solver.descent import checked_optimizer
from rsbjax.solver.functional import confirmed
from rsbjax.solver.maximise import Search, maximise
from rsbjax.solver.sampled import Sampled, smooth_parts
from rsbjax.solver.settings import DEFAULT_TOL, checked_tol
from rsbjax.solver.solve import solve

MAX_UPDATES = 10**7

# The most updates if no number is given: of a user's optimiser, and rounds of Newton's method.
_UPDATES, _ROUNDS = 5000, 60
# Newton's steps in each round.
_STEPS = 6
# A user's optimiser has converged once f has stayed within tol for this many updates.
_WINDOW = 50
# The steps on which a smooth x(q) is sampled by default: for a user's optimiser, and for Newton's.
_MESH, _FINE_MESH = 16, 48


class Fit(eqx.Module):
    """Where an optimiser ended."""

    params: Any
    """The ansatz's parameters."""
    opf: OrderParameter
    """Their order parameter, with `x`, `beta_x`, `xi` and `steps`."""
    free_energy: Array
    """Its value: a lower bound on the maximum."""
    history: Array
    """The functional before each update; for Newton's method, after each round of up to six."""
    converged: Array
    """Whether the stopping rule was met."""
    state: optax.OptState
    """That of the optimiser, with which a further fit resumes."""


class _Problem(NamedTuple):
    model: AbstractModel
    ansatz: AbstractAnsatz
    mesh: int
    held: Steps
    """Its scalars, and its self-overlap if that is free, are those to fit at."""

    def steps(self, params: Any) -> tuple[Steps, Array]:
        """Also 1, or NaN if they are not valid."""
        steps, checks = sample(self.ansatz, params, self.model, self.mesh)
        norm = jnp.where(self.model.domain().varied, self.held.norm, steps.norm)
        valid = jnp.where(all_hold(checks), 1.0, jnp.nan)
        return steps._replace(norm=norm, scalars=self.held.scalars), valid

    def loss(self, fixed: Any, free: Any) -> Array:
        steps, valid = self.steps(eqx.combine(free, fixed))
        return -self.model.functional(steps.satisfiable, Resolution()).value(steps) * valid


class _Run(NamedTuple):
    params: Any
    state: optax.OptState
    held: Steps
    count: Array  # type: ignore[assignment]
    history: Array
    gains: Array
    """To first order, those of the first update and of all; NaN while there is no gradient."""
    converged: Array
    done: Array


@stage(heavy=True)
def _gradient(problem: _Problem, params: Any) -> tuple[Array, Any]:
    free, fixed = eqx.partition(params, eqx.is_inexact_array)
    return jax.value_and_grad(partial(problem.loss, fixed))(free)


@jitted
def _updated(
    problem: _Problem, optimizer: Any, params: Any, state: Any, value: Array, grad: Any
) -> tuple[Any, optax.OptState, Array]:
    """It compiles the PPDE only for an optimiser that asks for the loss."""
    free, fixed = eqx.partition(params, eqx.is_inexact_array)
    loss = partial(problem.loss, fixed)
    change, state = optimizer.update(grad, state, free, value=value, grad=grad, value_fn=loss)
    gain = jnp.where(optax.tree.norm(grad) > 0, -optax.tree.vdot(grad, change), jnp.nan)
    return eqx.combine(optax.apply_updates(free, change), fixed), state, gain


@stage(heavy=False)
def _recorded(run: _Run, value: Array, gain: Array, tol: Array, stops: bool) -> _Run:
    history, count = run.history.at[run.count].set(-value), run.count + 1
    recent = history[jnp.maximum(count - 1 - np.arange(_WINDOW), 0)]
    level = (count >= _WINDOW) & (jnp.ptp(recent) < tol * jnp.maximum(1.0, jnp.abs(value)))
    gains = jnp.where(jnp.isnan(run.gains), gain, run.gains.at[1].add(jnp.nan_to_num(gain)))
    done = (count == history.size) | stops & (level | jnp.isnan(value))
    return run._replace(count=count, history=history, gains=gains, converged=level, done=done)


def _by_optimizer(problem: _Problem, optimizer: Any, tol: Array, stops: bool, run: _Run) -> _Run:
    value, grad = _gradient(problem, run.params)
    params, state, gain = _updated(problem, optimizer, run.params, run.state, value, grad)
    return _recorded(run._replace(params=params, state=state), value, gain, tol, stops)


@stage(heavy=True)
def _by_newton(problem: _Problem, tol: Array, run: _Run) -> _Run:
    """Here f is also minimised over the scalars and the self-overlap."""
    model = problem.model
    family = Sampled.of(model, problem.ansatz, run.params, run.held, (problem.mesh,))
    search = Search(Resolution(), jnp.asarray(_STEPS))
    best = maximise(
        *(model, family.landscape(model), family.point, search),
        lambda best: tol * jnp.maximum(1.0, jnp.abs(best.value)) / 1000,
    )
    held = run.held._replace(
        scalars=best.point[-1 - len(model.scalars) : -1], norm=jnp.exp(best.point[-1])
    )
    gain = jnp.abs(best.value - run.history[run.count - 1]) / jnp.maximum(1.0, jnp.abs(best.value))
    history, count = run.history.at[run.count].set(best.value), run.count + 1
    level = best.converged | (gain < tol / 100) & (best.decrement() < 10 * tol)
    done = level | (count == history.size) | ~jnp.isfinite(best.value) | best.runaway
    params = family.params_at(model, best.point)
    return _Run(params, run.state, held, count, history, run.gains, level, done)


def _held(model: AbstractModel, like: Steps) -> Steps:
    """Steps with the scalars and the self-overlap of the model's equilibrium state."""
    free = (model.frees_norm or model.remaps) and (not is_concrete(model) or model.domain().free)
    if not (model.scalars or free):
        return like
    solved = solve(stop_gradient(model))._state.pieces.ends
    return like._replace(norm=solved.norm, scalars=solved.scalars)


def _shown(advance: Callable[[_Run], _Run], run: _Run, progress: bool) -> _Run:
    if not (progress and is_concrete((run, jax.lax.iota(int, 1)))):
        return repeat(lambda run: run.done, advance, run)
    with progress_bar(progress, "fit", run.history.size, unit="update") as bar:

        def counted(run: _Run) -> _Run:
            run = advance(run)
            if is_concrete(run):
                bar.set_postfix_str(f"f = {float(run.history[run.count - 1]):.10g}", refresh=False)
                bar.update(1)
            return run

        return repeat(lambda run: run.done, counted, run)


def fit(
    model: AbstractModel,
    ansatz: AbstractAnsatz,
    optimizer: optax.GradientTransformation | None = None,
    steps: int | None = None,
    *,
    tol: float = DEFAULT_TOL,
    mesh: int | None = None,
    params: Any = None,
    state: optax.OptState | None = None,
    progress: bool = True,
) -> Fit:
    """Minimise `-free_energy` over an ansatz's parameters.

    The last value is confirmed on a finer discretisation, since an optimiser that strays will climb
    the quadrature's error. Scalars and a free self-overlap start from those of `solve(model)`, and
    an optimiser of your own leaves them there.

    Args:
        model: What to fit.
        ansatz: The family of x(q).
        optimizer: Any optax transformation but `lookahead`. It is passed `value`, which is -f,
            `grad` and `value_fn`. By default it is `optim.newton`, within a trust region.
        steps: The number of updates of your `optimizer`. By default it runs until f has stayed
            within `tol` for 50 updates, or for 5,000. For Newton's method, the most rounds.
        tol: That of the stopping rule, relative to max(1, |f|).
        mesh: The number of steps on which a smooth x(q) is sampled: by default 48, and 16 with an
            `optimizer`.
        params: Where to start, such as an earlier fit's `params`; by default `ansatz.init(model)`.
        state: An earlier fit's `state`, to resume its optimiser.
        progress: Whether to show a progress bar.

    Raises:
        ConvergenceError: If the optimiser diverged, stood still or went the wrong way, or if
            Newton's method did not converge. Under `jit` or `vmap` the free energy is NaN.
    """
    model, newton, stops = prepared(model), optimizer is None, steps is None
    if not isinstance(ansatz, AbstractAnsatz):
        raise ValueError(f"ansatz must be an instance such as Chebyshev(6), not {ansatz!r}.")
    usual = (_ROUNDS, _FINE_MESH) if newton else (_UPDATES, _MESH)
    steps = whole("steps", usual[0] if steps is None else steps, 0, MAX_UPDATES)
    mesh = whole("mesh", usual[1] if mesh is None else mesh, 1, MAX_OVERLAPS - 1)
    accuracy, no = jnp.asarray(checked_tol(tol)), jnp.array(False)
    enforce(model.checks())
    params = with_array_leaves(ansatz.init(model) if params is None else params)
    first, checks = sample(ansatz, params, model, mesh)
    enforce(checks)
    held, free = _held(model, first), eqx.filter(params, eqx.is_inexact_array)
    problem = _Problem(model, as_it_is(ansatz, params, model, [mesh]), mesh, held)
    advance, fresh = partial(_by_newton, problem, accuracy), optax.EmptyState()
    if optimizer is not None:
        optimizer = checked_optimizer(optimizer, free)
        advance, fresh = (
            partial(_by_optimizer, problem, optimizer, accuracy, stops),
            optimizer.init(free),
        )
    if state is not None and len({jax.tree.structure(a) for a in (state, fresh)}) > 1:
        raise ValueError("state belongs to another optimizer, or to another ansatz.")
    unknown = jnp.full(steps, jnp.nan, float), jnp.full(2, jnp.nan, float)
    run = _Run(
        params, fresh if state is None else state, held, jnp.zeros((), int), *unknown, no, no
    )
    run = _shown(advance, run, progress) if steps else run
    smooth = sample(ansatz, params, model, mesh + 1)[0].m.size > first.m.size
    return _result(problem._replace(held=run.held), run, smooth, newton and stops)


@stage(heavy=False)
def _last_steps(problem: _Problem, params: Any) -> tuple[Steps, Array]:
    return problem.steps(params)


def _result(problem: _Problem, run: _Run, smooth: bool, demanding: bool) -> Fit:
    (steps, valid), model = _last_steps(problem, run.params), problem.model
    idle, stalled = (run.gains <= 0).all(), demanding & ~run.converged
    value = confirmed(model, steps.padded(), (valid == 1) & ~idle & ~stalled)
    if is_concrete(value) and not jnp.isfinite(value):
        raise ConvergenceError(
            "The optimizer did not move towards a higher free energy: give it a learning rate "
            "above 0, and give optax.polyak_sgd an f_min at or below the least value of -f."
            if idle
            else "Newton's method found no maximum from this start: pass other params, or solve."
            if stalled
            else "The fit left the range where the free energy can be trusted: lower the learning "
            f"rate.{model.diagnosis()}"
        )
    own = distinct(steps.padded(max(steps.m.size, 3)))
    opf = of_steps(model, own, smooth_parts(own, smooth))
    history = run.history[: int(run.count)] if is_concrete(run.count) else run.history
    return Fit(run.params, opf, value, history, run.converged, run.state)
