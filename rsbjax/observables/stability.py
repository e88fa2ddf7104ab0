"""A state's stability: its replicons and its longitudinal Hessian."""

import jax.numpy as jnp
from jax import Array

from rsbjax._staged import stage
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.cut import Cut, cut, pairwise, pointwise
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import AbstractTerm

Stretch = tuple[Array, Array]
"""The first and last node, and the least and greatest q, of the continuous part."""


@stage(heavy=True)
def _replicons(model: AbstractModel, steps: Steps, stretch: Stretch, found: Cut, q: Array) -> Array:
    nodes, ((first, last), (lowest, highest)) = found.nodes, stretch
    own = model.replicon(found.steps, nodes, found.expansion.replicons(nodes))
    # Steps that stand for a continuous x(q) leave ripples in the diagonal, which is dF/dq. So its
    # mean over each step replaces it, with a weight that fades within a step of the diagonal.
    force, diagonal = model.stationarity(found.steps, *found.expansion.squares())
    cell = (steps.u < 1 - q[0, :, None]).sum(1) - 1
    cell = jnp.clip(cell, first, last - 1)
    mean = (force[found.own[cell]] - force[found.own[cell + 1]]) / steps.variance[cell]
    mean *= steps.delta[cell] * steps.delta[cell + 1]
    ripple = diagonal[nodes[0]] * found.steps.delta[nodes[0]] ** 2 - mean
    weight = jnp.maximum(1 - (q[1:] - q[0]) / steps.variance[cell], 0.0).prod(0)
    smooth = jnp.where((nodes == nodes[0]).all(0), mean, own - weight * ripple)
    return jnp.where((last > first) & (q[0] >= lowest) & (q[0] <= highest), smooth, own)


def replicons(
    model: AbstractModel, term: AbstractTerm, steps: Steps, stretch: Stretch, q: Array
) -> Array:
    """Györgyi's Eq. 7.30 times D(q2) D(q3), at the three rows of `q`."""
    return pointwise(lambda q: _replicons(model, steps, stretch, cut(term, steps, q), q), steps, q)


@stage(heavy=True)
def _hessian(model: AbstractModel, found: Cut) -> Array:
    rows, columns = found.nodes
    parisi = found.expansion.second_variation(rows, columns)
    return model.second_variation(found.steps, rows, columns, parisi)


def hessian(model: AbstractModel, term: AbstractTerm, steps: Steps, q1: Array, q2: Array) -> Array:
    """The objective's second derivative by m(q1) and m(q2), for each pair."""
    return pairwise(lambda q: _hessian(model, cut(term, steps, q)), steps, q1, q2)
