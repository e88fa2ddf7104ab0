"""The energy and the overlaps of the SK and Hopfield models, by parallel tempering."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from rsbjax._core.checks import real, whole
from rsbjax.simulate.hebb import hebb
from rsbjax.simulate.monte_carlo import evolve
from rsbjax.simulate.sampling import (
    MOST_ENTRIES,
    MOST_SAMPLES,
    most_patterns,
    number,
    pattern_count,
    streams,
)
from rsbjax.simulate.statistics import Samples
from rsbjax.simulate.thermal import Tempering

_MOST_SPINS, _MOST_TEMPERATURES = 2_000, 100
# The spins are recorded this many times in each quarter of a run.
_RECORDS = 8


def _ladder(T: ArrayLike) -> np.ndarray:
    ladder = np.atleast_1d(real("T", T))
    if ladder.ndim != 1 or not 1 <= ladder.size <= _MOST_TEMPERATURES:
        raise ValueError(f"T must be a list of 1 to {_MOST_TEMPERATURES} temperatures.")
    if not (np.isfinite(ladder).all() and ladder[0] > 0 and (np.diff(ladder) > 0).all()):
        raise ValueError("The temperatures T must be positive, finite and in rising order.")
    return ladder


def _memory(early: list[np.ndarray], late: list[np.ndarray], h: float) -> np.ndarray:
    """With no field, reversing every spin gives the same state, so |q| is compared."""
    total = np.zeros(())
    for past in early:
        for present in late:
            q = (past[:, :, None] == present[:, None]).mean(-1) * 2 - 1
            total = total + np.einsum("sabt,ab->st", q if h else abs(q), np.eye(2) - 0.5)
    return total / (len(early) * len(late))


def _temper(
    couplings: Callable[[np.random.Generator], np.ndarray],
    T: ArrayLike,
    spins: int,
    h: float,
    sweeps: int,
    samples: int,
    seed: int,
    progress: bool,
) -> Tempering:
    ladder, h = _ladder(T), number("h", h)
    quarter = 2 * math.ceil(whole("sweeps", sweeps, 4 * _RECORDS, 10**9) / 8)
    most = min(MOST_SAMPLES, MOST_ENTRIES // (spins * (spins + 16 * ladder.size)))
    whole(f"With {spins} spins and {ladder.size} temperatures, samples", samples, 1, most)
    sources = list(streams(samples, seed, False))
    J = jnp.asarray(np.array([couplings(stream) for stream in sources]))

    stops = [quarter * i // _RECORDS for i in range(1, 4 * _RECORDS + 1)]
    states = evolve(sources, J, h, ladder, stops)
    shown = tqdm(states, total=len(stops), unit="block", file=sys.stderr) if progress else states
    records, sums = [], []
    for i, state in enumerate(shown, 1):
        records.append(np.asarray(state.spins) > 0)
        if i in (_RECORDS, 2 * _RECORDS, 4 * _RECORDS):
            sums.append([np.asarray(total) for total in state[1:]])
    start, half, end = sums
    energy, overlaps, swaps = ((b - a) / (2 * quarter) for a, b in zip(half, end, strict=True))
    return Tempering(
        T=ladder,
        h=h,
        energy=Samples(energy),
        overlaps=Samples(overlaps),
        drift=Samples(energy - (half[0] - start[0]) / quarter),
        memory=Samples(_memory(records[_RECORDS : 2 * _RECORDS], records[-_RECORDS:], h)),
        acceptance=2 * swaps.mean(0),  # A pair is tried in every other sweep.
        sweeps=4 * quarter,
        seed=seed,
    )


def temper_sk(
    T: ArrayLike,
    spins: int,
    *,
    h: float = 0.0,
    sweeps: int = 1000,
    samples: int = 20,
    seed: int = 0,
    progress: bool = False,
) -> Tempering:
    """Sample H = -sum_{i<j} J_ij s_i s_j - h sum s, for Gaussian couplings of variance 1 / N.

    Args:
        T: Up to 100 temperatures, in rising order. The highest should be in the paramagnet.
        spins: N, up to 2,000.
        h: The field.
        sweeps: The length of the run, rounded up to a multiple of 8. Its first half is discarded.
        samples: The number of independent sets of couplings.
        seed: That of the random numbers. A sample does not depend on how many follow it.
        progress: Whether to show a progress bar.
    """
    spins = whole("spins", spins, 2, _MOST_SPINS)

    def couplings(stream: np.random.Generator) -> np.ndarray:
        upper = np.triu(stream.standard_normal((spins, spins)), 1)
        return (upper + upper.T) / math.sqrt(spins)

    return _temper(couplings, T, spins, h, sweeps, samples, seed, progress)


def temper_hopfield(
    alpha: float,
    T: ArrayLike,
    spins: int,
    *,
    h: float = 0.0,
    sweeps: int = 1000,
    samples: int = 20,
    seed: int = 0,
    progress: bool = False,
) -> Tempering:
    """Sample H = -sum_{i<j} J_ij s_i s_j - h xi^1.s, for Hebb's couplings J = xi^T xi / N.

    Args:
        alpha: The load, which is rounded to a whole number of patterns.
        T: Up to 100 temperatures, in rising order. The highest should be in the paramagnet.
        spins: N, up to 2,000.
        h: The field along the first pattern.
        sweeps: The length of the run, rounded up to a multiple of 8. Its first half is discarded.
        samples: The number of independent sets of patterns.
        seed: That of the random numbers. A sample does not depend on how many follow it.
        progress: Whether to show a progress bar.
    """
    spins = whole("spins", spins, 2, _MOST_SPINS)
    count = pattern_count(alpha, spins, most_patterns(spins))

    def couplings(stream: np.random.Generator) -> np.ndarray:
        return hebb(stream, count, spins).astype(float) / spins

    run = _temper(couplings, T, spins, h, sweeps, samples, seed, progress)
    return replace(run, alpha=count / spins)
