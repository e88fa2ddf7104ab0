"""The test that a step function is the maximum over all monotone order parameters.

Put G(q) = (1/2) of the integral of F from q to the nearest overlap above. Moving a little weight of
the overlap distribution to q raises the objective in proportion to G(q). So at the maximum G <= 0
everywhere, and no replicon at an overlap is negative, since -G'' has its sign.

G is found by cutting steps at extra nodes, the probes, which leaves the objective unchanged:
automatic differentiation gives G there, and the SPDE gives its first two derivatives.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsbjax._core.control import select
from rsbjax._core.stages import stage
from rsbjax.order.steps import Steps
from rsbjax.pde.grid import Resolution
from rsbjax.replica.abstract import AbstractModel
from rsbjax.replica.functional import Forces
from rsbjax.solver import objective
from rsbjax.solver.gains import Gains, gains
from rsbjax.solver.onset import onset
from rsbjax.solver.profile import Profile, Stiffening, profile

# Probes for each outer stretch, and for each of the widest steps between overlaps.
_OUTER, _INNER, _WIDEST = 10, 5, 3
# Neighbouring steps of a continuous part differ by less than this factor, in the fourth root of u.
_WIDER = 1.5
# Below q_min F is concave, so G has no distant peak there, and these of its probes can go.
_NEEDLESS = ~np.isin(np.arange(_OUTER), [3, 6, 8, 9])
# How far in log u the probes reach towards q = 1, at T > 0 and at T = 0.
REACH, _COLD_REACH = 6.0, 12.0
_CLOSEST = 1e-10
# A state that is far from q = 1 may be overtaken by a nearly frozen one, which takes this reach.
_FAR, _DEEP_REACH = 0.02, 20.0
# The accuracy of G, as a share of the objective's magnitude.
_NOISE = 3e-9


class OptimalityTest(NamedTuple):
    """The objective on another discretisation, and G in each stretch between overlaps.

    Stretch 0 lies above the top overlap, and stretch j + 1 below overlap j. G is multiplied by
    Delta / u, the natural size of m, which gives it the unit of the objective.
    """

    at: objective.Evaluation
    """With F and the replicons at the overlaps."""
    peak: Array
    peak_u: Array
    """The highest G in each stretch, and where it is."""
    trough: Array
    """The lowest G in each stretch, plus its error."""
    distant: Array
    distant_u: Array
    """The highest maximum of G that a negative valley parts from every overlap, and where it is."""
    noise: Array
    G_error: Array
    """The error of `distant`, and so of G where it is interpolated."""
    bend: Array
    """The `Onset`'s at q_min: positive if x(q) begins with a plateau, however narrow."""
    trend: Array
    """That bend and the replicon at q_min, in a row for the test before and one for this."""
    inner_bend: Array
    """The highest at the probes of each stretch: positive if a plateau may hide in it."""
    recovery: Array
    """How fast the replicon rises away from x(q), above the top overlap and below q_min."""
    origin: Array
    """The saddle residual at q = 0, which vanishes only by symmetry."""
    gains: Gains


def _fractions(count: int) -> np.ndarray:
    return (1 - np.cos(np.pi * np.arange(1, count + 1) / (count + 1))) / 2


