"""Stages: functions of pytrees that are compiled one by one, and can be kept on disk."""

import threading
import uuid
from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from itertools import repeat
from typing import Any, NamedTuple, ParamSpec, TypeVar

import equinox as eqx
import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import take_current_trace

from rsbjax import _programs
from rsbjax._jax import is_concrete
from rsbjax._linalg import serial_lapack

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_ARRAY = Array, np.ndarray, np.generic

# In JAX 0.10 these roughly halve the time to compile for a CPU, at some cost in running time.
_QUICKER: dict[str, Any] = (
    {
        "xla_cpu_use_fusion_emitters": False,
        "xla_disable_hlo_passes": "while-loop-invariant-code-motion,simplify-while-loops",
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_llvm_disable_expensive_passes": True,
        "xla_backend_optimization_level": 1,
        "xla_cpu_parallel_codegen_split_count": 4,
    }
    if jax.__version_info__ < (0, 11)
    else {}
)


class _Slot:
    """Stands for an array in a pytree."""


class _Form(NamedTuple):
    """A pytree without its arrays."""

    tree: Any
    leaves: tuple

    @staticmethod
    def split(value: Any) -> tuple["_Form", list[Array]]:
        leaves, tree = jax.tree.flatten(value)
        rest = tuple(_Slot if isinstance(leaf, _ARRAY) else leaf for leaf in leaves)
        return _Form(tree, rest), [a for a, b in zip(leaves, rest, strict=True) if b is _Slot]

    def filled(self, arrays: Iterable[Any]) -> Any:
        arrays = iter(arrays)
        return self.tree.unflatten(next(arrays) if a is _Slot else a for a in self.leaves)


@jax.tree_util.register_static
class _Static(NamedTuple):
    form: _Form


class _Stage:
    """A function that is compiled with its own options whenever it is called on its own."""

    def __init__(self, function: Callable, options: dict[str, Any]) -> None:
        def flat(form: _Form, *arrays: Array) -> tuple[_Static, list[Array]]:
            args, kwargs = form.filled(arrays)
            results, arrays_out = _Form.split(function(*args, **kwargs))
            return _Static(results), arrays_out

        flat.__name__ = function.__name__
        self.name = function.__module__, function.__qualname__, options
        self.nested = jax.jit(flat, static_argnums=0)
        self.alone = jax.jit(flat, static_argnums=0, compiler_options=options)
        self.lock = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        form, arrays = _Form.split((args, kwargs))
        # Compiler options are refused inside another jit, where even a constant is traced.
        if not is_concrete((arrays, lax.iota(int, 1))):
            results, found = self.nested(form, *arrays)
            return results.form.filled(found)
        # Inside vmap, and so jacfwd, a call without batched arguments would compile afresh.
        with take_current_trace(), serial_lapack():
            program = None
            if cache := _programs.directory():
                with self.lock:
                    program = _kept(self, cache, form, tuple(map(jax.typeof, arrays)))
            if program:
                results, found = _Static(program[1]), program[0](*arrays)
            else:
                results, found = self.alone(form, *arrays)
            # If LAPACK is held to one thread elsewhere too, Python need not wait here.
            if serial_lapack.users == 1:
                jax.block_until_ready(found[:1])
        return results.form.filled(found)


@lru_cache(256)
def _kept(stage: _Stage, cache: str, form: _Form, types: tuple) -> tuple[Callable, _Form] | None:
    """The program from the disk, to which it is first written if need be."""
    shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype, weak_type=a.weak_type) for a in types]
    path = _programs.place(cache, (stage.name, form.filled(map(repr, shapes))))
    if path is None:
        return None
    if not (program := _programs.load(path)):
        forms = []

        def arrays_only(*arrays: Array) -> list[Array]:
            results, found = stage.nested(form, *arrays)
            forms.append(results.form)
            return found

        # A program from JAX's own cache would be written without its code; a new name misses it.
        arrays_only.__name__ = f"{stage.name[1]}_{uuid.uuid4().hex}"
        compiled = jax.jit(arrays_only).lower(*shapes).compile(stage.name[2])
        program = compiled, forms[0].filled(repeat(_Slot))
        _programs.keep(path, *program)
    return program[0], _Form.split(program[1])[0]


def forget() -> None:
    """Free the compiled programs."""
    _kept.cache_clear()
    eqx.clear_caches()
    jax.clear_caches()


def stage(*, heavy: bool) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Value]]:
    """Like `equinox.filter_jit`, with less optimisation for a stage that does little arithmetic."""

    def decorate(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        staged = _Stage(
            function, _QUICKER if heavy else {**_QUICKER, "xla_backend_optimization_level": 0}
        )
        return wraps(function)(lambda *args, **kwargs: staged(*args, **kwargs))

    return decorate
