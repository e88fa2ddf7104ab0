"""A sweep as a CSV table, with its attributes in the cells that follow the first row's results.

The checksum is that of the values, not of their spelling. So the reader can accept whatever form
an editor or a spreadsheet gives the table, and still never misread it.
"""

import csv
import hashlib
import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from rsbjax._core.files import Place
from rsbjax.io.netcdf import canonical
from rsbjax.sweeps import table

if TYPE_CHECKING:
    import pandas
    import xarray

ATTRIBUTES = "model", "settings", "probes"

# Below the 32,767 characters that a spreadsheet keeps in a cell.
_CELL = 32_000
# It encloses each piece of a longer text, which could otherwise pass for a formula or a number.
_FENCE = "|"
_ABOUT = re.compile(r"about(_\d+)?", re.IGNORECASE)
_WORDS, _FLAGS = ("phase", "result"), ("stable", "converged")
_SEPARATORS = ",;\t|"
# The header is the line with this name, which no title is likely to hold.
_LANDMARK = "free_energy_error"
# Far more characters than any title takes, so that a large file of another kind is soon refused.
_BEFORE_HEADER = 100_000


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


def _checksum(frame: "pandas.DataFrame", about: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    for name, column in frame.items():
        digest.update(str(name).encode() + canonical(column.to_numpy()))
    if about["format_version"] != 1:
        digest.update(json.dumps({k: v for k, v in about.items() if k != "checksum"}).encode())
    return digest.hexdigest()


def encoded(dataset: "xarray.Dataset", marks: dict[str, Any]) -> memoryview:
    """The file's content."""
    import pandas

    frame, content = to_frame(dataset), io.BytesIO()
    about = marks | {name: json.loads(dataset.attrs[name]) for name in ATTRIBUTES}
    about["shape"] = dataset["result"].shape
    text = json.dumps(about | {"checksum": _checksum(frame, about)})
    fence = _FENCE * (len(text) > _CELL)
    cells = [fence + text[start : start + _CELL] + fence for start in range(0, len(text), _CELL)]
    names = ["about", *(f"about_{j}" for j in range(1, len(cells)))]
    frame = frame.join(pandas.DataFrame([cells], columns=names))
    frame.to_csv(content, index=False, lineterminator="\n")
    return content.getbuffer()


def _cells(file: TextIO) -> tuple["pandas.DataFrame", bool]:
    """The table under its header as it is spelled, and whether there is a title above it."""
    import pandas

    start = file.read(_BEFORE_HEADER).lower()
    if _LANDMARK not in start:
        raise ValueError(f"it has no header with a column {_LANDMARK}")
    above = start.partition(_LANDMARK)[0].split("\n")[:-1]
    file.seek(0)
    *_, header = (file.readline() for _ in range(len(above) + 1))
    options: dict[str, Any] = {"skipinitialspace": True}
    options["delimiter"] = max(_SEPARATORS, key=header.count)
    names = [name.strip() for name in next(csv.reader([header], **options))]
    text = {place: str for place, name in enumerate(names) if _ABOUT.fullmatch(name)}
    frame = pandas.read_csv(file, header=None, names=range(len(names)), dtype=text, **options)
    titled = any(re.search(r"\w", line) and not re.match('"?sep=', line) for line in above)
    return frame.set_axis(names, axis=1), titled


def _stripped(column: "pandas.Series") -> "pandas.Series":
    if column.dtype.kind != "O":
        return column
    words = column.astype("string").str.strip()
    return words.where(words.fillna("") != "")


def read(path: Place) -> tuple["pandas.DataFrame", dict[str, Any], bool]:
    """The table, the attributes, and whether a title was added. None of it is checked yet."""
    import pandas

    with Path(path).expanduser().open(encoding="utf-8-sig") as file:
        try:
            frame, titled = _cells(file)
        except (ValueError, csv.Error) as error:
            cause = (
                "it is not UTF-8 text" if isinstance(error, UnicodeError) else str(error).strip()
            )
            raise ValueError(f"{path} is not a sweep as rsbjax saves it: {cause}.") from None
    frame = pandas.concat([_stripped(column) for _, column in frame.items()], axis=1)
    frame = frame.loc[frame.notna().any(axis=1), (frame.columns != "") | frame.notna().any()]
    pieces = np.array([bool(_ABOUT.fullmatch(name)) for name in frame])
    cells = map(str, frame.loc[:, pieces].dropna(how="all").to_numpy().ravel())
    try:
        about = dict(
            json.loads("".join(c.removeprefix(_FENCE).removesuffix(_FENCE) for c in cells))
        )
    except (TypeError, ValueError):
        raise ValueError(
            f"{path} is damaged or was edited: its column 'about' does not hold the whole "
            "description of the sweep."
        ) from None
    return frame.loc[:, ~pieces], about, titled


def _typed(name: str, column: "pandas.Series") -> np.ndarray:
    if name in _WORDS or column.dtype.kind != "O":
        return np.asarray(column)
    if name in _FLAGS:
        return np.asarray(column.astype(str).str.lower().map({"true": True, "false": False}))
    try:
        return column.fillna("nan").str.replace(",", ".").to_numpy(object).astype(float)
    except ValueError:
        raise ValueError(f"the column {name!r} holds something that is not a number") from None


def _as_saved(frame: "pandas.DataFrame", about: dict[str, Any]) -> "pandas.DataFrame":
    """The columns with the names, the order and the types that they were written with."""
    import pandas

    axes, own = about["settings"]["over"], table.own_columns(about["settings"])
    later = table.SINCE_FORMAT_3 * (about["format_version"] < 3)
    spelled = {name.lower(): name for name in axes + own}
    spellings = [
        name if name in axes else spelled.get(name.lower(), name.lower()) for name in frame
    ]
    names = [*axes, *(a for a in table.NUMBERS if a not in later), *own, "phase", *_FLAGS, "result"]
    for stem, *_ in table.OPF:
        names += takewhile(spellings.__contains__, (f"{stem}_{j}" for j in count()))
    for name in Counter(names) - Counter(spellings):
        raise ValueError(f"the column {name!r} is missing")
    for name in Counter(spellings) - Counter(names):
        raise ValueError(f"a column {name!r} was added")
    return pandas.DataFrame({n: _typed(n, frame.iloc[:, spellings.index(n)]) for n in names})


def decoded(path: Place, frame: "pandas.DataFrame", about: dict[str, Any]) -> "xarray.Dataset":
    """What `read` found as a dataset, if it passes its checksum."""
    import xarray

    names, shape = about["settings"]["over"], tuple(about["shape"])
    try:
        if len(frame) != np.prod(shape):
            raise ValueError(f"it has {len(frame)} rows for {np.prod(shape)} points")
        frame = _as_saved(frame, about)
        if _checksum(frame, about) != about["checksum"]:
            raise ValueError("values were rounded, edited or damaged, or rows were sorted")
    except ValueError as error:
        raise ValueError(f"{path} has changed since rsbjax saved it: {error}.") from None
    axes, variables = {}, {}
    for place, name in enumerate(names):
        values = np.moveaxis(frame.pop(name).to_numpy(float).reshape(shape), place, -1)
        axes[name] = values.reshape(-1, shape[place])[0]
    for name, dimension, _ in table.OPF if about["settings"]["opf"] else ():
        block = frame.filter(regex=rf"^{name}_\d+$").to_numpy(float)
        variables[name] = (*names, dimension), block.reshape(*shape, -1)
    for name in frame.filter(regex="^(?!opf_)"):
        variables[name] = names, frame[name].to_numpy().reshape(shape)
    return xarray.Dataset(variables, axes, {name: json.dumps(about[name]) for name in ATTRIBUTES})
