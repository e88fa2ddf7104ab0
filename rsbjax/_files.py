"""Files that are written whole or not at all, and netCDF files that say what they hold."""

import numbers
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray

Place = str | os.PathLike[str]


def write(path: Place, content: bytes | memoryview) -> None:
    """Put `content` at `path`. If that fails, whatever was there is intact."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def mark(kind: str, format_version: int) -> dict[str, Any]:
    """The attributes that say what a file holds."""
    return {
        "format": f"rsbjax {kind}",
        "format_version": format_version,
        "rsbjax_version": version("rsbjax"),
    }


def check_version(path: Place, attributes: Mapping, kind: str, format_version: int) -> None:
    """Raise unless the file is of this `kind`, in this version of its format or an earlier one."""
    name, found = str(attributes.get("format")), attributes.get("format_version")
    if name != f"rsbjax {kind}" or not isinstance(found, numbers.Integral):
        other = f": it holds a {name.removeprefix('rsbjax ')}" * name.startswith("rsbjax ")
        raise ValueError(f"{path} is not a {kind} that rsbjax saved{other}.")
    if int(found) > format_version:
        raise ValueError(
            f"{path} has format version {found}, but rsbjax reads up to {format_version}: "
            "upgrade it."
        )


def write_dataset(path: Place, dataset: "xarray.Dataset", kind: str, format_version: int) -> None:
    """Write `dataset` with checksums on its arrays, marked as this `kind` of file."""
    encoding = {
        # Words of varying length could have no checksum.
        name: {"zlib": True, "fletcher32": True} | ({"dtype": "S1"} if a.dtype.kind == "U" else {})
        for name, a in dataset.variables.items()
        if a.ndim
    }
    marked = dataset.assign_attrs(mark(kind, format_version))
    write(path, marked.to_netcdf(engine="h5netcdf", encoding=encoding))


@contextmanager
def _readable(path: Place) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"{path} cannot be read: it is truncated, damaged or not a netCDF-4 file."
        ) from error


def read_dataset(path: Place, kind: str, format_version: int) -> "xarray.Dataset":
    """Read a file that passes `check_version`, without decoding its variables."""
    import xarray

    with Path(path).expanduser().open("rb") as file:
        with _readable(path):
            lazy = xarray.open_dataset(file, engine="h5netcdf", decode_cf=False, phony_dims="sort")
        with lazy:
            check_version(path, lazy.attrs, kind, format_version)
            with _readable(path):
                return lazy.load()
