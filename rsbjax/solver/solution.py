"""What `solve` returns."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._jax import is_concrete
from rsbjax.models.abstract import AbstractModel, Observables
from rsbjax.solver.codes import Outcome, Phase, Result
from rsbjax.solver.order_parameter import OrderParameter


def _with_error(value: float, error: float) -> str:
    """The digits of `value` that hold to one unit, and an error that covers their rounding."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.10g}"
    decimals = min(max(math.floor(-math.log10(error)), 0), 16)
    shown = round(value, decimals) + 0.0
    error += abs(shown - value)
    unit = 10.0 ** (math.floor(math.log10(error)) - 1)
    return f"{shown:<14.{decimals}f} +/- {math.ceil(error / unit) * unit:.1e}"


class Solution(eqx.Module):
    """A solved state. The numbers of a failed solve are NaN, and `result` says why."""

    free_energy: Array
    """Per synapse."""
    energy: Array
    """Per pattern."""
    entropy: Array
    """Per synapse."""
    self_overlap: Array
    q_min: Array
    q_ea: Array
    eta: Array
    """(self_overlap - q_ea) / T, and its limit at T = 0."""
    error: Observables
    """An estimated absolute error for each of the above; 0 for an infinite value."""
    opf: OrderParameter
    phase: Phase
    stable: Array
    """Whether no replicon is negative and no admissible change of x(q) raises the free energy."""
    result: Result
    model: AbstractModel

    @property
    def converged(self) -> Array:
        return self.result.code == Outcome.CONVERGED

    def __getitem__(self, index: Any) -> "Solution":
        """Part of a batch that `jax.vmap` made."""
        if not self.free_energy.ndim:
            raise TypeError("This is a single solution, not a batch.")
        if is_concrete(index):
            np.empty(self.free_energy.shape)[index]  # JAX would clamp an index that is out of range
        return jax.tree.map(
            lambda leaf: jnp.asarray(leaf)[index] if eqx.is_array(leaf) else leaf, self
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values."""
        if self.free_energy.ndim:
            raise ValueError("This is a batch of solutions: index it first, as in sol[0].")
        return {
            **{name: float(getattr(self, name)) for name in Observables._fields},
            "error": {name: float(error) for name, error in self.error._asdict().items()},
            "phase": str(self.phase),
            "stable": bool(self.stable),
            "converged": bool(self.converged),
            "result": str(self.result),
        }

    def __repr__(self) -> str:
        if self.free_energy.ndim or not is_concrete(self):
            return f"Solution(shape={self.free_energy.shape}, phase={self.phase})"
        found = self.to_dict()
        if not found["converged"]:
            return f"{self.model.describe()}\n\nNot converged: {self.result}"
        rows = {
            "phase": found["phase"],
            "stable": "yes" if found["stable"] else "no: this ansatz is not the true maximum",
            **{name: _with_error(found[name], error) for name, error in found["error"].items()},
        }
        table = "\n".join(f"{name:<13} {text}" for name, text in rows.items())
        return f"{self.model.describe()}\n\n{table}"
