"""The smooth pieces of x(q), against a separate solver, closed forms and identities."""

import functools

import jax
import jax.numpy as jnp
import matplotlib.figure
import numpy as np
import pytest
from helpers import assert_covers, assert_meets_row, continuum_rows, panels

import rsbjax as rsb


@functools.cache
def sk(T, h=0.0):
    return rsb.solve(rsb.SK(float(T), float(h)))


@functools.cache
def perceptron(T):
    return rsb.solve(rsb.Perceptron(3.0, 0.0, float(T)))


@pytest.mark.parametrize("row", continuum_rows("perceptron"), ids=lambda row: str(row["T"]))
def test_the_perceptron_meets_the_method_of_lines(row):
    assert_meets_row(perceptron(row["T"]), row)


@pytest.mark.slow
@pytest.mark.parametrize("row", continuum_rows("sk"), ids=lambda row: f"{row['T']}-{row['h']}")
def test_sk_meets_the_method_of_lines(row):
    assert_meets_row(sk(row["T"], row["h"]), row)


@pytest.mark.slow
@pytest.mark.parametrize("T", [0.0, 0.01, 0.5, 0.99])
def test_the_susceptibility_of_sk_is_one(T):
    sol, least = sk(T), 2.0**-36
    top, (u, weights) = float(sol.q_ea), panels(np.geomspace(least, float(sol.q_ea), 200))
    # Closer to the top than that, m is a power of the distance.
    near, far = sol.opf.beta_x(top - least * np.array([1, 2]))
    area = weights @ sol.opf.beta_x(top - u) + least * near / (1 - np.log2(near / far))
    assert area + sol.eta == pytest.approx(1, abs=1e-7 if T else 5e-7)
    assert sol.q_min == 0 and 0 not in sol.overlaps.scaled.atoms.positions.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("row", [row for row in continuum_rows("sk") if row["T"]][:3])
def test_the_bounds_enclose_the_free_energy(row):
    (lower, upper), (f, doubt) = sk(row["T"], row["h"]).bounds, row["numbers"]["free_energy"]
    assert lower - doubt <= f <= upper + doubt and upper - lower < 1e-7


@pytest.mark.slow
@pytest.mark.parametrize("T", [1e-3, 1e-4, 1e-5])
def test_the_break_point_of_a_cold_state_keeps_its_error(T):
    """It has a limit, 0.54685 for SK, and the perceptron's top overlaps obey the same equation."""
    assert_covers(sk(T), "break_point", 0.546846, 2e-6)
    assert_covers(perceptron(T), "break_point", 0.5468, 1e-4)


def test_a_functional_that_is_not_concave_has_no_upper_bound():
    lower, upper = perceptron(0.1).bounds
    assert 0.4280984 < lower <= 0.4280984977 + 3e-9 and upper == np.inf


@pytest.mark.parametrize("row", continuum_rows("high_temperature"), ids=lambda row: row["phase"])
def test_the_high_temperature_states(row):
    sol = rsb.solve(rsb.HighTemperaturePerceptron(float(row["gamma"]), float(row["kappa"])))
    assert sol.phase == row["phase"].replace("1-", "1")
    found = {"q0": sol.q_min, "q_EA": sol.q_ea, "q1": sol.q_ea}
    for lower, upper in sol.opf.pieces:
        found |= {"q1": lower, "x_c_low": sol.opf.x(lower), "x_c_high": sol.break_point}
        assert upper == sol.q_ea
    found["x_plateau"] = sol.opf.x((sol.q_min + found["q1"]) / 2)
    for name in found.keys() & row.keys():
        assert found[name] == pytest.approx(row[name], abs=1e-7), name
    assert_covers(sol, "free_energy", row["phi_1"])


def test_q_of_x_is_the_inverse():
    opf, q = perceptron(0.1).opf, np.linspace(0.76, 0.94, 7)
    np.testing.assert_allclose(opf.q(opf.x(q)), q, atol=1e-10)
    np.testing.assert_allclose(opf.q(jnp.array([0.1, 0.9])), [opf.q_min, opf.q_ea], atol=1e-14)
    cold = perceptron(0).opf
    np.testing.assert_allclose(cold.q_of_beta_x(cold.beta_x(q)), q, atol=1e-10)


@pytest.mark.parametrize("T", [0.0, 0.1])
def test_the_errors_of_rho_cover_its_identities(T):
    sol = perceptron(T)
    rho = sol.stabilities
    errors, doubt = rho.mean(lambda y: y < 0), rho.error.mean(lambda y: y < 0)
    assert abs(errors - sol.energy) <= doubt + sol.error.energy and doubt < 1e-5
    if T == 0:
        assert abs(rho.gaps[0, 0] + (2 * 0.2405) ** 0.5) < rho.error.gaps[0, 0] + 8e-5 < 5e-4
    else:
        assert abs(sol.replicon(0.8)) <= sol.replicon_error(0.8) < 1e-5


@pytest.mark.slow
def test_the_functions_have_derivatives():
    def functions(alpha):
        sol = rsb.solve(rsb.Perceptron(alpha, 0.0, 0.1))
        own = sol.break_point, sol.q_min, sol.opf.x(0.85), sol.overlaps.density(0.85)
        return jnp.array([*own, sol.stabilities.density(0.3), sol.replicon(0.8, 0.85, 0.9)])

    near = [functions(3.0 + step) for step in (-0.02, -0.01, 0.01, 0.02)]
    expected = np.array([1, -8, 8, -1]) @ np.array(near) / 0.12
    found = jax.jacrev(functions)(3.0)
    np.testing.assert_allclose(found[:-1], expected[:-1], rtol=1e-4)
    # The replicon's own error is divided by the step.
    assert abs(found[-1] - expected[-1]) < perceptron(0.1).replicon_error(0.8, 0.85, 0.9) / 0.01


@pytest.mark.parametrize("draw", [rsb.plot.opf, rsb.plot.q_of_x, rsb.plot.overlaps])
@pytest.mark.parametrize("T", [0.0, 0.1])
def test_plots_draw_a_curve_and_its_error(draw, T):
    ax = draw(perceptron(T), ax=matplotlib.figure.Figure().subplots())
    assert np.isfinite(ax.lines[0].get_ydata()).sum() > 20 and len(ax.collections) == 1
