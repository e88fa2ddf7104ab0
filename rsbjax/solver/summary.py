"""The estimate at the end of a climb of the ladder."""

import jax
import jax.numpy as jnp
from jax import Array

from rsbjax._core.control import select
from rsbjax._core.stages import stage
from rsbjax.order import moves
from rsbjax.order.steps import Steps
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver.codes import Continuous, Outcome
from rsbjax.solver.estimate import Q_MIN, Estimate, columns, conclude, reach
from rsbjax.solver.extrapolation import History, Limit
from rsbjax.solver.krsb import loose
from rsbjax.solver.progress import Goal, Progress, Start
from rsbjax.solver.remainder import ORIGIN_ERROR, remainder, symmetric
from rsbjax.solver.sensitivity import FreeSteps
from rsbjax.solver.verdict import Verdict, classify_phase, replicon_signs

# Below this q_min and its error, the chart is taken to be approaching 0.
_ORIGIN = 1e-4
# A frozen step wider than this share of the whole is a plateau.
_WIDE = 0.05
# A curvature of the envelope below this share of the objective's magnitude has no sign.
_MARGINAL = 1e-5
# A state that passes the optimality test, but lacks more entropy than this, is not the maximum.
_UNSEEN = 1e-3

Summary = tuple[Estimate, tuple[FreeSteps, FreeSteps]]
"""The estimate, and the families of the highest two rungs."""


def _remainder(model: AbstractModel, state: Progress, goal: Goal, verdict: Verdict) -> Limit:
    """What the ansatz's further steps would add to the highest rung."""
    limit = remainder(state, verdict.optimal, model.widths())
    # A restricted maximum with more steps lies between this rung and the limit.
    between = limit._replace(
        gain=0 * limit.gain,
        gain_error=limit.gain_error + limit.gain,
        shift=0 * limit.shift,
        shift_error=limit.shift_error + jnp.abs(limit.shift),
    )
    reached = verdict.optimal | (state.rung.steps.count > goal.most)
    return select(
        goal.restricted, select(reached, Limit(*map(jnp.zeros_like, limit)), between), limit
    )


def _lowest(estimate: Estimate, state: Progress, limit: Limit) -> Estimate:
    """With q_min from its own equation, where the objective is too flat to say."""
    (steps, best, _), forces = state.rung, state.test.at.forces
    drift = steps.norm * forces.drift[steps.count - 1]
    q = jnp.maximum(steps.norm * (1 - steps.u_max) + drift, 0.0)
    error = 3 * jnp.abs(drift) + limit.shift_error[Q_MIN] + 1e-9 * steps.norm
    error += q * estimate.errors.self_overlap / steps.norm
    alone, eta = (steps.count == 1) & (estimate.values.eta != 0), (steps.norm - q) / steps.T
    values, errors = estimate.values._replace(q_min=q), estimate.errors._replace(q_min=error)
    top = values._replace(q_ea=q, eta=jnp.where(steps.satisfiable, jnp.inf, eta))
    doubt = jnp.where(steps.satisfiable, 0.0, (error + errors.self_overlap) / steps.T)
    values, errors = select(alone, (top, errors._replace(q_ea=error, eta=doubt)), (values, errors))
    # Nor does the objective give its derivative, unless a symmetry holds it at 0.
    reach = jnp.where(
        (values.vector() != estimate.values.vector()) & (q > error), jnp.nan, estimate.reach
    )
    return select(
        loose(steps, best), estimate._replace(values=values, errors=errors, reach=reach), estimate
    )


def _frozen(estimate: Estimate, T: Array) -> Estimate:
    """With the step that leads to the self-overlap, if the steps belong to a higher T."""
    steps = estimate.steps
    continuous = (estimate.phase < 0) & (estimate.phase > Continuous.UNRESOLVED)
    # Beside a continuous part, a narrow frozen step only stands for the top of that part.
    wide = steps.u[0] > _WIDE * steps.u_max
    eta = jnp.where((estimate.phase < 0) & ~wide & ~steps.satisfiable, steps.norm * steps.eta, 0.0)
    error = estimate.steps_error
    frost = estimate.errors.break_point / (T + (T == 0)) + (T == 0) * error.eta / steps.u[0]
    cooled = estimate._replace(
        errors=estimate.errors._replace(eta=eta, q_ea=T * eta + estimate.errors.self_overlap),
        steps=steps.frozen_at(T),
        steps_error=error._replace(
            u=jnp.append(0.0, error.u[:-1]), m=jnp.append(frost, error.m[:-1])
        ),
        parts=jnp.append(0, estimate.parts[:-1]),
        phase=jnp.where(
            continuous & wide, Continuous.MIXED, estimate.phase + (estimate.phase >= 0)
        ),
    )
    return select(steps.above(T), cooled, estimate)


