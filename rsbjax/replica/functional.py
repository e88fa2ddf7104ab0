"""What the solver asks of a functional. Overlaps are in units of the self-overlap."""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from rsbjax.order.steps import Steps
from rsbjax.pde.term import AbstractExpandable, AbstractLinearised


class Forces(NamedTuple):
    """The conditions for a maximum, at each node."""

    force: Array
    """F, twice the objective's derivative by m."""
    rate: Array
    """dF/dq."""
    saddle_residual: Array
    """F over the slope of the functional's `clock`."""
    replicon: Array
    unit: Array
    """The slope of the saddle residual is their product. The replicon is 1 without interactions."""
    conjugate: Array
    """Györgyi's q-hat."""

    @staticmethod
    def blank(nodes: Array) -> "Forces":
        return Forces(*[nodes] * len(Forces._fields))

    @property
    def drift(self) -> Array:
        """Newton's step in q that would make the saddle residual vanish."""
        return -self.saddle_residual / (self.unit * self.replicon)


class AbstractLocal(AbstractLinearised):
    """A functional near one step function; `linear` returns summands."""

    def sourced(self, data: Any, sources: Array, steps: Steps) -> Any:
        """`inputs` for a strength and a further field on the spins, if it has such a field."""
        return self.inputs(data, sources[0], steps)

    @abstractmethod
    def forces(self) -> Forces:
        """At each node."""

    @abstractmethod
    def replicons(self, nodes: Array) -> Array:
        """The replicon at the three rows of `nodes`, scaled as 1 without interactions."""

    @abstractmethod
    def growth(self, node: Array, rough: bool) -> Array:
        """As `AbstractExpansion.growth`, for the saddle residual's slope over the node's `unit`."""

    def complexity(self) -> Array:
        """The entropy less the multiplicities' share, if the state freezes where that vanishes."""
        return jnp.full((), jnp.inf)

    @abstractmethod
    def second_variation(self, rows: Array, columns: Array) -> Array:
        """The second derivative by m between two lists of nodes."""


class AbstractFunctional(AbstractExpandable):
    """The objective: the free energy, or minus the entropy where the steps are satisfiable."""

    @abstractmethod
    def expand(self, steps: Steps, order: int) -> AbstractLocal: ...

    def clock(self, u: Array, steps: Steps) -> Array:
        """The variable in which G is the integral of the saddle residual."""
        return -u
