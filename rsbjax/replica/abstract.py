"""What the solver asks of a model."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.checks import Check, require_float64, with_array_leaves
from rsbjax._core.control import is_concrete
from rsbjax._core.snapshots import with_snapshots
from rsbjax.order.domain import SelfOverlapDomain
from rsbjax.order.scalars import MAGNETISATION, Branch, Ranges
from rsbjax.order.steps import Steps
from rsbjax.pde.boundary import Boundary
from rsbjax.pde.grid import Resolution
from rsbjax.replica.functional import AbstractFunctional


class Observables(NamedTuple):
    """The numbers that describe a state, or their errors."""

    free_energy: Array
    energy: Array
    entropy: Array
    self_overlap: Array
    q_min: Array
    q_ea: Array
    eta: Array
    break_point: Array
    scalars: dict[str, Array] = {}

    def vector(self) -> Array:
        """All of them, with the scalars in the order of their names."""
        return jnp.stack(jax.tree.leaves(self))

    def filled(self, vector: Any) -> "Observables":
        """The inverse of `vector`, for these names."""
        return jax.tree.unflatten(jax.tree.structure(self), list(vector))

    def times(self, unit: Array) -> "Observables":
        """Those of a model whose energies and T are multiplied by `unit`."""
        f, energy = unit * self.free_energy, unit * self.energy
        return self._replace(free_energy=f, energy=energy, eta=self.eta / unit)

    def named(self) -> dict[str, Array]:
        """All of them by name."""
        return dict(zip(NUMBERS, self[:-1], strict=True)) | self.scalars


NUMBERS = Observables._fields[:-1]
"""The names of those that every model has."""

# What else a result's dictionary, its dataset or its file holds.
_TAKEN = "phase", "stable", "converged", "result", "error", "at_replicon", "about", "objective"
_TAKEN_AXES = ("node", "step", "steps", "end", "rung", "overlap", "point", "piece", "term", "place")
_TAKEN_STEMS = ("opf_", "pieces_", "fields_", "convergence_")


def check_names(names: Iterable[Any]) -> None:
    """Raise unless a model's scalars and outputs can stand beside the other results."""
    own = list(names)
    for name in own:
        if not (isinstance(name, str) and name.isidentifier()) or name.startswith(_TAKEN_STEMS):
            raise ValueError(f"{name!r} cannot name a scalar or an output: choose another word.")
    numbers = [name.lower() + ending for name in (*NUMBERS, *own) for ending in ("", "_error")]
    name, count = Counter([*numbers, *_TAKEN, *_TAKEN_AXES]).most_common(1)[0]
    if count > 1:
        raise ValueError(f"Two results would be called {name!r}: rename that scalar or output.")


