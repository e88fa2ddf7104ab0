"""Sweeps: against separate solves, and their input."""

import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import HOT_GRID, assert_is_solution, assert_same_points, hot_sweep

import rsbjax as rsb
from rsbjax import HighTemperaturePerceptron as Hot
from rsbjax.models.parameters import check_names, replaced
from rsbjax.sweeps import climbs, passes
from rsbjax.sweeps.chunks import Chunks

slow = pytest.mark.slow


def test_every_phase_of_the_high_temperature_limit():
    ds = hot_sweep()
    assert ds.free_energy.dims == ("gamma", "kappa") and ds.converged.dtype == bool
    assert ds.phase.values.tolist() == [
        ["RS", "RS"],
        ["SG-I", "RS"],
        ["SG-I", "1RSB"],
        ["SG-I", "SG-IV"],
    ]
    for (gamma, kappa), expected in {
        (20, 0): -1.767093697,
        (100, 0): -6.179830445,
        (3000, 3): -2.000300861,
        (6000, 3): None,
    }.items():
        point = ds.sel(gamma=gamma, kappa=kappa)
        assert_is_solution(point, rsb.solve(Hot(gamma, kappa)))
        if expected:
            assert abs(point.free_energy - expected) <= point.free_energy_error + 5e-10
    # The AT line lies at gamma = 36.6 and 3174.
    np.testing.assert_array_equal(ds.at_replicon > 0, [[1, 1], [0, 1], [0, 1], [0, 0]])


def test_the_order_parameter():
    ds = hot_sweep()
    one_step = ds.sel(gamma=3000, kappa=3).dropna("overlap").dropna("step")
    np.testing.assert_allclose(one_step.opf_q, [0.05918567103, 0.8579787962], atol=1e-7)
    np.testing.assert_allclose(one_step.opf_x, [0.7970664099], atol=1e-7)
    many = ds.sel(gamma=100, kappa=0).dropna("overlap").dropna("step")
    assert (np.diff(many.opf_q) > 0).all() and (np.diff(many.opf_beta_x) > 0).all()


def test_direction_and_failed_points_change_nothing():
    over = {"kappa": [3.0, np.nan, 0.0], "gamma": [*HOT_GRID["gamma"][::-1], -1.0]}
    ds = rsb.sweep(Hot(5.0), over, tol=1e-6, progress=False)
    assert_same_points(ds.isel(kappa=[2, 0], gamma=[3, 2, 1, 0]).transpose("gamma", ...))
    for bad in ds.isel(kappa=1), ds.isel(gamma=4):
        assert (bad.result == "invalid input").all() and (bad.phase == "none").all()
        assert bad.free_energy.isnull().all() and not (bad.converged | bad.stable).any()


def test_hard_points_come_last_and_chunks_hold_equals(monkeypatch):
    """gamma = 1e4 needs more than the 16 steps of the first pass."""
    order, counts, run = [], [], Chunks.run

    def spy(self, function, shared, own, heavy):
        if function is climbs._attempt and self.size > 1:
            counts.append(own[1].state.rung.steps.count)
        return run(self, function, shared, own, heavy)

    def record(*arguments):
        for news in passes.results(*arguments):
            order.extend([] if news is None else news[0])
            yield news

    monkeypatch.setattr(Chunks, "run", spy)
    monkeypatch.setattr(sys.modules["rsbjax.sweeps.sweep"], "results", record)
    gamma = [1e4, *np.ravel([[5 + i, 60 + i] for i in range(12)])]
    ds = rsb.sweep(Hot(1.0), {"gamma": gamma}, tol=1e-6, opf=True, progress=False)
    assert ds.converged.all() and sorted(order) == list(range(25)) and order[-1] == 0
    assert ds.opf_q[0].count() > 17
    assert np.mean([np.ptp(chunk) == 0 for chunk in counts]) > 0.6


def test_restricted_ansatz_and_progress(capsys):
    ds = rsb.sweep(Hot(3000.0), {"kappa": [3.0, 0.0]}, rsb.KRSB(1), tol=1e-6)
    assert ds.phase.values.tolist() == ["1RSB"] * 2 and ds.stable.values.tolist() == [True, False]
    out, err = capsys.readouterr()
    assert out == "" and "2/2" in err


