"""A solution's replicon, at its overlaps and beyond them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.polynomial import polyfit, polyval

from rsbjax._core.stages import stage
from rsbjax.order.steps import Steps
from rsbjax.replica.abstract import AbstractModel
from rsbjax.replica.functional import AbstractFunctional, Forces
from rsbjax.solver.onset import onset
from rsbjax.solver.solution import Solution

# Nodes that may be added beyond the length of a solution's arrays.
_ROOM = 3
# The least error of an onset.
_FLOOR = 2e-8
# Below this overlap the onset comes from larger ones.
_NEAR_ORIGIN = 1e-3


class Landau(NamedTuple):
    """An `Onset` with its errors."""

    x: float
    x_error: float
    bend: float
    bend_error: float


@stage(heavy=True)
def _at_nodes(functional: AbstractFunctional, steps: Steps, node: Array) -> tuple[Array, Array]:
    local = functional.expand(steps, 1)
    fine, rough = (jnp.stack(onset(local, steps, node, low)) for low in (False, True))
    error = 3 * jnp.abs(fine - rough) + _FLOOR
    return jnp.stack(local.forces()), jnp.append(jnp.stack([fine, error], 1), local.complexity())


_thawed = stage(heavy=False)(Steps.thawed)


@stage(heavy=False)
def _clock(functional: AbstractFunctional, u: Array, steps: Steps) -> Array:
    return functional.clock(u, steps)


@stage(heavy=False)
def _shown(model: AbstractModel, steps: Steps) -> Steps:
    return model.overlaps(steps)


class State:
    """A solution's steps in NumPy, from the top overlap down; thawed, if it is frozen."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self._steps = solution, jax.device_get(_thawed(solution._state.steps))
        count = int(self._steps.count)
        self.u, self.m = np.asarray(self._steps.u[:count]), np.asarray(self._steps.m[: count - 1])
        self.T, self.eta = float(self._steps.T), float(self._steps.eta)
        self.norm, self.frozen = float(self._steps.norm), count < solution._state.steps.count

    def clock(self, u: np.ndarray) -> np.ndarray:
        """The variable in which G is the integral of the saddle residual."""
        return np.asarray(_clock(self.solution._functional(), jnp.asarray(u), self._steps))

    def _with(self, u: np.ndarray, m: np.ndarray, eta: float) -> Steps:
        size = self._steps.m.size + _ROOM
        u, count = np.pad(u, (0, size + 1 - u.size), constant_values=1.0), np.asarray(u.size)
        return self._steps._replace(
            u=u, m=np.pad(m, (0, size - m.size)), count=count, eta=np.asarray(eta)
        )

    def overlap(self, u: float) -> float:
        """As a solution would show it, at a `u` beyond the state's own overlaps."""
        if not self.solution.model.remaps:
            return self.norm * (1 - u)
        if u > self.u[-1]:
            node, steps = self.u.size, (np.append(self.u, u), np.append(self.m, 0.0), self.eta)
        else:
            node, steps = 0, (np.append(u, self.u), np.append(1 / self.T, self.m), u / self.T)
        shown = _shown(self.solution.model, jax.device_put(self._with(*steps)))
        return float(shown.norm * (1 - shown.u[node]))

    def _probe(self, u: np.ndarray, m: np.ndarray, eta: float, node: int = 0) -> tuple:
        arguments = jax.device_put((self._with(u, m, eta), np.asarray(node)))
        rows, landau = _at_nodes(self.solution._functional(), *arguments)
        return np.asarray(rows)[:, : u.size], Landau(*landau.tolist()[:-1]), float(landau[-1])

    def replicons(self) -> np.ndarray:
        """The scaled ones at the overlaps."""
        return np.asarray(Forces(*self._probe(self.u, self.m, self.eta)[0]).replicon)

    def at_origin(self) -> Forces:
        """Those of the state whose only overlap is 0."""
        return Forces(*self._probe(np.ones(1), np.zeros(0), 1 / self.T)[0])

    def complexity(self) -> float:
        """The entropy that is left before the state freezes; infinite if it never does."""
        freezes = self.T > 0 and self.solution.model.domain().freezes
        return self._probe(self.u, self.m, self.eta)[2] if freezes else np.inf

    def landau(self, top: bool) -> Landau:
        """At the top overlap, or else at the bottom one."""
        if self.u.size == 1 and self.u[0] > 1 - _NEAR_ORIGIN:
            return self._landau_at_origin()
        return self._probe(self.u, self.m, self.eta, 0 if top else self.u.size - 1)[1]

    def _landau_at_origin(self) -> Landau:
        """By extrapolation, since the field has no spread at q = 0 over which to differentiate."""
        q = _NEAR_ORIGIN * np.arange(1, 5)
        rows = np.array([self._probe(1 - p[None], self.m, (1 - p) / self.T)[1] for p in q])
        fine, rough = (polyval(1 - self.u[0], polyfit(q, rows, degree)) for degree in (3, 2))
        x_error, bend_error = np.abs(fine - rough)[::2] + 15 * rows[:, 1::2].max(0)
        return Landau(
            *map(float, (fine[0] * (abs(fine[0]) > x_error), x_error, fine[2], bend_error))
        )

    def beyond(self, u: np.ndarray) -> Forces:
        """At the top or the bottom overlap, and then at `u`, which leads away from it."""
        if u[0] > self.u[-1]:
            rows = self._probe(np.append(self.u, u), np.append(self.m, 0 * u), self.eta)[0]
            return Forces(*rows[:, self.u.size - 1 :])
        m = np.append(np.full(u.size, 1 / self.T), self.m)
        return Forces(
            *self._probe(np.append(u[::-1], self.u), m, u[-1] / self.T)[0][:, u.size :: -1]
        )
