"""Progress bars."""

import sys

import jax
from tqdm import tqdm


def progress_bar(shown: bool, name: str, total: int, done: int = 0, unit: str = "point") -> tqdm:
    """A bar on standard error. A log file gets few updates."""
    return tqdm(
        desc=name,
        total=total,
        initial=done,
        unit=unit,
        disable=not shown or jax.process_index() > 0,
        mininterval=0.2 if sys.stderr.isatty() else 5.0,
        smoothing=0.05,
    )
