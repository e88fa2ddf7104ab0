"""Means over independent samples, with their standard errors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, repr=False, eq=False)
class Samples:
    """A number or an array for each sample. Samples that are NaN are left out of the mean."""

    values: np.ndarray
    """The samples lie along the first axis."""

    @property
    def _known(self) -> np.ndarray:
        return self.values[~np.isnan(self.values).reshape(len(self.values), -1).any(1)]

    def _over_known(self, least: int, statistic: Any) -> Any:
        known = self._known
        value = statistic(known) if len(known) >= least else np.full(known.shape[1:], math.nan)
        return value if value.ndim else float(value)

    @property
    def mean(self) -> Any:
        """The mean over the samples; NaN if none has a value."""
        return self._over_known(1, lambda known: known.mean(0))

    @property
    def standard_error(self) -> Any:
        """The standard error of `mean`; NaN unless two samples have values."""
        return self._over_known(2, lambda known: known.std(0, ddof=1) / math.sqrt(len(known)))

    def to_dict(self) -> dict[str, Any]:
        """The mean, its error and each sample's value, as plain Python values."""
        names = "mean", "standard_error", "values"
        return {name: np.asarray(getattr(self, name)).tolist() for name in names}

    def __repr__(self) -> str:
        if self.values.ndim > 1:
            return f"{len(self.values)} samples of shape {self.values.shape[1:]}"
        return with_error(self.mean, self.standard_error)


def with_error(mean: float, error: float) -> str:
    """A mean, with its error if it has one."""
    text = "none" if math.isnan(mean) else f"{mean:.5g}"
    return text if math.isnan(error) else f"{text} +/- {error:.2g}"


def gathered(rows: Sequence[Mapping[str, float]]) -> dict[str, Samples]:
    """Each sample's named numbers, by name."""
    return {name: Samples(np.array([row[name] for row in rows])) for name in rows[0]}
