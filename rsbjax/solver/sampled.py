"""The maximum of an ansatz that is sampled onto steps, in the limit of many steps."""

from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from rsbjax._checks import all_hold
from rsbjax._staged import stage
from rsbjax.ansatz.abstract import AbstractAnsatz, sample
from rsbjax.ansatz.moves import distinct
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.steps import Steps
from rsbjax.solver import extrapolation, objective
from rsbjax.solver.codes import Continuous
from rsbjax.solver.estimate import COLUMNS, Estimate, conclude, recorded
from rsbjax.solver.extrapolation import History
from rsbjax.solver.maximise import Landscape, Maximum, Search, maximise, nowhere

MESHES = (16, 32, 64, 128)
MAX_PARAMETERS = 1000


class _State(NamedTuple):
    best: Maximum
    history: History
    done: Array


@stage(heavy=True)
def refine(
    model: AbstractModel,
    ansatz: AbstractAnsatz,
    params: Any,
    search: Search,
    tol: Array,
    valid: Array,
) -> Estimate:
    """Solve `model` from `params`, unless it is not `valid`."""
    free, fixed = eqx.partition(params, eqx.is_inexact_array)
    start, unravel = ravel_pytree(free)
    if not 1 <= start.size <= MAX_PARAMETERS:
        raise ValueError(
            f"solve takes an ansatz with 1 to {MAX_PARAMETERS} floating-point parameters, "
            f"not {start.size}: use fit for more."
        )

    def on_mesh(mesh: int, point: Array) -> Steps:
        steps, checks = sample(ansatz, eqx.combine(unravel(point), fixed), model, mesh)
        return steps._replace(eta=jnp.where(all_hold(checks), steps.eta, jnp.nan))

    sizes = [jax.eval_shape(partial(on_mesh, mesh), start).m.size for mesh in MESHES]

    def length(point: Array, shift: Array) -> Array:
        def shape(point: Array) -> Array:
            steps = on_mesh(MESHES[0], point)
            return jnp.log(jnp.append(steps.u + 1e-300, steps.delta))

        change = jnp.abs(shape(point + shift) - shape(point)).max()
        return jnp.maximum(change, (jnp.abs(shift) / (1 + jnp.abs(point))).max())

    def landscape(rung: Array) -> Landscape:
        def padded(mesh: int, point: Array) -> Steps:
            return on_mesh(mesh, point).padded(max(sizes))

        def steps(point: Array, shift: Array) -> Steps:
            return lax.switch(rung, [partial(padded, mesh) for mesh in MESHES], point + shift)

        return Landscape(steps, jnp.add, length, jnp.ones(start.size, bool))

    def body(state: _State) -> _State:
        rung = state.history.known
        here = landscape(rung)
        best = maximise(model, here, state.best.point, search, lambda value: jnp.zeros(()))
        steps = here.steps(best.point, jnp.zeros_like(start))
        history = recorded(state.history, model, steps, best)
        error = extrapolation.sampled_steps(history).gain_error
        known = error < 0.8 * tol * model.scale(best.value, steps.satisfiable)
        return _State(best, history, ~best.converged | known | (rung == len(MESHES) - 1))

    state = _State(nowhere(start, max(sizes)), History.empty(COLUMNS), ~valid)
    best, history, _ = lax.while_loop(lambda state: ~state.done, body, state)

    chart, origin = partial(landscape(history.known - 1).steps, best.point), jnp.zeros_like(start)
    finer = objective.evaluate(model, chart, origin, search.resolution.finer())
    found = conclude(model, chart, best, finer, extrapolation.sampled_steps(history), tol)
    steps, smooth = distinct(chart(origin)), sizes[0] < sizes[-1]
    continuous = smooth & (steps.count > 4)
    return Estimate(
        *found[:-1],
        steps=steps,
        smooth=jnp.where(continuous, jnp.stack([0, steps.count - 1]), 0),
        phase=jnp.where(continuous, Continuous.SG_I, steps.count - 1),
        stable=jnp.array(False),
        result=found[-1],
    )
