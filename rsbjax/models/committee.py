"""The tree committee machine with infinitely many hidden units: Györgyi's section II G."""

from collections.abc import Callable
from functools import partial
from typing import Self

import equinox as eqx
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import (
    as_pytree,
    live,
    one_number,
    real,
)
from rsbjax._core.snapshots import function_name
from rsbjax.models.activations import NAMED, OutputCovariance
from rsbjax.models.perceptron import AbstractFiniteLoad
from rsbjax.models.potentials import Power
from rsbjax.replica.patterns import Patterns
from rsbjax.replica.potential import AbstractPotential
from rsbjax.replica.prior import AbstractMeasure
from rsbjax.replica.sphere import Spherical
from rsbjax.replica.theory import Theory


class Named(eqx.Module):
    """A built-in activation."""

    word: str = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        return NAMED[self.word](x)


class TreeCommittee(AbstractFiniteLoad):
    """Many hidden units, each with inputs of its own, whose outputs are summed.

    Each unit's field is scaled to a variance of 1. The stability is the label times the sum of the
    outputs, less its mean and in units of its standard deviation.

    Args:
        alpha: The load, in patterns per synapse.
        kappa: The margin.
        T: The temperature; T = 0 is exact.
        activation: "relu", "erf", "tanh", "sign", or a JAX function of one number that is smooth
            except for a kink or a jump at 0.
        units: None, which stands for infinitely many.
        potential: The cost of a pattern; by default `Power(0)`.
        synapses: `Spherical()`, which is the default, `Ising()`, a `Discrete` or a `Prior`.
    """

    alpha: Array
    kappa: Array
    T: Array
    activation: Callable[[Array], ArrayLike]
    potential: AbstractPotential
    synapses: AbstractMeasure

    def __init__(
        self,
        alpha: ArrayLike,
        kappa: ArrayLike = 0.0,
        T: ArrayLike = 0.0,
        *,
        activation: str | Callable[[Array], ArrayLike] = "relu",
        units: int | None = None,
        potential: AbstractPotential | None = None,
        synapses: AbstractMeasure | None = None,
    ) -> None:
        self.alpha, self.kappa, self.T = real("alpha", alpha), real("kappa", kappa), real("T", T)
        if units is not None:
            raise ValueError(
                f"Only infinitely many units are solved: give units=None, not {units!r}."
            )
        if callable(activation):
            self.activation = live("activation", activation, ())
        elif isinstance(activation, str) and activation.lower() in NAMED:
            self.activation = Named(activation.lower())
        else:
            raise ValueError(
                f"activation must be a function or one of {list(NAMED)}, not {activation!r}."
            )
        self.potential = Power(0) if potential is None else potential
        self.synapses = Spherical() if synapses is None else synapses
        if not isinstance(self.synapses, AbstractMeasure):
            raise ValueError(f"synapses must be such as Spherical() or Ising(), not {synapses!r}.")

    def _with_snapshots(self) -> Self:
        own = self.activation
        fixed = (
            self
            if isinstance(own, Named)
            else self._with(activation=as_pytree("activation", own, ()))
        )
        return AbstractFiniteLoad._with_snapshots(fixed)

    def theory(self) -> Theory:
        variance = OutputCovariance.of(partial(one_number, "activation", self.activation))
        return Theory(
            self.synapses, Patterns(self.alpha, self.potential, self.kappa, variance=variance)
        )

    def describe(self) -> str:
        name = getattr(self.activation, "word", None) or function_name(self.activation)
        return (
            f"{self.synapses.describe()} tree committee of many {name} units: "
            f"alpha = {float(self.alpha):.12g}, kappa = {float(self.kappa):.12g}, "
            f"T = {float(self.T):.12g}\nV(y) = {self.potential.describe()}\n"
            f"Free energy and entropy per synapse, energy per pattern; {self.synapses.volume()}"
        )
