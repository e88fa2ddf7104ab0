"""The results of a sweep's points: all in the cheapest shape first, then the hard ones again."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from rsbjax.ansatz.abstract import AbstractAnsatz
from rsbjax.ansatz.staircase import AbstractStaircase
from rsbjax.pde.grid import Resolution
from rsbjax.solver import symmetric
from rsbjax.solver.codes import Continuous, Outcome
from rsbjax.solver.maximise import Search
from rsbjax.solver.outputs import has_own_outputs
from rsbjax.solver.settings import Settings, passes, shape
from rsbjax.solver.solve import solve, task
from rsbjax.sweeps.chunks import Chunks
from rsbjax.sweeps.climbs import climbs
from rsbjax.sweeps.grid import Grid
from rsbjax.sweeps.screening import screened
from rsbjax.sweeps.table import PHASE, RESULT, Rows, filled

Results = Iterator[tuple[np.ndarray, np.ndarray] | None]
"""Points with their rows of the matrix, and None from time to time while there are none."""


def _one_by_one(
    grid: Grid, points: np.ndarray, ansatz: AbstractAnsatz, settings: Settings, opf: bool
) -> Results:
    """For an ansatz with parameters of its own, or a model with scalars or outputs."""
    options: dict[str, Any] = {"tol": settings.tol, "max_steps": settings.max_steps, "throw": False}
    for point in points:
        solution = solve(grid.models(point), ansatz, branch=dict(settings.branch), **options)
        codes = solution.phase.code, solution.stable, solution.result.code
        row = Rows.of(solution._numbers(), solution.error, np.nan, codes, solution.opf._steps)
        yield np.array([point]), filled(jax.tree.map(lambda a: np.asarray(a)[None], row), opf)


def results(
    grid: Grid,
    points: np.ndarray,
    ansatz: AbstractAnsatz,
    settings: Settings,
    chunks: Chunks,
    opf: bool,
) -> Results:
    """Solve these points of the grid."""
    if (
        not isinstance(ansatz, AbstractStaircase)
        or grid.model.scalars
        or has_own_outputs(grid.model)
    ):
        yield from _one_by_one(grid, points, ansatz, settings, opf)
        return
    if symmetric.applies(grid.model):
        tol = jax.device_put(np.asarray(settings.tol))
        points = yield from screened(grid.models, points, tol, chunks, opf)
    search = Search(Resolution(), jax.device_put(np.asarray(settings.max_steps)))
    shapes = passes(settings.tol, ansatz.k)
    for size in shapes:
        again = [points[:0]]
        for news in climbs(grid.models, points, task(ansatz, search, settings, size), chunks):
            if news is None:
                yield None
                continue
            ended, matrix = news[0], filled(news[1], opf)
            hard = (matrix[:, RESULT] > Outcome.INVALID_INPUT) & (size != shapes[-1])
            # Only where `solve` would have more resolution to decide with.
            rough = size[0] < shape(settings.tol, ansatz.k)[0]
            hard |= (matrix[:, PHASE] == Continuous.UNRESOLVED) & rough
            again.append(ended[hard])
            yield ended[~hard], matrix[~hard]
        points, chunks = np.concatenate(again), chunks.smaller()
