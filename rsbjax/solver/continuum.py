"""Solve for the smooth pieces that the free steps have found, on ever more cells.

Each pass samples the pieces as steps, reads the model there, and updates the pieces with Broyden's
method. Only the reading is compiled for each model.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rsbjax import optim
from rsbjax._core.control import select, when
from rsbjax._core.linalg import inverse
from rsbjax._core.loops import repeat
from rsbjax._core.stages import stage
from rsbjax.ansatz import chart
from rsbjax.order.outline import outline, spread_out
from rsbjax.order.pieces import ERROR_PLACES, MAX_PIECES
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver.codes import Outcome
from rsbjax.solver.collocation import NODES, Family, Reading, Sample, read, residual
from rsbjax.solver.estimate import BREAK_POINT, ETA, Estimate
from rsbjax.solver.richardson import Level, extrapolated

_OPTIMIZER = optax.chain(optim.broyden(), optax.clip_by_global_norm(0.4))
# The step of the differences that give the first Jacobian by the ends.
_PROBE = 1e-5
# The most passes on the first cells, and on each finer set.
_FIRST_PASSES, _PASSES = 30, 16
# After this many passes without settling the Jacobian is measured again, for this many terms.
_PATIENCE, _TERMS = 7, 16
# An iteration whose steps stay above this has found no solution.
_SETTLED = 1e-3
# As multiples of tol: the errors to reach in the numbers, and relative ones in m and its slope.
_NUMBERS, _HEIGHT, _SLOPE = 8, 30, 300
# At the default tol the pieces begin on 4 cells if they span less than this in ln u, else on 8.
_SHORT = 1.0
# A steeper power law of m at T = 0 is that of jamming, where the replicon does not fix m locally.
_JAMMING = 0.6
# For derivatives: the most cells, and the length of the last step.
_DIFFERENCED, _EXACT = 32, 5e-9


class Pass(NamedTuple):
    """An iteration on one set of cells."""

    point: Array
    sample: Sample
    """That of the point; or while the Jacobian is measured, of one beside it."""
    uncovered: Array
    memory: Any
    """The optimiser's state."""
    probed: Array
    """The coordinate that is being probed: -1 before the first, and their number after the last."""
    thorough: Array
    """Whether the first terms of each series are probed too."""
    passes: Array
    step: Array
    """The length of the last one."""


class Continuum(NamedTuple):
    """The whole solve."""

    family: Family
    tol: Array
    iteration: Pass
    levels: Array
    """The sets of cells that have been solved on."""
    root: Pass
    """The end of the last iteration that had few enough cells for derivatives."""
    level: Level
    earlier: Level
    """The limit of the last two."""
    limit: Level
    error: Level
    left: Array
    """The step that was left there, in the coordinates."""
    field: Array
    """The saddle residual at q = 0, over its unit."""
    done: Array

    @property
    def trusted(self) -> Array:
        """Three sets of cells give an error, unless the next had no solution: noise was near."""
        return self.levels > 2 + ~(self.iteration.step <= _SETTLED)


def _at(family: Family, state: Pass, point: Array, cells: Array) -> Pass:
    probe = _PROBE * (jnp.arange(point.size) == state.probed)
    sample = family.sample(point + probe, cells)
    return state._replace(point=point, sample=sample, uncovered=sample.pieces.uncovered())


def _length(family: Family, update: Array) -> Array:
    """That of a step. At T = 0 a change close to the power law counts for little."""
    size, singular = family.free.size, family.like.singular
    series = family.like._replace(series=update[size:].reshape(MAX_PIECES, -1))
    t = series.edges(_TERMS)[: _TERMS + 1]
    weights = jnp.where(singular, 0.01 + t**4, 1.0)
    ends = update[:size].at[0].mul(jnp.where(singular[0], 0.01, 1.0))
    return jnp.abs(jnp.append(ends, weights * series.series_at(t) / 2)).max()


def _iterated(family: Family, state: Pass, reading: Reading) -> tuple[Pass, Array]:
    """The state after one pass, and the next point."""
    equations, size = residual(family, state.sample, reading), state.point.size
    memory, clipping = state.memory

    def measured(memory: optim.BroydenState) -> optim.BroydenState:
        """While the ends are probed, `inverse` holds the Jacobian itself."""
        column = (equations - memory.gradient) / _PROBE
        matrix = jnp.where(index == state.probed, column[:, None], memory.inverse)
        matrix = when(following == size, inverse, jnp.where(state.probed < 0, np.eye(size), matrix))
        gradient = jnp.where(state.probed < 0, equations, memory.gradient)
        return optim.BroydenState(matrix, jnp.full(size, jnp.nan), gradient)

    probing, index = state.probed < size, np.arange(size)
    terms = np.arange(family.most + 1) < jnp.minimum(state.sample.cells, _TERMS)
    wanted = jnp.append(family.free, terms & family.like.used[:, None] & state.thorough)
    following = jnp.where(wanted & (index > state.probed), index, size).min()
    memory = when(probing, measured, memory)
    gradient = jnp.where(probing, memory.gradient, equations)
    update, learnt = _OPTIMIZER.update(gradient, (memory, clipping), state.point)
    moves = following == size
    passes, step = state.passes + moves, jnp.where(moves, _length(family, update), 1.0)
    astray = moves & (passes % _PATIENCE == 0) & (step > _SETTLED)
    state = state._replace(
        memory=select(moves, learnt, (memory, clipping)),
        probed=jnp.where(astray, -1, following),
        thorough=state.thorough | astray,
        passes=passes,
        step=step,
    )
    return state, jnp.where(moves, optax.apply_updates(state.point, update), state.point)


