"""A Parisi term whose local field has the covariance c(q) between replicas of overlap q."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax.order.steps import NO_SCALARS, Steps
from rsbjax.pde.distribution import AbstractDistribution, Rescaled
from rsbjax.pde.term import AbstractExpansion, AbstractTerm, ParisiExpansion, ParisiTerm
from rsbjax.replica.overlap_functions import AbstractOverlapFunction, numbers_of


class InVariance(AbstractTerm):
    """The PPDE runs in c(q), with y in units of the root of c at the self-overlap."""

    term: ParisiTerm
    c: AbstractOverlapFunction

    def _seen(self, steps: Steps) -> Steps:
        return steps._replace(norm=jnp.ones(())) if self.c.relative else steps

    def _total(self, steps: Steps) -> Array:
        return self.c.drops(self._seen(steps), self.term.resolution)[0][-1]

    def own_steps(self, steps: Steps, total: Array) -> Steps:
        """The PPDE's, where the square of y's unit is `total`."""
        u, eta = self.c.drops(self._seen(steps), self.term.resolution)
        return steps._replace(u=u / total, eta=eta / total, norm=jnp.ones(()), scalars=NO_SCALARS)

    def parisi(self, steps: Steps) -> tuple[ParisiTerm, Steps]:
        total = self._total(steps)
        own = self.own_steps(steps, total)
        return self.term.in_units(jnp.sqrt(total)), own._replace(u=jnp.where(own.u > 1, 1.0, own.u))

    def value(self, steps: Steps) -> Array:
        term, own = self.parisi(steps)
        return term.value(own)

    def expand(self, steps: Steps, order: int) -> AbstractExpansion:
        (term, own), total = self.parisi(steps), self._total(steps)
        seen = self._seen(steps)
        slopes = [seen.norm**n * self.c.at_nodes(seen, n) / total for n in range(1, 5)]
        return _Expansion(term.expand(own, order), self, total, jnp.stack(slopes))

    def distribution(self, steps: Steps) -> AbstractDistribution:
        term, own = self.parisi(steps)
        return Rescaled(term.distribution(own), jnp.sqrt(self._total(steps)), jnp.zeros(()))


class _Expansion(AbstractExpansion):
    """By the chain rule from the PPDE's variance to the overlap."""

    inner: ParisiExpansion
    term: InVariance
    total: Array
    slopes: Array
    """The first four derivatives of the one by the other, at each node."""

    @property
    def data(self) -> tuple:
        return self.inner.data, numbers_of(self.term.c)

    def data_of(self, term: InVariance, T: Array) -> tuple:
        return self.inner.data_of(term.term.in_units(jnp.sqrt(self.total)), T), numbers_of(term.c)

    def inputs(self, data: tuple, strength: Array, steps: Steps) -> tuple:
        term = InVariance(self.term.term, eqx.combine(data[1], self.term.c))
        return self.inner.inputs(data[0], strength, term.own_steps(steps, self.total))

    def linear(self, inputs: tuple) -> Array:
        return self.inner.linear(inputs)

    def remainder(self, jacobian: tuple) -> Array:
        return self.inner.remainder(jacobian)

    def defect(self) -> Array:
        return self.inner.defect()

    def squares(self) -> tuple[Array, Array]:
        (g, chi), (c1, c2, *_) = self.inner.squares(), self.slopes
        return c1 * g, c2 * g + c1**2 * chi

    def growth(self, node: Array, rough: bool) -> Array:
        g, chi = (jnp.array([square[node], 0, 0]) for square in self.inner.squares())
        (first, second), (c1, c2, c3, c4) = self.inner.growth(node, rough), self.slopes[:, node]
        slope = c3 * g + 3 * c1 * c2 * chi + c1**3 * first
        bend = c4 * g + (4 * c1 * c3 + 3 * c2**2) * chi + 6 * c1**2 * c2 * first + c1**4 * second
        return jnp.stack([slope, bend])

    def replicons(self, nodes: Array) -> Array:
        c1, c2 = self.slopes[:2, nodes[0]]
        return c2 * self.inner.squares()[0][nodes[0]] + c1**2 * self.inner.replicons(nodes)

    def second_variation(self, rows: Array, columns: Array) -> Array:
        c1 = self.slopes[0]
        return c1[rows, None] * c1[columns] * self.inner.second_variation(rows, columns)
