"""Channels: the ways in which disorder acts on the spins or synapses."""

from abc import abstractmethod
from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax._core.checks import Check
from rsbjax.order.steps import Steps
from rsbjax.pde.distribution import AbstractDistribution
from rsbjax.pde.grid import Resolution
from rsbjax.pde.term import AbstractClosedForm, AbstractExpansion, AbstractTerm
from rsbjax.replica.prior import AbstractPrior


class AbstractChannel(eqx.Module):
    """`Patterns`, `Covariance`, `SmallField` or `Couplings`."""

    @abstractmethod
    def checks(self) -> list[Check]:
        """The conditions on its parameters."""

    @abstractmethod
    def fingerprint(self) -> Array:
        """Some numbers that tell it from another."""

    @abstractmethod
    def over(self, unit: Array) -> Self:
        """The same with its energies divided by `unit`."""

    def unit(self, prior: AbstractPrior) -> Array | None:
        """An energy that scales with it; None if that is 1 for all of its kind."""
        return None

    def diagnosis(self) -> str:
        """A sentence on what is wrong with a user's functions, if a fault can be found."""
        return ""


class AbstractTermChannel(AbstractChannel):
    """One that adds a load times a term to f."""

    @abstractmethod
    def term(
        self, prior: AbstractPrior, satisfiable: Array, resolution: Resolution
    ) -> tuple[Array, AbstractTerm]:
        """The load and the term, whose expansion has overlaps in units of the self-overlap."""


class ClosedForm(AbstractClosedForm, AbstractTerm):
    """An energy and an entropy that do not depend on x(q). It is its own expansion."""

    data: Array
    nodes: int = eqx.field(static=True, default=0)

    def value(self, steps: Steps) -> Array:
        return self.inputs(self.data, jnp.ones(()), steps)

    def expand(self, steps: Steps, order: int) -> AbstractExpansion:
        return ClosedForm(self.data, steps.u.size)

    def distribution(self, steps: Steps) -> AbstractDistribution:
        raise ValueError("A term in closed form has no local field.")

    def data_of(self, term: "ClosedForm", T: Array) -> Array:
        return term.data

    def inputs(self, data: Array, strength: Array, steps: Steps) -> Array:
        return strength * data[0] - steps.T * data[1]

    def squares(self) -> tuple[Array, Array]:
        return jnp.zeros(self.nodes), jnp.zeros(self.nodes)

    def growth(self, node: Array, rough: bool) -> Array:
        return jnp.zeros((2, 3))

    def replicons(self, nodes: Array) -> Array:
        return jnp.zeros(nodes.shape[1:])
