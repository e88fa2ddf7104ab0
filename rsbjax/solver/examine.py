"""The objective around one point, along the axes of its Hessian.

Where the self-overlap is varied it is the last coordinate, and f is a minimum over it. It is solved
for here and follows along each axis, so that an optimiser sees a pure maximum. The model's scalars
come just before it. The other axes leave them fixed, and along their own the maximum follows.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.linalg import eigh
from rsbjax.order.steps import Steps
from rsbjax.replica.abstract import AbstractModel
from rsbjax.replica.functional import AbstractFunctional, Forces
from rsbjax.solver import objective
from rsbjax.solver.objective import NOISE, Expansion
from rsbjax.solver.self_overlap import Tether, settle

RUNAWAY = 30.0
"""No satisfiable state has an entropy below minus this, short of 1 - q = 1e-20."""

# As shares of the objective's magnitude: the curvature below which x(q) does not follow a scalar,
# and the slope beyond which a scalar presses on the end of its range.
_FLAT, _PRESSING = 1e-10, 1e-7


Mover = Callable[[Array], tuple[Array, Array]]
"""For a shift: the shifted point, and the relative change of its steps, or NaN if inadmissible."""


class Landscape(NamedTuple):
    """A family of step functions, as functions of a point and a shift away from it."""

    steps: Callable[[Array, Array], Steps]
    mover: Callable[[Array], Mover]
    in_use: Array
    ceiling: Array | float
    """The objective beyond which a satisfiable state does not exist."""
    scanned: Array
    """Whether the self-overlap may have several minima."""
    bounds: np.ndarray
    """The least and the greatest coordinates of the scalars, as two rows."""
    branch: Array
    """The scalars towards which a saddle is left."""

    @property
    def scalars(self) -> slice:
        """Their place among the coordinates, and among the axes."""
        return slice(-1 - self.bounds.shape[1], -1)


class Envelope(NamedTuple):
    """The maximum over x(q), as a function along the axes of the scalars."""

    slopes: Array
    bends: Array
    pressed: Array
    """Whether a scalar is held at the end of its range."""


class Maximum(NamedTuple):
    """A point, and the objective around it."""

    point: Array
    ahead: Array
    """Where the optimiser would go next, if that is near; else `point`."""
    value: Array
    response: Array
    magnitude: Array
    forces: Forces
    response_gradient: Array
    axes: Array
    curvatures: Array
    """Directions, as columns, in which minus the Hessian is diagonal, and that diagonal."""
    slopes: Array
    """The gradient along the axes."""
    senses: Array
    """1 along an axis where f is a maximum, and -1 along those of the scalars."""
    converged: Array
    runaway: Array
    """Whether the entropy of a satisfiable state ran out, so that there is none."""
    envelope: Envelope | None = None
    """If there are scalars. Their part of `slopes` is 0 until they have been solved for."""

    @property
    def replicon(self) -> Array:
        return self.forces.replicon

    def least_bend(self) -> Array:
        """That of the envelope; infinite without scalars."""
        return jnp.full((), jnp.inf) if self.envelope is None else self.envelope.bends.min()

    def stiffness(self) -> Array:
        return jnp.maximum(jnp.abs(self.curvatures), 1e-2 * NOISE * self.magnitude)

    def newton(self) -> Array:
        """The step to the extremum along each axis, as far as a quadratic can be trusted."""
        return self.senses * jnp.clip(self.slopes / self.stiffness(), -1.0, 1.0)

    def decrement(self) -> Array:
        """Twice the change that the step promises."""
        return self.senses * self.slopes @ self.newton()

    def summit(self) -> tuple[Array, Array]:
        """The objective and the response that the step promises."""
        rise = self.response_gradient @ self.axes @ self.newton()
        return self.value + self.slopes @ self.newton() / 2, self.response + rise


def nowhere(point: Array, overlaps: int, scalars: int) -> Maximum:
    """A placeholder that any maximum exceeds."""
    zero, vector, no = jnp.zeros(()), jnp.zeros_like(point), jnp.array(False)
    forces, axes = Forces.blank(jnp.zeros(overlaps + 1)), jnp.zeros((point.size, point.size))
    numbers = zero - jnp.inf, jnp.zeros(2), zero + 1
    envelope = Envelope(jnp.zeros(scalars), jnp.zeros(scalars), no) if scalars else None
    along = axes, vector, vector, vector
    return Maximum(
        point, point, *numbers, forces, jnp.zeros((2, point.size)), *along, no, no, envelope
    )


def _diagonalised(stiffness: Array, way: Array, magnitude: Array) -> tuple[Array, Array]:
    """The curvatures and the axes for minus a Hessian, whose last rows are those of scalars.

    Their axes point this `way`.
    """
    if not (scalars := way.size):
        return eigh(stiffness)
    own, rest = slice(-scalars, None), slice(-scalars)
    curvatures, axes = eigh(stiffness[rest, rest])
    mixed = axes.T @ stiffness[rest, own]
    follows = -mixed / jnp.maximum(jnp.abs(curvatures), _FLAT * magnitude)[:, None]
    bends, turned = eigh(-stiffness[own, own] - mixed.T @ follows)
    turned *= jnp.where(way @ turned < 0, -1, 1)
    columns = jnp.concatenate([axes @ follows @ turned, turned])
    return jnp.append(curvatures, bends), jnp.hstack(
        [jnp.pad(axes, ((0, scalars), (0, 0))), columns]
    )


def examine(
    model: AbstractModel,
    functional: AbstractFunctional,
    landscape: Landscape,
    point: Array,
    slack: Array,
    tether: Tether,
) -> Maximum:
    """Expand at `point`, where a gain of `slack` is expected."""
    use, origin = landscape.in_use, jnp.zeros_like(point)
    varied, last = use[-1], jnp.arange(point.size) == point.size - 1

    def expand(point: Array) -> Expansion:
        return objective.expand(
            model, functional, lambda shift: landscape.steps(point, shift), origin
        )

    def tethered(point: Array) -> Expansion:
        (at, hessian, response), stretch = expand(point), point[-1] - tether.centre
        value, pull = at.value + tether.stiffness * stretch**2 / 2, tether.stiffness * stretch
        at = at._replace(value=value, gradient=at.gradient + last * pull)
        return Expansion(at, hessian + jnp.diag(last * tether.stiffness), response)

    if model.varies_norm:
        domain = model.domain()
        domain = domain._replace(
            most=jnp.where(landscape.steps(point, origin).zero_temperature, domain.most, jnp.inf)
        )
        expansion, point = settle(jax.jit(tethered), point, varied, slack, tether.scan, domain)
    else:
        expansion = expand(point)
    (value, magnitude, response, gradient, forces), hessian, response_gradient = expansion
    own, (lower, upper), senses = landscape.scalars, landscape.bounds, np.ones(point.size)
    senses[own] = -1
    outward = gradient[own] * ((point[own] <= lower) * 1.0 - (point[own] >= upper))
    pressed = outward > _PRESSING * magnitude
    use = use.at[own].set(~pressed)
    hessian = jnp.where(use & use[:, None], hessian, -magnitude * np.diag(senses))
    gradient, response_gradient = (jnp.where(use, a, 0.0) for a in (gradient, response_gradient))

    # Eliminate the self-overlap. Its own axis is left, with nothing more to gain along it.
    bend, row = hessian[-1, -1], hessian[-1]
    rest, follows = -gradient[-1] / bend, jnp.where(last, 0.0, -row / bend)
    value, gradient = value + gradient[-1] * rest / 2, jnp.where(last, 0.0, gradient + row * rest)
    hessian = jnp.where(last | last[:, None], 0.0, -hessian - jnp.outer(row, follows))
    way = landscape.branch - point[own] + _FLAT
    finite = jnp.isfinite(hessian).all() & jnp.isfinite(gradient).all()
    curvatures, axes = _diagonalised(jnp.where(finite, hessian[:-1, :-1], 0.0), way, magnitude)
    curvatures, axes = jnp.append(curvatures, jnp.abs(bend)), jnp.pad(axes, (0, 1))
    slopes = gradient @ axes
    axes = axes.at[-1].set(follows @ axes + last)

    # At a saddle the gradient may vanish by symmetry, so leave it regardless.
    push = jnp.where(curvatures < -1e-7 * magnitude, -0.05 * curvatures, 0.0)
    slopes = jnp.where(jnp.abs(slopes) < 1e-6 * push, senses * push, slopes)
    envelope = Envelope(slopes[own], curvatures[own], pressed.any()) if lower.size else None
    beyond = value > landscape.ceiling + varied * slack / 100 + NOISE * magnitude
    return Maximum(
        point=point + last * rest,
        ahead=point + last * rest,
        value=jnp.where(finite, value, jnp.nan),
        response=response + response_gradient[:, -1] * rest,
        magnitude=magnitude,
        forces=forces,
        response_gradient=response_gradient,
        axes=axes * use[:, None],
        curvatures=jnp.where(senses < 0, jnp.abs(curvatures), curvatures),
        slopes=slopes.at[own].set(0.0),
        senses=jnp.where(last, -1.0, senses),
        converged=jnp.array(False),
        runaway=landscape.steps(point, origin).satisfiable & beyond,
        envelope=envelope,
    )
