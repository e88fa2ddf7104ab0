"""The entry points: choose the criterion that fixes a capacity, and invert it for a margin."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rsbjax._core.checks import Check, enforce, real
from rsbjax._core.control import is_concrete
from rsbjax._core.stages import stage
from rsbjax.analysis.capacities import convex
from rsbjax.analysis.capacities.counting import zero_entropy
from rsbjax.analysis.capacities.jamming import jamming
from rsbjax.analysis.capacities.result import Capacity
from rsbjax.ansatz.abstract import AbstractAnsatz
from rsbjax.ansatz.staircase import AbstractStaircase, FullRSB
from rsbjax.errors import ConvergenceError
from rsbjax.models.committee import TreeCommittee
from rsbjax.models.discrete import AbstractDiscrete, Discrete
from rsbjax.models.labels import RandomLabels, Teacher
from rsbjax.models.perceptron import Perceptron
from rsbjax.models.prior import Prior
from rsbjax.models.spectrum import Spectrum
from rsbjax.replica.abstract import NUMBERS, Observables, prepared
from rsbjax.replica.overlap_functions import Identity
from rsbjax.replica.potential import AbstractPotential
from rsbjax.replica.prior import AbstractMeasure
from rsbjax.solver.codes import Phase
from rsbjax.solver.settings import checked_settings
from rsbjax.solver.solve import solve

DEFAULT_TOL = 1e-6

Machine = Perceptron | TreeCommittee
# The relative error of a closed form.
_EXACT = 1e-11
# A slope of the variance beyond this stands for infinity, as with sign units; and one below its
# inverse for 0, as when the student is a teacher who makes no mistakes.
_ENDLESS = 1e7
_UNSTABLE = (
    "Replica symmetry is broken before the RS criterion is met, so that is no capacity, and for "
    "{} there is no broken-symmetry one here: pass ansatz=RS() for the RS value, an upper bound."
)


def _closed(model: Machine, alpha: ArrayLike, norm: ArrayLike, stable: ArrayLike) -> Capacity:
    alpha, norm = jnp.asarray(alpha, float), jnp.asarray(norm, float)
    error = jnp.where(jnp.isinf(alpha), 0.0, _EXACT * alpha)
    method = "unbounded" if is_concrete(alpha) and jnp.isinf(alpha) else "RS"
    return Capacity(alpha, error, method, norm, jnp.asarray(stable), model, None)


@stage(heavy=False)
def _symmetric(model: Machine) -> tuple[Array, Array, dict[str, Array]]:
    """The RS capacity on the sphere, whether it is stable, and the scalars there."""
    place = model.roomiest()
    (patterns,) = model._declared(place).patterns
    alpha = 1 / patterns.at_capacity()[0]
    slope = (patterns.variance or Identity()).derivative(jnp.ones(()), 1)
    endless = (slope > _ENDLESS) | (slope < 1 / _ENDLESS) & (alpha > _ENDLESS**0.5)
    stable = model.symmetric_at_capacity() | endless
    return jnp.where(endless, jnp.inf, alpha), stable, model.ranges().values(place)


def _with_scalars(result: Capacity, scalars: dict[str, Array]) -> Capacity:
    model, one = result._model, jnp.ones(())
    own = {name: scalars[name] for name in model.scalars}
    outputs = model.outputs(Observables(*[one] * len(NUMBERS), own))  # type: ignore[arg-type, call-arg]
    return dataclasses.replace(result, scalars=own | dict(outputs))


def _spherical(model: Machine, ansatz: AbstractStaircase, tol: float) -> Capacity:
    (alpha, stable, scalars), full = _symmetric(model), isinstance(ansatz, FullRSB)
    if ansatz.k == 0 or is_concrete(stable) and stable:
        return _with_scalars(_closed(model, alpha, 1.0, stable), scalars)
    if not is_concrete(stable):
        return _with_scalars(
            _closed(model, jnp.where(stable, alpha, jnp.nan), 1.0, stable), scalars
        )
    jammed = solve(jamming(model), ansatz, tol=tol)
    method = "full RSB" if full else Phase.word(ansatz.k)
    numbers = -jammed.free_energy, jammed.error.free_energy
    result = Capacity(*numbers, method, jammed.self_overlap, jammed.stable, model, jammed)
    return _with_scalars(result, jammed.scalars)


def _correlated(model: Perceptron, spectrum: Spectrum) -> Capacity:
    allowed, hidden = model.allowed(), (spectrum.eigenvalues == 0) @ spectrum.weights > 0
    endless = hidden & allowed.surround_origin()
    margin = (allowed.points.size == 1) & allowed.pieces[-1] & (allowed.points[0] >= 0)
    if is_concrete((margin, endless)) and not (margin | endless):
        raise ConvergenceError(
            "With a spectrum the capacity is known for a margin kappa >= 0, where replica symmetry "
            "holds: for other constraints, find where solve's free energy turns positive."
        )
    alpha, norm = convex.correlated(spectrum, jnp.where(margin, allowed.points[0], 0.0))
    other = jnp.where(endless, jnp.array([jnp.inf, 0.0]), jnp.nan)
    alpha, norm = jnp.where(margin, jnp.stack([alpha, norm]), other)
    return _closed(model, alpha, norm, True)


def _continuous(model: Perceptron, prior: Prior, ansatz: AbstractStaircase) -> Capacity:
    allowed = model.allowed()
    alpha, norm = convex.bounded(allowed, prior.support)
    stable = bool(allowed.connected()) or alpha == np.inf
    if not stable and ansatz.k:
        raise ConvergenceError(_UNSTABLE.format("a Prior"))
    return _closed(model, alpha, norm, stable)


def _discrete(model: Machine, synapses: AbstractDiscrete, ansatz: AbstractStaircase) -> Capacity:
    values = synapses.table()[0]
    if isinstance(model, Perceptron) and model.allowed().surround_origin() and (values == 0).any():
        return _closed(model, jnp.inf, 0.0, True)
    # Multiplicities change the number of solutions, but not whether there is one.
    plain = Discrete(values) if isinstance(synapses, Discrete) else synapses
    single = model._with(synapses=plain)
    alpha, error, solution = zero_entropy(single, values.size)
    if not solution.stable and ansatz.k:
        raise ConvergenceError(_UNSTABLE.format("discrete synapses"))
    numbers = jnp.asarray(alpha), jnp.asarray(error)
    result = Capacity(
        *numbers, "zero entropy", solution.self_overlap, solution.stable, model, solution
    )
    return _with_scalars(result, solution.scalars)


def capacity(
    kappa: ArrayLike = 0.0,
    *,
    potential: AbstractPotential | None = None,
    synapses: AbstractMeasure | None = None,
    spectrum: Spectrum | None = None,
    labels: RandomLabels | Teacher | None = None,
    bias: bool = False,
    model: Machine | None = None,
    ansatz: AbstractAnsatz = FullRSB(),  # noqa: B008
    tol: float = DEFAULT_TOL,
) -> Capacity:
    """The largest load at which every pattern has a stability where the potential is least.

    The RS capacity of spherical synapses works under `jit`, `vmap` and `grad`, with a spectrum too.
    There it is NaN where it is unstable.

    Args:
        kappa: The margin.
        potential: By default `Power(0)`. Only where it is least matters.
        synapses: By default `Spherical()`.
        spectrum: That of correlated patterns. The load then counts all inputs, zero modes included.
        labels: As for `Perceptron`. With a `Teacher`, the capacity is where fitting ends.
        bias: As for `Perceptron`.
        model: A `Perceptron` or a `TreeCommittee`, in place of the arguments from `potential` on.
            Its own alpha, kappa and T are ignored.
        ansatz: By default the true capacity. `RS()` and `KRSB(k)` give upper bounds on request.
        tol: The relative error of a broken-symmetry value. Others are always good to 1e-9.

    Raises:
        ValueError: If an argument is invalid.
        ConvergenceError: If the RS criterion is unstable and no other is available, or `tol` could
            not be reached.
    """
    tol = checked_settings(ansatz, tol, 1).tol
    if not isinstance(ansatz, AbstractStaircase):
        raise ValueError("A capacity takes the ansatz FullRSB(), RS() or KRSB(k).")
    parts: dict[str, Any] = {
        "potential": potential,
        "synapses": synapses,
        "spectrum": spectrum,
        "labels": labels,
    }
    if model is None:
        model = Perceptron(1.0, kappa, **parts, bias=bias)
    elif not isinstance(model, Machine) or bias or any(part is not None for part in parts.values()):
        raise ValueError(
            "model must be a Perceptron or a TreeCommittee, which brings its own parts."
        )
    model = prepared(model._with(alpha=jnp.ones(()), kappa=real("kappa", kappa), T=jnp.zeros(())))
    enforce(model.checks() + model.admits(jnp.array(True)))
    spectrum = getattr(model, "spectrum", None)
    if spectrum is not None or isinstance(model.synapses, Prior):
        if not isinstance(model, Perceptron) or model.bias:
            raise ValueError(
                "With a bias or hidden units, a capacity takes no Prior and no spectrum."
            )
        if spectrum is not None:
            return _correlated(model, spectrum)
    if model.synapses.independent and not is_concrete(model):
        raise ValueError("With these synapses a capacity cannot run inside jit, vmap or grad.")
    if isinstance(model.synapses, AbstractDiscrete):
        return _discrete(model, model.synapses, ansatz)
    if isinstance(model.synapses, Prior) and isinstance(model, Perceptron):
        return _continuous(model, model.synapses, ansatz)
    return _spherical(model, ansatz, tol)


def margin(alpha: ArrayLike, *, spectrum: Spectrum | None = None) -> Array:
    """The largest margin at which spherical synapses store this load: the inverse of `capacity`.

    It works under `jit`, `vmap` and `grad`, where it is NaN in place of an error.

    Args:
        alpha: The load, in patterns per synapse.
        spectrum: That of correlated patterns.

    Raises:
        ValueError: If the load exceeds 2 rank / N, beyond which no margin is positive.
    """
    alpha, spectrum = real("alpha", alpha), Spectrum([1.0]) if spectrum is None else spectrum
    if not isinstance(spectrum, Spectrum) or alpha.ndim:
        raise ValueError("margin takes a single load and a Spectrum: use jax.vmap for several.")
    most = convex.largest_load(spectrum)
    checks = [
        Check(alpha > 0, "alpha must be positive, not {}.", alpha),
        Check(
            alpha <= most * (1 + 1e-14),
            "No margin is positive beyond a load of 2 rank / N = {:.10g}.",
            most,
        ),
    ]
    enforce(checks)
    valid = checks[0].holds & checks[1].holds
    return jnp.where(valid, convex.largest_margin(spectrum, jnp.where(valid, alpha, most)), jnp.nan)
