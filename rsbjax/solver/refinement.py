"""The ladder's estimate, with its continuous parts solved for where that succeeds.

The pieces replace the steps only if they are a monotone x(q) with stable atoms, and if their
objective agrees with the limit of the steps. Otherwise that limit stands, with its wider errors.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.control import is_concrete, select
from rsbjax._core.loops import outer_loop
from rsbjax._core.stages import stage
from rsbjax.ansatz import chart
from rsbjax.order.outline import with_exponent
from rsbjax.order.pieces import ERROR_PLACES, Pieces, PiecesError
from rsbjax.order.state import State, most_cells
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import NUMBERS, AbstractModel, Observables
from rsbjax.solver import continuum
from rsbjax.solver.codes import Continuous
from rsbjax.solver.continuum import Continuum
from rsbjax.solver.estimate import BREAK_POINT, DIGITS, ETA, Q_EA, Q_MIN, Estimate

# The relative error of the power law's integral at T = 0, if its exponent has settled.
_TAIL_ERROR = 0.01
# How many times its last step an iteration may be from the root.
_LEFT = 4
# Errors of the grid are taken as this share of a series at least.
_GRID = 2e-9
# Rounding changes m in the first cells of a piece by this over their scale.
_ROUNDING = 5e-13
_NORM = NUMBERS.index("self_overlap")


class Refined(NamedTuple):
    """All that a solve finds."""

    estimate: Estimate
    state: State
    continuum: Continuum | None
    """None if it is known that there was nothing to solve for."""


class Conditions(NamedTuple):
    """What the pieces take from the model, apart from its readings."""

    frame: chart.Frame
    unit: Array
    convex: Array
    """Whether eta is sure to have settled within the overlaps that are resolved."""
    least_entropy: Array


@stage(heavy=False)
def conditions(model: AbstractModel, frame: chart.Frame) -> Conditions:
    """For the ladder's last `frame`."""
    model, unit = model.reduced()
    domain, T = model.domain(), jnp.where(frame.satisfiable, 1.0, model.T)
    # At T > 0 the equation of the top overlap gives eta, however cold it is.
    varied = frame.varied & (domain.free | (model.T == 0))
    norm = jnp.where(domain.free, domain.most, domain.norm)
    least = jnp.where(domain.discrete, domain.least_entropy, -jnp.inf)
    convex = model.symmetric_at_capacity() | model.concave
    return Conditions(frame._replace(T=T, norm=norm, varied=varied), unit, convex, least)


def _pieces(solve: Continuum, vanishing: Array) -> tuple[Array, Pieces]:
    """The numbers and the pieces of the limit. At T = 0, eta may be known to be `vanishing`."""
    limit, like = solve.limit, solve.family.like
    ends = like.ends._replace(T=solve.family.frame.T, norm=limit.norm, scalars=limit.scalars)
    pieces = like._replace(ends=ends._replace(u=limit.u, m=limit.m), series=limit.series)
    # The integral of m has the smaller error.
    t, weights = np.polynomial.legendre.leggauss(limit.series.shape[1])
    t, rate = (1 + t[:, None]) / 2 + 0 * like.scale, pieces.path()[1]
    areas = weights @ (pieces.along(t) * jnp.exp(rate * t)) * pieces.scale * rate / 2
    factor = jnp.where(like.used, limit.areas / jnp.where(like.used, areas, 1.0), 0.0)
    pieces = with_exponent(pieces._replace(series=factor[:, None] * limit.series))
    whole = 1 - pieces.tail() * (1 - pieces.exponent) / limit.eta
    pieces = pieces._replace(exponent=jnp.where(vanishing, whole, pieces.exponent))
    eta = jnp.where(vanishing, 0.0, limit.eta - pieces.tail())
    shown = jnp.where(like.singular[0], limit.norm * eta, limit.numbers[ETA])
    numbers = limit.numbers.at[ETA].set(shown).at[BREAK_POINT].set(ends.T * pieces.sides()[1][0])
    return numbers, pieces._replace(ends=pieces.ends._replace(eta=eta))


