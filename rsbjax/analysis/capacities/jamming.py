"""The capacity of spherical synapses as a model, whose objective is minus the load."""

from typing import Any

import equinox as eqx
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
from rsbjax.replica.model import Model
from rsbjax.replica.with_scalars import WithScalars


class Jamming(AbstractModel):
    """Its `free_energy` is minus the capacity, and its Delta(0) is 1."""

    allowed: Allowed
    own: Model | None = None
    """A model whose patterns have a start or a variance of their own."""

    @property
    def T(self) -> Array:
        return jnp.zeros(())

    @property
    def scalars(self) -> Any:  # type: ignore[override]
        return {} if self.own is None else self.own.scalars

    @property
    def remaps(self) -> bool:
        return self.own is not None and self.own.remaps

    def overlaps(self, steps: Steps) -> Steps:
        return steps if self.own is None else self.own.overlaps(steps)

    def own_steps(self, steps: Steps) -> Steps:
        return steps if self.own is None else self.own.own_steps(steps)

    def starts(self) -> Array:
        assert self.own is not None
        return self.own.roomiest()[None]

    def checks(self) -> list[Check]:
        return [must_be_finite("The breakpoints", self.allowed.points)]

    def describe(self) -> str:
        return "Spherical synapses at capacity\nThe free energy is minus the load"

    def _at(self, resolution: Resolution, coordinates: Array | None = None) -> Jammed:
        forbidden = Boundary(Partial(Allowed.violated, self.allowed), self.allowed.points, False)
        if self.own is None:
            return Jammed(forbidden, None, resolution)
        (patterns,) = self.own._declared(coordinates).patterns
        forbidden = eqx.tree_at(
            lambda a: a.start, forbidden, patterns.start, is_leaf=lambda a: a is None
        )
        return Jammed(forbidden, patterns.variance, resolution)

    def functional(self, satisfiable: Array, resolution: Resolution) -> AbstractFunctional:
        if not self.scalars:
            return self._at(resolution)
        return WithScalars(Partial(Jamming._at, self, resolution), False)

    def observables(self, steps: Steps, objective: Array, response: Array) -> Observables:
        zero, one = jnp.zeros(()), jnp.ones(())
        overlaps, scalars = (one, 1 - steps.u_max, one), self.ranges().values(steps.scalars)
        return Observables(objective, zero, zero - jnp.inf, *overlaps, steps.eta, zero, scalars)

    def scale(self, objective: Array, satisfiable: Array) -> Array:
        return jnp.abs(objective)


def jamming(model: Model, self_overlap: Array | float = 1.0) -> Jamming:
    """That of a model with one channel of patterns, in units of this self-overlap."""
    (patterns,) = model._declared().patterns
    allowed = patterns.allowed().in_units(jnp.sqrt(self_overlap))
    return Jamming(allowed, None if patterns.plain else model)
