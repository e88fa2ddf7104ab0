"""Simulated teachers, biases, retrieval and tempering, against enumeration and closed forms."""

import itertools
import json
import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar
from scipy.special import erf, ndtr

import rsbjax as rsb
from rsbjax import simulate
from rsbjax.models.labels import RandomLabels, Teacher
from rsbjax.simulate.hebb import relax
from rsbjax.simulate.labelling import Task
from rsbjax.simulate.least_unstable import train
from rsbjax.simulate.sampling import streams

LADDER = np.array([0.4, 0.6, 0.9, 1.3])


def agrees(result, expected, precision):
    """Within three standard errors, which must be small enough to mean something."""
    allowed = 3 * result.standard_error
    return np.all((abs(result.mean - expected) < allowed) & (allowed < precision))


def shortfall(t):
    """The mean of max(t - z, 0)^2 for a unit Gaussian z."""
    return (1 + t**2) * ndtr(t) + t * np.exp(-(t**2) / 2) / math.sqrt(2 * math.pi)


def maximum(function, lower, upper):
    best = minimize_scalar(lambda x: -function(x), bounds=(lower, upper), options={"xatol": 1e-9})
    return -best.fun, best.x


def teacher_theory(kappa, flips):
    """Gardner's capacity, and the teacher overlap there."""
    u, weights = np.polynomial.legendre.leggauss(100)
    u = 5 * (u + 1)
    weights = 10 * weights * np.exp(-(u**2) / 2) / math.sqrt(2 * math.pi)

    def load(R):
        kept, flipped = (shortfall((kappa - s * R * u) / math.sqrt(1 - R**2)) for s in (1, -1))
        return 1 / (weights @ ((1 - flips) * kept + flips * flipped))

    return maximum(load, 0, 0.99)


def bias_theory(positive):
    """Gardner's capacity at kappa = 0, and the bias there."""
    return maximum(lambda b: 1 / (positive * shortfall(-b) + (1 - positive) * shortfall(b)), -3, 3)


@pytest.mark.parametrize(
    ("kappa", "flips", "published"), [(0, 0.1, 2.99228601), (0.5, 0.05, 1.39899546)]
)
def test_capacity_with_a_teacher(kappa, flips, published):
    alpha, R = teacher_theory(kappa, flips)
    assert alpha == pytest.approx(published, abs=1e-8)
    found = simulate.capacity(kappa, simulate.Gaussian(100), labels=Teacher(flips), samples=40)
    assert agrees(found, alpha, 0.07 * alpha)
    assert agrees(found.scalars["teacher_overlap"], R, 0.05)
    assert agrees(found.scalars["generalisation_error"], math.acos(R) / math.pi, 0.02)


@pytest.mark.parametrize(("positive", "published"), [(0.25, 2.40587060), (0.1, 3.91290185)])
def test_capacity_with_a_bias(positive, published):
    alpha, bias = bias_theory(positive)
    assert alpha == pytest.approx(published, abs=1e-8)
    labels = RandomLabels(positive)
    found = simulate.capacity(0, simulate.Gaussian(100), labels=labels, bias=True, samples=30)
    assert agrees(found, alpha, 0.07 * alpha) and agrees(found.scalars["bias"], bias, 0.08)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-100, 0), (1, 300)])
def test_covers_count_with_a_bias(scale, shift):
    patterns = scale * np.random.default_rng(0).normal(size=(8, 3)) + shift
    mixed = list(itertools.product((-1, 1), repeat=8))[1:-1]
    count = sum(simulate.max_margin(patterns, labels, bias=True).margin > 0 for labels in mixed)
    assert count + 2 == 2 * sum(math.comb(7, k) for k in range(4))


def test_karush_kuhn_tucker_with_a_bias():
    rng = np.random.default_rng(1)
    patterns, labels = rng.normal(2, 3, (60, 40)), rng.choice([-1, -1, 1], 60)
    margin, J, stabilities, forces, bias = simulate.max_margin(patterns, labels, bias=True)
    assert (
        (J**2).sum() == pytest.approx(40) and forces.min() >= 0 and margin == stabilities.min() > 0
    )
    assert stabilities == pytest.approx(labels * (patterns @ J / 40**0.5 + bias))
    assert stabilities[forces > 0] == pytest.approx(margin, rel=1e-8)
    assert [forces.sum(), forces @ labels] == pytest.approx([1, 0], abs=1e-12)
    assert forces * labels @ patterns == pytest.approx(margin * J / 40**0.5, abs=1e-8)