def _probes(steps: Steps, reach: Array, closest: Array, rough: Array) -> tuple[Array, Array]:
    """Values of u and the stretch that each lies in; unused probes lie beyond the last."""
    u, count, zero_temperature = steps.u, steps.count, steps.zero_temperature
    lowest = jnp.where(steps.u_max > 0, steps.u_max, 0.02)
    highest = jnp.where(zero_temperature, jnp.where(count > 1, u[1], lowest), u[0])
    index = jnp.arange(steps.m.size)
    inner, widths = index < count - 1, jnp.diff(u**0.25)
    beside = jnp.pad(jnp.where(inner, widths, jnp.inf), 1, constant_values=jnp.inf)
    # Among many steps a plateau is wider than a neighbour, or the widest.
    wide = (widths > _WIDER * jnp.minimum(beside[:-2], beside[2:])) | (count <= _WIDEST + 2)
    widths = jnp.where(inner & (index >= zero_temperature), widths, -1.0)
    widths, cells = lax.top_k(jnp.where(wide | (widths == widths.max()), widths, -1.0), _WIDEST)
    upper, lower = jnp.maximum(u[cells, None], 1e-300), u[cells + 1, None]
    # At T = 0 a new overlap comes as close as eta^2, and q-hat goes with the square of u.
    cold = jnp.maximum(_COLD_REACH, jnp.log(highest / jnp.maximum(steps.eta**2 / 10, _CLOSEST)))
    deepest = jnp.log(highest / jnp.where(zero_temperature, jnp.sqrt(closest), closest))
    reach = jnp.clip(deepest, 0.5, jnp.where(zero_temperature, cold, reach))
    # With no room below q_min, those probes go to the lowest step, where G may be as flat as q^p.
    spare, even = (count > 1) & (steps.u_max > 1 - 1e-4), (0.5 + np.arange(_OUTER)) / _OUTER
    places = [
        highest * jnp.exp(-reach * _fractions(_OUTER)),
        jnp.where(
            spare, u[count - 2] + steps.variance[count - 2] * even, lowest ** _fractions(_OUTER)
        ),
        (upper * (lower / upper) ** _fractions(_INNER)).ravel(),
    ]
    skipped = rough & (np.arange(_OUTER) % 2 == 0)
    stretches = [
        jnp.where(skipped, count + 1, zero_temperature),
        jnp.where(~spare & (skipped | _NEEDLESS), count + 1, count - spare),
        jnp.repeat(jnp.where(widths > 0, cells + 1, count + 1), _INNER),
    ]
    return jnp.concatenate(places), jnp.concatenate(stretches)


def _read(p: Profile, count: Array, noise: Array) -> dict[str, Array]:
    """The fields of `OptimalityTest` that describe G."""
    s, height = p.stretches, jnp.where(p.used, p.G, -jnp.inf)
    g, owner = height * p.unit, s.of[:, None]
    best = s.argmax(height)

    def nearest(wanted: Array) -> tuple[Array, Array]:
        """The least and the greatest u in each stretch, among the samples that are `wanted`."""
        wanted &= p.used
        return s.min(jnp.where(wanted, p.u, 2.0)), -s.min(jnp.where(wanted, -p.u, 0.0))

    upper, lower = map(s.spread, nearest(g < -10 * noise))
    parted = ((owner == 0) | (p.u > upper)) & (owner < count) & (p.u < lower)
    padded = jnp.pad(height.ravel(), 1, constant_values=(jnp.inf, -jnp.inf))
    before, after = padded[:-2].reshape(g.shape), padded[2:].reshape(g.shape)
    summit = (height > before) & (height >= after) & jnp.isfinite(before)
    distant = jnp.where(summit & parted, g, -jnp.inf).ravel()
    highest = jnp.argmax(distant)
    error = jnp.where(jnp.isfinite(distant[highest]), (p.error * p.unit).ravel()[highest], 0.0)
    return {
        "peak": jnp.where(s.member.any(1), g[best], -jnp.inf),
        "peak_u": p.u[best],
        "trough": ((p.G + p.error) * p.unit)[s.argmax(-p.G)],
        "distant": distant[highest],
        "distant_u": p.u.ravel()[highest],
        "noise": noise,
        "G_error": noise + error,
    }


class Readings(NamedTuple):
    """All that the test takes from the model, so that one compiled program reads them for all."""

    at: objective.Evaluation
    """On the probed steps, with the gradient by each one's m after that by the coordinates."""
    cut: Steps
    stretch: Array
    order: Array
    """For each of those steps its stretch, and its place among the overlaps and then the probes."""
    stiffening: Stiffening
    bends: Array
    slopes: Array
    """At each node the `Onset`'s bend, and the replicon's slope as coefficients of 1, m and m^2."""

    @staticmethod
    def blank(steps: Steps, coordinates: Array) -> "Readings":
        cut = steps.padded(steps.m.size + 2 * _OUTER + _WIDEST * _INNER)
        zero, nodes, index = jnp.zeros(()), 0 * cut.u, jnp.zeros(cut.m.size, int)
        at = objective.Evaluation(
            zero, zero, jnp.zeros(2), jnp.append(coordinates, cut.m), Forces.blank(nodes)
        )
        slopes = jnp.zeros((index.size, 3))
        return Readings(at, cut, index, index, Stiffening.blank(nodes), cut.m, slopes)


