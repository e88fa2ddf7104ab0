"""Derivatives by central differences, for results that JAX cannot differentiate.

They are computed only while a result is being differentiated, and only by what moves.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from rsbjax._core.autodiff import undefined_where, without_derivative
from rsbjax._core.control import is_concrete, stop_gradient
from rsbjax._core.loops import perhaps, repeat


def moving(tangents: list) -> tuple[np.ndarray, Array]:
    """The numbers whose tangents are not known to vanish, and those tangents."""
    live = [not isinstance(tangent, SymbolicZero) for tangent in tangents]
    sizes = [int(np.prod(tangent.shape)) for tangent in tangents]
    own = [jnp.ravel(tangent) for tangent, used in zip(tangents, live, strict=True) if used]
    return np.flatnonzero(np.repeat(live, sizes)), jnp.concatenate([jnp.zeros(0), *own])


def central(
    function: Callable[[Array, Array, Any], tuple[Array, Any]],
    steps: Array,
    shape: tuple[int, ...],
    carry: Any = None,
) -> Array:
    """A derivative for each of `steps`, along a last axis; NaN for a step that is.

    `function(direction, step, carry)` gives the value after that signed step, and a new carry.
    """

    def visit(state: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        direction = state[0] // 2
        step = steps[direction] * (1 - 2 * (state[0] % 2))

        def add(state: tuple[Array, Any]) -> tuple[Array, Any]:
            value, carry = function(direction, step, state[1])
            return state[0].at[..., direction].add(value / (2 * step)), carry

        return state[0] + 1, *perhaps(jnp.isfinite(step), add, state[1:])

    start = jnp.zeros((), int), jnp.zeros((*shape, steps.size)), carry
    return repeat(lambda state: state[0] == 2 * steps.size, visit, start)[1] + 0 * steps


def applied(slopes: Array, change: Array) -> Array:
    """`slopes @ change`, where a direction without a derivative spoils no other."""
    broken = ~jnp.isfinite(stop_gradient(slopes)).reshape(-1, change.size).all(0)
    return jnp.where(broken, 1.0, slopes) @ undefined_where(broken, change)


def _with_rule(value: Array, variables: Any, constants: Any, tangent: Callable) -> Array:
    leaves = jax.tree.leaves(eqx.filter(variables, eqx.is_inexact_array))
    if is_concrete(leaves):
        return value
    arrays, rest = eqx.partition((value, variables, constants), eqx.is_array)

    @jax.custom_jvp
    def zero(leaves: list[Array], arrays: Any) -> Array:
        return jnp.zeros_like(arrays[0])

    def zero_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        # Outside jit, a number that is being differentiated comes back as Python's own.
        given = jax.tree.map(
            lambda a: jnp.asarray(a) if isinstance(a, float) else a, stop_gradient(primals[1])
        )
        value, variables, constants = eqx.combine(given, rest)

        def usable(slopes: Array) -> Array:
            finite = jnp.isfinite(value).reshape(value.shape + (1,) * (slopes.ndim - value.ndim))
            return without_derivative(jnp.where(finite, slopes, 0.0), primals[0])

        return zero(*primals), tangent(variables, constants, tangents[0], usable)

    zero.defjvp(zero_jvp, symbolic_zeros=True)
    return value + zero(leaves, stop_gradient(arrays))


def with_slopes(
    value: Array, variables: Any, constants: Any, slopes: Callable[[Any, Any, np.ndarray], Array]
) -> Array:
    """`value`, with a first derivative by the floating-point numbers of the pytree `variables`.

    `slopes(variables, constants, along)` gives it for the numbers with the indices `along`.
    """

    def tangent(variables: Any, constants: Any, tangents: list, usable: Callable) -> Array:
        along, change = moving(tangents)
        if not along.size:
            return jnp.zeros(value.shape)
        return applied(usable(slopes(variables, constants, along)), change)

    return _with_rule(value, variables, constants, tangent)


def by_points(
    value: Array, points: Array, constants: Any, function: Callable[[Array, Any], Array]
) -> Array:
    """`value`, which is `function(points, constants)` element by element, with a derivative."""

    def tangent(points: Array, constants: Any, tangents: list, usable: Callable) -> Array:
        if isinstance(tangents[0], SymbolicZero):
            return jnp.zeros(value.shape)
        steps = jnp.full(1, 1e-5)
        slopes = central(
            lambda _, h, __: (function(points + h, constants), None), steps, value.shape
        )
        return usable(slopes[..., 0]) * tangents[0]

    return _with_rule(value, points, constants, tangent)
