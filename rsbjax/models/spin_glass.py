"""Spins whose energy is a Gaussian field: Györgyi's sections II C and VI E."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import (
    Check,
    must_not_be_negative,
    optional,
    real,
    single_numbers,
)
from rsbjax._core.control import is_concrete
from rsbjax._core.snapshots import is_users
from rsbjax.models.discrete import Ising
from rsbjax.models.magnet import MAGNETISED, AbstractMagnet
from rsbjax.order.scalars import MAGNETISATION
from rsbjax.replica.abstract import AbstractModel, Observables
from rsbjax.replica.covariance import Covariance
from rsbjax.replica.model import Declared
from rsbjax.replica.overlap_functions import (
    AbstractOverlapFunction,
    Mixture,
    checked_mixture,
    overlap_function,
)
from rsbjax.replica.prior import AbstractMeasure
from rsbjax.replica.theory import Theory

# Mixtures with up to this many terms share one compiled solver.
_TERMS = 4


def _length(spins: Any) -> float:
    """A power of 2 that no magnetisation exceeds. It is static, so it is rounded."""
    if not isinstance(spins, AbstractMeasure) or spins.unit_norm:
        return 1.0
    with jax.ensure_compile_time_eval():
        most = spins.domain().span[1] if is_concrete(spins) else 16.0
        return float(2 ** np.ceil(np.log2(float(most)) / 2))


class AbstractSpinGlass(AbstractMagnet):
    """N spins s, with E[H(s) H(s')] = N c(s.s' / N), and a field h on each.

    A subclass has the fields `T`, `h` and `spins`, and supplies c as `covariance`.
    """

    spins: eqx.AbstractVar[AbstractMeasure]
    """The measure on the spins, such as `Ising()` or `Spherical()`."""

    @abstractmethod
    def covariance(self, q: Array) -> Array:
        """c at one overlap. All its derivatives at 0 must be positive or 0."""

    def formula(self) -> str:
        """c(q) in words, for the head of a printed solution."""
        return f"c(q) of {type(self).__name__}"

    def _c(self) -> AbstractOverlapFunction:
        return overlap_function("covariance", self.covariance)

    def theory(self) -> Theory:
        return Theory(self.spins, Covariance(self._c(), self.h))

    def derivative(self, q: ArrayLike, order: int) -> Array:
        """The derivative of c of this order, at each q."""
        covariance = self._declared().covariance
        assert covariance is not None
        return covariance.c.derivative(jnp.asarray(q, float), order)

    def _conditions(self) -> list[Check]:
        if not isinstance(self.spins, AbstractMeasure):
            raise ValueError(f"spins must be such as Ising() or Spherical(), not {self.spins!r}.")
        return super()._conditions() + self._c().checks("covariance")

    def hottest(self) -> Array:
        # Above the square root of c'' Q^2 the replicon is positive at every overlap.
        top = self.domain().span[1] if self.domain().free else self.domain().norm
        return top * jnp.sqrt(self.derivative(top, 2))

    def describe(self) -> str:
        return (
            f"{self.spins.describe()} spin glass: T = {float(self.T):.12g}, "
            f"h = {float(self.h):.12g}\nE[H(s) H(s')] = N ({self.formula()}), q = s.s' / N\n"
            f"Free energy, energy and entropy per spin; {self.spins.volume()}"
        )


class SpinGlass(AbstractSpinGlass):
    """The mixed p-spin model, with E[H(s) H(s')] = N times the sum of c q^p, and q = s.s' / N.

    Args:
        mixture: The coefficient c of each p from 1 to 64, as in `{3: 0.5}`. A term with p = 1 is a
            random field.
        T: The temperature; T = 0 is exact.
        h: The external field, which adds -h times the sum of s to the energy.
        spins: `Ising()`, which is the default, `Spherical()`, a `Discrete` or a `Prior`.
        ferromagnet: The coefficient j of each p, in an energy -N times the sum of j M^p, where M
            is the magnetisation. Such a term is a planted spike too. An odd p needs h >= 0.
        J0: It adds -N J0 M^2 / 2.
        anisotropy: It adds this times the sum of s^2, as in the Ghatak-Sherrington model.
    """

    mixture: dict[int, Array]
    T: Array
    h: Array
    spins: AbstractMeasure
    ferromagnet: dict[int, Array] | None
    J0: Array | None
    anisotropy: Array | None
    _length: float = eqx.field(static=True, repr=False)
    """A bound on the length of a spin."""

    def __init__(
        self,
        mixture: Mapping[int, ArrayLike],
        T: ArrayLike = 0.0,
        h: ArrayLike = 0.0,
        *,
        spins: AbstractMeasure | None = None,
        ferromagnet: Mapping[int, ArrayLike] | None = None,
        J0: ArrayLike = 0.0,
        anisotropy: ArrayLike = 0.0,
    ) -> None:
        self.mixture = checked_mixture(mixture)
        self.T, self.h = real("T", T), real("h", h)
        self.spins = Ising() if spins is None else spins
        self.ferromagnet = checked_mixture(ferromagnet, "ferromagnet") if ferromagnet else None
        self.J0, self.anisotropy = optional("J0", J0), optional("anisotropy", anisotropy)
        self._length = _length(self.spins) if self._ordering() else 1.0

    @staticmethod
    def from_predicate(table: ArrayLike | list, T: ArrayLike = 0.0) -> "SpinGlass":
        """The mixture whose coefficients are the Fourier weights of a Boolean predicate.

        With many random constraints to a variable, alpha of them, the best assignment satisfies the
        share mean(table) + |E| / sqrt(alpha), where E is this model's ground state.

        Args:
            table: The predicate's 2^k values, for the inputs 0...00, 0...01 and so on; k <= 16.
            T: The temperature.
        """
        values = np.asarray(real("table", table)).ravel()
        k = values.size.bit_length() - 1
        if values.size != 2**k or not 1 <= k <= 16 or not np.ptp(values) > 0:
            raise ValueError(
                "table must list 2^k finite values, not all the same, with k up to 16."
            )
        fourier = np.fft.fftn(values.reshape((2,) * k)).real.ravel() / values.size
        weights = np.bincount(np.bitwise_count(np.arange(values.size)), fourier**2)
        return SpinGlass(
            {p: w for p, w in enumerate(weights) if p and w > 1e-30 * weights.sum()}, T
        )

    def including(self, names: Iterable[str]) -> AbstractModel:
        absent = {
            name for name in names if name in ("J0", "anisotropy") and vars(self)[name] is None
        }
        model = self._with(**dict.fromkeys(absent, jnp.zeros(())))
        return model._with(_length=_length(self.spins)) if "J0" in absent else model

    def _ordering(self) -> list[tuple[int, Array]]:
        """The powers of M in the energy, with their coefficients."""
        return [*(self.ferromagnet or {}).items(), *([] if self.J0 is None else [(2, self.J0 / 2)])]

    def _mean_field(self, magnetisation: Array) -> tuple[Array, Array]:
        """The field that this M makes, and the energy that makes up for counting that twice.

        An odd power is continued evenly, which keeps the energy convex and changes no M > 0.
        """
        field, energy, size = self.h, jnp.zeros(()), jnp.abs(magnetisation)
        for p, j in self._ordering():
            pull = j * magnetisation * size ** (p - 2) if p > 1 else j
            field, energy = field + p * pull, energy + (p - 1) * pull * magnetisation
        return field, energy

    @property
    def scalars(self) -> dict[str, tuple[float, float]]:  # type: ignore[override]
        reach = MAGNETISED[MAGNETISATION][1] * self._length
        return {MAGNETISATION: (-reach, reach)} if any(p > 1 for p, _ in self._ordering()) else {}

    @property
    def may_be_critical(self) -> bool:
        return any(p == 2 for p, _ in self._ordering())

    def consistent(self, state: Observables, scalars: dict[str, Array]) -> Array:
        if not scalars:
            return super().consistent(state, scalars)
        # Without a quadratic term, M = 0 is stationary even in a field.
        own, given = (self._mean_field(a[MAGNETISATION])[0] for a in (state.scalars, scalars))
        return jnp.abs(own - given) <= 1e-3 * (jnp.abs(given) + jnp.sqrt(self.derivative(1.0, 1)))

    def theory(self, magnetisation: Array | None = None) -> Theory:
        field, energy = self._mean_field(jnp.zeros(()) if magnetisation is None else magnetisation)
        channel = Covariance(self._c(), field, self.anisotropy)
        return Theory(self.spins, channel, energy=None if magnetisation is None else energy)

    def _conditions(self) -> list[Check]:
        checks = super()._conditions()
        for p, j in self._ordering():
            if p > 1:
                checks.append(must_not_be_negative("A ferromagnetic coupling", j))
            if p > 1 and p % 2:
                field = self._mean_field(jnp.zeros(()))[0]
                checks.append(Check(field >= 0, "An odd power of M needs h >= 0, not {}.", field))
        if self.anisotropy is not None and not self.spins.independent:
            raise ValueError("On the sphere an anisotropy is a constant: it needs other spins.")
        return checks

    def _c(self) -> Mixture:
        return Mixture.of(self.mixture)

    def covariance(self, q: Array) -> Array:
        return self.derivative(q, 0)

    def checks(self) -> list[Check]:
        single_numbers({f"mixture[{p}]": c for p, c in self.mixture.items()})
        single_numbers({f"The coefficient of M^{p}": j for p, j in self._ordering()})
        return super().checks()

    def formula(self) -> str:
        return " + ".join(f"{float(c):.12g} q^{p}" for p, c in self.mixture.items())

    def describe(self) -> str:
        terms = [f"- {float(j):.12g} M^{p}" for p, j in self._ordering()]
        terms += [] if self.anisotropy is None else [f"+ {float(self.anisotropy):.12g} <s^2>"]
        further = f"; H / N has the further terms {' '.join(terms)}" * bool(terms)
        return super().describe().replace("s.s' / N", f"s.s' / N{further}")

    def packed(self) -> AbstractModel:
        if is_users(self) or self._ordering():
            return self
        c = jax.tree.map(lambda a: jnp.pad(a, (0, -a.size % _TERMS)), self._c())
        return Declared(
            declared=Theory(self.spins, Covariance(c, self.h, self.anisotropy)), T=self.T
        )


def SK(T: ArrayLike = 0.0, h: ArrayLike = 0.0, J0: ArrayLike = 0.0) -> SpinGlass:
    """The Sherrington-Kirkpatrick model, `SpinGlass({2: 0.5}, T, h)`, whose T_c is 1.

    Args:
        T: The temperature; T = 0 is exact.
        h: The external field.
        J0: A ferromagnetic coupling, which adds -N J0 M^2 / 2 to the energy.
    """
    return SpinGlass({2: 0.5}, T, h, J0=J0)
