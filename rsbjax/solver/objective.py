"""A model's objective on a step function, and its derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.pde import integrate, no_sources
from rsbjax.parisi.steps import Steps

Chart = Callable[[Array], Steps]


class Evaluation(NamedTuple):
    """The objective at one step function, and what its reverse pass reveals."""

    value: Array
    magnitude: Array
    """The size of its summands and of T, to which its numerical noise is proportional."""
    response: Array
    """Its derivative by the strength of the boundary."""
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


def value(model: AbstractModel, steps: Steps, resolution: Resolution) -> Array:
    """The objective."""
    parisi = integrate(model.boundary(steps.satisfiable), steps, resolution)[0]
    return model.terms(steps, parisi).sum()


def evaluate(
    model: AbstractModel, chart: Chart, coordinates: Array, resolution: Resolution
) -> Evaluation:
    """One pass of the PPDE down and of its adjoint, the SPDE, up."""
    fixed = chart(coordinates)
    boundary = model.boundary(fixed.satisfiable)

    def total(coordinates: Array, strength: Array, sources: Array) -> tuple[Array, tuple]:
        steps = chart(coordinates)
        scaled = eqx.tree_at(lambda b: b.strength, boundary, strength)
        parisi, levels = integrate(scaled, steps, resolution, sources)
        terms = model.terms(steps, parisi)
        return terms.sum(), (jnp.abs(terms).sum() + steps.T / 10, levels.slope, levels.curvature)

    arguments = coordinates, boundary.strength, no_sources(boundary, fixed, resolution)
    differentiated = jax.value_and_grad(total, argnums=(0, 1, 2), has_aux=True)
    (objective, (magnitude, *fields)), (gradient, response, weights) = differentiated(*arguments)
    fixed, weights = jax.lax.stop_gradient((fixed, weights))
    force, replicon = model.stationarity(fixed, *((weights * a * a).sum(1) for a in fields))
    return Evaluation(objective, magnitude, response, gradient, force, replicon * fixed.delta**2)


def expand(
    model: AbstractModel, chart: Chart, coordinates: Array, resolution: Resolution
) -> Expansion:
    """The objective to second order, by forward differentiation of `evaluate`."""

    def first_order(coordinates: Array) -> tuple[tuple[Array, Array], Evaluation]:
        at = evaluate(model, chart, coordinates, resolution)
        return (at.gradient, at.response), at

    (hessian, response_gradient), at = jax.jacfwd(first_order, has_aux=True)(coordinates)
    return Expansion(at, (hessian + hessian.T) / 2, response_gradient)
