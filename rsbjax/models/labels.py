"""How the labels of a perceptron's patterns come about."""

from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr
from jax.tree_util import Partial
from jax.typing import ArrayLike

from rsbjax._core.checks import (
    Check,
    as_pytree,
    enforce,
    live,
    must_not_be_negative,
    one_number,
    optional,
    real,
    single_numbers,
)
from rsbjax._core.snapshots import AbstractHolder, function_name
from rsbjax.pde.initial import Density

# The teacher's field has no weight beyond this.
_FAR = 8.0


class RandomLabels(eqx.Module):
    """Labels that are independent of the patterns. Their balance matters only with a bias.

    Args:
        positive: The share of labels that are +1.
    """

    positive: Array

    def __init__(self, positive: ArrayLike = 0.5) -> None:
        self.positive = real("positive", positive)
        enforce(self._conditions())

    def _conditions(self) -> list[Check]:
        sentence = "positive is a share of the labels, and must lie between 0 and 1, not {}."
        return [Check((self.positive > 0) & (self.positive < 1), sentence, self.positive)]

    def checks(self) -> list[Check]:
        single_numbers({"positive": self.positive})
        return self._conditions()

    def describe(self) -> str:
        return f"random, with {float(self.positive):.12g} of them positive"


def _aligned(teacher: "Teacher", field: Array) -> Array:
    """The density of the teacher's field times the label, up to a factor."""
    return jnp.exp(-(field**2) / 2) * (teacher.probability(field) + 1 - teacher.probability(-field))


class Teacher(AbstractHolder):
    """Labels from another perceptron, whose field on a pattern is a unit Gaussian.

    Args:
        flips: The probability, up to 1/2, that a label is then reversed.
        noise: The standard deviation of a Gaussian that is added to the field before its sign is
            taken.
        likelihood: In place of that sign, a JAX function that gives the probability of the label
            +1 for one field. It must be smooth, except at 0.
    """

    flips: Array
    noise: Array | None
    likelihood: Callable[[Array], ArrayLike] | None

    def __init__(
        self,
        flips: ArrayLike = 0.0,
        *,
        noise: ArrayLike = 0.0,
        likelihood: Callable[[Array], ArrayLike] | None = None,
    ) -> None:
        self.flips, self.noise = real("flips", flips), optional("noise", noise)
        if likelihood is not None and (not callable(likelihood) or self.noise is not None):
            raise ValueError("likelihood must be a function of the field, and takes no noise.")
        self.likelihood = None if likelihood is None else live("likelihood", likelihood, ())
        enforce(self._conditions())

    def _with_snapshots(self) -> Self:
        own = self.likelihood
        return self if own is None else self._with(likelihood=as_pytree("likelihood", own, ()))

    def probability(self, field: Array) -> Array:
        """That of the label +1, for one value of the teacher's field."""
        chance = (1 + jnp.sign(field)) / 2
        if self.likelihood is not None:
            chance = one_number("likelihood", self.likelihood, field)
        elif self.noise is not None:
            chance = ndtr(field / (self.noise + 1e-100))
        return self.flips + (1 - 2 * self.flips) * chance

    def start(self, overlap: Array, kappa: Array) -> Density:
        """The part of a student's stability that lies along the teacher."""
        # As the overlap nears 1, the rest of the stability smooths ever less around the margin.
        variance = 1 - overlap**2 + (0.0 if self.noise is None else self.noise**2)
        width = lax.stop_gradient(jnp.minimum(jnp.abs(kappa) + 7 * jnp.sqrt(variance), _FAR / 2))
        edges = jnp.array([-_FAR, -width, 0.0, width, _FAR])
        return Density(Partial(_aligned, self), edges, overlap)

    def _conditions(self) -> list[Check]:
        sentence = "flips must lie between 0 and 1/2, not {}."
        checks = [Check((self.flips >= 0) & (self.flips <= 0.5), sentence, self.flips)]
        if self.likelihood is not None:
            field = np.linspace(-_FAR, _FAR, 64)
            chance = jax.vmap(lambda a: one_number("likelihood", self.likelihood, a))(field)  # type: ignore[arg-type]
            sentence = "likelihood must be a probability, from 0 to 1, but gives {}."
            checks.append(Check((chance >= 0) & (chance <= 1), sentence, chance))
        return checks + ([] if self.noise is None else [must_not_be_negative("noise", self.noise)])

    def checks(self) -> list[Check]:
        single_numbers({"flips": self.flips, "noise": self.noise})
        return self._conditions()

    def describe(self) -> str:
        words = [f"a teacher's, with {float(self.flips):.12g} of them flipped"]
        words += [] if self.noise is None else [f"noise {float(self.noise):.12g}"]
        words += [] if self.likelihood is None else [f"{function_name(self.likelihood)}(field)"]
        return ", ".join(words)
