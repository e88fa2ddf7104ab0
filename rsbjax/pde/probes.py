"""A term at any overlaps, by cutting its steps there, which changes nothing else."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.checks import Check, real
from rsbjax._core.control import blocks, in_blocks
from rsbjax._core.loops import repeat
from rsbjax._core.stages import stage
from rsbjax.order.steps import Steps
from rsbjax.pde.term import AbstractExpandable, ParisiExpansion

CUTS = 96
"""The overlaps that one pass takes. One compiled shape serves all, as unused cuts cost nothing."""

# The closest that a cut comes to q = 1, where the grid could not follow, and to the origin.
_TOP, _BOTTOM = 1e-11, 1e-12
_DEPTHS = np.array([1e-3, 1e-6, 1e-9, 0.0])


class ProbedSteps(NamedTuple):
    """Steps with more nodes, and a term's expansion on them."""

    steps: Steps
    expansion: Any
    nodes: Array
    """The node of each overlap that was asked for."""
    own: Array
    """The node of each overlap of the uncut steps."""


def solved(probed: ProbedSteps) -> ParisiExpansion:
    """The PDEs' solutions on the cut steps of a `ParisiTerm`."""
    assert isinstance(probed.expansion, ParisiExpansion)
    return probed.expansion


def divided(steps: Steps, q: Array) -> tuple[Steps, Array, Array]:
    """The steps cut at these overlaps, with their nodes, and those of the steps' own."""
    own, top = steps.u[jnp.minimum(jnp.arange(steps.m.size), steps.count - 1)], steps.u[0]
    u = jnp.where(1 - q < _TOP, jnp.minimum(top, _TOP), jnp.minimum(1 - q, 1 - _BOTTOM))
    nearest = own[jnp.argmin(jnp.abs(u[:, None] - own), axis=1)]
    u = jnp.where(jnp.abs(u - nearest) < 1e-15, nearest, u)
    merged = jnp.unique(jnp.append(own, u), size=own.size + u.size, fill_value=2.0)
    heights = jnp.append(1 / steps.T, steps.m)
    m = heights[jnp.minimum((own <= merged[:, None]).sum(1), steps.count)]
    eta = jnp.where(merged[0] < top, merged[0] * heights[0], steps.eta)
    finer = steps.reshaped(merged, m, (merged < 2).sum(), eta)
    return (
        finer,
        jnp.searchsorted(merged, u).astype(int),
        jnp.searchsorted(merged, own).astype(int),
    )


@stage(heavy=True)
def _expanded(term: AbstractExpandable, steps: Steps, q: Array) -> ProbedSteps:
    steps, *nodes = divided(steps, q)
    return ProbedSteps(steps, term.expand(steps, 1), *nodes)


def cut(term: AbstractExpandable, steps: Steps, q: Array) -> ProbedSteps:
    """Cut at up to `CUTS` overlaps, which are moved into [0, 1] if they lie outside."""
    flat = jnp.nan_to_num(q).ravel()
    probed = _expanded(term, steps, jnp.pad(flat, (0, CUTS - flat.size), mode="edge"))
    return probed._replace(nodes=probed.nodes[: flat.size].reshape(q.shape))


def _by_depth(function: Callable[[Array], Array], steps: Steps, q: Array, highest: Array) -> Array:
    """`function(q)`, where each of its elements depends on overlaps up to `highest`.

    A cut far above the top overlap costs the others of its pass their digits, so each range of
    1 - q has a pass of its own.
    """
    limits = jnp.minimum(_DEPTHS, steps.u[0] * (1 - 1e-6))
    depth = (1 - highest[..., None] < limits[:-1]).sum(-1)

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        level, values = state
        at_level = function(jnp.minimum(q, 1 - limits[level]))
        return jnp.where(depth > level, depth, limits.size).min(), jnp.where(
            depth == level, at_level, values
        )

    return repeat(
        lambda state: state[0] == limits.size, add, (depth.min(), jnp.zeros(depth.shape))
    )[1]


def pointwise(function: Callable[[Array], Array], steps: Steps, q: Array) -> Array:
    """Apply a function of `[argument, point]`, with `CUTS` elements, to `q[argument, ...]`."""
    return in_blocks(lambda q: _by_depth(function, steps, q, q.max(0)), q, CUTS // len(q), axis=1)


def pairwise(
    function: Callable[[Array], Array], steps: Steps, first: Array, second: Array
) -> Array:
    """The same for a function that returns the matrix between the two rows of its argument."""

    def block(a: Array, b: Array) -> Array:
        return _by_depth(function, steps, jnp.stack([a, b]), jnp.maximum(a[:, None], b))

    rows, columns = (blocks(q.ravel(), CUTS // 2) for q in (first, second))
    matrix = jnp.block([[block(a, b) for b in columns] for a in rows])
    return matrix[: first.size, : second.size].reshape(first.shape + second.shape)


def overlaps(norm: Array | float = 1.0, **given: object) -> tuple[list[Array], list[Check]]:
    """Users' overlaps as arrays in units of the self-overlap, and the condition on each."""
    arrays = {name: real(name, value) for name, value in given.items()}
    sentence = "{} must lie between 0 and 1, or the self-overlap where that is not 1, not {{}}."
    checks = [Check((q >= 0) & ~(q > norm), sentence.format(name), q) for name, q in arrays.items()]
    return [q / norm for q in arrays.values()], checks


def triples(
    q1: object, q2: object, q3: object, norm: Array | float = 1.0
) -> tuple[Array, list[Check]]:
    """The broadcast arguments of a replicon, stacked; q2 and q3 default to q1."""
    q, checks = overlaps(norm, q1=q1, q2=q1 if q2 is None else q2, q3=q1 if q3 is None else q3)
    stacked = jnp.stack(jnp.broadcast_arrays(*q))
    sentence = "q1 must not exceed q2 or q3, but is {}."
    return stacked, [
        *checks,
        Check(~(stacked[0] > stacked[1:]).any(0), sentence, stacked[0] * norm),
    ]
