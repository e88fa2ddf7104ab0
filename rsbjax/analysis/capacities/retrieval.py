"""The load up to which a Hopfield network has a retrieval state.

In a fixed field H the spins have the magnetisation M(H, alpha), and retrieval needs M = H. That
equation's two roots meet at the capacity, where the greatest value of M - H is 0.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from rsbjax._core.checks import real
from rsbjax._core.text import with_error
from rsbjax.ansatz.abstract import AbstractAnsatz
from rsbjax.ansatz.staircase import KRSB, AbstractStaircase, FullRSB
from rsbjax.errors import ConvergenceError
from rsbjax.models.discrete import Ising
from rsbjax.models.magnet import AbstractMagnet
from rsbjax.replica.couplings import Couplings
from rsbjax.replica.theory import Theory
from rsbjax.solver.settings import DEFAULT_TOL, checked_settings
from rsbjax.solver.solve import solve

_ROUNDS = 8
# The points of a fit, in steps of the field and of the load.
_FIELDS, _LOADS = np.array([[-2, -1, 0, 1, 2, -0.5, 0.5], [0, 0, 0, 0, 0, -1, -1]])
# Those steps, as shares of the distance of M from 0 or 1, and of the load.
_STEP, _LOAD_STEP = 1e-2, 1e-4
# Closer than this to T = 1 the differences have no digits left.
_HOTTEST = 0.995


class RetrievalCapacity(NamedTuple):
    """What `retrieval_capacity` returns."""

    alpha: float
    """Patterns per spin."""
    error: float
    """An estimated absolute error of `alpha`."""
    magnetisation: float
    """The overlap with the pattern there."""
    magnetisation_error: float
    stable: bool
    """Whether the ansatz holds the true state there."""

    def __str__(self) -> str:
        return (
            f"alpha         {with_error(self.alpha, self.error)}\n"
            f"magnetisation {with_error(self.magnetisation, self.magnetisation_error)}"
        )


class _InField(AbstractMagnet):
    alpha: Array
    T: Array
    h: Array

    def hottest(self) -> Array:
        return 1 + self.alpha**0.5

    def theory(self) -> Theory:
        return Theory(Ising(), Couplings.hebb(self.alpha, self.h))


def _symmetric(T: float) -> tuple[float, float]:
    """The RS capacity and its M, roughly, from the field's variance at which M = H."""
    from scipy.optimize import brentq, minimize_scalar

    z, T = np.linspace(-8, 8, 4001), max(T, 4e-3)
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()

    def load(M: float) -> float:
        spread = brentq(lambda s: weights @ np.tanh((M + s * z) / T) - M, 0, 2)
        q = weights @ np.tanh((M + spread * z) / T) ** 2
        return (spread * (1 - (1 - q) / T)) ** 2 / q

    most = brentq(lambda M: np.tanh(M / T) - M, 1e-3, 1 + 1e-9)
    best = minimize_scalar(lambda M: -load(M), bounds=(0.3 * most, 0.999 * most))
    return -best.fun, best.x


def retrieval_capacity(
    T: float = 0.0,
    ansatz: AbstractAnsatz = FullRSB(),  # noqa: B008
    *,
    tol: float = DEFAULT_TOL,
) -> RetrievalCapacity:
    """The greatest load at which a Hopfield network has a state that overlaps with one pattern.

    Args:
        T: The temperature. From T = 1 on, the capacity is 0.
        ansatz: `FullRSB()`, `RS()` or `KRSB(k)`.
        tol: That of the solves.

    Raises:
        ConvergenceError: If a solve fails, or T is between 0.995 and 1.
    """
    tol, given = checked_settings(ansatz, tol, 1).tol, real("T", T)
    if not isinstance(ansatz, AbstractStaircase):
        raise ValueError("A capacity takes the ansatz FullRSB(), RS() or KRSB(k).")
    if given.ndim or not given >= 0:
        raise ValueError(f"T must be one number, 0 or more, not {T!r}.")
    if given >= 1:
        return RetrievalCapacity(0.0, 0.0, 0.0, 0.0, True)
    if given > _HOTTEST:
        raise ConvergenceError(f"Above T = {_HOTTEST} the capacity is too small to be resolved.")

    start = _symmetric(float(given))
    # Few steps are quicker, and come close to the limit.
    if isinstance(ansatz, FullRSB):
        rough = _located(given, KRSB(2), tol, *start)
        start = rough.alpha, rough.magnetisation
    return _located(given, ansatz, tol, *start)


def _located(
    T: Array, ansatz: AbstractAnsatz, tol: float, alpha: float, M: float
) -> RetrievalCapacity:
    """From parabolas in H that are fitted to M - H, with each solve weighted by its error."""

    def excess(alpha: float, field: float) -> np.ndarray:
        state = solve(_InField(real("alpha", alpha), T, real("h", field)), ansatz, tol=tol)
        own = state.scalars["magnetisation"], state.error.scalars["magnetisation"], state.stable
        return np.array(own, float) - [field, 0, 0]

    terms = np.stack([_FIELDS**0, _FIELDS, _FIELDS**2, _LOADS], 1)
    for _ in range(_ROUNDS):
        step, less = _STEP * min(M, 1 - M), _LOAD_STEP * alpha
        points = zip(alpha + less * _LOADS, M + step * _FIELDS, strict=True)
        values, doubts, stable = np.array([excess(*point) for point in points]).T
        weights = np.linalg.pinv(terms / doubts[:, None]) / doubts
        (middle, slope, bend, by_load), errors = weights @ values, np.abs(weights) @ doubts
        move = -slope / (2 * bend)
        shift = -(middle + slope * move / 2) / by_load
        if errors[2] > abs(bend) / 2 or errors[3] > abs(by_load) / 2:
            break
        alpha, M = alpha + less * shift, M + step * move
        # What a parabola leaves out is smaller by the share that a step is.
        spread = (errors[1] / 2 + abs(move) * errors[2]) / abs(bend) + 3 * _STEP
        doubt = errors[0] + abs(move) * errors[1] + abs(bend) * (spread**2 + _STEP * abs(move))
        rest = abs(shift) * (errors[3] / abs(by_load) + _STEP)
        if abs(move) < 0.5 and rest < tol / _LOAD_STEP / 10 + doubt / abs(by_load):
            error = less * (doubt / abs(by_load) + rest)
            return RetrievalCapacity(
                float(alpha), float(error), float(M), float(step * spread), bool(stable[2])
            )
    raise ConvergenceError("The end of the retrieval state could not be located at this tol.")
