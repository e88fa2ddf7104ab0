"""Minus the load at which the volume of solutions shrinks to a point.

There the top field is the squared distance to an allowed stability over 2 eta, and both terms of f
scale alike with Delta. So f vanishes at the load -f_s / f_e, and the capacity is the least of that.
A spring holds Delta(0) at 1, which changes nothing else.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from rsbjax.order.steps import Steps
from rsbjax.pde.boundary import Boundary
from rsbjax.pde.distribution import AbstractDistribution
from rsbjax.pde.grid import Resolution
from rsbjax.pde.term import AbstractTerm, ParisiTerm
from rsbjax.replica.coupling import PriorSolved
from rsbjax.replica.functional import AbstractFunctional, Forces
from rsbjax.replica.overlap_functions import AbstractOverlapFunction
from rsbjax.replica.sphere import SphereResponse
from rsbjax.replica.variance import InVariance

# A forbidden stability costs as much as a move by this distance, which has no weight.
_UNREACHED = 16.0
_SPRING = 0.1


def _times(height: Array, function: Callable[[Array], Array], y: Array) -> Array:
    return height * function(y)


def _ratio(entropic: Array, energetic: Array, steps_delta: Array) -> Array:
    ratio = entropic / energetic
    return jnp.stack([ratio, _SPRING * lax.stop_gradient(ratio) * jnp.log(steps_delta) ** 2])


class _Local(PriorSolved):
    """That of the sphere at the load where f vanishes, over f_e."""

    energetic: Array

    def data_of(self, term: Any, T: Array) -> tuple:
        return None, (self.terms[0].data_of(term.energetic(self.steps), T),), self.loads

    def inputs(self, data: tuple, strength: Array, steps: Steps) -> tuple:
        return *super().inputs(data, jnp.ones(()), steps), steps.delta[-1]

    def linear(self, inputs: tuple) -> Array:
        entropic, (own,), _, delta = inputs
        return _ratio(entropic.sum(), self.terms[0].linear(own), delta)

    def remainder(self, jacobian: tuple) -> Array:
        return super().remainder(jacobian) / self.energetic

    def forces(self) -> Forces:
        plain = super().forces()
        scaled = ("force", "rate", "saddle_residual", "unit")
        return plain._replace(**{name: getattr(plain, name) / self.energetic for name in scaled})


class Jammed(AbstractFunctional):
    """Spherical synapses, where `forbidden` is 1 at the stabilities that are, and else 0."""

    forbidden: Boundary
    variance: AbstractOverlapFunction | None
    """As for `Patterns`."""
    resolution: Resolution = eqx.field(static=True)

    def energetic(self, steps: Steps) -> AbstractTerm:
        slope = 1.0 if self.variance is None else self.variance.derivative(jnp.ones(()), 1)
        height = _UNREACHED**2 / (2 * lax.stop_gradient(slope * steps.eta))
        cost = eqx.tree_at(
            lambda a: a.value, self.forbidden, Partial(_times, height, self.forbidden.value)
        )
        term = ParisiTerm(cost, self.resolution)
        return term if self.variance is None else InVariance(term, self.variance)

    def parisi(self, steps: Steps) -> tuple[ParisiTerm, Steps] | None:
        return self.energetic(steps).parisi(steps)

    def value(self, steps: Steps) -> Array:
        energetic = self.energetic(steps).value(steps)
        return _ratio(-steps.inverse_delta() / 2, energetic, steps.delta[-1]).sum()

    def expand(self, steps: Steps, order: int) -> _Local:
        term = self.energetic(steps).expand(steps, order)
        energetic = term.linear(term.inputs(term.data, jnp.ones(()), steps))
        load = steps.inverse_delta() / (2 * energetic)
        return _Local(SphereResponse(steps), (term,), (load,), steps, energetic)

    def distribution(self, steps: Steps) -> AbstractDistribution:
        return self.energetic(steps).distribution(steps)
