"""Sweeps as netCDF or CSV files. The formats are described in docs/sweeps.md."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from rsbjax._core.files import Place, check_suffix, write
from rsbjax.io.netcdf import MARKS, check_version, mark, read_dataset, write_dataset
from rsbjax.sweeps import csv_format, table

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 3

_KIND = "sweep"


def _is_csv(path: Place) -> bool:
    return Path(path).suffix.lower() == ".csv"


def check_name(path: Place) -> None:
    """Raise unless the name says which format is meant."""
    check_suffix(path, (".nc", ".nc4", ".csv"), "a sweep's file must end in .nc or .csv")


def save(dataset: "xarray.Dataset", path: Place) -> None:
    """Write a sweep. An existing file is replaced, or intact."""
    if _is_csv(path):
        write(path, csv_format.encoded(dataset, mark(_KIND, FORMAT_VERSION)))
    else:
        write_dataset(path, dataset, _KIND, FORMAT_VERSION)


def read(path: Place) -> tuple["xarray.Dataset", list[str]]:
    """A saved sweep, and the names of what a user has added to its file."""
    try:
        if _is_csv(path):
            frame, about, titled = csv_format.read(path)
            check_version(path, about, _KIND, FORMAT_VERSION)
            saved = csv_format.decoded(path, frame, about)
        else:
            saved, titled = read_dataset(path, _KIND, FORMAT_VERSION), False
        axes = {name: saved[name].values for name in json.loads(saved.attrs["settings"])["over"]}
        attrs = {name: saved.attrs[name] for name in csv_format.ATTRIBUTES}
        own = table.to_dataset(table.from_dataset(saved.transpose(*axes, ...), attrs), axes, attrs)
        others = saved.drop_vars(own.variables, errors="ignore")
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged: a part is missing or invalid ({error}).") from error
    added = sorted(map(str, {*others.variables, *(saved.attrs.keys() - {*attrs, *MARKS})}))
    return own.assign(others), added + ["the text above the header"] * titled


def load_sweep(path: Place) -> "xarray.Dataset":
    """Read a sweep that `sweep` saved, finished or not, as netCDF or CSV.

    Raises:
        ValueError: If the file is damaged, its values have been edited, or it is not a sweep.
    """
    return read(path)[0]
