"""The free energy of a given order parameter."""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import all_hold, enforce, real
from rsbjax._core.control import is_concrete, stop_gradient
from rsbjax._core.stages import jitted
from rsbjax.errors import UNRESOLVED, ConvergenceError
from rsbjax.observables.order_parameter import OrderParameter
from rsbjax.order.opf import StepOPF, to_steps
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel, prepared

_ACCURACY = 1e-8
_RESOLUTION = Resolution()


def _value(model: AbstractModel, steps: Steps, resolution: Resolution) -> Array:
    return model.functional(steps.satisfiable, resolution).value(steps)


@jitted
def confirmed(model: AbstractModel, steps: Steps, valid: Array) -> Array:
    """The objective; NaN, with NaN derivatives, unless a coarser discretisation agrees."""
    value = _value(model, steps, _RESOLUTION.finer())
    coarse = _value(stop_gradient(model), stop_gradient(steps), _RESOLUTION)
    agrees = jnp.abs(value - coarse) <= _ACCURACY * jnp.maximum(1.0, jnp.abs(value))
    return value * jnp.where(valid & agrees, 1.0, jnp.nan)


def free_energy(
    model: AbstractModel,
    opf: StepOPF | OrderParameter,
    *,
    scalars: Mapping[str, ArrayLike] | None = None,
) -> Array:
    """The free energy per synapse, to 1e-8 max(1, |f|), differentiable in its arguments.

    In the satisfiable phase at T = 0, where f vanishes and `opf` has `x`, this is the limit of
    f / T: minus the entropy. Either way the physical state is its maximum over `opf`.

    Args:
        model: Whose free energy it is.
        opf: Any order parameter. Of a solution's or a fit's, its `steps()` are taken.
        scalars: A value for each scalar that the model declares, such as `sol.scalars`.

    Raises:
        ValueError: If `opf` does not suit the model's temperature.
        ConvergenceError: If two discretisations disagree. Under a JAX transformation either failure
            gives NaN.
    """
    model = prepared(model)
    opf = opf.steps() if isinstance(opf, OrderParameter) else opf
    if not isinstance(opf, StepOPF):
        raise ValueError(
            f"opf must be a StepOPF, such as sol.opf.steps(), not {type(opf).__name__}."
        )
    steps, checks = to_steps(opf, model.T, model.shown_domain())
    ranges, given = model.ranges(), scalars or {}
    if missing := [name for name in ranges.names if name not in given]:
        raise ValueError(f"This model's f depends on {', '.join(missing)} too: pass scalars=.")
    ranges.check_values("scalars", ((name, given[name]) for name in ranges.names))
    values = {name: real(name, given[name]) for name in ranges.names}
    steps = model.own_steps(steps._replace(scalars=jnp.array(ranges.coordinates(values))))
    checks = model.checks() + checks + model.admits(steps.satisfiable)
    enforce(checks)
    value = confirmed(model, steps.padded(), all_hold(checks))
    if is_concrete(value) and not jnp.isfinite(value):
        raise ConvergenceError(UNRESOLVED + model.diagnosis())
    return value