def _afresh(state: Pass) -> Pass:
    """For other equations, whose Jacobian is nearly the same."""
    memory, clipping = state.memory
    memory = memory._replace(point=jnp.full_like(memory.point, jnp.nan))
    return state._replace(
        memory=(memory, clipping),
        probed=0 * state.probed + state.point.size,
        passes=0 * state.passes,
        step=jnp.ones(()),
    )


def _family(estimate: Estimate, frame: chart.Frame, tol: Array, most: int) -> tuple:
    """It, the first point and the first cells; and whether the state is one to solve for."""
    steps, parts = spread_out(estimate.steps, estimate.parts)
    pieces = outline(steps, parts, estimate.extent, jnp.clip(100 * tol, 1e-6, 1e-4))
    ends, singular, index, no = pieces.ends, pieces.singular[0], np.arange(NODES), jnp.array(False)
    wanted = pieces.used.any() & (parts.max() <= MAX_PIECES) & (ends.count <= NODES)
    wanted &= (estimate.result == Outcome.CONVERGED) & ~steps.is_frozen
    wanted &= pieces.exponent < _JAMMING
    pieces = pieces._replace(exponent=jnp.where(pieces.exponent < 0.25, 0.0, 0.5))
    # The steps keep in eta what the power law holds above their top one.
    eta = estimate.values.eta / estimate.values.self_overlap
    eta *= estimate.errors.eta < estimate.values.eta
    ends = ends._replace(
        u=ends.u[: NODES + 1], m=ends.m[:NODES], count=ends.count * wanted + ~wanted
    )
    ends = ends._replace(
        eta=jnp.where(singular, jnp.minimum(eta, ends.eta) + pieces.tail(), ends.eta)
    )
    # A scalar or a q_min that vanishes does so by symmetry, and stays there.
    moving, at_origin = estimate.steps_error.scalars < jnp.abs(ends.scalars), ends.u_max == 1
    ends = ends._replace(scalars=ends.scalars * moving)
    frame = frame._replace(count=ends.count, T=ends.T, norm=ends.norm, freezes=no, monotone=no)
    plateaus = ~(pieces.fills == ends.count - 1 - index[1:, None]).any(1)
    free = jnp.concatenate([~no[None], (index > 0) | ~at_origin, plateaus, moving, ~no[None]])
    cells = jnp.where(
        (pieces.path()[1] * pieces.used).max() < _SHORT * jnp.minimum(tol / 1e-7, 10) ** 0.5, 4, 8
    )
    series = pieces.padded(steps.m.size, most + 1).series * (np.arange(most + 1) < cells)
    sizes = jnp.where(pieces.used, jnp.abs(series[:, 0]), 1.0)
    family = Family(pieces._replace(ends=ends, series=series), frame, sizes, free)
    point = jnp.append(chart.coordinates_of(ends, frame), series / sizes[:, None])
    return family._replace(free=free & chart.in_use(frame, NODES)), point, cells, wanted


@stage(heavy=False)
def begin(estimate: Estimate, frame: chart.Frame, unit: Array, tol: Array, most: int) -> Continuum:
    """From the ladder's estimate, in the model's `unit` of energy, for up to `most` cells."""
    family, point, cells, wanted = _family(estimate.times(1 / unit), frame, tol, most)
    (ends, _, _, series, _), none, zero = family.like, jnp.zeros((), int), jnp.zeros(())
    memory, thorough = _OPTIMIZER.init(point), family.like.singular[0]
    iteration = Pass(
        point, family.sample(point, cells), zero, memory, none - 1, thorough, none, zero
    )
    iteration = _at(family, iteration, point, cells)
    level = Level(
        0 * estimate.reach,
        zero,
        ends.u,
        ends.m,
        zero,
        zero,
        ends.scalars,
        family.sizes,
        ends.m,
        series,
    )
    error = level._replace(series=jnp.zeros((2, MAX_PIECES, ERROR_PLACES.size)))
    return Continuum(
        family, tol, iteration, none, iteration, level, level, level, error, zero, zero, ~wanted
    )


