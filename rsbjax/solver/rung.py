"""One rung of the ladder: the best step function with a given number of free overlaps."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rsbjax._jax import when
from rsbjax._staged import stage
from rsbjax.ansatz import chart
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.steps import Steps
from rsbjax.solver.maximise import Landscape, Maximum, Search, maximise
from rsbjax.solver.optimality import Survey, survey


class Rung(NamedTuple):
    """A step function, and the objective around it."""

    steps: Steps
    best: Maximum

    def shifted(self, shift: Array) -> Steps:
        return chart.steps_at(self.best.point + shift, chart.frame_of(self.steps))


def _landscape(frame: chart.Frame, overlaps: int) -> Landscape:
    def steps(point: Array, shift: Array) -> Steps:
        return chart.along_power_laws(point, frame, shift)

    def move(point: Array, shift: Array) -> Array:
        return chart.coordinates_of(steps(point, shift))

    def length(point: Array, shift: Array) -> Array:
        # Where the path nears the edge of the monotone OPFs, the coordinates run away.
        return jnp.maximum(jnp.abs(shift), jnp.abs(move(point, shift) - point) / 2).max()

    return Landscape(steps, move, length, chart.in_use(frame, overlaps))


@stage(heavy=True)
def optimise(
    model: AbstractModel, start: Steps, search: Search, floor: Array, share: Array
) -> Rung:
    """Maximise from `start`, until what is left is this `share` of the gain over `floor`."""
    frame = chart.frame_of(start)
    best = maximise(
        *(model, _landscape(frame, start.m.size), chart.coordinates_of(start), search),
        lambda value: jnp.where(jnp.isfinite(floor), share * (value - floor), 0.0),
    )
    return Rung(chart.steps_at(best.point, frame), best)


@stage(heavy=True)
def inspect(
    model: AbstractModel, rung: Rung, resolution: Resolution, wanted: Array, otherwise: Survey
) -> Survey:
    """The optimality test on a finer discretisation, if it is `wanted`."""
    origin = jnp.zeros_like(rung.best.point)
    return when(
        wanted, lambda _: survey(model, rung.shifted, origin, resolution.finer()), otherwise
    )
