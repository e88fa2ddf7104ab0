"""The grid in y: uniform in a smooth map that crowds its points around the field's features."""

from operator import add, mul
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax._core.control import fold, row_sums, take
from rsbjax._core.interpolate import broken_line

STENCIL = 12
"""Points in a local interpolating polynomial."""

GHOSTS = STENCIL // 2
"""Points added beyond each end, so that every stencil can be centred."""


class Layout(NamedTuple):
    """How a grid shares out its points."""

    inner: int
    outer: int
    """Per e-fold of distance from a feature: below the kernel's width, where the grid only
    integrates, and the extra ones above it, where it also interpolates."""
    seam: float
    seam_range: float
    """Where the two quadrature rules meet, and the range of that in kernel widths."""
    uniform: float
    """Per unit of y everywhere."""
    wide: float = 0.0
    """More of those as the narrowest feature widens to 1: at high T, alpha magnifies the wings."""


EVEN = Layout(3, 4, 6.0, 8.0, 1.5)

SPARSE = Layout(4, 8, 9.0, 10.0, 0.7, 4.0)
"""For a boundary function that is plain between its breakpoints: as accurate with fewer points."""


class Resolution(NamedTuple):
    """The static sizes of a discretisation in y."""

    points: int = 160
    """Grid points for each feature of the field."""
    nodes: int = 8
    """Gauss-Hermite nodes for each peak of an integrand that is narrower than the grid."""
    reach: float = 9.0
    """How far the grid extends beyond the origin and the boundary function's breakpoints."""
    sharp: bool = False
    """Whether the top grid at T = 0 closes in on the corners, for second derivatives."""
    objective_only: bool = False
    """Whether only the objective, its derivatives and the forces are wanted, and no field at q = 0.

    Then the `SPARSE` layout is used where it applies.
    """
    thin_steps: bool = False
    """Whether there are many steps far narrower than the field's features."""

    def finer(self) -> "Resolution":
        """A discretisation that shares no node with this one, for checking it."""
        return self._replace(
            points=self.points * 3 // 2, nodes=self.nodes + 2, reach=self.reach + 2.5
        )

    def sharper(self) -> "Resolution":
        """A finer one that is `sharp`."""
        return self.finer()._replace(sharp=True)


class Grid(NamedTuple):
    """Points and trapezoid weights."""

    y: Array
    weight: Array


def make_grid(
    size: int,
    span: Array,
    centres: Array,
    widths: Array,
    kernel: Array,
    squeezed: Array,
    *,
    layout: Layout = EVEN,
) -> Grid:
    """A grid on `span` that resolves features of the given widths at `centres`.

    `kernel` is the width of the Gaussian that will be integrated on it, and `squeezed` the least
    width to which the field's curvature can narrow that Gaussian.
    """
    uniform = layout.uniform + layout.wide * jnp.minimum(widths.min(), 1.0)
    centre, inner = centres[:, None], widths[:, None]
    outer = jnp.maximum(inner, 2 * squeezed)
    seams = [jnp.maximum(inner, layout.seam_range * width) for width in (kernel, squeezed)]

    def mapped(y: Array) -> tuple[Array, Array, Array]:
        """The index of each y, and its first two derivatives."""
        d = y - centre
        near, far = (jnp.sqrt(d * d + scale**2) for scale in (inner, outer))
        both = ((jnp.abs(d) + near) / inner) ** layout.inner * (
            (jnp.abs(d) + far) / outer
        ) ** layout.outer
        near, far = 1 / near, 1 / far
        index, density = jnp.sign(d) * jnp.log(both), layout.inner * near + layout.outer * far
        bend = layout.inner * near**3 + layout.outer * far**3
        for seam in seams:
            inverse = 1 / jnp.sqrt(d * d + seam**2)
            rate = layout.seam * seam**2 * inverse**3
            index, density = index + layout.seam * d * inverse, density + rate
            bend += 3 * rate * inverse**2
        return (
            index.sum(0) + uniform * y,
            density.sum(0) + uniform,
            -(d * bend).sum(0),
        )

    limits = jnp.arcsinh((span - centres[:, None]) / widths[:, None])
    angles = limits[:, :1] + (limits[:, 1:] - limits[:, :1]) * np.linspace(0, 1, 64)
    samples = jnp.sort((centres[:, None] + widths[:, None] * jnp.sinh(angles)).ravel())
    sampled = mapped(samples)[0]
    spacing = (sampled[-1] - sampled[0]) / (size - 1)
    target = sampled[0] + spacing * np.arange(size)

    def halley(_: Array, grid: Grid) -> Grid:
        index, density, bend = mapped(grid.y)
        step = (target - index) / density
        step /= 1 + step * bend / (2 * density)
        return Grid(grid.y + step, spacing / (density + step * bend))

    guess = broken_line(target, sampled, samples)
    return lax.fori_loop(0, 3, halley, Grid(guess, guess))


