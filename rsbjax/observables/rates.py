"""The derivatives of what is computed from a solved state, by differences along its own tangent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from rsbjax._core.control import stop_gradient
from rsbjax._core.differences import central, with_slopes
from rsbjax._core.stages import stage
from rsbjax.models.parameters import parameters, with_parameters
from rsbjax.order.state import State
from rsbjax.replica.abstract import AbstractModel

MOST_MOVING = 32
"""The most parameters by which differences are taken at once."""


def flattened(state: State) -> tuple[Array, Callable[[Array], State]]:
    """The numbers of its steps and pieces, and the function that puts others in their place."""
    numbers, rest = eqx.partition((state.steps, state.pieces), eqx.is_inexact_array)
    vector, restore = ravel_pytree(numbers)

    def filled(vector: Array) -> State:
        steps, pieces = eqx.combine(restore(vector), rest)
        return state._replace(steps=steps, pieces=pieces)

    return vector, filled


def _count(tree: Any) -> int:
    return sum(a.size for a in jax.tree.leaves(tree) if eqx.is_inexact_array(a))


class Rates(NamedTuple):
    """How a state moves with some parameters. It is filled in only during differentiation."""

    indices: Array
    """Their places among the model's parameters, or -1."""
    steps: Array
    """A change of each that is small for the state."""
    slopes: Array
    """Those of the `flattened` state, in a row for each."""

    @staticmethod
    def blank(model: AbstractModel, state: State) -> "Rates":
        rows, columns = min(_count(model), MOST_MOVING), _count((state.steps, state.pieces))
        return Rates(np.full(rows, -1), np.zeros(rows), np.zeros((rows, columns)))  # type: ignore[arg-type]


class Source(NamedTuple):
    """What a solution's functions are computed from."""

    model: AbstractModel
    state: State
    rates: Rates

    def differentiable(
        self,
        value: Array,
        function: Callable[[AbstractModel, State, Any], Array],
        given: Any = None,
    ) -> Array:
        """`value`, which is `function(model, state, given)`, with its derivative by the model."""

        def slopes(model: AbstractModel, constants: tuple, along: np.ndarray) -> Array:
            (state, rates, given), theta = constants, parameters(model)
            known, (vector, filled) = rates.indices == along[:, None], flattened(state)
            rows = jnp.argmax(known, axis=1)

            def beside(direction: Array, step: Array, _: None) -> tuple[Array, None]:
                row = rows[direction]
                other = with_parameters(model, theta.at[jnp.asarray(along)[direction]].add(step))
                return function(
                    other, filled(vector + step * jnp.asarray(rates.slopes)[row]), given
                ), None

            steps = jnp.where(known.any(1), jnp.asarray(rates.steps)[rows], jnp.nan)
            return central(beside, steps, value.shape)

        return with_slopes(value, self.model, (self.state, self.rates, given), slopes)


@stage(heavy=False)
def padded(state: State, rates: Rates, overlaps: int) -> tuple[State, Rates]:
    """Both in arrays that hold this many overlaps."""
    vector, filled = flattened(stop_gradient(state))

    def slope(change: Array) -> Array:
        return jax.jvp(lambda a: flattened(filled(a).padded(overlaps))[0], (vector,), (change,))[1]

    return state.padded(overlaps), rates._replace(slopes=jax.vmap(slope)(rates.slopes))
