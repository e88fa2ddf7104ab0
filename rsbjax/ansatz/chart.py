"""Unconstrained coordinates for a step function whose overlaps and heights are all free.

With the overlaps counted from q_min upwards, a vector holds log eta, then logit(1 - q_min) and its
decrements, then log c of the lowest step and its increments, where m = c / (1 + T c). Decrements
and increments pass through a softplus, so every vector is a monotone OPF with x < 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rsbjax.parisi.steps import Steps, make_steps

_TINY = 1e-14
_LEAST_GAP = 1e-9


class Frame(NamedTuple):
    """What coordinates leave open; the fields are those of `Steps`."""

    count: Array  # type: ignore[assignment]
    T: Array
    satisfiable: Array


def frame_of(steps: Steps) -> Frame:
    return Frame(steps.count, steps.T, steps.satisfiable)


def in_use(frame: Frame, overlaps: int) -> Array:
    """Which coordinates matter."""
    pinned, index = frame.T == 0, jnp.arange(overlaps)
    return jnp.concatenate([pinned[None], index < frame.count - pinned, index[1:] < frame.count])


def _accumulate(coordinates: Array, sign: int) -> Array:
    return jnp.cumsum(jnp.append(coordinates[:1], sign * jax.nn.softplus(coordinates[1:])))


def _differences(values: Array, sign: int) -> Array:
    gaps = jnp.maximum(sign * jnp.diff(values), _LEAST_GAP)
    return jnp.append(values[:1], gaps + jnp.log(-jnp.expm1(-gaps)))


def steps_at(coordinates: Array, frame: Frame) -> Steps:
    """The step function at these coordinates."""
    overlaps, (count, T, satisfiable) = coordinates.size // 2, frame
    index, pinned = jnp.arange(overlaps), T == 0
    rank = jnp.maximum(count - 1 - index, 0)
    logits = _accumulate(coordinates[1 : overlaps + 1], -1)
    u = jnp.where(pinned & (index == 0), 0.0, jax.nn.sigmoid(logits[rank]))
    m = 1 / (jnp.exp(-_accumulate(coordinates[overlaps + 1 :], 1)[rank[1:]]) + T)
    eta = jnp.where(pinned, jnp.exp(coordinates[0]), u[0] / jnp.where(pinned, 1.0, T))
    return make_steps(u, m, count, eta, T, satisfiable)


def coordinates_of(steps: Steps) -> Array:
    """The inverse of `steps_at`; steps that touch the edge of the domain are moved inside."""
    overlaps = steps.m.size
    rank = jnp.maximum(steps.count - 1 - jnp.arange(overlaps), 0)
    u = jnp.clip(steps.u[rank], 1e-300, 1 - _TINY)
    m = jnp.maximum(steps.m[rank[1:]], _TINY)
    log_c = jnp.log(m / jnp.maximum(1 - steps.T * m, _TINY))
    parts = jnp.log(steps.eta)[None], _differences(jnp.log(u / (1 - u)), -1), _differences(log_c, 1)
    return jnp.where(in_use(frame_of(steps), overlaps), jnp.concatenate(parts), 0.0)


def along_power_laws(coordinates: Array, frame: Frame, shift: Array) -> Steps:
    """`steps_at(coordinates + shift)` to first order, on a path straight in log u and log Delta.

    The objective is nearly a least-squares fit of Delta(u) by a broken line, and barely changes
    when the overlaps slide along a continuous x(q). On this path that valley is straight, so
    Newton's method runs down it. A long shift may leave the monotone OPFs.
    """

    def nodes(coordinates: Array) -> tuple[Array, Array]:
        steps = steps_at(coordinates, frame)
        both = jnp.stack([steps.u[:-1], steps.delta[:-1]])
        return jnp.log(jnp.where(both > 0, both, 1.0)), both

    rates, start = jax.jacfwd(nodes, has_aux=True)(coordinates)
    u, delta = start * jnp.exp(rates @ shift)
    inner = jnp.arange(u.size - 1) < frame.count - 1
    m = jnp.diff(delta) / jnp.where(inner, jnp.diff(u), 1.0)
    return make_steps(u, m, frame.count, delta[0], frame.T, frame.satisfiable)
