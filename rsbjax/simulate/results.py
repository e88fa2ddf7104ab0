"""What the simulations return: each sample's result, their mean and its standard error."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rsbjax.simulate.ensembles import AbstractEnsemble
from rsbjax.simulate.labelling import Task
from rsbjax.simulate.statistics import Samples


@dataclass(frozen=True, repr=False, eq=False)
class AbstractSamples(Samples, ABC):
    """A number for each sample, with the settings that gave it."""

    scalars: dict[str, Samples] = field(default_factory=dict, kw_only=True)
    """Further numbers for each sample, such as a student's `teacher_overlap` or `bias`."""

    @abstractmethod
    def _describe(self) -> tuple[str, dict[str, Any]]:
        """The name of the number, and the settings for `to_dict`."""

    def to_dict(self) -> dict[str, Any]:
        """The settings, the mean, its error and each sample's number, as plain Python values."""
        name, settings = self._describe()
        scalars = {key: samples.to_dict() for key, samples in self.scalars.items()}
        return {"quantity": name, **settings, **super().to_dict(), **scalars}

    def _size(self, seed: int) -> dict[str, int]:
        return {"samples": self.values.size, "seed": int(seed)}

    def __repr__(self) -> str:
        name, rows = self._describe()
        partial = 0 < self._known.size < self.values.size
        rows[name] = super().__repr__() + ", over the separable samples alone" * partial
        rows |= self.scalars
        width = max(11, *(len(key) + 1 for key in rows))
        return "\n".join(
            f"{key:<{width}}{value:{'.6g' * isinstance(value, float)}}"
            for key, value in rows.items()
        )


@dataclass(frozen=True, repr=False, eq=False)
class Errors(AbstractSamples):
    """The fraction of patterns that Wendemuth's algorithm leaves below `kappa`."""

    values: np.ndarray
    """That fraction, for each sample."""
    alpha: float
    """The load that was simulated: a whole number of patterns over N."""
    kappa: float
    """The margin."""
    stabilities: np.ndarray
    """Those of the patterns, in a row for each sample."""
    couplings: np.ndarray
    """The J with the fewest errors, in a row for each sample."""
    steps: np.ndarray
    """The steps that each sample took."""
    cut_short: np.ndarray
    """Whether `max_steps` ended the sample."""
    seed: int
    """The seed of the random numbers."""
    _task: Task = Task()

    def _describe(self) -> tuple[str, dict[str, Any]]:
        where = {"inputs": self.couplings.shape[1], "alpha": self.alpha, "kappa": self.kappa}
        where |= self._task.describe() | {"cut_short": int(self.cut_short.sum())}
        return "error", where | self._size(self.seed)


@dataclass(frozen=True, repr=False, eq=False)
class Margins(AbstractSamples):
    """The largest margin, which is NaN for a sample that is not separable."""

    values: np.ndarray
    """That margin, for each sample."""
    alpha: float
    """The load that was simulated: a whole number of patterns over N."""
    ensemble: AbstractEnsemble
    """Where the patterns came from."""
    seed: int
    """The seed of the random numbers."""
    _task: Task = Task()

    @property
    def separable(self) -> float:
        """The fraction of the samples that are separable."""
        return self._known.size / self.values.size

    def _describe(self) -> tuple[str, dict[str, Any]]:
        where = {"ensemble": str(self.ensemble), "inputs": self.ensemble.inputs}
        where |= self._task.describe() | {"alpha": self.alpha, "separable": self.separable}
        return "margin", where | self._size(self.seed)


@dataclass(frozen=True, repr=False, eq=False)
class Capacities(AbstractSamples):
    """The patterns per input that were stored before the first that could not be."""

    values: np.ndarray
    """That load, for each sample."""
    kappa: float
    """The margin."""
    ensemble: AbstractEnsemble
    """Where the patterns came from."""
    seed: int
    """The seed of the random numbers."""
    _task: Task = Task()

    def _describe(self) -> tuple[str, dict[str, Any]]:
        where = {"ensemble": str(self.ensemble), "inputs": self.ensemble.inputs}
        where |= self._task.describe() | {"kappa": self.kappa}
        return "capacity", where | self._size(self.seed)


@dataclass(frozen=True, repr=False, eq=False)
class Retrievals(AbstractSamples):
    """The final overlap of a Hopfield network with the pattern that it started from.

    In `scalars`, `retrieved` is 1 for a sample that retrieves and 0 for the others, and
    `magnetisation` is the overlap of the former alone.
    """

    values: np.ndarray
    """That overlap, for each sample."""
    alpha: float
    """The load that was simulated: a whole number of patterns over N."""
    spins: int
    """N."""
    threshold: float
    """The least overlap that counts as retrieval."""
    seed: int
    """The seed of the random numbers."""

    def _describe(self) -> tuple[str, dict[str, Any]]:
        where = {"spins": self.spins, "alpha": self.alpha, "threshold": self.threshold}
        return "overlap", where | self._size(self.seed)
