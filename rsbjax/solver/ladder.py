"""The maximum over step functions with free overlaps: RS first, then ever more steps.

Each rung is the best solution with k steps. The climb ends when a rung passes the optimality test,
when it reaches the ansatz's own k, or when the rungs' limit is known well enough. One compiled
program serves every k, since the arrays have a fixed size and unused steps are skipped.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._jax import select, when
from rsbjax.ansatz import chart, moves
from rsbjax.ansatz.abstract import regime
from rsbjax.ansatz.chart import Frame
from rsbjax.models.abstract import AbstractModel, Observables
from rsbjax.parisi.steps import Steps
from rsbjax.solver import extrapolation
from rsbjax.solver.codes import Outcome
from rsbjax.solver.estimate import COLUMNS, Estimate, conclude, numbers
from rsbjax.solver.extrapolation import History, Limit
from rsbjax.solver.maximise import NOISE, Landscape, Maximum, Search, maximise, nowhere
from rsbjax.solver.optimality import Survey, no_survey, survey
from rsbjax.solver.verdict import judge, unstable_stretch

RUNGS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)

# Up to this k a rung may be a phase of its own, and is converged fully and tested.
_FEW = 3
# The overlaps and eta converge more slowly than the objective, and need this many steps.
_ENOUGH = 8
# An overlap with a small negative replicon moves by less than this times the replicon times u.
_SPREAD = 20
# The starts that are tried for each rung, in this order.
_GIVEN, _USUAL, _OTHER, _NONE = range(4)


class Goal(NamedTuple):
    """What is asked for."""

    most: Array
    """The largest number of steps."""
    restricted: Array
    """Whether the maximum with that many is wanted, in place of the limit."""
    tol: Array
    given: Steps
    """A start for the rung of its size; none if its count is 0."""


class _State(NamedTuple):
    frame: Frame
    best: Maximum
    """The highest rung; its value is minus infinity if its regime has none yet."""
    history: History
    survey: Survey
    surveyed: Array
    start: Array
    """Which start is next."""
    done: Array


def _landscape(frame: Frame, overlaps: int) -> Landscape:
    def curved(point: Array) -> Array:
        # A single step may have x very close to 1, a bound that only the plain chart keeps.
        return (frame.count > 2) | (frame.count == 2) & (frame.T * jnp.exp(point[overlaps + 1]) < 1)

    def steps(point: Array, shift: Array) -> Steps:
        plain = chart.steps_at(point + shift, frame)
        return select(curved(point), chart.along_power_laws(point, frame, shift), plain)

    def move(point: Array, shift: Array) -> Array:
        return jnp.where(curved(point), chart.coordinates_of(steps(point, shift)), point + shift)

    def length(point: Array, shift: Array) -> Array:
        return jnp.maximum(jnp.abs(shift).max(), jnp.abs(move(point, shift) - point).max() / 2)

    return Landscape(steps, move, length, chart.in_use(frame, overlaps))


def _rung_after(k: Array, most: Array) -> Array:
    rungs = jnp.array(RUNGS)
    return jnp.minimum(jnp.where(rungs > k, rungs, most).min(), most)


def _propose(state: _State, goal: Goal) -> tuple[Steps, Array]:
    """The start of the next maximisation, and which one it is."""
    steps, found, (count, T, satisfiable) = (
        chart.steps_at(state.best.point, state.frame),
        state.survey,
        state.frame,
    )
    first, last = unstable_stretch(steps, state.best.replicon)
    weakest = jnp.argmin(jnp.where(jnp.arange(steps.u.size) < count, state.best.replicon, jnp.inf))
    replicon = state.best.replicon[weakest]
    upper, lower = (
        jnp.where(found.peak[side] > 0, found.peak_u[side], steps.u[weakest])
        for side in (weakest, weakest + 1)
    )
    usual = select(
        last > first,
        moves.resample(steps, first, last, _rung_after(count - 1, goal.most) + 1),
        moves.split(steps, weakest, upper, lower, jnp.clip(-2 * replicon, 1e-4, 0.6)),
    )
    distant = state.surveyed & (found.distant > found.noise)
    highest = jnp.where(distant, found.distant_u, found.peak_u[jnp.argmax(found.peak)])
    add = (state.start == _OTHER) | (replicon >= 0) | distant & (count > 1)
    proposal = select(add, moves.add_overlap(steps, highest), usual)

    # Replica symmetry may have two maxima, so it is approached from either end.
    eta = jnp.where(state.start == _OTHER, 0.9 / T, 1 / (1 + 2 * T))
    unsettled = ~jnp.isfinite(state.best.value)
    symmetric = (count == 1) & (state.history.known == 0)
    proposal = select(unsettled, steps, proposal)
    proposal = select(
        symmetric, moves.replica_symmetric(steps.m.size, eta, T, satisfiable), proposal
    )

    given, k = goal.given, proposal.count - 1
    fits = (given.count > k) & ((given.count <= _rung_after(k, goal.most)) | (k == goal.most))
    use = (state.start == _GIVEN) & fits & (given.satisfiable == satisfiable)
    given = moves.resample(given, jnp.asarray(0), given.count - 1, proposal.count)
    given = select(goal.given.count == proposal.count, goal.given, given)
    start = jnp.where(use, _GIVEN, jnp.maximum(state.start, _USUAL))
    return select(use, moves.at_temperature(given, T), proposal), start


def _climb(model: AbstractModel, goal: Goal, search: Search, state: _State) -> _State:
    """Maximise from one start, and decide what follows."""
    overlaps, old = goal.given.m.size, state.best
    proposal, start = _propose(state, goal)
    frame = chart.frame_of(proposal)
    exact = (frame.count <= _FEW + 1) | goal.restricted & (frame.count > goal.most)
    found = maximise(
        *(model, _landscape(frame, overlaps), chart.coordinates_of(proposal), search),
        lambda value: jnp.where(
            jnp.isfinite(old.value), jnp.where(exact, 1e-12, 1e-5) * (value - old.value), 0.0
        ),
    )
    gain = found.value - old.value
    better = found.converged & ~found.runaway & (gain > 3 * NOISE * found.magnitude)
    frame, best = select(better, (frame, found), (state.frame, old))
    steps = chart.steps_at(best.point, frame)

    symmetric = (proposal.count == 1) & (state.history.known == 0)
    again = symmetric & (start < jnp.where(steps.pinned & better, _USUAL, _OTHER))
    start = jnp.where(again | ~better & ~symmetric, start + 1, _GIVEN)
    settled = jnp.isfinite(best.value) & ~again
    row = frame.count - 1.0, best.value, numbers(model, steps, best.value, best.response)
    history = select(settled & (better | symmetric), state.history.add(*row), state.history)
    failed = ~jnp.isfinite(best.value) & ~again & (symmetric | (start > _USUAL))
    state = _State(frame, best, history, state.survey, state.surveyed & ~better, start, failed)

    cold = moves.unsatisfiable(chart.steps_at(found.point, chart.frame_of(proposal)))
    afresh = state._replace(
        frame=chart.frame_of(cold),
        best=nowhere(chart.coordinates_of(cold), overlaps),
        history=History.empty(COLUMNS),
        surveyed=jnp.array(False),
        start=jnp.asarray(_USUAL),
        done=jnp.array(False),
    )
    state, settled = select(found.runaway, afresh, state), settled & ~found.runaway

    k, scale = frame.count - 1, model.scale(best.value, frame.satisfiable)
    known = extrapolation.free_steps(history).gain_error < 0.8 * goal.tol * scale
    known &= (k >= _ENOUGH) | (gain < 100 * NOISE * best.magnitude)
    last = (k >= goal.most) | (start == _NONE) | ~goal.restricted & better & known
    isolated = ((best.replicon > 0) & (jnp.arange(overlaps + 1) <= k)).any()
    first, final = unstable_stretch(steps, best.replicon)
    wanted = last | ~better | (first == final) | (k <= _FEW) & isolated

    def test(state: _State) -> _State:
        local = _landscape(frame, overlaps).steps
        origin, finer = jnp.zeros_like(best.point), search.resolution.finer()
        found = survey(model, lambda shift: local(best.point, shift), origin, finer)
        return state._replace(survey=found, surveyed=jnp.array(True))

    state = when(settled & wanted & ~state.surveyed, test, state)
    verdict = judge(steps, state.survey, best.replicon)
    tested = settled & state.surveyed
    incomplete = tested & verdict.incomplete & (k < goal.most) & (start != _NONE)
    # The rungs above a new, distant overlap have a limit of their own.
    history = state.history._replace(known=jnp.minimum(state.history.known, 1))
    return state._replace(
        history=select(incomplete, history, state.history),
        done=state.done | tested & (verdict.optimal | last) & ~incomplete,
    )


def _remainder(model: AbstractModel, state: _State, steps: Steps, goal: Goal) -> Limit:
    """What more steps would add to a rung that is not optimal."""
    limit, found = extrapolation.free_steps(state.history), state.survey
    # Where a further step gains less than the noise, G says how much is left, and the replicons
    # how far the outer overlaps have yet to move.
    bound = 10 * steps.count * jnp.maximum(found.peak.max(), 0.0)
    ends = jnp.stack([0, steps.count - 1])
    weakness = jnp.maximum(jnp.abs(found.at.replicon), jnp.abs(state.best.replicon))[ends]
    above, below = _SPREAD * weakness * steps.u[ends]
    thermal = jnp.sqrt(bound * state.best.magnitude) / jnp.where(steps.pinned, 1.0, steps.T)
    eta = jnp.where(steps.pinned, steps.eta, steps.eta * above / steps.u[0])
    local = jnp.stack(Observables(bound, thermal * steps.T, thermal, 0 * bound, below, above, eta))
    stalled = (state.start == _NONE) & (state.history.known < 4)
    shift_error = jnp.where(stalled, jnp.minimum(limit.shift_error, local), limit.shift_error)
    gain_error = jnp.where(stalled, bound, limit.gain_error)
    wider = Limit(0 * bound, gain_error + limit.gain, 0 * local, shift_error + jnp.abs(limit.shift))
    return select(goal.restricted, wider, Limit(limit.gain, gain_error, limit.shift, shift_error))


def ascend(model: AbstractModel, goal: Goal, search: Search, valid: Array) -> _State:
    overlaps = goal.given.m.size
    frame = Frame(jnp.ones((), int), *regime(model))
    point, no = jnp.zeros(2 * overlaps), jnp.array(False)
    state = _State(
        *(frame, nowhere(point, overlaps), History.empty(COLUMNS), no_survey(point, overlaps)),
        *(no, jnp.zeros((), int), ~valid),
    )
    return lax.while_loop(lambda s: ~s.done, lambda s: _climb(model, goal, search, s), state)


def finish(model: AbstractModel, goal: Goal, state: _State) -> Estimate:
    overlaps = goal.given.m.size
    best, steps = state.best, chart.steps_at(state.best.point, state.frame)
    verdict = judge(steps, state.survey, best.replicon)
    reached = verdict.optimal | goal.restricted & (steps.count > goal.most)
    limit = _remainder(model, state, steps, goal)
    limit = Limit(*(jnp.where(reached, 0.0, a) for a in limit))
    *found, outcome = conclude(
        model, _landscape(state.frame, overlaps), best, state.survey.at, limit, goal.tol
    )
    stalled = (outcome == Outcome.TOO_FEW_STEPS) & (state.start == _NONE)
    missing = verdict.incomplete & ~goal.restricted
    continuous = ~goal.restricted & ~verdict.optimal
    return Estimate(
        *found,
        steps=steps,
        smooth=jnp.where(continuous, jnp.stack(unstable_stretch(steps, best.replicon)), 0),
        phase=jnp.where(goal.restricted, steps.count - 1, verdict.phase),
        stable=verdict.optimal | ~goal.restricted,
        result=jnp.where(stalled | missing, Outcome.NO_MAXIMUM, outcome),
    )


def _at_capacity(model: AbstractModel, overlaps: int) -> Estimate:
    """The limit of the satisfiable states, whose volume has shrunk to a point."""
    zero, yes = jnp.zeros(()), jnp.array(True)
    steps = moves.replica_symmetric(overlaps, zero, zero + 1, yes)
    values, errors = model.observables(steps, zero + jnp.inf, zero), Observables(*[zero] * COLUMNS)
    codes = jnp.zeros(2, int), jnp.zeros((), int), yes, jnp.asarray(Outcome.CONVERGED)
    return Estimate(values, errors, zero + jnp.inf, zero, steps, *codes)


@eqx.filter_jit
def climb(model: AbstractModel, goal: Goal, search: Search, valid: Array) -> Estimate:
    """Solve `model`, unless it is not `valid`."""
    critical = model.critical()
    found = finish(model, goal, ascend(model, goal, search, valid & ~critical))
    return select(critical, _at_capacity(model, goal.given.m.size), found)
