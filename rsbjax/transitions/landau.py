"""What grows from an overlap whose replicon vanishes: a continuous x(q), or a step.

Split the overlap by a narrow step of height m. The replicon's slope across it is linear in m, and
vanishes at the height m_c with which any new part of x(q) begins. If the replicon then bends
downwards, m_c rises with q and the new part is continuous. If it bends upwards, a step is stable.
"""

from typing import NamedTuple

import numpy as np

from rsbjax.transitions.probes import State

# The widest trial step, as a share of 1 - q, and the ratio of each to the last.
_WIDEST, _RATIO = 0.25, 0.68
_HEIGHTS = np.array([0.0, 0.5, 1.0])


class Landau(NamedTuple):
    """The limit of a vanishing step."""

    x: float
    x_error: float
    """T m_c."""
    bend: float
    bend_error: float
    """The scaled replicon's second derivative by q there, times (1 - q)^2."""


def _limit(widths: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The value at zero width and its error, from the steadiest entry of Neville's tableau."""
    best, column = (np.nan, np.inf), values
    for order in range(1, widths.size):
        wide, narrow = widths[:-order], widths[order:]
        higher = (wide * column[1:] - narrow * column[:-1]) / (wide - narrow)
        errors = np.maximum(abs(higher - column[1:]), abs(higher - column[:-1]))
        if higher.size > 1:
            errors = np.maximum(errors, abs(np.gradient(higher)))
        entry, column = np.argmin(errors), higher
        best = min(best, (higher[entry], errors[entry]), key=lambda pair: pair[1])
    return float(best[0]), float(2 * best[1])


def landau(state: State, above: bool, widths: int) -> Landau:
    """`above` the top overlap, or else below the bottom one. More `widths` give more digits."""
    u = state.u[0 if above else -1]
    natural = (state.eta + (0 if above else state.m @ np.diff(state.u))) / u
    shares = _WIDEST * _RATIO ** np.arange(widths) * (1 if above else min(1, (1 - u) / u))
    heights, bends = [], []
    for share in shares:
        nodes = u * (1 + (-1 if above else 1) * share * np.array([0.5, 1.0]))
        near, middle, far = np.array([state.beyond(nodes, h * natural)[1] for h in _HEIGHTS]).T
        slopes, curvatures = far - near, 4 * (near - 2 * middle + far) / share**2
        heights.append(slopes[0] / (slopes[0] - slopes[-1]))
        bends.append(np.polyval(np.polyfit(_HEIGHTS, curvatures, 2), heights[-1]))
    x = natural * state.T * np.array(heights)
    return Landau(*_limit(shares, x), *_limit(shares, np.array(bends)))
