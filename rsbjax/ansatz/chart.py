"""Unconstrained coordinates for a step function whose overlaps and heights are all free.

With the overlaps counted from q_min upwards, a vector holds log eta, then logit(1 - q_min) and its
decrements, then log c of the lowest step and its increments, where m = c / (1 + T c). Decrements
and increments pass through a softplus, so every vector is a monotone OPF with x < 1. Then come
the model's scalars, and last the logarithm of the self-overlap.

Where a state may freeze, the first coordinate sets its own T.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rsbjax._core.control import take
from rsbjax.order.steps import Steps, make_steps
from rsbjax.replica.abstract import AbstractModel

_TINY = 1e-14
_LEAST_GAP = 1e-9


class Frame(NamedTuple):
    """What coordinates leave open; the first four fields are those of `Steps`."""

    count: Array  # type: ignore[assignment]
    T: Array
    satisfiable: Array
    norm: Array
    varied: Array
    shear: Array
    """Whether the self-overlap is a coordinate, and how eta follows it at T = 0."""
    freezes: Array
    """Whether the steps may have a higher T than this."""
    monotone: Array
    scanned: Array
    """Whether the self-overlap is to be the lowest of its minima."""
    scalars: Array
    """Those from which the descent over them began."""

    def overlaps(self, coordinates: Array) -> int:
        """Those that the arrays hold."""
        return (coordinates.size - self.scalars.size) // 2

    @property
    def zero_temperature(self) -> Array:
        return (self.T == 0) & ~self.freezes


def frame_of(steps: Steps) -> Frame:
    """The one in which only the shape of these steps is free."""
    no = jnp.array(False)
    freedom = steps.norm, no, jnp.zeros(()), no, ~no, no
    return Frame(steps.count, steps.T, steps.satisfiable, *freedom, steps.scalars)


def framed(steps: Steps, model: AbstractModel, may_freeze: Array) -> Frame:
    """The one in which all is free that the model leaves open."""
    domain, T = model.domain(), jnp.where(steps.satisfiable, 1.0, model.T)
    freedom = domain.norm, domain.varied, domain.shear, domain.freezes & may_freeze, jnp.array(True)
    scanned = domain.free & (domain.span[1] > domain.span[0])
    return Frame(steps.count, T, steps.satisfiable, *freedom, scanned, steps.scalars)


def in_use(frame: Frame, overlaps: int) -> Array:
    """Which coordinates matter."""
    zero_temperature, index = frame.zero_temperature, jnp.arange(overlaps)
    steps = index < frame.count - zero_temperature, index[1:] < frame.count
    scalars = jnp.ones(frame.scalars.size, bool)
    return jnp.concatenate(
        [(zero_temperature | frame.freezes)[None], *steps, scalars, frame.varied[None]]
    )


def _accumulate(coordinates: Array, sign: int, monotone: Array | bool = True) -> Array:
    changes = jnp.where(monotone, jax.nn.softplus(coordinates[1:]), coordinates[1:])
    return jnp.cumsum(jnp.append(coordinates[:1], sign * changes))


def _differences(values: Array, sign: int, monotone: Array | bool = True) -> Array:
    changes = sign * jnp.diff(values)
    gaps = jnp.maximum(changes, _LEAST_GAP)
    return jnp.append(values[:1], jnp.where(monotone, gaps + jnp.log(-jnp.expm1(-gaps)), changes))


def _scalars(coordinates: Array, frame: Frame) -> tuple[Array, Array, Array]:
    """T, the self-overlap, and the model's scalars."""
    # A state that is not frozen is the regular point 0.
    heat = jnp.where(frame.freezes, coordinates[0], 0.0)
    T = jnp.where(frame.freezes & (frame.T == 0), jnp.exp(heat), frame.T * jnp.cosh(heat))
    norm = jnp.where(frame.varied, jnp.exp(coordinates[-1]), frame.norm)
    return T, norm, coordinates[2 * frame.overlaps(coordinates) : -1]


