"""Functions c(q) of an overlap: the covariance of an energy, or the variance of a local field."""

import numbers
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from rsbjax._core.autodiff import displacement
from rsbjax._core.checks import Check, as_pytree, live, must_not_be_negative, one_number, real
from rsbjax._core.integrate import gauss_legendre
from rsbjax._core.snapshots import AbstractHolder
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution

MAX_P = 64

Given = Callable[[Array], ArrayLike] | Mapping[int, ArrayLike]
"""A user's c: a JAX function of one overlap, or the coefficient of each power."""


class AbstractOverlapFunction(eqx.Module):
    """Its power series has no negative coefficient."""

    relative: ClassVar[bool] = False
    """Whether its argument is the overlap over the self-overlap."""

    @abstractmethod
    def derivative(self, q: Array, order: int) -> Array:
        """That of this order, at each q."""

    def checks(self, name: str) -> list[Check]:
        """The conditions on it, where it is called by this `name`."""
        c = jnp.stack([self.derivative(jnp.array([0.0, 1.0]), n) for n in range(1, 5)])
        sentence = f"A {name} must rise, and its derivatives must be finite and not negative."
        return [Check(jnp.isfinite(c) & (c >= 0) & (c[0, 1] > 0), sentence)]

    def rule(self, count: int) -> tuple[Any, Any]:
        """The quadrature over a step, from its upper end."""
        return gauss_legendre(jnp.arange(2.0), count)

    def at_nodes(self, steps: Steps, order: int) -> Array:
        return self.derivative(steps.norm * (1 - steps.u), order)

    def means(self, steps: Steps, order: int, resolution: Resolution) -> tuple[Array, Array]:
        """The means of a derivative, and of q times it, above the top overlap and over each step.

        Unlike differences of c, they keep their digits where a step is narrow.
        """
        fractions, weights = self.rule(resolution.points // 4)
        u = jnp.append(0.0, steps.u)
        top, width = steps.norm * (1 - u[:-1]), steps.norm * jnp.diff(u)
        q = lax.stop_gradient(top[:, None] - width[:, None] * fractions)
        # As a Taylor series in the steps, so that a Hessian does not differentiate every node.
        c0, c1, c2 = (self.derivative(q, order + n) for n in range(3))
        terms = jnp.array([[c0, q * c0], [c1, c0 + q * c1], [c2, 2 * c1 + q * c2]])
        value, slope, bend = terms @ (weights * (-fractions) ** np.arange(3)[:, None]).T
        a, b = displacement(top), displacement(width)
        second = a * a * bend[..., 0] + 2 * a * b * bend[..., 1] + b * b * bend[..., 2]
        plain, weighted = value[..., 0] + a * slope[..., 0] + b * slope[..., 1] + second / 2
        return plain, weighted

    def drops(self, steps: Steps, resolution: Resolution) -> tuple[Array, Array]:
        """How far it falls from the self-overlap to each node; and to the top one, over T."""
        slopes = steps.norm * self.means(steps, 1, resolution)[0]
        drops = jnp.cumsum(slopes * jnp.diff(steps.u, prepend=0.0))
        unused = jnp.arange(drops.size) > steps.count
        return jnp.where(unused, drops[steps.count], drops), slopes[0] * steps.eta


class Identity(AbstractOverlapFunction):
    """c(q) = q."""

    def derivative(self, q: Array, order: int) -> Array:
        return q if order == 0 else jnp.full_like(q, order == 1)

    def drops(self, steps: Steps, resolution: Resolution) -> tuple[Array, Array]:
        return steps.norm * steps.u, steps.norm * steps.eta


def checked_mixture(mixture: Any, name: str = "mixture") -> dict[int, Array]:
    """A user's coefficient of each power."""
    if not isinstance(mixture, Mapping) or not mixture:
        raise ValueError(
            f"{name} must give one or more p their coefficients, as in {{3: 0.5}}, not {mixture!r}."
        )
    for p in mixture:
        if not (isinstance(p, numbers.Real) and p in range(1, MAX_P + 1)):
            raise ValueError(
                f"Each p of the {name} must be a whole number from 1 to {MAX_P}, not {p!r}."
            )
    return {int(p): real(f"{name}[{p}]", mixture[p]) for p in sorted(mixture)}


class Mixture(AbstractOverlapFunction):
    """A polynomial, whose powers are data."""

    powers: Array | np.ndarray
    coefficients: Array

    @staticmethod
    def of(mixture: Mapping[int, Array]) -> "Mixture":
        return Mixture(np.array(list(mixture)), jnp.stack(jnp.broadcast_arrays(*mixture.values())))

    def derivative(self, q: Array, order: int) -> Array:
        coefficients = self.coefficients
        for lowered in range(order):
            coefficients = coefficients * (self.powers - lowered)
        # The offset keeps the derivatives of the power 0 finite at q = 0.
        return (q[..., None] + 1e-100) ** jnp.maximum(self.powers - order, 0) @ coefficients

    def checks(self, name: str) -> list[Check]:
        return [
            must_not_be_negative("The mixture's coefficients", self.coefficients),
            Check(self.coefficients.sum(0) > 0, "The mixture needs a positive coefficient."),
        ]


class _Differentiated(AbstractOverlapFunction, AbstractHolder):
    """A user's function."""

    c: Callable[[Array], ArrayLike]
    name: str = eqx.field(static=True)

    def _with_snapshots(self) -> Self:
        return self._with(c=as_pytree(self.name, self.c, ()))

    def derivative(self, q: Array, order: int) -> Array:
        def function(q: Array) -> Array:
            return one_number(self.name, self.c, q)

        for _ in range(order):
            function = jax.grad(function)
        return jnp.vectorize(function)(q)


class Combination(AbstractOverlapFunction):
    """The sum of some functions, times a factor."""

    parts: tuple[AbstractOverlapFunction, ...]
    factor: Array

    def derivative(self, q: Array, order: int) -> Array:
        first, *others = (part.derivative(q, order) for part in self.parts)
        return sum(others, first) * self.factor

    def checks(self, name: str) -> list[Check]:
        return [check for part in self.parts for check in part.checks(name)]

    def rule(self, count: int) -> tuple[Any, Any]:
        return self.parts[0].rule(count)


def overlap_function(name: str, c: Given | AbstractOverlapFunction) -> AbstractOverlapFunction:
    """A user's argument of this `name`."""
    if isinstance(c, AbstractOverlapFunction):
        return c
    if isinstance(c, Mapping):
        return Mixture.of(checked_mixture(c))
    if not callable(c):
        raise ValueError(f"{name} must be a function of q, or such as {{2: 0.5}}, not {c!r}.")
    return _Differentiated(live(name, c, ()), name)


def numbers_of(tree: Any) -> Any:
    """Its floating-point leaves, which `equinox.combine` puts back."""
    return eqx.filter(tree, eqx.is_inexact_array)
