"""Capacities of spherical synapses. Reference values are from a separate program."""

import jax
import numpy as np
import pytest
from helpers import assert_covers
from scipy.linalg import toeplitz
from scipy.optimize import fsolve
from scipy.special import log_ndtr

import rsbjax as rsb

TWO = rsb.Spectrum([0.2, 1.8])
ANGLES = np.pi * (np.arange(200) + 0.5) / 200
SPECTRA = {
    "two": TWO,
    "singular": rsb.Spectrum([0, 0.5, 3], [1, 2, 1]),
    "AR(1)": rsb.Spectrum(0.64 / (1.36 - 1.2 * np.cos(ANGLES))),
}
ONE_HOT = {
    0.3: [0.5327202507, 0.631871326, 0.5416315772, 0.3918899439, 0.2505550537],
    1.0: [0.1682592439, 0.1501732617, 0.09722635782, 0.05514706885, 0.02935606061],
    0.0: [1.0, 1.5, 1.75, 1.875, 1.9375],
}


@pytest.mark.parametrize(
    "name, kappa, alpha, q",
    [
        ("two", 0, 2.0, 0.36),
        ("two", 0.3, 1.048283885, 0.6617864952),
        ("two", 1, 0.4272863604, 1.30417218),
        ("singular", 0, 1.5, 0.6923076923),
        ("AR(1)", 0, 2.0, 0.4705882353),
        ("AR(1)", 0.3, 1.088473979, 0.6300396155),
        ("AR(1)", 1, 0.4169663941, 1.104985546),
    ],
)
def test_correlated(name, kappa, alpha, q):
    found = rsb.capacity(kappa, spectrum=SPECTRA[name])
    assert (found.alpha, found.self_overlap) == pytest.approx((alpha, q), abs=1e-9)
    assert found.method == "RS" and found.stable


@pytest.mark.parametrize("kappa", ONE_HOT)
def test_one_hot(kappa):
    for bits, alpha in enumerate(ONE_HOT[kappa], 1):
        loads = rsb.two_layer.one_hot_capacity(bits, kappa)
        assert loads == pytest.approx((alpha, alpha * 2**bits / bits), abs=1e-8)
        assert rsb.capacity(
            kappa, spectrum=rsb.Spectrum.one_hot(bits)
        ).self_overlap == pytest.approx(0.5**bits)


def test_the_code_has_its_correlations_and_spectrum():
    inputs = 2 * (np.arange(64)[:, None] >> np.arange(5, -1, -1) & 1) - 1
    coded, C = rsb.two_layer.one_hot(inputs, 2), rsb.two_layer.one_hot_correlations(2, 3)
    assert coded[0b100111].tolist() == [0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1]
    assert abs(coded.T @ coded / 64 - C).max() < 1e-15
    exact = rsb.Spectrum.one_hot(2, modules=3)
    for found in rsb.Spectrum.from_patterns(coded), rsb.Spectrum.from_covariance(C):
        assert found.rank == exact.rank == 10
        assert found.eigenvalues == pytest.approx(
            np.repeat(exact.eigenvalues, exact.weights.astype(int))
        )
    assert (
        rsb.two_layer.exponential_estimate(12, 3)
        == 12 * rsb.two_layer.one_hot_capacity(4).per_input
    )


@pytest.mark.parametrize("expansion", [0.5, 1, 3])
def test_random_first_layer(expansion):
    W = np.random.default_rng(0).choice([-1.0, 1.0], (int(300 * expansion), 300))
    exact = np.linalg.eigvalsh(2 / np.pi * np.arcsin(W @ W.T / 300))
    limit = rsb.two_layer.random_spectrum(expansion)
    for power in -1, 1, 2:
        assert limit.fractions @ limit.eigenvalues**power == pytest.approx(
            (exact**power).mean(), rel=0.02
        )


@pytest.mark.parametrize("seed", range(3))
def test_rank_inverse_and_derivative(seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(5, 8)) * np.exp(rng.normal(size=8))
    spectrum = rsb.Spectrum.from_patterns(rng.normal(size=(50, 5)) @ mixing)
    assert spectrum.rank == 5 and rsb.capacity(spectrum=spectrum).alpha == pytest.approx(
        1.25, abs=1e-12
    )
    assert rsb.capacity(-0.1, spectrum=spectrum).alpha == np.inf
    alpha = rsb.capacity(0.7, spectrum=spectrum).alpha
    assert rsb.margin(alpha, spectrum=spectrum) == pytest.approx(0.7, abs=1e-11)

    def load(values):
        return rsb.capacity(0.7, spectrum=rsb.Spectrum(values)).alpha

    values, change = spectrum.eigenvalues, spectrum.eigenvalues * rng.normal(size=8)
    near, far = (load(values + h * change) - load(values - h * change) for h in (3e-4, 6e-4))
    slope = (8 * near - far) / 36e-4
    assert jax.grad(load)(values) @ change == pytest.approx(float(slope), rel=1e-7)


def test_rounding_is_no_rank():
    B = np.random.default_rng(0).normal(size=(30, 12))
    for C in B @ B.T, (B @ B.T).astype(np.float32), np.round(B @ B.T, 5):
        assert rsb.Spectrum.from_covariance(C).rank == 12
    assert rsb.Spectrum.from_covariance(toeplitz(0.999 ** np.arange(30))).rank == 30
    few = rsb.Spectrum.from_patterns(B.T)
    assert few.rank == 12 and "the sample limits the rank" in str(rsb.capacity(spectrum=few))


