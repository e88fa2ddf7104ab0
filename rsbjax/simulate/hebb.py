"""The Hopfield network's couplings, and its retrieval of a pattern at T = 0."""

import numpy as np

from rsbjax._core.checks import whole
from rsbjax.simulate.results import Retrievals
from rsbjax.simulate.sampling import MOST_INPUTS, most_patterns, number, pattern_count, streams
from rsbjax.simulate.statistics import Samples


def hebb(stream: np.random.Generator, count: int, spins: int) -> np.ndarray:
    """N J for random patterns, in the gauge in which the first is +1 at every site.

    The entries are whole numbers below 2^24, so single precision holds them exactly.
    """
    patterns = 2 * stream.integers(0, 2, (count, spins), np.int8).astype(np.float32) - 1
    patterns[0] = 1
    couplings = patterns.T @ patterns
    np.fill_diagonal(couplings, 0)
    return couplings


def relax(couplings: np.ndarray, stream: np.random.Generator) -> np.ndarray:
    """The fixed point that is reached from all spins up. Each flip lowers H, so there is one."""
    state, fields = np.ones(len(couplings)), couplings.sum(1, dtype=float)
    while (state * fields < 0).any():
        for site in stream.permutation(len(state)).tolist():
            if state[site] * fields[site] < 0:
                state[site] *= -1
                fields += 2 * state[site] * couplings[site]
    return state


def retrieval(
    alpha: float,
    spins: int,
    *,
    samples: int = 20,
    seed: int = 0,
    threshold: float = 0.8,
    progress: bool = False,
) -> Retrievals:
    """Start a Hopfield network in a stored pattern, and follow it downhill to a fixed point.

    The couplings are Hebb's, J = xi^T xi / N, with no self-coupling. Each sweep visits the spins
    one by one in a new random order, and a spin in a field of 0 stays as it is.

    Args:
        alpha: The load, which is rounded to a whole number of patterns.
        spins: N, up to 10,000.
        samples: The number of independent sets of patterns.
        seed: That of the random numbers. A sample does not depend on how many follow it.
        threshold: A sample retrieves if its final overlap with the pattern is at least this.
        progress: Whether to show a progress bar.
    """
    spins = whole("spins", spins, 2, MOST_INPUTS)
    count = pattern_count(alpha, spins, most_patterns(spins))
    threshold = number("threshold", threshold)
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold must be above 0 and at most 1, not {threshold}.")
    runs = streams(samples, seed, progress)
    overlaps = np.array([relax(hebb(stream, count, spins), stream).mean() for stream in runs])
    retrieved = overlaps >= threshold
    scalars = {
        "retrieved": Samples(1.0 * retrieved),
        "magnetisation": Samples(np.where(retrieved, overlaps, np.nan)),
    }
    return Retrievals(overlaps, count / spins, spins, threshold, seed, scalars=scalars)
