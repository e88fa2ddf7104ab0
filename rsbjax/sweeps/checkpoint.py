"""The file of a sweep under way."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import jax
import numpy as np

from rsbjax._core.files import LEFT_ALONE, Place, check_writable, has_content
from rsbjax.io.lock import locked
from rsbjax.sweeps import identity, storage, table
from rsbjax.sweeps.termination import Termination

# Seconds between writes; and at least this many times as long as a write takes.
_INTERVAL, _IDLE = 3.0, 20


class _File:
    """Keeps `matrix` in a file that holds this sweep, or nothing yet."""

    def __init__(
        self, path: Place, matrix: np.ndarray, axes: dict[str, np.ndarray], attrs: dict[str, str]
    ) -> None:
        self._path, self._matrix, self._axes, self._attrs = path, matrix, axes, attrs
        self._saved, self._due, self._lock = -1, 0.0, ExitStack()

    def _solved(self) -> int:
        return int(np.isfinite(self._matrix[:, table.RESULT]).sum())

    def _resume(self) -> None:
        if not has_content(self._path):
            return
        try:
            saved, added = storage.read(self._path)
        except ValueError as error:
            raise ValueError(f"{error} {LEFT_ALONE}") from error
        if other := identity.difference(saved, self._axes, self._attrs):
            raise ValueError(
                f"{self._path} holds another sweep, which differs in its {other}. {LEFT_ALONE}"
            )
        self._matrix[:] = table.from_dataset(saved, self._attrs)
        self._saved = self._solved()
        if added and self._saved < len(self._matrix):
            raise ValueError(
                f"Resuming {self._path} would lose what was added to it, {', '.join(added)}: "
                "remove that, or save under another name."
            )

    def open(self) -> None:
        """Lock the file, and fill the matrix from it; or make it, so that a bad path fails now."""
        storage.check_name(self._path)
        with ExitStack() as lock:
            try:
                check_writable(self._path)
                lock.enter_context(locked(self._path))
            except OSError:
                # A finished sweep is only read, so it may be read-only.
                with suppress(ValueError):
                    self._resume()
                if self._saved < len(self._matrix):
                    raise
                return
            self._resume()
            self.write()
            self._lock = lock.pop_all()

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

    def close(self) -> None:
        """Write for the last time, and free the lock."""
        with self._lock:
            self.write()


@contextmanager
def checkpoints(
    path: Place | None, matrix: np.ndarray, axes: dict[str, np.ndarray], attrs: dict[str, str]
) -> Iterator[Callable[[], None]]:
    """Fill `matrix` from the file, and save it there however the block ends.

    It yields a function to call often, which saves when that is due. Only process 0 has a file.
    """
    if path is None:
        yield lambda: None
        return
    if jax.process_index() > 0:
        # It has nothing to save, but `jax.distributed` would have it ignore the signal.
        with Termination(lambda: None).handled():
            yield lambda: None
        return
    file = _File(path, matrix, axes, attrs)
    file.open()
    termination = Termination(file.close)
    with termination.handled():
        try:
            yield termination.postponed()(file.write_if_due)
        except BaseException:
            with termination.postponed(), suppress(OSError):
                file.close()
            raise
        with termination.postponed():
            file.close()
