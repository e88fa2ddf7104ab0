"""Atoms and pieces point by point: the inverse of m(u), and errors."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from rsbjax._core.stages import stage
from rsbjax.order.pieces import ERROR_PLACES, MAX_PIECES, Pieces, PiecesError

# How far in ln u the power law is followed.
_DEEPEST = 60.0


def within(pieces: Pieces, u: Array) -> Array:
    """u, where rounding has put it just outside the support."""
    ends = pieces.ends
    clipped = lax.stop_gradient(jnp.clip(u, jnp.maximum(ends.u[0], 1e-300), ends.u_max))
    return clipped + (u - lax.stop_gradient(u))


def _snapped(pieces: Pieces, u: Array) -> Array:
    """The same, and on the end of a piece if it misses that only by rounding."""
    u, ends = within(pieces, u), lax.stop_gradient(jnp.concatenate(pieces.span()))
    near = jnp.tile(pieces.used, 2) & (jnp.abs(u[..., None] - ends) < 1e-15) & (ends > 0)
    return u + lax.stop_gradient(jnp.where(near.any(-1), ends[jnp.argmax(near, -1)] - u, 0.0))


@stage(heavy=False)
def heights(pieces: Pieces, u: Array) -> Array:
    """m and its slope by u, as two rows."""
    return jnp.stack(jax.jvp(pieces.height, (_snapped(pieces, u),), (jnp.ones_like(u),)))


def _interpolated(t: Array, table: Array) -> Array:
    """A row of errors for each piece, at `t[..., piece]`."""
    return jax.vmap(jnp.interp, (-1, None, 0), -1)(t, ERROR_PLACES, table)


@stage(heavy=False)
def height_errors(pieces: Pieces, error: PiecesError, u: Array) -> Array:
    """Those of `heights`, with the shifts that the errors of the ends bring."""
    u = _snapped(pieces, u)
    step = pieces.step_at(u)
    t, rate = pieces.places_in(step, u), pieces.path()[1]
    pace = pieces.scale * rate * jnp.exp(rate * t)
    # The error of the power law's exponent counts ever more towards q = 1.
    beyond = pieces.envelope(t) * (1 + jnp.maximum(-rate * t, 0.0))
    height = beyond * _interpolated(t, error.height)
    slope = (beyond * _interpolated(t, error.slope) + rate * height) / pace
    share = jnp.clip(t, 0.0, 1.0)
    shift = (1 - share) * error.u[pieces.fills] * jnp.exp(rate * t) + error.u[pieces.fills + 1]
    shift = jnp.minimum(
        shift, error.u[pieces.fills] + pace / rate * error.u[pieces.fills + 1] / pieces.span()[1]
    )
    shift = pieces.chosen(step, shift, 0 * u)
    first, second = jax.jvp(pieces.slope, (u,), (jnp.ones_like(u),))
    own = pieces.chosen(step, height, error.m[step]), pieces.chosen(step, slope, 0 * u)
    return jnp.stack(own) + jnp.abs(jnp.stack([first, second])) * shift


@stage(heavy=False)
def depths(pieces: Pieces, m: Array) -> Array:
    """The greatest u at which m is reached."""
    ends, (above, below) = pieces.ends, pieces.sides()
    below = below.at[0].set(jnp.where(pieces.singular[0], jnp.inf, below[0]))
    node = ((below >= m[..., None]) & (jnp.arange(below.size) < ends.count - 1)).sum(-1)
    node = jnp.where(jnp.isinf(m), 0, node)
    step = jnp.where((node > 0) & (m > above[node]), node - 1, -2)
    fixed, own = lax.stop_gradient(pieces), pieces.fills == step[..., None]
    wanted = jnp.where(own, m[..., None], fixed.along(jnp.full(MAX_PIECES, 0.5)))

    def bisect(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bracket[0] + bracket[1]) / 2
        lower = fixed.along(middle) >= lax.stop_gradient(wanted)
        return jnp.where(lower, middle, bracket[0]), jnp.where(lower, bracket[1], middle)

    least = jnp.where(fixed.singular, -_DEEPEST / fixed.path()[1], 0.0) + jnp.zeros(wanted.shape)
    t = lax.fori_loop(0, 56, bisect, (least, jnp.ones(wanted.shape)))[0]
    # Two of Newton's steps, which go nowhere, give the first and the second derivative.
    for _ in range(2):
        value, slope = jax.jvp(pieces.along, (t,), (jnp.ones_like(t),))
        miss = jnp.where(own, value - wanted, 0.0)
        t -= (miss - lax.stop_gradient(miss)) / jnp.where(own & (slope < 0), slope, -1.0)
    return pieces.chosen(step, pieces.depth(t), ends.u[node])


@stage(heavy=False)
def depth_errors(pieces: Pieces, error: PiecesError, m: Array) -> Array:
    """Those of `depths`: how far it moves as m does by its error, and the error of the end."""
    u = depths(pieces, m)
    doubt = height_errors(pieces, error, u)[0]
    moved = jnp.abs(depths(pieces, jnp.stack([jnp.maximum(m - doubt, 0.0), m + doubt])) - u).max(0)
    nearest = jnp.argmin(jnp.abs(u[..., None] - pieces.ends.u), -1)
    return moved + jnp.where(u == pieces.ends.u[nearest], error.u[nearest], 0.0)