def _at_origin(estimate: Estimate) -> Estimate:
    """With q_min = 0 where it is that within a small error, since the chart only approaches it."""
    values, errors, steps = estimate.values, estimate.errors, estimate.steps
    zero = (values.q_min <= errors.q_min) & (errors.q_min < _ORIGIN) & (1 - steps.u_max < _ORIGIN)
    single = zero & (steps.count == 1)
    low, high = zero * values.q_min, (single & (values.eta != 0)) * values.q_ea
    return estimate._replace(
        values=values._replace(q_min=values.q_min - low, q_ea=values.q_ea - high),
        errors=errors._replace(q_min=errors.q_min + low, q_ea=errors.q_ea + high),
        steps=steps._replace(
            u=jnp.where(zero & (jnp.arange(steps.u.size) == steps.count - 1), 1.0, steps.u),
            eta=jnp.where(single, 1 / steps.T, steps.eta),
        ),
    )


def _by_symmetry(estimate: Estimate, state: Progress, restricted: Array) -> Estimate:
    """With q_min = 0 if F vanishes there, and the lowest overlap is unstable or already at 0.

    Below q_min F is concave, so with a root at 0 it would have a negative slope at any other.
    """
    steps, best, _ = state.rung
    unstable = replicon_signs(steps, state.test, best.replicon).negative[steps.count - 1]
    zero = symmetric(state) & ~restricted & (unstable | (1 - steps.u_max < ORIGIN_ERROR))
    error = jnp.minimum(estimate.errors.q_min + estimate.values.q_min, ORIGIN_ERROR * steps.norm)
    exact = estimate._replace(
        values=estimate.values._replace(q_min=0 * error),
        errors=estimate.errors._replace(q_min=error),
    )
    return select(zero, exact, estimate)


def _near_critical(
    model: AbstractModel, estimate: Estimate, state: Progress, unfinished: Array
) -> Estimate:
    """With wider errors, if the minimum over the scalars is so flat that it may give way.

    More steps are left to add if the ladder is `unfinished`. They raise f by no more than their
    gain, so the scalars can move only as far as the envelope rises by that.
    """
    (steps, best, _), (values, errors) = state.rung, estimate[:2]
    bend = best.least_bend()
    change = jnp.where(unfinished & (steps.count > 1), jnp.abs(bend - state.earlier_bend), 0.0)
    gain = jnp.abs(estimate.objective - best.summit()[0])
    moved = jnp.minimum(2 * jnp.sqrt((gain + estimate.objective_error) / jnp.abs(bend)), 1.0)
    # Where a symmetry breaks, the other numbers go with the square of the scalar.
    vector, own = values.vector(), errors.vector()
    wider = errors.filled(own + jnp.where(own > 0, 4 * moved**2 * (1 + jnp.abs(vector)), 0.0))
    wider = wider._replace(
        free_energy=errors.free_energy + gain * ~steps.satisfiable,
        q_min=wider.q_min + unfinished * steps.norm * (1 - steps.u_max),
        scalars=jax.tree.map(
            lambda error, width: error + moved * width,
            errors.scalars,
            dict(zip(model.names, model.widths(), strict=True)),
        ),
    )
    flat = bend < jnp.maximum(3 * change, _MARGINAL * best.magnitude)
    return estimate._replace(errors=select(flat, wider, errors))


def _with_extent(estimate: Estimate) -> Estimate:
    """With the ends of the steps moved as far as the overlaps were extrapolated."""
    steps, values, errors, error = (
        estimate.steps,
        estimate.values,
        estimate.errors,
        estimate.steps_error,
    )
    ends = jnp.stack([0, steps.count - 1])
    extent, doubts = (jnp.stack([a.q_ea, a.q_min]) / steps.norm for a in (values, errors))
    extent, u = jnp.maximum(1 - extent, steps.u[0] / 2), error.u.at[ends].max(doubts)
    return estimate._replace(extent=extent, steps_error=error._replace(u=u))


