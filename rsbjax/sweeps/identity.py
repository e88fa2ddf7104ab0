"""What tells one sweep from another: its grid, and the attributes of its dataset."""

import hashlib
import json
from typing import TYPE_CHECKING, Any

import numpy as np

from rsbjax.ansatz.abstract import AbstractAnsatz, sample
from rsbjax.ansatz.smooth import AbstractSmooth
from rsbjax.ansatz.staircase import AbstractStaircase
from rsbjax.io.record import recorded, same
from rsbjax.models.parameters import parameters
from rsbjax.solver.outputs import own_names
from rsbjax.solver.settings import Settings
from rsbjax.sweeps.grid import Grid

if TYPE_CHECKING:
    import xarray

# Where in the grid a user's functions are compared, since they may depend on what is swept.
_FRACTIONS = 0.0, 0.382, 0.707, 1.0
# Eigenvalues closer than this share of themselves differ only in how a machine computed them.
_ROUNDING = 1e-10


def attributes(grid: Grid, ansatz: AbstractAnsatz, settings: Settings, opf: bool) -> dict[str, str]:
    """The model as it was given, the settings, and the model at a few of the points."""
    arguments: dict[str, Any] = {**settings._asdict(), "over": list(grid.axes), "opf": opf}
    del arguments["optimizer"]
    arguments["scalars"] = own_names(grid.model)
    if not isinstance(ansatz, AbstractStaircase | AbstractSmooth):
        steps = sample(ansatz, ansatz.init(grid.model), grid.model, 8)[0]
        arguments["fingerprint"] = np.concatenate([steps.u, steps.m, [steps.eta]]).tolist()
    points = [round(fraction * (grid.size - 1)) for fraction in _FRACTIONS]
    return {
        "model": json.dumps(recorded(grid.model)),
        "settings": json.dumps(arguments),
        "probes": json.dumps([recorded(grid.models(point)) for point in points]),
    }


def digest(grid: Grid, settings: Settings, opf: bool) -> bytes:
    """A hash of the numbers that define a sweep, which is the same on every machine."""
    numbers = np.concatenate([parameters(grid.model), *grid.axes.values()])
    return hashlib.sha256(
        repr((settings, opf, grid.shape, *grid.axes)).encode() + bytes(numbers)
    ).digest()


def _same_spectrum(first: dict | None, second: dict | None) -> bool:
    """Only the modes count, and not the `rtol` or the number of samples that they came from."""
    if first is None or second is None:
        return first is second
    ours, theirs = (np.array([s["eigenvalues"], s["weights"]]) for s in (first, second))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, _ROUNDING, 0, equal_nan=True)


def _same_models(first: list[dict], second: list[dict]) -> bool:
    spectra = ([model.pop("spectrum", None) for model in models] for models in (first, second))
    return all(map(_same_spectrum, *spectra)) and same(first, second)


def difference(saved: "xarray.Dataset", axes: dict[str, np.ndarray], attrs: dict) -> str | None:
    """In what a saved sweep differs from the one with these axes and attributes, if at all."""
    ours, theirs = (json.loads(a["settings"]) for a in (attrs, saved.attrs))
    theirs = {"branch": [], "scalars": []} | theirs  # Format 1 has neither.
    # Before format 3, spin glasses had no magnetisation.
    ours["scalars"] = [a for a in ours["scalars"] if a != "magnetisation" or a in theirs["scalars"]]
    for name, value in ours.items():
        if name not in theirs or not same({name: value}, {name: theirs[name]}):
            return "ansatz" if name == "fingerprint" else f"{name} ({theirs.get(name)})"
    for name, axis in axes.items():
        if not np.array_equal(saved[name].values, axis, equal_nan=True):
            return f"values of {name}"
    probes = (json.loads(a["probes"]) for a in (attrs, saved.attrs))
    return None if _same_models(*probes) else "model"
