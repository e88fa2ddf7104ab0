"""Stabilities, overlaps and replicons of solved states."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import panels, perceptron
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import erf
from scipy.stats import norm

import rsbjax as rsb

slow = pytest.mark.slow


@pytest.mark.parametrize(
    "point",
    [(3, 0, 0, 0), (3, 0, 0.1, 0), (3, 0, 1e-4, 0), (3, 0, 0, 1), (10, -1, 0, 0), (3, 0.5, 0, 2)],
    ids=str,
)
def test_stabilities_sum_to_one_and_give_the_energy(point):
    """By a quadrature of the density that knows nothing of the one inside `mean`."""
    sol, kappa = rsb.solve(perceptron(*point)), point[1]
    rho, sharp = sol.stabilities, [kappa, kappa - np.sqrt(2 * min(sol.eta, 9))]
    near = np.append(sharp, rho.gaps[np.isfinite(rho.gaps)])[:, None, None]
    near = near + np.outer([-1, 1], np.append(0, np.geomspace(1e-7, 0.2, 20)))
    y, weights = panels(np.unique(np.append(near, np.arange(-9, 9, 0.25))))
    weights = weights * rho.density(y)
    assert weights.sum() + rho.atoms.weights.sum() == pytest.approx(1, abs=1e-8)

    def cost(y):
        return sol.model.potential(y, kappa)

    assert rho.mean(cost) == pytest.approx(float(weights @ cost(y)), abs=1e-8)
    assert rho.mean(cost) == pytest.approx(float(sol.energy), abs=5e-8)


def test_symmetric_ground_states_in_closed_form():
    """Eq. 7.98 for b = 0; for b = 1 the violated stabilities shift, and for b = 2 they contract."""
    kappa, y = 0.5, np.array([-3.5, -0.2, 0.3, 0.7, 2.0])
    for b in 0, 1, 2:
        sol = rsb.solve(perceptron(2, kappa, 0, b), rsb.RS())
        rho, eta = sol.stabilities, float(sol.eta)
        edge = kappa - [np.sqrt(2 * eta), eta, 0][b]
        stretch = 1 + 2 * eta
        below = [
            norm.pdf(y) * (y < edge),
            norm.pdf(y - eta),
            stretch * norm.pdf(kappa + stretch * (y - kappa)),
        ]
        np.testing.assert_allclose(
            rho.density(y), np.where(y < kappa, below[b], norm.pdf(y)), atol=1e-8
        )
        atoms = [[kappa], [norm.cdf(kappa) - norm.cdf(edge)]] if b < 2 else [[], []]
        np.testing.assert_allclose(rho.atoms, atoms, atol=1e-8)
        np.testing.assert_allclose(
            rho.gaps, [[edge, kappa]] if b == 0 else np.zeros((0, 2)), atol=1e-8
        )


@pytest.mark.parametrize("b", [0.5, 1.1, 1.5])
def test_only_a_true_kink_holds_an_atom(b):
    sol = rsb.solve(perceptron(3, 0.5, 0, b), rsb.RS())
    rho = sol.stabilities
    assert (rho.atoms.weights.size, len(rho.gaps)) == (b < 1, b < 1)
    energy = rho.mean(lambda y: sol.model.potential(y, 0.5))
    assert energy == pytest.approx(float(sol.energy), abs=5e-8)


def test_gap_edge_is_linear_in_full_rsb_and_a_jump_in_one_step():
    model, distance = rsb.Perceptron(1.0, 1.0), np.array([1e-9, 0.02, 0.04, 0.08])
    full, one = (rsb.solve(model, ansatz) for ansatz in (rsb.FullRSB(), rsb.KRSB(1)))
    assert full.stabilities.gaps[0, 0] == pytest.approx(1 - np.sqrt(2 * 0.97485), abs=4e-3)
    ramp, jump = (s.stabilities.density(s.stabilities.gaps[0, 0] - distance) for s in (full, one))
    assert ramp[0] < 0.03 * jump[0] and jump[0] > 0.6 * jump[-1]
    slopes = np.diff(ramp) / np.diff(distance)
    np.testing.assert_allclose(slopes, slopes.mean(), rtol=0.05)


def test_mean_finds_a_jump_and_refuses_nonsense():
    rho = rsb.solve(rsb.Perceptron(3.0), rsb.RS()).stabilities
    np.testing.assert_allclose(
        rho.mean(lambda y: y > jnp.array([0.3, 1.234])), norm.sf([0.3, 1.234]), atol=2e-9
    )
    slope = jax.grad(lambda edge: rho.mean(lambda y: y > edge))(0.3)
    assert slope == pytest.approx(-norm.pdf(0.3), rel=1e-5)
    with pytest.raises(rsb.ConvergenceError, match="not finite"):
        rho.mean(jnp.log)
    with pytest.raises(ValueError, match="jnp.where"):
        rho.mean(lambda y: 1.0 if y > 0 else 0.0)


def test_retrieval_at_maximal_stability():
    """At capacity rho is a Gaussian with all that lay below kappa moved onto it."""
    kappa = 1.0
    capacity = 1 / ((1 + kappa**2) * norm.cdf(kappa) + kappa * norm.pdf(kappa))
    rho = rsb.solve(perceptron(capacity * 1.001, kappa, 0, 0), rsb.RS()).stabilities
    edge = max(float(rho.gaps[0, 0]), -12)

    def after(m):
        def part(a, b):
            return quad(lambda y: norm.pdf(y) * erf(m * y / np.sqrt(2 - 2 * m * m)), a, b)[0]

        held = (norm.cdf(kappa) - norm.cdf(edge)) * erf(m * kappa / np.sqrt(2 - 2 * m * m))
        return part(-12, edge) + held + part(kappa, 12)

    m = np.array([0.0, 0.3, 0.9, 0.999])
    np.testing.assert_allclose(rho.retrieval(m), [after(a) for a in m], atol=1e-9)
    assert rho.basin() == pytest.approx(brentq(lambda m: 2 * after(m) - 1 - m, 0.1, 0.95), abs=1e-8)
    assert rsb.solve(rsb.Perceptron(3.0), rsb.RS()).stabilities.basin() == 1


@pytest.mark.parametrize("point", [(3, 0, 0.1), (50, 3, 0.28), (10, -1, 0)], ids=str)
def test_overlap_distribution_is_the_derivative_of_x(point):
    sol = rsb.solve(rsb.Perceptron(*point))
    positions, weights = sol.overlaps.atoms
    assert positions.size == 2 + (sol.phase == "SG-IV") and (weights > 0).all()
    q, widths = panels(np.linspace(positions[-2], positions[-1], 4000), 2)
    density = sol.overlaps.density(q)
    assert weights.sum() + widths @ density == pytest.approx(1, abs=1e-7)
    assert density.min() > 0 and np.abs(np.diff(np.log(density))).max() < 0.02
    assert sol.opf.x(positions[0] + 1e-12) == pytest.approx(float(weights[0]))


def test_overlaps_at_zero_temperature():
    overlaps = rsb.solve(rsb.Perceptron(3.0), rsb.KRSB(1)).overlaps
    np.testing.assert_array_equal(overlaps.atoms, [[1], [1]])
    np.testing.assert_allclose(overlaps.scaled.atoms, [[0.7872673277, 1], [5.70830528, np.inf]])


@pytest.mark.parametrize("row", reference.RS, ids=str)
def test_replica_symmetric_replicon(row):
    sol = rsb.solve(perceptron(*row[:4]), rsb.RS())
    assert sol.replicon(sol.q_ea, sol.q_ea, sol.q_ea) == pytest.approx(row[-1], abs=1e-7)
    if row[4] < 1:
        assert sol.at_eigenvalue == pytest.approx(row[-1] / (1 - row[4]) ** 2, rel=1e-6)


def test_an_overlap_near_one_leaves_the_others_alone():
    sol, q = rsb.solve(rsb.Perceptron(3.0, T=0.1), rsb.KRSB(1)), [0.8, 0.95, 0.9995, 1 - 1e-7, 1.0]
    np.testing.assert_allclose(sol.replicon(q), [sol.replicon(a) for a in q], atol=1e-7)
    assert sol.replicon(1.0) == pytest.approx(1, abs=1e-4)
    alone = sol.longitudinal_hessian(q[:2])
    np.testing.assert_allclose(sol.longitudinal_hessian(q)[:2, :2], alone, atol=1e-9)


def test_one_step_replicons():
    warm, cold = (rsb.solve(rsb.Perceptron(3.0, T=T), rsb.KRSB(1)) for T in (0.1, 0))
    assert warm.replicon(warm.q_ea) == pytest.approx(-0.08545113079, abs=1e-7)
    assert np.isneginf(cold.replicon(1.0)) and np.isfinite(cold.replicon(cold.q_min, 1.0, 1.0))


@pytest.mark.parametrize("T", [0.0, 0.1])
def test_zero_modes_on_the_continuous_part(T):
    """They are the limit of the steps' own replicons, which shrink as k^-2."""
    model, q = rsb.Perceptron(3.0, T=T), np.linspace(0.77, 0.93, 33)
    sol = rsb.solve(model)
    assert np.abs(sol.replicon(q)).max() < 2e-5
    assert (sol.replicon(q, 0.935, q) > 1e-3).all()
    coarse, fine = (np.abs(rsb.solve(model, rsb.KRSB(k)).replicon(q)).max() for k in (4, 12))
    assert fine < coarse / 5 < 0.01


