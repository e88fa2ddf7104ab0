"""How a maximum moves with the model's parameters, by the implicit function theorem."""

from abc import abstractmethod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._core.checks import all_hold
from rsbjax._core.linalg import pseudo_inverse
from rsbjax._core.stages import stage
from rsbjax.ansatz import chart
from rsbjax.models.parameters import parameters, with_parameters
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import NUMBERS, AbstractModel, Observables
from rsbjax.solver.objective import second_order

# Curvatures, as shares of the objective's magnitude, below which a direction counts as flat: for
# the derivative, and for a step back to the maximum, which must not follow the gradient's noise.
_FLAT, _SOFT = 1e-13, 1e-8
# The relative error of the Hessian beyond which only the objective has a derivative.
_DEFECT = 1e-6


class AbstractFamily(eqx.Module):
    """The step functions among which a maximum was found, around one of them."""

    point: eqx.AbstractVar[Array]

    @abstractmethod
    def steps(self, model: AbstractModel, shift: Array) -> Steps:
        """The member at a shift from `point`."""

    @abstractmethod
    def moved(self, model: AbstractModel, shift: Array) -> "AbstractFamily":
        """The same family around that member."""

    @abstractmethod
    def in_use(self) -> Array:
        """Which coordinates matter."""

    @abstractmethod
    def reported(self, model: AbstractModel, steps: Steps) -> Steps:
        """A member as a solution holds it."""


class FreeSteps(AbstractFamily):
    """A fixed number of free overlaps and heights."""

    point: Array
    frame: chart.Frame

    def _frame(self, model: AbstractModel) -> chart.Frame:
        T = jnp.where(self.frame.satisfiable, 1.0, model.T)
        domain = model.domain()
        held = domain.free & ~self.frame.varied
        return self.frame._replace(T=T, norm=jnp.where(held, domain.most, domain.norm))

    def steps(self, model: AbstractModel, shift: Array) -> Steps:
        return chart.along_power_laws(self.point, self._frame(model), shift)

    def moved(self, model: AbstractModel, shift: Array) -> "FreeSteps":
        point = chart.coordinates_of(self.steps(model, shift), self._frame(model))
        return FreeSteps(point, self.frame)

    def times(self, unit: Array) -> "FreeSteps":
        """The same family for a model whose energies and T are multiplied by `unit`."""
        steps = chart.steps_at(self.point, self.frame).times(unit)
        frame = self.frame._replace(T=self.frame.T * jnp.where(steps.satisfiable, 1.0, unit))
        return FreeSteps(
            jnp.where(unit == 1, self.point, chart.coordinates_of(steps, frame)), frame
        )

    def reported(self, model: AbstractModel, steps: Steps) -> Steps:
        return steps.frozen_at(model.T)

    def in_use(self) -> Array:
        return chart.in_use(self.frame, self.frame.overlaps(self.point))


def one_sided(model: AbstractModel) -> Array:
    """Which parameters lie on the edge of their range, as T = 0 and b = 0 do."""
    theta = parameters(model)

    def leaves_range(index: Array) -> Array:
        return ~all_hold(with_parameters(model, theta.at[index].add(-1e-300)).checks())

    return lax.map(leaves_range, jnp.arange(theta.size))


def outputs(numbers: Observables, steps: Steps) -> Array:
    """The observables and the steps, as the one vector that is differentiated."""
    own = jnp.stack([steps.eta, steps.T, steps.norm]), steps.scalars, steps.u, steps.m
    return jnp.concatenate([numbers.vector(), *own])


class Sensitivity(NamedTuple):
    """Derivatives by the parameters, which run along the last axis."""

    jacobian: Array
    """Those of `outputs`."""
    tangent: Array
    """Those of the family's coordinates."""
    closer: AbstractFamily
    """The family after a Newton step towards the maximum."""


@stage(heavy=True)
def sensitivity(
    model: AbstractModel, family: AbstractFamily, fixed: Array, resolution: Resolution
) -> Sensitivity:
    """Differentiate the maximum at the family's point, by all parameters but the `fixed` ones."""
    theta, origin, use = parameters(model), jnp.zeros_like(family.point), family.in_use()
    steps, count = family.steps(model, origin), theta.size
    local = model.functional(steps.satisfiable, resolution).expand(steps, 2)

    def changed(change: Array) -> AbstractModel:
        return with_parameters(model, theta + jnp.where(fixed, 0.0, change))

    def data(change: Array) -> Any:
        other = changed(change)
        T = family.steps(other, origin).T
        return local.data_of(other.functional(steps.satisfiable, resolution), T)

    rates = lax.map(lambda unit: jax.jvp(data, (0 * theta,), (unit,))[1], jnp.eye(count))

    def vary(variables: Array) -> tuple[AbstractModel, Any, Steps]:
        change, other = variables[:count], changed(variables[:count])
        moved = jax.tree.map(lambda a, rate: a + jnp.tensordot(change, rate, 1), local.data, rates)
        return other, moved, family.steps(other, variables[count:])

    start = jnp.append(0 * theta, origin)
    at, hessian, response_gradient = second_order(local, vary, start)
    stiffness = jnp.where(use & use[:, None], -hessian[count:, count:], 0.0)
    stiffness += jnp.diag(~use * at.magnitude)

    def inverse(least: float, forces: Array) -> Array:
        return pseudo_inverse(stiffness, least * at.magnitude) @ jnp.where(
            use[:, None], forces, 0.0
        )

    mixed, force = hessian[count:, :count], at.gradient[count:, None]
    tangent = inverse(_FLAT, mixed)

    def reported(change: Array) -> Array:
        # What is left of the gradient in the coordinates corrects the objective's derivative.
        moves = jnp.where(jnp.append(~fixed, use), jnp.append(change, tangent @ change), 0.0)
        value, response = at.value + at.gradient @ moves, at.response + response_gradient @ moves
        other, _, steps = vary(jnp.append(change, tangent @ change))
        return outputs(other.observables(steps, value, response), family.reported(other, steps))

    jacobian = jax.jacfwd(reported)(0 * theta)
    through_steps = jnp.arange(len(jacobian)) >= NUMBERS.index("self_overlap")
    doubtful = through_steps[:, None] & (jacobian != 0) & ~(local.defect() < _DEFECT)
    closer = family.moved(model, inverse(_SOFT, force)[:, 0])
    return Sensitivity(jnp.where(doubtful, jnp.nan, jacobian), tangent, closer)
