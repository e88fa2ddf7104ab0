"""A model's objective on a step function, and its derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import AbstractExpansion, AbstractTerm

Chart = Callable[[Array], Steps]
Variation = Callable[[Array], tuple[AbstractModel, Any, Steps]]
"""The model, the data of its term's expansion, and the steps, as functions of some variables."""


class Evaluation(NamedTuple):
    """The objective at one step function, and what its reverse pass reveals."""

    value: Array
    magnitude: Array
    """What its numerical noise is proportional to."""
    response: Array
    """Its derivative by the strength of the potential."""
    gradient: Array
    force: Array
    """F at each node."""
    replicon: Array
    """Delta^2 dF/dq at each node: 1 without interactions, and negative where unstable."""


class Expansion(NamedTuple):
    """An evaluation with the Hessian, and the gradient of the response."""

    at: Evaluation
    hessian: Array
    response_gradient: Array


def value(model: AbstractModel, term: AbstractTerm, steps: Steps) -> Array:
    """The objective."""
    return model.terms(steps, term.value(steps)).sum()


def _first_order(local: AbstractExpansion, vary: Variation, point: Array) -> tuple[Array, tuple]:
    """The gradient by the variables and, last, by the strength; the inputs; and the evaluation."""

    def total(point: Array) -> tuple[Array, tuple]:
        model, data, steps = vary(point[:-1])
        inputs = local.inputs(data, point[-1], steps)
        terms = model.terms(steps, local.linear(inputs))
        force, replicon = model.stationarity(steps, *local.squares())
        magnitude = model.magnitude(steps, terms)
        return terms.sum(), (inputs, magnitude, force, replicon * steps.delta**2)

    (objective, (inputs, size, *tests)), gradient = jax.value_and_grad(total, has_aux=True)(point)
    return gradient, (inputs, Evaluation(objective, size, gradient[-1], gradient[:-1], *tests))


def second_order(local: AbstractExpansion, vary: Variation, variables: Array) -> Expansion:
    """The objective to second order in `variables`, at which `local` was made."""

    def first_order(point: Array) -> tuple[tuple[Array, Any], Evaluation]:
        gradient, (inputs, at) = _first_order(local, vary, point)
        return (gradient, inputs), at

    (hessian, jacobian), at = jax.jacfwd(first_order, has_aux=True)(jnp.append(variables, 1.0))
    hessian += vary(variables)[0].load * local.remainder(jacobian)
    hessian = (hessian + hessian.T) / 2
    return Expansion(at, hessian[:-1, :-1], hessian[-1, :-1])


def evaluate(
    model: AbstractModel, chart: Chart, coordinates: Array, resolution: Resolution
) -> tuple[Evaluation, AbstractExpansion]:
    """One pass of the PPDE down and of its adjoint, the SPDE, up."""
    steps = chart(coordinates)
    local = model.term(steps.satisfiable, resolution).expand(steps, 1)
    point = jnp.append(coordinates, 1.0)
    return _first_order(local, lambda c: (model, local.data, chart(c)), point)[1][1], local


def expand(model: AbstractModel, term: AbstractTerm, chart: Chart, coordinates: Array) -> Expansion:
    """The objective to second order."""
    local = term.expand(chart(coordinates), 2)
    return second_order(local, lambda c: (model, local.data, chart(c)), coordinates)
