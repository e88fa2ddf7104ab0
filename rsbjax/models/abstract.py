"""What the solver asks of a model."""

from abc import abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax._checks import Check, require_float64, with_array_leaves
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import AbstractTerm


class Observables(NamedTuple):
    """The numbers that describe a state, or their errors."""

    free_energy: Array
    energy: Array
    entropy: Array
    self_overlap: Array
    q_min: Array
    q_ea: Array
    eta: Array


class AbstractModel(eqx.Module):
    """A functional of the order parameter that is to be maximised.

    Its value, the objective, is the free energy, or minus the entropy where the steps are marked
    satisfiable.
    """

    if TYPE_CHECKING:  # a field of some models, and a constant of others

        @property
        def T(self) -> Array: ...

    @property
    @abstractmethod
    def load(self) -> Array:
        """The factor on the term in the objective."""

    @abstractmethod
    def checks(self) -> list[Check]:
        """The conditions on the parameters."""

    @abstractmethod
    def describe(self) -> str:
        """The parameters and conventions, for the head of a printed solution."""

    @abstractmethod
    def overload(self) -> Array:
        """Positive where the RS state is unsatisfiable at T = 0, and zero at its capacity."""

    @abstractmethod
    def symmetric_at_capacity(self) -> Array:
        """Whether replica symmetry holds up to the capacity, as in a convex problem."""

    @abstractmethod
    def term(self, satisfiable: Array, resolution: Resolution) -> AbstractTerm:
        """The part of the objective that is not in closed form."""

    @abstractmethod
    def admits(self, satisfiable: Array) -> list[Check]:
        """The conditions under which `term` stands for the model."""

    @abstractmethod
    def terms(self, steps: Steps, parisi: Array) -> Array:
        """The summands of the objective, given the value of its term."""

    @abstractmethod
    def stationarity(self, steps: Steps, slopes: Array, curvatures: Array) -> tuple[Array, Array]:
        """At each node F, twice the objective's derivative by m, and the replicon dF/dq.

        `slopes` and `curvatures` are the means over P of the squares of the fields m and chi.
        """

    @abstractmethod
    def replicon(self, steps: Steps, nodes: Array, parisi: Array) -> Array:
        """The replicon at the three rows of `nodes`, scaled as 1 without interactions.

        `parisi` is the term's own there.
        """

    @abstractmethod
    def replicon_growth(self, steps: Steps, node: Array, parisi: Array) -> Array:
        """As `AbstractExpansion.growth`, which is `parisi`, but for the replicon dF/dq."""

    @abstractmethod
    def second_variation(self, steps: Steps, rows: Array, columns: Array, parisi: Array) -> Array:
        """The objective's second derivative by m between two lists of nodes, given its term's."""

    @abstractmethod
    def observables(self, steps: Steps, objective: Array, response: Array) -> Observables:
        """The state's numbers; `response` is the derivative by the potential's strength."""

    def magnitude(self, steps: Steps, terms: Array) -> Array:
        """What the numerical noise in the objective is proportional to, given its summands."""
        return jnp.abs(terms).sum() + steps.T / 10

    @abstractmethod
    def scale(self, objective: Array, satisfiable: Array) -> Array:
        """What a tolerance on the objective is relative to."""


def prepared(model: AbstractModel) -> AbstractModel:
    """A user's model, with array leaves even if `equinox.tree_at` has put floats there."""
    require_float64()
    if not isinstance(model, AbstractModel):
        raise ValueError(f"model must be a model such as Perceptron(alpha=3), not {model!r}.")
    return with_array_leaves(model)