class AbstractModel(eqx.Module):
    """A functional of the order parameter that is to be maximised.

    Its value, the objective, is the free energy, or minus the entropy where the steps are marked
    satisfiable.
    """

    scalars: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The name and the range of each scalar over which f is a minimum."""

    if TYPE_CHECKING:  # a field of some models, and a constant of others

        @property
        def T(self) -> Array: ...

    @abstractmethod
    def checks(self) -> list[Check]:
        """The conditions on the parameters."""

    @abstractmethod
    def describe(self) -> str:
        """The parameters and conventions, for the head of a printed solution."""

    @abstractmethod
    def functional(self, satisfiable: Array, resolution: Resolution) -> AbstractFunctional:
        """The objective, on this discretisation."""

    @abstractmethod
    def observables(self, steps: Steps, objective: Array, response: Array) -> Observables:
        """The state's numbers; `response` is as in `Evaluation`."""

    def outputs(self, state: Observables) -> Mapping[str, Any]:
        """Further numbers by name, as JAX functions of a solution's numbers and `scalars`."""
        return {}

    @property
    def magnetised(self) -> bool:
        """Whether it has a field, and reports the magnetisation that goes with that."""
        return False

    @property
    def names(self) -> list[str]:
        """Those of the numbers in `Observables.scalars`."""
        return sorted({*self.scalars, *[MAGNETISATION] * self.magnetised})

    def widths(self) -> np.ndarray:
        """Those of the ranges that go with `names`."""
        known = dict(zip(*self.ranges()[:2], strict=True))
        return np.array([known.get(name, 1.0) for name in self.names])

    def starts(self) -> Array:
        """The coordinates of the scalars, in rows, from which the lowest minimum is looked for."""
        return jnp.asarray(self.ranges().starts({}))

    @property
    def may_be_critical(self) -> bool:
        """Whether a flat minimum over the scalars may be about to give way."""
        return bool(self.scalars)

    def including(self, names: Iterable[str]) -> "AbstractModel":
        """The same model, with those of these parameters that it leaves out while they are 0."""
        return self

    @property
    def remaps(self) -> bool:
        """Whether the solver's overlaps are others than those which a solution shows."""
        return False

    def overlaps(self, steps: Steps) -> Steps:
        """The same x(q), in the overlaps that a solution shows."""
        return steps

    def own_steps(self, steps: Steps) -> Steps:
        """The inverse of `overlaps`."""
        return steps

    def shown_domain(self) -> SelfOverlapDomain:
        """`domain` for the overlaps that a solution shows."""
        return self.domain()

    @property
    def concave(self) -> bool:
        """Whether the objective is known to be concave in x(q)."""
        return False

    def ranges(self) -> Ranges:
        """Those of the scalars."""
        return Ranges.of(self.scalars)

    def reduced(self) -> tuple["AbstractModel", Array]:
        """The model with its energies and T divided by a unit that scales with them, and the unit.

        The solver's starts and thresholds are written in it. For SK and `Power` it is 1.
        """
        return self, jnp.ones(())

    def diagnosis(self) -> str:
        """A sentence on what is wrong with a user's functions, if a fault can be found."""
        return ""

    def domain(self) -> SelfOverlapDomain:
        """What is open besides the shape of x(q)."""
        return SelfOverlapDomain.fixed()

    def guess(self, T: Array, low: Array, branch: Branch) -> tuple[Array, Array]:
        """eta over the self-overlap, and the latter, of an RS start with a high or a `low` q."""
        domain = self.domain()
        norm = jnp.where(domain.free & jnp.isfinite(branch.norm), branch.norm, domain.norm)
        return domain.spread * jnp.where(low, 0.9 / T, 1 / (1 + 2 * T)), norm

    def restraint(self, steps: Steps) -> Array:
        """A curvature in the self-overlap's logarithm that makes f convex in it here."""
        return jnp.zeros(())

    @property
    def frees_norm(self) -> bool:
        """Whether models of this form may have the self-overlap as an order parameter."""
        return False

    @property
    def varies_norm(self) -> bool:
        """Whether the solver may have to vary the self-overlap."""
        return False

    def packed(self) -> "AbstractModel":
        """The same model, in a form whose compiled solver serves more models."""
        return self

    def plain_term(self, satisfiable: Array) -> tuple[Boundary, Array] | None:
        """Its boundary function and load, if it is on the sphere and that has no smooth bend."""
        return None

    def overload(self) -> Array:
        """Positive where the RS state is unsatisfiable at T = 0, and zero at its capacity."""
        return jnp.ones(())

    def symmetric_at_capacity(self) -> Array:
        """Whether replica symmetry holds up to the capacity, as in a convex problem."""
        return jnp.array(False)

    def admits(self, satisfiable: Array) -> list[Check]:
        """The conditions under which `functional` stands for the model."""
        return []

    def magnitude(self, steps: Steps, terms: Array) -> Array:
        """What the numerical noise in the objective is proportional to, given its summands."""
        return jnp.abs(terms).sum() + steps.T / 10

    def scale(self, objective: Array, satisfiable: Array) -> Array:
        """What a tolerance on the objective is relative to."""
        return jnp.maximum(1.0, jnp.abs(objective))


Model = TypeVar("Model", bound=AbstractModel)


def prepared(model: Model) -> Model:
    """A user's model with its functions as they are now, and with array leaves.

    `equinox.tree_at` may have put floats there.
    """
    require_float64()
    if not isinstance(model, AbstractModel):
        raise ValueError(f"model must be a model such as Perceptron(alpha=3), not {model!r}.")
    return with_snapshots(with_array_leaves(model))


def single(model: AbstractModel) -> AbstractModel:
    """A user's model, which must be one model with known numbers."""
    model = prepared(model)
    if not is_concrete(model):
        raise ValueError("This cannot run inside jit, vmap or grad: use solve there.")
    model.checks()  # refuses parameters that are arrays
    return model
