"""What a solve was asked for, and the compiled shape that serves it."""

from typing import NamedTuple

from rsbjax.parisi.grid import Resolution

DEFAULT_TOL, LEAST_TOL = 1e-7, 1e-9

# The two compiled shapes, as the most steps and the grid: for the default tol, and for less.
_USUAL, _TIGHT = (32, Resolution(points=128)), (80, Resolution(points=176))


def shape(tol: float, k: int = 0) -> tuple[int, Resolution]:
    """The most steps, and the grid, for this tolerance and at least k steps."""
    return _USUAL if tol >= DEFAULT_TOL and k <= _USUAL[0] else _TIGHT


class Settings(NamedTuple):
    """The arguments of `solve`, as plain values."""

    ansatz: str
    """Such as "FullRSB()" or "KRSB(k=2)"; for an ansatz of your own, the name of its class."""
    tol: float
    max_steps: int
    optimizer: str
    """Either "default" or "custom"."""
