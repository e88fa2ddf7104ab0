"""Theories that users declare: scalars, branches, starts, variances and several channels."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_is_solution
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import norm

import rsbjax as rsb
from rsbjax import replica
from rsbjax.replica.abstract import prepared

SPHERE, ERRORS = rsb.Spherical(), rsb.Power(0)


def assert_meets(sol, within, **expected):
    """Each error bar covers a value of 10 digits, and is no wider than it should be."""
    found = sol.to_dict()
    for name, value in expected.items():
        error = found["error"][name]
        assert abs(found[name] - value) <= error + 3e-9 and error < within[name], name


class Spike(replica.Model):
    """Spherical SK, plus -j M^4: the field is 4 j M^3, and the energy that is left 3 j M^4."""

    j: jax.Array = eqx.field(converter=jnp.float64)
    T: jax.Array = eqx.field(converter=jnp.float64)
    scalars = {"M": (-1, 1)}

    def theory(self, M):
        channel = replica.Covariance({2: 0.5}, field=4 * self.j * M**3)
        return replica.Theory(SPHERE, channel, energy=3 * self.j * M**4)

    def outputs(self, state):
        return {"generalisation_error": jnp.arccos(state.scalars["M"]) / jnp.pi}


@pytest.mark.slow
def test_fit_takes_scalars():
    model = Spike(1.0, 1.0)
    fit = rsb.fit(model, rsb.RS(), progress=False)
    assert fit.converged and fit.free_energy == pytest.approx(
        float(rsb.solve(model).free_energy), 1e-8
    )


def spike_at(M, j, T):
    """f at a fixed M, which is replica symmetric, with the rest of the spins on a sphere."""

    def minus(u):
        q, Q = 1 - u, 1 - M * M
        return (T * np.log(u) + T * (Q - u) / u + (1 - q * q) / (2 * T)) / 2

    inner = minimize_scalar(minus, bounds=(1e-6, 1 - M * M), options={"xatol": 1e-13})
    return -min(inner.fun, minus(1 - M * M)) - j * M**4


def spike_minimum(j, T):
    found = minimize_scalar(spike_at, bounds=(0.7, 0.999), args=(j, T), options={"xatol": 1e-9})
    return found.x, found.fun


@pytest.mark.parametrize(("j", "T"), [(0.9, 0.3), (1.3, 0.3), (1.6, 1.2), (2.2, 1.2)])
def test_the_lowest_minimum_and_a_metastable_one(j, T):
    (M, polarised), level = spike_minimum(j, T), spike_at(0.0, j, T)
    high, low = (rsb.solve(Spike(j, T), branch={"M": start}) for start in (1.0, 0.1))
    assert high.scalars["M"] == pytest.approx(M, abs=1e-6) and high.error.scalars["M"] < 1e-7
    assert high.free_energy == pytest.approx(polarised, abs=1e-9)
    assert low.scalars["M"] == 0 and low.free_energy == pytest.approx(level, abs=1e-9)
    assert rsb.solve(Spike(j, T)).to_dict()["M"] == pytest.approx(M * (polarised < level), abs=1e-6)
    mirrored = rsb.solve(Spike(j, T), branch={"M": -0.95})
    assert mirrored.scalars["M"] == pytest.approx(-M, abs=1e-6)


def test_energy_entropy_and_outputs():
    j, T, step = 1.3, 0.5, 1e-4
    sol, M = rsb.solve(Spike(j, T)), spike_minimum(j, T)[0]
    entropy = (spike_minimum(j, T - step)[1] - spike_minimum(j, T + step)[1]) / (2 * step)
    assert sol.entropy == pytest.approx(entropy, abs=1e-7)
    assert sol.energy == pytest.approx(float(sol.free_energy) + T * entropy, abs=1e-7)
    assert sol.scalars["generalisation_error"] == pytest.approx(np.arccos(M) / np.pi, abs=1e-6)
    carried = sol.error.scalars["M"] / (np.pi * np.sqrt(1 - M * M))
    assert sol.error.scalars["generalisation_error"] == pytest.approx(float(carried), rel=1e-3)
    assert "\ngeneralisation_error 0." in repr(sol) and "Spike: j = 1.3, T = 0.5" in repr(sol)


def test_scalars_flow_into_sweeps_and_files(tmp_path):
    model, grid = Spike(1.0, 0.3), {"j": [0.9, 1.3], "T": [0.3, -1.0]}
    for name in "line.csv", "line.nc":
        options = {"opf": True, "save": tmp_path / name, "progress": False}
        found = rsb.sweep(model, grid, branch={"M": 1.0}, **options)
        assert rsb.load_sweep(tmp_path / name).equals(found)
        with pytest.raises(ValueError, match="differs in its branch"):
            rsb.sweep(model, grid, **options)
    sol = rsb.solve(Spike(0.9, 0.3), branch={"M": 1.0})
    assert_is_solution(found.sel(j=0.9, T=0.3), sol)
    with pytest.raises(ValueError, match="without branch="):
        rsb.boundaries(found, like=model)
    assert found.M.sel(T=-1.0).isnull().all() and "generalisation_error_error" in found

    sol.save(tmp_path / "sol.nc")
    loaded = rsb.load(tmp_path / "sol.nc", like=model)
    assert loaded.to_dict() == sol.to_dict() and loaded.settings == sol.settings
    np.testing.assert_array_equal(loaded.opf._steps.scalars, sol.opf._steps.scalars)
    with pytest.raises(ValueError, match="like=model"):
        rsb.load(tmp_path / "sol.nc")
    with pytest.raises(ValueError, match="is not the one that was solved for"):
        rsb.load(tmp_path / "sol.nc", like=Pair(1.0, 1.0))


@pytest.mark.slow
def test_derivatives_of_scalars_under_jit_and_vmap():
    def numbers(j):
        sol = rsb.solve(Spike(j, 0.5))
        return jnp.stack([sol.free_energy, sol.scalars["M"]])

    j, step = np.array([1.3, 2.0]), 1e-3
    slopes = jax.jit(jax.vmap(jax.jacfwd(numbers)))(j)
    for own, (by_f, by_M) in zip(j, slopes, strict=True):
        below, M, above = (spike_minimum(own + side * step, 0.5)[0] for side in (-1, 0, 1))
        assert by_f == pytest.approx(-(M**4), abs=1e-6)
        assert by_M == pytest.approx((above - below) / (2 * step), rel=1e-3)


class Pair(replica.Model):
    """A spherical ferromagnet, with a second scalar that follows the first through the energy."""

    J: jax.Array = eqx.field(converter=jnp.float64)
    T: jax.Array = eqx.field(converter=jnp.float64)
    scalars = {"M": (-1, 1), "a": (-3, 1.2)}

    def theory(self, M, a):
        halves = [replica.Covariance(lambda q: q * q / 4, field=self.J * M / 2)] * 2
        energy = self.J * M**2 / 2 + SPRING * (a - 2 * M**2 - SHIFT) ** 2
        return replica.Theory(SPHERE, halves, energy=energy)


SPRING, SHIFT = 0.3, 0.0


@pytest.mark.slow
def test_two_scalars_a_range_that_is_too_narrow_and_a_changed_global(monkeypatch):
    """Kosterlitz, Thouless and Jones's M^2 = (1 - 1 / J^2)(1 - T / J)."""
    sol, square = rsb.solve(Pair(1.5, 0.5)), (1 - 1 / 1.5**2) * (1 - 0.5 / 1.5)
    assert_meets(sol, {"M": 1e-7, "a": 1e-7}, M=np.sqrt(square), a=2 * square)
    with pytest.raises(rsb.ConvergenceError, match="widen that range"):
        rsb.solve(Pair(4.0, 0.5))
    monkeypatch.setitem(globals(), "SHIFT", -1.0)
    assert rsb.solve(Pair(1.5, 0.5)).scalars["a"] == pytest.approx(2 * square - 1, abs=1e-8)
    held = rsb.free_energy(sol.model, sol.opf.steps(), scalars=sol.scalars)
    assert held == pytest.approx(float(sol.free_energy), abs=1e-9)


