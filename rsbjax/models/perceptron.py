"""The perceptron's storage problem: Györgyi's section VII."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr
from jax.scipy.stats import norm
from jax.tree_util import Partial
from jax.typing import ArrayLike

from rsbjax._checks import Check, enforce, real
from rsbjax._integrate import gauss_legendre
from rsbjax._jax import frozen, select
from rsbjax.functionals.abstract import AbstractFunctional
from rsbjax.models.abstract import AbstractModel, Observables, single_numbers
from rsbjax.models.potentials import AbstractPotential, Power, pieces
from rsbjax.models.synapses import AbstractMeasure, Spherical
from rsbjax.parisi.boundary import WALL, Boundary
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.room import Room
from rsbjax.parisi.steps import Steps
from rsbjax.parisi.term import ParisiTerm

# Closer than this to the self-overlap, q no longer fixes q-hat: discrete, and continuous.
_CLOSEST, _CLOSEST_PRIOR = 1e-7, 1e-11


def _cost(
    potential: AbstractPotential, kappa: Array, satisfiable: Array, allowed: Array, y: Array
) -> Array:
    wall = jnp.where(allowed[(y >= potential.points(kappa)).sum()], 0.0, WALL)
    return jnp.where(satisfiable, wall, potential(y, kappa))


class AbstractPerceptron(AbstractModel):
    """The synapses' entropic term, plus the load times a term in the potential."""

    kappa: eqx.AbstractVar[Array]
    potential: eqx.AbstractVar[AbstractPotential]

    if TYPE_CHECKING:

        @property
        def synapses(self) -> AbstractMeasure: ...

    @property
    @abstractmethod
    def load(self) -> Array:
        """The factor on the potential's term."""

    @abstractmethod
    def _ranges(self) -> list[Check]:
        """The conditions on the model's own numbers."""

    def __check_init__(self) -> None:
        if not isinstance(self.potential, AbstractPotential):
            raise ValueError(
                f"potential must be one such as Power(b) or Potential(fn), not {self.potential!r}."
            )
        if not isinstance(self.synapses, AbstractMeasure):
            raise ValueError(
                f"synapses must be such as Spherical() or Ising(), not {self.synapses!r}."
            )
        enforce(self._ranges() + self.potential.ranges(self.kappa))

    def checks(self) -> list[Check]:
        single_numbers(vars(self))
        return self._ranges() + self.potential.checks(self.kappa) + self.synapses.checks()

    def _boundary(self, satisfiable: Array) -> Boundary:
        allowed = self.potential.floor(self.kappa)[1]
        value = Partial(_cost, self.potential, self.kappa, satisfiable, allowed)
        return Boundary(value, self.potential.points(self.kappa), self.potential.smooth_bend)

    def observables(self, steps: Steps, objective: Array, response: Array) -> Observables:
        satisfiable, least = steps.satisfiable, self.potential.floor(self.kappa)[0]
        rigid = steps.above(self.T)
        thermal = (response - objective) / jnp.where(steps.pinned, 1.0, steps.T)
        # At T = 0 the two agree at a maximum, and the objective is the more accurate.
        energy = jnp.where(steps.pinned, objective, response)
        # A frozen state's response is its entropy.
        thermal, energy = select(
            rigid, (response, objective + self.T * response), (thermal, energy)
        )
        room = self.room()
        norm, soft = jnp.where(room.free, steps.norm, room.norm), jnp.where(rigid, 0.0, 1.0)
        return Observables(
            free_energy=jnp.where(satisfiable, self.load * least, objective),
            energy=jnp.where(satisfiable, least, energy / self.load),
            entropy=jnp.where(satisfiable, -objective, jnp.where(steps.pinned, -jnp.inf, thermal)),
            self_overlap=norm,
            q_min=norm * (1 - steps.u_max),
            q_ea=norm * (1 - soft * steps.u[0]),
            eta=jnp.where(satisfiable & ~rigid, jnp.inf, soft * norm * steps.eta),
        )