def _errors(solve: Continuum, numbers: Array, pieces: Pieces) -> tuple[Array, PiecesError]:
    """Those of the cells, of the iteration, and of the power law."""
    error, ends, left = solve.error, pieces.ends, _LEFT * solve.left + DIGITS
    rate, singular = pieces.path()[1][:, None], pieces.singular[:, None]
    drift = jnp.abs(with_exponent(pieces, 4.0).exponent - pieces.exponent)
    share = jnp.where(singular, _TAIL_ERROR + 2 * drift, _ROUNDING / pieces.scale[:, None])
    sizes = solve.family.sizes[:, None]
    joint = sizes * (share * jnp.exp(-rate * ERROR_PLACES) + left + _GRID)
    height, slope = error.series + jnp.stack([joint, joint * jnp.maximum(rate, 10.0)])
    eta = error.eta + left * ends.eta + share[0, 0] * pieces.tail()
    u = error.u + left * ends.u * (1 - ends.u) + DIGITS * ends.u * (ends.u < 1)
    m = error.m + 2 * left * ends.m
    top = ends.T * jnp.where(pieces.fills[0] == 0, height[0, 0], m[0])
    moving = (np.arange(numbers.size) > _NORM) | (error.numbers > 0)
    # The iteration's error is of second order in f, and so at T = 0 in the energy.
    first_order = np.arange(numbers.size) > ends.zero_temperature
    own = error.numbers + moving * (DIGITS + left * first_order) * jnp.abs(numbers)
    own = own.at[ETA].max(pieces.singular[0] * ends.norm * eta).at[BREAK_POINT].set(top)
    # A field too weak for the steps to show moves q_min with its power 2 / 3.
    field = jnp.abs(solve.field) * (jnp.abs(solve.field) > 1e-19)
    own = own.at[Q_MIN].add((ends.u_max == 1) * jnp.cbrt(4 * field))
    return own, PiecesError(u, m, eta, height, slope)


def _admissible(solve: Continuum, pieces: Pieces, error: PiecesError) -> Array:
    """Whether x(q) rises from 0 to 1, and no atom is unstable, as far as the errors tell."""
    ends, node = pieces.ends, np.arange(pieces.ends.m.size)
    t = pieces.edges(pieces.series.shape[1] - 1)
    doubt = pieces.envelope(t) * jax.vmap(jnp.interp, (1, None, 0), 1)(
        t, ERROR_PLACES, error.height
    )
    m = pieces.along(t)
    rises = (jax.lax.cummax(m - doubt, axis=0, reverse=True) <= m + doubt) | ~pieces.used
    above, below = pieces.sides()
    above = above.at[0].set(1 / ends.T)
    slack = 2 * (error.m + jnp.roll(error.m, 1) + 1e-6 * below)
    slack += pieces.chosen(node, doubt[0], 0 * below)
    slack += pieces.chosen(node - 1 - (node == 0), doubt[-1], 0 * below)
    tops, bottoms = (pieces.fills == node[:, None] - shift for shift in (0, 1))
    atom = ~(pieces.used & (tops | bottoms)).any(1)
    stable = ~atom | (solve.limit.replicons > -3 * solve.error.replicons - 1e-6)
    valid = (above - below > -slack) & stable & (jnp.diff(ends.u) >= 0) | (node >= ends.count)
    return rises.all() & valid.all()


def _phase(pieces: Pieces) -> Array:
    one = (pieces.fills[0] == 0) & (pieces.used.sum() == 1)
    shapes = [one & (pieces.ends.count == 2), one & (pieces.ends.count == 3)]
    return jnp.select(shapes, [Continuous.SG_I, Continuous.SG_IV], Continuous.MIXED)


def _named(like: Observables, numbers: Array, unit: Array) -> Observables:
    """In the user's unit of energy; what is infinite in `like` stays so."""
    return like.filled(jnp.where(jnp.isinf(like.vector()), like.vector(), numbers)).times(unit)


@stage(heavy=False)
def interpolated(estimate: Estimate) -> State:
    """The state of the steps alone."""
    return State.of(estimate.steps, estimate.parts, estimate.extent, estimate.steps_error)


