"""One exact step of the PPDE as a matrix: the Green function from one grid to the next."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from rsbjax.parisi.features import Features
from rsbjax.parisi.grid import Grid, differences, stencils
from rsbjax.parisi.quadrature import find_peaks, grid_terms, make_rule

SAVED = "kernel"
"""The checkpoint name of the small arrays from which a reverse pass rebuilds the matrices."""


class Kernel(NamedTuple):
    """The tilted Gaussian around each target y, as weights on the source grid."""

    log_norm: Array
    """The logarithm of the integral of Dz exp(-action(y + z sigma))."""
    mean: Array
    """Takes the mean of a tabulated function; its rows sum to one."""
    rate: Array
    """The same for the variance times the derivative of the Gaussian with respect to it."""
    acceleration: Array
    """The same for the squared variance times the second derivative."""


def make_kernel(
    grid: Grid, features: Features, action: Array, y: Array, variance: Array, nodes: int
) -> Kernel:
    """The kernel from `grid`, where `action` is tabulated, to the points `y`; a constant."""
    pull = variance * differences(grid.y, action)[0]
    peaks = find_peaks(grid.y, pull, features.position, y, variance)
    local = stencils(grid.y, peaks.cell)
    known = action[local.members]
    level = known[..., known.shape[-1] // 2, None]

    def interpolate(basis: Array) -> Array:
        return (basis * (known - level)[..., None, :]).sum(-1)

    rule = make_rule(
        lambda z: interpolate(local.basis(z)),
        *(peaks, y, variance, features.position, features.width, nodes),
    )
    found = peaks.found[..., None]
    points = y[:, None, None] + jnp.sqrt(variance) * rule.offset
    basis = local.basis(jnp.where(found, points, peaks.position[..., None]))
    peak_logs = rule.log_weight - level - interpolate(basis)

    def hermite(offset: Array) -> tuple[Array, Array, Array]:
        square = offset**2
        return jnp.ones_like(square), (square - 1) / 2, (square * (square - 6) + 3) / 4

    lower, upper, index = checkpoint_name((rule.lower, rule.upper, local.members), SAVED)
    offset, grid_logs = grid_terms(lower, upper, grid, action, y, variance)
    top = checkpoint_name(jnp.maximum(peak_logs.max((1, 2)), grid_logs.max(1)), SAVED)
    on_peaks, on_grid = jnp.exp(peak_logs - top[:, None, None]), jnp.exp(grid_logs - top[:, None])
    total = checkpoint_name(on_peaks.sum((1, 2)) + on_grid.sum(1), SAVED)

    rows = jnp.arange(y.size)[:, None, None]
    matrices = []
    for at_peaks, at_grid in zip(hermite(rule.offset), hermite(offset), strict=True):
        spread = ((on_peaks * at_peaks)[..., None] * basis).sum(-2) / total[:, None, None]
        dense = on_grid * at_grid / total[:, None]
        matrices.append(dense.at[rows, index].add(checkpoint_name(spread, SAVED)))
    return Kernel(top + jnp.log(total), *matrices)
