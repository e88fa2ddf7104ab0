"""Roots of monotone functions and minima, inside `jit` and `vmap`."""

from collections.abc import Callable
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ROUNDS = 200


def bracketed(function: Callable[[Array], Array], low: Array, high: Array, start: Array) -> Array:
    """Where each element of a rising function vanishes: Newton's method, kept in a bracket.

    The result is a constant. Without a root it is an end of the bracket.
    """

    def body(state: tuple) -> tuple:
        x, low, high, before, rounds = state
        value, slope = jax.jvp(function, (x,), (jnp.ones_like(x),))
        low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
        step = -value / slope
        good = (x + step >= low) & (x + step <= high) & (jnp.abs(step) <= 0.7 * before + 1e-11)
        step = jnp.where(good, step, (low + high) / 2 - x)
        return x + step, low, high, jnp.abs(step), rounds + 1

    def going(state: tuple) -> Array:
        return (state[3] > 1e-13 * (1 + jnp.abs(state[0]))).any() & (state[4] < _ROUNDS)

    start, low, high = jnp.broadcast_arrays(*lax.stop_gradient((start, low, high)))
    return lax.while_loop(going, body, (start, low, high, high - low + 1, 0))[0]


def least(function: Callable[[Array], Array], bounds: np.ndarray) -> Array:
    """The constant point within `bounds[2, axis]` at which a smooth function is least."""
    offsets = np.array(list(product(np.linspace(-1, 1, 9), repeat=bounds.shape[1])))

    def zoom(level: Array, centre: Array) -> Array:
        points = jnp.clip(centre + offsets * np.ptp(bounds, axis=0) / 2 * 0.3**level, *bounds)
        return points[jnp.nanargmin(jax.vmap(function)(points))]

    return lax.stop_gradient(lax.fori_loop(0, 16, zoom, jnp.asarray(bounds.mean(0))))


def root(function: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The same for one number, with derivatives by whatever the function closes over."""
    low, high = lax.stop_gradient((low, high))
    return lax.custom_root(
        function,
        (low + high) / 2,
        lambda function, start: bracketed(function, low, high, start),
        lambda linear, y: y / linear(jnp.ones_like(y)),
    )
