"""`solve` with free steps. All of the quick tests here share one compiled program."""

import itertools

import chex
import equinox as eqx
import jax
import numpy as np
import pytest
import reference
from helpers import assert_covers, perceptron
from scipy.optimize import minimize_scalar
from scipy.stats import norm

import rsbjax as rsb
from rsbjax.solver import objective

slow = pytest.mark.slow
TOLERANCES = [1e-7, pytest.param(1e-9, marks=slow)]


@pytest.mark.parametrize("row", reference.RS, ids=str)
def test_replica_symmetric(row):
    *point, q, eta, f, energy, entropy, replicon = row
    sol = rsb.solve(perceptron(*point), rsb.RS())
    assert (sol.free_energy if f else sol.entropy) == pytest.approx(f or entropy, abs=1e-9)
    expected = {"q_min": q, "q_ea": q, "eta": eta, "free_energy": f, "energy": energy}
    for name, value in {**expected, "entropy": entropy, "self_overlap": 1}.items():
        assert_covers(sol, name, value)
    assert (str(sol.phase), bool(sol.stable)) == ("RS", replicon >= 0)


@pytest.mark.parametrize("row", reference.ONE_STEP, ids=str)
def test_one_step(row):
    *point, q0, q1, eta, beta_x, f, energy, entropy = row
    sol = rsb.solve(perceptron(*point), rsb.KRSB(1))
    assert sol.free_energy == pytest.approx(f, abs=1e-9)
    expected = {"q_min": q0, "q_ea": q1, "eta": eta, "free_energy": f, "energy": energy}
    for name, value in {**expected, "entropy": entropy}.items():
        assert_covers(sol, name, value)
    assert (str(sol.phase), bool(sol.stable)) == ("1RSB", False)
    assert sol.opf.beta_x(0.9) == sol.opf.steps().beta_x[0] == pytest.approx(beta_x, rel=1e-7)


@pytest.mark.parametrize("tol", TOLERANCES)
@pytest.mark.parametrize("row", reference.FULL, ids=str)
def test_full_rsb(row, tol):
    *point, f, f_error, q_min, q_min_error, eta, eta_error = row
    sol = rsb.solve(perceptron(*point), tol=tol)
    assert (str(sol.phase), bool(sol.stable)) == ("SG-I", True)
    assert sol.error.free_energy <= tol and sol.error.q_min < 1e-3 and sol.error.eta < 1e-2
    assert_covers(sol, "free_energy", f, f_error)
    assert_covers(sol, "q_min", q_min, q_min_error)
    assert_covers(sol, "eta", eta, eta_error)
    assert_covers(sol, "q_ea", 1 - point[2] * eta, point[2] * eta_error)


@pytest.mark.parametrize("tol", TOLERANCES)
@pytest.mark.parametrize("row", reference.HARD, ids=str)
def test_hard_full_rsb(row, tol):
    *point, f, f_error, q_min, q_min_error, entropy, entropy_error = row
    sol = rsb.solve(perceptron(*point), tol=tol)
    assert str(sol.phase) == "SG-I"
    assert sol.error.free_energy <= tol if f else sol.error.entropy <= tol * abs(entropy)
    assert_covers(sol, "free_energy", f, f_error or 0)
    assert_covers(sol, "q_min", q_min, q_min_error)
    assert_covers(sol, "entropy", entropy, entropy_error)


@pytest.mark.parametrize("point", [(6, -0.05, 0, 0), (2.006, 0, 0, 1), (4.73, -0.5, 0, 0)], ids=str)
def test_error_of_a_falling_eta_reaches_zero(point):
    sol = rsb.solve(perceptron(*point))
    assert sol.error.eta >= sol.eta


def test_one_error_per_synapse():
    low, high = (rsb.solve(rsb.Perceptron(alpha)) for alpha in (6.69804, 6.69806))
    assert low.free_energy + low.error.free_energy < 1 < high.free_energy - high.error.free_energy


def test_orders_of_convergence():
    """With k steps f lacks (k + 1/2)^-4, q_min (k + 1/2)^-2 and, at T = 0, eta about k^-3/2."""
    model, ks = rsb.Perceptron(3.0), np.array([8, 16])
    solutions = [rsb.solve(model, rsb.KRSB(k)) for k in ks]
    for name, limit, order in (
        ("free_energy", 0.1175885704, 4),
        ("q_min", 0.75999, 2),
        ("eta", 0.24042, 1.3),
    ):
        coarse, fine = (float(getattr(sol, name)) - limit for sol in solutions)
        assert np.log(coarse / fine) / np.log(16.5 / 8.5) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize(
    ("kappa", "T", "alpha"), [(-0.5, 0, 3.950701313), (-1, 0, 7.873560241), (0, 0.2122859443, 3)]
)
def test_phases_beside_the_at_line(kappa, T, alpha):
    """Full RSB gains less than 1e-11 over one step here, and must not be called 1RSB."""
    below, above = (rsb.solve(rsb.Perceptron(alpha * r, kappa, T)) for r in (0.99, 1.01))
    assert (str(below.phase), str(above.phase)) == ("RS", "SG-I")
    assert above.q_ea - above.q_min > 10 * (above.error.q_ea + above.error.q_min)


