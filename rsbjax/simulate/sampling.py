"""The sizes of a simulation, and a stream of random numbers for each of its samples."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from rsbjax._core.checks import real, whole

MOST_INPUTS = 10_000
MOST_PATTERNS = 1_000_000
MOST_ENTRIES = 50_000_000
MOST_SAMPLES = 100_000


def number(name: str, value: Any, least: float = -math.inf) -> float:
    """`value` as one finite float."""
    array = np.asarray(real(name, value))
    if array.ndim or not (np.isfinite(array) and array >= least):
        bound = f", at least {least:g}" * (least > -math.inf)
        raise ValueError(f"{name} must be one finite number{bound}, not {value}.")
    return float(array)


def switch(name: str, value: Any) -> bool:
    """`value` as True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def most_patterns(inputs: int) -> int:
    """The most that one sample may have."""
    return min(MOST_PATTERNS, MOST_ENTRIES // inputs)


def pattern_count(alpha: Any, inputs: int, most: int) -> int:
    """The whole number nearest to alpha N."""
    count = number("alpha", alpha, 0) * inputs
    if not 0.5 < count < most + 0.5:
        raise ValueError(f"alpha N is {count:g}, but a sample has from 1 to {most:,} patterns.")
    return round(count)


def streams(samples: int, seed: int, progress: bool) -> Iterable[np.random.Generator]:
    """A sample's stream depends on the seed and its position, not on how many there are."""
    samples, seed = whole("samples", samples, 1, MOST_SAMPLES), whole("seed", seed, 0, 2**64 - 1)
    positions = tqdm(range(samples), unit="sample", file=sys.stderr) if progress else range(samples)
    return (np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(i,))) for i in positions)
