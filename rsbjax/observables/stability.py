"""A state's stability: its replicons and its longitudinal Hessian."""

import jax.numpy as jnp
from jax import Array

from rsbjax._core.stages import stage
from rsbjax.order.state import Stretches
from rsbjax.order.steps import Steps
from rsbjax.pde.probes import ProbedSteps, cut, pairwise, pointwise
from rsbjax.pde.term import AbstractExpandable
from rsbjax.replica.functional import AbstractFunctional


@stage(heavy=True)
def _replicons(steps: Steps, stretch: Stretches, probed: ProbedSteps, q: Array) -> Array:
    nodes, u = probed.nodes, 1 - q[0, :, None]
    own = probed.expansion.replicons(nodes)
    # Steps that stand for a continuous x(q) leave ripples in the diagonal, which is dF/dq. So its
    # mean over each cell replaces it, with a weight that fades within a cell of the diagonal.
    inside = (
        (stretch.last > stretch.first) & (u > stretch.upper - 1e-15) & (u < stretch.lower + 1e-15)
    )
    first, last = (a[jnp.argmax(inside, axis=1)] for a in stretch[:2])
    step = jnp.clip((steps.u < u).sum(1) - 1, first, last - 1)
    cell = step - (step - first) % stretch.stride + jnp.array([[0], [1]]) * stretch.stride
    forces, ends, width = (
        probed.expansion.forces(),
        probed.own[cell],
        jnp.diff(steps.u[cell], axis=0)[0],
    )
    mean = -jnp.diff(forces.saddle_residual[ends], axis=0)[0] / width
    mean /= jnp.sqrt(forces.unit[ends].prod(0))
    ripple = forces.replicon[nodes[0]] - mean
    weight = jnp.maximum(1 - (q[1:] - q[0]) / width, 0.0).prod(0)
    smooth = jnp.where((nodes == nodes[0]).all(0), mean, own - weight * ripple)
    return jnp.where(inside.any(1), smooth, own)


def replicons(functional: AbstractFunctional, steps: Steps, stretch: Stretches, q: Array) -> Array:
    """Györgyi's Eq. 7.30 times D(q2) D(q3), or Eq. 8.30, at the three rows of `q`."""
    return pointwise(lambda q: _replicons(steps, stretch, cut(functional, steps, q), q), steps, q)


@stage(heavy=False)
def _conjugates(probed: ProbedSteps) -> Array:
    return probed.expansion.forces().conjugate[probed.nodes[0]]


def conjugates(functional: AbstractFunctional, steps: Steps, q: Array) -> Array:
    """q-hat at each q."""
    return pointwise(lambda q: _conjugates(cut(functional, steps, q)), steps, q[None])


@stage(heavy=True)
def _hessian(probed: ProbedSteps) -> Array:
    return probed.expansion.second_variation(*probed.nodes)


def hessian(functional: AbstractExpandable, steps: Steps, q1: Array, q2: Array) -> Array:
    """Its second derivative by m(q1) and m(q2), for each pair."""
    return pairwise(lambda q: _hessian(cut(functional, steps, q)), steps, q1, q2)