def test_a_noisy_teachers_labels():
    patterns = np.random.default_rng(2).normal(size=(20_000, 5))
    labels, teacher = Task(Teacher(0.1, noise=0.5)).draw(np.random.default_rng(3), patterns)
    wrong = simulate.Samples(1.0 * (labels * (patterns @ teacher) < 0))
    assert agrees(wrong, 0.1 + 0.8 * math.atan(0.5) / math.pi, 0.01)


def test_flips_of_a_half_are_random_labels():
    plain, taught = (
        simulate.margin(1, simulate.Gaussian(20), labels=labels) for labels in (None, Teacher(0.5))
    )
    assert np.array_equal(plain.values, taught.values) and not plain.scalars
    assert agrees(taught.scalars["teacher_overlap"], 0, 0.2)


def test_scalars_are_those_of_the_last_student():
    ensemble, options = simulate.Gaussian(20), {"labels": Teacher(0.1), "bias": True, "samples": 1}
    stored = simulate.capacity(0.3, ensemble, **options)
    last = simulate.margin(stored.mean, ensemble, **options)
    for name in "teacher_overlap", "generalisation_error", "bias":
        assert stored.to_dict()[name]["values"] == [last.scalars[name].mean] and name in str(last)
    assert math.isnan(
        simulate.capacity(99, ensemble, labels=Teacher()).scalars["teacher_overlap"].mean
    )


def test_wendemuth_learns_a_teacher_and_a_bias():
    """Both loads are beyond 0.96, the capacity for random labels at this margin."""
    taught = simulate.wendemuth(1.3, 0.5, 100, labels=Teacher(), samples=3)
    assert taught.mean == 0 and taught.scalars["teacher_overlap"].values.min() > 0.5
    biased = simulate.wendemuth(1.3, 0.5, 100, labels=RandomLabels(0.1), bias=True, samples=3)
    assert biased.mean == 0 and biased.scalars["bias"].values.max() < -0.3


def test_wendemuths_bias_follows_its_equations():
    rng, size, gain, steps = np.random.default_rng(4), 12, 1 / 12, 150
    patterns, signs = rng.uniform(-1, 1, (36, size)), rng.choice([-1, 1, 1, 1], 36)
    patterns *= size**0.5 / np.linalg.norm(patterns, axis=1, keepdims=True)
    J, offset, path = size**0.5 * patterns.sum(0) / np.linalg.norm(patterns.sum(0)), 0.0, []
    for _ in range(steps):
        norm = np.linalg.norm(J)
        deltas = (patterns @ J + signs * offset) / norm
        path.append(((deltas < 0.3).sum(), [*(J * size**0.5 / norm), offset / norm]))
        mu = np.where(deltas < 0.3, deltas, -np.inf).argmax()
        scale = 1 + gain * (deltas[mu] < 0) * (size / norm - deltas[mu]) / (norm - deltas[mu])
        J, offset = scale * J + gain * patterns[mu], scale * offset + gain * size**0.5 * signs[mu]
    best = min(path, key=lambda point: point[0])[1]
    assert best[-1] and train(patterns, 0.3, gain, 3.0, steps, signs)[0] == pytest.approx(best)


def test_retrieval_by_enumeration():
    """Every set of four patterns of four spins, with every order of each sweep."""

    @cache
    def final(J, state):
        couplings, ends = np.reshape(J, (4, 4)), []
        if (couplings @ state * state >= 0).all():
            return np.mean(state)
        for order in itertools.permutations(range(4)):
            s = list(state)
            for i in order:
                s[i] = np.sign(couplings[i] @ s) or s[i]
            ends.append(final(J, tuple(s)))
        return np.mean(ends)

    others = np.reshape(list(itertools.product((-1, 1), repeat=12)), (-1, 3, 4))
    couplings = 1 + others.transpose(0, 2, 1) @ others - 4 * np.eye(4, dtype=int)
    exact = np.mean([final(tuple(J.flat), (1,) * 4) for J in couplings])
    assert exact < 0.95 and agrees(simulate.retrieval(1, 4, samples=8000), exact, 0.012)


