"""The function from which the PPDE starts."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from rsbjax._autodiff import two_derivatives

MAX_BREAKPOINTS = 8

WALL = 1e15
"""The value of a boundary function where the Boltzmann weight is exactly 0."""


def _stretched(function: Callable[[Array], Array], unit: Array, y: Array) -> Array:
    return function(unit * y)


class Boundary(eqx.Module):
    """The boundary condition f(1, y) = value(y)."""

    value: Callable[[Array], Array]
    """A function of a scalar, smooth between the breakpoints."""
    breakpoints: Array
    """Its kinks and jumps; at least one point."""
    smooth_bend: bool = eqx.field(static=True)
    """Whether it may bend sharply away from its breakpoints."""

    def __call__(self, y: Array) -> Array:
        return jnp.vectorize(self.value)(y)

    def derivatives(self, y: Array) -> tuple[Array, Array, Array]:
        """Value, slope and curvature."""
        return two_derivatives(self, y)

    def in_units(self, unit: Array) -> "Boundary":
        """The same condition for a y that is measured in this unit."""
        value = Partial(_stretched, self.value, unit)
        return Boundary(value, self.breakpoints / unit, self.smooth_bend)

    def span(self, reach: float) -> Array:
        """The range of y that every grid covers."""
        points = jnp.append(lax.stop_gradient(self.breakpoints), 0.0)
        return jnp.stack([points.min() - reach, points.max() + reach])
