"""A replica theory as it is declared: a prior, some channels, and terms in closed form."""

from collections.abc import Sequence
from functools import reduce

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import Check, must_be_finite, real, single_numbers
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.cavity import Cavity
from rsbjax.replica.channel import AbstractChannel, AbstractTermChannel, ClosedForm
from rsbjax.replica.coupling import Coupled
from rsbjax.replica.couplings import Couplings
from rsbjax.replica.covariance import Covariance
from rsbjax.replica.functional import AbstractFunctional
from rsbjax.replica.independent import AbstractIndependent
from rsbjax.replica.patterns import AbstractPatterns, Patterns, SmallField
from rsbjax.replica.prior import AbstractPrior, Conditions
from rsbjax.replica.rotational import Rotational, field_steps, spin_steps
from rsbjax.replica.sphere import Spherical

MAX_CHANNELS = 8


class Theory(eqx.Module):
    """Spins or synapses with a prior, on which disorder acts through one or more channels.

    Args:
        prior: `Spherical()`, `Ising()`, a `Discrete`, a `Prior` or a `Spectrum`.
        channels: One of `Patterns`, `Covariance` and `SmallField`, or a list of up to 8; or
            `Couplings` alone.
        energy: A further energy per site, such as a function of the model's scalars.
        entropy: A further entropy per site, which adds minus T times itself to f.
        shared: For `Spherical()`, the squared length of a part of the spins that is the same in
            every replica, such as that along a teacher. The prior and the channels are then those
            of the rest, scaled to length 1, and a solution shows the overlaps of the whole.
    """

    prior: AbstractPrior
    channels: tuple[AbstractChannel, ...]
    """With all the covariances as one, in front."""
    energy: Array | None
    entropy: Array | None
    shared: Array | None

    def __init__(
        self,
        prior: AbstractPrior,
        channels: AbstractChannel | Sequence[AbstractChannel],
        *,
        energy: ArrayLike | None = None,
        entropy: ArrayLike | None = None,
        shared: ArrayLike | None = None,
    ) -> None:
        if not isinstance(prior, AbstractPrior):
            raise ValueError(f"prior must be such as Spherical() or Ising(), not {prior!r}.")
        listed = list(channels) if isinstance(channels, Sequence) else [channels]
        gaussian = [channel for channel in listed if isinstance(channel, Covariance)]
        others: list = [channel for channel in listed if isinstance(channel, AbstractPatterns)]
        if len(listed) == 1 and isinstance(listed[0], Couplings):
            if not (prior.independent and prior.unit_norm):
                raise ValueError("Couplings need the prior Ising().")
            others = listed
        if not 1 <= len(listed) == len(gaussian) + len(others) <= MAX_CHANNELS:
            raise ValueError(
                f"channels must be 1 to {MAX_CHANNELS} of Patterns, Covariance and SmallField, "
                f"or Couplings alone, not {channels!r}."
            )
        self.prior = prior
        self.channels = (*([Covariance.sum(gaussian)] if gaussian else []), *others)
        self.energy = None if energy is None else real("energy", energy)
        self.entropy = None if entropy is None else real("entropy", entropy)
        self.shared = None if shared is None else real("shared", shared)
        if shared is not None and not isinstance(prior, Spherical):
            raise ValueError("shared needs the prior Spherical().")
        if any(a.anisotropy is not None for a in gaussian) and (others or not prior.independent):
            raise ValueError(
                "An anisotropy needs independent spins with no channel but Covariance."
            )
        takes_field = isinstance(prior, Spherical) or prior.independent and not others
        if not takes_field and any(channel.field is not None for channel in gaussian):
            raise ValueError(
                "A field needs the prior Spherical(), or independent spins with no channel but "
                "Covariance."
            )
        if not prior.unit_norm and any(isinstance(channel, SmallField) for channel in others):
            raise ValueError("SmallField needs the prior Spherical() or Ising().")

    @property
    def patterns(self) -> list[Patterns]:
        return [channel for channel in self.channels if isinstance(channel, Patterns)]

    @property
    def covariance(self) -> Covariance | None:
        """The only channel, if that is a covariance."""
        first, *others = self.channels
        return first if isinstance(first, Covariance) and not others else None

    @property
    def couplings(self) -> Couplings | None:
        """The only channel, if that is one."""
        return self.channels[0] if isinstance(self.channels[0], Couplings) else None

    def with_field(self, field: Array) -> "Theory":
        """The same with a further field on the spins, for one that has a field."""
        return eqx.tree_at(lambda a: a.channels[0].field, self, replace_fn=lambda h: h + field)

    @property
    def remaps(self) -> bool:
        return self.shared is not None or self.couplings is not None

    def overlaps(self, steps: Steps, inverse: bool = False) -> Steps:
        """As `AbstractModel.overlaps`, or the `inverse` of that."""
        if self.couplings:
            return (field_steps if inverse else spin_steps)(self.couplings.transform, steps)
        if self.shared is None:
            return steps
        rest = 1 / (1 - self.shared) if inverse else 1 - self.shared
        return steps.reshaped(
            jnp.minimum(rest * steps.u[:-1], 1.0), steps.m, steps.count, rest * steps.eta
        )

    @property
    def spins(self) -> tuple[AbstractIndependent, Covariance] | None:
        """The two sides, if they are independent spins in a Gaussian energy."""
        prior, covariance = self.prior, self.covariance
        return (
            (prior, covariance) if isinstance(prior, AbstractIndependent) and covariance else None
        )

    @property
    def constraints_only(self) -> bool:
        """Whether all its energy is that of patterns, so that it has a satisfiable phase."""
        return self.energy is None and len(self.patterns) == len(self.channels)

    def closed_form(self) -> Array:
        """The further energy and entropy."""
        given = (self.energy, self.entropy, self.shared)
        energy, entropy, shared = (jnp.zeros(()) if a is None else a for a in given)
        return jnp.stack([energy, entropy + jnp.log1p(-shared) / 2])

    def functional(
        self, T: Array, satisfiable: Array, resolution: Resolution
    ) -> AbstractFunctional:
        """Its free energy, or if `satisfiable` minus its entropy."""
        declared = any(a is not None for a in (self.energy, self.entropy, self.shared))
        closed = (ClosedForm(self.closed_form()),) * declared
        ones = (jnp.ones(()),) * declared
        if self.spins:
            site, covariance = self.spins
            return Cavity(site, closed, ones, covariance.term(site, satisfiable, resolution)[1])
        if couplings := self.couplings:
            assert isinstance(self.prior, AbstractIndependent)
            return Rotational(
                self.prior, closed, ones, couplings.transform, couplings.field, resolution
            )
        sides = (side for side in self.channels if isinstance(side, AbstractTermChannel))
        own = (side.term(self.prior, satisfiable, resolution) for side in sides)
        loads, terms = zip(*own, strict=True)
        scale_free = jnp.array([self.constraints_only, *(a.scale_free() for a in self.patterns)])
        conditions = Conditions(jnp.where(satisfiable, 1.0, T), scale_free.all(), resolution)
        seen = [
            i for i, channel in enumerate(self.channels) if isinstance(channel, AbstractPatterns)
        ]
        observed = [*seen, *[0] * isinstance(self.prior, Spherical)]
        first = observed[0] + declared if observed else None
        return Coupled(self.prior, conditions, closed + terms, ones + loads, first)

    def checks(self, T: Array) -> list[Check]:
        """The conditions on its parameters at this temperature."""
        single_numbers({"energy": self.energy, "entropy": self.entropy})
        checks = [check for side in self.channels for check in side.checks()] + self.prior.checks()
        checks.append(must_be_finite("The energy and the entropy", self.closed_form()))
        if any(isinstance(channel, SmallField) for channel in self.channels):
            checks.append(Check(T > 0, "SmallField needs T > 0."))
        return checks + (self.spins[0].confines(self.spins[1].c, T) if self.spins else [])

    def fingerprint(self) -> Array:
        """Some numbers that tell it from another."""
        channels = (channel.fingerprint() for channel in self.channels)
        return jnp.concatenate([self.prior.fingerprint(), *channels, self.closed_form()])

    def unit(self) -> Array | None:
        """An energy that scales with it; None if that is 1 for all of its kind."""
        units = [channel.unit(self.prior) for channel in self.channels]
        if all(unit is None for unit in units):
            return None
        return reduce(jnp.maximum, (jnp.ones(()) if unit is None else unit for unit in units))

    def over(self, unit: Array) -> "Theory":
        """The same with its energies divided by `unit`."""
        energy = None if self.energy is None else self.energy / unit
        channels = [channel.over(unit) for channel in self.channels]
        return Theory(self.prior, channels, energy=energy, entropy=self.entropy, shared=self.shared)

    def overload(self) -> Array:
        """As `AbstractModel.overload`."""
        if not self.constraints_only:
            return jnp.ones(())
        if isinstance(self.prior, Spherical):
            return sum((a.at_capacity()[0] for a in self.patterns), -jnp.ones(()))
        # There is no closed form, so the solver has to find that the entropy runs out.
        return jnp.where(self.can_be_stored(), -1.0, 1.0)

    def can_be_stored(self) -> Array:
        """Whether it has only patterns, and every potential is least on some interval."""
        allowed = (patterns.allowed().pieces.any() for patterns in self.patterns)
        return jnp.array([self.constraints_only, *allowed]).all()
