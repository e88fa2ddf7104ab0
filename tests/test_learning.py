"""Teachers, biases and wide committees."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_covers, assert_meets_row, continuum_rows

import rsbjax as rsb

ANSATZE = rsb.RS(), rsb.KRSB(1), rsb.FullRSB()
PLAIN = continuum_rows("perceptron")[0]


def unbalanced(alpha, positive):
    return rsb.Perceptron(alpha, 0.0, 0.1, labels=rsb.RandomLabels(positive), bias=True)


@pytest.mark.slow
def test_a_teacher(tmp_path):
    sol = rsb.solve(rsb.Perceptron(4.0, 0.0, 0.1, labels=rsb.Teacher(0.2)))
    assert_meets_row(sol, continuum_rows("teacher")[0])
    wrong = np.arccos(0.6044357354) / np.pi
    assert sol.scalars["generalisation_error"] == pytest.approx(wrong, abs=1e-6)
    sol.save(tmp_path / "teacher.nc")
    loaded = rsb.load(tmp_path / "teacher.nc")
    assert loaded.to_dict() == sol.to_dict() and loaded.opf.x(0.9) == sol.opf.x(0.9)
    random = rsb.solve(rsb.Perceptron(3.0, 0.0, 0.1, labels=rsb.Teacher(0.5)))
    assert_meets_row(random, PLAIN)
    assert random.scalars["teacher_overlap"] == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
def test_a_bias():
    assert_meets_row(rsb.solve(unbalanced(4.0, 0.7)), continuum_rows("bias")[0])
    assert_meets_row(rsb.solve(unbalanced(3.0, 0.5)), PLAIN)


@pytest.mark.slow
def test_capacities_with_labels():
    for kappa, labels, alpha in [
        (0.0, rsb.Teacher(0.1), 2.99228601),
        (0.5, rsb.Teacher(0.05), 1.39899546),
        (0.0, rsb.Teacher(0.5), 2.0),
        (0.0, rsb.Teacher(), np.inf),
        (0.0, rsb.RandomLabels(0.25), 2.40587060),
        (0.0, rsb.RandomLabels(0.1), 3.91290185),
    ]:
        found = rsb.capacity(kappa, labels=labels, bias=isinstance(labels, rsb.RandomLabels))
        assert found.alpha == pytest.approx(alpha, abs=1e-8)


@pytest.mark.slow
def test_a_committee():
    sol = rsb.solve(rsb.TreeCommittee(1.9, 0.35, 0.12, activation="erf"))
    assert_meets_row(sol, continuum_rows("erf_committee")[0])
    linear = rsb.solve(rsb.TreeCommittee(3.0, 0.0, 0.1, activation=lambda x: 2 * x + 1))
    assert_meets_row(linear, PLAIN)
    assert_covers(linear, "energy", float(rsb.solve(rsb.Perceptron(3.0, 0.0, 0.1)).energy), 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "symmetric", "one_step"),
    [("relu", 2.93388441, 2.6642801), ("erf", 2.45140001, 2.3749992)],
)
def test_capacities_of_committees(activation, symmetric, one_step):
    model = rsb.TreeCommittee(1.0, activation=activation)
    rs, one, full = (rsb.capacity(model=model, ansatz=a) for a in ANSATZE)
    assert rs.alpha == pytest.approx(symmetric, abs=2e-8)
    assert one.alpha == pytest.approx(one_step, abs=2e-7)
    assert 0.99 * one_step < full.alpha < one_step and full.error < 1e-5 and full.stable


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: rsb.Teacher(0.7), "flips"),
        (lambda: rsb.Teacher(noise=-1.0), "noise"),
        (lambda: rsb.Teacher(likelihood=jnp.abs), "probability"),
        (lambda: rsb.RandomLabels(1.5), "positive"),
        (lambda: rsb.TreeCommittee(1.0, units=3), "infinitely many"),
        (lambda: rsb.TreeCommittee(1.0, activation="soft"), "activation"),
        (lambda: rsb.Perceptron(1.0, labels=rsb.Teacher(), synapses=rsb.Ising()), "pherical"),
    ],
)
def test_bad_parameters_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        rsb.solve(make())
