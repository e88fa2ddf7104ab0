"""The measure on the vector of synapses or spins, and the sphere as its simplest case."""

from abc import abstractmethod

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax._checks import Check
from rsbjax.functionals.abstract import AbstractFunctional
from rsbjax.functionals.sphere import OnSphere
from rsbjax.parisi.covariance import Covariance, CovarianceTerm
from rsbjax.parisi.room import Room
from rsbjax.parisi.term import ParisiTerm


class AbstractMeasure(eqx.Module):
    """It supplies the entropic part of a free energy."""

    unit_norm: eqx.AbstractClassVar[bool]
    """Whether every measure of this class has a self-overlap of 1."""
    independent: eqx.AbstractClassVar[bool]

    @abstractmethod
    def storing(self, term: ParisiTerm, load: Array, T: Array) -> AbstractFunctional:
        """The functional of synapses that feel `load` times a term."""

    @abstractmethod
    def coupled(self, covariance: Covariance) -> AbstractFunctional:
        """That of spins in a Gaussian energy."""

    @abstractmethod
    def room(self) -> Room:
        """What it leaves open."""

    def checks(self) -> list[Check]:
        """The conditions on its parameters."""
        return []

    def confines(self, covariance: Covariance, T: Array) -> list[Check]:
        """The conditions under which spins in that energy have a free energy."""
        return []

    @abstractmethod
    def describe(self) -> str:
        """A name, with its parameters."""

    @abstractmethod
    def volume(self) -> str:
        """How the entropy is normalised."""


class Spherical(AbstractMeasure):
    """Uniform on the sphere |J|^2 = N, whose volume counts as 1."""

    unit_norm, independent = True, False

    def storing(self, term: ParisiTerm, load: Array, T: Array) -> AbstractFunctional:
        return OnSphere(term, load)

    def coupled(self, covariance: Covariance) -> AbstractFunctional:
        return OnSphere(CovarianceTerm(covariance), jnp.ones(()))

    def room(self) -> Room:
        return Room.fixed()

    def describe(self) -> str:
        return "Spherical"

    def volume(self) -> str:
        return "the sphere has volume 1"