def test_a_second_step_that_gains_less_than_the_noise():
    model = rsb.Perceptron(14.514279, 0.0, 0.6 / 1.02)
    sol = rsb.solve(model)
    assert str(sol.phase) == "SG-I" and sol.error.free_energy < 1e-8
    assert 0 < sol.free_energy - rsb.solve(model, rsb.RS()).free_energy < 1e-5


def test_a_maximum_that_is_reached_in_one_short_step():
    """Just past the AT line the trust region collapses at once."""
    for alpha in np.linspace(7.8971808, 7.8971810, 5):
        assert str(rsb.solve(rsb.Perceptron(alpha, -1.0), rsb.KRSB(1)).phase) == "1RSB"


def test_eta_is_smooth_in_the_exponent_within_its_error():
    """It is as noisy as the shock is misplaced."""
    b = np.linspace(-0.01, 0.01, 9)
    solutions = [rsb.solve(perceptron(1, 1, 0, 0.5 + shift), rsb.KRSB(1)) for shift in b]
    smooth = np.polyval(np.polyfit(b, [sol.eta for sol in solutions], 4), b)
    for sol, eta in zip(solutions, smooth, strict=True):
        assert_covers(sol, "eta", eta, 0)


def test_regime_depends_on_the_ansatz():
    """At kappa = -0.5 the capacities are 4.7701 (RS), 4.70014 (1RSB) and 4.69660 (full)."""
    for alpha, expected in (4.73, [False, True, True]), (4.699, [False, False, True]):
        model = rsb.Perceptron(alpha, -0.5)
        found = [rsb.solve(model, ansatz) for ansatz in (rsb.RS(), rsb.KRSB(1), rsb.FullRSB())]
        assert [bool(sol.free_energy > 0) for sol in found] == expected
        assert [bool(np.isfinite(sol.eta)) for sol in found] == expected


def test_exactly_at_capacity():
    sol = rsb.solve(rsb.Perceptron(2.0)).to_dict()
    assert (sol["phase"], sol["free_energy"], sol["q_min"], sol["entropy"]) == ("RS", 0, 1, -np.inf)


@pytest.mark.parametrize("seed", range(6))
def test_convex_ground_state_in_closed_form(seed):
    """For b = 2 and kappa > 0, f = (sqrt(alpha / alpha_c) - 1)^2."""
    rng = np.random.default_rng(seed)
    kappa, load = rng.uniform(0.1, 3), 1 + 10 ** rng.uniform(-3, 1.5)
    alpha = load / ((1 + kappa**2) * norm.cdf(kappa) + kappa * norm.pdf(kappa))
    sol = rsb.solve(perceptron(alpha, kappa, 0, 2))
    assert str(sol.phase) == "RS"
    assert_covers(sol, "free_energy", (np.sqrt(load) - 1) ** 2, 0)
    assert_covers(sol, "eta", 0.5 / (np.sqrt(load) - 1), 0)


@pytest.mark.parametrize(("alpha", "kappa", "T"), [(50, 0.7, 10), (0.1, -1.5, 10), (3, 0, 1000)])
def test_high_temperature_against_direct_maximisation(alpha, kappa, T):
    z, weight = np.polynomial.hermite_e.hermegauss(120)

    def f(q):
        stored = norm.sf((kappa - np.sqrt(q) * z) / np.sqrt(1 - q))
        energetic = np.average(np.log(stored + np.exp(-1 / T) * (1 - stored)), weights=weight)
        return -T * (q / (1 - q) / 2 + np.log(1 - q) / 2 + alpha * energetic)

    best = minimize_scalar(lambda q: -f(q), bounds=(0, 0.9), options={"xatol": 1e-10})
    assert_covers(rsb.solve(rsb.Perceptron(alpha, kappa, T)), "free_energy", -best.fun, 0)


@slow
@pytest.mark.parametrize(
    "point",
    [
        (5.238, -0.286, 0, 0),
        (33.99, -1.074, 1.058e-4, 0),
        (31.85, 2.856, 1.184e-4, 0),
        (43.68, 1.154, 0, 1),
        (0.9640887, 0.5, 0, 0),
        (0.3108003, 1.5, 0, 0),
        (2.02, 0, 0, 1),
    ],
    ids=str,
)
def test_hardest_benchmark_points(point):
    model = perceptron(*point)
    found = [rsb.solve(model, ansatz) for ansatz in (rsb.RS(), rsb.KRSB(1), rsb.FullRSB())]
    assert all(a.free_energy < b.free_energy for a, b in itertools.pairwise(found))
    full = found[-1]
    gap = full.free_energy - rsb.free_energy(model, full.opf.steps())
    assert -full.error.free_energy < gap < 7 * full.error.free_energy


