"""What an ansatz is."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax._checks import Check
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.opf import StepOPF, to_steps
from rsbjax.parisi.steps import Steps


class AbstractAnsatz(eqx.Module):
    """A family of order parameter functions. Subclass it to fit a parametrisation of your own."""

    @abstractmethod
    def init(self, model: AbstractModel) -> Any:
        """Starting parameters: a pytree, whose floating-point leaves are optimised."""

    @abstractmethod
    def opf(self, params: Any, model: AbstractModel, steps: int) -> StepOPF:
        """The OPF, monotone for all `params`; a smooth one is sampled on `steps` steps."""


def sample(
    ansatz: AbstractAnsatz, params: Any, model: AbstractModel, steps: int
) -> tuple[Steps, list[Check]]:
    """The engine's form of an ansatz's OPF, and the conditions under which it is valid."""
    opf = ansatz.opf(params, model, steps)
    if not isinstance(opf, StepOPF):
        raise ValueError(f"An ansatz's opf must return a StepOPF, not {type(opf).__name__}.")
    found, checks = to_steps(opf, model.T, model.room())
    return found, checks + model.admits(found.satisfiable)


def regime(model: AbstractModel) -> tuple[Array, Array]:
    """The `T` and `satisfiable` of the model's replica-symmetric `Steps`."""
    satisfiable = (model.T == 0) & (model.overload() < 0)
    return jnp.where(satisfiable, 1.0, model.T), satisfiable
