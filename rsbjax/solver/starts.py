"""Where the next maximisation on the ladder starts."""

import jax.numpy as jnp
from jax import Array

from rsbjax._jax import select
from rsbjax._staged import stage
from rsbjax.ansatz import moves
from rsbjax.parisi.steps import Steps
from rsbjax.solver.progress import Goal, Progress, Start
from rsbjax.solver.verdict import any_stable, unstable_stretch

RUNGS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80)

FEW = 3
"""Up to this k a rung with a stable overlap may be a phase: it is converged fully and tested."""


def _rung_after(k: Array, most: Array) -> Array:
    rungs = jnp.array(RUNGS)
    return jnp.minimum(jnp.where(rungs > k, rungs, most).min(), most)


def _above(state: Progress, goal: Goal) -> Steps:
    """More steps: across a continuous stretch, around an unstable overlap, or at a peak of G."""
    (steps, best), found = state.rung, state.survey
    first, last = unstable_stretch(steps, best.replicon)
    weakest = jnp.argmin(jnp.where(jnp.arange(steps.u.size) < steps.count, best.replicon, jnp.inf))
    replicon, sides = best.replicon[weakest], weakest + jnp.arange(2)
    upper, lower = jnp.where(found.peak[sides] > 0, found.peak_u[sides], steps.u[weakest])
    usual = select(
        last > first,
        moves.resample(steps, first, last, _rung_after(steps.count - 1, goal.most) + 1),
        moves.split(steps, weakest, upper, lower, jnp.clip(-2 * replicon, 1e-4, 0.6)),
    )
    stable = replicon >= 0
    distant = state.surveyed & (found.distant > jnp.where(stable, found.noise, found.doubt))
    highest = jnp.where(distant, found.distant_u, found.peak_u[jnp.argmax(found.peak)])
    add = (state.start == Start.OTHER) | stable | distant & (steps.count > 1)
    return select(add, moves.add_overlap(steps, highest), usual)


@stage(heavy=False)
def propose(state: Progress, goal: Goal) -> tuple[Steps, Array, Array]:
    """The next start, which `Start` it is, and the share of its gain that may be left."""
    steps, T = state.rung.steps, state.rung.steps.T
    proposal = select(jnp.isfinite(state.rung.best.value), _above(state, goal), steps)
    # Replica symmetry may have two maxima, so it is approached from either end.
    eta = jnp.where(state.start == Start.OTHER, 0.9 / T, 1 / (1 + 2 * T))
    symmetric = moves.replica_symmetric(steps.m.size, eta, T, steps.satisfiable)
    proposal = select((steps.count == 1) & (state.history.known == 0), symmetric, proposal)
    candidate = (proposal.count <= 2) | (proposal.count <= FEW + 1) & any_stable(
        steps, state.rung.best.replicon
    )
    exact = candidate | goal.restricted & (proposal.count > goal.most)

    # The user's start serves the rung that is nearest to it in size.
    given, k = goal.given, proposal.count - 1
    fits = (given.count > k) & ((given.count <= _rung_after(k, goal.most)) | (k == goal.most))
    use = (state.start == Start.GIVEN) & fits & (given.satisfiable == steps.satisfiable)
    resampled = moves.resample(given, jnp.asarray(0), given.count - 1, proposal.count)
    given = moves.at_temperature(select(given.count == k + 1, given, resampled), T)
    start = jnp.where(use, Start.GIVEN, jnp.maximum(state.start, Start.USUAL))
    return select(use, given, proposal), start, jnp.where(exact, 1e-12, 1e-4).astype(float)
