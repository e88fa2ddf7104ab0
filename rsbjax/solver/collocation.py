"""The equations of an order parameter with smooth pieces.

The gradient by m(q) is F / 2, which vanishes at each atom and all along each piece. That equation
is of the first kind, so the maximum is very flat. Its derivative is the replicon, whose change
across a cell is nearly proportional to the error of m in that cell alone. So the gradient is
differentiated twice, and divided by that factor. F = 0 at their places fixes the atoms and the
ends of the pieces, and the gradient itself the plateaus and the scalars.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core import chebyshev
from rsbjax._core.stages import stage
from rsbjax.ansatz import chart
from rsbjax.order.pieces import MAX_PIECES, TAIL, Pieces
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver import objective

NODES = 8
"""The most atoms and ends of pieces."""


# With fewer points on the grid, thin steps are unstable.
_POINTS = 128


def room(cells: int) -> int:
    """The steps that the arrays hold, for one piece of this many cells."""
    return 2 * cells + 2 * TAIL + NODES + 1


class Family(NamedTuple):
    """Order parameters of one form. A point lists the chart of their ends, then each series."""

    like: Pieces
    frame: chart.Frame
    sizes: Array
    """The unit of each series."""
    free: Array
    """Whether each coordinate of the ends is solved for."""

    @property
    def most(self) -> int:
        """The cells of a piece, at most."""
        return self.like.series.shape[1] - 1

    def at(self, point: Array) -> Pieces:
        coordinates, series = point[: self.free.size], point[self.free.size :]
        ends = chart.steps_at(coordinates, self.frame)
        # Where a symmetry holds the lowest overlap, it is at q = 0.
        origin = ~self.free[1] & (jnp.arange(ends.u.size) == ends.count - 1)
        series = self.sizes[:, None] * series.reshape(MAX_PIECES, -1)
        ends = ends._replace(u=jnp.where(origin, 1.0, ends.u))
        pieces = self.like._replace(ends=ends, series=series)
        # The coordinate of eta includes the power law, since eta itself may vanish.
        eta = ends.eta - pieces.tail() + pieces.uncovered()
        return pieces._replace(ends=ends._replace(eta=eta))

    def sample(self, point: Array, cells: Array) -> "Sample":
        pieces = self.at(point)
        return Sample(pieces, *pieces.sampled(cells, room(self.most)), cells)


class Sample(NamedTuple):
    """Pieces as steps. At T = 0 their eta includes what the steps leave out of the power law."""

    pieces: Pieces
    steps: Steps
    firsts: Array
    """The node of `steps` for each node of the ends."""
    cells: Array

    def edges(self) -> tuple[Array, Array]:
        """The node and the t of each cell's edges, as `[edge, piece]`."""
        pieces, index = self.pieces, np.arange(self.pieces.series.shape[1])[:, None]
        last = self.firsts[pieces.fills + 1] * pieces.used
        nodes = jnp.maximum(last - 2 * jnp.maximum(self.cells - index, 0), 0)
        return nodes, pieces.edges(self.cells)


class Reading(NamedTuple):
    """All that the equations take from the model."""

    at: objective.Evaluation
    """With the gradient by each m, by eta, by the scalars and by the self-overlap."""
    slopes: Array
    """The replicon's slope at each node, as coefficients of 1 and of m."""
    numbers: Array
    """The observables."""


@stage(heavy=True)
def read(model: AbstractModel, steps: Steps, tail: Array, resolution: Resolution) -> Reading:
    """Solve both PDEs, in the model's own unit of energy. `tail` is `Pieces.uncovered`."""
    model, size = model.reduced()[0], steps.m.size
    index, cold = np.arange(size + 1), steps.zero_temperature

    def varied(shift: Array) -> Steps:
        m, eta, scalars, rise = shift[:size], shift[size], shift[size + 1 : -1], shift[-1]
        moved = steps._replace(m=steps.m + m, eta=steps.eta + eta, scalars=steps.scalars + scalars)
        if not model.varies_norm:
            return moved
        # The overlaps stay where they are, so that the errors of the pieces stay out of it. But at
        # T = 0 they grow with a free self-overlap, or the huge m near q = 1 would magnify those.
        stays = ~cold | ~model.domain().free & (index > 2 * TAIL * (tail > 0))
        u = steps.u + rise * (1 - steps.u) * stays
        eta = moved.eta + rise * jnp.where(cold, -steps.eta, (1 - steps.u[0]) / (steps.T + cold))
        return moved._replace(u=u, eta=eta, norm=steps.norm * (1 + rise))

    points = max(resolution.points, _POINTS)
    resolution = resolution._replace(points=points, objective_only=True, thin_steps=True)
    origin = jnp.zeros(size + 2 + steps.scalars.size)
    at, local = objective.evaluate(model, varied, origin, resolution)
    slopes = jax.vmap(lambda node: local.growth(node, False)[0, :2])(index)
    # At a fixed m, the entropy depends on the top overlap alone, and has the smaller error.
    response = at.response.at[0].add(-(~cold * steps.m) @ at.gradient[:size])
    numbers = model.observables(steps._replace(eta=steps.eta - tail), at.value, response)
    return Reading(at, slopes, numbers.vector())


def residual(family: Family, sample: Sample, reading: Reading) -> Array:
    """One equation for each coordinate. That of a series is about its distance from the root."""
    (pieces, steps, firsts, cells), forces = sample, reading.at.forces
    by_m, by_eta, by_scalars = jnp.split(reading.at.gradient, steps.m.size + np.arange(2))
    upwards = firsts[jnp.maximum(pieces.ends.count - 1 - np.arange(NODES), 0)]
    ends = [by_eta, forces.saddle_residual[upwards], by_m[upwards[1:]], by_scalars]
    nodes, t = sample.edges()
    stiffness = reading.slopes[nodes, 1] * pieces.envelope(t) * (steps.u[nodes] > 0)
    weights = jnp.diff(steps.u[nodes], axis=0) * (stiffness[1:] + stiffness[:-1]) / 2
    excess = -jnp.diff(forces.replicon[nodes], axis=0) / weights / family.sizes
    series = chebyshev.of_means(jnp.pad(excess.T, ((0, 0), (0, 1))), cells)
    series = jnp.where(pieces.used[:, None], series, 0.0)
    return jnp.append(jnp.where(family.free, jnp.concatenate(ends), 0.0), series)


def local_series(sample: Sample, reading: Reading) -> Array:
    """The value of each series at each edge, from the m at which the replicon is level there.

    It has smaller and smoother errors than the series itself, above all at the ends.
    """
    nodes, t = sample.edges()
    m = -reading.slopes[nodes, 0] / reading.slopes[nodes, 1]
    inside = sample.pieces.used & (np.arange(len(t))[:, None] <= sample.cells)
    return jnp.where(inside, m / sample.pieces.envelope(t), 0.0).T
