"""Where the next maximisation on the ladder starts."""

import jax.numpy as jnp
from jax import Array

from rsbjax._jax import select, when
from rsbjax._staged import stage
from rsbjax.ansatz import chart, moves
from rsbjax.ansatz.prediction import predicted
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.steps import Steps
from rsbjax.solver.progress import Goal, Progress, Start
from rsbjax.solver.rung import Aim
from rsbjax.solver.verdict import any_stable, neglected, unstable_stretch

RUNGS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80)

# Where the search for the temperature at which a state freezes begins.
_FROST = 0.3

FEW = 3
"""Up to this k a rung with a stable overlap may be a phase: it is converged fully and tested."""

ENOUGH = 8
"""The overlaps and eta converge more slowly than the objective, and need this many steps."""

# A rung that gains this many times tol leaves too much for the climb to end there.
_FAR = 25


def _rung_after(k: Array, most: Array) -> Array:
    rungs = jnp.array(RUNGS)
    return jnp.minimum(jnp.where(rungs > k, rungs, most).min(), most)


def _above(state: Progress, goal: Goal) -> tuple[Steps, Array]:
    """More steps: across a continuous stretch, around an unstable overlap, or at a peak of G.

    Also, whether they are across the whole of x(q).
    """
    (steps, best, frame), found = state.rung, state.survey
    first, last = unstable_stretch(steps, best.replicon)
    weakest = jnp.argmin(jnp.where(jnp.arange(steps.u.size) < steps.count, best.replicon, jnp.inf))
    lacking, stretch = (
        state.surveyed & (neglected(state.history, found) > goal.tol / 2),
        jnp.argmax(found.peak),
    )
    # The overlap that is nearest to that peak.
    high = (
        found.peak_u[stretch] ** 0.25
        < (steps.u[stretch - 1] ** 0.25 + steps.u[stretch] ** 0.25) / 2
    )
    beside = jnp.clip(stretch - high, 0, steps.count - 1)
    weakest = jnp.where(lacking, beside, weakest)
    replicon, sides = best.replicon[weakest], weakest + jnp.arange(2)
    upper, lower = jnp.where(found.peak[sides] > 0, found.peak_u[sides], steps.u[weakest])
    most = goal.most - (frame.freezes & ~goal.restricted)
    usual = select(
        (last > first) & ~lacking,
        moves.resample(steps, first, last, _rung_after(steps.count - 1, most) + 1),
        moves.split(steps, weakest, upper, lower, jnp.clip(-2 * replicon, 1e-4, 0.6)),
    )
    stable = replicon >= 0
    distant = state.surveyed & (found.distant > jnp.where(stable, found.noise, found.doubt))
    highest = jnp.where(distant, found.distant_u, found.peak_u[jnp.argmax(found.peak)])
    add = (state.start == Start.OTHER) | stable | distant & (steps.count > 1)
    whole = ~add & ~lacking & (first == 0) & (last > 0) & (last == steps.count - 1)
    return select(add, moves.add_overlap(steps, highest), usual), whole


def _aim(model: AbstractModel, state: Progress, goal: Goal, count: Array) -> Aim:
    """Least closely for a rung that is neither a phase nor the last."""
    steps, best, _ = state.rung
    exact = (count <= 2) | (count <= FEW + 1) & any_stable(steps, best.replicon)
    exact |= goal.restricted & (count > goal.most)
    last_gain = jnp.where(state.history.known > 1, jnp.diff(state.history.objective)[-1], 0.0)
    far = (count > ENOUGH) * _FAR * goal.tol * model.scale(best.value, steps.satisfiable)
    rough = Aim(best.value, last_gain / 5, jnp.full((), 1e-4, float), far)
    return select(exact, Aim.even(best.value, 1e-12), rough)


@stage(heavy=False)
def propose(
    model: AbstractModel, state: Progress, goal: Goal
) -> tuple[Steps, chart.Frame, Array, Aim]:
    """The next start and its frame, which `Start` it is, and how closely to converge."""
    steps, solved = state.rung.steps, jnp.isfinite(state.rung.best.value)
    proposal, whole = _above(state, goal)
    proposal = select(solved, proposal, steps)
    first = (steps.count == 1) & (state.history.known == 0)
    # Freezing is a step too.
    count = jnp.where(first, 1, proposal.count)
    frame = chart.framed(proposal._replace(count=count), model, count <= goal.most)
    warm = jnp.where(first, jnp.maximum(1.01 * frame.T, _FROST), jnp.maximum(steps.T, frame.T))
    T = jnp.where(frame.freezes, warm, frame.T)
    proposal = select(proposal.T == T, proposal, moves.at_temperature(proposal, T))

    # Replica symmetry may have two maxima, so it is approached from either end.
    def symmetric(_: Steps) -> Steps:
        eta, norm = model.guess(T, state.start == Start.OTHER)
        return moves.replica_symmetric(steps.m.size, eta, T, steps.satisfiable, norm)

    proposal = when(first, symmetric, proposal)

    # The user's start serves the rung that is nearest to it in size.
    given, k = goal.given, proposal.count - 1
    fits = (given.count > k) & ((given.count <= _rung_after(k, goal.most)) | (k == goal.most))
    use = (state.start == Start.GIVEN) & fits & (given.satisfiable == steps.satisfiable)
    resampled = moves.resample(given, jnp.asarray(0), given.count - 1, proposal.count)
    given = moves.at_temperature(select(given.count == k + 1, given, resampled), T)
    # Without one, a prediction takes its place.
    before = chart.steps_at(state.previous.point, state.previous.frame)
    guess, valid = predicted(before, state.rung.ahead(), proposal)
    valid &= (state.start == Start.GIVEN) & solved & whole & ~first & ~frame.freezes
    start = jnp.where(use | valid, Start.GIVEN, jnp.maximum(state.start, Start.USUAL))
    proposal = select(use, given._replace(norm=proposal.norm), select(valid, guess, proposal))
    return proposal, frame, start, _aim(model, state, goal, proposal.count)
