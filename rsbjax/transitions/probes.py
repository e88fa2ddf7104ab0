"""The replicon on a trial step that is added to a solution, above or below all of its overlaps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._staged import stage
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import AbstractTerm
from rsbjax.solver.solution import Solution

ROOM = 3
"""Nodes that may be added beyond the length of a solution's arrays."""


class Probe(NamedTuple):
    """Values at some nodes."""

    force: np.ndarray
    replicon: np.ndarray
    """Delta^2 dF/dq."""
    delta: np.ndarray


@stage(heavy=True)
def _at_nodes(model: AbstractModel, term: AbstractTerm, steps: Steps) -> Array:
    force, replicon = model.stationarity(steps, *term.expand(steps, 1).squares())
    return jnp.stack([force, replicon * steps.delta**2, steps.delta])


class State:
    """A solution's steps in NumPy, from the top overlap down."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self._steps = solution, jax.device_get(solution.opf._steps)
        count = int(self._steps.count)
        self.u, self.m = np.asarray(self._steps.u[:count]), np.asarray(self._steps.m[: count - 1])
        self.T, self.eta = float(self._steps.T), float(self._steps.eta)

    def _probe(self, u: np.ndarray, m: np.ndarray, eta: float) -> np.ndarray:
        size = self._steps.m.size + ROOM
        u, count = np.pad(u, (0, size + 1 - u.size), constant_values=1.0), np.asarray(u.size)
        steps = self._steps._replace(
            u=u, m=np.pad(m, (0, size - m.size)), count=count, eta=np.asarray(eta)
        )
        arguments = self.solution.model, self.solution._term(), jax.device_put(steps)
        return np.asarray(_at_nodes(*arguments))[:, :count]

    def overlaps(self) -> Probe:
        """At the overlaps themselves."""
        return Probe(*self._probe(self.u, self.m, self.eta))

    def beyond(self, u: np.ndarray, m: float) -> Probe:
        """At the top or the bottom overlap, and then at `u`, which leads away from it.

        The step across them has the height `m`. With the height that is there already, 1 / T above
        and 0 below, the state is unchanged.
        """
        heights = np.full(u.size, m)
        if u[0] > self.u[-1]:
            found = self._probe(np.append(self.u, u), np.append(self.m, heights), self.eta)
            return Probe(*found[:, self.u.size - 1 :])
        found = self._probe(np.append(u[::-1], self.u), np.append(heights, self.m), u[-1] / self.T)
        return Probe(*found[:, u.size :: -1])
