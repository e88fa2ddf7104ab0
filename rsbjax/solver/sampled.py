"""The maximum of an ansatz that is sampled onto steps, in the limit of many steps."""

from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from rsbjax._core.checks import all_hold
from rsbjax._core.stages import stage
from rsbjax.ansatz.abstract import AbstractAnsatz, sample
from rsbjax.order.moves import distinct
from rsbjax.order.steps import Steps
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver import extrapolation, objective
from rsbjax.solver.codes import Continuous
from rsbjax.solver.estimate import Estimate, columns, conclude, reach, recorded
from rsbjax.solver.examine import RUNAWAY, Landscape, Maximum, Mover, nowhere
from rsbjax.solver.extrapolation import History
from rsbjax.solver.maximise import Search, maximise
from rsbjax.solver.sensitivity import AbstractFamily

MESHES = (16, 32, 64, 128)
MAX_PARAMETERS = 1000


class Sampled(AbstractFamily):
    """An ansatz on one of the meshes, in arrays that hold the finest."""

    point: Array
    rung: Array
    ansatz: AbstractAnsatz
    params: Any
    """Their floating-point leaves are replaced by `point`, before the scalars and the log norm."""
    varied: Array
    meshes: tuple[int, ...] = eqx.field(static=True, default=MESHES)

    @staticmethod
    def of(
        model: AbstractModel,
        ansatz: AbstractAnsatz,
        params: Any,
        near: Steps,
        meshes: tuple[int, ...],
    ) -> "Sampled":
        """At these parameters, and at the scalars and the self-overlap of `near`."""
        start = ravel_pytree(eqx.filter(params, eqx.is_inexact_array))[0]
        if not 1 <= start.size <= MAX_PARAMETERS:
            raise ValueError(
                f"Newton's method takes an ansatz with 1 to {MAX_PARAMETERS} floating-point "
                f"parameters, not {start.size}: use fit with an optimizer for more."
            )
        start = jnp.concatenate([start, near.scalars, jnp.log(near.norm)[None]])
        return Sampled(start, jnp.zeros((), int), ansatz, params, model.domain().varied, meshes)

    def params_at(self, model: AbstractModel, point: Array) -> Any:
        free, fixed = eqx.partition(self.params, eqx.is_inexact_array)
        return eqx.combine(ravel_pytree(free)[1](point[: -1 - len(model.scalars)]), fixed)

    def on_mesh(self, model: AbstractModel, mesh: int, point: Array) -> Steps:
        """The steps, with a NaN for eta if they are not valid."""
        own = point.size - 1 - len(model.scalars)
        steps, checks = sample(self.ansatz, self.params_at(model, point), model, mesh)
        norm = jnp.where(self.varied, jnp.exp(point[-1]), steps.norm)
        eta = jnp.where(all_hold(checks), steps.eta, jnp.nan)
        return steps._replace(eta=eta, norm=norm, scalars=point[own:-1])

    def in_use(self) -> Array:
        return jnp.ones(self.point.size, bool).at[-1].set(self.varied)

    def sizes(self, model: AbstractModel) -> list[int]:
        """The overlaps on each mesh."""
        meshes = (partial(self.on_mesh, model, mesh) for mesh in self.meshes)
        return [jax.eval_shape(on_mesh, self.point).m.size for on_mesh in meshes]

    def at(self, point: Array, rung: Array) -> "Sampled":
        return Sampled(point, rung, self.ansatz, self.params, self.varied, self.meshes)

    def steps(self, model: AbstractModel, shift: Array) -> Steps:
        size = max(self.sizes(model))

        def padded(mesh: int, point: Array) -> Steps:
            return self.on_mesh(model, mesh, point).padded(size)

        return lax.switch(
            self.rung, [partial(padded, mesh) for mesh in self.meshes], self.point + shift
        )

    def moved(self, model: AbstractModel, shift: Array) -> "Sampled":
        return self.at(self.point + shift, self.rung)

    def landscape(self, model: AbstractModel) -> Landscape:
        """For a maximisation from `point`."""

        def shape(point: Array) -> Array:
            steps = self.on_mesh(model, self.meshes[0], point)
            return jnp.log(jnp.append(steps.u + 1e-300, steps.delta))

        def mover(point: Array) -> Mover:
            here = shape(point)

            def move(shift: Array) -> tuple[Array, Array]:
                change = jnp.abs(shape(point + shift) - here).max()
                relative = (jnp.abs(shift) / (1 + jnp.abs(point))).max()
                return point + shift, jnp.maximum(change, relative)

            return move

        def steps(point: Array, shift: Array) -> Steps:
            return self.at(point, self.rung).steps(model, shift)

        scalars = model.ranges().bounds, self.point[-1 - len(model.scalars) : -1]
        return Landscape(steps, mover, self.in_use(), RUNAWAY, jnp.array(False), *scalars)

    def reported(self, model: AbstractModel, steps: Steps) -> Steps:
        return distinct(steps)


def smooth_parts(steps: Steps, smooth: bool) -> Array:
    """`Estimate.parts` for an ansatz that is `smooth`, unless it has shrunk to a few steps."""
    return 1 * (smooth & (steps.count > 4) & (jnp.arange(steps.m.size) < steps.count))


class _State(NamedTuple):
    best: Maximum
    previous: Array
    history: History
    done: Array


@stage(heavy=True)
def refine(
    model: AbstractModel,
    ansatz: AbstractAnsatz,
    params: Any,
    near: Steps,
    search: Search,
    tol: Array,
    valid: Array,
) -> tuple[Estimate, tuple[Sampled, Sampled]]:
    """Solve `model` from `params` and the scalars of `near`, if it is `valid`.

    It also returns the last two maxima.
    """
    family = Sampled.of(model, ansatz, params, near, MESHES)
    start, sizes = family.point, family.sizes(model)

    def body(state: _State) -> _State:
        rung = state.history.known
        here = family.at(start, rung).landscape(model)
        best = maximise(model, here, state.best.point, search, lambda _: jnp.zeros(()))
        steps = here.steps(best.point, jnp.zeros_like(start))
        history = recorded(state.history, model, steps, best, best.replicon[0])
        error = extrapolation.sampled_steps(history).gain_error
        known = error < 0.8 * tol * model.scale(best.value, steps.satisfiable)
        done = ~best.converged | known | (rung == len(MESHES) - 1)
        return _State(best, state.best.point, history, done)

    blank = nowhere(start, max(sizes), near.scalars.size)
    state = _State(blank, start, History.empty(columns(model)), ~valid)
    best, previous, history, _ = lax.while_loop(lambda state: ~state.done, body, state)

    families = family.at(best.point, history.known - 1), family.at(previous, history.known - 2)
    chart, origin = partial(families[0].steps, model), jnp.zeros_like(start)
    finer = objective.evaluate(model, chart, origin, search.resolution.finer())[0]
    limit = extrapolation.sampled_steps(history)
    concluded = conclude(model, chart, best, finer, limit, tol)
    steps = distinct(chart(origin))
    parts = smooth_parts(steps, sizes[0] < sizes[-1])
    estimate = Estimate(
        *concluded[:4],
        reach=reach(history, concluded[0], limit),
        history=history,
        steps=steps._replace(norm=concluded[0].self_overlap),
        steps_error=concluded[4],
        extent=jnp.stack([steps.u[0], steps.u_max]),
        parts=parts,
        phase=jnp.where(parts.any(), Continuous.SG_I, steps.count - 1),
        stable=jnp.array(False),
        result=concluded[-1],
    )
    return estimate, families
