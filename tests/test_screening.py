"""A sweep's short cut for replica-symmetric points: what it confirms, and what it must not."""

import numpy as np
import pytest
from helpers import assert_is_solution
from scipy import integrate, optimize, special, stats

import rsbjax as rsb
from rsbjax.sweeps import passes


@pytest.fixture
def screen(monkeypatch):
    """A sweep without the ladder, so that what is not confirmed stays pending."""
    monkeypatch.setattr(passes, "climbs", lambda *arguments: iter(()))
    return lambda model, **over: rsb.sweep(model, over, tol=1e-6, opf=True, progress=False)


def gardner(alpha, kappa, T):
    """q, and -beta f or the entropy, of the RS state for the potential that counts errors."""

    def objective(q):
        def integrand(t):
            x = (kappa - t * np.sqrt(q)) / np.sqrt(1 - q)
            violated = special.log_ndtr(x) - 1 / T if T else -np.inf
            return stats.norm.pdf(t) * np.logaddexp(special.log_ndtr(-x), violated)

        mean = integrate.quad(integrand, -10, 10, epsabs=1e-13, points=[kappa / np.sqrt(q)])[0]
        return alpha * mean + (q / (1 - q) + np.log1p(-q)) / 2

    found = optimize.minimize_scalar(objective, bounds=(0.01, 0.999), options={"xatol": 1e-10})
    return found.x, found.fun


@pytest.mark.parametrize(
    ("alpha", "kappa", "T"), [(1.98, 0, 0), (0.4, 0.7, 0), (2.5, -0.4, 0), (3, 0, 0.5), (1, 1, 0.3)]
)
def test_against_gardner_s_closed_form(screen, alpha, kappa, T):
    point, (q, value) = screen(rsb.Perceptron(1, kappa, T), alpha=[alpha]), gardner(alpha, kappa, T)
    name, expected = ("free_energy", -T * value) if T else ("entropy", value)
    assert point.phase == "RS" and point.stable and point.at_replicon > 0
    assert abs(point[name] - expected) <= point[f"{name}_error"] < 1e-8
    np.testing.assert_allclose([point.q_min, point.q_ea, point.opf_q[0]], q, atol=2e-7)


def test_seeded_points_are_those_of_solve(screen):
    rng = np.random.default_rng(0)
    over = {
        "alpha": 10 ** rng.uniform(-1, 1.3, 3),
        "kappa": rng.uniform(-1, 2, 2),
        "T": [0, *10 ** rng.uniform(-1.5, 0.5, 2)],
        "potential.b": [0, 1, 1.5, 2],
    }
    points = screen(rsb.Perceptron(1), **over).stack(point=list(over))
    assert 20 < points.converged.sum() < points.converged.size
    for index in np.flatnonzero(points.converged):
        alpha, kappa, T, b = points.point.values[index]
        sol = rsb.solve(rsb.Perceptron(alpha, kappa, T, potential=rsb.Power(b)))
        assert_is_solution(points.isel(point=index), sol)


@pytest.mark.parametrize(
    ("alpha", "kappa", "T", "phase"),
    [(3, 0, 0.1, "SG-I"), (4.6, -0.5, 0, "SG-I"), (3, 0, 0, "SG-I"), (2.9e7, 3, 100, "1RSB")],
)
def test_broken_symmetry_is_left_to_the_ladder(screen, alpha, kappa, T, phase):
    """In the last case the RS state is locally stable."""
    model = rsb.Perceptron(alpha, kappa, T)
    assert rsb.solve(model).phase == phase
    assert screen(model, alpha=[alpha]).result == "pending"


def test_invalid_points_are_left_to_the_ladder(screen):
    found = screen(rsb.Perceptron(1, T=1), alpha=[-1, np.nan, 1])
    assert found.result.values.tolist() == ["pending", "pending", "converged"]
