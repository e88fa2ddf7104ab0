"""Hopfield networks, orthogonal couplings, ferromagnets and predicates."""

import numpy as np
import pytest
from helpers import assert_covers, assert_meets_row, continuum_rows

import rsbjax as rsb

# As many as the semicircle has, so that they share a compiled solver.
SIGNS = np.tile([-1.0, 1.0], 20)


@pytest.mark.slow
def test_the_states_of_a_hopfield_network():
    for row in continuum_rows("hopfield_glass"):
        assert_meets_row(rsb.solve(rsb.Hopfield(float(row["alpha"]), row["T"])), row)
    assert_covers(rsb.solve(rsb.Hopfield(1.0)), "free_energy", -1.08131, 1e-5)

    alpha, T = 0.1, 2.0
    paramagnet = -T * np.log(2) + alpha / 2 * (1 + T * np.log(1 - 1 / T))
    assert_covers(rsb.solve(rsb.Hopfield(alpha, T)), "free_energy", paramagnet, 1e-10)
    assert rsb.solve(rsb.Hopfield(0.04)).scalars["magnetisation"] > 0.9999


@pytest.mark.slow
def test_the_capacity_of_a_hopfield_network():
    for ansatz, alpha, doubt in [
        (rsb.RS(), 0.137905566, 1e-9),
        (rsb.KRSB(1), 0.1381865, 5e-8),
        (rsb.KRSB(2), 0.1381963, 5e-8),
        (rsb.FullRSB(), 0.1381983, 1e-7),
    ]:
        found = rsb.retrieval_capacity(0.0, ansatz)
        assert abs(found.alpha - alpha) <= found.error + doubt and found.error < 1e-6
    assert abs(found.magnetisation - 0.96674) <= found.magnetisation_error + 5e-6 < 1e-3
    assert found.stable and rsb.retrieval_capacity(1.0).alpha == 0


@pytest.mark.slow
def test_the_random_orthogonal_model():
    model = rsb.OrthogonalGlass(SIGNS)
    for line, ends, value in ("dynamic", (0.1, 0.2), 0.133632), ("RS", (0.05, 0.1), 0.064593):
        found = rsb.transition(model, line, {"T": ends})
        assert abs(found.value - value) <= found.error + 5e-7 and found.error < 5e-4
        assert 0.9 < found.q1 < 1
    # The paramagnet, whose entropy is negative, passes the optimality test again when this cold.
    cold = rsb.solve(rsb.OrthogonalGlass(SIGNS, T=0.01), throw=False)
    assert not cold.converged or cold.free_energy == pytest.approx(-0.484119, abs=1e-6)


@pytest.mark.slow
def test_a_semicircle_of_couplings_is_sk():
    angles = np.pi * np.arange(1, 41) / 41
    # Gauss's rule for the semicircle has SK's R-transform wherever Delta(0) is well below 1.
    sol = rsb.solve(rsb.OrthogonalGlass(2 * np.cos(angles), np.sin(angles) ** 2, T=0.3, h=0.5))
    sk = rsb.solve(rsb.SK(0.3, 0.5)).to_dict()
    numbers = {name: [sk[name], error] for name, error in sk["error"].items()}
    assert_meets_row(sol, {"T": 0.3, "numbers": numbers})


@pytest.mark.slow
def test_the_ferromagnet():
    sol = rsb.solve(rsb.SK(0.5, J0=1.028417941))
    assert sol.scalars["magnetisation"] == pytest.approx(0.0972367323, abs=1e-6)
    assert_covers(sol, "q_min", 0.220599625, 1e-7)
    assert rsb.solve(rsb.SK(0.5, J0=0.9)).scalars["magnetisation"] == 0


def test_the_fourier_weights_of_predicates():
    clause = rsb.SpinGlass.from_predicate([0, 1, 1, 1, 1, 1, 1, 1]).mixture
    assert {p: 64 * float(c) for p, c in clause.items()} == pytest.approx({1: 3, 2: 3, 3: 1})
    assert rsb.SpinGlass.from_predicate([0, 1, 1, 0]).mixture == {2: 0.25}


@pytest.mark.slow
def test_the_constant_of_max_3_sat():
    sol = rsb.solve(rsb.SpinGlass.from_predicate([0, 1, 1, 1, 1, 1, 1, 1]))
    assert_covers(sol, "energy", -0.3334070, 2e-7)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rsb.Hopfield(-1.0), "alpha"),
        (lambda: rsb.Hopfield(1.0, -1.0), "T must"),
        (lambda: rsb.OrthogonalGlass([1.0, 1.0]), "eigenvalues"),
        (lambda: rsb.SpinGlass.from_predicate([0, 1, 1]), "2\\^k"),
        (lambda: rsb.retrieval_capacity(-0.1), "T must"),
    ],
)
def test_bad_parameters_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
