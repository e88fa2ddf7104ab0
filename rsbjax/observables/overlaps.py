"""The distribution of overlaps between two replicas, P(q) = dx/dq."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import real
from rsbjax._core.stages import stage
from rsbjax.observables.atoms import Atoms, listed
from rsbjax.observables.order_parameter import OrderParameter
from rsbjax.order.pieces import Pieces, PiecesError


@stage(heavy=False)
def _jumps(pieces: Pieces, error: PiecesError) -> tuple[Array, Array]:
    """That of m at each node, and its error; at the top, minus the m below."""
    (above, below), step = pieces.sides(), jnp.arange(pieces.ends.m.size)
    last = pieces.envelope(jnp.ones(())) * error.height[:, -1]
    doubt = pieces.chosen(step, error.height[:, 0], error.m)
    doubt += jnp.append(0.0, pieces.chosen(step, last, error.m)[:-1])
    # Where x(q) starts from 0, there is no atom.
    none = (
        (step == pieces.ends.count - 1) & (step > 0) & (above <= doubt) & (pieces.ends.u[:-1] == 1)
    )
    used = (step < pieces.ends.count) & ~none
    return jnp.where(used, above - below, 0.0), jnp.where(used, doubt, 0.0)


class Overlaps(eqx.Module):
    """P(q) as atoms and a smooth density. At T = 0 beyond capacity, see `scaled`."""

    _opf: OrderParameter
    _scaled: bool = eqx.field(static=True, default=False)
    _error: bool = eqx.field(static=True, default=False)

    @property
    def scaled(self) -> "Overlaps":
        """P(q) / T, which has a limit at T = 0 beyond capacity, where P(q) is one atom at q = 1."""
        return Overlaps(self._opf, True, self._error)

    @property
    def error(self) -> "Overlaps":
        """The same functions, giving their absolute errors."""
        return Overlaps(self._opf, self._scaled, True)

    def _weight(self, rise: Array, top: Array | bool) -> Array:
        """The weight that goes with a rise of m; the `top` overlap also has the rise to x = 1."""
        steps = self._opf._steps
        weight = jnp.where(steps.zero_temperature, 0.0, rise * steps.T) + top
        if not self._scaled:
            return weight
        cold = jnp.where(weight > 0, jnp.inf, jnp.where(steps.zero_temperature, rise, weight))
        return jnp.where(
            steps.zero_temperature | steps.satisfiable,
            cold,
            weight / jnp.where(steps.zero_temperature, 1.0, steps.T),
        )

    def density(self, q: ArrayLike) -> Array:
        """P(q) without its atoms. At the end of a piece it is the limit from inside."""
        q, opf = real("q", q), self._opf.error if self._error else self._opf
        slope = opf._height(opf._depth(q), 1) / opf._steps.norm * (1 if self._error else -1)
        outside = (q < self._opf.q_min) | (q > self._opf.q_ea)
        return self._weight(jnp.where(outside, 0.0, slope + 0 * q), False)

    @property
    def atoms(self) -> Atoms:
        """Positions and weights. Under `jit` or `vmap` they are padded with zero weights."""
        opf = self._opf
        jumps = _jumps(*opf._single()[2:4])[0]
        weights = self._weight(jumps, jnp.arange(jumps.size) == 0)[::-1]
        if not self._error:
            return listed(Atoms(opf._nodes()[::-1], weights))
        doubts = self._weight(_jumps(*opf.error._state[2:4])[1], False)[::-1]
        errors = opf.error._node_errors()[::-1], jnp.where(jnp.isinf(weights), 0.0, doubts)
        return listed(Atoms(*errors), weights)
