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

from rsbjax._jax import select
from rsbjax.functionals.abstract import Forces
from rsbjax.models.abstract import AbstractModel
from rsbjax.parisi.grid import Resolution
from rsbjax.parisi.steps import Steps, make_steps
from rsbjax.solver import objective
from rsbjax.solver.onset import onset

# Probes for each outer stretch, and for each of the widest steps between overlaps.
_OUTER, _INNER, _WIDEST = 10, 5, 3
# Below q_min F is concave, so G has no distant peak there, and these of its probes can go.
_NEEDLESS = ~np.isin(np.arange(_OUTER), [3, 6, 8, 9])
# How far in log u the probes reach towards q = 1, at T > 0 and at T = 0.
_REACH, _COLD_REACH = 6.0, 12.0
_CLOSEST = 1e-10
# A state that is far from q = 1 may be overtaken by a nearly frozen one, which takes this reach.
_FAR, _DEEP_REACH = 0.02, 20.0
# Where G is read between two nodes; close to an overlap its features are arbitrarily small.
_EDGE = np.logspace(-5, -1.7, 10)
_SAMPLES = np.concatenate([_EDGE, np.linspace(0.04, 0.96, 32), 1 - _EDGE[::-1]])
# The accuracy of G, as a share of the objective's magnitude.
_NOISE = 3e-9
_PLAIN, _NEAR_TOP = 0.3, 1e-3


class Survey(NamedTuple):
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
    distant: Array
    distant_u: Array
    """The highest maximum of G that a negative valley parts from every overlap, and where it is."""
    noise: Array
    doubt: Array
    """The error of `distant`, and so of G where it is interpolated."""
    bend: Array
    """The `Onset`'s at q_min: positive if x(q) begins with a plateau, however narrow."""


def _fractions(count: int) -> np.ndarray:
    return (1 - np.cos(np.pi * np.arange(1, count + 1) / (count + 1))) / 2


def _probes(steps: Steps, reach: Array, closest: Array, rough: Array) -> tuple[Array, Array]:
    """Values of u and the stretch that each lies in; unused probes lie beyond the last."""
    u, count, pinned = steps.u, steps.count, steps.pinned
    lowest = jnp.where(steps.u_max > 0, steps.u_max, 0.02)
    highest = jnp.where(pinned, jnp.where(count > 1, u[1], lowest), u[0])
    index = jnp.arange(steps.m.size)
    widths = jnp.where((index >= pinned) & (index < count - 1), steps.variance, -1.0)
    widths, cells = lax.top_k(widths, _WIDEST)
    # Among many steps only the widest can be a plateau.
    widths = jnp.where((np.arange(_WIDEST) == 0) | (count <= _WIDEST + 2), widths, -1.0)
    upper, lower = jnp.maximum(u[cells, None], 1e-300), u[cells + 1, None]
    # At T = 0 a new overlap comes as close as eta^2, and q-hat goes with the square of u.
    cold = jnp.maximum(_COLD_REACH, jnp.log(highest / jnp.maximum(steps.eta**2 / 10, _CLOSEST)))
    deepest = jnp.log(highest / jnp.where(pinned, jnp.sqrt(closest), closest))
    reach = jnp.clip(deepest, 0.5, jnp.where(pinned, cold, reach))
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
        jnp.where(skipped, count + 1, pinned),
        jnp.where(~spare & (skipped | _NEEDLESS), count + 1, count - spare),
        jnp.repeat(jnp.where(widths > 0, cells + 1, count + 1), _INNER),
    ]
    return jnp.concatenate(places), jnp.concatenate(stretches)


def _hermite(h: Array, ends: list[Array]) -> tuple[Array, Array]:
    """Quintic and cubic through a function and its derivatives at the ends of cells of length h."""
    quintic = cubic = jnp.zeros(())
    for t, step, side in (_SAMPLES, h, slice(None, -1)), (1 - _SAMPLES, -h, slice(1, None)):
        value, slope, curvature = (a[side, None] * step[:, None] ** n for n, a in enumerate(ends))
        cubic += (1 - t) ** 2 * (value * (1 + 2 * t) + slope * t)
        quintic += (1 - t) ** 3 * (
            value * (1 + 3 * t + 6 * t * t) + slope * t * (1 + 3 * t) + curvature * t * t / 2
        )
    return quintic, cubic


