"""The function from which the PPDE starts."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._autodiff import two_derivatives

MAX_BREAKPOINTS = 8

WALL = 1e15
"""The value of a boundary function where the Boltzmann weight is exactly 0."""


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

    def span(self, reach: float) -> Array:
        """The range of y that every grid covers."""
        points = jnp.append(lax.stop_gradient(self.breakpoints), 0.0)
        return jnp.stack([points.min() - reach, points.max() + reach])
