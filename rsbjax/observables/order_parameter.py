"""A solution's order parameter function."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.autodiff import without_derivative
from rsbjax._core.checks import Check, enforce, real, require_float64
from rsbjax._core.control import in_blocks, is_concrete, stop_gradient
from rsbjax._core.stages import stage
from rsbjax.ansatz.smooth import depth
from rsbjax.observables.remapping import remapped
from rsbjax.order import profile
from rsbjax.order.opf import StepOPF, from_steps
from rsbjax.order.state import State
from rsbjax.order.steps import Steps
from rsbjax.replica.abstract import AbstractModel, Observables

# The points that one compiled program takes at once.
_BLOCK = 256


class AbstractOrderParameter(eqx.Module):
    """What x(q) and its error have in common."""

    _ends: Array
    """q_min and q_ea, and in a second row their errors."""
    _state: State

    @property
    def _steps(self) -> Steps:
        return self._state.steps

    def _single(self) -> State:
        require_float64()
        if self._ends.ndim > 2:
            raise ValueError("This is a batch of solutions: index it first, as in sol[0].opf.")
        return self._state

    def _depth(self, q: Array) -> Array:
        """u at these overlaps."""
        return 1 - q / self._steps.norm

    def _overlap(self, u: Array) -> Array:
        return self._steps.norm * (1 - u)

    def _height(self, u: Array, order: int = 0) -> Array:
        """m, or its slope by u, between q_min and q_ea."""
        pieces = self._single().pieces
        return in_blocks(lambda u: profile.heights(pieces, u)[order], u, _BLOCK)

    def _inverse(self, m: Array) -> Array:
        pieces = self._single().pieces
        return self._overlap(in_blocks(lambda m: profile.depths(pieces, m), m, _BLOCK))

    def _outside(self, top: ArrayLike) -> ArrayLike:
        """What stands above q_ea."""
        return top

    def _scaled(self, q: ArrayLike, factor: Array, top: ArrayLike) -> Array:
        q = real("q", q)
        m, (q_min, q_ea) = self._height(self._depth(q)), self._ends[0]
        finite = jnp.isfinite(factor)
        inside = jnp.where(finite | ~(m > 0), m * jnp.where(finite, factor, 1.0), jnp.inf)
        return jnp.where(q < q_min, 0.0, jnp.where(q >= q_ea, self._outside(top), inside + 0 * q))

    def x(self, q: ArrayLike) -> Array:
        """x(q). At T = 0 beyond capacity it vanishes below q = 1: use `beta_x` there."""
        return self._scaled(q, self._steps.T, 1.0)

    def beta_x(self, q: ArrayLike) -> Array:
        """x(q) / T. In the satisfiable phase it is infinite above q_min: use `x` there."""
        steps = self._steps
        cold = steps.satisfiable | steps.zero_temperature
        beta = jnp.where(cold, jnp.inf, 1 / jnp.where(cold, 1.0, steps.T))
        return self._scaled(q, jnp.where(steps.satisfiable, jnp.inf, 1.0), beta)

    def xi(self, t: ArrayLike) -> Array:
        """beta x dq/dt along Györgyi's q(t), Eq. 7.66; in the satisfiable phase, x dq/dt."""
        singular, (u_max, u_top) = self._single().pieces.singular[0], self._depth(self._ends[0])
        # At T = 0 a continuous beta x diverges as dq/dt vanishes, and xi is their limit.
        s = 1 - real("t", t)
        s = jnp.where(singular & (s < 1e-6), 1e-6, s)
        rate = self._steps.norm * (u_max - u_top) * (u_top + 2 * (1 - u_top) * s)
        return self._height(depth(u_top, u_max, s)) * rate

    def _checked_inverse(self, valid: Check, m: Array) -> Array:
        enforce([valid])
        return jnp.where(valid.holds, self._inverse(jnp.where(valid.holds, m, 0.0)), jnp.nan)

    def q(self, x: ArrayLike) -> Array:
        """Parisi's q(x), the inverse of `x`, for x from 0 to 1. It is level where x(q) jumps."""
        x, steps = real("x", x), self._steps
        m = x / jnp.where(steps.zero_temperature, 1.0, steps.T)
        valid = Check((x >= 0) & (x <= 1), "x must lie between 0 and 1, not {}.", x)
        return self._checked_inverse(valid, jnp.where(steps.zero_temperature & (x > 0), jnp.inf, m))

    def q_of_beta_x(self, m: ArrayLike) -> Array:
        """The inverse of `beta_x`, which is the form of q(x) that has a limit at T = 0."""
        m = real("m", m)
        valid = Check(m >= 0, "beta x must not be negative, not {}.", m)
        return self._checked_inverse(
            valid, jnp.where(self._steps.satisfiable & (m < jnp.inf), 0.0, m)
        )

    def _rows(self, at_ends: Array) -> Array:
        """A number for each node of the ends, as a row (lower, upper) for each piece."""
        pieces = self._single().pieces
        rows = at_ends[pieces.fills[:, None] + np.array([1, 0])]
        rows = jnp.where(pieces.used[:, None], rows, jnp.nan)[::-1]
        return rows[np.asarray(pieces.used)[::-1]] if is_concrete(pieces.fills) else rows

    def _nodes(self) -> Array:
        """q at the atoms and the ends of the pieces, from the top down."""
        ends, (q_min, q_ea) = self._single().pieces.ends, self._ends[0]
        index = jnp.arange(ends.m.size)
        q = jnp.where(index == 0, q_ea, self._overlap(ends.u[:-1]))
        return jnp.where(index >= ends.count - 1, q_min, q)