@jax.jit
def steps_at(coordinates: Array, frame: Frame) -> Steps:
    """The step function at these coordinates."""
    overlaps, (T, norm, scalars) = frame.overlaps(coordinates), _scalars(coordinates, frame)
    index, zero_temperature = jnp.arange(overlaps), frame.zero_temperature
    rank = jnp.maximum(frame.count - 1 - index, 0)
    logits = _accumulate(coordinates[1 : overlaps + 1], -1)
    u = jnp.where(zero_temperature & (index == 0), 0.0, jax.nn.sigmoid(take(logits, rank)))
    log_c = take(_accumulate(coordinates[overlaps + 1 : 2 * overlaps], 1, frame.monotone), rank[1:])
    eta = jnp.where(
        zero_temperature,
        jnp.exp(coordinates[0]) * norm**frame.shear,
        u[0] / jnp.where(zero_temperature, 1.0, T),
    )
    return make_steps(
        u, 1 / (jnp.exp(-log_c) + T), frame.count, eta, T, frame.satisfiable, norm, scalars
    )


@jax.jit
def coordinates_of(steps: Steps, frame: Frame) -> Array:
    """The inverse of `steps_at`; steps that touch the edge of the domain are moved inside."""
    overlaps = steps.m.size
    rank = jnp.maximum(steps.count - 1 - jnp.arange(overlaps), 0)
    u = jnp.clip(take(steps.u, rank), 1e-300, 1 - _TINY)
    m = jnp.maximum(take(steps.m, rank[1:]), _TINY)
    log_c = jnp.log(m / jnp.maximum(1 - steps.T * m, _TINY))
    heat = jnp.where(frame.T == 0, jnp.log(steps.T), jnp.arccosh(jnp.maximum(steps.T / frame.T, 1)))
    parts = [
        jnp.where(frame.freezes, heat, jnp.log(steps.eta / steps.norm**frame.shear))[None],
        _differences(jnp.log(u / (1 - u)), -1),
        _differences(log_c, 1, frame.monotone),
        steps.scalars,
        jnp.log(steps.norm)[None],
    ]
    return jnp.where(in_use(frame, overlaps), jnp.concatenate(parts), 0.0)


class PowerLaws(NamedTuple):
    """The paths from a point that are straight in log u and log Delta.

    The objective is nearly a least-squares fit of Delta(u) by a broken line, and barely changes
    when the overlaps slide along a continuous x(q). On these paths that valley is straight, so
    Newton's method runs down it. A long shift may leave the monotone OPFs.
    """

    coordinates: Array
    frame: Frame
    start: Array
    rates: Array

    @jax.jit
    def at(self, shift: Array) -> Steps:
        """`steps_at(coordinates + shift)` to first order."""
        frame, (u, delta) = self.frame, self.start * jnp.exp(self.rates @ shift)
        T, norm, scalars = _scalars(self.coordinates + shift, frame)
        delta /= jnp.where(frame.zero_temperature, 1.0, T)
        inner = jnp.arange(u.size - 1) < frame.count - 1
        m = jnp.diff(delta) / jnp.where(inner, jnp.diff(u), 1.0)
        return make_steps(u, m, frame.count, delta[0], T, frame.satisfiable, norm, scalars)


@jax.jit
def power_laws(coordinates: Array, frame: Frame) -> PowerLaws:
    """Those from the point with these coordinates."""

    def nodes(coordinates: Array) -> tuple[Array, Array]:
        steps = steps_at(coordinates, frame)
        both = jnp.stack(
            [steps.u[:-1], steps.delta[:-1] * jnp.where(frame.zero_temperature, 1.0, steps.T)]
        )
        return jnp.log(jnp.where(both > 0, both, 1.0)), both

    rates, start = jax.jacfwd(nodes, has_aux=True)(coordinates)
    return PowerLaws(coordinates, frame, start, rates)


def along_power_laws(coordinates: Array, frame: Frame, shift: Array) -> Steps:
    """The steps at a shift from these coordinates."""
    return power_laws(coordinates, frame).at(shift)
