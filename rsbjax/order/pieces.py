"""An order parameter of atoms, plateaus and smooth pieces with free ends.

Across a piece, u = start + scale (exp(rate t) - 1) with t from 0 to 1, and m exp(rate t / 2) is a
Chebyshev series in t. So xi(t) = -m dq/dt is that series times an exponential. At T = 0, m may
diverge at q = 1: there the series starts at u = scale, and a power law continues it. That series is
in t^2, so it levels off as the power law does, and its cells do not crowd there.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax._core import chebyshev
from rsbjax._core.control import take
from rsbjax.order.steps import Steps

MAX_PIECES = 3
ERROR_PLACES = np.linspace(0, 1, 9)

TAIL = 6
"""The cells into which the power law is divided."""

# Their edges in ln u, which lie ever further apart.
_TAIL_EDGES = -np.cumsum(0.55 * 1.33 ** np.arange(TAIL))[::-1]
# A piece is long if it spans more than this in ln u.
_LONG = 6.0
_GAUSS, _WEIGHTS = np.polynomial.legendre.leggauss(3)


class PiecesError(NamedTuple):
    """Absolute errors."""

    u: Array
    m: Array
    eta: Array
    """Those of the ends."""
    height: Array
    slope: Array
    """Those of each series and of its derivative by t, at `ERROR_PLACES`."""

    def times(self, unit: Array) -> "PiecesError":
        """As `Pieces.times`, for a state that is not satisfiable."""
        return PiecesError(self.u, *(a / unit for a in self[1:]))


class Pieces(NamedTuple):
    """The pieces are listed from the top overlap down, and those in use come first."""

    ends: Steps
    """Its nodes are the atoms and the ends of the pieces. Its m is that of each plateau."""
    fills: Array
    """The step of `ends` that each piece takes the place of, or -1."""
    scale: Array
    series: Array
    exponent: Array
    """That of the power law, m = u^-exponent."""

    @property
    def used(self) -> Array:
        return self.fills >= 0

    @property
    def singular(self) -> Array:
        """Whether each reaches q = 1, and so ends in the power law."""
        return (self.fills == 0) & self.ends.zero_temperature

    def span(self) -> tuple[Array, Array]:
        """u at the upper and the lower end of each."""
        u = self.ends.u
        return u[self.fills], u[self.fills + 1]

    def path(self) -> tuple[Array, Array]:
        """The start and the rate of each."""
        upper, lower = self.span()
        start = jnp.where(self.singular, self.scale, upper)
        length = jnp.where(self.used, (lower - start) / self.scale, 1.0)
        return start, jnp.log1p(jnp.maximum(length, 1e-15))

    def depth(self, t: Array) -> Array:
        """u at `t[..., piece]`."""
        start, rate = self.path()
        along = start + self.scale * jnp.expm1(rate * t)
        return jnp.where(self.singular, self.scale * jnp.exp(rate * t), along)

    def place(self, u: Array) -> Array:
        """The inverse of `depth`."""
        start, rate = self.path()
        ratio = jnp.where(self.singular, jnp.maximum(u, 1e-300) / self.scale, 1.0)
        excess = jnp.where(self.singular, 0.0, jnp.maximum(u - start, -self.scale / 2) / self.scale)
        return (jnp.log(ratio) + jnp.log1p(excess)) / rate

    def envelope(self, t: Array | np.ndarray) -> Array:
        """m over the series."""
        power = jnp.where(self.singular & (t < 0), self.exponent, 0.5)
        return jnp.exp(-power * self.path()[1] * t)

    def edges(self, n: Array | int) -> Array:
        """t at the edges of n cells, as `[edge, piece]`, and 1 for each further term."""
        places = chebyshev.places(np.arange(self.series.shape[1])[:, None], n)
        return jnp.where(self.singular, jnp.sqrt(places), places)

    def series_at(self, t: Array | np.ndarray) -> Array:
        return chebyshev.evaluate(self.series, jnp.where(self.singular, (t > 0) * t * t, t))

    def along(self, t: Array | np.ndarray) -> Array:
        """m at `t[..., piece]`."""
        return self.envelope(t) * self.series_at(t)

    def step_at(self, u: Array) -> Array:
        """The step of `ends` that holds u. The end of a piece counts as inside it."""
        upper, lower = self.span()
        inside = self.used & (u[..., None] >= upper) & (u[..., None] <= lower)
        last = jnp.maximum(self.ends.count - 2, 0)
        step = jnp.clip((self.ends.u < u[..., None]).sum(-1) - 1, 0, last)
        return jnp.where(inside.any(-1), self.fills[jnp.argmax(inside, -1)], step)

    def chosen(self, step: Array | np.ndarray, of_pieces: Array, otherwise: Array) -> Array:
        """`of_pieces[..., piece]` for the piece that fills a `step`, if one does."""
        own = self.fills == step[..., None]
        return jnp.where(own.any(-1), jnp.where(own, of_pieces, 0.0).sum(-1), otherwise)

    def places_in(self, step: Array, u: Array) -> Array:
        """t of the piece that fills each `step`, and some harmless value for the others."""
        own = self.fills == step[..., None]
        return self.place(jnp.where(own, u[..., None], self.depth(jnp.full(MAX_PIECES, 0.5))))

    def height(self, u: Array) -> Array:
        """m between the least and the greatest overlap."""
        step = self.step_at(u)
        return self.chosen(step, self.along(self.places_in(step, u)), self.ends.m[step])

    def sides(self) -> tuple[Array, Array]:
        """m just above and just below each node. Above the top one it is given as 0."""
        upper, lower = self.along(np.array([[0.0], [1.0]]) + np.zeros(MAX_PIECES))
        step, m = jnp.arange(self.ends.m.size), self.ends.m
        return jnp.append(0.0, self.chosen(step, lower, m)[:-1]), self.chosen(step, upper, m)

    def tail(self) -> Array:
        """The integral of m over the power law."""
        return self.singular[0] * self.series[0].sum() * self.scale[0] / (1 - self.exponent)

    def uncovered(self) -> Array:
        """The part of that which `sampled` leaves out, so that it belongs to its eta."""
        return self.tail() * self.exponent * jnp.exp((1 - self.exponent) * _TAIL_EDGES[0])

    def sampled(self, n: Array, size: int, for_means: bool = False) -> tuple[Steps, Array]:
        """As `size` steps or fewer; and the node at which each step of `ends` begins.

        Each piece has `n` cells, and the power law `TAIL` more. A cell is two steps
        with its mean and its first moment of m, so the fields between cells are of fourth order.
        `for_means` spends the cells of a long piece where it has its weight, and not at its top.
        """
        ends, rate = self.ends, self.path()[1]
        t = self.edges(n)
        if for_means:
            t = jnp.where(
                self.singular, t, t ** lax.stop_gradient(jnp.clip(_LONG / rate, 0.4, 1.0))
            )
        t = jnp.concatenate([_TAIL_EDGES[:, None] / rate, t])
        t = jnp.where(self.singular, t, jnp.maximum(t, 0.0))
        nodes = t[:-1] + jnp.diff(t, axis=0) * (1 + _GAUSS[:, None, None]) / 2
        weights = _WEIGHTS[:, None, None] * jnp.exp(rate * (nodes - t[:-1]))
        weights, m, edges = weights / weights.sum(0), self.along(nodes), self.depth(t)
        middle, width = (edges[1:] + edges[:-1]) / 2, jnp.diff(edges, axis=0)
        mean = (weights * m).sum(0)
        offsets = (self.depth(nodes) - middle) / jnp.where(width > 0, width, 1.0)
        moment = 4 * (weights * (m - mean) * offsets).sum(0)

        def table(first: Array, upper: Array, lower: Array) -> Array:
            pairs = jnp.stack([upper, lower], 1).reshape(-1, MAX_PIECES)
            return jnp.concatenate([first[None], pairs])

        u = table(0 * rate, edges[:-1], middle)
        m = table(self.along(t[0]), mean - moment, mean + moment)
        step, added = jnp.arange(ends.m.size), self.singular * (1 + 2 * TAIL)
        counts = self.chosen(step, 2 * n + added, jnp.ones(step.size)).astype(int)
        firsts, node = jnp.cumsum(counts) - counts, np.arange(size)
        step = (firsts[1:] <= node[:, None]).sum(1)
        row = (node - firsts[step])[:, None] + 1 + 2 * TAIL - added
        u, m = (
            self.chosen(
                step, take(a, (jnp.minimum(row, len(a) - 1), np.arange(MAX_PIECES))), b[step]
            )
            for a, b in ((u, ends.u), (m, ends.m))
        )
        return ends.reshaped(u, m, firsts[ends.count - 1] + 1, ends.eta), firsts

    def times(self, unit: Array) -> "Pieces":
        """The same state of a model whose energies and T are multiplied by `unit`."""
        own = jnp.where(self.ends.satisfiable, 1.0, unit)
        return self._replace(ends=self.ends.times(unit), series=self.series / own)

    def padded(self, overlaps: int, terms: int) -> "Pieces":
        """The same function in larger arrays."""
        series = jnp.pad(self.series, ((0, 0), (0, terms - self.series.shape[1])))
        return self._replace(ends=self.ends.padded(overlaps), series=series)

    def slope(self, u: Array) -> Array:
        """dm/du."""
        return jax.jvp(self.height, (u,), (jnp.ones_like(u),))[1]
