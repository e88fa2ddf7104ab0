"""Loops over separately compiled stages, for the shortest wait before a first result.

XLA's time grows faster than a program's size, and much of it runs on one core. So outside a JAX
transformation a solver's outer loop runs in Python, and its stages compile side by side. Under
`jit` or `vmap` the same stages are traced into one `lax.while_loop`.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import equinox as eqx
import jax
from jax import Array, lax
from jax.extend.core import take_current_trace

from rsbjax._jax import is_concrete, when

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

# In JAX 0.10 these roughly halve the time to compile for a CPU, at some cost in running time.
_QUICKER: dict[str, Any] = (
    {
        "xla_cpu_use_fusion_emitters": False,
        "xla_disable_hlo_passes": "while-loop-invariant-code-motion,simplify-while-loops",
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_llvm_disable_expensive_passes": True,
        "xla_backend_optimization_level": 1,
    }
    if jax.__version_info__ < (0, 11)
    else {}
)


def stage(*, heavy: bool) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Value]]:
    """`equinox.filter_jit`, with less optimisation for a stage that does little arithmetic."""

    def decorate(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        options = _QUICKER if heavy else {**_QUICKER, "xla_backend_optimization_level": 0}
        alone = eqx.filter_jit(function, compiler_options=options)  # type: ignore[call-overload]
        nested = eqx.filter_jit(function)

        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
            # Compiler options are refused inside another jit, where even a constant is traced.
            if not is_concrete((args, kwargs, lax.iota(int, 1))):
                return nested(*args, **kwargs)
            # Inside vmap, and so jacfwd, a call without batched arguments would compile afresh.
            with take_current_trace():
                return alone(*args, **kwargs)

        return call

    return decorate


def repeat(done: Callable[[Value], Array], body: Callable[[Value], Value], state: Value) -> Value:
    """Apply `body` until `done`."""
    while is_concrete(state):
        if done(state):
            return state
        state = body(state)
    return lax.while_loop(lambda state: ~done(state), body, state)


def perhaps(condition: Array, action: Callable[[Value], Value], state: Value) -> Value:
    """`action(state)` if `condition` holds, else `state`."""
    if is_concrete(condition):
        return action(state) if condition else state
    return when(condition, action, state)


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its jobs, and waits for none, when left by Ctrl-C or an error."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def rehearsing(rehearsal: Callable[[], Any], arguments: Any) -> Iterator[None]:
    """Call stages that are needed later in another thread, unless `arguments` are being traced."""
    with ThreadPoolExecutor(1) as pool:
        if is_concrete(arguments):
            pool.submit(rehearsal)
        yield
