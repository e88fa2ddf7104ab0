"""The perceptron of maximal margin."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rsbjax.errors import ConvergenceError
from rsbjax.models.arrays import plain_array
from rsbjax.simulate.sampling import switch

# Relative to the longest pattern, and to the margin.
_ROUNDING, _GAP = 1e-13, 1e-6
# A bias is the coupling of a constant input, this many times as long as the longest pattern. Its
# share in |J|^2, and so the relative loss of margin, is at most the inverse square.
_CONSTANT = 1e4


class Separator(NamedTuple):
    """The perceptron of maximal margin; all NaN if no J makes every stability positive."""

    margin: float
    """The least stability."""
    couplings: np.ndarray
    """J, with |J|^2 = N."""
    stabilities: np.ndarray
    """label * J.S / sqrt(N), for each pattern."""
    forces: np.ndarray
    """The patterns' shares in J, which add up to 1."""


class BiasedSeparator(NamedTuple):
    """A `Separator` with a bias."""

    margin: float
    """The least stability."""
    couplings: np.ndarray
    """J, with |J|^2 = N."""
    stabilities: np.ndarray
    """label * (J.S / sqrt(N) + bias), for each pattern."""
    forces: np.ndarray
    """The patterns' shares in J, which add up to 1/2 for each label."""
    bias: float
    """It is positive where it favours positive labels."""

    @staticmethod
    def _unknown(margin: float, count: int, inputs: int) -> "BiasedSeparator":
        couplings, stabilities, forces = (np.full(n, math.nan) for n in (inputs, count, count))
        return BiasedSeparator(margin, couplings, stabilities, forces, math.nan)


def _signed(patterns: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    rows = np.asarray(plain_array("patterns", patterns))
    signs = np.asarray(plain_array("labels", labels))
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "biuf":
        raise ValueError("patterns must be a matrix of real numbers, with a pattern in each row.")
    if not np.isfinite(rows).all():
        raise ValueError("patterns must be finite.")
    if signs.shape != rows.shape[:1] or not np.isin(signs, (-1, 1)).all():
        raise ValueError(f"labels must be +1 or -1, one for each of the {len(rows)} patterns.")
    signs = signs.astype(float)
    return rows * signs[:, None], signs


def _nearest_mixture(points: np.ndarray) -> np.ndarray:
    """The weights of the point of the convex hull that is nearest to the origin."""
    from scipy.optimize import nnls

    matrix = np.vstack([points.T, np.ones(len(points))])
    try:
        weights = nnls(matrix, np.append(np.zeros(points.shape[1]), 1), maxiter=30 * len(points))[0]
    except RuntimeError:
        raise ConvergenceError("SciPy's nnls did not converge: rescale the inputs.") from None
    return weights / weights.sum()


def separate(patterns: ArrayLike, labels: ArrayLike, bias: bool) -> BiasedSeparator:
    """The bias is 0 unless it is asked for. With it, labels of one sign have an infinite margin."""
    from scipy.linalg import lstsq

    signed, signs = _signed(patterns, labels)
    count, inputs = signed.shape
    if bias and abs(signs.sum()) == count:
        return BiasedSeparator._unknown(math.inf, count, inputs)
    largest = abs(signed).max() or 1
    points = signed / largest
    longest = np.linalg.norm(points, axis=1).max() or 1
    points /= longest
    # The constant comes first, where the reflections of nnls keep its rounding out of the rest.
    extended = np.column_stack([_CONSTANT * signs, points]) if bias else points
    forces = _nearest_mixture(extended)
    if bias:
        forces /= 2 * np.where(signs > 0, forces[signs > 0].sum(), forces[signs < 0].sum())
    upper = np.linalg.norm(forces @ points)
    if upper < _ROUNDING:
        return BiasedSeparator._unknown(math.nan, count, inputs)
    # The nearest point has the direction of J too, but loses it to rounding when it is short.
    support = extended[forces > 0]
    direction = lstsq(support, np.ones(len(support)), lapack_driver="gelsy")[0]
    direction /= np.linalg.norm(direction[-inputs:])
    lower = (extended @ direction).min()
    if not (lower > 0 and upper - lower <= _GAP * upper + _ROUNDING):
        raise ConvergenceError(
            "The margin is lost in rounding: bring the inputs to similar scales."
        )
    offset = float(_CONSTANT * direction[0] * longest * largest) if bias else 0.0
    stabilities = signed @ direction[-inputs:] + offset * signs
    couplings = math.sqrt(inputs) * direction[-inputs:]
    return BiasedSeparator(float(stabilities.min()), couplings, stabilities, forces, offset)


def max_margin(
    patterns: ArrayLike, labels: ArrayLike, *, bias: bool = False
) -> Separator | BiasedSeparator:
    """Maximise the least of label * (J.S / sqrt(N) + bias) over |J|^2 = N.

    With no bias, that margin is the distance from the origin to the convex hull of label * S. With
    one, it is half the distance between the hulls of the two classes. Any J bounds it from below
    and any points of the hulls from above, and the two found must agree.

    Args:
        patterns: A matrix with a pattern S in each row.
        labels: +1 or -1 for each pattern.
        bias: Whether to learn a bias too, and return a `BiasedSeparator`.

    Raises:
        ConvergenceError: If the margin is lost in rounding.
    """
    best = separate(patterns, labels, switch("bias", bias))
    if best.margin == math.inf:
        raise ValueError("With a bias, labels of one sign have an infinite margin: give both.")
    return best if bias else Separator(*best[:-1])
