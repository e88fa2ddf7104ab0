"""Many climbs of the ladder at once, regrouped after every rung.

A chunk under `vmap` takes as long as its slowest member. So each stage runs on points that have
reached the same number of steps, and a point leaves as soon as it is solved. Between stages the
points wait in a pool of fixed size on the host.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.control import select
from rsbjax._core.loops import threads
from rsbjax.observables.remapping import shown
from rsbjax.order.state import State
from rsbjax.replica.abstract import AbstractModel
from rsbjax.solver import ladder
from rsbjax.solver.codes import Outcome
from rsbjax.solver.estimate import Estimate
from rsbjax.solver.ladder import Plan
from rsbjax.solver.maximise import Search
from rsbjax.solver.outputs import completed
from rsbjax.solver.progress import Goal, Progress
from rsbjax.solver.refinement import interpolated, refined
from rsbjax.solver.solve import admitted
from rsbjax.solver.summary import summarise
from rsbjax.sweeps.chunks import Chunks
from rsbjax.sweeps.table import Rows

# The pool holds this many chunks: more than the groups that points can wait in.
_POOL = 40


class _Climb(NamedTuple):
    state: Progress
    plan: Plan
    valid: Array
    critical: Array


class _Stage(IntEnum):
    ATTEMPT = 0
    REVIEW = 1
    REFINE = 2
    FINISH = 3
    BEGIN = 4
    RUNNING = 5


def _begin(goal: Goal, search: Search, model: AbstractModel) -> _Climb:
    valid, no = admitted(model)[0], jnp.array(False)
    state, critical = ladder.begin(model, goal.given.m.size, valid)
    return _Climb(state, Plan(no, no, no), valid, critical)


def _attempt(goal: Goal, search: Search, model: AbstractModel, climb: _Climb) -> _Climb:
    state, plan = ladder.attempt(model, goal, search, climb.state)
    decided = ladder.decide(goal, state, plan, state.test)
    return climb._replace(state=select(plan.inspect, state, decided), plan=plan)


def _review(goal: Goal, search: Search, model: AbstractModel, climb: _Climb) -> _Climb:
    state = ladder.review(model, goal, search, climb.state, climb.plan)
    return climb._replace(state=state, plan=climb.plan._replace(inspect=jnp.array(False)))


def _row(model: AbstractModel, estimate: Estimate, state: State, climb: _Climb) -> Rows:
    result = jnp.where(climb.valid, estimate.result, Outcome.INVALID_INPUT)
    values, errors, state = shown(model, estimate.values, estimate.errors, state)
    values, errors = completed(model, values, errors)
    codes = estimate.phase, estimate.stable, result
    return Rows.of(values, errors, climb.state.at_replicon, codes, state.steps)


def _refine(goal: Goal, search: Search, model: AbstractModel, climb: _Climb) -> Rows:
    estimate, (family, _) = summarise(model, goal, climb.state, climb.critical)
    return _row(
        model, *refined(model, estimate, family.frame, goal.tol, search.resolution)[:2], climb
    )


def _finish(goal: Goal, search: Search, model: AbstractModel, climb: _Climb) -> Rows:
    estimate = summarise(model, goal, climb.state, climb.critical)[0]
    return _row(model, estimate, interpolated(estimate), climb)


_FUNCTIONS: tuple[Callable, ...] = _attempt, _review, _refine, _finish, _begin


class _Pool:
    """Slots for points under way. A free slot is one whose next stage is to begin."""

    def __init__(self, size: int) -> None:
        self.stage, self.count = np.full(size, _Stage.BEGIN), np.zeros(size, int)
        self.point = np.zeros(size, int)
        self.climbs: Any = None

    def choose(self, size: int, more: bool) -> np.ndarray:
        """The slots of the next chunk: the full one that is furthest on, if there is one."""
        waiting = np.flatnonzero(self.stage < _Stage.BEGIN)
        stage = self.stage[waiting]
        rank = np.where(stage >= _Stage.REFINE, 1000 + stage, 2 * self.count[waiting] + stage)
        ranks, members = np.unique(rank, return_counts=True)
        if (members >= size).any():
            return waiting[rank == ranks[members >= size][-1]][:size]
        free = np.flatnonzero(self.stage == _Stage.BEGIN)[:size]
        if more and free.size or not waiting.size:
            return free[: size * more]
        # The last few points: those that are behind catch up, in the company of the next.
        order = np.argsort(rank, stable=True)
        return waiting[order][stage[order] == stage[order[0]]][:size]

    def take(self, slots: np.ndarray) -> _Climb:
        return jax.tree.map(lambda stored: stored[slots], self.climbs)

    def put(self, slots: np.ndarray, climbs: _Climb, restricted: bool) -> None:
        if self.climbs is None:
            self.climbs = jax.tree.map(
                lambda a: np.empty((self.stage.size, *a.shape[1:]), a.dtype), climbs
            )
        for stored, new in zip(*map(jax.tree.leaves, (self.climbs, climbs)), strict=True):
            stored[slots] = new
        replicon, count = climbs.state.rung.best.replicon, climbs.state.rung.steps.count
        unstable = ((replicon < 0) & (np.arange(replicon.shape[1]) < count[:, None])).any(1)
        last = np.where(unstable & (not restricted), _Stage.REFINE, _Stage.FINISH)
        later = np.where(climbs.state.done, last, _Stage.ATTEMPT)
        self.stage[slots] = np.where(climbs.plan.inspect, _Stage.REVIEW, later)
        self.count[slots] = climbs.state.rung.steps.count


def climbs(
    models: Callable[[np.ndarray], AbstractModel],
    points: np.ndarray,
    task: tuple[Goal, Search],
    chunks: Chunks,
) -> Iterator[tuple[np.ndarray, Rows] | None]:
    """Solve these points, and yield them as they end; None at least once a second in between."""
    pool, size = _Pool(min(_POOL * chunks.size, points.size)), chunks.size
    running: dict[Future, tuple[np.ndarray, int]] = {}

    def start(slots: np.ndarray) -> None:
        stage, padded = int(pool.stage[slots[0]]), np.resize(slots, size)
        own = (models(pool.point[padded]), *([] if stage == _Stage.BEGIN else [pool.take(padded)]))
        pool.stage[slots] = _Stage.RUNNING
        job = executor.submit(chunks.run, _FUNCTIONS[stage], task, own, stage < _Stage.FINISH)
        running[job] = slots, stage

    with threads(chunks.threads) as executor:
        while True:
            while len(running) < chunks.threads:
                slots = pool.choose(size, points.size > 0)
                if not slots.size:
                    break
                if pool.stage[slots[0]] == _Stage.BEGIN:
                    slots = slots[: points.size]
                    pool.point[slots], points = points[: slots.size], points[slots.size :]
                start(slots)
            if not running:
                return
            for job in wait(running, 1.0, FIRST_COMPLETED).done:
                slots, stage = running.pop(job)
                outputs = jax.tree.map(lambda a, n=slots.size: a[:n], job.result())
                if stage in (_Stage.REFINE, _Stage.FINISH):
                    pool.stage[slots] = _Stage.BEGIN
                    yield pool.point[slots], outputs
                else:
                    pool.put(slots, outputs, bool(task[0].restricted))
            yield None
