"""The points at which a distribution has finite weight."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax._core.control import is_concrete


class Atoms(NamedTuple):
    """Delta functions, in rising order."""

    positions: Array
    """Where they lie."""
    weights: Array
    """The probability of each."""


def listed(atoms: Atoms, weights: Array | None = None) -> Atoms:
    """Without those whose weights, or else `weights`, are 0, unless the shapes are traced."""
    absent = lax.stop_gradient(atoms.weights if weights is None else weights) == 0
    if not is_concrete(absent):
        return Atoms(*(jnp.where(absent, 0.0, a) for a in atoms))
    return Atoms(*(a[np.flatnonzero(~absent)] for a in atoms))
