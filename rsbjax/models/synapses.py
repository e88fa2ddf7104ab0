"""The measure on the synaptic vector."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax.parisi.steps import Steps


class Spherical(eqx.Module):
    """Synapses uniform on the sphere |J|^2 = N, whose volume counts as 1."""

    def terms(self, steps: Steps) -> Array:
        """The two summands of the entropic term of the free energy."""
        logarithm = jnp.log(jnp.where(steps.pinned, 1.0, steps.u[0]))
        return -jnp.stack([steps.inverse_delta(), steps.T * logarithm]) / 2

    def stationarity(self, steps: Steps) -> tuple[Array, Array]:
        """Their share of F (Györgyi's Eq. 7.77) and of its derivative by q, at each node."""
        return steps.inverse_delta_squared(), steps.delta**-2

    def replicon_growth(self, steps: Steps, node: Array) -> Array:
        """Two derivatives of 1 / Delta^2 along a step, as coefficients of 1, m and m^2."""
        delta = steps.delta[node]
        return jnp.array([[0, 2 / delta**3, 0], [0, 0, 6 / delta**4]])

    def second_variation(self, steps: Steps) -> Array:
        """Eq. 7.60 for m, with each node as the lower of the two overlaps."""
        upper, lower = steps.delta[:-1], steps.delta[1:]
        cells = steps.variance * (upper + lower) / (2 * (upper * lower) ** 2)
        return -jnp.append(jnp.cumsum(cells[::-1])[::-1], 0.0)