def readings(
    model: AbstractModel,
    chart: objective.Chart,
    coordinates: Array,
    resolution: Resolution,
    reach: Array,
    rough: Array,
) -> Readings:
    """Probe the step function at `coordinates`; with half the probes if `rough`."""
    steps = chart(coordinates)
    overlaps, (probes, places) = steps.m.size, _probes(steps, reach, model.domain().closest, rough)
    index = jnp.arange(overlaps)
    stretch = jnp.append(jnp.where(index < steps.count, index + 1, steps.count + 1), places)
    order = jnp.lexsort((jnp.append(steps.u[:-1], probes), stretch))
    stretch, count = stretch[order], (stretch <= steps.count).sum()

    def cut(variables: Array) -> Steps:
        whole, raised = chart(variables[: coordinates.size]), variables[coordinates.size :]
        u = jnp.append(whole.u[:-1], probes)[order]
        T = jnp.where(whole.zero_temperature, 1.0, whole.T)
        m = jnp.append(1 / T, whole.m)[jnp.minimum(stretch, overlaps)]
        eta = jnp.where(whole.zero_temperature, whole.eta, u[0] / T)
        steps = whole.reshaped(u, m, count, eta)
        return steps._replace(m=steps.m + raised)

    def clock(u: Array) -> Array:
        return model.functional(steps.satisfiable, resolution).clock(u, steps)

    variables = jnp.append(coordinates, jnp.zeros(order.size))
    at, local = objective.evaluate(model, cut, variables, resolution)
    probed, nodes = cut(variables), np.arange(order.size)
    bends = jax.vmap(lambda node: onset(local, probed, node).bend)(nodes)
    slopes = jax.vmap(lambda node: local.growth(node, False)[0])(nodes)
    return Readings(at, probed, stretch, order, Stiffening.of(local, probed, clock), bends, slopes)


def _test(steps: Steps, taken: Readings) -> OptimalityTest:
    at, cut, stretch, order, stiffening, bends, slopes = taken
    gradient, rise = jnp.split(at.gradient, [at.gradient.size - order.size])
    overlaps = steps.m.size
    sampled = profile(at.forces, stiffening, cut, stretch, overlaps + 1, rise)
    nodes = jnp.append(jnp.argsort(order)[:overlaps], order.size)
    bottom = nodes[steps.count - 1]
    top, low = slopes[nodes[0]], slopes[bottom]
    return OptimalityTest(
        at=at._replace(gradient=gradient, forces=jax.tree.map(lambda a: a[nodes], at.forces)),
        **_read(sampled, steps.count, _NOISE * at.magnitude),
        bend=bends[bottom],
        trend=jnp.tile(jnp.stack([bends[bottom], at.forces.replicon[bottom]]), (2, 1)),
        inner_bend=-sampled.stretches.min(jnp.where(order < overlaps, jnp.inf, -bends)[:, None]),
        recovery=jnp.stack([top[0] + top[1] / steps.T, -low[0]]),
        origin=at.forces.saddle_residual[cut.count],
        gains=gains(sampled, steps.count),
    )


@stage(heavy=True)
def interpreted(
    steps: Steps, taken: Readings, rough: Array, reach: Array, first: OptimalityTest
) -> tuple[Array, OptimalityTest]:
    """The reach of a further pass, or 0; and the test, where a second pass adds to the `first`."""
    test = _test(steps, taken)
    last, before = 1 - taken.at.forces.replicon[:2]
    fading = last < jnp.minimum(before + 1e-9, 0.25)
    # Deep probes cost the replicons their digits, so they have a pass of their own.
    beyond = (test.distant_u < steps.u[0] * np.exp(-4)) & (test.distant > first.distant)
    merged = first._replace(distant=test.distant, distant_u=test.distant_u, G_error=test.G_error)
    deeper = (reach == REACH) & ~fading & ~rough & (steps.u[0] > _FAR)
    test = select(reach == REACH, test, select(beyond, merged, first))
    return deeper * np.float64(_DEEP_REACH), test


def untested(coordinates: Array, overlaps: int) -> OptimalityTest:
    """A placeholder."""
    zero, nodes = jnp.zeros(()), jnp.zeros(overlaps + 1)
    at = objective.Evaluation(
        zero, zero, jnp.zeros(2), jnp.zeros_like(coordinates), Forces.blank(nodes)
    )
    numbers = dict.fromkeys(("distant", "distant_u", "noise", "G_error", "bend", "origin"), zero)
    rows = dict.fromkeys(("peak", "peak_u", "trough", "inner_bend"), nodes)
    rows |= {"recovery": jnp.zeros(2), "trend": jnp.zeros((2, 2))}
    return OptimalityTest(at=at, gains=Gains.none(overlaps), **numbers, **rows)
