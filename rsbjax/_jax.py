"""Small JAX helpers that every layer shares."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

Tree = TypeVar("Tree")


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` for two pytrees of one structure."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


@jax.custom_batching.custom_vmap
def batch_max(count: Array) -> Array:
    """The identity, except under `vmap`, where every member gets the batch's largest value.

    A branch on the result stays a real branch in a batch, so work that no member needs is skipped.
    """
    return count


@batch_max.def_vmap
def _batch_max_rule(size: int, batched: list[bool], count: Array) -> tuple[Array, bool]:
    return batch_max(count.max(axis=0) if batched[0] else count), False


def when(condition: Array, action: Callable[[Tree], Tree], state: Tree) -> Tree:
    """`action(state)` if `condition` holds, else `state`; free if it fails for a whole batch."""
    return lax.cond(
        batch_max(condition), lambda s: select(condition, action(s), s), lambda s: s, state
    )


def frozen(tree: Tree) -> Tree:
    """`lax.stop_gradient` for a pytree whose leaves need not all be arrays."""
    arrays, rest = eqx.partition(tree, eqx.is_array)
    return eqx.combine(lax.stop_gradient(arrays), rest)


def is_concrete(tree: Any) -> bool:
    """Whether every leaf has a value now, as opposed to being traced by `jit`, `vmap` or `grad`."""
    try:
        for leaf in jax.tree.leaves(tree):
            if isinstance(leaf, Array):
                leaf.__array__()
    except jax.errors.TracerArrayConversionError:
        return False
    return True


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _remainder(order: int, x: Array) -> Array:
    return jnp.full_like(x, jnp.nan if order < 0 else 0.0)


@_remainder.defjvp
def _remainder_jvp(order: int, x: tuple[Array], dx: tuple[Array]) -> tuple[Array, Array]:
    return _remainder(order, x[0]), _remainder(order - 1, x[0]) * dx[0]


def displacement(x: Array) -> Array:
    """Zero, with the derivative of `x`: the variable of a second-order Taylor expansion about `x`.

    Such an expansion has exact first and second derivatives. A third would be wrong, so it is NaN.
    """
    return x - lax.stop_gradient(x) + _remainder(2, x)


def expm1_over_x(x: Array) -> Array:
    """(exp(x) - 1) / x, with accurate derivatives at and near zero."""
    near = jnp.abs(x) < 1e-3
    safe = jnp.where(near, 1.0, x)
    series = 1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720))))
    return jnp.where(near, series, jnp.expm1(safe) / safe)


def log1p_over_x(x: Array) -> Array:
    """log(1 + x) / x, with accurate derivatives at and near zero."""
    near = jnp.abs(x) < 1e-3
    safe = jnp.where(near, 1.0, x)
    series = 1 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x / 6))))
    return jnp.where(near, series, jnp.log1p(safe) / safe)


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
