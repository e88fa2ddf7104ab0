"""Checks of users' input that raise for known values, and yield a flag for traced ones."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from rsbjax._core.control import is_concrete
from rsbjax._core.snapshots import snapshot, written_in_jax


class Check(NamedTuple):
    """A condition on input, and the sentence that explains its failure."""

    holds: Array
    sentence: str
    """`{}` stands for the first offending element of `value`."""
    value: Array | None = None


def must_be_finite(name: str, value: Array) -> Check:
    """The condition that no element is infinite or NaN."""
    return Check(jnp.isfinite(value), f"{name} must be finite, not {{}}.", value)


def must_not_be_negative(name: str, value: Array) -> Check:
    """The condition that every element is finite and 0 or more."""
    sentence = f"{name} must be finite and not negative, not {{}}."
    return Check(jnp.isfinite(value) & (value >= 0), sentence, value)


def must_be_positive(name: str, value: Array) -> Check:
    """The condition that every element is finite and above 0."""
    sentence = f"{name} must be positive and finite, not {{}}."
    return Check(jnp.isfinite(value) & (value > 0), sentence, value)


def enforce(checks: Sequence[Check]) -> None:
    """Raise `ValueError` for the first check that is known to fail."""
    for holds, sentence, value in checks:
        if is_concrete((holds, value)) and not np.all(holds):
            offender = None if value is None else np.asarray(value)[~np.asarray(holds)].flat[0]
            raise ValueError(sentence.format(offender))


def all_hold(checks: Sequence[Check]) -> Array:
    """Whether every check passes."""
    return jnp.stack([jnp.all(check.holds) for check in checks]).all()


def everywhere(checks: Sequence[Check]) -> Array:
    """Whether every check passes, for each element of their broadcast values."""
    return jnp.stack(jnp.broadcast_arrays(*(check.holds for check in checks))).all(0)


def require_float64() -> None:
    """Refuse to compute in single precision."""
    if not jax.enable_x64.value:
        raise ValueError(
            "rsbjax needs float64, which has been switched off: "
            'call jax.config.update("jax_enable_x64", True).'
        )


def real(name: str, value: Any) -> Array:
    """`value` as a float64 array."""
    require_float64()
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be real, not {value!r}.") from None
    if jnp.iscomplexobj(array):
        raise ValueError(f"{name} must be real, not complex.")
    return jnp.asarray(array, jnp.float64)


def optional(name: str, value: Any) -> Array | None:
    """`real`, or None for a plain 0, so that a term which is absent costs nothing."""
    absent = value is None or isinstance(value, numbers.Real) and value == 0
    return None if absent else real(name, value)


def setting(name: str, value: Any) -> Any:
    """A setting as a Python number, if it is given as an array without axes."""
    if not is_concrete(value):
        raise ValueError(f"{name} is a setting, so jit, vmap and grad cannot trace it.")
    return value.item() if getattr(value, "shape", None) == () else value


def whole(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an integer in a range."""
    value = setting(name, value)
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def single_numbers(parameters: Mapping[str, object]) -> None:
    """Raise if one of these is a batch."""
    for name, value in parameters.items():
        if eqx.is_array(value) and jnp.ndim(value):  # type: ignore[arg-type]
            raise ValueError(f"{name} must be a single number: use jax.vmap for several.")


def with_array_leaves(tree: Any) -> Any:
    """`tree` with its floats as float64 arrays, so that a new value is not a new program."""

    def convert(leaf: Any) -> Any:
        inexact = isinstance(leaf, float) or eqx.is_inexact_array(leaf)
        return jnp.asarray(leaf, jnp.float64) if inexact else leaf

    return jax.tree.map(convert, tree)


def one_number(name: str, function: Callable[..., Any], *arguments: Array) -> Array:
    """The value of a user's function, as a float without axes."""
    with written_in_jax(name):
        value = jnp.asarray(function(*arguments), float)
    if value.size != 1:
        raise ValueError(f"{name} must return one number, not shape {value.shape}.")
    return value.reshape(())


def as_pytree(name: str, function: Callable[..., Any], *shapes: tuple) -> Callable[..., Any]:
    """A user's function of arrays of these shapes as it is now, with its parameters as leaves.

    Those are the leaves of a pytree, and the traced values that it closes over.
    """
    require_float64()
    return snapshot(name, with_array_leaves(function), *map(np.zeros, shapes))


def live(name: str, function: Callable[..., Any], *shapes: tuple) -> Callable[..., Any]:
    """The same, for an object that keeps the function: it follows later changes of its globals."""
    if not jax.tree_util.all_leaves([function]):
        return with_array_leaves(function)
    fixed = as_pytree(name, function, *shapes)
    return Partial(function) if is_concrete(fixed) else fixed
