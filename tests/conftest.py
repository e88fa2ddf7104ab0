import gc
import os
from pathlib import Path

import jax
import pytest

from rsbjax._core.stages import forget

# Each worker takes one of two groups of files, which share their compiled programs.
SOLVER = {"solve", "observables", "derivatives", "high_temperature", "files", "cli", "transitions"}
SOLVER |= {"remainder", "spin_glass", "screening", "continuum", "pins"}

# As in the command, these make tracing quicker.
jax.config.update("jax_traceback_in_locations_limit", 0)
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
gc.set_threshold(200_000)

# The options with which the solver's stages compile, for every other program of the tests too.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault(
        "XLA_FLAGS",
        "--xla_cpu_use_fusion_emitters=false --xla_llvm_disable_expensive_passes=true "
        "--xla_backend_optimization_level=1 "
        "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        solver = item.path.stem.removeprefix("test_") in SOLVER
        item.add_marker(pytest.mark.xdist_group("solver" if solver else "engine"))


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Let the workers, and the commands that they start, share compiled programs within one run."""
    base = tmp_path_factory.getbasetemp()
    directory = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    directory = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", directory)
    jax.config.update("jax_compilation_cache_dir", directory)


@pytest.fixture(autouse=True)
def room_for_programs():
    """Each compiled kernel is mapped on its own, and Linux aborts a process at 65,530 mappings."""
    yield
    mappings = Path("/proc/self/maps")
    if mappings.exists() and mappings.read_bytes().count(b"\n") > 35_000:
        forget()
        gc.collect()
