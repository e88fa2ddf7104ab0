"""One quadrature rule for the integral of Dz exp(-action(y + z sigma)), at any tilt.

The integrand has a few peaks, which may lie hundreds of sigma from y and from each other. Where
the grid resolves a peak, the trapezoid rule on the grid itself converges exponentially and sees
every kink. Where a peak is narrower than the grid's cells, the action is smooth on the peak's own
scale, and a few Gauss-Hermite nodes centred on it replace the grid points under it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax.parisi.grid import Grid

# The widest cell, in widths of a peak, on which the trapezoid rule is kept.
_COARSEST = 0.75
# Half the range of grid points that a Gauss-Hermite peak replaces, in its own widths.
_FOOTPRINT = 9.0
# Cells shorter than this straddle a breakpoint; they hold no smooth peak.
_SHORTEST = 1e-10
_NOTHING = -1e300


class Peaks(NamedTuple):
    """Peaks narrower than the grid: at most one for each target and each stretch of the grid."""

    found: Array
    cell: Array
    position: Array
    length: Array


class Rule(NamedTuple):
    """Gauss-Hermite nodes for each target and peak, and the ranges of the grid they replace."""

    offset: Array
    """Nodes, as (node - y) / sigma."""
    log_weight: Array
    """Their weights, the Gaussian included."""
    lower: Array
    upper: Array


def find_peaks(z: Array, pull: Array, dividers: Array, y: Array, variance: Array) -> Peaks:
    """Solve z + pull(z) = y, where pull = variance * action', between each pair of `dividers`."""
    image, length = z + pull, jnp.diff(z)
    rise = jnp.diff(image)
    narrow = (length * rise > _COARSEST**2 * variance) & (length > _SHORTEST)
    stretch = (z[:-1, None] >= dividers).sum(1)
    member = narrow & (stretch == np.arange(dividers.size + 1)[:, None])
    tops = lax.cummax(jnp.where(member, image[1:], -jnp.inf), axis=1)
    cell = jax.vmap(lambda top: jnp.searchsorted(top, y, side="right"), out_axes=1)(tops)
    found = cell < length.size
    cell = jnp.minimum(cell, length.size - 1)
    fraction = (y[:, None] - image[cell]) / jnp.where(narrow, rise, 1.0)[cell]
    position = z[cell] + length[cell] * jnp.clip(fraction, 0, 1)
    return Peaks(found & (fraction >= 0), cell, position, length[cell])


def make_rule(
    action: Callable[[Array], Array],
    peaks: Peaks,
    y: Array,
    variance: Array,
    centres: Array,
    widths: Array,
    nodes: int,
) -> Rule:
    """Centre and scale Gauss-Hermite nodes on each peak; `centres` and `widths` list the kinks."""
    sigma, probe, y = jnp.sqrt(variance), 0.03 * peaks.length, y[:, None]
    values = action(peaks.position[..., None] + probe[..., None] * np.array([-1, 0, 1]))
    pull = variance * (values[..., 2] - values[..., 0]) / (2 * probe)
    bend = variance * (values[..., 2] - 2 * values[..., 1] + values[..., 0]) / probe**2
    bend = jnp.maximum(bend, jnp.maximum(variance * (0.5 / peaks.length) ** 2, 1e-3) - 1)
    # One Newton step, arranged so that no digits are lost however small the variance is.
    guess = peaks.position - y
    shift = jnp.clip((bend * guess - pull) / (1 + bend), guess - peaks.length, guess + peaks.length)
    scale = lax.rsqrt(1 + bend)

    x, w = np.polynomial.hermite_e.hermegauss(nodes)
    offset = (shift / sigma)[..., None] + scale[..., None] * x
    log_weight = np.log(w / w.sum()) + jnp.log(scale)[..., None] + (x * x - offset**2) / 2

    # Beyond a sharp kink the integrand belongs to another peak.
    mode, width = y + shift, sigma * scale
    sharp = widths < width[..., None]
    below = jnp.where(sharp & (centres < mode[..., None]), centres, -jnp.inf).max(-1)
    above = jnp.where(sharp & (centres > mode[..., None]), centres, jnp.inf).min(-1)
    margin = _FOOTPRINT * width + 1e-12
    return Rule(
        jnp.where(peaks.found[..., None], offset, 0.0),
        jnp.where(peaks.found[..., None], log_weight, _NOTHING),
        jnp.where(peaks.found, jnp.maximum(mode - margin, below), jnp.inf),
        jnp.minimum(mode + margin, above),
    )


def grid_terms(
    lower: Array, upper: Array, grid: Grid, action: Array, y: Array, variance: Array
) -> tuple[Array, Array]:
    """Offsets and logarithms of the trapezoid rule's terms, for each target and grid point."""
    offset = (grid.y - y[:, None]) * lax.rsqrt(variance)
    logs = jnp.log(grid.weight * lax.rsqrt(2 * jnp.pi * variance)) - action - offset**2 / 2
    replaced = jnp.zeros(logs.shape, bool)
    for peak in range(lower.shape[1]):
        replaced |= (grid.y > lower[:, peak, None]) & (grid.y < upper[:, peak, None])
    return offset, jnp.where(replaced, _NOTHING, logs)
