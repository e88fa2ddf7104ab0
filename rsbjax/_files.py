"""Files that are written whole or not at all, and netCDF files that say what they hold."""

import os
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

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


def write_dataset(path: Place, dataset: "xarray.Dataset", kind: str, format_version: int) -> None:
    """Write `dataset` with checksums on its arrays, marked as this `kind` of file."""
    marked = dataset.assign_attrs(
        format=f"rsbjax {kind}", format_version=format_version, rsbjax_version=version("rsbjax")
    )
    arrays = (name for name, variable in dataset.variables.items() if variable.ndim)
    encoding = {name: {"zlib": True, "fletcher32": True} for name in arrays}
    write(path, marked.to_netcdf(engine="h5netcdf", encoding=encoding))


def read_dataset(path: Place, kind: str, format_version: int) -> "xarray.Dataset":
    """Read a file of this `kind`, in this version of its format or an earlier one."""
    import xarray

    with Path(path).expanduser().open("rb") as file:
        try:
            with xarray.open_dataset(
                file, engine="h5netcdf", decode_cf=False, phony_dims="sort"
            ) as lazy:
                ours = str(lazy.attrs.get("format")) == f"rsbjax {kind}"
                found = int(lazy.attrs["format_version"]) if ours else None
                if found is not None and found <= format_version:
                    return lazy.load()
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{path} cannot be read: it is truncated, damaged or not a netCDF-4 file."
            ) from error
    if found is None:
        raise ValueError(f"{path} is not a {kind} that rsbjax saved.")
    raise ValueError(
        f"{path} has format version {found}, but rsbjax reads up to {format_version}: upgrade it."
    )
