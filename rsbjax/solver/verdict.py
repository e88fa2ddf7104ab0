"""The phase of a step function, from the signs of its replicons and of G."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rsbjax.order.outline import numbered
from rsbjax.order.steps import Steps
from rsbjax.solver.codes import Continuous
from rsbjax.solver.optimality import OptimalityTest

# A bend at q_min below this is no plateau. All of kappa = 0 at high T lies on that borderline.
_LEAST_BEND = 1e-3
# A replicon below this stands for minus infinity.
_KINK = -1e20
# One below this is negative whatever its error.
_UNSTABLE = -1.0
# The error of the bend's slope by the replicon: at least, and per unit of the earlier replicon.
_LINEAR, _CURVED = 0.1, 20.0
# Up to this many steps, more are added for the sake of the phase alone.
FOR_PHASE = 24
# The factor by which a step must be wider than both neighbours to be suspected of a plateau.
_WIDER = 1.25
# An overlap below this is on its way to 0, where F vanishes with it.
_ORIGIN = 1e-4

STEP_ERROR = 7.0
"""That bend's error over the replicon that finite steps leave at q_min; up to 3.7 was seen."""

# How much the replicons of neighbouring steps may differ in size along a continuous part.
_RIPPLE = 3.0


class Verdict(NamedTuple):
    """What the optimality test found."""

    optimal: Array
    """No change of x(q) raises the objective, as far as can be told."""
    incomplete: Array
    """An overlap is missing, far from all the others."""
    parts: Array
    """For each overlap, the number of the continuous part that it stands for, or 0."""
    phase: Array
    """The phase that these steps are, or approximate."""
    coarse: Array
    """The phase is unresolved, and more steps may tell it."""


class Signs(NamedTuple):
    """The overlaps whose replicons differ from 0 by more than their errors, and those errors."""

    negative: Array
    positive: Array
    error: Array
    weakness: Array
    """Minus a negative replicon, or as much as one without a sign may be; 0 for a positive one."""


def any_stable(steps: Steps, replicon: Array) -> Array:
    """Whether some overlap has a positive replicon."""
    return ((replicon > 0) & (jnp.arange(replicon.size) < steps.count)).any()


def unstable_stretch(steps: Steps, replicon: Array) -> tuple[Array, Array]:
    """The first and last overlap with a negative replicon.

    Steps that approximate a continuous x(q) have negative replicons at both ends, while an atom
    between plateaus has a positive one.
    """
    index = jnp.arange(replicon.size)
    unstable = (replicon < 0) & (index < steps.count)
    return jnp.argmax(unstable), jnp.where(unstable, index, 0).max()


def replicon_signs(steps: Steps, test: OptimalityTest, coarse_replicon: Array) -> Signs:
    """Compare the replicons with their errors, which those of another discretisation give."""
    index, replicon = jnp.arange(steps.u.size), test.at.forces.replicon
    used = index < steps.count
    # At T = 0 the top overlap's chi has jumps, which the grid places only to 1e-6.
    floor = jnp.where(steps.zero_temperature & (index == 0), 1e-5, 1e-9)
    error = floor + jnp.minimum(2 * jnp.abs(replicon - coarse_replicon), jnp.abs(replicon) + 1e-7)
    # What is left of F at an overlap tilts it all the way to q = 0 or 1.
    leeway, forces = jnp.minimum(steps.u, 1 - steps.u), test.at.forces
    apart = (steps.u > 0) & (1 - steps.u > _ORIGIN)
    error += jnp.where(apart, 2 * jnp.abs(forces.saddle_residual / (forces.unit * leeway)), 0.0)
    negative = used & ((replicon < -error) | (jnp.maximum(replicon, coarse_replicon) < _UNSTABLE))
    positive = used & (replicon > error)
    weakness = jnp.where(positive, 0.0, jnp.where(negative, 0.0, error) - replicon)
    return Signs(negative, positive, error, weakness)