class OrderParameterError(AbstractOrderParameter):
    """The estimated absolute error of each function of an `OrderParameter`.

    Close to a jump it is that on the same side, since the jump's place has an error of its own.
    """

    @property
    def q_min(self) -> Array:
        """That of the least overlap."""
        return self._ends[..., 1, 0]

    @property
    def q_ea(self) -> Array:
        """That of the greatest overlap."""
        return self._ends[..., 1, 1]

    @property
    def pieces(self) -> Array:
        """That of each end of each piece."""
        return self._rows(self._node_errors())

    def _node_errors(self) -> Array:
        _, _, pieces, error, _ = self._single()
        index = jnp.arange(pieces.ends.m.size)
        own = jnp.where(index == 0, self.q_ea, pieces.ends.norm * error.u[:-1])
        return jnp.where(index >= pieces.ends.count - 1, self.q_min, own)

    def _height(self, u: Array, order: int = 0) -> Array:
        own = self._single()[2:4]
        return in_blocks(lambda u: profile.height_errors(*own, u)[order], u, _BLOCK)

    def _inverse(self, m: Array) -> Array:
        own = self._single()[2:4]
        return self._steps.norm * in_blocks(lambda m: profile.depth_errors(*own, m), m, _BLOCK)

    def _outside(self, top: ArrayLike) -> ArrayLike:
        return 0.0


class OrderParameter(AbstractOrderParameter):
    """x(q), which is 0 below `q_min` and 1 from `q_ea` on: atoms, plateaus and smooth pieces."""

    _overlaps: int = eqx.field(static=True)

    @property
    def q_min(self) -> Array:
        """The least overlap."""
        return self._ends[..., 0, 0]

    @property
    def q_ea(self) -> Array:
        """The greatest overlap, which is Edwards and Anderson's."""
        return self._ends[..., 0, 1]

    @property
    def pieces(self) -> Array:
        """A row (lower, upper) for each interval on which x rises. Under `jit`, NaN pads them."""
        return self._rows(self._nodes())

    @property
    def error(self) -> OrderParameterError:
        """The same functions, giving their absolute errors."""
        own = self._ends, self._state
        return OrderParameterError(*without_derivative(stop_gradient(own), own))

    def in_units(self, unit: Array) -> "OrderParameter":
        """The same shape, with every overlap multiplied by `unit`."""
        state = self._state
        steps, ends = (a._replace(norm=unit * a.norm) for a in (state.steps, state.pieces.ends))
        state = state._replace(steps=steps, pieces=state.pieces._replace(ends=ends))
        return OrderParameter(unit * self._ends, state, self._overlaps)

    def steps(self) -> StepOPF:
        """The finest free steps solved for, padded at q_min with steps of zero width."""
        steps = self._single().steps
        if is_concrete(self) and jnp.isnan(self.q_min):
            raise ValueError("This solve failed, so it has no order parameter.")
        return from_steps(steps, self._overlaps)


@stage(heavy=False)
def _ends(*rows: Observables) -> Array:
    return jnp.array([[row.q_min, row.q_ea] for row in rows])


def order_parameter(
    values: Observables, errors: Observables, shown: State, overlaps: int
) -> OrderParameter:
    """That of a solved state, whose steps are reported with this many `overlaps`."""
    return OrderParameter(_ends(values, stop_gradient(errors)), shown, overlaps)


@stage(heavy=False)
def of_steps(model: AbstractModel, steps: Steps, parts: Array) -> OrderParameter:
    """That which some steps stand for. Its errors are those of the interpolation alone."""
    extent, exact = jnp.stack([steps.u[0], steps.u_max]), jax.tree.map(jnp.zeros_like, steps)
    state = State.of(steps, parts, extent, exact)
    state = remapped(model, state) if model.remaps else state
    ends = state.pieces.ends
    q = ends.norm * (1 - jnp.stack([ends.u_max, ends.u[0]]))
    return OrderParameter(jnp.stack([q, 0 * q]), state, steps.m.size)
