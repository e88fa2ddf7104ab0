"""The forces that hold the marginally stored patterns at capacity."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from rsbjax._core.integrate import adapt, first_rule
from rsbjax.observables.stabilities import Rho, Stabilities
from rsbjax.pde.distribution import AbstractDistribution


class _Forces(AbstractDistribution):
    """How far, in this `unit`, the last step moves the field of a contact."""

    field: AbstractDistribution
    unit: Array
    share: Array
    breakpoints: Array

    def edges(self) -> Array:
        return self.field.edges()

    def sample(self, parameter: Array) -> tuple[Array, Array]:
        z, density = self.field.sample(parameter)
        contact = (z[:, None] == self.field.breakpoints).any(1)
        return jnp.abs(z - parameter) / self.unit, jnp.where(contact, density / self.share, 0.0)

    def density(self, y: Array) -> Array:
        walls = self.field.breakpoints[:, None, None]
        # Any closer to a wall, rounding would make a contact of its allowed side too.
        sources = walls + np.array([-1, 1])[:, None] * jnp.maximum(y, 1e-6) * self.unit
        z, density = (a.reshape(sources.shape) for a in self.field.sample(sources.ravel()))
        return jnp.where((z == walls) & (y >= 0), density, 0.0).sum((0, 1)) * self.unit / self.share


def _forces(gaps: Rho) -> Rho:
    one = jnp.ones(())
    raw = _Forces(gaps.distribution, one, one, jnp.zeros(1))
    share, total = adapt(raw, first_rule(raw), lambda force: jnp.stack([one, force]))[1]
    scaled = _Forces(gaps.distribution, total / share, share, jnp.zeros(1))
    return Rho(scaled, adapt(scaled, first_rule(scaled), jnp.ones_like)[0], gaps.total)


def forces(gaps: Stabilities) -> Stabilities:
    """Those of the state with these stabilities, normalised to a mean of 1."""
    return gaps.derived(Partial(_forces))
