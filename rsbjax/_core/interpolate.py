"""Curves through knots, of which only the first few may be in use."""

import jax.numpy as jnp
from jax import Array

from rsbjax._core.control import take


def broken_line(x: Array, knots: Array, values: Array) -> Array:
    """`jnp.interp` without its search loop, which on short tables costs more than comparing all."""
    left = jnp.clip((x[..., None] >= knots).sum(-1, dtype=jnp.int32) - 1, 0, knots.size - 2)
    start, run = take(knots, left), take(jnp.diff(knots), left)
    share = jnp.clip((x - start) / jnp.where(run > 0, run, jnp.inf), 0, 1)
    return take(values, left) + share * take(jnp.diff(values), left)


def interpolate(x: Array, knots: Array, values: Array, count: Array, slope: float) -> Array:
    """The broken line through the first `count` rising knots, continued straight at both ends.

    A single knot gives the line of this `slope`.
    """
    beyond = (x[..., None] >= knots) & (jnp.arange(knots.size) < count)
    left = jnp.clip(beyond.sum(-1) - 1, 0, jnp.maximum(count - 2, 0))
    right = jnp.minimum(left + 1, knots.size - 1)
    run = jnp.where(count > 1, knots[right] - knots[left], 0.0)
    rise = (values[right] - values[left]) / jnp.where(run > 0, run, 1.0)
    return values[left] + jnp.where(run > 0, rise, slope) * (x - knots[left])


def monotone_cubic(x: Array, knots: Array, values: Array, count: Array, slope: float) -> Array:
    """`interpolate` with a continuous slope, which keeps monotone values monotone."""
    if knots.size == 1:
        return interpolate(x, knots, values, count, slope)
    cell, run = jnp.arange(knots.size - 1), jnp.diff(knots)
    run = jnp.where((cell < count - 1) & (run > 0), run, 1.0)
    chords = jnp.where(cell < count - 1, jnp.diff(values) / run, slope)
    node, final = jnp.arange(knots.size), jnp.maximum(count - 2, 0)
    # The slope of the parabola through three knots, within Fritsch and Carlson's bounds.
    before = jnp.clip(node - 1, 0, jnp.maximum(final - 1, 0))
    after = jnp.minimum(before + 1, final)
    place = knots - knots[before] - run[before] / 2
    slopes = chords[before] + (chords[after] - chords[before]) * 2 * place / (
        run[before] + run[after]
    )
    sides = jnp.stack([chords[jnp.clip(node - shift, 0, final)] for shift in (0, 1)])
    slopes = jnp.clip(slopes, 3 * jnp.minimum(sides.max(0), 0), 3 * jnp.maximum(sides.min(0), 0))

    left = jnp.clip(((x[..., None] >= knots) & (node < count)).sum(-1) - 1, 0, final)
    right = jnp.minimum(left + 1, count - 1)
    t = (x - knots[left]) / run[left]
    first, second = slopes[left] - chords[left], slopes[right] - chords[left]
    bend = jnp.select(
        [t < 0, t > 1], [t * first, (t - 1) * second], t * (1 - t) * (first - t * (first + second))
    )
    return values[left] + run[left] * (t * chords[left] + bend)
