"""A solved order parameter: as free steps, and as atoms and pieces."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.control import select
from rsbjax._core.stages import stage
from rsbjax.order.outline import outline, outline_error, stretch
from rsbjax.order.pieces import MAX_PIECES, TAIL, Pieces, PiecesError
from rsbjax.order.steps import Steps

# The steps that are not in a piece's cells, at most: those of the power law, and the plateaus.
_SPARE = 2 * TAIL + 10


def most_cells(steps: Steps) -> int:
    """Those of a piece, in arrays that go with these."""
    return min(2 * max(steps.m.size - 1, 16), 128)


class Stretches(NamedTuple):
    """Where some steps stand for each piece."""

    first: Array
    last: Array
    """Their nodes; the first is the greater for a piece that is not in use."""
    upper: Array
    lower: Array
    """u at the ends of the piece."""
    stride: Array
    """The steps in a cell."""


class State(NamedTuple):
    """Without a continuous part the steps are exact, and the pieces list the same atoms."""

    steps: Steps
    """The finest free steps."""
    parts: Array
    """For each of their overlaps, the number of the continuous part that it stands for, or 0."""
    pieces: Pieces
    error: PiecesError
    solved: Array
    """Whether the pieces were solved for, and not interpolated through the steps."""

    @staticmethod
    def of(steps: Steps, parts: Array, extent: Array, error: Steps) -> "State":
        """By interpolation."""
        pieces = outline(steps, parts, extent)
        doubt = outline_error(pieces, steps, parts, error)
        pieces = pieces.padded(steps.m.size, most_cells(steps) + 1)
        return State(steps, parts, pieces, doubt, jnp.array(False))

    def padded(self, overlaps: int) -> "State":
        """The same in arrays that hold this many overlaps."""
        steps, room = self.steps.padded(overlaps), (0, overlaps - self.parts.size)
        error = self.error._replace(u=jnp.pad(self.error.u, room), m=jnp.pad(self.error.m, room))
        pieces = self.pieces.padded(overlaps, most_cells(steps) + 1)
        return State(steps, jnp.pad(self.parts, room), pieces, error, self.solved)

    def displaced(self) -> "State":
        """Another that is as far from it as the truth may be."""

        def moved(steps: Steps, u: Array, m: Array) -> Steps:
            # No overlap passes its neighbour.
            room = jnp.diff(steps.u, prepend=0.0) / 2
            u = steps.u - jnp.minimum(u, room) * (jnp.arange(u.size) < steps.count)
            eta = jnp.where(steps.zero_temperature, steps.eta + error.eta, u[0] / (steps.T + cold))
            m = steps.m - jnp.minimum(m, -jnp.diff(steps.m, append=0.0) / 2)
            return steps._replace(u=u, m=m, eta=jnp.where(steps.is_frozen, 0.0, eta))

        pieces, error, cold = self.pieces, self.error, self.steps.zero_temperature
        series = pieces.series.at[:, 0].add(error.height.min(1))
        pieces = pieces._replace(ends=moved(pieces.ends, error.u, error.m), series=series)
        # Steps that stand for pieces move as the nearest of their ends may.
        ends, steps = self.pieces.ends, self.steps
        nearest = jnp.abs(steps.u[:, None] - ends.u).argmin(1)
        relative = (error.u / (ends.u + 1e-300))[nearest]
        m = jnp.where(self.parts.any(), steps.m * relative[1:], error.m)
        return self._replace(steps=moved(steps, steps.u * relative, m), pieces=pieces)


@stage(heavy=False)
def finest(state: State, rough: Array | np.bool_) -> tuple[Steps, Stretches]:
    """The steps that a state's functions come from; or if `rough`, a measure of their error."""
    state = select(jnp.asarray(rough), state.displaced(), state)
    pieces, frozen = state.pieces, state.steps.is_frozen
    size = max(most_cells(state.steps) + _SPARE, state.steps.m.size)
    cells = (size - _SPARE) // (4 * jnp.maximum(pieces.used.sum(), 1)) * (2 - rough)
    ends = pieces.ends._replace(eta=pieces.ends.eta + pieces.uncovered())
    sampled, firsts = pieces._replace(ends=ends).sampled(cells, size, for_means=True)
    own = firsts[pieces.fills] + pieces.singular, firsts[pieces.fills + 1]
    first, last = stretch(state.parts)
    order = jnp.argsort(last <= first, stable=True)
    first, last = select(state.solved, own, (first[order] - frozen, last[order] - frozen))
    first = jnp.where(pieces.used, first, np.full(MAX_PIECES, size))
    steps = select(state.solved, sampled, state.steps.thawed().padded(size))
    return steps, Stretches(first, last, *pieces.span(), 1 + state.solved)