def extend(grid: Grid) -> Grid:
    """The grid with its ghost points."""
    y, reach = grid.y, np.arange(1, GHOSTS + 1)
    left, right = y[0] - (y[1] - y[0]) * reach[::-1], y[-1] + (y[-1] - y[-2]) * reach
    return Grid(jnp.concatenate([left, y, right]), jnp.pad(grid.weight, GHOSTS, mode="edge"))


def extrapolate(extended: Array, values: Array) -> Array:
    """Continue `values[..., :]` onto the ghost points of `extended`, as a parabola at each end."""

    def parabola(ghosts: Array, ends: tuple[int, int, int]) -> Array:
        (a, b, c), (fa, fb, fc) = (y[i] for i in ends), (values[..., i, None] for i in ends)
        chord = (fb - fa) / (b - a)
        return fa + (ghosts - a) * (chord + (ghosts - b) * ((fc - fb) / (c - b) - chord) / (c - a))

    y, n = extended[GHOSTS:-GHOSTS], values.shape[-1] - 1
    left = parabola(extended[:GHOSTS], (0, 2, 4))
    return jnp.concatenate([left, values, parabola(extended[-GHOSTS:], (n, n - 2, n - 4))], axis=-1)


class Stencils(NamedTuple):
    """The knots of the local polynomial around each of some cells, along the last axis.

    The points at which it is wanted have one more axis than the cells, in front.
    """

    members: Array
    knots: Array
    weights: Array

    def _terms(self, points: Array) -> Array:
        distance = points[..., None] - self.knots
        return self.weights / jnp.where(distance == 0, 1e-40, distance)

    def interpolate(self, values: Array, points: Array) -> Array:
        """The polynomial through `values` on the knots."""
        terms = self._terms(points)
        return row_sums(terms * values) / row_sums(terms)

    def spread(self, masses: Array, points: Array) -> Array:
        """The transpose: weights on the knots that stand for `masses` at the points."""
        terms = self._terms(points)
        return fold(add, terms * (masses / row_sums(terms))[..., None])


def stencils(y: Array, cells: Array) -> Stencils:
    """The stencils centred on the cells from `y[cells]` to `y[cells + 1]`."""
    knot = np.arange(STENCIL, dtype=np.int32)
    first = jnp.clip(cells - GHOSTS + 1, 0, y.size - STENCIL)
    knots = take(y, np.arange(y.size - STENCIL + 1)[:, None] + knot)
    weights = 1 / fold(mul, knots[:, None] - knots[..., None] + np.eye(STENCIL), 1)
    return Stencils(first[..., None] + knot, take(knots, first), take(weights, first))


def resampled(y: Array, values: Array, points: Array) -> Array:
    """`values`, tabulated at `y`, at other points; beyond the ends, those at the ends."""
    points = jnp.clip(points, y[0], y[-1])
    local = stencils(y, jnp.searchsorted(y, points) - 1)
    return local.interpolate(take(values, local.members), points[None])[0]


def differences(y: Array, values: Array) -> tuple[Array, Array]:
    """Three-point slope and curvature at every point: enough to locate things, not to report."""
    h = jnp.diff(y)
    chords = jnp.diff(values) / h
    curvature = jnp.pad(2 * jnp.diff(chords) / (h[1:] + h[:-1]), 1, mode="edge")
    slope = jnp.append(chords - curvature[:-1] * h / 2, chords[-1] + curvature[-1] * h[-1] / 2)
    return slope, curvature


def derivative(grid: Grid, values: Array, reach: int = GHOSTS) -> Array:
    """The slope of `values`, by central differences in the map that makes the grid uniform."""
    k = np.arange(1, reach + 1)
    right = -np.cumprod((k - 1 - reach) / (k + reach)) / k
    weights = np.concatenate([-right[::-1], [0.0], right])
    inner = jnp.correlate(values, jnp.asarray(weights)) / grid.weight[reach:-reach]
    return jnp.pad(inner, reach, mode="edge")
