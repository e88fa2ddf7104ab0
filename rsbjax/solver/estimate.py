"""A maximum's numbers, with the errors that its discretisation and its optimiser leave."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax.order.steps import Steps
from rsbjax.replica.abstract import NUMBERS, AbstractModel, Observables
from rsbjax.solver.codes import Outcome
from rsbjax.solver.examine import Maximum
from rsbjax.solver.extrapolation import History, Limit
from rsbjax.solver.objective import NOISE, Chart, Evaluation

Q_MIN, Q_EA, ETA, BREAK_POINT = map(NUMBERS.index, ("q_min", "q_ea", "eta", "break_point"))
"""Places in the vector of observables."""

DIGITS = 5e-10
"""No error is reported below this share of a value."""


class Convergence(NamedTuple):
    """The solutions with ever more steps that a result rests on, padded in front with NaN."""

    steps: Array
    values: Observables
    objective: Array
    """What was maximised: f, or minus the entropy in the satisfiable phase."""


class Estimate(NamedTuple):
    """All that a solve finds."""

    values: Observables
    errors: Observables
    objective: Array
    objective_error: Array
    reach: Array
    """How far each value lies beyond the last solution's, in units of its last change."""
    history: History
    steps: Steps
    steps_error: Steps
    extent: Array
    """The least and the greatest u in the limit of many steps."""
    parts: Array
    """For each overlap, the number of the continuous part that it stands for, or 0."""
    phase: Array
    stable: Array
    result: Array

    def times(self, unit: Array) -> "Estimate":
        """That for a model whose energies and T are multiplied by `unit`."""
        own = jnp.where(self.steps.satisfiable, 1.0, unit)
        factors = self.values.filled(jnp.ones_like(self.values.vector())).times(unit).vector()
        return self._replace(
            values=self.values.times(unit),
            errors=self.errors.times(unit),
            objective=own * self.objective,
            objective_error=own * self.objective_error,
            history=self.history._replace(
                objective=own * self.history.objective, numbers=factors * self.history.numbers
            ),
            steps=self.steps.times(unit),
            steps_error=self.steps_error.times(unit),
        )


def columns(model: AbstractModel) -> int:
    """The length of the vector of observables."""
    return len(NUMBERS) + len(model.names)


def numbers(model: AbstractModel, steps: Steps, value: Array, response: Array) -> Array:
    """The observables as a vector, with 0 for an infinite one."""
    vector = model.observables(steps, value, response).vector()
    return jnp.where(jnp.isinf(vector), 0.0, vector)


def recorded(
    history: History, model: AbstractModel, steps: Steps, best: Maximum, replicon: Array
) -> History:
    """`history` with one more solution, whose top overlap has this `replicon`."""
    value, response = best.summit()
    row = numbers(model, steps, value, response)
    return history.add(steps.count - 1.0, value, replicon, row)


def reach(history: History, values: Observables, limit: Limit) -> Array:
    """`Estimate.reach`; 0 where the last change is too small to say."""
    change = jnp.diff(history.numbers[-2:], axis=0)[0]
    beyond = values.vector() - history.numbers[-1]
    ratio = jnp.where(jnp.isfinite(beyond / change), beyond / change, 0.0)
    return jnp.where((limit.gain != 0) & (ratio > 0) & (ratio < 5), ratio, 0.0)


