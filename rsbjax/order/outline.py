"""The atoms and pieces that a step function stands for, by interpolation.

`parts` holds a number for each overlap: 0 for an atom, and else that of its continuous part,
counted from 1 at the top.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core import chebyshev
from rsbjax._core.linalg import packing
from rsbjax.order import moves
from rsbjax.order.pieces import ERROR_PLACES, MAX_PIECES, Pieces, PiecesError
from rsbjax.order.steps import Steps

TERMS = 33
"""Those of an interpolating series."""

# Where the power law begins at T = 0, as a share of the piece.
_CUTOFF = 1e-5
# If it began closer to q = 1 than this, no grid would resolve the field in its first cells.
_RESOLVED = 1e-6
# The half-width of a piece that begins as one overlap, as a share of the room around it.
_NARROW = 0.03
# No power law is steeper, so that it has an integral.
_STEEPEST = 0.9


def stretch(parts: Array) -> tuple[Array, Array]:
    """The first and the last overlap of each piece; the first is the greater if it has none."""
    own, index = parts == 1 + np.arange(MAX_PIECES)[:, None], np.arange(parts.size)
    return jnp.where(own, index, parts.size).min(1), jnp.where(own, index, 0).max(1)


def numbered(continuous: Array, divided: Array) -> Array:
    """`parts` for overlaps that are `continuous`, and `divided` from the one above by a plateau."""
    begins = continuous & (divided | ~jnp.append(False, continuous[:-1]))
    return continuous * jnp.cumsum(begins)


def spread_out(steps: Steps, parts: Array) -> tuple[Steps, Array]:
    """With each part that is a single overlap split in two."""
    for piece in range(MAX_PIECES):
        first, last = (a[piece] for a in stretch(parts))
        u, above = steps.u[first], jnp.where(first > 0, steps.u[first - 1], 0.0)
        below = steps.u[first + 1]
        upper, lower = u - _NARROW * jnp.minimum(u - above, 1 - u), u + _NARROW * (below - u)
        lower = jnp.minimum(lower, u * (1 + _NARROW))
        lone = (first == last) & (u > 0) & (steps.count < steps.m.size)
        index, split = jnp.arange(parts.size), moves.split(steps, first, upper, lower, 0 * u)
        steps = jax.tree.map(lambda a, b, lone=lone: jnp.where(lone, a, b), split, steps)
        parts = parts[index - (lone & (index > first))]
    return steps, parts


def with_exponent(pieces: Pieces, reach: float = 2.0) -> Pieces:
    """With the power law that the series follows over this range of ln u."""
    t = np.array([[0.0], [1.0]]) * jnp.minimum(reach / pieces.path()[1], 0.5)
    upper, lower = jnp.maximum(pieces.along(t)[:, 0], 1e-300)
    exponent = jnp.log(upper / lower) / (t[1, 0] * pieces.path()[1][0])
    exponent = jnp.where(pieces.singular[0], jnp.clip(exponent, 0.0, _STEEPEST), 0.5)
    return pieces._replace(exponent=exponent)


def outline(steps: Steps, parts: Array, extent: Array, cutoff: Array | float = _CUTOFF) -> Pieces:
    """A part of a single overlap stays an atom. The outermost ends move to the u in `extent`."""
    (first, last), index = stretch(parts), np.arange(parts.size)
    order = packing(last > first, MAX_PIECES)[0]
    first, last = first[order], last[order]
    used, inner = last > first, ((index > first[:, None]) & (index < last[:, None])).any(0)
    source, place = packing(jnp.logical_not(inner), parts.size)
    count = steps.count - inner.sum()
    ends = steps.reshaped(steps.u[source], steps.m[source], count, steps.eta)
    u = steps.u.at[0].min(extent[0]).at[steps.count - 1].max(extent[1])
    u = jnp.where(used.any(), u, steps.u)
    ends, cold = ends.reshaped(u[source], ends.m, count, ends.eta), steps.zero_temperature
    first, last = jnp.where(used, first, 0), jnp.where(used, last, 1)
    upper, lower = u[first], u[last]
    # Thermal noise rounds the top field over about T, which may be far less than the top step.
    thermal = jnp.where(first == 0, jnp.minimum(upper, steps.T**2 * steps.delta[-1]), upper)
    joint = jnp.maximum(cutoff * lower, jnp.minimum(_RESOLVED, lower / 100))
    scale = jnp.where(used, jnp.where(upper == 0, joint, thermal), 1.0)
    blank = jnp.zeros((MAX_PIECES, TERMS))
    fills = jnp.where(used, place[first], -1)
    pieces = Pieces(ends, fills, jax.lax.stop_gradient(scale), blank, jnp.full((), 0.5, float))
    t = pieces.edges(TERMS - 1)

    def heights(first: Array, last: Array, u: Array) -> Array:
        # The top step at T = 0 is too wide to give the power law.
        trusted = first + (cold & (first == 0) & (last > 3))
        m = moves.smooth_height(steps, trusted, last, jnp.log(jnp.maximum(u, 1e-300)), fine=True)
        return jnp.clip(m, steps.m[last], jnp.where(first > 0, steps.m[first - 1], jnp.inf))

    m = jax.vmap(heights, (0, 0, 1))(first, last, jnp.where(used, pieces.depth(t), 0.5))
    series = chebyshev.through_edges(m / pieces.envelope(t).T, TERMS - 1)
    return with_exponent(pieces._replace(series=jnp.where(used[:, None], series, 0.0)))


def outline_error(pieces: Pieces, steps: Steps, parts: Array, error: Steps) -> PiecesError:
    """That of `outline`, from the `error` of the steps: the truth lies within a step of them."""
    (first, last), index = stretch(parts), np.arange(parts.size)
    inner = ((index > first[:, None]) & (index < last[:, None])).any(0)
    source, used = packing(jnp.logical_not(inner), parts.size)[0], index < steps.count - 1
    within = used & (parts > 0) & (parts == jnp.roll(parts, -1))
    widths = jnp.where(within, steps.variance, 0.0)
    jumps = jnp.where(used & (index > 0), jnp.roll(steps.m, 1) - steps.m, 0.0)
    jumps = jnp.maximum(jumps, jnp.where(used, steps.m - jnp.roll(steps.m, -1), 0.0))
    # An atom or a plateau beside a continuous part moves with that part's end.
    free = (parts > 0).any() & (index > 0) & used
    room = jnp.minimum(steps.variance, jnp.roll(steps.variance, 1))
    u = error.u[:-1] + free * jnp.where(parts > 0, jnp.maximum(widths, jnp.roll(widths, 1)), 0.0)
    u += free * ((parts == 0) | (widths + jnp.roll(widths, 1) == 0)) * room / 4
    m = error.m + (parts > 0).any() * jumps / 4
    middles = steps.u[:-1] + steps.variance / 2
    step = pieces.step_at(middles)
    relative = jumps[:, None] / pieces.envelope(pieces.places_in(step, middles))
    height = jnp.where(within[:, None] & (pieces.fills == step[:, None]), relative, 0.0).max(0) / 2
    kept = index < pieces.ends.count
    u, m = jnp.append(u[source] * kept, 0.0), m[source] * kept
    height = height[:, None] + 0 * ERROR_PLACES
    return PiecesError(u, m, error.eta, height, 4 * height * (within.sum() + 1))
