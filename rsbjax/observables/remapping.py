"""A state in the overlaps that a solution shows, where the solver works in others."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core import chebyshev
from rsbjax._core.control import stop_gradient
from rsbjax._core.stages import stage
from rsbjax.order.pieces import MAX_PIECES, TAIL
from rsbjax.order.state import State
from rsbjax.order.steps import Steps
from rsbjax.replica.abstract import AbstractModel, Observables


@stage(heavy=False)
def remapped(model: AbstractModel, state: State) -> State:
    """Each series is read where its own overlaps fall on the edges of the new cells."""
    pieces, cells = state.pieces, state.pieces.series.shape[1] - 1
    ends, size = pieces.ends, 2 * (MAX_PIECES * cells + TAIL) + pieces.ends.m.size + 1
    whole = pieces._replace(ends=ends._replace(eta=ends.eta + pieces.uncovered()))
    sampled, firsts = whole.sampled(jnp.asarray(cells), size)
    shown = model.overlaps(sampled)
    nodes = firsts[pieces.fills + 1] - 2 * (cells - np.arange(cells + 1)[:, None])
    nodes, t = jnp.where(pieces.used, nodes, 0), pieces.edges(cells)
    ratio = (shown.variance[nodes[0]] + 1e-300) / (sampled.variance[nodes[0]] + 1e-300)
    scale = jnp.where(
        pieces.singular, shown.u[nodes[0]], jnp.where(pieces.used, ratio, 1.0) * pieces.scale
    )
    eta = jnp.where(ends.eta == 0, 0.0, shown.eta - ratio[0] * pieces.uncovered())
    own = shown._replace(scalars=ends.scalars).reshaped(shown.u[firsts], ends.m, ends.count, eta)
    new = pieces._replace(ends=own, scale=scale)
    # The new t is a series in the old, like m.
    places = jnp.where(pieces.used, new.place(jnp.where(pieces.used, shown.u[nodes], 0.5)), t)
    squared = jnp.where(pieces.singular, places**2, places)
    lookup = chebyshev.through_edges(squared.T, cells)
    wanted = old = chebyshev.places(np.arange(cells + 1)[:, None], cells) + np.zeros(MAX_PIECES)
    for _ in range(6):
        value, slope = jax.jvp(
            lambda x: chebyshev.evaluate(lookup, x), (old,), (jnp.ones_like(old),)
        )
        old = old - (value - wanted) / slope
    old = jnp.where(pieces.singular, jnp.sqrt(jnp.where(wanted > 0, old, 1.0)) * (wanted > 0), old)
    series = chebyshev.through_edges((pieces.along(old) / new.envelope(t)).T, cells)
    stretch = jnp.append(own.u[:-1] / (ends.u[:-1] + 1e-300), 0.0)
    growth = (pieces.envelope(t) / new.envelope(t)).max(0)[:, None]
    error = state.error._replace(
        u=2 * stretch * state.error.u,
        height=2 * growth * state.error.height,
        slope=3 * growth * state.error.slope,
    )
    new = new._replace(series=jnp.where(pieces.used[:, None], series, 0.0))
    return state._replace(steps=model.overlaps(state.steps), pieces=new, error=error)


@stage(heavy=False)
def own_overlaps(model: AbstractModel, steps: Steps, q: Array) -> Array:
    """The solver's overlap for each that is shown, both in units of their self-overlaps."""
    shown = model.overlaps(steps)
    u = 1 - q
    step = jnp.clip((shown.u[:, None] <= u).sum(0) - 1, -1, steps.count - 1)

    def below(step: Array, u: Array) -> Array:
        """From steps that end at this overlap."""
        index = jnp.arange(shown.m.size)
        nodes = jnp.where(index > step, u, shown.u[:-1])
        eta = jnp.where(step < 0, u / (shown.T + shown.zero_temperature), shown.eta)
        own = model.own_steps(shown.reshaped(nodes, shown.m, shown.count + 1, eta))
        return own.norm * own.u[step + 1] / steps.norm

    return jnp.clip(1 - jax.vmap(below)(step, u), 0.0, 1.0)


@stage(heavy=False)
def _shown(
    model: AbstractModel, values: Observables, errors: Observables, state: State
) -> tuple[Observables, Observables, State]:
    def numbers(ends: Steps) -> Array:
        overlaps = ends.norm * (1 - jnp.stack([0 * ends.eta, ends.u_max, ends.u[0]]))
        return jnp.append(overlaps, ends.norm * ends.eta)

    def changed(like: Observables, numbers: Array) -> Observables:
        eta = jnp.where(jnp.isinf(values.eta), like.eta, numbers[3])
        return like._replace(self_overlap=numbers[0], q_min=numbers[1], q_ea=numbers[2], eta=eta)

    shown, (model, fixed, doubts) = remapped(model, state), stop_gradient((model, state, errors))
    steps, ends = fixed.steps, stop_gradient(shown.pieces.ends)
    # The map is nearly linear over the errors: that of each end, of eta, and of the scalars.
    own = model.overlaps(steps)
    rise = doubts.eta * own.norm * own.eta / (steps.norm * steps.eta + 1e-300)
    lowest = (doubts.q_min + doubts.self_overlap * (ends.u_max < 1)) / steps.norm
    top = jnp.where(steps.satisfiable, doubts.q_ea * own.u[0] / steps.u[0], steps.T * rise)
    lowest *= own.u_max / (steps.u_max + 1e-300)
    moved = steps.scalars + jnp.array(model.ranges().coordinates(doubts.scalars))
    shift = jnp.abs(numbers(model.overlaps(steps._replace(scalars=moved))) - numbers(own))
    error = shift + 2 * jnp.stack([0 * rise, lowest, top, rise])
    return changed(values, numbers(shown.pieces.ends)), changed(errors, error), shown


def shown(
    model: AbstractModel, values: Observables, errors: Observables, state: State
) -> tuple[Observables, Observables, State]:
    """The numbers, their errors and the state, as a solution shows them."""
    return _shown(model, values, errors, state) if model.remaps else (values, errors, state)
