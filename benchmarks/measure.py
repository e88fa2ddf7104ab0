"""What the benchmarks share."""

import os
import platform
import resource
import sys
import time

import jax


def timed(function, *args):
    start = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - start, result


def peak_gigabytes(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def machine():
    return (
        f"Python {platform.python_version()}, JAX {jax.__version__}, "
        f"{os.cpu_count()} cores, {jax.devices()[0].device_kind}"
    )
