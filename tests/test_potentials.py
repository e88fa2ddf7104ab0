"""Window, Gap and ReversedWedge. Each compiles a solver of its own."""

import numpy as np
import pytest
from helpers import assert_covers
from scipy.optimize import minimize_scalar
from scipy.stats import norm

import rsbjax as rsb

slow = pytest.mark.slow


def test_values():
    y = np.array([-2.0, -0.5, 0.5, 2.0])
    found = [potential()(y, 1.0) for potential in (rsb.Window, rsb.Gap, rsb.ReversedWedge)]
    np.testing.assert_array_equal(found, [[1, 0, 0, 1], [0, 1, 1, 0], [1, 0, 1, 0]])


@pytest.mark.parametrize(
    ("potential", "kappa"), [(rsb.Window, 0), (rsb.Gap, -1), (rsb.ReversedWedge, -1)]
)
def test_half_width_must_be_positive(potential, kappa):
    with pytest.raises(ValueError, match="half-width"):
        rsb.Perceptron(1.0, kappa, potential=potential())


@slow
@pytest.mark.parametrize("kappa", [0.3, 0.03])
def test_gap_freezes_discontinuously(kappa):
    """The state with q = 0 is annealed, until clusters of some size have no complexity left."""
    allowed = 2 * norm.sf(kappa)

    def load(log_u):
        u = np.exp(log_u)
        y = np.linspace(-1, 1, 40001) * (kappa + 14 * u**0.5)
        h = norm.sf((kappa - y) / u**0.5) + norm.cdf((-kappa - y) / u**0.5) + 1e-300
        energetic = np.trapezoid(norm.pdf(y, 0, (1 - u) ** 0.5) * h * np.log(h), y) / allowed
        return (u - 1 - log_u) / 2 / (energetic - np.log(allowed))

    onset = minimize_scalar(load, bounds=(-16, -3))
    below, above = (
        rsb.solve(rsb.Perceptron(onset.fun * r, kappa, potential=rsb.Gap()))
        for r in (0.995, 1.0003)
    )
    assert (str(below.phase), str(above.phase)) == ("RS", "1RSB")
    assert_covers(below, "entropy", 0.995 * onset.fun * np.log(allowed), 0)
    assert below.q_ea == above.q_min == 0
    assert 1 - above.q_ea == pytest.approx(np.exp(onset.x), rel=0.01)
    np.testing.assert_allclose(below.stabilities.gaps, [[-kappa, kappa]])
    assert below.stabilities.density(1.0) == pytest.approx(norm.pdf(1) / allowed, abs=1e-8)


@slow
def test_window():
    """q = 0 turns unstable where alpha (2 kappa G(kappa) / p)^2 = 1. T = 0 has two gaps."""
    allowed = 1 - 2 * norm.sf(1)
    onset = (allowed / (2 * norm.pdf(1))) ** 2
    below, above = (
        rsb.solve(rsb.Perceptron(onset * r, 1.0, potential=rsb.Window())) for r in (0.98, 1.1)
    )
    assert (str(below.phase), str(above.phase)) == ("RS", "SG-I")
    assert below.replicon(0.0) == pytest.approx(0.02, abs=1e-7)
    warm = rsb.solve(rsb.Perceptron(3.0, 1.0, 2.0, potential=rsb.Window()))
    assert_covers(warm, "free_energy", -6 * np.log(allowed + (1 - allowed) * np.exp(-0.5)), 0)

    sol = rsb.solve(rsb.Perceptron(8.0, 1.0, potential=rsb.Window()), rsb.RS())
    edge = 1 + np.sqrt(2 * sol.eta)
    np.testing.assert_allclose(sol.stabilities.gaps, [[-edge, -1], [1, edge]], atol=1e-8)
    weight = norm.cdf(edge) - norm.cdf(1)
    np.testing.assert_allclose(sol.stabilities.atoms, [[-1, 1], [weight, weight]], atol=1e-8)


@slow
def test_reversed_wedge():
    """At kappa^2 = 2 ln 2 the allowed stabilities have mean 0, so q = 0; kappa = 0 is the step."""

    def solve(alpha, kappa, *ansatz):
        return rsb.solve(rsb.Perceptron(alpha, kappa, potential=rsb.ReversedWedge()), *ansatz)

    sol = solve(1.0, np.sqrt(2 * np.log(2)))
    assert_covers(sol, "entropy", -np.log(2), 0)
    assert_covers(sol, "q_ea", 0.0)
    assert_covers(solve(3.0, 0.0, rsb.KRSB(1)), "free_energy", 0.1172925974)
    frozen = solve(4.0, 1.0)
    assert str(frozen.phase) == "1RSB" and frozen.q_ea - frozen.q_min > 0.8
