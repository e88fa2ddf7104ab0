"""The parametrisations of xi(t) = beta x(q(t)) dq/dt: Györgyi's Eqs. 7.66 and 7.110.

With s = 1 - t, Eq. 7.66a makes dq/dt proportional to g(s) = 1 - q_ea + 2 q_ea s. Two families
write xi as a sum of r_i g(s_i) B_i(s), over basis functions that reproduce straight lines. Then
beta x is a weighted mean of the heights r_i, and is monotone and below beta whenever they are.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core import chebyshev
from rsbjax._core.checks import whole
from rsbjax._core.integrate import gauss_legendre
from rsbjax.ansatz.abstract import AbstractAnsatz
from rsbjax.ansatz.staircase import typical
from rsbjax.order.moves import smooth_height
from rsbjax.order.opf import StepOPF, from_steps
from rsbjax.order.steps import Steps, make_steps
from rsbjax.replica.abstract import AbstractModel

MAX_N = 32

# The Gauss-Legendre nodes with which a rise is integrated over each step.
_NODES = 4


class Curve(NamedTuple):
    """The parameters of a smooth OPF."""

    bottom: Array
    """logit(1 - q_min)."""
    top: Array
    """log eta at T = 0 beyond capacity, and otherwise logit((1 - q_ea) / (1 - q_min))."""
    level: Array
    """log c at q_min, where beta x = c / (1 + T c); for `Chebyshev`, the root of c."""
    rises: Array
    """The heights rise by their squares, or by that of their series, so a plateau is regular."""
    satisfiable: Array


def depth(u_top: Array, u_max: Array, s: Array | np.ndarray) -> Array:
    """1 - q at t = 1 - s, by Eq. 7.66a."""
    return u_top + (u_max - u_top) * s * (u_top + (1 - u_top) * s)


class AbstractSmooth(AbstractAnsatz):
    """A smooth x(q) between free ends."""

    n: eqx.AbstractVar[int]

    @abstractmethod
    def _imitating(self, height: Callable[[Array], Array], steps: Steps) -> tuple[Array, Array]:
        """`level` and `rises` for about this c = m / (1 - T m), as a function of s."""

    @abstractmethod
    def _heights(self, params: Curve, s: np.ndarray, u_top: Array, eta: Array, T: Array) -> Array:
        """m between these values of s."""

    def init(self, model: AbstractModel) -> Curve:
        return self.near(typical(model, 5))

    def near(self, steps: Steps) -> Curve:
        """Parameters that imitate a step function with at least two overlaps."""
        u_top, u_max = steps.u[0], jnp.minimum(steps.u_max, 1 - 1e-14)

        def height(s: Array) -> Array:
            log_u = jnp.log(depth(u_top, u_max, s))
            m = smooth_height(steps, jnp.asarray(0), steps.count - 1, log_u)
            return m / (1 - steps.T * m)

        top = jnp.log(jnp.where(steps.zero_temperature, steps.eta, u_top / (u_max - u_top)))
        shape = self._imitating(height, steps)
        return Curve(jnp.log(u_max / (1 - u_max)), top, *shape, steps.satisfiable)

    def opf(self, params: Curve, model: AbstractModel, steps: int) -> StepOPF:
        T = jnp.where(params.satisfiable, 1.0, model.T)
        zero_temperature, u_max = T == 0, jax.nn.sigmoid(params.bottom)
        u_top = jnp.where(zero_temperature, 0.0, u_max * jax.nn.sigmoid(params.top))
        eta = jnp.where(
            zero_temperature, jnp.exp(params.top), u_top / jnp.where(zero_temperature, 1.0, T)
        )
        s, count = np.linspace(0, 1, steps + 1) ** 2, jnp.asarray(steps + 1)
        u, m = depth(u_top, u_max, s), self._heights(params, s, u_top, eta, T)
        sampled = make_steps(u, m, count, eta, T, params.satisfiable, model.domain().norm)
        return from_steps(sampled, steps + 1)


class Chebyshev(AbstractSmooth):
    """A smooth OPF whose rise along t is the square of a Chebyshev series, so that it is monotone.

    With s = 1 - t, beta x is c / (1 + T c), and dc/dt is that square over (s + sqrt(1 - q_ea))^2.
    So xi(t) stays smooth at T = 0, where beta x diverges.

    Args:
        n: The number of coefficients, from 1 to 32.
    """

    n: int = eqx.field(static=True)

    def __init__(self, n: int) -> None:
        self.n = whole("n", n, 1, MAX_N)

    def _imitating(self, height: Callable[[Array], Array], steps: Steps) -> tuple[Array, Array]:
        s, offset = jnp.array([0.15, 0.55, 1.0]), jnp.sqrt(steps.u[0])
        c = height(s)
        upper, lower = jnp.sqrt(jnp.maximum(jnp.diff(c) / jnp.diff(1 / (s + offset)), 1e-4 * c[0]))
        line = jnp.stack([upper + lower, upper - lower]) / 2
        return jnp.sqrt(c[-1]), jnp.pad(line, (0, self.n))[: self.n]

    def _heights(self, params: Curve, s: np.ndarray, u_top: Array, eta: Array, T: Array) -> Array:
        offset = jnp.sqrt(u_top + 1e-300)
        edges = 1 / (np.append((s[1:] + s[:-1]) / 2, 1.0)[::-1] + offset)
        nodes, weights = gauss_legendre(edges, _NODES)
        rises = weights * chebyshev.evaluate(params.rises, 1 / nodes - offset) ** 2
        c = params.level**2 + jnp.cumsum(rises.reshape(-1, _NODES).sum(1))[::-1]
        return c / (1 + T * c)


class AbstractBasis(AbstractSmooth):
    """xi(t) in a basis of n + 1 functions, one for each of the points s = i / n."""

    @abstractmethod
    def integrals(self, s: np.ndarray) -> np.ndarray:
        """The integral of each basis function from 0 to each s, with shape `[s, n + 1]`."""

    def _imitating(self, height: Callable[[Array], Array], steps: Steps) -> tuple[Array, Array]:
        s = np.maximum(np.linspace(1, 0, self.n + 1), 0.3 / self.n)
        c = height(jnp.asarray(s))
        rises = jnp.sqrt(jnp.maximum(jnp.diff(c[:-1]) / c[0], 1e-4))
        last = jnp.where(steps.zero_temperature, jnp.sqrt(2 * s[-1] * c[-1] / c[0]), 0.5)
        return jnp.log(c[0]), jnp.append(rises, last)

    def _heights(self, params: Curve, s: np.ndarray, u_top: Array, eta: Array, T: Array) -> Array:
        c = jnp.exp(params.level) * jnp.cumsum(jnp.append(1.0, params.rises[:-1] ** 2))
        heights, last = c / (1 + T * c), params.rises[-1]
        g = u_top + 2 * (1 - u_top) * np.linspace(1, 0, self.n + 1)[:-1]
        # At q_ea the height may reach beta, which is infinite at T = 0, where g vanishes.
        rise = jnp.where(T == 0, c[0] * last**2, (eta - u_top * heights[-1]) * jnp.sin(last) ** 2)
        coefficients = jnp.append(heights * g, u_top * heights[-1] + rise)[::-1]
        # Each step keeps the integral of xi, so Delta is exact at every overlap.
        areas = np.diff(self.integrals(s), axis=0) @ coefficients
        return areas / (np.diff(s) * (u_top + (1 - u_top) * (s[1:] + s[:-1])))


class Polynomial(AbstractBasis):
    """A smooth OPF whose xi(t) = beta x dq/dt is a polynomial, in Bernstein's basis.

    Args:
        n: Its degree, from 1 to 32.
    """

    n: int = eqx.field(static=True)

    def __init__(self, n: int) -> None:
        self.n = whole("n", n, 1, MAX_N)

    def integrals(self, s: np.ndarray) -> np.ndarray:
        degree, i = self.n + 1, np.arange(1, self.n + 2)
        binomials = np.array([math.comb(degree, j) for j in i], float)
        raised = binomials * s[:, None] ** i * (1 - s[:, None]) ** (degree - i)
        return np.cumsum(raised[:, ::-1], axis=1)[:, ::-1] / degree


class PiecewiseLinear(AbstractBasis):
    """A smooth OPF whose xi(t) = beta x dq/dt is linear on each of n equal pieces.

    Args:
        n: The number of pieces, from 1 to 32.
    """

    n: int = eqx.field(static=True)

    def __init__(self, n: int) -> None:
        self.n = whole("n", n, 1, MAX_N)

    def integrals(self, s: np.ndarray) -> np.ndarray:
        covered = np.clip(self.n * s[:, None] - np.arange(self.n), 0, 1)
        rising = covered**2 / 2
        return (
            np.pad(covered - rising, ((0, 0), (0, 1))) + np.pad(rising, ((0, 0), (1, 0)))
        ) / self.n