def test_one_point_at_a_time():
    assert_same_points(rsb.sweep(Hot(1.0), HOT_GRID, chunk_size=1, progress=False))


@slow
def test_every_regime_of_the_perceptron():
    over = {"alpha": [1.0, 2.0, 3.0], "T": [0.0, 0.1], "potential.b": [0, 1]}
    ds = rsb.sweep(rsb.Perceptron(1.0), over, tol=1e-6, opf=True, progress=False)
    assert ds.converged.all() and (ds.free_energy_error <= 1e-6).all()
    for alpha, T, b in np.stack(np.meshgrid(*over.values()), -1).reshape(-1, 3):
        point = ds.sel({"alpha": alpha, "T": T, "potential.b": b})
        assert_is_solution(point, rsb.solve(rsb.Perceptron(alpha, 0, T, potential=rsb.Power(b))))
    cold = ds.isel({"alpha": 2, "T": 0, "potential.b": 0}).dropna("overlap").dropna("step")
    assert abs(cold.free_energy - 0.1175885704) <= cold.free_energy_error
    assert cold.opf_q[-1] == 1 and (cold.opf_x == 0).all() and cold.opf_beta_x[0] > 4


class Quadratic(eqx.Module):
    weights: jax.Array

    def __call__(self, y, kappa):
        return self.weights[0, 0] * y + self.weights[0, 1] * y * y


def test_nested_parameters():
    model = Hot(2.0, potential=rsb.Potential(Quadratic(jnp.array([[1.0, 2.0]]))))
    batch = replaced(model, {"potential.fn.weights.0.1": np.array([5.0, 6.0]), "kappa": 7.0})
    np.testing.assert_array_equal(batch.potential.fn.weights, [[[1, 5]], [[1, 6]]])
    np.testing.assert_array_equal([batch.gamma, batch.kappa], [[2, 2], [7, 7]])
    for name in "potential.fn.weights", "potential.fn.weights.0.2":
        with pytest.raises(ValueError, match="weights.0.0"):
            check_names(model, [name])
    with pytest.raises(ValueError, match="same parameter"):
        check_names(model, ["potential.fn.weights.0.1", "potential.fn.weights.0.01"])


@pytest.mark.parametrize(
    ("over", "options", "cause"),
    [
        ({}, {}, "over must"),
        ([1.0, 2.0], {}, "over must"),
        ({"beta": [1.0]}, {}, "not a parameter.*alpha, kappa, T, potential.b"),
        ({"alpha": []}, {}, "one or more"),
        ({"alpha": 3.0}, {}, "flat list"),
        ({"alpha": np.float64(3)}, {}, "flat list"),
        ({"alpha": [[1.0], [2.0, 3.0]]}, {}, "flat list"),
        ({"alpha": ["1"]}, {}, "real numbers"),
        ({"alpha": [1j]}, {}, "real numbers"),
        ({"alpha": range(10**12)}, {}, "up to 2,000,000 points"),
        ({"alpha": np.ones(10**4), "T": np.ones(10**4)}, {}, "not 100,000,000"),
        ({"alpha": np.ones(10**6)}, {"opf": True}, "with the OPF"),
        ({"alpha": [1.0]}, {"tol": 0}, "tol"),
        ({"alpha": [1.0]}, {"chunk_size": 0}, "chunk_size"),
        ({"alpha": [1.0]}, {"devices": []}, "devices"),
        ({"alpha": [1.0]}, {"devices": 2}, "devices"),
        ({"alpha": [1.0]}, {"devices": ["cpu"]}, "devices"),
        ({"alpha": [1.0]}, {"ansatz": rsb.RS}, "ansatz"),
        ({"alpha": [1.0]}, {"save": "grid.txt"}, "must end in"),
        ({"alpha": [1.0]}, {"save": True}, "name of a file"),
    ],
)
def test_bad_input(over, options, cause):
    with pytest.raises(ValueError, match=cause):
        rsb.sweep(rsb.Perceptron(3.0), over, **options)


def test_a_model_that_is_not_a_single_one():
    with pytest.raises(ValueError, match="single number"):
        rsb.sweep(rsb.Perceptron(jnp.ones(2)), {"T": [0.0]})
    with pytest.raises(ValueError, match="inside jit"):
        jax.jit(lambda alpha: rsb.sweep(rsb.Perceptron(alpha), {"T": [0.0]}))(3.0)
