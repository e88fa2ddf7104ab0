"""Spin glasses. Published values are for the covariance N q^p / 2."""

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_covers
from scipy.optimize import brentq
from scipy.special import logsumexp

import rsbjax as rsb
from rsbjax.cli import main

Z = np.linspace(-10, 10, 4001)
DZ = np.exp(-(Z**2) / 2) / np.exp(-(Z**2) / 2).sum()
SPHERE = rsb.Spherical()


def moment(sol, n):
    """The mean of q^n over P(q), from the steps."""
    steps, T = sol.opf.steps(), float(sol.model.T)
    return float(jnp.diff(T * steps.beta_x, prepend=0.0, append=1.0) @ steps.q**n)


def test_sk_ground_state():
    # Oppermann, Schmidt and Sherrington's value.
    sol = rsb.solve(rsb.SK())
    assert_covers(sol, "free_energy", -0.7631667265, 6e-10)
    assert_covers(sol, "entropy", 0.0)
    assert_covers(sol, "eta", 0.0)
    assert sol.phase == "SG-I" and sol.error.free_energy < 1e-7 and sol.self_overlap == 1
    assert "N (0.5 q^2)" in str(sol)


@pytest.mark.slow
def test_sk_ground_state_to_nine_digits():
    sol = rsb.solve(rsb.SK(), tol=1e-9)
    assert abs(sol.free_energy + 0.7631667265) < 1e-9 and sol.error.free_energy < 1e-9


@pytest.mark.parametrize(
    "k, f", [(0, -0.7978846), (1, -0.7652594), (2, -0.7636080), (3, -0.7633135)]
)
def test_sk_ladder(k, f):
    sol = rsb.solve(rsb.SK(), rsb.KRSB(k))
    assert abs(sol.free_energy - f) < 5e-8 and not sol.stable and sol.entropy < 0
    if k == 0:
        assert_covers(sol, "eta", np.sqrt(2 / np.pi))
        assert_covers(sol, "entropy", -1 / (2 * np.pi))


def test_sk_at_half_the_critical_temperature():
    sol = rsb.solve(rsb.SK(0.5))
    assert_covers(sol, "free_energy", -0.791177575, 2e-9)
    assert_covers(sol, "q_ea", 0.63816, 2e-5)


@pytest.mark.parametrize("T", [0.01, 0.5, 0.99])
def test_sk_identities(T):
    sol = rsb.solve(rsb.SK(T))
    assert sol.phase == "SG-I" and sol.entropy > sol.error.entropy
    assert abs(sol.energy + (1 - moment(sol, 2)) / (2 * T)) < 2e-6
    # The susceptibility's error is that of the lowest step, which stands for x = 0 at q = 0.
    assert abs((1 - moment(sol, 1)) / T - 1) < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_symmetric_states_by_quadrature(seed):
    rng = np.random.default_rng(seed)
    mixture, T, h = dict(zip((1, 2, 5), rng.uniform(0, 0.3, 3), strict=True)), *rng.uniform(1, 2, 2)
    c = np.polynomial.Polynomial([mixture.get(p, 0) for p in range(6)])

    def fields(q):
        return (h + np.sqrt(c.deriv()(q)) * Z) / T

    q = brentq(lambda q: DZ @ np.tanh(fields(q)) ** 2 - q, 0, 1, xtol=1e-14)
    f = -T * DZ @ np.log(2 * np.cosh(fields(q))) - (c(1) - c(q) - (1 - q) * c.deriv()(q)) / (2 * T)
    sol = rsb.solve(rsb.SpinGlass(mixture, T, h))
    assert sol.phase == "RS"
    assert_covers(sol, "free_energy", f)
    assert_covers(sol, "q_ea", q)


@pytest.mark.parametrize("h", [3.0, 4.0, 10.0])
def test_strong_field(h):
    symmetric, sol = (rsb.solve(rsb.SK(0, h), ansatz) for ansatz in (rsb.RS(), rsb.FullRSB()))
    normal = jax.scipy.stats.norm
    assert_covers(symmetric, "free_energy", -(h * (2 * normal.cdf(h) - 1) + 2 * normal.pdf(h)))
    assert -1e-9 < sol.free_energy - symmetric.free_energy < 1e-7 and sol.entropy >= 0


