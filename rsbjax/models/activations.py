"""The covariance of a hidden unit's output between two replicas.

It is the sum of the activation's squared Hermite coefficients times the powers of the overlap. A
kink or a jump at 0 would need all of them, so a ramp's and a step's are summed in closed form.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import erf

from rsbjax._core.checks import Check
from rsbjax._core.integrate import graded
from rsbjax.replica.overlap_functions import AbstractOverlapFunction

NAMED: dict[str, Callable[[Array], Array]] = {
    "relu": lambda x: jnp.where(x > 0, x, 0.0),
    "erf": erf,
    "tanh": jnp.tanh,
    "sign": jnp.sign,
}

_TERMS = 128
# No overlap is closer to 1, where the derivatives of a ramp's and a step's covariance diverge.
_CLOSEST = 1e-15
# The share of the output's variance that the series may miss.
_MISSED = 1e-10


@cache
def _rule() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes on either side of 0, Gaussian weights, and those times each Hermite function."""
    x, weights = np.polynomial.legendre.leggauss(160)
    x, weights = 8 * np.append(x - 1, x + 1), 8 * np.tile(weights, 2)
    weights = weights * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    rows = [weights, x * weights]
    for k in range(1, _TERMS):
        rows.append((x * rows[k] - np.sqrt(k) * rows[k - 1]) / np.sqrt(k + 1))
    return x, weights, np.array(rows)


def _singular(q: Array, order: int) -> tuple[Array, Array]:
    """That derivative of the covariances of max(x, 0) and of the unit step."""
    root, exact = (jnp.sqrt(jnp.maximum((1 - q) * (1 + q), a)) for a in (_CLOSEST, _CLOSEST**2))
    angle = jnp.arctan2(q, exact)
    step = angle, 1 / root, q / root**3, (1 + 2 * q * q) / root**5, (9 + 6 * q * q) * q / root**7
    ramp = exact - 1 + q * (np.pi / 2 + angle), np.pi / 2 + angle, *step[1:]
    return ramp[order] / (2 * np.pi), step[order] / (2 * np.pi)


class OutputCovariance(AbstractOverlapFunction):
    """Cov[g(u), g(v)] / Var g, for unit Gaussians whose correlation is the overlap."""

    series: Array
    kink: Array
    jump: Array
    """The factors on the covariances of a ramp and of a step."""
    missed: Array

    relative = True

    @staticmethod
    def of(activation: Callable[[Array], Array]) -> "OutputCovariance":
        x, weights, hermite = _rule()
        sides = jax.vmap(jax.value_and_grad(activation))(jnp.array([-1e-200, 1e-200]))
        jump, kink = (jnp.diff(a)[0] ** 2 for a in sides)
        values = jax.vmap(activation)(jnp.asarray(x))
        variance = weights @ (values - weights @ values) ** 2
        ramp, step = ((hermite @ a) ** 2 for a in (np.maximum(x, 0), x > 0))
        series = ((hermite @ values) ** 2 - kink * ramp - jump * step).at[0].set(0.0) / variance
        whole = series.sum() + (kink * (np.pi - 1) / (2 * np.pi) + jump / 4) / variance
        return OutputCovariance(series, kink / variance, jump / variance, jnp.abs(1 - whole))

    def derivative(self, q: Array, order: int) -> Array:
        series, powers = self.series, np.arange(_TERMS + 1)
        for lowered in range(order):
            series = series * (powers - lowered)
        total = lax.scan(
            lambda total, a: (total * q + a, None), 0 * q, series[order:], reverse=True
        )[0]
        ramp, step = _singular(q, order)
        return total + self.kink * ramp + self.jump * step

    def rule(self, count: int) -> tuple[Any, Any]:
        return graded(count)

    def checks(self, name: str) -> list[Check]:
        sentence = (
            "The activation must vary, be finite, and be smooth except for a kink or a jump at 0."
        )
        return [Check(self.missed < _MISSED, sentence)]