def test_retrieval_ends_at_a_fixed_point():
    patterns = np.random.default_rng(5).choice([-1.0, 1.0], (40, 100))
    J = patterns.T @ patterns - 40 * np.eye(100)
    state = relax(J, np.random.default_rng(6))
    assert (state * (J @ state)).min() >= 0 and state.min() == -1


def test_retrieval_against_the_theory():
    """Amit, Gutfreund and Sompolinsky's M = erf(y), at alpha = 0.1."""
    y = 3.0
    for _ in range(200):
        y = erf(y) / (math.sqrt(0.2) + 2 / math.sqrt(math.pi) * math.exp(-(y**2)))
    below, above = simulate.retrieval(0.1, 2000, samples=60), simulate.retrieval(0.22, 2000)
    assert agrees(below, erf(y), 0.002) and below.scalars["retrieved"].mean == 1
    assert above.scalars["retrieved"].mean == 0 and 0.2 < above.mean < 0.45
    assert math.isnan(above.scalars["magnetisation"].mean) and "retrieved" in str(above)


def enumerated(J, field):
    """H / N and the probabilities of the overlaps, at each temperature."""
    states = np.array(list(itertools.product((-1, 1), repeat=len(J))))
    H = -((states @ np.triu(J, 1)) * states).sum(1) - states @ field
    weights = np.exp(-np.outer(1 / LADDER, H - H.min()))
    weights /= weights.sum(1, keepdims=True)
    agreeing = (states @ states.T + len(J)).ravel() // 2
    return weights @ H / len(J), [np.bincount(agreeing, np.outer(w, w).ravel()) for w in weights]


def assert_exact(run, couplings, h):
    """Sample by sample. Four standard errors, as there are 36 comparisons."""
    exact = [enumerated(couplings(stream), np.full(7, h)) for stream in streams(40, 0, False)]
    for found, expected in zip((run.energy, run.overlaps), zip(*exact, strict=True), strict=True):
        difference = simulate.Samples(found.values - expected)
        assert (abs(difference.mean) < 4 * difference.standard_error + 1e-5).all()
        assert difference.standard_error.max() < 2e-3
    assert run.equilibrated.all()


@pytest.mark.parametrize("h", [0, 0.3])
def test_sk_by_enumeration(h):
    run = simulate.temper_sk(LADDER, 7, h=h, sweeps=8000, samples=40)
    assert_exact(run, lambda stream: stream.standard_normal((7, 7)) / 7**0.5, h)


def test_hopfield_by_enumeration():
    def couplings(stream):
        others = 2 * stream.integers(0, 2, (3, 7), np.int8)[1:] - 1
        return (1 + others.T @ others) / 7

    run = simulate.temper_hopfield(0.4, LADDER, 7, h=0.1, sweeps=8000, samples=40)
    assert_exact(run, couplings, 0.1)
    assert json.loads(json.dumps(run.to_dict()))["alpha"] == 3 / 7


@pytest.fixture(scope="module")
def sk():
    return simulate.temper_sk(LADDER, 32, samples=250)


def test_sk_energy_from_its_overlaps(sk):
    """Gaussian integration by parts gives u = -(1 - <q^2>) / 2T at every N."""
    residual = sk.energy.values + (1 - sk.overlaps.values @ sk.q**2) / (2 * LADDER)
    assert agrees(simulate.Samples(residual), 0, 0.06) and sk.equilibrated.all()
    assert ((sk.acceptance > 0.1) & (sk.acceptance < 0.9)).all() and "yes" in str(sk)


