"""What `solve` returns."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.autodiff import without_derivative
from rsbjax._core.checks import enforce, everywhere, require_float64
from rsbjax._core.control import is_concrete, stop_gradient
from rsbjax._core.differences import by_points
from rsbjax._core.files import Place
from rsbjax._core.memory import remembered
from rsbjax._core.stages import stage
from rsbjax._core.text import with_error
from rsbjax.observables import stability
from rsbjax.observables.order_parameter import OrderParameter
from rsbjax.observables.overlaps import Overlaps
from rsbjax.observables.rates import Rates, Source
from rsbjax.observables.remapping import own_overlaps
from rsbjax.observables.stabilities import Stabilities, stabilities
from rsbjax.order.state import State, finest
from rsbjax.order.steps import Steps
from rsbjax.pde.fields import Fields, tabulated
from rsbjax.pde.grid import Resolution
from rsbjax.pde.probes import overlaps, triples
from rsbjax.pde.term import ParisiTerm
from rsbjax.replica.abstract import AbstractModel, Observables
from rsbjax.replica.functional import AbstractFunctional
from rsbjax.solver import storage
from rsbjax.solver.bounds import bounds
from rsbjax.solver.codes import Outcome, Phase, Result
from rsbjax.solver.doubling import doubled
from rsbjax.solver.estimate import Convergence
from rsbjax.solver.settings import Settings, shape

Value = TypeVar("Value")

# At T = 0 a scaled replicon smaller than this has no sign.
_MARGINAL = 1e-5
# The error that the grids leave in a replicon.
_GRID_ERROR = 1e-7


@stage(heavy=True)
def _functional(
    model: AbstractModel, satisfiable: Array, resolution: Resolution
) -> AbstractFunctional:
    return model.functional(satisfiable, resolution)


def _of_state(
    function: Callable[..., Array],
    grid: Resolution,
    rough: bool,
    model: AbstractModel,
    state: State,
    q: Any,
) -> Array:
    """`function(functional, steps, stretches, q)`, where `q` holds overlaps as they are shown."""
    steps, stretches = finest(state, np.bool_(rough))
    functional = _functional(model.packed(), steps.satisfiable, grid)

    def own(q: Array) -> Array:
        if model.remaps:
            q = own_overlaps(model, steps, q.ravel() / model.overlaps(steps).norm).reshape(q.shape)
        else:
            q = q / steps.norm
        return jnp.clip(q, 0.0, 1 - model.domain().closest)

    return function(functional, steps, stretches, jax.tree.map(own, q))


def _conjugates(functional: AbstractFunctional, steps: Steps, _: Any, q: Array) -> Array:
    return stability.conjugates(functional, steps, q)


def _ordered(functional: AbstractFunctional, steps: Steps, stretches: Any, q: Array) -> Array:
    """The replicon, continued straight to where its first overlap is not the lowest."""
    mirrored = jnp.concatenate([q[:1], q[:1] + jnp.abs(q[1:] - q[:1])])
    on_diagonal = jnp.concatenate([q[:1], jnp.maximum(q[1:], q[:1])])
    both = (
        stability.replicons(functional, steps, stretches, jnp.minimum(a, 1.0))
        for a in (on_diagonal, mirrored)
    )
    return 2 * next(both) - next(both)


def _hessian(functional: AbstractFunctional, steps: Steps, _: Any, q: tuple) -> Array:
    return stability.hessian(functional, steps, *q)


@stage(heavy=False)
def _parisi(functional: AbstractFunctional, steps: Steps) -> tuple[ParisiTerm, Steps] | None:
    return functional.parisi(steps.thawed())


class Solution(eqx.Module):
    """A solved state. The numbers of a failed solve are NaN, and `result` says why."""

    free_energy: Array
    """Per synapse or spin."""
    energy: Array
    """Per pattern, or per spin."""
    entropy: Array
    """Per synapse or spin."""
    self_overlap: Array
    """Q, which is 1 unless the prior or a spectrum frees it."""
    q_min: Array
    """The least overlap."""
    q_ea: Array
    """The greatest overlap, which is Edwards and Anderson's."""
    eta: Array
    """(self_overlap - q_ea) / T, and its limit at T = 0."""
    break_point: Array
    """x just below q_ea; 0 for RS, and at T = 0 beyond capacity."""
    scalars: dict[str, Array]
    """The model's scalar order parameters and its outputs, by name."""
    error: Observables
    """An estimated absolute error for each of the above; 0 for an infinite value."""
    opf: OrderParameter
    """The order parameter function x(q)."""
    phase: Phase
    """The shape of x(q); it prints as a word, and compares equal to it."""
    stable: Array
    """Whether no replicon is negative and no admissible change of x(q) raises the free energy."""
    result: Result
    """Whether the solve converged, or else the reason why not."""
    convergence: Convergence
    """The solutions with ever more steps that these numbers rest on."""
    model: AbstractModel
    """What was solved, with your own functions fixed as they were then."""
    settings: Settings = eqx.field(static=True)
    """The other arguments of `solve`."""
    _state: State
    """In the overlaps that the solver works in."""
    _rates: Rates

    @property
    def converged(self) -> Array:
        """Whether `tol` was reached and confirmed."""
        return self.result.code == Outcome.CONVERGED

    def _remembered(self, name: str, compute: Callable[[], Value]) -> Value:
        def checked() -> Value:
            self._check_solved()
            if not self._has_state():
                raise ValueError(
                    "Exactly at capacity the state is only a limit: move alpha off it."
                )
            return compute()

        return remembered(self, name, checked)

    def _check_single(self) -> None:
        if self.free_energy.ndim:
            raise ValueError("This is a batch of solutions: index it first, as in sol[0].")

    def _check_solved(self) -> None:
        require_float64()
        self._check_single()
        if is_concrete(self.result) and not self.converged:
            raise ValueError(f"This solve failed ({self.result}), so it has no state.")

    def _has_state(self) -> bool:
        steps = self._state.steps
        return not (
            is_concrete(steps) and steps.satisfiable and steps.count == 1 and steps.eta == 0
        )

    def _has_fields(self) -> bool:
        return self._has_state() and self._parisi() is not None

    def _resolution(self) -> Resolution:
        return shape(self.settings.tol)[1]

    def _source(self) -> Source:
        return Source(self.model, self._state, self._rates)

    def _finest(self) -> State:
        """The state that its functions come from."""
        model, state, past = stop_gradient((self.model, self._state, self.convergence.objective))
        if self.settings.ansatz != "FullRSB()":
            return state
        return self._remembered(
            "_doubled", lambda: doubled(model.packed(), state, past[-1], self._resolution())
        )

    def _computed(self, function: Callable[..., Array], q: Any, error: bool = False) -> Array:
        """A function of the state, with its derivative by the model; or else its error."""
        self._remembered("checked", lambda: None)
        at = partial(_of_state, function, self._resolution().sharper())
        fixed = stop_gradient((self.model, self._state, q))
        value = at(False, fixed[0], self._finest(), fixed[2])
        if error:
            change = jnp.abs(jnp.where(jnp.isinf(value), 0.0, at(True, *fixed) - value))
            return without_derivative(2 * change + _GRID_ERROR, (self.model, q))
        return self._source().differentiable(value, partial(at, False), fixed[2])

    def _by_overlaps(self, function: Callable[..., Array], value: Array, q: Array) -> Array:
        """`value`, with its derivative by each row of `q`."""
        at = partial(_of_state, function, self._resolution().sharper(), False)
        for row in range(len(q)):

            def moved(points: Array, given: tuple, row: int = row) -> Array:
                model, state, q = given
                return at(model, state, q.at[row].set(points)).reshape(points.shape)

            value = by_points(value, q[row], (self.model, self._state, q), moved)
        return value

    def _functional(self) -> AbstractFunctional:
        model, steps = stop_gradient(self.model), self._state.steps
        return self._remembered(
            "_finer_functional",
            lambda: _functional(model.packed(), steps.satisfiable, self._resolution().sharper()),
        )

    def _parisi(self) -> tuple[ParisiTerm, Steps] | None:
        return _parisi(self._functional(), stop_gradient(self._state.steps))

    @property
    def bounds(self) -> tuple[Array, Array]:
        """A lower and an upper bound on f. The upper is infinite unless f is concave in x(q)."""

        def compute() -> tuple[Array, Array]:
            numbers = self.free_energy, self.error.free_energy, self.convergence.objective[-1]
            own = stop_gradient((self.model, self._state, numbers))
            return without_derivative(bounds(*own, self._resolution()), self.model)

        self._check_solved()
        return remembered(self, "bounds", compute)

    @property
    def overlaps(self) -> Overlaps:
        """P(q): `.atoms`, `.density(q)`, and both divided by T under `.scaled`."""
        require_float64()
        return Overlaps(self.opf)

    @property
    def stabilities(self) -> Stabilities:
        """rho(Delta): `.density(y)`, `.atoms`, `.gaps`, `.mean(fn)`, and the retrieval map."""
        return self._remembered(
            "_stabilities",
            lambda: stabilities(self._source(), self._resolution().finer(), self._finest()),
        )

    @property
    def local_fields(self) -> Stabilities:
        """The distribution of the field on a spin, h included: a spin glass's `stabilities`."""
        return self.stabilities

    @property
    def fields(self) -> Fields:
        """The PPDE's solution for `opf.steps()`, which `spde` and `rsbjax.toolkit` take."""

        def compute() -> Fields:
            if (parisi := self._parisi()) is None:
                raise ValueError(
                    "This model solves no PDE, so it has no fields: the high-temperature limit "
                    "and spherical spin glasses are in closed form."
                )
            return without_derivative(tabulated(*parisi, self.opf._overlaps), self.model)

        return self._remembered("_fields", compute)

    def q_hat(self, q: ArrayLike) -> Array:
        """Györgyi's conjugate overlap at each q, Eq. 8.4; if satisfiable, times beta^2.

        It is the variance of the field on a synapse or spin. With x(q) it gives q-hat(x).
        """
        (q,), checks = overlaps(self.self_overlap, q=q)
        enforce(checks)
        own = q[None] * self.self_overlap
        conjugates = self._by_overlaps(_conjugates, self._computed(_conjugates, own)[0], own)
        unresolved = (
            q > 1 - self.model.domain().closest
        ) & ~self._state.steps.thawed().zero_temperature
        conjugates = jnp.where(unresolved, jnp.where(q == 1, jnp.inf, jnp.nan), conjugates)
        return jnp.where(everywhere(checks) & self.converged, conjugates, jnp.nan)

    def replicon(
        self, q1: ArrayLike, q2: ArrayLike | None = None, q3: ArrayLike | None = None
    ) -> Array:
        """Györgyi's Eq. 7.30 times D(q2) D(q3): 1 without interactions, and negative if unstable.

        For independent synapses it is the bracket of Eq. 8.30.
        The arguments broadcast, q2 and q3 default to q1, and neither may be below it. The result is
        an eigenvalue where x(q) rises at all three.
        """
        return self._replicon(q1, q2, q3, False)

    def replicon_error(
        self, q1: ArrayLike, q2: ArrayLike | None = None, q3: ArrayLike | None = None
    ) -> Array:
        """The estimated absolute error of `replicon`."""
        return self._replicon(q1, q2, q3, True)

    def _replicon(self, q1: Any, q2: Any, q3: Any, error: bool) -> Array:
        q, checks = triples(q1, q2, q3, self.self_overlap)
        enforce(checks)
        q *= self.self_overlap
        replicons = self._computed(stability.replicons, q, error)
        replicons = replicons if error else self._by_overlaps(_ordered, replicons, q)
        return jnp.where(everywhere(checks) & self.converged, replicons, jnp.nan)

    @property
    def at_eigenvalue(self) -> Array:
        """De Almeida and Thouless's eigenvalue, Eq. 7.83: the replicon at q_ea, not scaled.

        At T = 0 beyond capacity it is infinite, or NaN where the scaled one vanishes. For a frozen
        state it is that at the overlap below the self-overlap.
        """
        require_float64()
        steps = self.opf._steps
        q = jnp.where(steps.is_frozen, self.opf._overlap(steps.u[1]), self.q_ea)
        scaled, zero_temperature = self.replicon(q), steps.zero_temperature & ~steps.is_frozen
        signless = zero_temperature & ((jnp.abs(scaled) < _MARGINAL) | self._state.pieces.used[0])
        return jnp.where(signless, jnp.nan, scaled / (self.self_overlap - q) ** 2)

    def longitudinal_hessian(self, q1: ArrayLike, q2: ArrayLike | None = None) -> Array:
        """The second derivative of f by beta x(q1) and beta x(q2), for each q1 and each q2.

        q2 defaults to q1. In the satisfiable phase it is that of minus the entropy by x.
        """
        (q1, q2), checks = overlaps(self.self_overlap, q1=q1, q2=q1 if q2 is None else q2)
        enforce(checks)
        q = q1 * self.self_overlap, q2 * self.self_overlap
        hessian = self._computed(_hessian, q) / self._state.steps.norm**2
        valid = jnp.logical_and.outer(*(check.holds for check in checks)) & self.converged
        return without_derivative(jnp.where(valid, hessian, jnp.nan), (self.model, q))

    def save(self, path: Place) -> None:
        """Write a netCDF file that `rsbjax.load` reads. It replaces only an earlier solution."""
        if not is_concrete(self):
            raise ValueError(
                "A solution cannot be saved inside jit, vmap or grad: return it first."
            )
        self._check_solved()
        storage.save(vars(self), self.fields if self._has_fields() else None, path)

    def __getitem__(self, index: Any) -> "Solution":
        """Part of a batch that `jax.vmap` made."""
        require_float64()
        if not self.free_energy.ndim:
            raise TypeError("This is a single solution, not a batch.")
        if is_concrete(index):
            np.empty(self.free_energy.shape)[index]  # JAX would clamp an index that is out of range
        return jax.tree.map(
            lambda leaf: jnp.asarray(leaf)[index] if eqx.is_array(leaf) else leaf, self
        )

    def _numbers(self) -> Observables:
        """Those that have errors."""
        return Observables(*(getattr(self, name) for name in Observables._fields))

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values."""
        self._check_single()
        return {
            **{name: float(value) for name, value in self._numbers().named().items()},
            "error": {name: float(error) for name, error in self.error.named().items()},
            "phase": str(self.phase),
            "stable": bool(self.stable),
            "converged": bool(self.converged),
            "result": str(self.result),
        }

    def __repr__(self) -> str:
        if self.free_energy.ndim or not is_concrete(self):
            return f"Solution(shape={self.free_energy.shape}, phase={self.phase})"
        summary = self.to_dict()
        if not summary["converged"]:
            return f"{self.model.describe()}\n\nNot converged: {self.result}"
        rows = {
            "phase": summary["phase"],
            "stable": "yes" if summary["stable"] else "no: this ansatz is not the true maximum",
            **{name: with_error(summary[name], error) for name, error in summary["error"].items()},
        }
        width = max(13, *map(len, rows))
        table = "\n".join(f"{name:<{width}} {text}" for name, text in rows.items())
        return f"{self.model.describe()}\n\n{table}"


def load(path: Place, like: AbstractModel | None = None) -> Solution:
    """Read a solution that `Solution.save` wrote.

    Args:
        path: The file.
        like: For a model with a `Potential`, `Prior` or class of your own, a model with the same
            functions. Every number, their parameters included, still comes from the file.

    Raises:
        ValueError: If the file is damaged or is not a saved solution, or if `like` is missing or
            has other functions.
    """
    require_float64()
    if like is not None and not isinstance(like, AbstractModel):
        raise ValueError(f"like must be a model such as Perceptron(alpha=3), not {like!r}.")
    parts, tables = storage.read(path, like)
    solution = Solution(**parts)
    if tables:
        tables |= zip(("_term", "_steps"), solution._parisi() or (), strict=True)
        solution._remembered("_fields", lambda: Fields(**tables))
    return solution
