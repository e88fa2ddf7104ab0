"""The perceptron's storage problem: Györgyi's section VII."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import (
    Check,
    enforce,
    must_be_positive,
    must_not_be_negative,
    real,
    single_numbers,
)
from rsbjax._core.snapshots import is_users
from rsbjax.models.labels import RandomLabels, Teacher
from rsbjax.models.potentials import Power
from rsbjax.models.spectrum import Spectrum
from rsbjax.pde.boundary import Boundary
from rsbjax.pde.initial import Points
from rsbjax.replica.abstract import Observables
from rsbjax.replica.allowed import Allowed
from rsbjax.replica.model import Model
from rsbjax.replica.overlap_functions import Combination, Identity
from rsbjax.replica.patterns import Patterns
from rsbjax.replica.potential import AbstractPotential, check_potential
from rsbjax.replica.prior import AbstractMeasure
from rsbjax.replica.sphere import Spherical
from rsbjax.replica.theory import Theory

# The greatest bias.
_BIAS = 8.0


class AbstractPerceptron(Model):
    """Synapses and a load of patterns. Its energy is reported per pattern."""

    kappa: eqx.AbstractVar[Array]
    potential: eqx.AbstractVar[AbstractPotential]

    @abstractmethod
    def _conditions(self) -> list[Check]:
        """Those on the model's own numbers."""

    def __check_init__(self) -> None:
        check_potential(self.potential)
        enforce(self._conditions() + self.potential.ranges(self.kappa))

    def checks(self) -> list[Check]:
        single_numbers(vars(self))
        return self._conditions() + super().checks()


class AbstractFiniteLoad(AbstractPerceptron):
    """One with alpha patterns per synapse, at a finite temperature."""

    alpha: eqx.AbstractVar[Array]

    @property
    def _parts_per_site(self) -> Array:
        return self.alpha

    def _conditions(self) -> list[Check]:
        return [must_be_positive("alpha", self.alpha), must_not_be_negative("T", self.T)]


