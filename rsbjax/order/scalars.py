"""Scalar order parameters, over which the free energy is a minimum."""

import numbers
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from jax import Array

SELF_OVERLAP, MAGNETISATION = "self_overlap", "magnetisation"

MAX_SCALARS = 4

# The values of each scalar from which the lowest minimum is looked for, by the number of scalars.
_STARTS = {0: 0, 1: 7, 2: 4, 3: 3, 4: 3}
# No start is nearer than this share of a range to its ends, where a model may be singular.
_MARGIN = 0.02


class Branch(NamedTuple):
    """Where a descent to a local minimum starts."""

    scalars: Array
    norm: Array
    """NaN if the self-overlap is to be the lowest minimum."""


class Ranges(NamedTuple):
    """A model's scalars in the order of their names. A coordinate is a value over its width."""

    names: tuple[str, ...]
    widths: np.ndarray
    bounds: np.ndarray
    """The least and the greatest coordinates, as two rows."""

    @staticmethod
    def of(scalars: Mapping[str, tuple[float, float]]) -> "Ranges":
        """Those that a model declares."""
        usage = 'scalars must give each name a finite range, as in {"magnetisation": (-1, 1)}'
        try:
            names = tuple(sorted(scalars))
            ends = np.array([scalars[name] for name in names], float).reshape(len(names), 2).T
        except (TypeError, ValueError):
            raise ValueError(f"{usage}, not {scalars!r}.") from None
        if not (np.isfinite(ends).all() and (ends[0] < ends[1]).all()):
            raise ValueError(f"{usage}, not {scalars!r}.")
        if len(names) > MAX_SCALARS:
            raise ValueError(f"A model may have up to {MAX_SCALARS} scalars, not {len(names)}.")
        return Ranges(names, ends[1] - ends[0], ends / (ends[1] - ends[0]))

    @property
    def size(self) -> int:
        return len(self.names)

    def values(self, coordinates: Any) -> dict[str, Array]:
        """The scalars by name."""
        return {name: coordinates[i] * self.widths[i] for i, name in enumerate(self.names)}

    def coordinates(self, values: Mapping[str, Any]) -> list[Any]:
        """The inverse of `values`."""
        return [values[name] / width for name, width in zip(self.names, self.widths, strict=True)]

    def at(self, share: float = 0.618) -> np.ndarray:
        """The coordinates this far through each range; by default at no special value."""
        return self.bounds[0] + share

    def starts(self, branch: Mapping[str, float]) -> np.ndarray:
        """Coordinates in rows, the greatest first: across each range, or as `branch` gives them."""
        shares = np.linspace(1 - _MARGIN, _MARGIN, _STARTS[len(set(self.names) - set(branch))])
        columns = (
            [np.clip(branch[name] / width, low + _MARGIN**2, low + 1 - _MARGIN**2)]
            if name in branch
            else low + shares
            for name, width, low in zip(self.names, self.widths, self.bounds[0], strict=True)
        )
        return np.array(list(product(*columns)))

    def check_values(self, argument: str, values: Iterable[tuple[str, Any]]) -> None:
        """Raise unless a user's `argument` names these scalars, with numbers in their ranges."""
        for name, value in values:
            if name not in self.names:
                known = ", ".join(self.names) or "none"
                raise ValueError(
                    f"{argument} names {name!r}, but this model's scalars are: {known}."
                )
            low, high = (self.bounds * self.widths)[:, self.names.index(name)]
            slack = 1e-12 * (high - low)
            if isinstance(value, numbers.Real) and not low - slack <= value <= high + slack:
                raise ValueError(f"{name} must lie between {low:g} and {high:g}, not {value}.")
