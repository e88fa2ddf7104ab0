"""A model's objective on a step function, and its derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel
from rsbjax.replica.functional import AbstractFunctional, AbstractLocal, Forces

NOISE = 1e-12
"""Differences of the objective below this share of its magnitude mean nothing."""

SOURCES = np.array([1.0, 0.0])
"""The strength and the further field of the model as it is."""

Chart = Callable[[Array], Steps]
Variation = Callable[[Array], tuple[AbstractModel, Any, Steps]]
"""The model, the data of its expansion, and the steps, as functions of some variables."""


class Evaluation(NamedTuple):
    """The objective at one step function, and what its reverse pass reveals."""

    value: Array
    magnitude: Array
    """What its numerical noise is proportional to."""
    response: Array
    """Its derivatives by the strength of the potential, and by a further field."""
    gradient: Array
    forces: Forces


class Expansion(NamedTuple):
    """An evaluation with the Hessian, and the gradient of the response."""

    at: Evaluation
    hessian: Array
    response_gradient: Array


def _first_order(local: AbstractLocal, vary: Variation, point: Array) -> tuple[Array, tuple]:
    """The gradient by the variables and then by the `SOURCES`; the inputs; and the evaluation."""

    def total(point: Array) -> tuple[Array, tuple]:
        model, data, steps = vary(point[:-2])
        inputs = local.sourced(data, point[-2:], steps)
        terms = local.linear(inputs)
        return terms.sum(), (inputs, model.magnitude(steps, terms))

    (objective, (inputs, size)), gradient = jax.value_and_grad(total, has_aux=True)(point)
    at = Evaluation(objective, size, gradient[-2:], gradient[:-2], local.forces())
    return gradient, (inputs, at)


def second_order(local: AbstractLocal, vary: Variation, variables: Array) -> Expansion:
    """The objective to second order in `variables`, at which `local` was made."""

    def first_order(point: Array) -> tuple[tuple[Array, Any], Evaluation]:
        gradient, (inputs, at) = _first_order(local, vary, point)
        return (gradient, inputs), at

    (hessian, jacobian), at = jax.jacfwd(first_order, has_aux=True)(jnp.append(variables, SOURCES))
    hessian += local.remainder(jacobian)
    hessian = (hessian + hessian.T) / 2
    return Expansion(at, hessian[:-2, :-2], hessian[-2:, :-2])


def evaluate(
    model: AbstractModel, chart: Chart, coordinates: Array, resolution: Resolution
) -> tuple[Evaluation, AbstractLocal]:
    """One pass of the PPDE down and of its adjoint, the SPDE, up."""
    steps = chart(coordinates)
    local = model.functional(steps.satisfiable, resolution).expand(steps, 1)
    point = jnp.append(coordinates, SOURCES)
    return _first_order(local, lambda c: (model, local.data, chart(c)), point)[1][1], local


def expand(
    model: AbstractModel, functional: AbstractFunctional, chart: Chart, coordinates: Array
) -> Expansion:
    """The objective to second order."""
    local = functional.expand(chart(coordinates), 2)
    return second_order(local, lambda c: (model, local.data, chart(c)), coordinates)
