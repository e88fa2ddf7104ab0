"""The phase of a step function, from the signs of its replicons and of G."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rsbjax.parisi.steps import Steps
from rsbjax.solver.codes import Continuous
from rsbjax.solver.extrapolation import History
from rsbjax.solver.optimality import Survey

# A bend at q_min below this is no plateau. All of kappa = 0 at high T lies on that borderline.
_LEAST_BEND = 1e-3
# A replicon below this stands for minus infinity.
_KINK = -1e20
# A peak of G this many times the last gain belongs to another part of x(q).
_OUTLIER = 300

STEP_ERROR = 7.0
"""That bend's error over the replicon that finite steps leave at q_min; up to 3.7 was seen."""


class Verdict(NamedTuple):
    """What the optimality test found."""

    optimal: Array
    """No change of x(q) raises the objective, as far as can be told."""
    incomplete: Array
    """An overlap is missing, far from all the others."""
    divided: Array
    """A plateau lies between two continuous parts."""
    phase: Array
    """The phase that these steps are, or approximate."""


def any_stable(steps: Steps, replicon: Array) -> Array:
    """Whether some overlap has a positive replicon."""
    return ((replicon > 0) & (jnp.arange(replicon.size) < steps.count)).any()


def unstable_stretch(steps: Steps, replicon: Array) -> tuple[Array, Array]:
    """The first and last overlap with a negative replicon.

    Steps that approximate a continuous x(q) have negative replicons at both ends, while an overlap
    beside a plateau has a positive one.
    """
    index = jnp.arange(replicon.size)
    unstable = (replicon < 0) & (index < steps.count)
    return jnp.argmax(unstable), jnp.where(unstable, index, 0).max()


def neglected(history: History, survey: Survey) -> Array:
    """What more steps would gain in a place that the last ones did not refine, roughly.

    Steps do not cross a plateau, so one continuous part can converge while another has too few.
    That shows as a peak of G far above the last gain.
    """
    excess = survey.peak.max() - survey.noise - _OUTLIER * jnp.abs(jnp.diff(history.objective)[-1])
    return jnp.where((history.steps[-1] > 0) & (excess > 0), excess / 10, 0.0)


def judge(steps: Steps, survey: Survey, coarse_replicon: Array) -> Verdict:
    """Compare the signs with their errors, which another discretisation's replicons give."""
    index, replicon = jnp.arange(steps.u.size), survey.at.forces.replicon
    used, bottom = index < steps.count, steps.count - 1
    # At T = 0 the top overlap's chi has jumps, which the grid places only to 1e-6.
    floor = jnp.where(steps.pinned & (index == 0), 1e-5, 1e-9)
    error = floor + jnp.minimum(2 * jnp.abs(replicon - coarse_replicon), jnp.abs(replicon) + 1e-7)
    negative = used & ((replicon < -error) | (jnp.maximum(replicon, coarse_replicon) < -1))
    positive = used & (replicon > error)
    incomplete = survey.distant > survey.doubt
    optimal = ~negative.any() & ~incomplete & (survey.peak.max() < 10 * survey.doubt)
    clear = (positive | ~used).all() & (survey.distant < -survey.doubt)

    first, last = unstable_stretch(steps, replicon)
    inner = (index > first) & (index <= last)
    bumps = jnp.where(inner, survey.peak, 0.0).max()
    plateau = (inner & (survey.trough < -10 * (bumps + survey.doubt))).any()
    # A plateau may be narrower than the lowest step.
    flat = (bottom > 0) & (survey.bend > _LEAST_BEND + STEP_ERROR * jnp.abs(replicon[bottom]))
    shape = jnp.select(
        [plateau | (first > 0) | (last < bottom - 1), flat | (last < bottom)],
        [Continuous.MIXED, Continuous.SG_IV],
        Continuous.SG_I,
    )
    signed = negative | positive
    signed_ends = signed[0] & (signed[bottom] | flat)
    # A kink at the top overlap stays however many steps are added, even if they gain too little.
    decided = (
        ((last > first) | (replicon[0] < _KINK)) & signed_ends & (survey.distant < -survey.doubt)
    )
    # Narrow steps are solved roughly, and may have a positive replicon with no plateau beside it.
    deep = (index > 0) & (index < bottom) & (survey.trough < -survey.doubt)
    decided &= (shape != Continuous.MIXED) | plateau | deep.any()
    phase = jnp.where(optimal, bottom, shape)
    resolved = jnp.where(optimal, clear, decided)
    return Verdict(optimal, incomplete, plateau, jnp.where(resolved, phase, Continuous.UNRESOLVED))
