"""The R-transform of a spectrum of couplings, through its inverse.

R takes the spins' susceptibility Delta to that of their field, Delta-hat. For SK, R is Delta.
"""

from abc import abstractmethod
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._core.checks import Check, must_be_finite, must_be_positive, must_not_be_negative
from rsbjax._core.roots import bracketed


class AbstractTransform(eqx.Module):
    """That of couplings whose mean eigenvalue is 0."""

    @abstractmethod
    def forward(self, delta: Array) -> Array:
        """R."""

    @abstractmethod
    def inverse(self, hat: Array, orders: int) -> list[Array]:
        """Its inverse, and then the derivatives of that, so that there are this many in all."""

    @abstractmethod
    def edge(self) -> Array:
        """The greatest value of R."""

    @abstractmethod
    def unit(self) -> Array:
        """A typical energy."""

    @abstractmethod
    def over(self, unit: Array) -> "AbstractTransform":
        """That of the couplings divided by `unit`."""

    @abstractmethod
    def checks(self) -> list[Check]:
        """The conditions on its parameters."""


class Hebb(AbstractTransform):
    """Hebb's couplings without their diagonal, times a strength: R = load Delta / (1 - Delta)."""

    load: Array
    strength: Array

    def forward(self, delta: Array) -> Array:
        scaled = self.strength * delta
        return self.strength * self.load * scaled / jnp.where(scaled < 1, 1 - scaled, jnp.nan)

    def inverse(self, hat: Array, orders: int) -> list[Array]:
        pole = 1 / (self.load * self.strength + hat)
        rows = [hat * pole / self.strength, self.load * pole**2]
        for order in range(2, orders):
            rows.append(-order * pole * rows[-1])
        return rows[:orders]

    def edge(self) -> Array:
        return jnp.full((), jnp.inf)

    def unit(self) -> Array:
        return self.strength * jnp.sqrt(jnp.maximum(self.load, 1.0))

    def over(self, unit: Array) -> "Hebb":
        return Hebb(self.load, self.strength / unit)

    def checks(self) -> list[Check]:
        return [must_be_positive("alpha", self.load)]


def _polished(equation: Callable[[Array], Array], root: Array) -> Array:
    """A constant root with its first three derivatives, which two of Newton's steps give."""
    for _ in range(2):
        value, slope = jax.jvp(equation, (root,), (jnp.ones_like(root),))
        root -= value / slope
    return root


class Listed(AbstractTransform):
    """Eigenvalues and fractions. With a = Delta-hat less each, a / (1 + Delta a) has mean 0."""

    eigenvalues: Array
    fractions: Array

    def _balance(self, hat: Array, delta: Array) -> Array:
        a = hat[..., None] - jnp.where(self.fractions > 0, self.eigenvalues, 0.0)
        # Without the mean of a, which would cancel all the digits of a small Delta-hat.
        return hat - delta * (a * a / (1 + delta[..., None] * a) @ self.fractions)

    def forward(self, delta: Array) -> Array:
        fixed, given = lax.stop_gradient((self, delta))
        low = jnp.maximum(fixed.edge() - 1 / given, 0.0)
        root = bracketed(
            lambda hat: fixed._balance(hat, given), low, fixed.edge(), (low + fixed.edge()) / 2
        )
        return _polished(lambda hat: self._balance(hat, delta), root)

    def inverse(self, hat: Array, orders: int) -> list[Array]:
        fixed, given = lax.stop_gradient((self, hat))
        most = 1 / jnp.where(given < fixed.edge(), fixed.edge() - given, jnp.nan)
        start = jnp.minimum(given / fixed.unit() ** 2, most / 2)
        root = bracketed(lambda delta: -fixed._balance(given, delta), 0 * most, most, start)

        def slope(hat: Array, delta: Array) -> Array:
            a = hat[..., None] - jnp.where(self.fractions > 0, self.eigenvalues, 0.0)
            weights = self.fractions / (1 + delta[..., None] * a) ** 2
            return weights.sum(-1) / (weights * a * a).sum(-1)

        def derivative(function: Callable[..., Array]) -> Callable[..., Array]:
            return lambda *at: jax.jvp(function, at, (jnp.ones_like(at[0]), slope(*at)))[1]

        rows, function = [_polished(lambda delta: self._balance(hat, delta), root)], slope
        while len(rows) < orders:
            rows.append(function(hat, rows[0]))
            function = derivative(function)
        return rows

    def edge(self) -> Array:
        return jnp.where(self.fractions > 0, self.eigenvalues, 0.0).max()

    def unit(self) -> Array:
        return jnp.sqrt(self.fractions @ self.eigenvalues**2)

    def over(self, unit: Array) -> "Listed":
        return Listed(self.eigenvalues / unit, self.fractions)

    def checks(self) -> list[Check]:
        return [
            must_not_be_negative("The weights", self.fractions),
            must_be_finite("The eigenvalues", self.eigenvalues),
            Check(self.unit() > 0, "The couplings need two different eigenvalues with weight."),
        ]