def _left_over(height: Array, stretch: Array, live: Array, starts: Array) -> Array:
    """What is left of the gradient across each step, beyond a valley of G that is far deeper.

    There G is measured from the next overlap, so that this is not taken for a peak.
    """
    member = (stretch == np.arange(starts.size)[:, None]) & live
    floors = jnp.where(member, height.min(1), jnp.inf)
    own = jnp.minimum(stretch, starts.size - 1)
    rest = jnp.where(
        stretch < jnp.where(live, stretch, 0).max(), jnp.diff(starts, append=0.0)[own], 0.0
    )
    beyond = jnp.arange(stretch.size) > jnp.argmin(floors, axis=1)[own]
    return jnp.where(beyond & (floors.min(1)[own] < -1e4 * jnp.abs(rest)), rest, 0.0)[:, None]


def _read(cut: Steps, stretch: Array, size: int, at: objective.Evaluation, rise: Array) -> tuple:
    """The fields of `Survey` that describe G, which rises by `rise` over each step of `cut`."""
    u, s = cut.u, jnp.log(jnp.maximum(cut.u, 1e-300))
    live = (jnp.arange(rise.size) < cut.count) & (u[:-1] > 0)
    total = jnp.append(0.0, jnp.cumsum(rise))
    # G starts afresh at each overlap, so that what is left of the gradient does not add up.
    first = jnp.searchsorted(stretch, jnp.maximum(jnp.arange(size), 1))
    slope = u * at.forces.force / 2
    fine, rough = _hermite(jnp.diff(s), [total, slope, slope - at.forces.rate * u**2 / 2])
    # Between two plainly stable nodes with forces of one sign, G has no extremum; nor below q_min.
    force, stable = at.forces.force, at.forces.replicon > _PLAIN
    lowest, alike = stretch == stretch[cut.count - 1], force[1:] * force[:-1]
    plain = (stable[1:] & stable[:-1] & (alike >= 0) | lowest & (alike > 0))[:, None]
    ends = [pick(total[:-1], total[1:])[:, None] for pick in (jnp.minimum, jnp.maximum)]
    fine, rough = (jnp.where(plain, jnp.clip(a, *ends), a) for a in (fine, rough))
    height = fine - total[first][jnp.minimum(stretch, size - 1), None]
    height -= _left_over(height, stretch, live, total[first])
    places = jnp.exp(s[:-1, None] + jnp.diff(s)[:, None] * _SAMPLES)
    unit = (cut.delta[:-1, None] + cut.m[:, None] * (places - u[:-1, None])) / places
    height = jnp.where(live[:, None], height, -jnp.inf)
    g, doubt, finite = height * unit, jnp.abs(fine - rough) * unit, jnp.isfinite(height)
    member = stretch == np.arange(size)[:, None]

    def least(values: Array, otherwise: float) -> Array:
        """In each stretch."""
        return jnp.where(member, values.min(1), otherwise).min(1)

    candidates = jnp.where(finite, height, -jnp.inf)
    cell = jnp.argmax(jnp.where(member, candidates.max(1), -jnp.inf), axis=1)
    best, present = (cell, jnp.argmax(candidates, axis=1)[cell]), (member & finite.any(1)).any(1)
    peak, peak_u = jnp.where(present, g[best], -jnp.inf), places[best]

    noise = _NOISE * at.magnitude
    negative, owner = finite & (g < -10 * noise), stretch[:, None]
    parted_above = (owner == 0) | (places > least(jnp.where(negative, places, 2.0), 2.0)[owner])
    parted_below = ~lowest[:, None] & (
        places < -least(jnp.where(negative, -places, 0.0), 0.0)[owner]
    )
    padded = jnp.pad(height.ravel(), 1, constant_values=(jnp.inf, -jnp.inf))
    before, after = padded[:-2].reshape(g.shape), padded[2:].reshape(g.shape)
    summit = (height > before) & (height >= after) & jnp.isfinite(before)
    distant = jnp.where(summit & parted_above & parted_below, g, -jnp.inf).ravel()
    highest = jnp.argmax(distant)
    trough = least(jnp.where(finite, g, 0.0), 0.0)
    doubt = noise + jnp.where(jnp.isfinite(distant[highest]), doubt.ravel()[highest], 0.0)
    return peak, peak_u, trough, distant[highest], places.ravel()[highest], noise, doubt


