"""The distribution of stabilities, and the retrieval that follows from it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.special import erf
from jax.tree_util import Partial
from jax.typing import ArrayLike

from rsbjax._core.autodiff import without_derivative
from rsbjax._core.checks import Check, as_pytree, enforce, real, require_float64
from rsbjax._core.control import in_blocks, is_concrete, stop_gradient
from rsbjax._core.differences import by_points, central, with_slopes
from rsbjax._core.integrate import Rule, adapt, first_rule
from rsbjax._core.memory import remembered
from rsbjax._core.stages import stage
from rsbjax.errors import ConvergenceError
from rsbjax.observables.atoms import Atoms, listed
from rsbjax.observables.rates import Source
from rsbjax.order.state import State, finest
from rsbjax.order.steps import Steps
from rsbjax.pde.distribution import AbstractDistribution, Rescaled
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel

# The points at which the density, and the overlaps at which the retrieval map, are taken at once.
_POINTS, _OVERLAPS = 512, 64
# How far from 1 the total weight may be; it is not rescaled.
_NORM = 1e-6
# The least relative error, which is that of the grids.
_DIGITS = 3e-8
# The step of a difference by a number of the user's function.
_STEP = 2e-4


@stage(heavy=True)
def _distribution(
    model: AbstractModel, steps: Steps, resolution: Resolution
) -> AbstractDistribution:
    return model.functional(steps.satisfiable, resolution).distribution(steps)


@stage(heavy=True)
def _density(distribution: AbstractDistribution, y: Array) -> Array:
    return jnp.where(jnp.isinf(y), 0.0, distribution.density(y))


@stage(heavy=False)
def _atoms(distribution: AbstractDistribution, rule: Rule) -> Atoms:
    positions = distribution.atoms()
    on = jnp.isclose(rule.nodes, positions[:, None, None], rtol=3e-16, atol=0)
    weights = jnp.where(on, rule.weights, 0.0).sum((1, 2))
    return Atoms(positions, weights)


@jax.jit
def _recall(m: Array, y: Array) -> Array:
    return erf(y * m / jnp.sqrt(jnp.maximum(2 * (1 - m) * (1 + m), 1e-280)))


class Rho(NamedTuple):
    """A distribution with a quadrature rule; a constant."""

    distribution: AbstractDistribution
    rule: Rule
    total: Array
    """Its weight."""

    @staticmethod
    def of(distribution: AbstractDistribution) -> "Rho":
        return Rho(distribution, *adapt(distribution, first_rule(distribution), jnp.ones_like, 16))

    def density(self, y: Array) -> Array:
        return in_blocks(lambda y: _density(self.distribution, y), y, _POINTS)

    def atoms(self, _: None) -> Array:
        return jnp.stack(_atoms(self.distribution, self.rule))

    def gaps(self, _: None) -> Array:
        return self.distribution.gaps()

    def mean(self, function: Callable[[Array], ArrayLike]) -> Array:
        return adapt(self.distribution, self.rule, lambda y: jnp.asarray(function(y), float))[1]

    def retrieval(self, m: Array) -> Array:
        return in_blocks(lambda m: self.mean(Partial(_recall, m)), m, _OVERLAPS)

    def basin(self, unused: None) -> Array:
        # The criterion can hold in a sliver just below 1.
        m = 1 - jnp.append(
            jnp.linspace(1, 0.1, _OVERLAPS // 2), jnp.geomspace(0.08, 1e-9, _OVERLAPS // 2)
        )
        exists = jnp.array(True)
        for _ in range(3):
            excess = 2 * self.retrieval(m) - 1 - m
            exists &= (excess > 0).any()
            cell = jnp.maximum(jnp.argmax(excess > 0), 1) + np.array([-1, 0])
            ends, m = m[cell], jnp.linspace(m[cell[0]], m[cell[1]], _OVERLAPS)
        return jnp.where(exists, jnp.interp(0.0, excess[cell], ends), 1.0)


@stage(heavy=False)
def _distance(first: Rho, second: Rho) -> Array:
    """The largest difference between their means of some smooth functions of size 1."""

    def transform(rule: Rule) -> Array:
        return (rule.weights * jnp.exp(1j * np.arange(5.0)[:, None, None] * rule.nodes)).sum((1, 2))

    return jnp.abs(transform(first.rule) - transform(second.rule)).max()


def _of_state(resolution: Resolution, model: AbstractModel, state: State, rough: bool) -> Rho:
    return Rho.of(_distribution(model.packed(), finest(state, np.bool_(rough))[0], resolution))


def _then(change: Callable[[Rho], Rho], make: Callable[..., Rho], *arguments: Any) -> Rho:
    return change(make(*arguments))


def _in_units(unit: Array, rho: Rho) -> Rho:
    scaled = Rescaled(rho.distribution, unit, jnp.zeros(()))
    return Rho(scaled, rho.rule._replace(nodes=unit * rho.rule.nodes), rho.total)


def _correction(rho: Rho) -> Rho:
    correction = rho.distribution.correction()
    if correction is None:
        raise ValueError("Only a HighTemperaturePerceptron's distribution has a correction.")
    return Rho(correction, first_rule(correction), rho.total)


def _by_function(function: Any, rho: Rho, along: np.ndarray) -> Array:
    """The derivatives of a mean by some of its function's own numbers."""
    numbers, rest = eqx.partition(function, eqx.is_inexact_array)
    vector, restore = ravel_pytree(numbers)

    def beside(direction: Array, step: Array, _: None) -> tuple[Array, None]:
        moved = vector.at[jnp.asarray(along)[direction]].add(step)
        return rho.mean(eqx.combine(restore(moved), rest)), None

    shape = jax.eval_shape(lambda y: jnp.asarray(function(y)), 0.0).shape
    return central(beside, _STEP * jnp.maximum(jnp.abs(vector[along]), 1.0), shape)