def test_intervals_without_a_sphere():
    def flat(s):
        return 0 * s

    box, half = rsb.Prior(flat, (-1.0, 1.0)), rsb.Prior(flat, (0.0, 1.0))
    # Amit, Campbell and Wong: a constraint on the signs halves the capacity.
    assert [rsb.capacity(synapses=s).alpha for s in (box, half)] == pytest.approx([2, 1], abs=1e-10)
    # The box lies within the sphere and holds its corners.
    assert 0.4556645645 < rsb.capacity(0.5, synapses=box).alpha < rsb.capacity(0.5).alpha


@pytest.mark.slow
@pytest.mark.parametrize(
    "kappa, values, error",
    [
        (-0.5, (4.770098883, 4.70014, 4.69724, 4.69659724), 1e-8),
        (-1, (13.27319984, 12.31963, 12.28722, 12.2805692), 1e-7),
    ],
)
def test_negative_margin(kappa, values, error):
    found = [rsb.capacity(kappa, ansatz=a) for a in (*map(rsb.KRSB, range(3)), rsb.FullRSB())]
    assert [c.alpha for c in found] == pytest.approx(values, abs=5e-6)
    assert [(c.method, bool(c.stable)) for c in found] == [
        ("RS", False),
        ("1RSB", False),
        ("2RSB", False),
        ("full RSB", True),
    ]
    assert abs(found[-1].alpha - values[-1]) <= found[-1].error + error < 1e-6 * values[-1]


@pytest.mark.slow
@pytest.mark.parametrize("kappa", [-0.1, -2.5])
def test_solve_changes_regime_at_the_capacity(kappa):
    alpha = rsb.capacity(kappa).alpha
    below, beyond = (rsb.solve(rsb.Perceptron(alpha * ratio, kappa)) for ratio in (0.99, 1.0001))
    assert below.free_energy == 0 and beyond.free_energy > beyond.error.free_energy


@pytest.mark.slow
def test_two_continuous_parts_are_both_refined():
    # Refining the lower one alone converges to 3.0443611; steps in both bound the load lower.
    found = rsb.capacity(0.8, potential=rsb.Gap())
    assert abs(found.alpha - 3.0443598) < min(found.error + 1e-7, 1e-6)


@pytest.mark.slow
def test_jamming():
    found = rsb.capacity(-0.5)
    assert abs(found.alpha * found.stabilities.atoms.weights.sum() - 1) < 1e-3
    # Charbonneau, Kurchan, Parisi, Urbani and Zamponi's values.
    *fitted, errors = found.exponents()
    distances = abs(np.array(fitted) - [0.41269, 0.42311, 1.41574])
    assert (distances < 0.02 * np.array(fitted)).all() and (distances < errors).all()
    f = np.linspace(0, 8, 1601)
    density = np.asarray(found.forces.density(f))
    assert np.trapezoid(density * [1 + 0 * f, f], f) == pytest.approx([1, 1], abs=1e-4)
    assert density[0] < density[1]


def correlated(alpha, kappa, T, spectrum, b=0):
    return rsb.solve(rsb.Perceptron(alpha, kappa, T, potential=rsb.Power(b), spectrum=spectrum))


@pytest.mark.slow
def test_spectrum_reduces_to_the_flat_one():
    assert_covers(
        correlated(3, 0, 0.1, rsb.Spectrum([4.0, 4.0])), "free_energy", 0.4280984977, 1e-9
    )
    # Without a margin the eigenvalues can be scaled away.
    sol = correlated(3, 0, 0, TWO)
    assert_covers(sol, "free_energy", 0.1175885704, 1e-9)
    assert_covers(sol, "self_overlap", 0.36)
    code = rsb.Spectrum.one_hot(2)
    assert_covers(correlated(0.75, 0.5, 0, code), "energy", 0.1358402603, 1e-9)
    assert_covers(correlated(2.25, 0, 0, code), "energy", 0.1175885704 / 3, 1e-9)


@pytest.mark.slow
def test_spectrum_against_bethge_kuehn_and_horner():
    z, w = np.polynomial.hermite_e.hermegauss(120)
    values, alpha, kappa = np.array([0.2, 1.8]), 0.5, 0.3

    def entropy(x):
        """Their Eq. 16 in real variables, less ln(2 pi e) / 2."""
        Q, q, stiffness, q_hat, u = x
        stored = w @ log_ndtr(-(kappa + np.sqrt(q) * z) / np.sqrt(Q - q)) / w.sum()
        a = u + values * (stiffness + q_hat)
        return (
            alpha * stored
            + (Q * stiffness + q * q_hat + u - 1 + np.mean(q_hat * values / a - np.log(a))) / 2
        )

    def gradient(x):
        return [(entropy(x + h) - entropy(x - h)) / 2e-5 for h in 1e-5 * np.eye(5)]

    saddle, sol = fsolve(gradient, [1, 0.6, -1, 3, 1]), correlated(alpha, kappa, 0, TWO)
    assert_covers(sol, "entropy", entropy(saddle))
    assert (sol.self_overlap, sol.q_ea) == pytest.approx(saddle[:2], abs=1e-6)
    below, beyond = (correlated(1.048283885 * r, kappa, 0, TWO) for r in (0.999, 1.001))
    assert below.free_energy == 0 < beyond.free_energy and beyond.phase == "SG-I"


@pytest.mark.slow
def test_the_norm_hides_in_zero_modes():
    code = rsb.Spectrum.one_hot(2)
    sol = correlated(20, 0.5, 0, code, b=2)
    assert sol.self_overlap < 0.05
    # A norm that is free does not care for the size of the eigenvalue.
    assert_covers(
        correlated(20, 0.5, 0, rsb.Spectrum([0, 1], [1, 3]), b=2),
        "free_energy",
        float(sol.free_energy),
    )
    assert correlated(30, -0.5, 0, code).free_energy == 0