def test_command_line(capsys):
    for line in "sk -T 0.5", "spin-glass --mixture 2=0.5,3=0 -T 0.5 --spins Ising":
        assert main(["solve", *line.split(), "--json"]) == 0
        assert abs(json.loads(capsys.readouterr()[0])["free_energy"] + 0.791177575) < 2e-8


@pytest.mark.slow
def test_sweep_of_a_mixture(tmp_path):
    line = "sweep spin-glass --spins spherical --mixture 3=0.5:2:2 -T 0.3:1.2:2 --tol 1e-6 --quiet"
    assert main([*line.split(), "--save", str(tmp_path / "s.nc")]) == 0
    found = rsb.load_sweep(tmp_path / "s.nc")
    assert found.phase.values.tolist() == [["1RSB", "RS"], ["1RSB", "RS"]]
    assert found.free_energy.sel({"mixture.3": 2, "T": 1.2}) == pytest.approx(-1 / 1.2, abs=1e-9)


def test_three_spin_ground_state():
    three, full = (rsb.solve(rsb.SpinGlass({3: 0.5}), a) for a in (rsb.KRSB(3), rsb.FullRSB()))
    assert abs(three.free_energy + 0.813174) < 5e-7 and abs(full.free_energy + 0.8132) < 1e-4
    assert full.phase == "SG-IV" and full.q_min == 0


@pytest.mark.parametrize("p", [6, 8, 9])
def test_a_second_step_is_found_however_close_to_one(p):
    one, full = (rsb.solve(rsb.SpinGlass({p: 0.5}), a) for a in (rsb.KRSB(1), rsb.FullRSB()))
    # Near q = 1 every such model is the same up to scale, so the gain goes with eta^3 c''^2.
    gain = (full.free_energy - one.free_energy) / (one.eta**3 * (p * (p - 1) / 2) ** 2)
    assert 0.045 < gain < 0.065 and full.free_energy > -np.sqrt(np.log(2))


def test_lowest_overlap_where_the_free_energy_hardly_depends_on_it():
    sol = rsb.solve(rsb.SpinGlass({10: 0.5}, 0.3, 0.2))
    m, v = float(sol.opf.steps().beta_x[-1]), 5 * float(sol.q_ea) ** 9
    y = 0.2 + np.sqrt(v) * Z
    weights = DZ * np.cosh(y / 0.3) ** (0.3 * m)
    assert sol.phase == "1RSB"
    assert abs(sol.q_min - (weights @ np.tanh(y / 0.3) / weights.sum()) ** 2) < 1e-7


def test_enumeration_approaches_sk():
    rng, sizes, means = np.random.default_rng(0), np.array([6, 10, 14]), []
    for n in sizes:
        spins = np.array(list(itertools.product([-1.0, 1.0], repeat=n - 1)))
        spins, (i, j) = np.pad(spins, ((0, 0), (0, 1)), constant_values=1), np.triu_indices(n, 1)
        energies = spins[:, i] * spins[:, j] @ rng.normal(size=(i.size, 1500)) / np.sqrt(n)
        free = -0.5 * (logsumexp(-energies / 0.5, axis=0) + np.log(2))
        means.append([energies.min(0).mean() / n, free.mean() / n])
    theory = np.array([rsb.solve(rsb.SK(T)).free_energy for T in (0.0, 0.5)])
    distances = np.array(means) - theory
    assert (distances > 0).all() and (np.diff(distances, axis=0) < 0).all()
    assert abs(np.polyfit(sizes ** (-2 / 3), distances, 1)[1]).max() < 0.03


@pytest.mark.parametrize(
    "mixture, T, h, phase, f",
    [
        ({3: 0.5}, 0, 0, "1RSB", -1.1716747793),
        ({3: 0.5, 16: 1 / 32}, 0, 0, "2RSB", -1.2876055305),
        ({3: 0.5}, 0.6, 0, "RS", -0.25 / 0.6),
        ({3: 0.5}, 0, 2, "RS", -np.sqrt(5.5)),
        # The integral of sqrt(c'').
        ({2: 0.5, 4: 0.02}, 0, 0, "SG-I", -(1.24**0.5 + np.arcsinh(0.24**0.5) / 0.24**0.5) / 2),
    ],
)
def test_spherical(mixture, T, h, phase, f):
    sol = rsb.solve(rsb.SpinGlass(mixture, T, h, spins=SPHERE))
    assert sol.phase == phase and sol.stable
    assert_covers(sol, "free_energy", f)


