"""The free energy of a given order parameter, and a plain optax loop that raises it."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from rsbjax._checks import Check, all_hold, enforce, whole, with_array_leaves
from rsbjax._jax import frozen, is_concrete
from rsbjax.ansatz.abstract import AbstractAnsatz, sample
from rsbjax.errors import UNRESOLVED_POTENTIAL, ConvergenceError
from rsbjax.models.abstract import AbstractModel, prepared
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.opf import MAX_OVERLAPS, StepOPF, to_steps
from rsbjax.parisi.steps import Steps
from rsbjax.solver.maximise import checked_optimizer

_ACCURACY = 1e-8
_RESOLUTION = Resolution()


def _value(model: AbstractModel, steps: Steps, resolution: Resolution) -> Array:
    return model.functional(steps.satisfiable, resolution).value(steps)


@eqx.filter_jit
def _confirmed(model: AbstractModel, steps: Steps, valid: Array) -> Array:
    """The objective; NaN, with NaN derivatives, unless a coarser discretisation agrees."""
    value = _value(model, steps, _RESOLUTION.finer())
    coarse = _value(frozen(model), frozen(steps), _RESOLUTION)
    agrees = jnp.abs(value - coarse) <= _ACCURACY * jnp.maximum(1.0, jnp.abs(value))
    return value * jnp.where(valid & agrees, 1.0, jnp.nan)


def free_energy(model: AbstractModel, opf: StepOPF) -> Array:
    """The free energy per synapse, to 1e-8 max(1, |f|), differentiable in both arguments.

    In the satisfiable phase at T = 0, where f vanishes and `opf` has `x`, this is the limit of
    f / T: minus the entropy. Either way the physical state is its maximum over `opf`.

    Raises:
        ValueError: If `opf` does not suit the model's temperature.
        ConvergenceError: If two discretisations disagree. Under a JAX transformation either failure
            gives NaN.
    """
    model = prepared(model)
    if not isinstance(opf, StepOPF):
        raise ValueError(
            f"opf must be a StepOPF, such as sol.opf.steps(), not {type(opf).__name__}."
        )
    steps, checks = to_steps(opf, model.T, model.room())
    checks = model.checks() + checks + model.admits(steps.satisfiable)
    enforce(checks)
    value = _confirmed(model, steps.padded(), all_hold(checks))
    if is_concrete(value) and not jnp.isfinite(value):
        raise ConvergenceError(UNRESOLVED_POTENTIAL)
    return value


class Fit(NamedTuple):
    """Where an optimiser ended."""

    params: Any
    opf: StepOPF
    free_energy: Array
    """`free_energy(model, opf)`: a lower bound on the maximum."""
    history: Array
    """The functional before each update."""


@eqx.filter_jit
def _descend(
    model: AbstractModel,
    ansatz: AbstractAnsatz,
    params: Any,
    optimizer: optax.GradientTransformation,
    updates: int,
    mesh: int,
) -> tuple[Any, Array]:
    free, fixed = eqx.partition(params, eqx.is_inexact_array)
    optimizer = optax.with_extra_args_support(optimizer)

    def loss(free: Any) -> Array:
        steps, checks = sample(ansatz, eqx.combine(free, fixed), model, mesh)
        return -_value(model, steps, _RESOLUTION) * jnp.where(all_hold(checks), 1.0, jnp.nan)

    def body(carry: tuple[Any, optax.OptState], _: None) -> tuple[tuple, Array]:
        free, state = carry
        value, grad = jax.value_and_grad(loss)(free)
        change, state = optimizer.update(grad, state, free, value=value, grad=grad, value_fn=loss)
        return (optax.apply_updates(free, change), state), -value

    (free, _), history = lax.scan(body, (free, optimizer.init(free)), length=updates)
    return eqx.combine(free, fixed), history


def fit(
    model: AbstractModel,
    ansatz: AbstractAnsatz,
    optimizer: optax.GradientTransformation,
    steps: int = 500,
    *,
    mesh: int = 16,
    params: Any = None,
) -> Fit:
    """Minimise `-free_energy` over an ansatz's parameters, with a fixed number of optax updates.

    Nothing is whitened and no convergence is demanded, but the last value is confirmed on a finer
    discretisation, since an optimiser that strays will climb the quadrature's error.

    Args:
        model: What to fit.
        ansatz: The family of x(q).
        optimizer: Any optax transformation. It is passed `value`, `grad` and `value_fn`.
        steps: The number of updates.
        mesh: The number of steps on which a smooth x(q) is sampled.
        params: Where to start, such as an earlier fit's `params`; by default `ansatz.init(model)`.

    Raises:
        ConvergenceError: If the optimiser diverged. Under `jit` or `vmap` the result is NaN.
    """
    model, optimizer = prepared(model), checked_optimizer(optimizer)
    if not isinstance(ansatz, AbstractAnsatz):
        raise ValueError(f"ansatz must be an instance such as Polynomial(6), not {ansatz!r}.")
    steps, mesh = whole("steps", steps, 0, 10**7), whole("mesh", mesh, 1, MAX_OVERLAPS - 1)
    sentence = (
        "fit only maximises, and here f is a minimum over the self-overlap: "
        "pass your optimizer to solve instead."
    )
    enforce([*model.checks(), Check(~model.room().free, sentence)])
    params = with_array_leaves(ansatz.init(model) if params is None else params)
    enforce(sample(ansatz, params, model, mesh)[1])

    params, history = _descend(model, ansatz, params, optimizer, steps, mesh)
    try:
        opf = ansatz.opf(params, model, mesh)
        return Fit(params, opf, free_energy(model, opf), history)
    except (ValueError, ConvergenceError) as error:
        raise ConvergenceError(
            "The fit left the range where the free energy can be trusted: lower the learning rate, "
            "and check that the ansatz is monotone and the potential's breakpoints are complete."
        ) from error