class Perceptron(AbstractPerceptron):
    """N synapses J storing alpha N random patterns S at temperature T; T = 0 is exact.

    The energy is the sum over patterns of `potential` at the stability y = J.S / sqrt(N), with
    margin `kappa`. The default, `Power(0)`, counts the patterns with y < kappa.
    """

    alpha: Array
    kappa: Array
    T: Array
    potential: AbstractPotential
    synapses: AbstractMeasure

    def __init__(
        self,
        alpha: ArrayLike,
        kappa: ArrayLike = 0.0,
        T: ArrayLike = 0.0,
        *,
        potential: AbstractPotential | None = None,
        synapses: AbstractMeasure | None = None,
    ) -> None:
        self.alpha, self.kappa, self.T = real("alpha", alpha), real("kappa", kappa), real("T", T)
        self.potential = Power(0) if potential is None else potential
        self.synapses = Spherical() if synapses is None else synapses

    @property
    def load(self) -> Array:
        return self.alpha

    def _ranges(self) -> list[Check]:
        alpha, T, finite = self.alpha, self.T, jnp.isfinite
        return [
            Check(finite(alpha) & (alpha > 0), "alpha must be positive and finite, not {}.", alpha),
            Check(finite(T) & (T >= 0), "T must be finite and not negative, not {}.", T),
        ]

    def describe(self) -> str:
        return (
            f"{self.synapses.describe()} perceptron: alpha = {float(self.alpha):.12g}, "
            f"kappa = {float(self.kappa):.12g}, T = {float(self.T):.12g}\n"
            f"V(y) = {self.potential.describe()}\n"
            "Free energy and entropy per synapse, energy per pattern"
        ) + f"; {self.synapses.volume()}" * self.synapses.independent

    @property
    def varies_norm(self) -> bool:
        return not self.synapses.unit_norm

    def room(self) -> Room:
        room = self.synapses.room()
        # With few steps at T = 0, every continuous synapse may sit on an end of the support.
        most = jnp.where(room.free & ~room.discrete & (self.T == 0), 0.999 * room.span[1], jnp.inf)
        closest = jnp.where(room.discrete, _CLOSEST, self.synapses.independent * _CLOSEST_PRIOR)
        return room._replace(shear=-0.5 * room.free, most=most, closest=closest, freezes=room.discrete)

    def guess(self, T: Array, low: Array) -> tuple[Array, Array]:
        # At T = 0, f has a minimum over a free self-overlap only if eta is large enough.
        eta, norm = super().guess(T, low)
        return jnp.where(self.room().free & (T == 0), 30.0, eta), norm

    def overload(self) -> Array:
        if self.synapses.independent:
            # There is no closed form, so the solver has to find that the entropy runs out.
            return jnp.where(self.potential.floor(self.kappa)[1].any(), -1.0, 1.0)
        return self.alpha * self.squared_distance() - 1

    def squared_distance(self) -> Array:
        """The mean of that from a unit Gaussian to an allowed y: 1 / alpha_c for RS on a sphere."""
        points, allowed = self.potential.points(self.kappa), self.potential.floor(self.kappa)[1]
        far = 1e3 + jnp.abs(points).max()
        lower, upper = jnp.append(-far, points), jnp.append(points, far)
        # The allowed stability that is nearest below and above each piece, and their watershed.
        order = jnp.arange(allowed.size)
        below = jnp.where(allowed & (order < order[:, None]), upper, -4 * far).max(1)
        above = jnp.where(allowed & (order > order[:, None]), lower, 4 * far).min(1)
        middle = jnp.clip((below + above) / 2, lower, upper)

        def moment(target: Array, a: Array, b: Array) -> Array:
            mass = jnp.where(a > 0, ndtr(-a) - ndtr(-b), ndtr(b) - ndtr(a))
            edges = (a - 2 * target) * norm.pdf(a) - (b - 2 * target) * norm.pdf(b)
            return (1 + target**2) * mass + edges

        distance = moment(below, lower, middle) + moment(above, middle, upper)
        return jnp.where(allowed, 0.0, distance).sum()

    def symmetric_at_capacity(self) -> Array:
        points, allowed = self.potential.points(self.kappa), self.potential.floor(self.kappa)[1]
        masses = jnp.diff(ndtr(points), prepend=0.0, append=1.0)
        capacity = 1 / self.squared_distance()
        # The replicon there; a gap between allowed intervals makes it minus infinity.
        replicon = 1 - capacity * jnp.where(allowed, 0.0, masses).sum()
        connected = (jnp.diff(allowed.astype(int), prepend=0) > 0).sum() == 1
        return connected & (replicon > -1e-12) & (not self.synapses.independent)

    def functional(self, satisfiable: Array, resolution: Resolution) -> AbstractFunctional:
        term = ParisiTerm(self._boundary(satisfiable), resolution)
        return self.synapses.storing(term, self.alpha, jnp.where(satisfiable, 1.0, self.T))

    def admits(self, satisfiable: Array) -> list[Check]:
        _, allowed, in_part = self.potential.floor(self.kappa)
        sentence = (
            "The satisfiable phase needs a potential that is least on whole intervals, "
            "with their ends among its breakpoints."
        )
        return [Check(~satisfiable | (allowed.any() & ~in_part), sentence)]

    def _mean_potential(self) -> Array:
        lower, upper = pieces(self.potential.points(self.kappa))
        y, weights = gauss_legendre(jnp.append(lower, upper[-1]), 64)
        return weights * norm.pdf(y) @ jax.vmap(lambda y: self.potential(y, self.kappa))(y)

    def magnitude(self, steps: Steps, terms: Array) -> Array:
        # At high T nearly all of the last summand is alpha <V>, which adds nothing but rounding.
        mean, last = frozen(self)._mean_potential(), jnp.abs(terms[-1])
        varying = jnp.minimum(jnp.abs(terms[-1] - self.alpha * mean) + last / 200, last)
        return super().magnitude(steps, terms) - jnp.where(
            jnp.abs(mean) < self.T, last - varying, 0.0
        )

    def scale(self, objective: Array, satisfiable: Array) -> Array:
        shifted = objective - jnp.where(satisfiable, 0.0, self.alpha * self._mean_potential())
        return jnp.maximum(1.0, jnp.minimum(jnp.abs(objective), jnp.abs(shifted)))
