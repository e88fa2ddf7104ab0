"""The finite-N simulations, against counting, brute force, optimality conditions and the theory."""

import itertools
import json
import math
import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import rsbjax as rsb
from rsbjax import simulate
from rsbjax.cli import main
from rsbjax.simulate.least_unstable import train


def agrees(result, expected, precision):
    """Within three standard errors, which must be small enough to mean something."""
    return abs(result.mean - expected) < 3 * result.standard_error < precision * expected


@pytest.mark.parametrize("scales", [[1, 1, 1], [1, 0, 1e-3, 50], [1e-200] * 3])
def test_covers_count_of_dichotomies(scales):
    patterns = np.random.default_rng(0).normal(size=(8, len(scales))) * scales
    labellings = itertools.product((-1, 1), repeat=8)
    count = sum(simulate.max_margin(patterns, labels).margin > 0 for labels in labellings)
    assert count == 2 * sum(math.comb(7, k) for k in range(3))


def test_margin_by_brute_force():
    rng, angles = np.random.default_rng(1), np.linspace(0, 2 * np.pi, 100_000)
    for _ in range(20):
        patterns, labels = rng.normal(size=(4, 2)), rng.choice([-1, 1], 4)
        best = (labels[:, None] * patterns @ [np.cos(angles), np.sin(angles)]).min(0).max()
        expected = pytest.approx(best if best > 0 else math.nan, abs=2e-4, nan_ok=True)
        assert simulate.max_margin(patterns, labels).margin == expected


@pytest.mark.parametrize(
    "ensemble",
    [simulate.Gaussian(40), simulate.OneHot(2, 14), simulate.Correlated(0.6 ** np.arange(40))],
)
def test_karush_kuhn_tucker(ensemble):
    rng, size = np.random.default_rng(2), ensemble.inputs
    patterns, labels = ensemble.draw(rng, 55), rng.choice([-1, 1], 55)
    margin, couplings, stabilities, forces = simulate.max_margin(patterns, labels)
    assert couplings @ couplings == pytest.approx(size)
    assert stabilities == pytest.approx(labels * (patterns @ couplings) / size**0.5)
    assert forces.min() >= 0 and margin == stabilities.min() > 0
    assert stabilities[forces > 0] == pytest.approx(margin, rel=1e-8)
    assert forces * labels @ patterns == pytest.approx(margin * couplings / size**0.5, abs=1e-12)


@pytest.mark.parametrize("patterns", [[[1, 2], [1, 2]], [[0, 0], [1, 2]], [[0, 0], [0, 0]]])
def test_a_margin_of_zero_is_not_separable(patterns):
    assert np.isnan(simulate.max_margin(patterns, [1, -1]).couplings).all()


def test_separable_fraction():
    found = simulate.margin(2, simulate.Gaussian(6), samples=400)
    assert abs(found.separable - 0.5) < 3 * 0.5 / 400**0.5
    assert found.mean == pytest.approx(np.nanmean(found.values)) and "separable samples" in str(
        found
    )


def test_capacity_is_twice_the_rank():
    ensemble = simulate.Correlated.from_covariance(np.kron(np.diag([1, 2, 5]), np.ones((2, 2))))
    assert agrees(simulate.capacity(0, ensemble, samples=400), 2 * 3 / 6, 0.07)


@pytest.mark.parametrize(
    "ensemble",
    [
        simulate.Gaussian(120),
        simulate.Correlated(np.repeat([0, 0.2, 3], 40)),
        simulate.OneHot(2, 30),
    ],
)
def test_margin_against_the_theory(ensemble):
    found = simulate.margin(0.5, ensemble, samples=80)
    assert agrees(found, rsb.margin(0.5, spectrum=ensemble.spectrum), 0.1)


def test_capacity_against_the_theory():
    found = simulate.capacity(0.5, simulate.Gaussian(80), samples=30)
    assert agrees(found, rsb.capacity(0.5).alpha, 0.07)


def test_capacity_and_margin_share_their_samples():
    ensemble = simulate.Data(np.random.default_rng(3).normal(size=(90, 20)))
    alpha = simulate.capacity(0.4, ensemble, samples=1, seed=5).mean
    last, beyond = (simulate.margin(a, ensemble, samples=1, seed=5) for a in (alpha, alpha + 0.05))
    assert last.mean >= 0.4 > beyond.mean


def test_seeds():
    def values(**options):
        return simulate.margin(1, simulate.Gaussian(10), **options).values

    assert np.array_equal(values(samples=2, seed=7), values(samples=5, seed=7)[:2])
    assert len({*values(samples=3, seed=7), *values(samples=3, seed=8)}) == 6


@pytest.mark.parametrize("kappa", [1.0, -0.1])
def test_wendemuth_follows_the_papers_equations(kappa):
    size, gain, steps = 12, 1 / 12, 150
    patterns = np.random.default_rng(4).uniform(-1, 1, (36, size))
    patterns *= size**0.5 / np.linalg.norm(patterns, axis=1, keepdims=True)
    J, path = size**0.5 * patterns.sum(0) / np.linalg.norm(patterns.sum(0)), []
    for _ in range(steps):
        norm = np.linalg.norm(J)
        deltas = patterns @ J / norm
        path.append(((deltas < kappa).sum(), J * size**0.5 / norm))
        mu = np.where(deltas < kappa, deltas, -np.inf).argmax()
        extra = J * (size / norm - deltas[mu]) / (norm - deltas[mu])
        J = J + gain * (patterns[mu] + extra * (deltas[mu] < 0))
    fewest, best = min(path, key=lambda point: point[0])
    found, *ending = train(patterns, kappa, gain, 3.0, steps)
    assert 0 < fewest < path[0][0] and ending == [steps, True]
    assert found == pytest.approx(best, abs=1e-10)