def test_ward_takahashi_identity():
    """Eq. 7.31: the replicon integrates to F, which the gradient gives and is 0 at each overlap."""
    sol = rsb.solve(rsb.Perceptron(3.0, T=0.1), rsb.KRSB(2))
    opf = sol.opf.steps()
    q, weights = panels(np.linspace(opf.q[:-1], opf.q[1:], 3).T.ravel()[[0, 1, 2, 4, 5]])
    delta = sol.eta + np.clip(opf.q[1:] - q[:, None], 0, np.diff(opf.q)) @ opf.beta_x
    rises = (weights * sol.replicon(q) / delta**2).reshape(4, -1).sum(1)
    assert np.abs(rises).min() > 1e-5
    np.testing.assert_allclose(rises[::2] + rises[1::2], 0, atol=1e-8)


@slow
def test_longitudinal_hessian_is_that_of_the_free_energy():
    model = rsb.Perceptron(3.0, T=0.1)
    sol = rsb.solve(model, rsb.KRSB(2))
    opf = sol.opf.steps()
    hessian = jax.hessian(lambda m: rsb.free_energy(model, rsb.StepOPF(opf.q, m)))(opf.beta_x)
    (first, left), (second, right) = panels(opf.q[:2]), panels(opf.q[1:])
    mixed = left @ sol.longitudinal_hessian(first, second) @ right
    assert mixed == pytest.approx(float(hessian[0, 1]), rel=1e-6)


