"""The limit of solutions on ever more cells, whose errors go as even powers of their width."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core import chebyshev
from rsbjax.order.pieces import ERROR_PLACES, Pieces
from rsbjax.solver.collocation import Reading, Sample, local_series

# The next term falls 64 times with each doubling. Errors assume only this much.
_FALL = 10
# The least error, as a share of the extrapolation, since two limits may agree by chance.
_CHANCE = 0.03
# At T = 0 the last terms belong to the joint with the power law, and matter less far from it.
_FADING = np.minimum(1.0, 0.1 / (ERROR_PLACES + 0.01))


class Level(NamedTuple):
    """What one solution gives; or the limit of that, or its error."""

    numbers: Array
    objective: Array
    u: Array
    m: Array
    eta: Array
    norm: Array
    scalars: Array
    """Those of the ends, but `eta` includes the integral of the power law."""
    areas: Array
    """The integral of m over each piece, without its power law."""
    replicons: Array
    """At each node of the ends."""
    series: Array

    @staticmethod
    def of(sample: Sample, reading: Reading) -> "Level":
        pieces, (nodes, _) = sample.pieces, sample.edges()
        ends, delta = pieces.ends, sample.steps.delta
        return Level(
            numbers=jnp.where(jnp.isinf(reading.numbers), 0.0, reading.numbers),
            objective=reading.at.value,
            u=ends.u,
            m=ends.m,
            eta=jnp.where(pieces.singular[0], delta[nodes[0, 0]], ends.eta),
            norm=ends.norm,
            scalars=ends.scalars,
            areas=delta[nodes[-1]] - delta[nodes[0]],
            replicons=reading.at.forces.replicon[sample.firsts],
            series=chebyshev.through_edges(local_series(sample, reading), sample.cells),
        )


def _difference(fine: Level, coarse: Level, cells: Array) -> Level:
    """The series differ as they do at the edges of these cells, so truncation stays out of it."""
    change = jax.tree.map(jnp.subtract, fine, coarse)
    t = chebyshev.places(np.arange(change.series.shape[1]), cells)
    at_edges = chebyshev.evaluate(change.series[:, None], t)
    return change._replace(series=chebyshev.through_edges(at_edges, cells))


def _bounds(like: Pieces, series: Array) -> Array:
    """The greatest absolute value and slope near each of `ERROR_PLACES`, as `[2, piece, place]`."""
    t = like.edges(series.shape[1] - 1)
    pair = jax.jvp(like._replace(series=series).series_at, (t,), (jnp.ones_like(t),))
    near = jnp.abs(t[..., None] - ERROR_PLACES) < 1.3 * ERROR_PLACES[1]
    return jnp.where(near, jnp.abs(jnp.stack(pair))[..., None], 0.0).max(1)


def extrapolated(
    like: Pieces, fine: Level, coarse: Level, earlier: Level, cells: Array
) -> tuple[Level, Level, Level]:
    """The limit without the fourth power, that without the sixth too, and the error of either.

    `fine` has twice the cells of `coarse`, and `earlier` is the first limit that was found with
    that. The error's `series` is as `_bounds` gives it.
    """
    correction = jax.tree.map(lambda a: a / 15, _difference(fine, coarse, cells // 2))
    limit = jax.tree.map(jnp.add, fine, correction)
    change, term = _difference(limit, earlier, cells // 2), np.arange(fine.series.shape[1])
    # The last terms, as they add up at the top end, show the truncation and the grid's noise.
    last = jnp.where((term > cells - 3) & (term <= cells), jnp.abs(limit.series), 0.0)
    better = jax.tree.map(lambda a, b: a + b / 63, limit, change)
    change, correction = (a._replace(series=_bounds(like, a.series)) for a in (change, correction))
    error = jax.tree.map(
        lambda a, b: jnp.maximum(jnp.abs(a) / _FALL, _CHANCE * jnp.abs(b)), change, correction
    )
    noise = _bounds(like, last) * jnp.where(like.singular[:, None], _FADING, 1.0)
    return limit, better, error._replace(series=error.series + noise)