class Perceptron(AbstractFiniteLoad):
    """N synapses J storing alpha N random patterns S at temperature T.

    The energy is the sum over patterns of the potential V at the stability y = J.S / sqrt(N).

    Args:
        alpha: The load, in patterns per synapse.
        kappa: The margin.
        T: The temperature; T = 0 is exact.
        potential: V. The default, `Power(0)`, counts the patterns with y < kappa.
        synapses: `Spherical()`, which is the default, `Ising()`, a `Discrete` or a `Prior`.
        spectrum: That of correlated patterns, for spherical synapses only.
        labels: `RandomLabels()`, which is the default, or a `Teacher`, whose student has spherical
            synapses. The stability is the label times the student's field.
        bias: Whether a bias is learned too, which is added to that field. It needs random labels.
    """

    alpha: Array
    kappa: Array
    T: Array
    potential: AbstractPotential
    synapses: AbstractMeasure
    spectrum: Spectrum | None
    labels: RandomLabels | Teacher | None
    bias: bool = eqx.field(static=True)

    def __init__(
        self,
        alpha: ArrayLike,
        kappa: ArrayLike = 0.0,
        T: ArrayLike = 0.0,
        *,
        potential: AbstractPotential | None = None,
        synapses: AbstractMeasure | None = None,
        spectrum: Spectrum | None = None,
        labels: RandomLabels | Teacher | None = None,
        bias: bool = False,
    ) -> None:
        self.alpha, self.kappa, self.T = real("alpha", alpha), real("kappa", kappa), real("T", T)
        self.potential = Power(0) if potential is None else potential
        self.synapses = Spherical() if synapses is None else synapses
        if not isinstance(self.synapses, AbstractMeasure):
            raise ValueError(f"synapses must be such as Spherical() or Ising(), not {synapses!r}.")
        if spectrum is not None and not isinstance(spectrum, Spectrum):
            raise ValueError(f"spectrum must be a Spectrum, not {type(spectrum).__name__}.")
        if spectrum is not None and not isinstance(self.synapses, Spherical):
            raise ValueError(
                "A spectrum needs Spherical synapses: for others the eigenvectors matter too."
            )
        self.spectrum, self.bias = spectrum, bias
        if labels is not None and not isinstance(labels, RandomLabels | Teacher):
            raise ValueError(f"labels must be a Teacher or RandomLabels, not {labels!r}.")
        if not isinstance(bias, bool):
            raise ValueError(f"bias says whether one is learned: give True or False, not {bias!r}.")
        if isinstance(labels, Teacher) and (bias or not self._on_sphere):
            raise ValueError("A Teacher needs Spherical synapses, with no spectrum and no bias.")
        self.labels = RandomLabels() if bias and labels is None else labels

    @property
    def scalars(self) -> dict[str, tuple[float, float]]:  # type: ignore[override]
        if isinstance(self.labels, Teacher):
            return {"teacher_overlap": (-1.0, 1.0)}
        return {"bias": (-_BIAS, _BIAS)} if self.bias else {}

    def starts(self) -> Array:
        # A convex or an error-counting potential has one minimum; others may have several.
        one = isinstance(self.potential, Power) and self._on_sphere
        if one or self.bias:
            return jnp.clip(self.roomiest(), -0.49, 0.49)[None] * self._on_sphere
        return super().starts()

    def outputs(self, state: Observables) -> dict[str, Array]:
        if not isinstance(self.labels, Teacher):
            return {}
        overlap = jnp.clip(state.scalars["teacher_overlap"], -1.0, 1.0)
        return {"generalisation_error": jnp.arccos(overlap) / jnp.pi}

    def consistent(self, state: Observables, scalars: dict[str, Array]) -> Array:
        if not self.bias:
            return super().consistent(state, scalars)
        assert isinstance(self.labels, RandomLabels)
        costs = jnp.stack([self.potential(jnp.asarray(y), self.kappa) for y in (1e6, -1e6)])
        shares = jnp.stack([self.labels.positive, 1 - self.labels.positive])
        return state.free_energy <= self.alpha * jnp.minimum(shares @ costs, shares[::-1] @ costs)

    def diagnosis(self) -> str:
        sentence = (
            " An infinite bias, which gives every pattern the commoner label, may cost least."
        )
        return super().diagnosis() + sentence * self.bias

    def _patterns(self, **options: Any) -> Patterns:
        return Patterns(self.alpha, self.potential, self.kappa, **options)

    def theory(self, teacher_overlap: Array | None = None, bias: Array | None = None) -> Theory:
        prior = self.synapses if self.spectrum is None else self.spectrum
        if isinstance(self.labels, Teacher) and teacher_overlap is not None:
            rest = Combination((Identity(),), 1 - teacher_overlap**2)
            patterns = self._patterns(
                start=self.labels.start(teacher_overlap, self.kappa), variance=rest
            )
            return Theory(prior, patterns, shared=teacher_overlap**2)
        if isinstance(self.labels, RandomLabels) and bias is not None:
            share = self.labels.positive
            return Theory(
                prior,
                self._patterns(
                    start=Points(jnp.stack([bias, -bias]), jnp.stack([share, 1 - share]))
                ),
            )
        return Theory(prior, self._patterns())

    def checks(self) -> list[Check]:
        return ([] if self.labels is None else self.labels.checks()) + super().checks()

    def allowed(self) -> Allowed:
        """The stabilities at which the potential is least."""
        return self._patterns().allowed()

    @property
    def _on_sphere(self) -> bool:
        return self.spectrum is None and not self.synapses.independent

    def plain_term(self, satisfiable: Array) -> tuple[Boundary, Array] | None:
        plain = self._on_sphere and not self.potential.smooth_bend and not is_users(self)
        plain = plain and not self.scalars
        return (self._patterns().boundary(satisfiable), self.alpha) if plain else None

    def describe(self) -> str:
        labels = "" if self.labels is None else f"Labels: {self.labels.describe()}\n"
        return (
            f"{self.synapses.describe()} perceptron: alpha = {float(self.alpha):.12g}, "
            f"kappa = {float(self.kappa):.12g}, T = {float(self.T):.12g}\n"
            f"V(y) = {self.potential.describe()}\n{labels}"
            "Free energy and entropy per synapse, energy per pattern"
        ) + f"; {self._declared().prior.volume()}" * (not self._on_sphere)