def test_longitudinal_hessian_is_negative():
    hessian = rsb.solve(rsb.Perceptron(3.0, T=0.1)).longitudinal_hessian(
        np.linspace(0.76, 0.94, 60)
    )
    np.testing.assert_allclose(hessian, hessian.T, atol=1e-9)
    assert np.linalg.eigvalsh(hessian).max() < 0


def test_fields_are_those_of_the_steps():
    sol = rsb.solve(rsb.Perceptron(3.0, T=0.1), rsb.KRSB(1))
    fields, q = sol.fields, np.asarray(sol.fields.q)
    slopes = (fields.weights * rsb.spde(fields) * fields.m**2).sum(1)
    delta = float(sol.eta + sol.opf.steps().beta_x[0] * (q[1] - q[0]))
    assert 3 * slopes[0] == pytest.approx(q[0] / delta**2, rel=1e-7)


def test_what_has_no_state_says_so():
    with pytest.raises(ValueError, match="failed"):
        rsb.solve(rsb.Perceptron(3.0), max_steps=1, throw=False).replicon(0.5)
    with pytest.raises(ValueError, match="capacity"):
        rsb.solve(rsb.Perceptron(2.0)).replicon(0.5)
    with pytest.raises(ValueError, match="must not exceed"):
        rsb.solve(rsb.Perceptron(1.0)).replicon(0.5, 0.4, 0.6)


@slow
def test_observables_of_a_batch():
    solutions = [rsb.solve(rsb.Perceptron(3.0, T=T), rsb.KRSB(1)) for T in (0.0, 0.1)]
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *solutions)

    def observe(sol):
        rho = sol.stabilities
        return jnp.stack(
            [rho.density(0.5), rho.atoms.weights.sum(), rho.retrieval(0.8), sol.replicon(0.8)]
        )

    np.testing.assert_allclose(jax.vmap(observe)(batch), [observe(s) for s in solutions], atol=1e-8)