def _at_capacity(model: AbstractModel, like: Steps) -> Estimate:
    """The limit of the satisfiable states, whose volume has shrunk to a point."""
    zero, yes, zeros = jnp.zeros(()), jnp.array(True), jnp.zeros(columns(model))
    steps = moves.replica_symmetric(like.m.size, zero, zero + 1, yes, zero + 1, like.scalars)
    values = model.observables(steps, zero + jnp.inf, jnp.zeros(2))
    codes = jnp.zeros(like.m.size, int), jnp.zeros((), int), yes, jnp.asarray(Outcome.CONVERGED)
    past, shapes = (zeros, History.empty(zeros.size)), (steps, steps._replace(u=0 * steps.u))
    numbers = values, values.filled(zeros), zero + jnp.inf, zero
    return Estimate(*numbers, *past, *shapes, jnp.zeros(2), *codes)


@stage(heavy=False)
def summarise(model: AbstractModel, goal: Goal, state: Progress, critical: Array) -> Summary:
    """Values and errors of the highest rung or of the rungs' limit, or else those at capacity."""
    steps, best, _ = rung = state.rung
    model, unit = model.reduced()
    domain = model.domain()
    verdict = classify_phase(steps, state.test, best.replicon)
    limit = _remainder(model, state, goal, verdict)
    values, errors, objective, objective_error, steps_error, outcome = conclude(
        model, rung.shifted, best, state.test.at, limit, goal.tol
    )
    # With a shock in a non-convex problem eta falls towards 0, though that may take many steps.
    continuous = ~goal.restricted & ~verdict.optimal
    falling = limit.unsettled | state.shocked & ~model.symmetric_at_capacity()
    falling |= steps.zero_temperature & (errors.eta > values.eta / 10)
    falling &= continuous & (best.replicon[0] < 0)
    fall = jnp.where(falling & ~steps.satisfiable, values.eta, 0.0)
    errors = errors._replace(
        eta=jnp.maximum(errors.eta, fall), q_ea=jnp.maximum(errors.q_ea, steps.T * fall)
    )

    # At low T the top step is far wider than the range in which x(q) reaches its break point.
    parts = continuous * verdict.parts
    rise = steps.T * jnp.where(steps.count > 1, 2 * (steps.m[0] - steps.m[1]), 1 / steps.T)
    rounded = steps.T**2 * steps.delta[-1]
    rise += steps.T * steps.m[0] * (jnp.sqrt(1 + steps.variance[0] / rounded) - 1)
    rise = jnp.where((parts[0] > 0) & ~steps.zero_temperature, rise, 0.0)
    errors = errors._replace(break_point=jnp.minimum(errors.break_point + rise, 1.0))
    stalled = (outcome == Outcome.TOO_FEW_STEPS) & (state.start == Start.NONE)
    missing = verdict.incomplete & ~goal.restricted
    # Counted states have a least entropy, however little G shows of that.
    lacking = jnp.where(
        domain.discrete, jnp.maximum(domain.least_entropy - values.entropy, 0.0), 0.0
    )
    possible, lacking = lacking <= errors.entropy, jnp.where(goal.restricted, 0.0, lacking)
    missing |= verdict.optimal & (lacking > _UNSEEN)
    values = values._replace(entropy=values.entropy + lacking)
    errors = errors._replace(entropy=jnp.maximum(errors.entropy, lacking))
    estimate = Estimate(
        *(values, errors, objective, objective_error),
        reach=reach(state.history, values, limit),
        history=state.history,
        steps=rung.settled()._replace(norm=values.self_overlap),
        steps_error=steps_error,
        extent=jnp.zeros(2),
        parts=parts,
        phase=jnp.where(goal.restricted, steps.count - 1, verdict.phase),
        stable=verdict.optimal & possible | ~goal.restricted,
        result=jnp.where(stalled | missing, Outcome.NO_MAXIMUM, outcome),
    )
    estimate = _by_symmetry(_lowest(estimate, state, limit), state, goal.restricted)
    estimate = _frozen(_at_origin(estimate), model.T)
    if model.may_be_critical:
        estimate = _near_critical(model, estimate, state, continuous)
    estimate = select(critical, _at_capacity(model, steps), estimate)
    return _with_extent(estimate).times(unit), (
        rung.family().times(unit),
        state.previous.times(unit),
    )