# The three states below are from a separate program, which solves for x(q) by the method of lines.


class Biased(replica.Model):
    alpha: jax.Array = eqx.field(converter=jnp.float64)
    T: jax.Array = eqx.field(converter=jnp.float64)
    scalars = {"bias": (-0.5, 1.5)}

    def theory(self, bias):
        start = replica.Points([bias, -bias], [0.7, 0.3])
        return replica.Theory(SPHERE, replica.Patterns(self.alpha, ERRORS, start=start))


class TwoLabels(Biased):
    def theory(self, bias):
        signs = (0.7, -bias), (0.3, bias)
        return replica.Theory(
            SPHERE, [replica.Patterns(p * self.alpha, ERRORS, b) for p, b in signs]
        )


WITHIN = {"free_energy": 1e-7, "q_min": 1e-3, "q_ea": 1e-3, "bias": 1e-5, "R": 1e-5}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Biased, TwoLabels])
def test_a_learned_bias(kind):
    sol = rsb.solve(kind(4.0, 0.1), branch={"bias": 0.0})
    numbers = {"free_energy": 0.5275460808, "q_min": 0.7354149378, "q_ea": 0.9512203347}
    assert sol.phase == "SG-I"
    assert_meets(sol, WITHIN, **numbers, bias=0.5776805062)


