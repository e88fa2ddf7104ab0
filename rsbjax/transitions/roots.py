"""The root of a margin, with an error that covers the margin's own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rsbjax.errors import ConvergenceError
from rsbjax.transitions.margins import Margin

# The bracket, relative to the parameter, at which a margin that is still not zero has jumped.
_CLOSEST = 1e-9


class NoCrossing(ValueError):
    """A margin has one sign at both ends of a range."""


class Root(NamedTuple):
    """Where a margin changes sign."""

    value: float
    error: float
    margin: Margin
    jumps: bool
    outside: float
    """The end of the range at which the margin is negative."""


def find_root(margin: Callable[[float], Margin], ends: tuple[float, float], line: str) -> Root:
    """Brent's method between `ends`. `line` names the margin in an error."""
    from scipy.optimize import brentq

    seen = {end: margin(end) for end in ends}

    def signed(p: float) -> float:
        """Bounded, for Brent's interpolation; and zero, which ends it, well within the error."""
        value, error, *_ = seen[p] if p in seen else seen.setdefault(p, margin(p))
        return 0.0 if abs(value) <= error / 10 else value / (1 + abs(value))

    first, second = map(signed, ends)
    if first * second > 0 or first == second:
        state = "stable" if first > 0 else "unstable" if first else "marginal"
        raise NoCrossing(
            f"No end of {line} lies between {ends[0]:g} and {ends[1]:g}: "
            f"that state is {state} at both. Widen or move the range."
        )
    scale, failed = min(map(abs, ends)) or max(map(abs, ends)), False
    try:
        brentq(signed, *ends, xtol=_CLOSEST * scale / 10, rtol=_CLOSEST / 10, maxiter=200)
    except ConvergenceError:
        failed = True  # as within 1e-8 of a capacity; the bracket so far still holds

    points = np.array(sorted(seen))
    values, errors = np.array([seen[p][:2] for p in points]).T
    signs = np.sign([signed(p) for p in points])
    change = np.flatnonzero(np.diff(signs))[0]
    best = change + np.argmin(np.where(signs == 0, 0, abs(values))[change : change + 2])
    # From each side, the way to zero along the chord to the nearest point whose sign is certain.
    doubt, spans = abs(values[best]) + errors[best], []
    for side in np.arange(best)[::-1], np.arange(best + 1, points.size):
        clear = side[abs(values[side]) > 3 * errors[side]][:1]
        for other in clear if clear.size else side[-1:]:
            rise = abs(values[other] - values[best]) - errors[other] - errors[best]
            if signs[other] != signs[best] and rise < 2 * doubt:
                spans.append(abs(points[other] - points[best]))
            elif rise > 2 * doubt:
                spans.append(abs(points[other] - points[best]) * doubt / rise)
    jumps = signs[best] != 0 and abs(values[best]) > max(1e-5, 3 * errors[best])
    if jumps or failed and signs[best] != 0:
        spans = [points[change + 1] - points[change]]
    error = max(*spans, _CLOSEST * abs(points[best]), 0.0)
    outside = ends[int(second < first)]
    return Root(float(points[best]), float(error), seen[points[best]], bool(jumps), outside)
