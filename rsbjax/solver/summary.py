"""The estimate at the end of a climb of the ladder."""

import jax.numpy as jnp
from jax import Array

from rsbjax._jax import select
from rsbjax._staged import stage
from rsbjax.ansatz import chart, moves
from rsbjax.models.abstract import AbstractModel, Observables
from rsbjax.solver import extrapolation
from rsbjax.solver.codes import Continuous, Outcome
from rsbjax.solver.estimate import COLUMNS, Estimate, conclude, reach
from rsbjax.solver.extrapolation import History, Limit
from rsbjax.solver.maximise import NOISE
from rsbjax.solver.progress import Goal, Progress, Start
from rsbjax.solver.sensitivity import FreeSteps
from rsbjax.solver.verdict import Verdict, judge, unstable_stretch

# An overlap with a small negative replicon moves by less than this times the replicon times u.
_SPREAD = 20
_ORIGIN = 1e-4
_EARLY = 7

Summary = tuple[Estimate, tuple[FreeSteps, FreeSteps]]
"""The estimate, and the families of the highest two rungs."""


def _remainder(state: Progress, goal: Goal, verdict: Verdict) -> Limit:
    """What more steps would add to the highest rung."""
    (steps, best), found = state.rung, state.survey
    limit = extrapolation.free_steps(state.history)
    # Where a further step gains less than the noise, G says how much is left, and the replicons
    # how far the outer overlaps have yet to move.
    bound = 10 * steps.count * jnp.maximum(found.peak.max(), 0.0)
    bound = jnp.where(state.levelled, jnp.minimum(bound, 20 * NOISE * best.magnitude), bound)
    ends = jnp.stack([0, steps.count - 1])
    weakness = jnp.maximum(jnp.abs(found.at.replicon), jnp.abs(best.replicon))[ends]
    above, below = _SPREAD * weakness * steps.u[ends]
    energy = jnp.sqrt(bound * best.magnitude)
    entropy = energy / jnp.where(steps.pinned, 1.0, steps.T)
    eta = steps.eta * jnp.where(steps.pinned, 1.0, above / steps.u[0])
    local = jnp.stack(Observables(bound, energy, entropy, 0 * bound, below, above, eta))

    ended, few = state.start == Start.NONE, state.history.known < 4
    # The first rungs follow no law, so a bound from the noise is better than their extrapolation.
    tighter = ended & (few | (steps.count <= _EARLY) & (bound < limit.gain_error))
    limit = limit._replace(
        gain=jnp.where(tighter, jnp.minimum(limit.gain, bound), limit.gain),
        gain_error=jnp.where(tighter, bound, limit.gain_error),
        shift_error=jnp.where(
            ended & few, jnp.minimum(limit.shift_error, local), limit.shift_error
        ),
    )
    # A restricted maximum with more steps lies between this rung and the limit.
    between = limit._replace(
        gain=0 * bound,
        gain_error=limit.gain_error + limit.gain,
        shift=0 * local,
        shift_error=limit.shift_error + jnp.abs(limit.shift),
    )
    # A rung that passes the test only within its errors may hide a narrow continuous part.
    doubtful = (verdict.phase == Continuous.UNRESOLVED) & ~goal.restricted & ~steps.pinned
    nothing = Limit(*(jnp.zeros_like(a) for a in limit))
    nothing = nothing._replace(shift_error=jnp.where(doubtful, local, 0.0))
    reached = verdict.optimal | goal.restricted & (steps.count > goal.most)
    return select(reached, nothing, select(goal.restricted, between, limit))


def _at_origin(found: Estimate) -> Estimate:
    """With q_min = 0 where it is that within a small error, since the chart only approaches it."""
    values, errors, steps = found.values, found.errors, found.steps
    zero = (values.q_min <= errors.q_min) & (errors.q_min < _ORIGIN) & (1 - steps.u_max < _ORIGIN)
    single = zero & (steps.count == 1)
    low, high = zero * values.q_min, single * values.q_ea
    return found._replace(
        values=values._replace(q_min=values.q_min - low, q_ea=values.q_ea - high),
        errors=errors._replace(q_min=errors.q_min + low, q_ea=errors.q_ea + high),
        steps=steps._replace(
            u=jnp.where(zero & (jnp.arange(steps.u.size) == steps.count - 1), 1.0, steps.u),
            eta=jnp.where(single, 1 / steps.T, steps.eta),
        ),
    )


def _at_capacity(model: AbstractModel, overlaps: int) -> Estimate:
    """The limit of the satisfiable states, whose volume has shrunk to a point."""
    zero, yes = jnp.zeros(()), jnp.array(True)
    steps = moves.replica_symmetric(overlaps, zero, zero + 1, yes)
    values, errors = model.observables(steps, zero + jnp.inf, zero), Observables(*[zero] * COLUMNS)
    codes = jnp.zeros(2, int), jnp.zeros((), int), yes, jnp.asarray(Outcome.CONVERGED)
    past = jnp.zeros(COLUMNS), History.empty(COLUMNS)
    return Estimate(values, errors, zero + jnp.inf, zero, *past, steps, *codes)


@stage(heavy=False)
def summarise(model: AbstractModel, goal: Goal, state: Progress, critical: Array) -> Summary:
    """Values and errors of the highest rung or of the rungs' limit, or else those at capacity."""
    steps, best = rung = state.rung
    verdict = judge(steps, state.survey, best.replicon)
    limit = _remainder(state, goal, verdict)
    values, errors, objective, objective_error, outcome = conclude(
        model, rung.shifted, best, state.survey.at, limit, goal.tol
    )
    # With a shock in a non-convex problem eta falls towards 0, though that may take many steps.
    continuous = ~goal.restricted & ~verdict.optimal
    falling = limit.unsettled | state.shocked & ~model.symmetric_at_capacity()
    falling = continuous & (falling | steps.pinned & (errors.eta > values.eta / 10))
    fall = jnp.where(falling & ~steps.satisfiable, values.eta, 0.0)
    errors = errors._replace(
        eta=jnp.maximum(errors.eta, fall), q_ea=jnp.maximum(errors.q_ea, steps.T * fall)
    )

    stalled = (outcome == Outcome.TOO_FEW_STEPS) & (state.start == Start.NONE)
    missing = verdict.incomplete & ~goal.restricted
    last_step = best.newton()
    found = Estimate(
        *(values, errors, objective, objective_error),
        reach=reach(state.history, values, limit),
        history=state.history,
        steps=rung.shifted(best.axes @ jnp.where(jnp.abs(last_step) < 1e-5, last_step, 0.0)),
        smooth=jnp.where(
            continuous & ~verdict.divided, jnp.stack(unstable_stretch(steps, best.replicon)), 0
        ),
        phase=jnp.where(goal.restricted, steps.count - 1, verdict.phase),
        stable=verdict.optimal | ~goal.restricted,
        result=jnp.where(stalled | missing, Outcome.NO_MAXIMUM, outcome),
    )
    previous = FreeSteps(chart.coordinates_of(state.previous), chart.frame_of(state.previous))
    families = FreeSteps(best.point, chart.frame_of(steps)), previous
    return select(critical, _at_capacity(model, steps.m.size), _at_origin(found)), families