def _accurate(state: Continuum) -> Array:
    limit, error, tol, pieces = state.limit, state.error, state.tol, state.family.like
    allowed = _NUMBERS * tol * jnp.maximum(1.0, jnp.abs(limit.numbers))
    # At T = 0 the power law limits eta, and m near it, far sooner than the cells do.
    allowed = allowed.at[ETA].mul(1 + 30 * pieces.singular[0])
    counted = ~pieces.singular[:, None] | (ERROR_PLACES > 0.7)
    height, slope = jnp.where(counted, error.series / state.family.sizes[:, None], 0.0)
    top = error.series[0, 0, 0] * pieces.ends.T * (pieces.fills[0] == 0)
    return (
        (error.numbers.at[BREAK_POINT].set(top) <= allowed).all()
        & (error.objective < tol * jnp.maximum(1.0, jnp.abs(limit.objective)) / 2)
        & (jnp.append(height, error.areas / (1 + limit.areas)) < _HEIGHT * tol).all()
        & (slope < _SLOPE * tol * pieces.path()[1][:, None]).all()
    )


@stage(heavy=True)
def _advance(state: Continuum, reading: Reading) -> Continuum:
    family, sample, size = state.family, state.iteration.sample, state.family.free.size
    iteration, point = _iterated(family, state.iteration, reading)
    first, cells = state.levels == 0, sample.cells
    # The first levels count less in the limit.
    slack = jnp.select([first, state.levels == 1], [200, 15], 1.5)
    close = iteration.step < jnp.minimum(slack * state.tol, _SETTLED / 10)
    ends = close | (iteration.passes >= jnp.where(first, _FIRST_PASSES, _PASSES))
    lost = ~jnp.isfinite(point).all() | ends & (iteration.step > _SETTLED)

    def recorded(state: Continuum) -> Continuum:
        level, forces = Level.of(sample, reading), reading.at.forces
        limit, better, error = extrapolated(family.like, level, state.level, state.earlier, cells)
        state = state._replace(
            levels=state.levels + 1,
            root=select(cells <= _DIFFERENCED, iteration._replace(point=point), state.root),
            level=level,
            earlier=limit,
            limit=select(first, level, select(state.levels == 1, limit, better)),
            error=error,
            left=iteration.step,
            field=(forces.saddle_residual / forces.unit)[sample.steps.count],
        )
        full = 2 * cells * family.like.used.sum() > family.most
        return state._replace(done=full | (state.levels > 2) & _accurate(state))

    after = when(ends & ~lost, recorded, state)
    finer = ends & ~lost & ~after.done
    # The ends are foretold from the last two levels, and the series from their limit.
    trend = (point - state.root.point)[:size] / 16 * ~first * (cells <= 2 * _DIFFERENCED)
    foretold = jnp.append(point[:size] + trend, after.limit.series / family.sizes[:, None])
    iteration, point = select(finer, (_afresh(iteration), foretold), (iteration, point))
    iteration = _at(family, iteration, point, cells * (1 + finer))
    return after._replace(iteration=iteration, done=after.done | lost)


def _run(model: AbstractModel, state: Continuum, advance: Callable, grid: Resolution) -> Continuum:
    def one_pass(state: Continuum) -> Continuum:
        sample, uncovered = state.iteration.sample, state.iteration.uncovered
        return advance(state, read(model, sample.steps, uncovered, grid))

    return repeat(lambda state: state.done, one_pass, state)


def solved(model: AbstractModel, state: Continuum, resolution: Resolution) -> Continuum:
    """Go on from `begin` until the errors suit `tol`, or the cells can be no more."""
    return _run(model, state, _advance, resolution)


@stage(heavy=False)
def _restart(state: Continuum, frame: chart.Frame, point: Array) -> Continuum:
    own = state.family.frame
    norm = jnp.where(own.varied, own.norm, frame.norm)
    family = state.family._replace(frame=own._replace(T=frame.T, norm=norm))
    iteration = _at(family, _afresh(state.root), point, state.root.sample.cells)
    return state._replace(family=family, iteration=iteration, done=state.levels == 0)


@stage(heavy=True)
def _settle(state: Continuum, reading: Reading) -> Continuum:
    iteration, point = _iterated(state.family, state.iteration, reading)
    done = ~(iteration.step > _EXACT) | (iteration.passes >= _PASSES)
    level = Level.of(state.iteration.sample, reading)
    level = jax.tree.map(lambda a: jnp.where(iteration.step < 100 * _EXACT, a, jnp.nan), level)
    iteration = _at(state.family, iteration, point, iteration.sample.cells)
    return state._replace(iteration=iteration, limit=level, done=done)


def followed(
    model: AbstractModel, state: Continuum, frame: chart.Frame, start: Array, grid: Resolution
) -> Continuum:
    """The solution for a neighbouring model, on the cells of `state.root`, as its `limit`."""
    return _run(model, _restart(state, frame, start), _settle, grid)
