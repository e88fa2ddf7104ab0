"""A sweep as a line or a plane, for tracing and drawing."""

import json
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray


def spacing(axis: np.ndarray) -> str:
    """The scale on which an axis is nearer to being even: "linear" or "log"."""
    axis = np.unique(axis)
    if axis.size < 3 or not axis[0] > 0:
        return "linear"
    linear, log = (np.ptp(np.log(np.diff(a))) for a in (axis, np.log(axis)))
    return "log" if log < linear / 2 else "linear"


def varied(sweep: "xarray.Dataset") -> "xarray.Dataset":
    """A user's sweep, with only the one or two dimensions that vary, each finite and rising."""
    if not {"model", "settings"} <= getattr(sweep, "attrs", {}).keys() or "phase" not in sweep:
        raise ValueError("This takes the dataset that rsbjax.sweep or load_sweep returns.")
    for name in json.loads(sweep.attrs["settings"])["over"]:
        if name not in sweep.coords:
            raise ValueError(f"This sweep has lost its value of {name}: select without drop=True.")
        if name in sweep.dims:
            values, first = np.unique(sweep[name].values, return_index=True)
            kept = first[np.isfinite(values)]
            sweep = sweep.isel({name: kept[0] if kept.size == 1 else kept})
    names = list(sweep["phase"].dims)
    if len(names) not in (1, 2) or not sweep["phase"].size:
        raise ValueError(
            f"One or two parameters must vary, not {len(names)}: fix others with sweep.sel(...)."
        )
    return sweep
