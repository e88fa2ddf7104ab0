"""The high-temperature limit, and the general solver on its way there."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import assert_covers
from scipy.stats import norm

import rsbjax as rsb
from rsbjax import HighTemperaturePerceptron as Hot

slow = pytest.mark.slow


def continuous_x(q, gamma, kappa):
    """Eq. 7.56 as corrected, x = -d/dq (gamma W'')^(-1/2), with Eq. 7.99a."""
    bend = jax.grad(lambda q: jnp.exp(-(kappa**2) / (1 + q)) / (2 * np.pi * jnp.sqrt(1 - q * q)))
    return -jax.grad(lambda q: (gamma * bend(q)) ** -0.5)(q)


@pytest.mark.parametrize("tol", [1e-7, pytest.param(1e-9, marks=slow)])
@pytest.mark.parametrize("row", reference.HOT, ids=str)
def test_states(row, tol):
    gamma, kappa, phase, *values = row
    sol = rsb.solve(Hot(gamma, kappa), tol=tol)
    assert str(sol.phase) == phase
    assert sol.free_energy == pytest.approx(values[0], abs=1e-8)
    for name, value in zip(
        ("free_energy", "energy", "entropy", "q_min", "q_ea"), values, strict=True
    ):
        assert_covers(sol, name, value)


@pytest.mark.parametrize(("kappa", "gamma", "q"), reference.HOT_AT_LINE)
def test_at_line(kappa, gamma, q):
    sol = rsb.solve(Hot(gamma, kappa), rsb.RS())
    assert sol.q_ea == pytest.approx(q, abs=1e-8)
    assert sol.replicon(sol.q_ea) == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(
    ("kappa", "gamma", "below", "above"),
    [
        (0, 36.62108767, "RS", "SG-I"),
        (2, 110.1627334, "RS", "SG-I"),
        (2.2, 160.533813, "RS", "1RSB"),
        (2.2, 209.1176129, "1RSB", "SG-IV"),
        (3, 2198.528837, "RS", "1RSB"),
        (3, 5368.561192, "1RSB", "SG-IV"),
    ],
)
def test_phases_one_percent_from_a_boundary(kappa, gamma, below, above):
    assert [str(rsb.solve(Hot(gamma * r, kappa)).phase) for r in (0.99, 1.01)] == [below, above]


@pytest.mark.parametrize(
    ("kappa", "gamma", "q0", "q1", "x"),
    [
        (2.2, 209.1176129, 0.3170754937, 0.5476848901, 0.6272353126),
        (3, 5368.561192, 0.05597119418, 0.9299515843, 0.5760541127),
    ],
)
def test_one_step_turns_unstable(kappa, gamma, q0, q1, x):
    sol = rsb.solve(Hot(gamma, kappa), rsb.KRSB(1))
    np.testing.assert_allclose(sol.overlaps.atoms, [[q0, q1], [x, 1 - x]], atol=1e-7)
    assert sol.replicon(q1) == pytest.approx(0, abs=1e-7)


def test_plateau_and_continuous_part():
    sol, q = rsb.solve(Hot(1e4, 3.0)), np.linspace(0.935, 0.974, 9)
    x, slope = jax.vmap(jax.value_and_grad(continuous_x), (0, None, None))(q, 1e4, 3.0)
    np.testing.assert_allclose(sol.opf.x(q), x, atol=5e-4)
    np.testing.assert_allclose(sol.overlaps.density(q), slope, rtol=0.02)
    expected = [[0.05597119, 0.92995158, 0.97657768], [0.42207753, 0.09124469, 0.27090877]]
    np.testing.assert_allclose(sol.overlaps.atoms, expected, atol=1e-3)


def test_longitudinal_hessian():
    """Eq. 7.60 in a symmetric state."""
    sol, q = rsb.solve(Hot(20.0)), np.array([0.2, 0.5])
    expected = -np.minimum.outer(q, q) / (1 - 0.6102797344) ** 3
    np.testing.assert_allclose(sol.longitudinal_hessian(q), expected, rtol=1e-8)


def test_correction_to_the_stabilities():
    sol = rsb.solve(Hot(3000.0, 3.0))
    first = sol.stabilities.correction
    assert first.mean(jnp.ones_like) == pytest.approx(0, abs=1e-10)
    assert first.mean(lambda y: y < 3) == pytest.approx(-0.001247155227, abs=1e-10)
    y = np.array([-1.0, 2.9, 3.1])
    cooler, hotter = (
        T * (rsb.solve(rsb.Perceptron(3000 * T**2, 3.0, T)).stabilities.density(y) - norm.pdf(y))
        for T in (25, 50)
    )
    np.testing.assert_allclose(sol.stabilities.density(y), norm.pdf(y))
    np.testing.assert_allclose(2 * hotter - cooler, first.density(y), rtol=3e-3)


@pytest.mark.parametrize(
    ("gamma", "kappa", "T"),
    [
        (20, 0, 100),
        (36.99, 0, 100),
        (100, 0, 100),
        (1000, 0, 100),
        (3000, 3, 50),
        (1e4, 3, 30),
        (400, 2.2, 100),
    ],
)
def test_general_solver_approaches_the_limit(gamma, kappa, T):
    """Extrapolated in 1 / T from T and T / 2, which leaves terms in 1 / T^2."""
    limit, found = rsb.solve(Hot(gamma, kappa)), []
    for t in T / 2, T:
        alpha, mean = gamma * t * t, norm.cdf(kappa)
        sol = rsb.solve(rsb.Perceptron(alpha, kappa, t))
        assert sol.phase == limit.phase
        found.append([(sol.free_energy - alpha * mean) / t, t * (sol.energy - mean), sol.q_ea])
    expected = limit.free_energy, limit.energy, limit.q_ea
    np.testing.assert_allclose(np.array([-1, 2]) @ np.array(found), expected, rtol=4 / T**2)


@slow
def test_a_spherical_three_spin_model():
    """Its static transition is at T = 0.58605, with q = 0.64501; here gamma c_3 = 1 / 2 T^2."""
    potential = rsb.toolkit.to_potential({3: 1.0})
    q = 0.645007
    gamma = -(q + np.log(1 - q)) / q**3
    below, above = (rsb.solve(Hot(gamma * r, potential=potential)) for r in (0.9999, 1.0001))
    assert below.free_energy == pytest.approx(-gamma * 0.9999 / 2, abs=1e-9)
    assert (str(below.phase), str(above.phase)) == ("RS", "1RSB")
    assert above.q_ea == pytest.approx(q, abs=1e-4)


@slow
def test_derivatives_of_the_limit():
    def solve(p):
        return rsb.solve(Hot(*p)).free_energy

    point, h = np.array([1e4, 3.0]), np.array([0, 1e-3])
    gradient, hessian = jax.grad(solve)(point), jax.hessian(solve)(point)
    assert gradient[0] == pytest.approx(-0.0008338955816 / 2, rel=1e-6)
    assert gradient[1] == pytest.approx(float(solve(point + h) - solve(point - h)) / 2e-3, rel=1e-5)
    slopes = jax.grad(solve)(point + h) - jax.grad(solve)(point - h)
    np.testing.assert_allclose(hessian[1], slopes / 2e-3, rtol=1e-3)


@pytest.mark.parametrize("gamma", [0.0, -1.0, np.nan, np.inf])
def test_bad_gamma(gamma):
    with pytest.raises(ValueError, match="gamma must be"):
        Hot(gamma)
