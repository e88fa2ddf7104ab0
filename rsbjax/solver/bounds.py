"""f from both sides.

The value of any x(q) is a lower bound. Where f is concave in x(q), its tangent there lies above it,
so the largest gain of the linearised functional gives an upper one. With G(q) half the integral of
F from q to 1, that gain is beta max G less the integral of G dm. It vanishes at the true maximum.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.control import select
from rsbjax._core.stages import stage
from rsbjax.order.state import State, most_cells
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.pde.probes import divided
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver.collocation import Reading, read, room
from rsbjax.solver.estimate import DIGITS

# Where G is read between the overlaps and below them, and in ln u above them.
_BETWEEN, _ABOVE = (np.arange(24) + 0.5) / 24, np.array([0.05, 0.2, 0.5, 1, 2, 4])
_PROBES = _BETWEEN.size + _ABOVE.size
# Where it is interpolated within each step.
_SAMPLES = np.linspace(0, 1, 9)
# At T = 0 no beta limits m. The search is over all m with up to this many times the integral.
_HEAVIEST = 2.0


@stage(heavy=False)
def _probed(state: State, unit: Array, halved: Array) -> tuple[Steps, Array, Array]:
    """The state as steps with probes in its gaps, the nodes at which G is known, and its tail."""
    pieces, size = state.pieces.times(1 / unit), room(most_cells(state.steps))
    own = size - _PROBES
    cells = (own - 22) // (4 * jnp.maximum(pieces.used.sum(), 1)) * (2 - halved)
    ends = pieces.ends._replace(eta=pieces.ends.eta + pieces.uncovered())
    sampled, firsts = pieces._replace(ends=ends).sampled(cells, own)
    steps = select(state.solved, sampled, state.steps.times(1 / unit).padded(own))
    top, (upper, lower) = steps.u[0], pieces.span()
    u = jnp.append(top + (1 - top) * _BETWEEN, top * np.exp(-_ABOVE))
    smooth = state.solved & pieces.used
    inside = (smooth & (u[:, None] > upper) & (u[:, None] < lower)).any(1)
    cut, _, nodes = divided(steps, 1 - jnp.where(inside, top, u))
    node, last = np.arange(own)[:, None], firsts[pieces.fills + 1]
    inner = smooth & (node > firsts[pieces.fills]) & (node < last)
    # Edges of the cells that both samplings have.
    shared = ((last - node) % (4 // (1 + halved)) == 0) & (last - node <= 2 * cells)
    hidden = jnp.zeros(size + 1, bool).at[nodes].max((inner & ~shared).any(1))
    return cut, ~hidden & (jnp.arange(size + 1) <= cut.count), pieces.uncovered() * state.solved


def _profile(steps: Steps, shown: Array, reading: Reading) -> tuple[Array, Array, Array]:
    """G at samples from each node that is `shown` to the next, with their u; and f less G dm."""
    used = jnp.arange(steps.m.size) < steps.count
    rise = jnp.where(used, reading.at.gradient[: steps.m.size], 0.0)
    G, slope = jnp.append(0.0, jnp.cumsum(rise)), reading.at.forces.force / 2
    order = jnp.argsort(~shown, stable=True)
    order = order[jnp.minimum(jnp.arange(order.size), shown.sum() - 1)]
    (g0, g1), (s0, s1), (u0, u1) = (
        (a[order[:-1], None], a[order[1:], None]) for a in (G, slope, steps.u)
    )
    # Inside a piece F has the ripple of the steps, and G is known at the edges alone.
    h, t = (u1 - u0) * (jnp.diff(order) == 1)[:, None], _SAMPLES
    cubic = g0 + (g1 - g0) * t * t * (3 - 2 * t) + h * t * (1 - t) * (s0 * (1 - t) - s1 * t)
    beta = jnp.where(steps.zero_temperature, steps.m[0], 1 / (steps.T + steps.zero_temperature))
    weights = -jnp.diff(steps.m, prepend=beta)
    return cubic, u0 + (u1 - u0) * t, reading.at.value - weights @ G[:-1]


@stage(heavy=False)
def _upper(fine: tuple, coarse: tuple, unit: Array) -> Array:
    (G, u, rest), (rough, _, other), steps = _profile(*fine), _profile(*coarse), fine[0]
    G, correction = G + (G - rough) / 15, (rest - other) / 15
    cold = _HEAVIEST * steps.delta[-1] * jnp.where(u > 0, G / jnp.where(u > 0, u, 1.0), 0.0).max()
    gain = jnp.where(steps.zero_temperature, cold, G.max() / (steps.T + steps.zero_temperature))
    return unit * (rest + correction + gain + jnp.abs(correction) / 10)


def bounds(
    model: AbstractModel, state: State, numbers: tuple[Array, Array, Array], grid: Resolution
) -> tuple[Array, Array]:
    """For a state with these `numbers`: f, its error, and the value of its finest steps."""
    f, error, value = numbers
    rounding = jnp.minimum(error, 2 * DIGITS * jnp.abs(f))
    lower = jnp.where(state.solved | state.steps.satisfiable, f - error, value - rounding)
    if not model.concave:
        return lower, jnp.inf + 0 * f
    unit, samplings = model.reduced()[1], []
    for halved in np.array([False, True]):
        steps, shown, tail = _probed(state, unit, halved)
        samplings.append((steps, shown, read(model.packed(), steps, tail, grid)))
    upper = _upper(samplings[0], samplings[1], unit) + rounding
    return lower, jnp.maximum(upper, jnp.maximum(f, lower))
