"""The optax transformations with which `solve` updates an order parameter.

They follow optax's signs: given the gradient of a loss, they return an update that lowers it.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

__all__ = ["BroydenState", "broyden", "newton"]


def newton() -> optax.GradientTransformationExtraArgs:
    """Newton's step, damped as Levenberg and Marquardt do.

    Its `update` takes the loss's `hessian` by the flattened parameters, or only its diagonal, and
    a `damping` that is added to each curvature. A negative curvature counts as its absolute value,
    so the step leads downhill from a saddle too.
    """

    def update(
        gradient: Any,
        state: optax.OptState,
        params: Any = None,
        *,
        hessian: ArrayLike,
        damping: ArrayLike = 0.0,
        **others: Any,
    ) -> tuple[Any, optax.OptState]:
        flat, restore = ravel_pytree(gradient)
        if jnp.ndim(hessian) < 2:
            return restore(-flat / (jnp.abs(hessian) + damping)), state
        curvatures, axes = jnp.linalg.eigh(hessian)
        return restore(-axes @ (flat @ axes / (jnp.abs(curvatures) + damping))), state

    return optax.GradientTransformationExtraArgs(lambda params: optax.EmptyState(), update)


class BroydenState(NamedTuple):
    """What `broyden` has learnt."""

    inverse: Array
    """Its estimate of the inverse of the gradient's Jacobian."""
    point: Array
    gradient: Array
    """The last ones, flattened. If `point` is NaN, the next update learns nothing."""


def broyden(inverse: ArrayLike = 1.0) -> optax.GradientTransformation:
    """Broyden's method for the root of a gradient, or of any residual in its place.

    It needs no Hessian and no symmetry, and finds saddles as well as minima. It learns from the
    `params` that it is given, so further transformations may shorten its steps.

    Args:
        inverse: A first estimate of the inverse Jacobian: a number, as a learning rate is, or a
            matrix over the flattened parameters.
    """

    def init(params: Any) -> BroydenState:
        flat = ravel_pytree(params)[0]
        matrix = jnp.asarray(inverse, flat.dtype)
        matrix = matrix if matrix.ndim == 2 else matrix * jnp.eye(flat.size)
        return BroydenState(matrix, jnp.full_like(flat, jnp.nan), jnp.zeros_like(flat))

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, BroydenState]:
        if params is None:
            raise ValueError("broyden needs the parameters: call update(gradient, state, params).")
        (flat, restore), point = ravel_pytree(gradient), ravel_pytree(params)[0]
        step = jnp.nan_to_num(point - state.point)
        foreseen = state.inverse @ (flat - state.gradient)
        # A change that is at right angles to the step would make the estimate singular.
        informative = jnp.abs(step @ foreseen) > 1e-4 * step @ step
        weight = informative / jnp.where(informative, step @ foreseen, 1.0)
        learnt = state.inverse + jnp.outer(weight * (step - foreseen), step @ state.inverse)
        return restore(-learnt @ flat), BroydenState(learnt, point, flat)

    return optax.GradientTransformation(init, update)