@pytest.mark.slow
def test_a_bias_at_zero_temperature_and_in_the_satisfiable_phase():
    """The RS capacity is the greatest over the bias of 1 / E[(z - b)+^2]."""

    def distance(b):
        return (1 + b * b) * norm.sf(b) - b * norm.pdf(b)

    best = minimize_scalar(lambda b: 0.7 * distance(b) + 0.3 * distance(-b), tol=1e-10)
    below, beyond = (rsb.solve(Biased(share / best.fun, 0.0)) for share in (0.99, 1.2))
    assert below.free_energy == 0 and below.q_ea > 0.98
    assert below.scalars["bias"] == pytest.approx(best.x, abs=5e-3)
    errors = beyond.stabilities.mean(lambda y: y < -1e-12)
    assert beyond.free_energy > 0 and errors == pytest.approx(
        float(beyond.energy) * best.fun / 1.2, rel=1e-4
    )


class Student(replica.Model):
    T: jax.Array = eqx.field(converter=jnp.float64)
    scalars = {"R": (0, 0.9)}

    def theory(self, R):
        def pdf(t):
            return jnp.exp(-t * t / 2) * jnp.where(t > 0, 0.8, 0.2)

        start = replica.Density(pdf, [-7, 0, 7], scale=R)
        patterns = replica.Patterns(4.0, ERRORS, start=start, variance={1: 1 - R * R})
        return replica.Theory(SPHERE, patterns, entropy=jnp.log(1 - R * R) / 2)


@pytest.mark.slow
def test_a_noisy_teacher():
    sol, R = rsb.solve(Student(0.1)), 0.6044357354
    q_min, q_ea = ((q - R * R) / (1 - R * R) for q in (0.8349301737, 0.9584174996))
    assert sol.phase == "SG-I"
    assert_meets(sol, WITHIN, free_energy=0.4779416656, R=R, q_min=q_min, q_ea=q_ea)


class Committee(replica.Model):
    T: jax.Array = eqx.field(converter=jnp.float64)

    def theory(self):
        def variance(q):
            return jnp.arcsin(q / 1.5) / np.arcsin(1 / 1.5)

        return replica.Theory(SPHERE, replica.Patterns(1.9, ERRORS, 0.35, variance=variance))


@pytest.mark.slow
def test_a_wide_committee_of_erf_units():
    sol = rsb.solve(Committee(0.12))
    assert sol.phase == "SG-I"
    assert_meets(sol, WITHIN, free_energy=0.4011767295, q_min=0.7159867837, q_ea=0.9014309607)
    assert sol.opf.beta_x(0.8) == pytest.approx(4.027616717, rel=2e-3)


@pytest.mark.slow
def test_a_branch_of_the_self_overlap():
    """Ghatak and Sherrington's paramagnet has Q = 2 e / (w + 2 e), with e = exp(Q / 2 T^2)."""
    T, w = 0.2, 100.0
    model = rsb.SpinGlass({2: 0.5}, T, spins=rsb.Discrete([-1, 0, 1], [1, w, 1]))
    Q = brentq(lambda Q: Q - 1 / (1 + w / 2 * np.exp(-Q / (2 * T * T))), 0, 0.07)
    dilute, dense = (rsb.solve(model, branch={"self_overlap": start}) for start in (0.01, 0.9))
    assert dilute.scalars["self_overlap"] == pytest.approx(Q, abs=1e-8) and dilute.q_ea == 0
    assert dense.self_overlap > dense.q_ea > 5 * Q