@pytest.mark.slow
def test_critical_temperatures():
    dynamic, static, gardner = rsb.critical_temperatures(rsb.SpinGlass({3: 0.5}, spins=SPHERE))
    assert abs(dynamic.value - np.sqrt(3 / 8)) < 1e-10 and abs(static.value - 0.5860539724) < 1e-10
    assert gardner is None and not static.continuous

    # Rizzo's values.
    found = rsb.critical_temperatures(rsb.SpinGlass({3: 0.5}))
    assert [t.value for t in found] == pytest.approx([0.681598, 0.651385, 0.24026], abs=5e-7)
    assert found.gardner.kind == "1RSB to SG-IV"
    assert abs(rsb.transition(rsb.SK(), "RS", {"T": (0.8, 1.3)}).value - 1) < 1e-8


@pytest.mark.slow
@pytest.mark.parametrize("T", [0.3, 0.98])
def test_at_line(T):
    def replicon(h):
        q = brentq(lambda q: DZ @ np.tanh((h + np.sqrt(q) * Z) / T) ** 2 - q, 1e-9, 1, xtol=1e-15)
        return 1 - DZ @ np.cosh((h + np.sqrt(q) * Z) / T) ** -4 / T**2

    found = rsb.transition(rsb.SK(T), "AT", {"h": (1e-3, 2.0)})
    assert abs(found.value - brentq(replicon, 1e-3, 2, xtol=1e-14)) <= found.error < 1e-5
    if T > 0.9:
        assert found.value**2 == pytest.approx(4 / 3 * (1 - T) ** 3, rel=0.05)


@pytest.mark.slow
def test_complexity():
    found = rsb.complexity(rsb.SpinGlass({3: 0.5}, spins=SPHERE), [0.7, 0.8, 1.0])
    # Crisanti and Sommers's closed form, at the states' energy.
    z = (-found.free_energy - np.sqrt(found.free_energy**2 - 4 / 3)) / 2
    exact = (-1 / 3 - np.log(1.5 * z**2) + z**2 - 2 / (9 * z**2)) / 2
    assert abs(found.complexity - exact).max() < 1e-9 and found.stable.all()
    assert np.isnan(rsb.complexity(rsb.SpinGlass({3: 0.5}, 0.62, spins=SPHERE)).complexity)

    # Between T_K and T_d the states and their number make up the paramagnet.
    T, model = 0.66, rsb.SpinGlass({3: 0.5}, 0.66)
    found = rsb.complexity(model)
    assert found.complexity > 1e-3
    assert abs(found.free_energy - T * found.complexity + T * np.log(2) + 0.25 / T) < 1e-9
    assert abs(rsb.complexity(rsb.SpinGlass({3: 0.5}, 0.651385)).complexity) < 1e-6


def test_algorithmic_threshold():
    for p in 3, 6:
        found = rsb.algorithmic_threshold(rsb.SpinGlass({p: 0.5}, spins=SPHERE))
        assert abs(found.energy + np.sqrt(2 * (p - 1) / p)) <= found.error < 2e-5
    found = rsb.algorithmic_threshold(rsb.SK())
    assert abs(found.energy + 0.7631667265) <= found.error
    # El Alaoui and Montanari's value, -0.8004(2), is a lower bound on this maximum.
    found = rsb.algorithmic_threshold(rsb.SpinGlass({3: 0.5}))
    assert -0.8004 < found.energy < -0.7998 and (np.diff(found.beta_x) < 0).any()


