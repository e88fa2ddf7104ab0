"""The points of a sweep."""

import math
from collections.abc import Collection, Iterable, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from rsbjax.models.parameters import check_names, replaced
from rsbjax.replica.abstract import AbstractModel, single
from rsbjax.solver.outputs import own_names
from rsbjax.sweeps.table import NUMBERS, OPF, with_errors

MAX_POINTS, MAX_POINTS_WITH_OPF = 2_000_000, 200_000


def check_size(lengths: list[int], opf: bool = False) -> None:
    """Refuse a grid that is too large, before anything of its size is made."""
    size, most = math.prod(lengths), MAX_POINTS_WITH_OPF if opf else MAX_POINTS
    if size > most:
        kind = "A sweep with the OPF" if opf else "A sweep"
        raise ValueError(f"{kind} may have up to {most:,} points, not {size:,}: split the grid.")


class Grid(NamedTuple):
    """Every combination of some parameters' values, numbered with the last running fastest."""

    model: AbstractModel
    axes: dict[str, np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def models(self, points: np.ndarray | int) -> AbstractModel:
        """The model at a point, or a batch of them."""
        indices = zip(self.axes.items(), np.unravel_index(points, self.shape), strict=True)
        return replaced(self.model, {name: axis[index] for (name, axis), index in indices})


def _axis(name: str, values: Any) -> np.ndarray:
    try:
        axis = np.asarray(values)
    except ValueError:
        axis = np.empty(0)
    if axis.ndim != 1 or not axis.size or axis.dtype.kind not in "iuf":
        raise ValueError(f"The values of {name} must be a flat list of one or more real numbers.")
    return axis.astype(float)


def check_unused(names: Iterable[str], results: Collection[str]) -> None:
    """Refuse a parameter that would share its name with a result in a dataset."""
    for name in names:
        if name in results:
            raise ValueError(
                f"The parameter {name!r} has the name of a result, so a dataset cannot hold both: "
                "rename that field of your model."
            )


def _results(opf: bool) -> set[str]:
    """The variables of a sweep's dataset, and its dimensions other than the parameters."""
    steps = {name for variable, axis, _ in OPF for name in [variable, *[axis] * opf]}
    return {*NUMBERS, "phase", "stable", "converged", "result", *steps}


def checked_grid(model: AbstractModel, over: Mapping[str, Any], opf: bool | None = None) -> Grid:
    """A user's grid. For a sweep, `opf` says whether its dataset is to hold the steps."""
    model = single(model)
    if not isinstance(over, Mapping) or not over:
        raise ValueError('over must give values to parameters, as in {"alpha": [2.5, 3.0]}.')
    model = single(model.including(over))
    check_names(model, list(over))
    if opf is not None:
        check_unused(over, {*_results(opf), *with_errors(own_names(model))})
    listed = (a for a in over.values() if isinstance(a, Sized) and getattr(a, "shape", None) != ())
    check_size([len(values) for values in listed], bool(opf))
    return Grid(model, {name: _axis(name, values) for name, values in over.items()})
