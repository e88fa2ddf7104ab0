"""The file of a sweep under way."""

import time
from pathlib import Path

import numpy as np

from rsbjax._files import Place
from rsbjax.sweeps import identity, storage, table

# Seconds between writes; and at least this many times as long as a write takes.
_INTERVAL, _IDLE = 3.0, 20


class Checkpoint:
    """Keeps `matrix` in a file that holds this sweep, or nothing yet."""

    def __init__(
        self, path: Place, matrix: np.ndarray, axes: dict[str, np.ndarray], attrs: dict[str, str]
    ) -> None:
        self._path, self._matrix, self._axes, self._attrs = path, matrix, axes, attrs
        self._saved, self._due = -1, 0.0

    def _solved(self) -> int:
        return int(np.isfinite(self._matrix[:, table.RESULT]).sum())

    def resume(self) -> None:
        """Fill the matrix from the file; or make the file, so that a bad path fails now."""
        file = Path(self._path).expanduser()
        if not file.exists() or not file.stat().st_size:
            self.write()
            return
        try:
            found = storage.load_sweep(self._path)
        except ValueError as error:
            raise ValueError(f"{error} It is left as it is: save under another name.") from error
        other = identity.difference(found, self._axes, self._attrs)
        if other:
            raise ValueError(
                f"{self._path} holds another sweep, which differs in its {other}. "
                "It is left as it is: save under another name."
            )
        self._matrix[:] = table.from_dataset(found)
        self._saved = self._solved()
        ours = table.to_dataset(self._matrix[:1], {name: np.zeros(1) for name in self._axes}, {})
        added = sorted(map(str, found.variables.keys() - ours.variables.keys()))
        if added and self._saved < len(self._matrix):
            raise ValueError(
                f"Resuming {self._path} would lose what was added to it, {', '.join(added)}: "
                "remove that, or save under another name."
            )

    def write(self) -> None:
        """Bring the file up to date."""
        start, solved = time.monotonic(), self._solved()
        if solved != self._saved:
            storage.save(table.to_dataset(self._matrix, self._axes, self._attrs), self._path)
            self._saved = solved
        self._due = start + max(_INTERVAL, _IDLE * (time.monotonic() - start))

    def write_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.write()
