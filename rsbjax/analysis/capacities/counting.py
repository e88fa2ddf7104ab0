"""The load at which discrete synapses run out of entropy."""

from functools import cache

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from rsbjax.ansatz.staircase import RS
from rsbjax.errors import ConvergenceError
from rsbjax.replica.model import Model
from rsbjax.solver.solution import Solution
from rsbjax.solver.solve import solve

_ROUNDS = 40
# The entropy at which the last secant step is exact to rounding.
_CLOSE = 1e-11


def zero_entropy(model: Model, states: int) -> tuple[float, float, Solution]:
    """The load, its error, and the RS solution there, for synapses with this many values each.

    The solution has an entropy just above 0, so its `stable` is about all else.
    """

    @cache
    def at(alpha: float) -> Solution:
        loaded = eqx.tree_at(lambda model: model.alpha, model, jnp.asarray(alpha, float))
        return solve(loaded, RS(), throw=False)

    # The first moment bounds the load from above.
    unit = jnp.sqrt(model.domain().norm)
    annealed = -np.log(states) / np.log1p(
        -min(float(model._declared().patterns[0].allowed().in_units(unit).violations()), 1 - 1e-15)
    )
    low, high, alpha, known = 0.0, np.inf, 0.5 * float(annealed), [(0.0, float(np.log(states)))]
    for _ in range(_ROUNDS):
        entropy = float(at(alpha).entropy)
        low, high = (alpha, high) if entropy > 0 else (low, alpha)
        if np.isfinite(entropy):
            slope = (entropy - known[-1][1]) / (alpha - known[-1][0])
            known.append((alpha, entropy))
            if 0 <= entropy < 100 * _CLOSE and slope < 0:
                error = (float(at(alpha).error.entropy) + entropy / 10) / -slope
                return alpha - entropy / slope, error + 1e-11 * alpha, at(alpha)
            alpha += (20 * _CLOSE - entropy) / slope
        if not low < alpha < min(high, 4 * max(low, annealed)):
            alpha = (low + high) / 2 if np.isfinite(high) else 4 * low
    if np.isfinite(high) and not np.isfinite(float(at(high).entropy)):
        raise ConvergenceError(
            f"The RS state ends near alpha = {low:.6g}, before its entropy does: "
            "there is no zero-entropy capacity here."
        )
    raise ConvergenceError("The entropy does not pass through 0: it jumps, or stays positive.")