def test_wendemuth_below_capacity():
    found = simulate.wendemuth(0.36, 0.5, 100, samples=3)
    assert found.stabilities.min() >= 0.5 and found.mean == 0 and not found.cut_short.any()


@pytest.mark.slow
@pytest.mark.parametrize(("inputs", "samples"), [(500, 6), (1000, 2)])
def test_wendemuth_as_in_the_paper(inputs, samples):
    found = simulate.wendemuth(1, 1, inputs, samples=samples)
    assert 0.13584 < found.mean < 0.165 and not found.cut_short.any()
    gap = (found.stabilities > 0) & (found.stabilities < 1)
    assert gap.mean() < 0.005


def test_digits():
    from sklearn.datasets import load_digits

    digits = simulate.Data(load_digits().data / 16)
    assert (digits.inputs, digits.spectrum.rank) == (64, 61)
    for alpha in 0.25, 0.5, 1:
        found = simulate.margin(alpha, digits, samples=100)
        assert agrees(found, rsb.margin(alpha, spectrum=digits.spectrum), 0.12)
    # Rare pixels count in the rank, but are dead in most samples.
    twin = simulate.Correlated(digits.spectrum.eigenvalues)
    real, gaussian = (simulate.margin(1.75, e, samples=100).separable for e in (digits, twin))
    assert real < 0.5 < gaussian


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simulate.max_margin([[1.0], [2.0]], [0, 1]), "labels"),
        (lambda: simulate.max_margin([[np.nan]], [1]), "finite"),
        (lambda: simulate.margin(1, np.eye(3)), "ensemble must be"),
        (lambda: simulate.margin(2, simulate.Data(np.eye(3))), "1 to 3 patterns"),
        (lambda: simulate.capacity(0, simulate.Data(np.eye(3))), "stored all"),
        (lambda: simulate.Correlated([1, -1]), "indefinite"),
        (lambda: simulate.wendemuth(1, 1, 10, gain=0), "gain"),
        (lambda: rsb.plot.simulated_margins([]), "Margins"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def run(capsys, line):
    return main(["simulate", *line.split()]), *capsys.readouterr()


def test_command_with_a_file(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patterns = np.random.default_rng(5).normal(size=(200, 64))
    np.savetxt("x.csv", patterns, delimiter=",")
    line = "margin --alpha 0.5 --patterns x.csv --samples 3 --seed 2 --json --plot x.png"
    status, out, err = run(capsys, line)
    found, data = json.loads(out, parse_constant=pytest.fail), simulate.Data(patterns)
    assert (status, err) == (0, "") and Path("x.png").read_bytes().startswith(b"\x89PNG")
    assert found["values"] == simulate.margin(0.5, data, samples=3, seed=2).values.tolist()
    assert found["theory"] == pytest.approx(rsb.margin(0.5, spectrum=data.spectrum))


def test_command_beyond_capacity(capsys):
    found = json.loads(run(capsys, "margin --alpha 9 -N 20 --json")[1], parse_constant=pytest.fail)
    assert (found["separable"], found["mean"], found["theory"]) == (0, None, None)


def test_commands_tables(capsys):
    status, out, _ = run(capsys, "capacity --one-hot 2 --modules 4 --samples 2")
    rows = dict(line.split(None, 1) for line in out.splitlines())
    assert (status, rows["inputs"], float(rows["theory"])) == (0, "16", 2 * 13 / 16)
    status, out, _ = run(capsys, "wendemuth --alpha 3 --kappa 1 -N 12 --samples 2")
    assert status == 0 and f"{simulate.wendemuth(3, 1, 12, samples=2).mean:.5g} +/-" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("margin --alpha nan", "alpha"),
        ("margin --alpha 1e9", "patterns"),
        ("margin --alpha 1 --samples 0", "samples"),
        ("margin --alpha 1 --seed -1", "seed"),
        ("margin --alpha 1 --one-hot 3", "--modules"),
        ("margin --alpha 1 --patterns absent.csv", "absent.csv"),
        ("capacity --kappa -0.5", "at least 0"),
        ("capacity --one-hot 2 --modules 3 -N 5", "-N"),
        ("wendemuth --alpha 1 -N 1000000", "inputs"),
    ],
)
def test_commands_bad_input(capsys, line, cause):
    status, out, err = run(capsys, line)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def test_plots():
    figure, label = Figure(), r"$\mine$"
    left, right = figure.subplots(1, 2)
    found = simulate.capacity(0.5, simulate.Gaussian(10), samples=3)
    rsb.plot.simulated_capacities(found, ax=left, label=label)
    assert left.lines[0].get_xydata().tolist() == [[0.5, found.mean]]
    assert left.lines[-1].get_xydata()[0] == pytest.approx([0, 2])
    errors = simulate.wendemuth(3, 1, 12, samples=2)
    heights, edges, _ = rsb.plot.simulated_stabilities(errors, ax=right).patches[0].get_data()
    assert (heights * np.diff(edges))[edges[1:] <= 1].sum() == pytest.approx(errors.mean)
    figure.draw_without_rendering()
    assert label in [text.get_text() for text in left.get_legend().get_texts()]


def test_manual():
    matplotlib.use("agg")
    page, names = (Path(__file__).parent.parent / "docs/simulation.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert agrees(names["found"], names["theory"], 0.1) and 0.1 < names["errors"].mean < 0.2
