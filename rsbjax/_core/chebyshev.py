"""Chebyshev series on 0 <= t <= 1, of which only the first `n` terms may be in use."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def places(index: Array | np.ndarray, n: Array | int) -> Array:
    """The edges of n cells that crowd towards both ends; half-integers give their middles."""
    return (1 - jnp.cos(np.pi * jnp.minimum(index, n) / n)) / 2


def evaluate(series: Array, t: Array) -> Array:
    """By Clenshaw's recurrence. `series[..., term]` broadcasts against `t`."""
    x = 1 - 2 * t

    def body(sums: tuple[Array, Array], term: Array) -> tuple[tuple[Array, Array], None]:
        return (term + 2 * x * sums[0] - sums[1], sums[0]), None

    zero = jnp.zeros(jnp.broadcast_shapes(series.shape[:-1], x.shape))
    (first, second), _ = lax.scan(body, (zero, zero), jnp.moveaxis(series, -1, 0), reverse=True)
    return first - x * second


def through_edges(values: Array, n: Array | int) -> Array:
    """The series through `values[..., edge]` at the edges of n cells."""
    index = np.arange(values.shape[-1])
    weights = jnp.where(index <= n, jnp.where((index == 0) | (index == n), 0.5, 1.0), 0.0)
    cosines = jnp.cos(np.pi * (np.outer(index, index) % (2 * n)) / n)
    return jnp.where(weights > 0, weights * values, 0.0) @ cosines * weights * 2 / n


def of_means(means: Array, n: Array) -> Array:
    """Nearly the series whose means over n cells are `means[..., cell]`."""
    index = np.arange(means.shape[-1])
    cosines = jnp.cos(np.pi * np.outer(index + 0.5, index) / n)
    weights = jnp.where(index < n, (1 + (index > 0)) / n / jnp.sinc(index / (2 * n)), 0.0)
    return jnp.where(index < n, means, 0.0) @ cosines * weights
