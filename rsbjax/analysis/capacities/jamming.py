"""The capacity of spherical synapses as a model, whose objective is minus the load."""

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from rsbjax._core.checks import Check, must_be_finite
from rsbjax.order.steps import Steps
from rsbjax.pde.boundary import Boundary
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel, Observables
from rsbjax.replica.allowed import Allowed
from rsbjax.replica.functional import AbstractFunctional
from rsbjax.replica.jamming import Jammed


class Jamming(AbstractModel):
    """Its `free_energy` is minus the capacity, and its Delta(0) is 1."""

    allowed: Allowed

    @property
    def T(self) -> Array:
        return jnp.zeros(())

    def checks(self) -> list[Check]:
        return [must_be_finite("The breakpoints", self.allowed.points)]

    def describe(self) -> str:
        return "Spherical perceptron at capacity\nThe free energy is minus the load"

    def functional(self, satisfiable: Array, resolution: Resolution) -> AbstractFunctional:
        forbidden = Partial(Allowed.violated, self.allowed)
        return Jammed(Boundary(forbidden, self.allowed.points, False), resolution)

    def observables(self, steps: Steps, objective: Array, response: Array) -> Observables:
        zero, one = jnp.zeros(()), jnp.ones(())
        overlaps = one, 1 - steps.u_max, one
        return Observables(objective, zero, zero - jnp.inf, *overlaps, steps.eta, zero)

    def scale(self, objective: Array, satisfiable: Array) -> Array:
        return jnp.abs(objective)
