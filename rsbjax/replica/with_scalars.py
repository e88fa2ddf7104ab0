"""A functional whose prior and channels depend on scalar order parameters, or on a field."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax.order.steps import Steps
from rsbjax.pde.distribution import AbstractDistribution
from rsbjax.pde.term import ParisiTerm
from rsbjax.replica.functional import AbstractFunctional, AbstractLocal, Forces


def _with_rates(function: Callable[[Array], Any], point: Array) -> tuple[Any, Any]:
    """A function's value and its Jacobian, from one evaluation."""
    rates, value = jax.jacfwd(lambda point: (function(point),) * 2, has_aux=True)(point)
    return value, rates


class WithScalars(AbstractFunctional):
    """It is another functional at the scalars of each step function."""

    with_field: Callable[[Array], AbstractFunctional]
    """It takes the scalars, and then a further field on the spins if it is `magnetised`."""
    magnetised: bool = eqx.field(static=True)

    def at(self, scalars: Array) -> AbstractFunctional:
        return self.with_field(jnp.pad(scalars, (0, self.magnetised)))

    def value(self, steps: Steps) -> Array:
        return self.at(steps.scalars).value(steps)

    def expand(self, steps: Steps, order: int) -> AbstractLocal:
        inner, point = (
            self.at(steps.scalars).expand(steps, order),
            jnp.pad(steps.scalars, (0, self.magnetised)),
        )

        def rates(scalars: Array) -> Any:
            return jax.jacfwd(lambda scalars: inner.data_of(self.with_field(scalars), steps.T))(
                scalars
            )

        if order == 1:
            return _Local(inner, point, rates(point), None)
        return _Local(inner, point, *_with_rates(rates, point))

    def clock(self, u: Array, steps: Steps) -> Array:
        return self.at(steps.scalars).clock(u, steps)

    def distribution(self, steps: Steps) -> AbstractDistribution:
        return self.at(steps.scalars).distribution(steps)

    def parisi(self, steps: Steps) -> tuple[ParisiTerm, Steps] | None:
        return self.at(steps.scalars).parisi(steps)


class _Local(AbstractLocal):
    """The inner one's data are a Taylor series in the scalars, as far as its order goes."""

    inner: AbstractLocal
    scalars: Array
    rates: Any
    bends: Any

    @property
    def data(self) -> tuple:
        return self.inner.data, self.rates

    def data_of(self, term: WithScalars, T: Array) -> tuple:
        return _with_rates(
            lambda scalars: self.inner.data_of(term.with_field(scalars), T), self.scalars
        )

    def inputs(self, data: tuple, strength: Array, steps: Steps) -> Any:
        return self.sourced(data, jnp.stack([strength, 0 * strength]), steps)

    def sourced(self, data: tuple, sources: Array, steps: Steps) -> Any:
        shift = jnp.append(steps.scalars - lax.stop_gradient(steps.scalars), sources[1])
        shift = shift[: self.scalars.size]
        moved = jax.tree.map(lambda a, rate: a + jnp.dot(rate, shift), *data)
        if self.bends is not None:
            moved = jax.tree.map(lambda a, bend: a + bend @ shift @ shift / 2, moved, self.bends)
        return self.inner.inputs(moved, sources[0], steps)

    def linear(self, inputs: Any) -> Array:
        return self.inner.linear(inputs)

    def remainder(self, jacobian: Any) -> Array:
        return self.inner.remainder(jacobian)

    def defect(self) -> Array:
        return self.inner.defect()

    def forces(self) -> Forces:
        return self.inner.forces()

    def replicons(self, nodes: Array) -> Array:
        return self.inner.replicons(nodes)

    def growth(self, node: Array, rough: bool) -> Array:
        return self.inner.growth(node, rough)

    def complexity(self) -> Array:
        return self.inner.complexity()

    def second_variation(self, rows: Array, columns: Array) -> Array:
        return self.inner.second_variation(rows, columns)
