"""Integrals over one variable of functions with kinks, jumps and integrable singularities."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax._core.loops import repeat
from rsbjax._core.stages import stage

# Each round of adaptation halves this many panels, those with the largest errors.
_SPLITS, _ROUNDS = 8, 80
# Estimated errors, as shares of the integral of the absolute value: the aim, and the most allowed.
_AIM, _ALLOWED = 1e-9, 1e-6


def _composite(edges: Array, fractions: np.ndarray, weights: np.ndarray) -> tuple[Array, Array]:
    length, shape = jnp.diff(edges)[..., None], (*edges.shape[:-1], -1)
    nodes = edges[..., :-1, None] + length * fractions
    return nodes.reshape(shape), (length * weights).reshape(shape)


def gauss_legendre(edges: Array, count: int) -> tuple[Array, Array]:
    """Nodes and weights: `count` in each panel between `edges`, which rise along the last axis."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return _composite(edges, (1 + nodes) / 2, weights / 2)


def graded(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights from 0 to 1, for a function that is smooth in the root of its argument."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return ((1 + nodes) / 2) ** 2, weights * (1 + nodes) / 2


def tanh_sinh(edges: Array, count: int) -> tuple[Array, Array]:
    """The same for a function that may be singular at the edges, or vary on any scale near them."""
    t, spacing = np.linspace(-2.9, 2.9, count, retstep=True)
    growth = np.pi * np.sinh(t)
    weights = spacing * np.pi * np.cosh(t) / (2 + 2 * np.cosh(growth))
    return _composite(edges, 1 / (1 + np.exp(-growth)), weights)


def _clenshaw_curtis(order: int) -> tuple[np.ndarray, np.ndarray]:
    angles, degrees = np.linspace(np.pi, 0, order + 1), np.arange(order + 1)
    moments = np.where(degrees % 2, 0.0, 1 / (1 - degrees**2 + degrees % 2))
    return (1 + np.cos(angles)) / 2, np.linalg.solve(np.cos(degrees[:, None] * angles), moments)


# A rule that samples the very ends of a panel leaves a jump nowhere to hide. Its nodes stay a hair
# inside, so that a jump on an edge needs no work. Every second node gives the error estimate.
_FRACTIONS, _FINE = _clenshaw_curtis(16)
_FRACTIONS = 1e-10 + (1 - 2e-10) * _FRACTIONS
_EXCESS = 1 - np.insert(_clenshaw_curtis(8)[1], np.arange(1, 9), 0.0) / _FINE


class AbstractIntegrable(eqx.Module):
    """A measure on the line, as the image of a density in some parameter."""

    @abstractmethod
    def edges(self) -> Array:
        """Rising parameters that span it, close enough for no peak to be missed."""

    @abstractmethod
    def sample(self, parameter: Array) -> tuple[Array, Array]:
        """The point on the line, and the density in the parameter."""


class Rule(NamedTuple):
    """Nodes and weights for a measure, in panels, with room for more."""

    ends: Array
    nodes: Array
    weights: Array
    used: Array


def _panels(measure: AbstractIntegrable, ends: Array) -> tuple[Array, Array, Array]:
    length = jnp.diff(ends)
    parameter = ends[:, :1] + length * _FRACTIONS
    nodes, density = (a.reshape(parameter.shape) for a in measure.sample(parameter.ravel()))
    return ends, nodes, jnp.where(length > 0, density * length * _FINE, 0.0)


@stage(heavy=True)
def first_rule(measure: AbstractIntegrable) -> Rule:
    """The rule on the measure's own edges."""
    edges = measure.edges()
    panels = _panels(measure, jnp.stack([edges[:-1], edges[1:]], axis=1))
    padding = ((0, _SPLITS * _ROUNDS), (0, 0))
    ends, nodes, weights = (jnp.pad(a, padding) for a in panels)
    return Rule(ends, nodes, weights, jnp.asarray(edges.size - 1))


@stage(heavy=True)
def _halve(measure: AbstractIntegrable, rule: Rule, worst: Array) -> Rule:
    lower, upper = rule.ends[worst].T
    middle = (lower + upper) / 2
    ends = jnp.stack([jnp.append(lower, middle), jnp.append(middle, upper)], axis=1)
    places = jnp.append(worst, rule.used + jnp.arange(_SPLITS))
    panels = zip(rule[:-1], _panels(measure, ends), strict=True)
    ends, nodes, weights = (old.at[places].set(new) for old, new in panels)
    return Rule(ends, nodes, weights, rule.used + _SPLITS)


class _State(NamedTuple):
    rule: Rule
    integral: Array
    worst: Array
    done: Array


@stage(heavy=True)
def _assess(rule: Rule, values: Array, last: Array) -> _State:
    weights = rule.weights[..., None]
    terms = jnp.where(weights == 0, 0.0, weights * values.reshape(*rule.nodes.shape, -1))
    errors = jnp.abs(_EXCESS @ terms) / (jnp.abs(terms).sum((0, 1)) + 1e-300)
    integral = jnp.where(errors.sum(0) < _ALLOWED, terms.sum((0, 1)), jnp.nan)
    errors = jnp.nan_to_num(errors)
    worst = lax.top_k(jnp.where(jnp.arange(len(errors)) < rule.used, errors.max(1), -1), _SPLITS)[1]
    done = (errors.sum(0).max() < _AIM) | (rule.used + _SPLITS > jnp.minimum(last, len(errors)))
    return _State(rule, integral.reshape(values.shape[2:]), worst, done)


def adapt(
    measure: AbstractIntegrable,
    rule: Rule,
    function: Callable[[Array], Array],
    rounds: int = _ROUNDS,
) -> tuple[Rule, Array]:
    """Refine `rule` for a function of one point. Its integral is NaN if that does not settle."""
    last = rule.used + _SPLITS * rounds

    def assess(rule: Rule) -> _State:
        return _assess(rule, jax.vmap(jax.vmap(function))(rule.nodes), last)

    def improve(state: _State) -> _State:
        return assess(_halve(measure, state.rule, state.worst))

    return repeat(lambda state: state.done, improve, assess(rule))[:2]