def _highest_bend(test: OptimalityTest) -> Array:
    """The most that the bend at q_min may be once the replicon there has vanished.

    Where the bend is near 0, steps raise it in proportion to that replicon.
    """
    (earlier, weaker), (bend, replicon) = test.trend
    limit = bend - replicon * (bend - earlier) / (replicon - weaker)
    error = -replicon * (_LINEAR - _CURVED * weaker)
    return jnp.minimum(bend, jnp.where(weaker < replicon, limit + error, jnp.inf))


def _parts(steps: Steps, replicon: Array, valley: Array, phase: Array) -> Array:
    index = jnp.arange(replicon.size)
    lowest = index == steps.count - 1
    atom = (replicon > 0) & (lowest | (index == 0)) | lowest & (phase == Continuous.SG_IV)
    atom |= (replicon > 0) & valley & jnp.roll(valley, -1)
    whole = phase == Continuous.SG_I
    return numbered((index < steps.count) & (whole | ~atom), valley & ~whole)[:-1]


def classify_phase(steps: Steps, test: OptimalityTest, coarse_replicon: Array) -> Verdict:
    """Name a phase only if every sign that it rests on exceeds its error."""
    index, replicon = jnp.arange(steps.u.size), test.at.forces.replicon
    used, bottom = index < steps.count, steps.count - 1
    negative, positive, *_ = replicon_signs(steps, test, coarse_replicon)
    incomplete, alone = test.distant > test.G_error, test.distant < -test.G_error
    optimal = ~negative.any() & ~incomplete & (test.peak.max() < 10 * test.G_error)
    clear = (positive | ~used).all() & alone

    # Stretch j lies between the overlaps j - 1 and j.
    valley, (first, last) = test.gains.plateau, unstable_stretch(steps, replicon)
    plateau = valley & (test.trough < -test.noise)
    # An overlap that unstable stands for a part that has no steps yet, which may fill the valley.
    plateau &= ~(used & (replicon < _UNSTABLE))
    lowest = index == bottom
    # A plateau may be narrower than the lowest step.
    bend = _LEAST_BEND + STEP_ERROR * jnp.abs(replicon[bottom])
    flat = (bottom > 0) & (test.bend > bend)
    # Narrow steps are solved roughly, and may have a positive replicon with no plateau beside it.
    single = ~(valley & ~lowest).any() & negative[0] & ((last > first) | (replicon[0] < _KINK))
    # A plateau that is too narrow to show would lie in a step that is wider than its neighbours.
    widths = jnp.where(used & (index > 0), jnp.diff(steps.u**0.25, prepend=0.0), jnp.inf)
    widest = widths > _WIDER * jnp.maximum(jnp.roll(widths, 1), jnp.roll(widths, -1))
    single &= ~(widest & used & (test.inner_bend > _LEAST_BEND)).any()
    # So a positive replicon at q_min must stand out from their ripple, if nothing else shows one.
    rippled = replicon[bottom] < -_RIPPLE * replicon[bottom - 1]
    rippled &= (test.bend < 0) & ~plateau[bottom]
    phase = jnp.select(
        [
            (plateau & (~lowest | negative)).any() | plateau[bottom] & positive[0],
            single & (positive[bottom] & ~rippled | flat),
            single & negative[bottom] & ~valley[bottom] & (_highest_bend(test) < _LEAST_BEND),
        ],
        [Continuous.MIXED, Continuous.SG_IV, Continuous.SG_I],
        Continuous.UNRESOLVED,
    )
    resolved = jnp.where(optimal, clear, alone & negative.any())
    phase = jnp.where(resolved, jnp.where(optimal, bottom, phase), Continuous.UNRESOLVED)
    # More steps show a narrow plateau, though they do not help a replicon that has no sign.
    coarse = (phase == Continuous.UNRESOLVED) & (negative[bottom] | rippled) & (bottom <= FOR_PHASE)
    return Verdict(optimal, incomplete, _parts(steps, replicon, valley, phase), phase, coarse)
