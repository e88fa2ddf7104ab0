"""A maximum's numbers, with the errors that its discretisation and its optimiser leave."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rsbjax.models.abstract import AbstractModel, Observables
from rsbjax.parisi.steps import Steps
from rsbjax.solver.codes import Outcome
from rsbjax.solver.extrapolation import Limit
from rsbjax.solver.maximise import NOISE, Landscape, Maximum
from rsbjax.solver.objective import Evaluation

COLUMNS = len(Observables._fields)

# No error is reported below this share of a value.
_DIGITS = 5e-10


class Estimate(NamedTuple):
    """All that a solve finds."""

    values: Observables
    errors: Observables
    objective: Array
    objective_error: Array
    steps: Steps
    smooth: Array
    """The first and last overlap of the stretch that stands for a continuous x(q)."""
    phase: Array
    stable: Array
    result: Array


def numbers(model: AbstractModel, steps: Steps, value: Array, response: Array) -> Array:
    """The observables as a vector, with 0 for an infinite one."""
    vector = jnp.stack(model.observables(steps, value, response))
    return jnp.where(jnp.isinf(vector), 0.0, vector)


def conclude(
    model: AbstractModel,
    landscape: Landscape,
    best: Maximum,
    finer: Evaluation,
    limit: Limit,
    tol: Array,
) -> tuple[Observables, Observables, Array, Array, Array]:
    """Values, errors, the objective and its error, and the outcome.

    `finer` is the objective at `best` on a finer discretisation, and `limit` what more steps add.
    """
    origin = jnp.zeros_like(best.point)
    steps = landscape.steps(best.point, origin)

    def along(shift: Array, value: Array, response: Array) -> Array:
        shift = best.axes @ shift
        moved = landscape.steps(best.point, shift)
        return numbers(model, moved, value, response + best.response_gradient @ shift)

    # Newton's step with the finer gradient says how far the true maximum may lie.
    slopes = jnp.abs(jnp.where(landscape.in_use, finer.gradient, 0.0) @ best.axes)
    residual = best._replace(slopes=slopes + 1e-2 * NOISE * best.magnitude)
    noise = NOISE * best.magnitude
    value_error = 3 * jnp.abs(finer.value - best.value) + 3 * residual.decrement() + noise
    response_error = 3 * jnp.abs(finer.response - best.response) + noise
    by_shift, by_value, by_response = (
        jnp.abs(a) for a in jax.jacfwd(along, (0, 1, 2))(origin, finer.value, finer.response)
    )
    errors = (
        3 * by_shift @ residual.newton() + by_value * value_error + by_response * response_error
    )

    objective, objective_error = finer.value + limit.gain, value_error + limit.gain_error
    scale = model.scale(objective, steps.satisfiable)
    at_best = jnp.stack(model.observables(steps, finer.value, finer.response))
    # An observable that is the objective, up to a factor, shares its extrapolation.
    direct = (by_value > 0) & (by_response == 0)
    gained = jnp.stack(model.observables(steps, objective, finer.response))
    values = jnp.where(direct, gained, at_best + limit.shift)
    constant = (by_value == 0) & (by_response == 0) & (by_shift.max(1) == 0)
    errors += jnp.where(direct, by_value * limit.gain_error, limit.shift_error)
    size = jnp.where(direct, jnp.minimum(jnp.abs(values), by_value * scale), jnp.abs(values))
    errors = jnp.where(constant | jnp.isinf(values), 0.0, jnp.maximum(errors, _DIGITS * size))

    outcome = jnp.select(
        [
            ~best.converged,
            ~(3 * jnp.abs(finer.value - best.value) <= tol * scale)
            | jnp.isnan(finer.gradient).any(),
            ~(value_error <= tol * scale) | jnp.isnan(values + errors).any(),
            ~(objective_error <= tol * scale),
        ],
        [Outcome.NO_MAXIMUM, Outcome.DISCRETISATION, Outcome.NO_MAXIMUM, Outcome.TOO_FEW_STEPS],
        Outcome.CONVERGED,
    )
    found = Observables(*values)
    top = found.self_overlap
    q_ea = jnp.clip(found.q_ea, 0.0, top)
    found = found._replace(
        q_min=jnp.clip(found.q_min, 0.0, q_ea), q_ea=q_ea, eta=jnp.maximum(found.eta, 0.0)
    )
    return found, Observables(*errors), objective, objective_error, outcome
