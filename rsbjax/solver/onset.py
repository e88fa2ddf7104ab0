"""What grows from an overlap whose replicon vanishes: a continuous x(q), or a step.

Split the overlap by a narrow step of height m. The replicon's slope across it is linear in m, and
vanishes at the height m_c with which any new part of x(q) begins. If the replicon then bends
downwards, m_c rises with q and the new part is continuous. If it bends upwards, a step is stable.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import AbstractExpansion


class Onset(NamedTuple):
    """The limit of a vanishing step."""

    x: Array
    """T m_c."""
    bend: Array
    """The replicon's second derivative by q there, times (1 - q)^2 Delta^2."""


def onset(
    model: AbstractModel, local: AbstractExpansion, steps: Steps, node: Array, rough: bool = False
) -> Onset:
    """At a node of the steps about which `local` was made. The `rough` one bounds its error."""
    slope, bend = model.replicon_growth(steps, node, local.growth(node, rough))
    m = -slope[0] / slope[1]
    scale = (steps.u[node] * steps.delta[node]) ** 2
    return Onset(steps.T * m, scale * bend @ jnp.stack([jnp.ones_like(m), m, m * m]))