@pytest.mark.slow
def test_local_fields_and_files(tmp_path):
    for T in 0.0, 0.5:
        sol = rsb.solve(rsb.SK(T, 0.3))
        magnetised = sol.local_fields.mean(lambda y, T=T: (y + 0.3) * jnp.tanh(y / (T + 1e-14)))
        assert abs(magnetised / 2 + sol.energy) < 1e-6
        assert abs(sol.replicon((sol.q_min + sol.q_ea) / 2)) < 1e-4
        assert abs(sol.q_hat(0.7) - 0.7) < 1e-9
    sol.save(tmp_path / "sk.nc")
    loaded = rsb.load(tmp_path / "sk.nc")
    assert loaded.to_dict() == sol.to_dict() and loaded.model.mixture == {2: 0.5}

    sol = rsb.solve(rsb.SpinGlass({2: 0.5}, 0, 1.0, spins=SPHERE))
    assert sol.local_fields.mean(lambda y: jnp.array([y, y * y])) == pytest.approx([1.5, 4.5])


@pytest.mark.slow
def test_derivatives_and_functional():
    model = rsb.SK(0.5, 0.3)
    sol, by = rsb.solve(model), jax.grad(lambda model: rsb.solve(model).free_energy)(model)
    assert abs(by.T + sol.entropy) < 1e-6
    # The energy is the derivative by a factor on H.
    assert abs(by.mixture[2] + 0.3 * by.h - sol.energy) < 1e-6
    assert 0 < sol.free_energy - rsb.free_energy(model, sol.opf.steps()) < 1e-7


def symmetric_state(values, weights, T, h):
    """f and Q of SK's RS state with these spins, by iteration."""
    q, Q, s = 0.5, 1.0, np.array(values, float)
    for _ in range(400):
        logs = np.log(weights) + s * (h + np.sqrt(q) * Z[::20, None] + s * (Q - q) / (2 * T)) / T
        p = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
        q, Q = 20 * DZ[::20] @ (p @ s) ** 2, 20 * DZ[::20] @ p @ s**2
    return (Q**2 - q**2) / (4 * T) - 20 * T * DZ[::20] @ logsumexp(logs, axis=1), Q


@pytest.mark.slow
def test_general_spins():
    for values, weights, T, h in ([-1, 0, 1], [1, 2, 1], 0.9, 0.4), ([0, 1, 2], [1, 1, 1], 0.6, 0):
        sol = rsb.solve(rsb.SpinGlass({2: 0.5}, T, h, spins=rsb.Discrete(values, weights)))
        for name, value in zip(
            ("free_energy", "self_overlap"), symmetric_state(values, weights, T, h), strict=True
        ):
            assert_covers(sol, name, value)
    # At T = 0 only the extreme values are used.
    sol = rsb.solve(rsb.SpinGlass({2: 0.5}, spins=rsb.Discrete([-2, 0, 2], [3, 1, 3])))
    assert_covers(sol, "free_energy", -4 * 0.7631667265, 3e-9)
    assert_covers(sol, "self_overlap", 4.0)
    assert_covers(sol, "entropy", np.log(3))


@pytest.mark.slow
def test_continuous_spins():
    def glass(T, h):
        return rsb.SpinGlass({2: 0.5}, T, h, spins=rsb.Prior(quartic, (-1.0, 1.0)))

    s, w = np.polynomial.legendre.leggauss(40)
    w = w * np.exp(quartic(s))
    assert_covers(
        rsb.solve(glass(0.5, 0.3)), "free_energy", symmetric_state(s, w / w.sum(), 0.5, 0.3)[0]
    )
    assert_covers(rsb.solve(glass(0, 0)), "free_energy", -0.7631667265, 6e-10)


def quartic(s):
    return -(s**4)


def test_x_rises_in_proportion_to_q_without_a_field():
    sol, q = rsb.solve(rsb.SK(0.5)), np.array([0.02, 0.05, 0.1, 0.15])
    steps = sol.opf.steps()
    lowest = 0.5 * steps.beta_x[-8] / ((steps.q[-9] + steps.q[-8]) / 2)
    np.testing.assert_allclose(sol.opf.x(q) / q, lowest, rtol=0.05)
    np.testing.assert_allclose(sol.overlaps.density(q), lowest, rtol=0.05)
    assert sol.overlaps.atoms.positions.tolist() == [sol.q_ea]
