"""Functions of a model that are positive within a phase, and pass through zero where it ends."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rsbjax.analysis.transitions.mean_replicon import min_mean_replicon
from rsbjax.analysis.transitions.probes import State
from rsbjax.ansatz.staircase import KRSB, FullRSB
from rsbjax.errors import ConvergenceError
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver.codes import Phase
from rsbjax.solver.solution import Solution
from rsbjax.solver.solve import solve
from rsbjax.solver.verdict import STEP_ERROR

MOST_STEPS = 8

# The least error of a scaled replicon: at T > 0, and at q = 1, where the grid places chi's jumps.
_FLOOR, _COLD_FLOOR = 2e-9, 1e-5
# A bottom replicon above this leaves no doubt that there is a plateau.
_PLAIN = 0.01
# An overlap below this may have grown from 0.
_SMALL = 0.02


class PhaseIndicator(NamedTuple):
    """How far a state is from giving way."""

    value: float
    error: float
    solution: Solution
    overlap: int = 0
    """The one that is weakest, counted from the top."""
    distant: float | None = None
    """The q at which a new overlap would appear, if not beside that one."""


def _errors(state: State) -> np.ndarray:
    """Those of the scaled replicons, which change by about the relative change of 1 - q."""
    solution, error, at_top = state.solution, state.solution.error, state.u == 0
    gaps = np.float64(solution.self_overlap) - np.array([solution.q_ea, solution.q_min])
    gaps[0] = gaps[1] if state.frozen else gaps[0]
    moved = np.array([error.q_ea, error.q_min]) / np.maximum(gaps, 1e-300)
    moved = np.append(moved, error.eta / solution.eta if at_top[0] else 0.0)
    return 3 * moved.max() + np.where(at_top, _COLD_FLOOR, _FLOOR)


def _paramagnet(state: State, indicator: PhaseIndicator) -> PhaseIndicator:
    """The replicon at q = 0, where an unstable overlap grows from there.

    Its own replicon then vanishes as the square of the distance, and would place the line badly.
    """
    if state.u.size > 1 or state.u[0] < 1 - _SMALL or indicator.value > indicator.error:
        return indicator
    forces = state.at_origin()
    stationary = abs(forces.saddle_residual[0] / forces.unit[0]) < 1e-13
    return (
        indicator._replace(value=float(forces.replicon[0]), error=_FLOOR)
        if stationary
        else indicator
    )


def at_line(model: AbstractModel, tol: float) -> PhaseIndicator:
    """The replicon of the replica-symmetric state, be that the maximum or not."""
    solution = solve(model, KRSB(0), tol=tol)
    if not solution._has_state():
        return PhaseIndicator(0.0, 0.0, solution)
    state = State(solution)
    return _paramagnet(state, PhaseIndicator(state.replicons()[0], _errors(state)[0], solution))


def finite_steps(k: int, model: AbstractModel, tol: float) -> PhaseIndicator:
    """Positive where k steps or fewer are the true maximum."""
    solution = solve(model, KRSB(k), tol=tol)
    if not solution._has_state():
        return PhaseIndicator(0.0, 0.0, solution)
    state = State(solution)
    if state.u.size <= k:
        if solution.stable or state.T == 0 or state.frozen:
            return PhaseIndicator(1.0 if solution.stable else -1.0, 0.0, solution)
        if solution.entropy + solution.error.entropy < model.domain().least_entropy:
            raise ConvergenceError(
                f"At T = {state.T:.3g} the {Phase.word(k)} state is not found, so its end cannot "
                "be located. Use transition, with a range that stays above that."
            )
        # The last step is too narrow to be solved for, and its replicons are a twelfth of the bend.
        bend = state.landau(top=True).bend / 12
        return PhaseIndicator(bend, abs(bend) / 2, solution)

    replicons, errors = state.replicons(), _errors(state)
    weakest = int(np.argmin(replicons))
    indicator = _paramagnet(
        state, PhaseIndicator(replicons[weakest], errors[weakest], solution, weakest)
    )
    if indicator.value > -1:
        far = min_mean_replicon(state)
        if far.distance > 0 and far.value < indicator.value:
            indicator = PhaseIndicator(
                far.value, errors[-1] + far.error, solution, 0, state.overlap(far.u)
            )
    if (left := state.complexity()) < indicator.value:
        indicator = PhaseIndicator(
            left,
            _FLOOR + 3 * float(solution.error.entropy),
            solution,
            0,
            float(solution.self_overlap),
        )
    if indicator.value > 1e-3 + 10 * indicator.error and not solution.stable:
        raise ConvergenceError(
            f"The {Phase.word(k)} state gives way to an overlap between or below its own, "
            "and such a transition cannot be located: compare the phases of a sweep."
        )
    # A narrow step's replicons vanish as its width squared, which is no transition.
    squared = (1 - state.u[:-1] / state.u[1:]).min(initial=1.0) ** 2
    return indicator._replace(value=indicator.value / squared, error=indicator.error / squared)


def dynamic(model: AbstractModel, tol: float) -> PhaseIndicator:
    """Positive where F has no zero above the symmetric overlap, so that no glassy state exists."""
    if not model.T > 0:
        raise ValueError("The dynamic transition needs T > 0 at both ends.")
    indicator = at_line(model, tol)
    if (
        indicator.value > 0
        and (far := min_mean_replicon(state := State(indicator.solution), twice=False)).distance > 0
    ):
        return PhaseIndicator(
            far.value, indicator.error + far.error, indicator.solution, 0, state.overlap(far.u)
        )
    return indicator


def plateau(model: AbstractModel, tol: float) -> PhaseIndicator:
    """Positive where x(q) begins with a plateau, and negative where it rises from q_min on."""
    solution = solve(model, FullRSB(), tol=tol)
    if not solution._has_state() or (state := State(solution)).u[-1] == 0:
        return PhaseIndicator(-1.0, 0.0, solution)
    replicons, bottom = state.replicons(), state.u.size - 1
    # At q = 0 a plateau may have no height, and the replicon alone has to decide.
    if state.u[-1] > 0.999:
        ripple = max(-replicons[bottom - 1], 0.0) if bottom > 1 else 0.0
        return PhaseIndicator(replicons[-1], _errors(state)[-1] + ripple, solution, bottom)
    landau = state.landau(top=False)
    value = max(landau.bend, replicons[-1]) if replicons[-1] > _PLAIN else landau.bend
    return PhaseIndicator(
        value, landau.bend_error + STEP_ERROR * max(-replicons[-1], 0), solution, bottom
    )


def indicator_of(line: str) -> Callable[[AbstractModel, float], PhaseIndicator]:
    """The indicator of "AT" or "dynamic", or of a phase by its name."""
    steps = {Phase.word(k): k for k in range(MOST_STEPS + 1)}
    if line in steps:
        return lambda model, tol: finite_steps(steps[line], model, tol)
    others = {"AT": at_line, "dynamic": dynamic, "SG-IV": plateau}
    if line not in others:
        raise ValueError(
            f'line must be "AT", "dynamic", or the phase that ends: "RS", "1RSB" to '
            f'"{MOST_STEPS}RSB", or "SG-IV"; not {line!r}.'
        )
    return others[line]