def conclude(
    model: AbstractModel, chart: Chart, best: Maximum, finer: Evaluation, limit: Limit, tol: Array
) -> tuple[Observables, Observables, Array, Array, Steps, Array]:
    """Values, errors, the objective and its error, the error of the steps, and the outcome.

    `chart` shifts `best`, `finer` is the objective there on a finer discretisation, and `limit` is
    what more steps add.
    """
    origin = jnp.zeros_like(best.point)
    steps, noise = chart(origin), NOISE * best.magnitude
    is_scalar = np.arange(origin.size)[::-1] <= steps.scalars.size
    is_scalar[-1] = False
    fine = best._replace(
        value=finer.value, response=finer.response, slopes=finer.gradient @ best.axes
    )

    def along(shift: Array, value: Array, response: Array) -> tuple[Array, Array, Array]:
        shift = best.axes @ shift
        moved, response = chart(shift), response + best.response_gradient @ shift
        return numbers(model, moved, value, response), moved.u, moved.m

    (by_shift, by_value, by_response), (u_rates, *_), (m_rates, *_) = jax.jacfwd(along, (0, 1, 2))(
        origin, fine.value, fine.response
    )
    # The two discretisations' Newton steps differ by their error, and each is right to first order.
    step = fine.newton()
    disagreement = jnp.abs(fine.slopes - best.slopes) + 1e-2 * noise
    doubt = 3 * jnp.abs(best._replace(slopes=disagreement).newton())
    doubt += jnp.abs(step) * jnp.minimum(10 * jnp.abs(step).max(), 2.0)
    # A minimum over a scalar may be flat, and then Newton's step is a small share of the way.
    doubt += 3 * jnp.abs(step) * is_scalar
    discretisation = 3 * jnp.abs(fine.value - best.value)
    value_error = discretisation + 2 * fine.decrement() + noise
    response_error = 3 * jnp.abs(fine.response - best.response) + 10 * fine.decrement() + noise

    objective, objective_error = fine.summit()[0] + limit.gain, value_error + limit.gain_error
    scale = model.scale(objective, steps.satisfiable)
    # An observable that is the objective, up to a factor, shares its extrapolation.
    responds = (by_response != 0).any(1)
    direct = (by_value != 0) & ~responds
    named = model.observables(steps, fine.value, fine.response)
    values = named.vector()
    values += jnp.where(direct, by_value * (objective - fine.value), by_shift @ step + limit.shift)
    by_shift, by_value, by_response = jnp.abs(by_shift), jnp.abs(by_value), jnp.abs(by_response)
    errors = by_shift @ doubt + by_value * value_error + by_response @ response_error
    errors += jnp.where(direct, by_value * limit.gain_error, limit.shift_error)
    size = jnp.where(direct, jnp.minimum(jnp.abs(values), by_value * scale), jnp.abs(values))
    # The entropy of counted states is a difference of terms of order 1.
    size = size.at[NUMBERS.index("entropy")].max(model.domain().freezes * 1.0)
    constant = (by_value == 0) & ~responds & (by_shift.max(1) == 0)
    # Steps that could not be added would move q_min, even from q = 1.
    constant = constant & ((np.arange(values.size) != Q_MIN) | (limit.shift_error == 0))
    errors = jnp.where(constant | jnp.isinf(values), 0.0, jnp.maximum(errors, DIGITS * size))

    outcome = jnp.select(
        [
            ~best.converged,
            ~(discretisation <= tol * scale),
            ~(value_error <= tol * scale) | jnp.isnan(values + errors).any(),
            ~(objective_error <= tol * scale),
        ],
        [Outcome.NO_MAXIMUM, Outcome.DISCRETISATION, Outcome.NO_MAXIMUM, Outcome.TOO_FEW_STEPS],
        Outcome.CONVERGED,
    )
    if best.envelope is not None:
        outcome = jnp.where(best.converged & best.envelope.pressed, Outcome.OUT_OF_RANGE, outcome)
    # A scalar that is 0 within its error is so, as a rule, by symmetry.
    vanishes = (np.arange(values.size) >= len(NUMBERS)) & (jnp.abs(values) <= errors)
    errors += jnp.where(vanishes, jnp.abs(values), 0.0)
    result = named.filled(jnp.where(vanishes, 0.0, values))
    top = result.self_overlap
    q_ea = jnp.clip(result.q_ea, 0.0, top)
    result = result._replace(
        q_min=jnp.clip(result.q_min, 0.0, q_ea), q_ea=q_ea, eta=jnp.maximum(result.eta, 0.0)
    )
    u, m = (
        jnp.abs(rates) @ (doubt + jnp.abs(step)) + DIGITS * own * (rates != 0).any(1)
        for rates, own in ((u_rates, steps.u), (m_rates, steps.m))
    )
    scalars = jnp.array(model.ranges().coordinates(named.filled(errors + vanishes).scalars))
    steps_error = steps._replace(u=u, m=m, eta=errors[ETA] / steps.norm, scalars=scalars)
    return result, named.filled(errors), objective, objective_error, steps_error, outcome