@pytest.mark.parametrize("point", [(3, 0, 0.1, 0), (20, -1, 0.02, 2)], ids=str)
def test_energy_is_the_derivative_of_beta_f(point):
    alpha, kappa, T, b = point
    low, sol, high = (rsb.solve(perceptron(alpha, kappa, T / r, b)) for r in (0.999, 1, 1.001))
    slope = float(1.001 * high.free_energy - 0.999 * low.free_energy) / 0.002
    assert alpha * sol.energy == pytest.approx(slope, abs=1e-6)
    assert sol.entropy == pytest.approx(float(slope - sol.free_energy) / T, abs=1e-6 / T)


def test_discontinuous_transition():
    """At a large margin a one-step state overtakes the symmetric one, with a far overlap."""
    model = rsb.Perceptron(1000.0, 3.0, 1.0)
    symmetric, full = rsb.solve(model, rsb.RS()), rsb.solve(model)
    assert (str(full.phase), bool(symmetric.stable)) == ("1RSB", False)
    assert full.free_energy > symmetric.free_energy and full.q_ea - full.q_min > 0.5


def test_plateau_below_a_continuous_part():
    sol = rsb.solve(rsb.Perceptron(50.0, 3.0, 0.28))
    assert str(sol.phase) == "SG-IV"
    assert sol.opf.x(0.25) == sol.opf.x(0.5) < sol.opf.x(0.82) < sol.opf.x(0.83) < 1


def test_more_steps_than_the_phase_has():
    sol = rsb.solve(rsb.Perceptron(3.0, T=0.5), rsb.KRSB(3))
    assert (str(sol.phase), bool(sol.stable), sol.opf.steps().q.shape) == ("RS", True, (4,))
    assert_covers(sol, "free_energy", 0.954021753)


def test_shapes_do_not_depend_on_the_phase():
    solutions = [rsb.solve(rsb.Perceptron(alpha, T=T)) for alpha, T in [(1, 0), (3, 0), (3, 0.5)]]
    chex.assert_trees_all_equal_shapes_and_dtypes(*(jax.tree.leaves(sol) for sol in solutions))


def test_order_parameter():
    sol = rsb.solve(rsb.Perceptron(3.0, T=0.1))
    q = np.linspace(0, 1, 2001)
    x = sol.opf.x(q)
    assert (x[q < sol.q_min] == 0).all() and (x[q >= sol.q_ea] == 1).all()
    assert (np.diff(x)[(q[:-1] > sol.q_min) & (q[1:] < sol.q_ea)] > 0).all()
    np.testing.assert_allclose(sol.opf.beta_x(q), x / 0.1)
    steps, t = sol.opf.steps(), np.linspace(0, 1, 2001)
    area = float(steps.beta_x @ np.diff(steps.q))
    assert np.trapezoid(sol.opf.xi(t), t) == pytest.approx(area, rel=0.01)


@pytest.mark.parametrize("ansatz", [rsb.KRSB(1), pytest.param(rsb.FullRSB(), marks=slow)], ids=repr)
def test_result_does_not_depend_on_init(ansatz):
    model = rsb.Perceptron(3.0, T=0.1)
    plain = rsb.solve(model, ansatz)
    cold, poor = rsb.solve(rsb.Perceptron(6.0)), rsb.StepOPF([0.01, 0.02], [0.001])
    for init in plain, plain.opf.steps(), cold, poor, rsb.solve(rsb.Perceptron(1.0)):
        sol = rsb.solve(model, ansatz, init=init)
        assert_covers(sol, "free_energy", float(plain.free_energy), plain.error.free_energy)


def test_failure_raises_or_is_nan():
    model = rsb.Perceptron(3.0)
    with pytest.raises(rsb.ConvergenceError, match="max_steps"):
        rsb.solve(model, max_steps=1)
    sol = rsb.solve(model, max_steps=1, throw=False)
    assert np.isnan([sol.free_energy, sol.q_min, sol.error.eta, sol.opf.beta_x(0.9)]).all()
    assert (str(sol.result), str(sol.phase), bool(sol.stable)) == ("no maximum", "none", False)


def test_new_values_are_not_traced_again(monkeypatch):
    rsb.solve(rsb.Perceptron(1.0))
    traces = []
    for name in "expand", "evaluate":
        original = getattr(objective, name)
        monkeypatch.setattr(objective, name, lambda *a, f=original: traces.append(f) or f(*a))
    for point in (1, 0, 0, 0), (2.5, -1, 0.3, 2), (np.float32(3), 1, 0, 2):
        rsb.solve(perceptron(*point))
    rsb.solve(eqx.tree_at(lambda m: m.alpha, rsb.Perceptron(1.0), 1.5), rsb.KRSB(2), tol=1e-5)
    assert traces == []
    jax.eval_shape(rsb.solve, rsb.Perceptron(1.0, potential=rsb.Potential(lambda y, k: y**2)))
    assert traces