@stage(heavy=False)
def _concluded(estimate: Estimate, solve: Continuum, given: Conditions) -> tuple[Estimate, State]:
    numbers, pieces = _pieces(solve, jnp.array(False))
    sizes, error = _errors(solve, numbers, pieces)
    singular = pieces.singular[0]
    numbers, pieces = _pieces(solve, singular & (pieces.ends.eta < error.eta))
    # In a non-convex problem eta may fall again, closer to q = 1 than the series reaches.
    falls = singular & ~given.convex & (estimate.errors.eta >= estimate.values.eta)
    sizes = sizes.at[ETA].max(falls * numbers[ETA])
    # The steps may know a free self-overlap better, and the overlaps follow it.
    norm, known = estimate.values.self_overlap, estimate.errors.self_overlap
    ratio, index = (
        jnp.where(known < sizes[_NORM], norm / numbers[_NORM], 1.0),
        np.arange(numbers.size),
    )
    numbers *= jnp.where((index >= _NORM) & (index <= ETA), ratio, 1.0)
    pieces = pieces._replace(ends=pieces.ends._replace(norm=ratio * pieces.ends.norm))
    sizes = sizes.at[_NORM].min(known)
    sizes = sizes.at[Q_EA].set(jnp.where(pieces.ends.zero_temperature, sizes[_NORM], sizes[Q_EA]))
    unit, own = given.unit, jnp.where(pieces.ends.satisfiable, 1.0, given.unit)
    values = _named(estimate.values, numbers, unit)
    values = values._replace(entropy=jnp.maximum(values.entropy, given.least_entropy))
    errors = estimate.errors.filled(sizes * jnp.isfinite(values.vector())).times(unit)
    discrete = given.least_entropy > -jnp.inf
    errors = errors._replace(entropy=jnp.maximum(errors.entropy, DIGITS * discrete))
    objective, doubt = own * solve.limit.objective, own * solve.error.objective
    agrees = jnp.abs(objective - estimate.objective) < doubt + estimate.objective_error
    found = solve.trusted & agrees & _admissible(solve, pieces, error)
    found &= jnp.isfinite(errors.vector()).all()
    # The steps may know the objective better; and a scalar that was held at 0 keeps its error.
    old = estimate.errors.vector()
    kept = (index < _NORM) & (old < errors.vector())
    kept |= (index >= len(NUMBERS)) & (estimate.values.vector() == 0)
    better = estimate._replace(
        values=values.filled(jnp.where(kept, estimate.values.vector(), values.vector())),
        errors=errors.filled(jnp.where(kept, old, errors.vector())),
        phase=jnp.where(estimate.phase == Continuous.UNRESOLVED, estimate.phase, _phase(pieces)),
    )
    rough, size = interpolated(estimate), estimate.steps.m.size
    extra = size - pieces.ends.m.size
    error = error._replace(u=jnp.pad(error.u, (0, extra)), m=jnp.pad(error.m, (0, extra)))
    pieces = pieces.times(unit).padded(size, pieces.series.shape[1])
    state = rough._replace(pieces=pieces, error=error.times(own), solved=found)
    return select(found, (better, state), (estimate, rough))


@outer_loop
def refined(
    model: AbstractModel, estimate: Estimate, frame: chart.Frame, tol: Array, grid: Resolution
) -> Refined:
    """From the ladder's estimate and its last frame."""
    if is_concrete(estimate.parts) and not np.any(estimate.parts):
        return Refined(estimate, interpolated(estimate), None)
    given = conditions(model, frame)
    start = continuum.begin(estimate, given.frame, given.unit, tol, most_cells(estimate.steps))
    solve = continuum.solved(model, start, grid)
    return Refined(*_concluded(estimate, solve, given), solve)


@stage(heavy=False)
def _in_units(refined: Refined, solve: Continuum, unit: Array) -> tuple[Observables, Pieces]:
    like = refined.state.pieces
    numbers, pieces = _pieces(solve, like.singular[0] & (like.ends.eta == 0))
    pieces = pieces.times(unit).padded(like.ends.m.size, like.series.shape[1])
    return _named(refined.estimate.values, numbers, unit), pieces


def neighbour(
    model: AbstractModel, refined: Refined, start: Array, grid: Resolution
) -> tuple[Observables, Pieces, Array]:
    """The numbers, the pieces and their point for a model close to the one that was `refined`."""
    assert refined.continuum is not None
    given = conditions(model, refined.continuum.family.frame)
    solve = continuum.followed(model, refined.continuum, given.frame, start, grid)
    return *_in_units(refined, solve, given.unit), solve.iteration.point
