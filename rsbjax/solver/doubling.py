"""More steps for the functions of a state whose smooth piece could not be solved for."""

import jax.numpy as jnp
from jax import Array

from rsbjax._core.control import select
from rsbjax._core.loops import perhaps
from rsbjax._core.stages import stage
from rsbjax.ansatz import chart
from rsbjax.order import moves
from rsbjax.order.outline import stretch
from rsbjax.order.state import State
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver.krsb import Aim, KRSBMaximum, optimise
from rsbjax.solver.maximise import Search

# With fewer steps the gain of more is within the noise.
_LEAST = 8
_ROUNDS, _SHARE = 12, 3e-4


@stage(heavy=False)
def _start(model: AbstractModel, state: State, objective: Array) -> tuple:
    (model, unit), steps = model.reduced(), state.steps.thawed()
    steps, objective = steps.times(1 / unit), objective / jnp.where(steps.satisfiable, 1.0, unit)
    first, last = (ends[0] - state.steps.is_frozen for ends in stretch(state.parts))
    count, index = jnp.minimum(2 * steps.count - 1, steps.m.size), jnp.arange(steps.m.size)
    wanted = ~state.solved & (state.parts.max() == 1) & (last > first) & jnp.isfinite(steps.eta)
    wanted &= (steps.count > _LEAST) & (count > steps.count)
    start = moves.resample(steps, first, last, count)
    parts = ((index >= first) & (index <= last + count - steps.count)).astype(state.parts.dtype)
    settings = jnp.zeros((), int) + _ROUNDS, Aim.even(objective, _SHARE)
    return (start, chart.framed(start, model, jnp.array(True))), parts, wanted, settings


@stage(heavy=False)
def _better(
    model: AbstractModel, state: State, rung: KRSBMaximum, parts: Array, floor: Array
) -> State:
    steps = rung.settled().times(model.reduced()[1])._replace(norm=state.steps.norm)
    gains = rung.best.converged & (rung.best.value > floor)
    return select(gains, state._replace(steps=steps, parts=parts), state)


def doubled(model: AbstractModel, state: State, objective: Array, grid: Resolution) -> State:
    """With up to twice the steps across its one piece, if they exceed this `objective`."""
    (start, frame), parts, wanted, (rounds, aim) = _start(model, state, objective)

    def improve(state: State) -> State:
        rung = optimise(model, start, frame, Search(grid, rounds), aim)
        return _better(model, state, rung, parts, aim.floor)

    return perhaps(wanted, improve, state)
