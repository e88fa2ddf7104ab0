"""A model is a declared theory. All that the solver asks of it is derived here."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from rsbjax._core.checks import Check, must_not_be_negative, real, single_numbers
from rsbjax._core.control import Form, select, stop_gradient
from rsbjax._core.roots import least
from rsbjax._core.snapshots import AbstractHolder, is_users, lifted, snapshot, with_snapshots
from rsbjax.order.domain import SelfOverlapDomain
from rsbjax.order.scalars import MAGNETISATION, Branch
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel, Observables, check_names
from rsbjax.replica.cavity import iterated
from rsbjax.replica.functional import AbstractFunctional
from rsbjax.replica.rotational import lost_entropy, rough_state
from rsbjax.replica.sphere import Spherical
from rsbjax.replica.theory import Theory
from rsbjax.replica.with_scalars import WithScalars

# Closer than this to the self-overlap, q no longer fixes q-hat: discrete, and continuous.
_CLOSEST, _CLOSEST_PRIOR = 1e-7, 1e-11
# What counts as a low T for spins, in units of their field; and as a polarised state, in 1 - q.
_COLD, _POLARISED = 0.05, 0.15


class _OwnTheory(eqx.Module):
    """The snapshot of a user's `theory`, and the form and shapes of the model that it fits."""

    function: Callable[["Model", Array], Theory]
    kind: tuple = eqx.field(static=True)


def _theory_of(model: "Model", coordinates: Array) -> Theory:
    return lifted(with_snapshots(model._declared(coordinates)))


