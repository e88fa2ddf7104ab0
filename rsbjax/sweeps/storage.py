"""Sweeps as netCDF or CSV files. The formats are described in docs/sweeps.md."""

import hashlib
import io
import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rsbjax._files import Place, check_version, mark, read_dataset, write, write_dataset
from rsbjax.sweeps import table

if TYPE_CHECKING:
    import pandas
    import xarray

FORMAT_VERSION = 1

_KIND, _ABOUT = "sweep", "about"
_ATTRIBUTES = "model", "settings", "probes"


def _is_csv(path: Place) -> bool:
    return Path(path).suffix.lower() == ".csv"


def check_name(path: Place) -> None:
    """Raise unless the name says which format is meant."""
    if not isinstance(path, str | Path) and not hasattr(path, "__fspath__"):
        raise ValueError(f"save must be the name of a file, not {path!r}.")
    if Path(path).suffix.lower() not in (".nc", ".nc4", ".csv"):
        raise ValueError(f"A sweep is saved as netCDF or CSV: {path} must end in .nc or .csv.")


def to_frame(dataset: "xarray.Dataset") -> "pandas.DataFrame":
    """A row for each point, with a numbered column for each element of the OPF."""
    import pandas

    names = dataset["result"].dims
    mesh = np.meshgrid(*(dataset[name].values for name in names), indexing="ij")
    columns = {name: values.ravel() for name, values in zip(names, mesh, strict=True)}
    for name, variable in dataset.data_vars.items():
        rows = variable.values.reshape(mesh[0].size, -1).T
        plain = variable.dims == names
        columns |= {name if plain else f"{name}_{j}": row for j, row in enumerate(rows)}
    return pandas.DataFrame(columns)


def _checksum(frame: "pandas.DataFrame") -> str:
    digest = hashlib.sha256()
    for name, column in frame.items():
        values = column.to_numpy()
        if values.dtype.kind in "fi":
            content = np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes()
        else:
            content = ",".join(map(str, values)).encode()
        digest.update(str(name).encode() + content)
    return digest.hexdigest()


def save(dataset: "xarray.Dataset", path: Place) -> None:
    """Write a sweep. An existing file is replaced, or intact."""
    if not _is_csv(path):
        write_dataset(path, dataset, _KIND, FORMAT_VERSION)
        return
    frame, content = to_frame(dataset), io.BytesIO()
    about = {name: json.loads(dataset.attrs[name]) for name in _ATTRIBUTES}
    about |= {"shape": dataset["result"].shape, "checksum": _checksum(frame)}
    frame[_ABOUT] = [json.dumps(mark(_KIND, FORMAT_VERSION) | about), *[""] * (len(frame) - 1)]
    frame.to_csv(content, index=False, lineterminator="\n")
    write(path, content.getbuffer())


def _from_csv(path: Place) -> "xarray.Dataset":
    import pandas
    import xarray

    with Path(path).expanduser().open("rb") as file:
        try:
            frame = pandas.read_csv(file, dtype={_ABOUT: str})
            frame = frame.dropna(how="all")
            about = dict(json.loads(frame.pop(_ABOUT).dropna().iloc[0]))
        except (KeyError, IndexError, TypeError, ValueError):
            raise ValueError(
                f"{path} is not a sweep as rsbjax saved it: that has a header in its first line, "
                f"commas between its columns, and a last column {_ABOUT!r}."
            ) from None
    check_version(path, about, _KIND, FORMAT_VERSION)
    if _checksum(frame) != about["checksum"]:
        raise ValueError(
            f"{path} has changed since rsbjax saved it: rows or columns were added, removed or "
            "sorted, or numbers were rounded."
        )
    names, shape = about["settings"]["over"], tuple(about["shape"])
    axes, variables = {}, {}
    for place, name in enumerate(names):
        values = np.moveaxis(frame.pop(name).to_numpy(float).reshape(shape), place, -1)
        axes[name] = values.reshape(-1, shape[place])[0]
    for name, dimension, _ in table.OPF if about["settings"]["opf"] else ():
        block = frame.filter(regex=rf"^{name}_\d+$").to_numpy(float)
        variables[name] = (*names, dimension), block.reshape(*shape, -1)
    for name in frame.filter(regex="^(?!opf_)"):
        variables[name] = names, frame[name].to_numpy().reshape(shape)
    return xarray.Dataset(variables, axes, {name: json.dumps(about[name]) for name in _ATTRIBUTES})


def load_sweep(path: Place) -> "xarray.Dataset":
    """Read a sweep that `sweep` saved, finished or not, as netCDF or CSV.

    Raises:
        ValueError: If the file is damaged, has been edited, or is not a sweep.
    """
    import xarray

    try:
        if _is_csv(path):
            found = _from_csv(path)
        else:
            found = xarray.decode_cf(read_dataset(path, _KIND, FORMAT_VERSION))
        axes = {name: found[name].values for name in json.loads(found.attrs["settings"])["over"]}
        attrs = {name: found.attrs[name] for name in _ATTRIBUTES}
        own = table.to_dataset(table.from_dataset(found.transpose(*axes, ...)), axes, attrs)
        return own.assign(found.drop_vars(own.variables))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: a part is missing or invalid ({error}).") from error
