"""A spin glass's critical temperatures, found without a range to search."""

from typing import NamedTuple

from rsbjax.analysis.transitions.indicators import indicator_of
from rsbjax.analysis.transitions.locate import Transition, locate
from rsbjax.models.magnet import AbstractMagnet
from rsbjax.models.parameters import replaced
from rsbjax.replica.abstract import AbstractModel, single
from rsbjax.solver.settings import DEFAULT_TOL

# No transition is looked for below this share of the energy scale.
_COLDEST = 1e-5


class CriticalTemperatures(NamedTuple):
    """What `critical_temperatures` returns. Each is None if the model has no such transition."""

    dynamic: Transition | None
    """T_d, where glassy states first exist. If RS ends continuously, it is the same as `static`."""
    static: Transition | None
    """Where RS ends: T_K if that is discontinuous, and else the AT temperature."""
    gardner: Transition | None
    """Where the 1RSB phase that follows ends."""


def _on_cooling(
    model: AbstractModel, line: str, start: float, factor: float, coldest: float
) -> Transition | None:
    """The first end of `line` below `start`, where that state is stable."""
    warm, step = start, factor
    while warm > coldest:
        cold = warm * step
        margin = indicator_of(line)(replaced(model, {"T": cold}), DEFAULT_TOL)
        if margin.value < -margin.error:
            return locate(model, line, "T", (cold, start), DEFAULT_TOL)
        # Far below the energy scale the steps grow, since one phase is left at most.
        start = cold if margin.value > margin.error else start
        warm, step = cold, factor if cold > 1e4 * coldest else min(factor, 0.3)
    return None


def critical_temperatures(model: AbstractModel) -> CriticalTemperatures:
    """T_d, T_K and Gardner's temperature: the first of each that cooling meets.

    Args:
        model: A spin glass, whose own T is ignored.

    Returns:
        Three transitions, each with a `value` and an `error`, or None.
    """
    model = single(model)
    if not isinstance(model, AbstractMagnet):
        raise ValueError(f"This takes a spin glass, such as SK(), not {type(model).__name__}.")
    scale = float(model.hottest())
    coldest = _COLDEST * scale
    dynamic = _on_cooling(model, "dynamic", 1.01 * scale, 0.85, coldest) if scale else None
    if dynamic is None:
        return CriticalTemperatures(None, None, None)
    static = _on_cooling(model, "RS", 1.01 * dynamic.value, 0.9, coldest)
    if static is None or not static.kind.endswith("to 1RSB"):
        return CriticalTemperatures(dynamic, static, None)
    return CriticalTemperatures(
        dynamic, static, _on_cooling(model, "1RSB", 0.99 * static.value, 0.7, coldest)
    )