class Model(AbstractModel, AbstractHolder):
    """A replica theory of your own. A subclass has a field `T`, and a method `theory`.

    It is an `equinox.Module`, whose floating-point fields are its parameters. It may list `scalars`
    over which f is a minimum, and derive `outputs` from a solution.
    """

    _own: _OwnTheory | None = eqx.field(default=None, init=False, repr=False)

    @abstractmethod
    def theory(self, *args: Any, **scalars: Any) -> Theory:
        """The prior and the channels, given each of the `scalars` by name. None may depend on T."""

    def __check_init__(self) -> None:
        vars(self).setdefault("_own", None)  # Equinox takes no default from the class.
        if not hasattr(self, "T"):
            raise ValueError(f"{type(self).__name__} needs a field T, its temperature.")
        for name in vars(self).keys() & set(dir(Model)) - {"_own"}:
            raise ValueError(
                f"A model has a member {name!r} already: give that field another name."
            )
        check_names(self.ranges().names)

    def _with_snapshots(self) -> Self:
        # A whole number would be no parameter, and T = 0 is easily written so.
        T = {"T": real("T", self.T)} if isinstance(vars(self).get("T"), int) else {}
        model = self._with(**with_snapshots(vars(self) | T | {"_own": None}))
        if not is_users(self):
            return model
        # `equinox.tree_at` may have changed more than arrays since the last snapshot.
        form, arrays = Form.split(lifted(model))
        kind = form, tuple(a.shape for a in arrays)
        if self._own is not None and self._own.kind == kind:
            return model._with(_own=self._own)
        function = snapshot("theory", _theory_of, model, self.ranges().at())
        return model._with(_own=_OwnTheory(function, kind))

    def _declared(self, coordinates: Any = None) -> Theory:
        """The theory at these coordinates of the scalars, or at typical ones."""
        coordinates = jnp.asarray(self.ranges().at() if coordinates is None else coordinates)
        if (own := vars(self).get("_own")) is not None:
            return own.function(self._with(_own=None), coordinates)
        theory = self.theory(**self.ranges().values(coordinates))
        if not isinstance(theory, Theory):
            raise ValueError(f"theory must return a replica.Theory, not {theory!r}.")
        return theory

    def fingerprint(self) -> Array:
        """Some numbers that tell its theory from another."""
        places = (self.ranges().at(share) for share in (0.618, 0.29)[: 1 + bool(self.scalars)])
        return jnp.concatenate([self._declared(place).fingerprint() for place in places])

    def checks(self) -> list[Check]:
        single_numbers({"T": self.T})
        T, theory = jnp.asarray(self.T), self._declared()
        checks = [must_not_be_negative("T", T), *theory.checks(T)]
        if is_users(self):
            same = jnp.array_equal(self.fingerprint(), self._with(T=T + 1).fingerprint(), True)
            sentence = "A theory must not depend on T: declare an energy and an entropy instead."
            checks.append(Check(same, sentence))
        if self.scalars:
            own = theory.prior.domain()
            other = self._declared(self.ranges().at(0.29)).prior.domain()
            sentence = "A scalar must not change a self-overlap that the prior fixes."
            checks.append(Check(own.free | (own.norm == other.norm), sentence))
        return checks

    def describe(self) -> str:
        """The parameters and conventions, for the head of a printed solution."""
        leaves = jax.tree.leaves_with_path(eqx.filter(self, eqx.is_inexact_array))
        named = {jax.tree_util.keystr(path, simple=True, separator="."): a for path, a in leaves}
        numbers = ", ".join(f"{name} = {float(a):.12g}" for name, a in named.items() if not a.ndim)
        prior = self._declared().prior
        return (
            f"{type(self).__name__}: {numbers}\nPrior: {prior.describe()}\n"
            f"Free energy, energy and entropy per site; {prior.volume()}"
        )

    def diagnosis(self) -> str:
        return "".join(channel.diagnosis() for channel in self._declared().channels)

    def _functional_at(
        self, satisfiable: Array, resolution: Resolution, coordinates: Any = None
    ) -> AbstractFunctional:
        if coordinates is None or not self.magnetised:
            return self._declared(coordinates).functional(self.T, satisfiable, resolution)
        theory = self._declared(coordinates[:-1]).with_field(coordinates[-1])
        return theory.functional(self.T, satisfiable, resolution)

    def functional(self, satisfiable: Array, resolution: Resolution) -> AbstractFunctional:
        if not self.names:
            return self._functional_at(satisfiable, resolution)
        return WithScalars(
            Partial(Model._functional_at, self, satisfiable, resolution), self.magnetised
        )

    def reduced(self) -> tuple[AbstractModel, Array]:
        unit = self._declared().unit()
        return super().reduced() if unit is None else (_Reduced(own=self, unit=unit), unit)

    @property
    def frees_norm(self) -> bool:
        return not self._declared().prior.unit_norm

    @property
    def concave(self) -> bool:
        return self._declared().covariance is not None

    @property
    def varies_norm(self) -> bool:
        theory = self._declared()
        return self.frees_norm or bool(theory.spins or theory.couplings)

    @property
    def remaps(self) -> bool:
        return self._declared().remaps

    def overlaps(self, steps: Steps) -> Steps:
        return self._declared(steps.scalars).overlaps(steps)

    def own_steps(self, steps: Steps) -> Steps:
        return self._declared(steps.scalars).overlaps(steps, inverse=True)

    def shown_domain(self) -> SelfOverlapDomain:
        theory = self._declared()
        return theory.prior.domain() if theory.couplings else self.domain()

    def domain(self) -> SelfOverlapDomain:
        theory = self._declared()
        domain, independent = theory.prior.domain(), theory.prior.independent
        if theory.couplings:
            # The self-overlap is the whole variance of the field, whose minimum is followed.
            norm, yes = theory.couplings.transform.unit() ** 2, jnp.array(True)
            return domain._replace(norm=norm, free=yes, varied=yes, span=jnp.full(2, norm))
        if theory.spins:
            # At low T, eta is the self-overlap's multiplier: f is flat in it unless that varies.
            slope, bend = (theory.spins[1].c.derivative(domain.norm, order) for order in (1, 2))
            cold = (self.T / jnp.sqrt(domain.norm * slope) < _COLD) & (bend > 0)
            return domain._replace(varied=domain.free | cold)
        # With few steps at T = 0, every continuous synapse may sit on an end of the support.
        bounded = independent & ~domain.discrete & (self.T == 0)
        return domain._replace(
            shear=-0.5 * domain.free,
            most=jnp.where(bounded, 0.999 * domain.span[1], domain.most),
            closest=jnp.where(domain.discrete, _CLOSEST, independent * _CLOSEST_PRIOR),
            freezes=domain.discrete,
        )

    def guess(self, T: Array, low: Array, branch: Branch) -> tuple[Array, Array]:
        theory = self._declared(branch.scalars)
        if theory.spins:
            (site, covariance), domain = theory.spins, theory.prior.domain()
            given = domain._replace(norm=branch.norm, span=jnp.full(2, branch.norm))
            domain = select(domain.free & jnp.isfinite(branch.norm), given, domain)
            return iterated(site, covariance.term(site, low, Resolution())[1], domain, T, low)
        if couplings := theory.couplings:
            return rough_state(theory.prior, couplings.transform, couplings.field, T, low)  # type: ignore[arg-type]
        # At T = 0, f has a minimum over a free self-overlap only if eta is large enough.
        eta, norm = super().guess(T, low, branch)
        return jnp.where(self.domain().free & (T == 0), 30.0, eta), norm

    def restraint(self, steps: Steps) -> Array:
        theory, norm = self._declared(steps.scalars), steps.norm
        if theory.spins:
            field, delta = theory.spins[1].h, steps.delta[-1]
            slope, bend = (theory.spins[1].c.derivative(norm, order) for order in (1, 2))
        elif theory.couplings:
            field, delta = theory.couplings.field, self.overlaps(steps).delta[-1] / norm
            slope, bend = norm, jnp.ones(())
        else:
            return super().restraint(steps)
        # In a strong field Delta goes as exp(-h^2 / 2 c'), which makes f concave in Q.
        power = jnp.minimum(field**2 / (2 * slope), -jnp.log(steps.u_max + 1e-14))
        power *= norm * bend / slope
        stiffness = norm**2 * bend * (delta * power**2 + 1e-7 / jnp.sqrt(norm * slope))
        return jnp.where((power > 1) & (steps.u_max < _POLARISED), stiffness, 0.0)

    @property
    def _capacity_known(self) -> bool:
        """Whether the RS capacity is a closed form of up to two scalars."""
        theory = self._declared()
        return (
            theory.constraints_only
            and isinstance(theory.prior, Spherical)
            and len(self.scalars) < 3
        )

    def roomiest(self) -> Array:
        """The coordinates of the scalars at which the RS capacity is greatest."""
        if not (self.scalars and self._capacity_known):
            return jnp.asarray(self.ranges().at())
        fixed, (low, high) = stop_gradient(self), self.ranges().bounds
        inside = np.stack([low + 1e-9, high - 1e-9])
        return least(lambda coordinates: fixed._declared(coordinates).overload(), inside)

    def overload(self) -> Array:
        theory = self._declared(self.roomiest())
        if self.scalars and not self._capacity_known:
            return jnp.where(theory.can_be_stored(), -1.0, 1.0)
        return theory.overload()

    def symmetric_at_capacity(self) -> Array:
        theory = self._declared(self.roomiest())
        if not theory.constraints_only or theory.prior.independent:
            return super().symmetric_at_capacity()
        share, instability = sum(jnp.stack(a.at_capacity()) for a in theory.patterns)  # type: ignore[misc]
        convex = jnp.stack([a.allowed().connected() for a in theory.patterns]).all()
        # Without a margin it is marginal, and the scalars are known to half the digits.
        return convex & (instability < share * (1 + (1e-6 if self.scalars else 1e-12)))

    def consistent(self, state: Observables, scalars: dict[str, Array]) -> Array:
        """Whether a state that is stationary at these `scalars` is one of the model."""
        return jnp.array(True)

    def admits(self, satisfiable: Array) -> list[Check]:
        return [patterns.admits(satisfiable) for patterns in self._declared().patterns]

    def magnitude(self, steps: Steps, terms: Array) -> Array:
        theory, whole = stop_gradient(self)._declared(), super().magnitude(steps, terms)
        if theory.covariance or theory.couplings:
            # At small overlaps nearly all of f is the paramagnet's, which adds only rounding.
            return whole * jnp.minimum(1.0, 1 / 200 + 2 * (1 - steps.u[0]))
        if not theory.patterns or theory.patterns[-1] is not theory.channels[-1]:
            return whole
        # At high T nearly all of the last summand is alpha <V>, which adds only rounding.
        patterns, last = theory.patterns[-1], jnp.abs(terms[-1])
        mean = patterns.mean_potential()
        varying = jnp.minimum(jnp.abs(terms[-1] - patterns.load * mean) + last / 200, last)
        return whole - jnp.where(jnp.abs(mean) < self.T, last - varying, 0.0)

    def scale(self, objective: Array, satisfiable: Array) -> Array:
        offset = sum(a.load * a.mean_potential() for a in self._declared().patterns)
        shifted = objective - jnp.where(satisfiable, 0.0, offset)
        return jnp.maximum(1.0, jnp.minimum(jnp.abs(objective), jnp.abs(shifted)))

    @property
    def _parts_per_site(self) -> Array | float:
        """The energy is reported for each of these."""
        return 1.0

    def observables(self, steps: Steps, objective: Array, response: Array) -> Observables:
        (response, by_field), scalars = response, self.ranges().values(steps.scalars)
        theory, domain = self._declared(steps.scalars), self.domain()
        satisfiable, cold, frozen = steps.satisfiable, steps.zero_temperature, steps.above(self.T)
        norm, soft = jnp.where(domain.free, steps.norm, domain.norm), jnp.where(frozen, 0.0, 1.0)
        entropy = (response - objective) / jnp.where(cold, 1.0, steps.T)
        # At T = 0 the two agree at a maximum, and the objective is the more accurate.
        energy = jnp.where(cold, objective, response)
        # A frozen state's response is its entropy.
        entropy, energy = select(
            frozen, (response, objective + self.T * response), (entropy, energy)
        )
        residual = jnp.full((), -jnp.inf)
        if theory.spins:
            # At T = 0 the response of discrete spins is the mean logarithm of their multiplicity.
            lost = theory.spins[1].c.derivative(norm, 2) * (steps.norm * steps.eta) ** 2 / 4
            residual = jnp.where(
                domain.discrete, response - lost + theory.closed_form()[1], residual
            )
        if theory.couplings:
            lost = lost_entropy(theory.couplings.transform, steps)
            residual = response - lost + theory.closed_form()[1]
        floor = sum(patterns.load * patterns.least()[0] for patterns in theory.patterns)
        state = Observables(
            free_energy=jnp.where(satisfiable, floor, objective),
            energy=jnp.where(satisfiable, floor, energy) / self._parts_per_site,
            entropy=jnp.where(satisfiable, -objective, jnp.where(cold, residual, entropy)),
            self_overlap=norm,
            q_min=norm * (1 - steps.u_max),
            q_ea=norm * (1 - soft * steps.u[0]),
            eta=jnp.where(satisfiable & ~frozen, jnp.inf, soft * norm * steps.eta),
            break_point=jnp.where(frozen, self.T / (steps.T + cold), steps.T * steps.m[0]),
            scalars=scalars | ({MAGNETISATION: -by_field} if self.magnetised else {}),
        )
        mark = jnp.where(self.consistent(state, scalars), 0.0, jnp.nan)
        return state._replace(free_energy=state.free_energy + mark)


class _Reduced(Model):
    """Another, with its energies and its T divided by a unit."""

    own: Model
    unit: Array

    @property
    def T(self) -> Array:
        return self.own.T / self.unit

    @property
    def scalars(self) -> Any:  # type: ignore[override]
        return self.own.scalars

    @property
    def _parts_per_site(self) -> Array | float:
        return self.own._parts_per_site

    @property
    def magnetised(self) -> bool:
        return self.own.magnetised

    @property
    def may_be_critical(self) -> bool:
        return self.own.may_be_critical

    def consistent(self, state: Observables, scalars: dict[str, Array]) -> Array:
        return self.own.consistent(state.times(self.unit), scalars)

    def theory(self, **scalars: Array) -> Theory:
        return self.own._declared(self.ranges().coordinates(scalars)).over(self.unit)


class Declared(Model):
    """A spin glass whose theory is data, so that all of one form share their compiled programs."""

    declared: Theory
    T: Array

    @property
    def magnetised(self) -> bool:
        return True

    def theory(self) -> Theory:
        return self.declared
