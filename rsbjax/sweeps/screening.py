"""A sweep's first look: the points that are plainly replica symmetric need no ladder."""

from collections.abc import Callable, Generator

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver import symmetric
from rsbjax.solver.codes import Outcome
from rsbjax.sweeps.chunks import Chunks
from rsbjax.sweeps.table import RESULT, Rows, filled


def _confirm(tol: Array, model: AbstractModel) -> Rows:
    state = symmetric.confirm(model, tol)
    result = jnp.where(state.confirmed, Outcome.CONVERGED, Outcome.NO_MAXIMUM)
    codes = jnp.zeros((), int), jnp.array(True), result
    return Rows.of(state.values, state.errors, state.replicon, codes, state.steps)


def screened(
    models: Callable[[np.ndarray], AbstractModel],
    points: np.ndarray,
    tol: Array,
    chunks: Chunks,
    opf: bool,
) -> Generator[tuple[np.ndarray, np.ndarray], None, np.ndarray]:
    """Yield those points with their rows of the matrix, and return the others."""
    chunks, tried, left = chunks.larger(), [points[:0]], [points[:0]]
    for some, worth in chunks.map(symmetric.worth_trying, (), models, points, False):
        tried.append(some[worth])
        left.append(some[~worth])
    for some, rows in chunks.map(_confirm, (tol,), models, np.concatenate(tried), True):
        matrix = filled(rows, opf)
        solved = matrix[:, RESULT] == Outcome.CONVERGED
        left.append(some[~solved])
        yield some[solved], matrix[solved]
    return np.sort(np.concatenate(left))
