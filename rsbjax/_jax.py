"""Small JAX helpers that every layer shares."""

import math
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


def scan_first(
    count: Array, body: Callable[[Tree, Any], tuple[Tree, Any]], carry: Tree, xs: Any, up: bool
) -> tuple[Tree, Any]:
    """`lax.scan` over the first `count` elements, in reverse if `up`; the rest cost nothing.

    Their outputs are zeros, or in a batch arbitrary. Reverse mode cannot differentiate it.
    """
    length, most = jax.tree.leaves(xs)[0].shape[0], batch_max(count)
    body = jax.jit(body)  # so that its shapes and the loop share one trace

    def element(index: Array | int) -> Any:
        return jax.tree.map(lambda a: lax.dynamic_index_in_dim(a, index, keepdims=False), xs)

    def iterate(done: Array, state: tuple[Tree, Any]) -> tuple[Tree, Any]:
        index = most - 1 - done if up else done
        carry, output = body(state[0], element(index))
        outputs = jax.tree.map(
            lambda stack, new: lax.dynamic_update_index_in_dim(stack, new, index, 0),
            *(state[1], output),
        )
        return select(index < count, carry, state[0]), outputs

    shapes = jax.eval_shape(lambda carry: body(carry, element(0))[1], carry)
    empty = jax.tree.map(lambda a: jnp.zeros((length, *a.shape), a.dtype), shapes)
    return lax.fori_loop(0, most, iterate, (carry, empty))


def blocks(values: Array, size: int) -> list[Array]:
    """Pieces of one size along the last axis, padded with copies; one program serves them all."""
    count = max(-(-values.shape[-1] // size), 1)
    room = [(0, 0)] * (values.ndim - 1) + [(0, count * size - values.shape[-1])]
    padded = jnp.pad(values, room, mode="edge" if values.size else "constant")
    return [padded[..., start : start + size] for start in range(0, count * size, size)]


def in_blocks(function: Callable[[Array], Array], points: Array, size: int, axis: int = 0) -> Array:
    """A value for each of `points`, which fill the axes from `axis` on, `size` at a time."""
    shape = points.shape[axis:]
    flat = points.reshape(*points.shape[:axis], math.prod(shape))
    found = jnp.concatenate([function(block) for block in blocks(flat, size)])
    return found[: flat.shape[-1]].reshape(shape)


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


def undefined_where(mask: Array, tangent: Array, zero: Array | float = 0.0) -> Array:
    """For derivative rules: `tangent`, but NaN where `mask` holds and it is not zero.

    A product with NaN would spoil the derivatives that do exist. This counts as a linear map and as
    its own transpose, so it serves forward and reverse mode alike. If `zero` has a NaN derivative,
    so has the result, again only where it is in use.
    """
    return lax.custom_linear_solve(
        lambda x: x + jnp.where(x != 0, zero, 0.0),
        tangent,
        lambda _, b: jnp.where(mask & (b != 0), jnp.nan, b),
        symmetric=True,
    )


@jax.custom_jvp
def _opaque(leaf: Array) -> Array:
    return jnp.zeros(())


@_opaque.defjvp
def _opaque_jvp(leaf: tuple[Array], tangent: tuple[Array]) -> tuple[Array, Array]:
    yes = jnp.array(True)
    return _opaque(*leaf), undefined_where(yes, tangent[0]).sum()


def without_derivative(results: Tree, inputs: Any) -> Tree:
    """`results`, computed from `frozen(inputs)`, with NaN and not zero as their derivative."""
    traced = [a for a in jax.tree.leaves(inputs) if eqx.is_inexact_array(a) and not is_concrete(a)]
    if not traced:
        return results
    zero = sum(_opaque(leaf) for leaf in traced)
    return jax.tree.map(lambda a: a + zero if eqx.is_inexact_array(a) else a, results)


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


def monotone_cubic(x: Array, knots: Array, values: Array, count: Array, slope: float) -> Array:
    """`interpolate` with a continuous slope, which keeps monotone values monotone."""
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