def test_a_run_out_of_equilibrium_says_so():
    """So cold that nothing moves, and so nothing drifts."""
    frozen = simulate.temper_sk(LADDER / 100, 32, samples=250, sweeps=200)
    assert not frozen.equilibrated.any() and frozen.memory.mean.min() > 0.1
    assert "add sweeps" in str(frozen)
    ax = rsb.plot.simulated_overlaps(frozen, ax=Figure().subplots())
    assert "not equilibrated" in ax.get_legend().get_texts()[0].get_text()


def test_tempering_seeds():
    one, many = (simulate.temper_sk(LADDER, 7, sweeps=33, samples=n, seed=3) for n in (1, 40))
    assert np.array_equal(one.overlaps.values[0], many.overlaps.values[0]) and one.sweeps == 40
    assert one.overlaps.mean.sum(1) == pytest.approx(1)
    assert not one.equilibrated.any() and "too few samples" in str(one)


def test_plot_of_overlaps(sk):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    heights, edges, _ = rsb.plot.simulated_overlaps(sk, T=0.9, ax=left).patches[0].get_data()
    assert heights * np.diff(edges) == pytest.approx(sk.overlaps.mean[2])
    rsb.plot.simulated_overlaps(sk, cumulative=True, ax=right, label="mine", color="red")
    assert right.patches[0].get_data()[0][-1] == pytest.approx(1)
    figure.draw_without_rendering()
    with pytest.raises(ValueError, match="no T = 0.5"):
        rsb.plot.simulated_overlaps(sk, T=0.5)


def test_plot_of_overlaps_with_the_theory(sk, monkeypatch):
    """One atom at q = 1/2 stands in for a solution, which would take half a minute to compile."""
    monkeypatch.setattr("rsbjax.plot.simulation._checked", lambda solution: solution)
    opf = SimpleNamespace(x=lambda q: 1.0 * (q >= 0.5), _steps=SimpleNamespace(T=0.6))
    solution = SimpleNamespace(opf=opf)
    ax = rsb.plot.simulated_overlaps(sk, solution, ax=Figure().subplots())
    (theory, edges, _), (found, *_) = (patch.get_data() for patch in ax.patches[:2])
    assert found * np.diff(edges) == pytest.approx(sk.overlaps.mean[1])
    assert theory * np.diff(edges) == pytest.approx(0.5 * (abs(sk.q) == 0.5))
    with pytest.raises(ValueError, match="leave T out"):
        rsb.plot.simulated_overlaps(sk, solution, T=0.4)


def test_plots_draw_no_theory_of_another_model():
    found = simulate.capacity(0.5, simulate.Gaussian(10), bias=True, samples=3)
    ax = rsb.plot.simulated_capacities(found, ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["simulation"]


FEW = simulate.Gaussian(5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simulate.margin(1, FEW, labels=[1, -1]), "labels must be"),
        (lambda: simulate.margin(1, FEW, bias=0.3), "True or False"),
        (lambda: simulate.margin(1, FEW, labels=Teacher(likelihood=abs)), "probability"),
        (lambda: simulate.margin(1, simulate.OneHot(2, 3), labels=Teacher()), "uncorrelated"),
        (lambda: simulate.margin(0.2, FEW, bias=True), "one sign"),
        (lambda: simulate.max_margin(np.eye(2), [1, 1], bias=True), "one sign"),
        (lambda: simulate.capacity(0, FEW, labels=Teacher()), "infinite capacity"),
        (lambda: simulate.retrieval(0.001, 100), "patterns"),
        (lambda: simulate.retrieval(0.1, 10**5), "spins"),
        (lambda: simulate.retrieval(0.1, 100, threshold=80), "threshold"),
        (lambda: simulate.temper_sk([0, 1], 8), "positive"),
        (lambda: simulate.temper_sk([1, 0.5], 8), "rising"),
        (lambda: simulate.temper_sk([], 8), "1 to 100"),
        (lambda: simulate.temper_sk(1, 8, h=math.nan), "h must"),
        (lambda: simulate.temper_sk(1, 8, sweeps=5), "sweeps"),
        (lambda: simulate.temper_sk(1, 2000), "samples must be .* to 12,"),
        (lambda: simulate.temper_hopfield(-1, 1, 8), "alpha"),
        (lambda: rsb.plot.simulated_overlaps(FEW), "Tempering"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
