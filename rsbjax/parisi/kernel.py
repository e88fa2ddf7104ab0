"""One exact step of the PPDE as a matrix: the Green function from one grid to the next."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from rsbjax.parisi.features import Features
from rsbjax.parisi.grid import Grid, differences, stencils
from rsbjax.parisi.quadrature import find_peaks, grid_terms, make_rule


def _hermite(order: int, offset: Array) -> Array:
    """variance^order times the Gaussian's derivative of that order by it, over the Gaussian."""
    square = offset**2
    return (jnp.ones_like(square), (square - 1) / 2, (square * (square - 6) + 3) / 4)[order]


class Kernel(NamedTuple):
    """The tilted Gaussian around each target y, in the few numbers that rebuild its matrices."""

    grid: Grid
    action: Array
    y: Array
    variance: Array
    lower: Array
    upper: Array
    """The ranges of the grid that narrow peaks replace."""
    first: Array
    bands: tuple[Array, ...]
    """The peaks' weights on the stencils that begin at `first`, for each order of `matrix`."""
    top: Array
    share: Array
    """The logarithm of each row's largest term, and its share of the row's sum."""

    @property
    def log_norm(self) -> Array:
        """The logarithm of the integral of Dz exp(-action(y + z sigma))."""
        return self.top - jnp.log(self.share)

    def _on_grid(self) -> tuple[Array, Array]:
        return grid_terms(self.lower, self.upper, self.grid, self.action, self.y, self.variance)

    def truncated(self, orders: int) -> "Kernel":
        """With only what the first `orders` matrices need."""
        return self._replace(bands=self.bands[:orders])

    def matrix(self, order: int = 0) -> Array:
        """Weights on the grid that take the mean of a tabulated function; each row sums to one.

        For `order` 1 or 2 the Gaussian is replaced by its derivative by the variance, times that
        power of the variance.
        """
        offset, logs = self._on_grid()
        dense = jnp.exp(logs - self.top[:, None]) * (_hermite(order, offset) * self.share[:, None])
        rows = jnp.broadcast_to(jnp.arange(self.y.size)[:, None], self.first.shape)
        return lax.scatter_add(
            *(dense, jnp.stack([rows, self.first], axis=-1), self.bands[order]),
            lax.ScatterDimensionNumbers((2,), (0,), (0, 1)),
            mode="promise_in_bounds",
        )


def make_kernel(
    grid: Grid, features: Features, action: Array, y: Array, variance: Array, nodes: int
) -> Kernel:
    """The kernel from `grid`, where `action` is tabulated, to the points `y`; a constant."""
    pull = variance * differences(grid.y, action)[0]
    peaks = find_peaks(grid.y, pull, features.position, y, variance)
    local = stencils(grid.y, peaks.cell)
    known = action[local.members]
    level = known[..., known.shape[-1] // 2, None]
    interpolate = partial(local.interpolate, known - level)
    rule = make_rule(interpolate, peaks, y, variance, features.position, features.width, nodes)
    points = y[:, None, None] + jnp.sqrt(variance) * rule.offset
    points = jnp.where(peaks.found[..., None], points, peaks.position[..., None])
    peak_logs = rule.log_weight - level - interpolate(points)

    grid_logs = grid_terms(rule.lower, rule.upper, grid, action, y, variance)[1]
    top = jnp.maximum(peak_logs.max((1, 2)), grid_logs.max(1))
    on_peaks = jnp.exp(peak_logs - top[:, None, None])
    share = 1 / (on_peaks.sum((1, 2)) + jnp.exp(grid_logs - top[:, None]).sum(1))
    on_peaks *= share[:, None, None]
    bands = tuple(local.spread(on_peaks * _hermite(n, rule.offset), points) for n in range(3))
    first = local.members[..., 0].astype(int)
    return Kernel(grid, action, y, variance, rule.lower, rule.upper, first, bands, top, share)