@pytest.mark.slow
def test_the_spde_from_a_density():
    """With f = y^2 / 2 at T = 1 the drift is linear, so each point spreads as a Gaussian."""
    start, opf = replica.Density(lambda t: t, [0, 1], scale=2.0), rsb.StepOPF([0.3, 0.6], [0.5])
    fields = rsb.ppde(lambda y: y * y / 2, opf, 1.0, start=start)
    upper, lower = 1.4, 1.55  # 1 plus the integral of x from each overlap
    assert fields.value == pytest.approx(
        (np.log(upper) + np.log(lower / upper) / 0.5 + (0.3 + 2) / lower) / 2, abs=1e-9
    )
    ratio = np.array([1, upper / lower])
    density = fields.weights * rsb.spde(fields)
    np.testing.assert_allclose((density * fields.y).sum(1), 4 / 3 * ratio, atol=1e-7)
    squares = ratio**2 * 2.3 + np.array([0, 0.3 * upper / lower])
    np.testing.assert_allclose((density * fields.y**2).sum(1), squares, atol=1e-7)


def declared(theory, **members):
    fields = {"__annotations__": {"T": jax.Array}, "theory": theory}
    return type(replica.Model)("Own", (replica.Model,), fields | members)(jnp.ones(()))


class Shadowed(Spike):
    scale: float


def test_a_temperature_may_be_a_whole_number():
    assert prepared(declared(glass)._with(T=0)).T.dtype == float


def glass(self, **scalars):
    return replica.Theory(SPHERE, replica.Covariance({2: 0.5}))


def storing(**options):
    return lambda self: replica.Theory(SPHERE, replica.Patterns(1.0, ERRORS, **options))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: rsb.solve(Spike(1.0, 1.0), branch={"m": 1.0}), "scalars are: M"),
        (lambda: rsb.solve(Spike(1.0, 1.0), branch={"M": 2.0}), "between -1 and 1"),
        (lambda: rsb.solve(Spike(1.0, 1.0), branch=1.0), "branch must give"),
        (lambda: rsb.solve(rsb.SK(), branch={"self_overlap": 0.5}), "scalars are: none"),
        (lambda: rsb.free_energy(Spike(1.0, 1.0), rsb.StepOPF([0.5])), "pass scalars="),
        (lambda: declared(glass, scalars={"M": (1, 0)}), "finite range"),
        (lambda: declared(glass, scalars={"energy": (0, 1)}), "called 'energy'"),
        (lambda: Shadowed(1.0, 1.0, 2.0), "another name"),
        (lambda: rsb.solve(declared(lambda self: None)), "must return a replica.Theory"),
        (lambda: rsb.solve(declared(storing(kappa=0.0, variance=jnp.exp))), "vanish at q = 0"),
        (lambda: rsb.solve(declared(storing(variance=jnp.sin))), "variance must rise"),
        (lambda: rsb.solve(declared(storing(start=0.5))), "start must be"),
        (
            lambda: rsb.solve(
                declared(lambda self: replica.Theory(SPHERE, replica.Covariance({2: self.T})))
            ),
            "must not depend on T",
        ),
        (lambda: replica.Theory(SPHERE, []), "channels must be"),
        (lambda: replica.Theory(ERRORS, replica.Covariance({2: 1.0})), "prior must be"),
        (
            lambda: replica.Theory(
                rsb.Ising(), [replica.Covariance({2: 1.0}, 0.1), replica.Patterns(1.0, ERRORS)]
            ),
            "A field needs",
        ),
        (lambda: replica.Points([0.0, 1.0], [1.0, -1.0]), "not negative"),
        (lambda: replica.Density(jnp.exp, [0, np.inf]), "edges must be finite"),
    ],
)
def test_bad_declarations(call, words):
    with pytest.raises(ValueError, match=words):
        call()
