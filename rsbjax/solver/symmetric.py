"""A short cut for states on the sphere that are plainly replica symmetric.

Below the overlap F is concave, so a positive replicon there makes G negative. Above it, G is
concave if the replicon stays positive all the way to q = 1. That is sufficient and not necessary:
what it does not confirm, with a margin, is left to the ladder.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax._core.interpolate import broken_line
from rsbjax.ansatz.abstract import regime
from rsbjax.order import moves
from rsbjax.order.steps import Steps
from rsbjax.pde.boundary import Boundary
from rsbjax.pde.cumulants import top_field
from rsbjax.pde.direct import Field, Rule, field
from rsbjax.replica.abstract import NUMBERS, AbstractModel, Observables
from rsbjax.replica.functional import Forces
from rsbjax.replica.sphere import entropic
from rsbjax.solver.codes import Outcome
from rsbjax.solver.estimate import conclude
from rsbjax.solver.examine import Maximum
from rsbjax.solver.extrapolation import Limit
from rsbjax.solver.objective import Evaluation
from rsbjax.solver.solve import admitted

_ROUGH, _USUAL, _FINER = Rule(28, 8, 14.0), Rule(64, 18, 26.0), Rule(80, 23, 30.0)
# The probes' values of logit(1 - q).
_PROBES = -np.cumsum(
    [-3, 1, 0.8, 0.7, 0.6, 0.6, 0.6, 0.6, 0.6, 0.7, 0.7, 0.8, 0.9, 1, 1.2, 1.4, 1.8]
)
# The least u and T for which they come close enough to q = 1.
_CLOSEST, _COLDEST = 3e-3, 1e-3
# The least replicon: more than it can dip between probes, and in a convex problem than its error.
_MARGIN, _CONVEX_MARGIN = 0.03, 1e-5
_ROUNDS, _SETTLED = 8, 1e-6


class Symmetric(NamedTuple):
    """The replica-symmetric state; it means nothing unless it is `confirmed`."""

    confirmed: Array
    values: Observables
    errors: Observables
    replicon: Array
    steps: Steps


def applies(model: AbstractModel) -> bool:
    """Whether `confirm` can be called for models of this form."""
    return eqx.filter_eval_shape(model.plain_term, np.array(False)) is not None


def worth_trying(model: AbstractModel) -> Array:
    """Whether the model is valid, and its overlap is held neither at 1 nor, by symmetry, at 0."""
    problem, y = _posed(model), jnp.linspace(0.01, 9, 64)
    even = (problem.boundary(y) == problem.boundary(-y)).all()
    return admitted(model)[0] & (problem.T > 0) & ~even


class _Problem(NamedTuple):
    model: AbstractModel
    T: Array
    satisfiable: Array
    boundary: Boundary
    load: Array

    def steps(self, point: Array) -> Steps:
        eta = jax.nn.sigmoid(point[0]) / self.T
        return moves.replica_symmetric(1, eta, self.T, self.satisfiable, jnp.ones(()))

    def field(self, logit: Array, rule: Rule) -> Field:
        return field(self.boundary, jax.nn.sigmoid(logit), self.T, rule)

    def squared(self, at: Field, weights: Array, values: Array) -> Array:
        """The mean square of m or chi, in the unit in which the sphere's part of F' is 1."""
        return self.load * weights @ (values * at.u / self.T) ** 2

    def examine(self, point: Array, rule: Rule) -> tuple[Maximum, Field]:
        top = self.field(point[0], rule)

        def objective(variables: Array) -> tuple[Array, Array]:
            steps = self.steps(variables)
            f = top_field(top.cumulants, variables[1], steps.eta, self.T)
            terms = jnp.append(entropic(steps), self.load * top.weights(steps.u[0]) @ f)
            return terms.sum(), terms

        def first_order(logit: Array) -> tuple[Array, tuple]:
            both, gradient = jax.value_and_grad(objective, has_aux=True)(jnp.append(logit, 1.0))
            return gradient, both

        gradient, change, (value, terms) = jax.jvp(
            first_order, (point,), (np.ones(1),), has_aux=True
        )
        replicon = 1 - self.squared(top, top.weights(top.u), top.cumulants.curvature)
        forces = Forces.blank(jnp.zeros(1))._replace(replicon=replicon[None])
        numbers = (
            value,
            jnp.append(gradient[1], 0.0),
            self.model.magnitude(self.steps(point), terms),
        )
        along = jnp.eye(1), -change[:1], gradient[:1], jnp.ones(1)
        settled = jnp.abs(gradient[0]) < -_SETTLED * change[0]
        return Maximum(
            point,
            point,
            *numbers,
            forces,
            jnp.append(change[1], 0.0)[:, None],
            *along,
            settled,
            jnp.array(False),
        ), top


def _posed(model: AbstractModel) -> _Problem:
    T, satisfiable = regime(model)
    term = model.plain_term(satisfiable)
    assert term is not None
    return _Problem(model, T, satisfiable, *term)


def _start(problem: _Problem, probes: Field) -> tuple[Array, Array]:
    """Where the RS equation changes sign among the probes, and whether it does so just once."""

    def imbalance(at: Field) -> Array:
        return jnp.log((1 - at.u) / problem.squared(at, at.weights(at.u), at.cumulants.slope))

    ratios = jax.vmap(imbalance)(probes)
    cell = jnp.clip((ratios <= 0).sum() - 1, 0, _PROBES.size - 2) + np.arange(2)
    start = broken_line(jnp.zeros(1), ratios[cell], jnp.asarray(_PROBES)[cell])
    single = (jnp.diff((ratios > 0).astype(int)) >= 0).all() & (ratios[-1] > 0)
    # Below the lowest probe the ratio goes as q.
    return start + jnp.maximum(ratios[0], 0.0), single


def _maximum(problem: _Problem, start: Array) -> tuple[Maximum, Field]:
    examine = jax.jit(lambda point: problem.examine(point, _USUAL))

    def newton(state: tuple) -> tuple:
        best, top = examine(state[1])
        return state[0] + 1, best.point + best.newton(), best, top

    def going(state: tuple) -> Array:
        return (state[0] < _ROUNDS) & ~state[2].converged

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(examine, start))
    first: tuple = 0, start, *blank
    return lax.while_loop(going, newton, first)[2:]


def confirm(model: AbstractModel, tol: Array) -> Symmetric:
    """Solve a model to which this `applies`, and which is `worth_trying`."""
    _, T, satisfiable, *_ = problem = _posed(model)
    probes = jax.vmap(lambda logit: problem.field(logit, _ROUGH))(_PROBES)
    start, single = _start(problem, probes)
    best, top = _maximum(problem, start)

    def replicon(at: Field) -> Array:
        return 1 - problem.squared(at, top.carried(at, T), at.cumulants.curvature)

    above = jnp.where(probes.u < 0.8 * top.u, jax.vmap(replicon)(probes), 1.0)
    fine = problem.examine(best.point, _FINER)[0]
    plain = single & (jnp.append(above, fine.replicon) > _MARGIN).all()
    plain &= (top.u > _CLOSEST) & (T > _COLDEST)
    plain |= satisfiable & model.symmetric_at_capacity() & (fine.replicon[0] > _CONVEX_MARGIN)

    # The two rules may agree on one number by chance, so each is given the doubt of all three.
    numbers = [jnp.append(a.slopes, jnp.stack([a.value, a.response[0]])) for a in (best, fine)]
    doubt = jnp.abs(numbers[0] - numbers[1]).max()
    best = best._replace(
        value=fine.value + doubt, response=fine.response + doubt, slopes=fine.slopes + doubt
    )
    finer = Evaluation(fine.value, fine.magnitude, fine.response, fine.slopes, fine.forces)
    zero, zeros = jnp.zeros(()), jnp.zeros(len(NUMBERS))
    values, errors, *_, outcome = conclude(
        *(model, lambda shift: problem.steps(best.point + shift), best, finer),
        *(Limit(zero, zero, zeros, zeros, jnp.array(False)), tol),
    )
    confirmed = plain & (outcome == Outcome.CONVERGED) & (errors.q_ea < tol)
    return Symmetric(
        confirmed, values, errors, fine.replicon[0], problem.steps(best.point + fine.newton())
    )
