"""What all models of spins in a field have in common."""

from abc import abstractmethod

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from rsbjax._core.checks import Check, enforce, must_be_finite, must_not_be_negative, single_numbers
from rsbjax.order.scalars import MAGNETISATION
from rsbjax.replica.model import Model

MAGNETISED = {MAGNETISATION: (-1.25, 1.25)}
"""The scalar of spins of length 1. Its range is wider, so that a saturated state lies inside."""


class AbstractMagnet(Model):
    """Spins in a field h, which report their magnetisation."""

    h: eqx.AbstractVar[Array]
    """The external field."""

    @abstractmethod
    def hottest(self) -> Array:
        """A temperature above which there is no glass."""

    @property
    def magnetised(self) -> bool:
        return True

    def starts(self) -> Array:
        if list(self.scalars) != [MAGNETISATION]:
            return super().starts()
        # The lowest minimum has the sign of the field, and is the most or the least ordered one.
        return jnp.where(self.h < 0, -1.0, 1.0) * jnp.array([[0.39], [0.008]])

    def _conditions(self) -> list[Check]:
        return [
            must_not_be_negative("T", jnp.asarray(self.T)),
            must_be_finite("h", jnp.asarray(self.h)),
        ]

    def __check_init__(self) -> None:
        vars(self).setdefault("_own", None)  # This check comes before that of the base class.
        enforce(self._conditions())

    def checks(self) -> list[Check]:
        single_numbers({"T": self.T, "h": self.h})
        return self._conditions() + super().checks()
