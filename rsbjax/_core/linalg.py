"""Small matrices, of which only some rows and columns may be in use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from threadpoolctl import ThreadpoolController

from rsbjax._core.control import batch_max, take

_SIZES = (10, 20, 36, 64)


def _in_turn(function: Callable[[Array], Any], matrix: Array) -> Any:
    """A function of LAPACK's, taken one matrix at a time under `vmap` on a CPU.

    There JAX hands a batch to the thread pool that is running the program, and waits. With as many
    programs running as the pool has threads, it waits for ever.
    """
    in_turn = jax.custom_batching.sequential_vmap(function)
    return lax.platform_dependent(matrix, cpu=in_turn, default=function)


def _eigh(matrix: Array) -> tuple[Array, Array]:
    return _in_turn(lambda matrix: tuple(jnp.linalg.eigh(matrix)), matrix)


def inverse(matrix: Array) -> Array:
    """That of a constant."""
    return _in_turn(lambda matrix: jnp.linalg.inv(matrix), matrix)


def packing(used: Array, length: int) -> tuple[Array, Array]:
    """The index at each of `length` places if the `used` come first, and each index's place."""
    place = jnp.where(used, jnp.cumsum(used), used.sum() + jnp.cumsum(~used)) - 1
    indices = np.arange(used.size)[:, None]
    return jnp.where(place[:, None] == np.arange(length), indices, 0).sum(0), place


def eigh(matrix: Array) -> tuple[Array, Array]:
    """A constant's eigenvalues, unsorted, and eigenvectors; rows that are diagonal cost nothing."""
    used = ((matrix != 0) & ~np.eye(len(matrix), dtype=bool)).any(1)
    source, place = packing(used, used.size)
    packed = take(matrix, (source[:, None], source))

    def leading(size: int, packed: Array) -> tuple[Array, Array]:
        values, vectors = _eigh(packed[:size, :size])
        return tuple(jnp.pad(a, (0, used.size - size)) for a in (values, vectors))  # type: ignore[return-value]

    sizes = np.array([*(size for size in _SIZES if size < used.size), used.size])
    choice = batch_max((used.sum() > sizes).sum())
    values, vectors = lax.switch(choice, [partial(leading, size) for size in sizes], packed)
    rest = np.arange(used.size) >= take(jnp.asarray(sizes), choice)
    return jnp.where(rest, jnp.diag(packed), values), take(vectors + jnp.diag(1.0 * rest), place)


def pseudo_inverse(matrix: Array, least: Array | float) -> Array:
    """The inverse of a symmetric constant, which fades out for eigenvalues below `least`."""
    finite = jnp.isfinite(matrix).all()
    values, axes = eigh(jnp.where(finite, matrix, 0.0))
    return jnp.where(finite, axes * (values / (values**2 + least**2)) @ axes.T, jnp.nan)


@cache
def _lapack() -> ThreadpoolController:
    """Have JAX load LAPACK, which it does on lowering a call, and not on loading a program."""
    jax.jit(lax.linalg.cholesky).lower(np.eye(1))
    return ThreadpoolController().select(user_api="blas")


class _Serial:
    """LAPACK's threads wait for each other, which is far slower if a core is busy."""

    def __init__(self) -> None:
        self.lock, self.users, self.limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                self.limit.enter_context(_lapack().limit(limits=1))
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limit.close()


serial_lapack = _Serial()
"""A context in which LAPACK is loaded and keeps to one thread; it may be entered by several."""
