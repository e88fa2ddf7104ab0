"""The largest margin at a load, and the largest load at a margin, sample by sample."""

import math
from bisect import bisect_left
from copy import deepcopy

import numpy as np

from rsbjax.simulate.ensembles import AbstractEnsemble
from rsbjax.simulate.labelling import Labels, Task
from rsbjax.simulate.results import Capacities, Margins
from rsbjax.simulate.sampling import most_patterns, number, pattern_count, streams
from rsbjax.simulate.separator import separate
from rsbjax.simulate.statistics import gathered


def _room(ensemble: AbstractEnsemble, task: Task) -> int:
    if not isinstance(ensemble, AbstractEnsemble):
        raise ValueError(
            "ensemble must be Gaussian(N), Correlated(eigenvalues), OneHot(bits, modules) or "
            f"Data(patterns), not {type(ensemble).__name__}."
        )
    if task.taught and not np.allclose(ensemble.spectrum.eigenvalues, 1):
        raise ValueError("A teacher needs uncorrelated inputs of variance 1, such as Gaussian(N).")
    return int(min(ensemble.size, most_patterns(ensemble.inputs)))


def _train(
    ensemble: AbstractEnsemble, task: Task, stream: np.random.Generator, count: int
) -> tuple[float, dict[str, float]]:
    """The margin, and the student's scalars.

    The stream is not advanced, so a larger count extends the patterns of a smaller one.
    """
    first, second = deepcopy(stream).spawn(2)
    patterns = ensemble.draw(first, count)
    labels, teacher = task.draw(second, patterns)
    student = separate(patterns, labels, task.bias)
    return student.margin, task.measure(teacher, student.couplings, student.bias)


def margin(
    alpha: float,
    ensemble: AbstractEnsemble,
    *,
    labels: Labels = None,
    bias: bool = False,
    samples: int = 20,
    seed: int = 0,
    progress: bool = False,
) -> Margins:
    """Find the largest margin of alpha N labelled patterns, in each of several samples.

    Args:
        alpha: The load, which is rounded to a whole number of patterns.
        ensemble: Where the patterns come from.
        labels: A `Teacher` or `RandomLabels`; by default they are random and balanced.
        bias: Whether the student learns a bias too.
        samples: The number of independent sets of patterns.
        seed: That of the random numbers. A sample does not depend on how many follow it.
        progress: Whether to show a progress bar.
    """
    task = Task(labels, bias)
    room = _room(ensemble, task)
    count = pattern_count(alpha, ensemble.inputs, room)
    runs = [_train(ensemble, task, stream, count) for stream in streams(samples, seed, progress)]
    values, scalars = zip(*runs, strict=True)
    if math.inf in values:
        raise ValueError(
            "A sample has labels of one sign, so with a bias its margin is infinite: use more "
            "patterns, or labels that are nearer to balance."
        )
    alpha = count / ensemble.inputs
    return Margins(np.array(values), alpha, ensemble, seed, task, scalars=gathered(scalars))


def _stored(
    kappa: float, ensemble: AbstractEnsemble, task: Task, stream: np.random.Generator, room: int
) -> tuple[int, dict[str, float]]:
    """The patterns that are stored, and the scalars of the student that stores them."""
    scalars = {0: task.measure(np.ones(1), np.full(1, math.nan), math.nan)}

    def fails(count: int) -> bool:
        reached, scalars[count] = _train(ensemble, task, stream, count)
        return not reached >= kappa

    lower, upper = 0, min(room, ensemble.inputs // 3 + 1)
    while not fails(upper):
        if upper == room:
            raise ValueError(
                f"A sample stored all the {room:,} patterns that it can have, so its capacity is "
                "unknown: use more patterns, fewer inputs or a larger kappa."
            )
        lower, upper = upper, min(room, 2 * upper)
    count = lower + bisect_left(range(lower + 1, upper), True, key=fails)
    return count, scalars[count]


def capacity(
    kappa: float,
    ensemble: AbstractEnsemble,
    *,
    labels: Labels = None,
    bias: bool = False,
    samples: int = 20,
    seed: int = 0,
    progress: bool = False,
) -> Capacities:
    """Add labelled patterns until their margin falls below `kappa`, or to 0.

    For kappa = 0, balanced random labels, no bias and patterns in general position, the expected
    capacity is 2 rank / N at any N.

    Args:
        kappa: The margin, 0 or more.
        ensemble: Where the patterns come from.
        labels: A `Teacher` or `RandomLabels`; by default they are random and balanced.
        bias: Whether the student learns a bias too.
        samples: The number of independent sets of patterns.
        seed: That of the random numbers. A sample does not depend on how many follow it.
        progress: Whether to show a progress bar.

    Raises:
        ValueError: If a sample stores all the patterns that it can have.
    """
    kappa, task = number("kappa", kappa, 0), Task(labels, bias)
    room = _room(ensemble, task)
    if kappa == 0 and task.noiseless:
        raise ValueError(
            "A teacher without noise has an infinite capacity at kappa = 0: give it flips or "
            "noise, or use a positive kappa."
        )
    runs = [_stored(kappa, ensemble, task, s, room) for s in streams(samples, seed, progress)]
    stored, scalars = zip(*runs, strict=True)
    loads = np.array(stored) / ensemble.inputs
    return Capacities(loads, kappa, ensemble, seed, task, scalars=gathered(scalars))
