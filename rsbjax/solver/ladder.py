"""The maximum over step functions with free overlaps: RS first, then ever more steps.

Each rung is the best solution with k steps. The climb ends when a rung passes the optimality test,
when it reaches the ansatz's own k, or when what is left to gain is known well enough. The same
compiled stages serve every k, since the arrays have a fixed size and unused steps are skipped. Up
to the summary, they work in the model's own unit of energy.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rsbjax._core.control import is_concrete, select
from rsbjax._core.linalg import serial_lapack
from rsbjax._core.loops import rehearsing, repeat
from rsbjax._core.stages import stage
from rsbjax.ansatz import chart
from rsbjax.ansatz.abstract import regime
from rsbjax.order import moves
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver import extrapolation
from rsbjax.solver.estimate import columns, recorded
from rsbjax.solver.examine import nowhere
from rsbjax.solver.extrapolation import History
from rsbjax.solver.krsb import KRSBMaximum, inspect, optimise, probed, unprobed
from rsbjax.solver.maximise import Search
from rsbjax.solver.objective import NOISE
from rsbjax.solver.optimality import OptimalityTest, interpreted, untested
from rsbjax.solver.parts import neediest, part_at
from rsbjax.solver.progress import Goal, Progress, Start
from rsbjax.solver.remainder import outstanding
from rsbjax.solver.sensitivity import FreeSteps
from rsbjax.solver.starts import ENOUGH, propose
from rsbjax.solver.summary import Summary, summarise
from rsbjax.solver.verdict import FOR_PHASE, any_stable, classify_phase

# Fewer than `ENOUGH` steps do if the top overlap is within this factor of the closest resolved.
_CROWDED = 20
# A replicon below this at T = 0 is the delta function that a shock puts into chi.
_SHOCK = -10.0


class Plan(NamedTuple):
    """What is to follow a maximisation."""

    settled: Array
    """Whether every start that is due for the highest rung has been tried."""
    inspect: Array
    last: Array
    """Whether no further rung can be had."""


@stage(heavy=False)
def begin(model: AbstractModel, overlaps: int, valid: Array) -> tuple[Progress, Array]:
    """The foot of the ladder, and whether the model lies exactly at capacity."""
    model = model.reduced()[0]
    critical = (model.T == 0) & (jnp.abs(model.overload()) < 1e-14) & model.symmetric_at_capacity()
    eta, norm = jnp.full((), 0.5, float), model.domain().norm
    scalars = jnp.zeros(len(model.scalars))
    steps = moves.replica_symmetric(overlaps, eta, *regime(model), norm, scalars)
    point, no = jnp.zeros(2 * overlaps + scalars.size + 1), jnp.array(False)
    rung = KRSBMaximum(steps, nowhere(point, overlaps, scalars.size), chart.frame_of(steps))
    test, history = untested(point, overlaps), History.empty(columns(model))
    unknown, done = jnp.full((), jnp.nan, float), ~valid | critical
    foot = Progress(
        rung=rung,
        previous=FreeSteps(point, rung.frame),
        history=history,
        at_replicon=unknown,
        at_scalars=scalars + unknown,
        earlier_bend=unknown,
        shocked=no,
        focus=steps.u[0],
        sensitivity=jnp.zeros(columns(model)),
        allowance=jnp.zeros(()),
        test=test,
        is_tested=no,
        start=jnp.zeros((), int),
        done=done,
    )
    return foot, critical


def _sensitivity(state: Progress, history: History, magnitude: Array) -> Array:
    """`Progress.sensitivity` with the newest row of `history`, unless a jump led there."""
    change, gain = jnp.diff(history.numbers[-2:], axis=0)[0], jnp.diff(history.objective)[-1]
    seen = jnp.abs(change) / jnp.sqrt(jnp.maximum(gain, 100 * NOISE * magnitude))
    jumped = state.is_tested & (state.test.distant > state.test.noise)
    seen = jnp.where(jumped, 0.0, seen)
    return jnp.where(history.steps[-1] > 1, jnp.maximum(state.sensitivity, seen), 0.0)


@stage(heavy=False)
def _record(
    model: AbstractModel, goal: Goal, state: Progress, maximum: KRSBMaximum, start: Array
) -> tuple[Progress, Plan]:
    """Take in the maximum that was `maximum` from this `start`."""
    model = model.reduced()[0]
    gain, runaway = maximum.best.value - state.rung.best.value, maximum.best.runaway
    better = maximum.best.converged & ~runaway & (gain > 3 * NOISE * maximum.best.magnitude)
    better &= ~moves.needless(maximum.steps)
    steps, best, _ = rung = select(better, maximum, state.rung)

    symmetric = (maximum.steps.count == 1) & (state.history.known == 0)
    again = symmetric & (start < jnp.where(steps.zero_temperature, Start.USUAL, Start.OTHER))
    start = jnp.where(again | ~better & ~symmetric, start + 1, Start.GIVEN)
    settled = jnp.isfinite(best.value) & ~again & ~runaway
    # The top replicon goes with the width of the top step, which the last move still changes.
    ahead = rung.ahead()
    narrowing = jnp.where(steps.count > 1, ahead.variance[0] / steps.variance[0], 1.0)
    longer = recorded(state.history, model, ahead, best, best.replicon[0] * narrowing)
    history, sensitivity = select(
        settled & (better | symmetric),
        (longer, _sensitivity(state, longer, best.magnitude)),
        (state.history, state.sensitivity),
    )
    failed = ~jnp.isfinite(best.value) & ~again & ~runaway & (symmetric | (start > Start.USUAL))

    k, scale = steps.count - 1, model.scale(best.value, steps.satisfiable)
    crowded = ~steps.zero_temperature & (steps.u[0] < _CROWDED * model.domain().closest)
    enough = (k >= ENOUGH) | better & (gain < 100 * NOISE * best.magnitude) | crowded

    # A satisfiable state whose entropy runs away starts the ladder afresh, beyond capacity.
    cold = moves.unsatisfiable(maximum.steps, maximum.frame.freezes)
    state = Progress(
        rung=select(
            runaway,
            KRSBMaximum(cold, best._replace(value=jnp.full((), -jnp.inf)), rung.frame),
            rung,
        ),
        previous=select(better, state.rung.family(), state.previous),
        history=history._replace(known=jnp.where(runaway, 0, history.known)),
        at_replicon=jnp.where(
            settled & jnp.isnan(state.at_replicon), best.replicon[0], state.at_replicon
        ),
        at_scalars=jnp.where(settled & symmetric, steps.scalars, state.at_scalars),
        earlier_bend=jnp.where(better, state.rung.best.least_bend(), state.earlier_bend),
        shocked=state.shocked | steps.zero_temperature & (best.replicon[0] < _SHOCK),
        focus=jnp.where(symmetric, steps.u[0], state.focus),
        sensitivity=sensitivity,
        allowance=jnp.where(enough & ~goal.restricted, 0.8 * goal.tol * scale, 0.0),
        test=state.test,
        is_tested=state.is_tested & ~better & ~runaway,
        start=jnp.where(runaway, Start.USUAL, start),
        done=failed,
    )

    last = (k >= goal.most - (rung.frame.freezes & ~goal.restricted)) | (start == Start.NONE)
    known = extrapolation.free_steps(history).gain_error < state.allowance
    # Steps that are all unstable and alike are refined without asking where, but the phase of the
    # highest rungs may rest on two tests.
    plain = (
        better & (k > 1) & (k < FOR_PHASE) & ~any_stable(steps, best.replicon) & moves.even(steps)
    )
    return state, Plan(settled, settled & (last | known | ~plain) & ~state.is_tested, last)


@stage(heavy=False)
def decide(goal: Goal, state: Progress, plan: Plan, test: OptimalityTest) -> Progress:
    """Whether the climb ends here."""
    (steps, best, _), is_tested = state.rung, state.is_tested | plan.inspect
    trend = jnp.stack([state.test.trend[1], test.trend[1]])
    test = test._replace(trend=jnp.where(plan.inspect, trend, test.trend))
    verdict, tested = classify_phase(steps, test, best.replicon), plan.settled & is_tested
    # A distant peak that is positive only within its error is worth a try too.
    incomplete = verdict.incomplete | verdict.optimal & (test.distant > test.noise)
    incomplete &= tested & (steps.count <= goal.most) & (state.start != Start.NONE)
    state = state._replace(test=test, is_tested=is_tested)
    accurate = outstanding(state).error + 2 * best.decrement() < state.allowance
    accurate &= ~verdict.coarse
    done = tested & (verdict.optimal | accurate | plan.last) & ~incomplete

    # The rungs that refine another part of x(q) have a limit of their own.
    part, going = neediest(test.gains, steps), tested & ~done
    elsewhere = incomplete | (part.first != part_at(test.gains, steps, state.focus).first)
    known = jnp.where(going & elsewhere, jnp.minimum(state.history.known, 1), state.history.known)
    return state._replace(
        history=state.history._replace(known=known),
        focus=jnp.where(going, part.middle(steps), state.focus),
        done=state.done | done,
    )


def attempt(
    model: AbstractModel, goal: Goal, search: Search, state: Progress
) -> tuple[Progress, Plan]:
    """Maximise from the next start."""
    proposal, frame, start, aim = propose(model, state, goal)
    maximum = optimise(model, proposal, frame, search, aim)
    return _record(model, goal, state, maximum, start)


def review(
    model: AbstractModel, goal: Goal, search: Search, state: Progress, plan: Plan
) -> Progress:
    """Test the highest rung if that is planned, and decide whether to go on."""
    test = inspect(model, state.rung, search.resolution, plan.inspect, state.test)
    return decide(goal, state, plan, test)


def climb(
    model: AbstractModel,
    goal: Goal,
    search: Search,
    valid: Array,
    pointless: Callable[[Progress], Array] | None = None,
) -> tuple[Summary, Progress]:
    """Solve `model` from the goal's branch, unless it is not `valid` or becomes `pointless`."""
    foot, critical = begin(model, goal.given.m.size, valid)

    def advance(state: Progress) -> Progress:
        state, plan = attempt(model, goal, search, state)
        call_off()
        state = state if pointless is None else state._replace(done=state.done | pointless(state))
        if is_concrete(plan.inspect) and not (plan.inspect or state.is_tested):
            return state
        return review(model, goal, search, state, plan)

    def reviewing() -> None:
        probed(model, foot.rung, search.resolution, foot.allowance)

    def interpreting() -> None:
        interpreted(*unprobed(foot.rung), foot.allowance, foot.test)

    def bookkeeping() -> None:
        decide(goal, *_record(model, goal, foot, foot.rung, foot.start), foot.test)
        summarise(model, goal, foot, critical)

    with (
        rehearsing([reviewing, interpreting, bookkeeping], (foot, goal)) as call_off,
        serial_lapack(),
    ):
        top = repeat(lambda state: state.done, advance, foot)
        return summarise(model, goal, top, critical), top