def _calmed(cut: Steps, forces: Forces, rise: Array, top: Array) -> tuple[Array, Array]:
    """F and the rise of G, which fall throughout the plainly stable steps from the top at T = 0.

    There G is multiplied by up to 1e10, and so are the errors of the rise and of F at the `top`.
    """
    calm = cut.pinned & (jnp.cumsum(~(forces.replicon > _PLAIN)) == 0) & (cut.u < _NEAR_TOP)
    force = jnp.where(calm & (forces.force != 0), forces.force - top, forces.force)
    bounds = (pick(force[:-1], force[1:]) * cut.variance / 2 for pick in (jnp.minimum, jnp.maximum))
    return force, jnp.where(calm[1:], jnp.clip(rise, *bounds), rise)


def _probed(
    model: AbstractModel,
    chart: objective.Chart,
    coordinates: Array,
    resolution: Resolution,
    reach: Array,
    rough: Array,
) -> tuple[Survey, Array]:
    """The survey, and whether the interactions are fading at the probe nearest to q = 1."""
    steps = chart(coordinates)
    overlaps, (probes, probed) = steps.m.size, _probes(steps, reach, model.room().closest, rough)
    index = jnp.arange(overlaps)
    stretch = jnp.append(jnp.where(index < steps.count, index + 1, steps.count + 1), probed)
    order = jnp.lexsort((jnp.append(steps.u[:-1], probes), stretch))
    stretch, count = stretch[order], (stretch <= steps.count).sum()

    def cut(variables: Array) -> Steps:
        whole, raised = chart(variables[: coordinates.size]), variables[coordinates.size :]
        u, T = jnp.append(whole.u[:-1], probes)[order], jnp.where(whole.pinned, 1.0, whole.T)
        m = jnp.append(1 / T, whole.m)[jnp.minimum(stretch, overlaps)]
        eta = jnp.where(whole.pinned, whole.eta, u[0] / T)
        steps = make_steps(u, m, count, eta, whole.T, whole.satisfiable, whole.norm)
        return steps._replace(m=steps.m + raised)

    variables = jnp.append(coordinates, jnp.zeros(order.size))
    at, local = objective.evaluate(model, cut, variables, resolution)
    # F vanishes at an overlap; its error there would swamp G nearby.
    force = jnp.where(jnp.append(order < overlaps, False), 0.0, at.forces.force)
    force, rise = _calmed(
        cut(variables),
        at.forces._replace(force=force),
        at.gradient[coordinates.size :],
        at.forces.force[0],
    )
    stationary = at._replace(forces=at.forces._replace(force=force))
    shape = _read(cut(variables), stretch, overlaps + 1, stationary, rise)
    nodes = jnp.append(jnp.argsort(order)[:overlaps], order.size)
    gradient = at.gradient[: coordinates.size]
    own = at._replace(gradient=gradient, forces=jax.tree.map(lambda a: a[nodes], at.forces))
    last, before = 1 - at.forces.replicon[:2]
    shape += (onset(local, cut(variables), nodes[steps.count - 1]).bend,)
    return Survey(own, *shape), last < jnp.minimum(before + 1e-9, 0.25)


def survey(
    model: AbstractModel,
    chart: objective.Chart,
    coordinates: Array,
    resolution: Resolution,
    rough: Array,
) -> Survey:
    """Test the step function at `coordinates`; with half the probes if `rough`."""
    steps = chart(coordinates)

    def probe(state: tuple[Array, Survey]) -> tuple[Array, Survey]:
        reach, first = state
        found, fading = _probed(model, chart, coordinates, resolution, reach, rough)
        # Deep probes cost the replicons their digits, so they have a pass of their own.
        beyond = (found.distant_u < steps.u[0] * np.exp(-4)) & (found.distant > first.distant)
        merged = first._replace(distant=found.distant, distant_u=found.distant_u, doubt=found.doubt)
        deeper = (reach == _REACH) & ~fading & ~rough & (steps.u[0] > _FAR)
        found = select(reach == _REACH, found, select(beyond, merged, first))
        return deeper * np.float64(_DEEP_REACH), found

    start = jnp.full((), _REACH, float), no_survey(coordinates, steps.m.size)
    return lax.while_loop(lambda state: state[0] > 0, probe, start)[1]


def no_survey(coordinates: Array, overlaps: int) -> Survey:
    """A placeholder."""
    zero, nodes = jnp.zeros(()), jnp.zeros(overlaps + 1)
    at = objective.Evaluation(zero, zero, zero, jnp.zeros_like(coordinates), Forces.blank(nodes))
    return Survey(at, nodes, nodes, nodes, zero, zero, zero, zero, zero)
