"""What `capacity` returns."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax._core.control import is_concrete
from rsbjax._core.memory import remembered
from rsbjax._core.text import with_error
from rsbjax.analysis.capacities import contacts
from rsbjax.analysis.capacities.exponents import Exponents, fitted
from rsbjax.analysis.capacities.jamming import jamming
from rsbjax.ansatz.staircase import KRSB, MAX_K, RS
from rsbjax.models.committee import TreeCommittee
from rsbjax.models.perceptron import Perceptron
from rsbjax.observables.order_parameter import OrderParameter
from rsbjax.observables.stabilities import Stabilities
from rsbjax.solver.solution import Solution
from rsbjax.solver.solve import solve


class Capacity(eqx.Module):
    """What `capacity` returns: the largest load, and the state there."""

    alpha: Array
    """Patterns per synapse."""
    error: Array
    """An estimated absolute error of `alpha`."""
    method: str = eqx.field(static=True)
    """One of "RS", "zero entropy", "1RSB"..., "full RSB", or "unbounded" if alpha is infinite."""
    self_overlap: Array
    """The synapses' mean square; with a spectrum, Bethge, Kühn and Horner's q_c."""
    stable: Array
    """Whether it is the true capacity, and not only an upper bound."""
    _model: Perceptron | TreeCommittee
    _solution: Solution | None
    scalars: dict[str, Array] = eqx.field(default_factory=dict)
    """The model's own numbers there, such as the overlap with a teacher."""

    def _state(self) -> Solution:
        """The solution there; where the volume vanishes, in units of the self-overlap."""
        if self._solution is not None:
            return self._solution
        if not 0 < self.self_overlap < jnp.inf:
            raise ValueError("Only a limit reaches this capacity, so there is no state at it.")
        return remembered(
            self, "state", lambda: solve(jamming(self._model, self.self_overlap), RS())
        )

    def _detailed(self) -> Solution:
        """The same, but in full RSB with the most steps, since small gaps converge slowly."""
        state = self._state()
        if self.method != "full RSB":
            return state
        return remembered(self, "detailed", lambda: solve(state.model, KRSB(MAX_K)))

    @property
    def opf(self) -> OrderParameter:
        """x(q). Where the volume vanishes it is known up to a factor: `beta_x` has Delta(0) = 1."""
        return self._state().opf.in_units(self.self_overlap / self._state().self_overlap)

    @property
    def stabilities(self) -> Stabilities:
        """rho(Delta). Its atoms are the contacts, and its density near them that of the gaps."""
        unit = jnp.sqrt(self.self_overlap / self._state().self_overlap)
        return self._detailed().stabilities.in_units(unit)

    @property
    def forces(self) -> Stabilities:
        """The distribution of the forces on the contacts, with a mean of 1."""
        if self.method == "zero entropy":
            raise ValueError("Discrete synapses do not jam, so they have no contacts or forces.")
        return remembered(self, "forces", lambda: contacts.forces(self._detailed().stabilities))

    def exponents(self) -> Exponents:
        """Fit the power laws of small gaps, small forces and x(q) at a full-RSB capacity.

        Raises:
            ValueError: If `method` is not "full RSB".
            ConvergenceError: If replica symmetry is broken too weakly to resolve them.
        """
        if self.method != "full RSB":
            raise ValueError(f"Only a full-RSB capacity has critical exponents, not {self.method}.")
        return remembered(self, "exponents", lambda: fitted(self._detailed()))

    def to_dict(self) -> dict[str, Any]:
        """The numbers, the method, and a spectrum's rank, as plain Python values."""
        summary = {
            **{"alpha": float(self.alpha), "error": float(self.error), "method": self.method},
            **{"self_overlap": float(self.self_overlap), "stable": bool(self.stable)},
        }
        summary |= {name: float(value) for name, value in self.scalars.items()}
        if (spectrum := getattr(self._model, "spectrum", None)) is not None:
            inputs, samples = float(spectrum.weights.sum()), spectrum.samples
            summary |= {"rank": float(spectrum.rank), "inputs": inputs}
            summary |= {"rank_tolerance": float(spectrum.tolerance)}
            summary |= {"sample_limits_rank": samples is not None and samples < inputs}
        return summary

    def __repr__(self) -> str:
        if self.alpha.ndim or not is_concrete(self):
            return f"Capacity(shape={self.alpha.shape}, method={self.method!r})"
        model, kappa = self._model, float(self._model.kappa)
        rows = {
            "alpha": with_error(float(self.alpha), float(self.error)),
            "method": self.method + ("" if self.stable else ", unstable: only an upper bound"),
            "self_overlap": f"{float(self.self_overlap):.8g}",
        }
        rows |= {name: f"{float(value):.6g}" for name, value in self.scalars.items()}
        if (spectrum := getattr(model, "spectrum", None)) is not None:
            rows["spectrum"] = spectrum.describe()
        kind, width = model.describe().partition(":")[0], max(13, *map(len, rows))
        table = "\n".join(f"{name:<{width}} {text}" for name, text in rows.items())
        return (
            f"{kind} at capacity: kappa = {kappa:.12g}\n"
            f"V(y) = {model.potential.describe()}\nPatterns per synapse\n\n{table}"
        )
