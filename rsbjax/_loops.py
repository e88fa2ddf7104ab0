"""Loops over separately compiled stages, for the shortest wait before a first result.

XLA's time grows faster than a program's size, and much of it runs on one core. So outside a JAX
transformation a solver's outer loop runs in Python, and its stages compile side by side. Under
`jit` or `vmap` the same stages are traced into one `lax.while_loop`.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from jax import Array, lax

from rsbjax._jax import is_concrete, when

Value = TypeVar("Value")

# Beyond this many threads the interpreter's lock is the limit: use more processes.
_MOST_THREADS = 8
# Seconds, and far fewer than any compilation takes.
_SOON = 0.05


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


def cores() -> int:
    """The threads that are worth running on the CPUs that this process may use."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return min(len(allowed) if allowed else os.cpu_count() or 1, _MOST_THREADS)


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its jobs, and waits for none, when left by Ctrl-C or an error."""
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def rehearsing(rehearsals: list[Callable[[], Any]], arguments: Any) -> Iterator[Callable[[], None]]:
    """Call stages that are needed later in other threads, unless `arguments` are being traced.

    It yields a function that calls them off. If that comes soon, nothing was to be compiled.
    """
    needless = threading.Event()
    with ThreadPoolExecutor(len(rehearsals)) as pool:
        for rehearsal in rehearsals if is_concrete(arguments) else []:
            pool.submit(lambda rehearsal: needless.wait(_SOON) or rehearsal(), rehearsal)
        yield needless.set