class Stabilities(eqx.Module):
    """rho(Delta): a density, with atoms and gaps at T = 0."""

    _rho: Rho
    _source: Source
    _make: Callable[[AbstractModel, State, bool], Rho]
    """It gives `_rho` for any state, or a rough one."""
    _rough: Rho | None = None
    """If there is one, its distance is what the methods return."""

    @property
    def error(self) -> "Stabilities":
        """The same functions, giving their absolute errors."""

        def compute() -> Stabilities:
            rough = self._make(*stop_gradient(self._source[:2]), True)
            return Stabilities(self._rho, self._source, self._make, rough)

        return remembered(self, "error", compute)

    def _result(self, method: Callable[[Rho, Any], Array], given: Any = None) -> Array:
        """A method's value with its derivative by the model, or else its error."""
        fixed, valid = stop_gradient(given), jnp.abs(self._rho.total - 1) < _NORM
        value = jnp.where(valid, method(self._rho, fixed), jnp.nan)
        if self._rough is None:

            def elsewhere(model: AbstractModel, state: State, given: tuple) -> Array:
                return method(given[0](model, state, False), given[1])

            return self._source.differentiable(value, elsewhere, (self._make, fixed))
        finite = jnp.isfinite(value)
        change = jnp.abs(jnp.where(finite, method(self._rough, fixed) - value, 0.0))
        # The two may agree by chance, but not everywhere.
        error = 2 * change + (_distance(self._rho, self._rough) + _DIGITS) * jnp.abs(value)
        error = jnp.where(
            finite, jnp.nan_to_num(error, nan=jnp.inf), jnp.where(jnp.isinf(value), 0.0, value)
        )
        return without_derivative(error, (self._source.model, given))

    def _pointwise(self, method: Callable[[Rho, Array], Array], points: Array) -> Array:
        value = self._result(method, points)
        if self._rough is not None:
            return value
        return by_points(value, points, self._rho, lambda points, rho: method(rho, points))

    def derived(self, change: Callable[[Rho], Rho]) -> "Stabilities":
        """The distribution that `change`, a pytree, makes of this one."""
        rough = None if self._rough is None else change(self._rough)
        return Stabilities(
            change(self._rho), self._source, Partial(_then, change, self._make), rough
        )

    def in_units(self, unit: Array) -> "Stabilities":
        """The distribution of `unit` times the stability."""
        return self.derived(Partial(_in_units, unit))

    def density(self, y: ArrayLike) -> Array:
        """rho at the stabilities `y`, without the atoms."""
        return self._pointwise(Rho.density, real("y", y))

    @property
    def atoms(self) -> Atoms:
        """Positions and weights. Under `jit` or `vmap` they are padded with zero weights."""
        return listed(Atoms(*self._result(Rho.atoms)), self._rho.atoms(None)[1])

    @property
    def gaps(self) -> Array:
        """The intervals without weight, as rows (lower, upper). Under `jit` or `vmap`, NaN pads."""
        require_float64()
        own, gaps = self._rho.gaps(None), self._result(Rho.gaps)
        return gaps[~np.isnan(own).any(1)] if is_concrete(own) else gaps

    def _settled(self, mean: Array) -> Array:
        if is_concrete(mean) and jnp.isnan(mean).any():
            raise ConvergenceError(
                "The mean did not settle: the function is not finite where rho has weight, "
                "or has too many jumps."
            )
        return mean

    def mean(self, function: Callable[[Array], ArrayLike]) -> Array:
        """The mean, atoms included, of a JAX function of one stability. It may return an array.

        Kinks and jumps of the function are found by bisection.

        Raises:
            ConvergenceError: If the integral does not settle. Under `jit` or `vmap` it is NaN.
        """
        if not callable(function):
            raise ValueError(f"mean takes a function of the stability, not {function!r}.")
        given = as_pytree("The function", function, ())
        mean = self._settled(self._result(Rho.mean, given))
        if self._rough is not None:
            # The values of the function may cancel, and their errors need not.
            fixed = stop_gradient(given)
            return mean + _DIGITS * self._rho.mean(lambda y: jnp.abs(1.0 * jnp.asarray(fixed(y))))
        return with_slopes(mean, given, self._rho, _by_function)

    def retrieval(self, m: ArrayLike) -> Array:
        """The overlap with a stored pattern one update after it was `m`: Györgyi's Eq. 2.16."""
        m = real("m", m)
        within = Check(jnp.abs(m) <= 1, "The overlap m must lie between -1 and 1, not {}.", m)
        enforce([within])
        return jnp.where(within.holds, self._settled(self._pointwise(Rho.retrieval, m)), jnp.nan)

    def basin(self) -> Array:
        """The least overlap from which retrieval succeeds by Eq. 2.18, or 1 if there is none.

        The basin of attraction has a radius of 1 less that.
        """
        return self._result(Rho.basin)

    @property
    def correction(self) -> "Stabilities":
        """For a `HighTemperaturePerceptron`, rho_1 of Eq. 7.62b, which adds rho_1 / T to rho."""
        return self.derived(Partial(_correction))


def stabilities(source: Source, resolution: Resolution, state: State) -> Stabilities:
    """Those of a solved `state`, which is the source's own, or the same with more steps."""
    model = stop_gradient(source.model)
    make = Partial(partial(_of_state, resolution))
    rho = make(model, state, False)
    if is_concrete(rho.total) and not jnp.abs(rho.total - 1) < _NORM:
        raise ConvergenceError(
            "The distribution of stabilities cannot be resolved here: its total weight is "
            f"{float(rho.total):.9g}, not 1.{model.diagnosis()}"
        )
    return Stabilities(rho, source, make)
