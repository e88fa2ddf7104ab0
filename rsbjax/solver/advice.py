"""What to tell the user of a solve that failed: only causes that this call can have."""

from rsbjax.errors import UNRESOLVED
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver.codes import Outcome, Result
from rsbjax.solver.settings import DEFAULT_MAX_STEPS, Settings

# Within this share of the capacity, 1 - q or 1 / eta is too small to be resolved.
_NEAR_CAPACITY = 1e-4

_WHAT = {
    Outcome.INVALID_INPUT: "The parameters are invalid.",
    Outcome.NO_MAXIMUM: "The search did not reach a maximum over x(q).",
    Outcome.TOO_FEW_STEPS: "The most steps available do not reach this accuracy: raise tol.",
    Outcome.DISCRETISATION: UNRESOLVED,
    Outcome.OUT_OF_RANGE: "f falls all the way to the end of a scalar's range: widen that range.",
}
_BEYOND = (
    " No setting is at fault: the point is hard for the solver. A larger tol needs fewer steps and "
    "digits, and may succeed."
)


def advice(result: Result, model: AbstractModel, settings: Settings) -> str:
    """What went wrong, and what to change."""
    outcome = Outcome(int(result))
    if outcome in (Outcome.INVALID_INPUT, Outcome.TOO_FEW_STEPS, Outcome.OUT_OF_RANGE):
        return _WHAT[outcome]
    stalled = outcome == Outcome.NO_MAXIMUM
    causes = {
        f" It had only max_steps={settings.max_steps}: raise that.": (
            stalled and settings.max_steps < DEFAULT_MAX_STEPS
        ),
        " The default optimizer is more reliable than one of your own.": (
            stalled and settings.optimizer != "default"
        ),
        " The load is very close to the capacity: move it away.": (
            model.T == 0 and abs(model.overload()) < _NEAR_CAPACITY
        ),
        " The lowest minimum needs every start of the scalars to succeed: branch= needs one.": (
            len(model.scalars) > len(settings.branch)
        ),
        " The self-overlap is free here, and f may have no single minimum over it.": (
            stalled and model.shown_domain().free
        ),
    }
    hints = "".join(cause for cause, applies in causes.items() if applies) + model.diagnosis()
    return _WHAT[outcome] + (hints or _BEYOND)
