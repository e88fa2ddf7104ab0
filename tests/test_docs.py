"""The examples in the manual run, and what it names exists."""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from helpers import assert_covers

import rsbjax as rsb
from rsbjax.cli import _parser
from rsbjax.cli.arguments import attach_negatives

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.S)


def run(page):
    names = {}
    exec("\n".join(blocks(page)), names)
    return names


def source_of_tests():
    return "\n".join(read(path) for path in ROOT.glob("tests/test_*.py"))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


def test_every_page_with_an_example_is_run():
    ran = re.findall(r'(?:\brun\(|parent / )"([\w/-]+\.md)"', source_of_tests())
    assert {page for page in PAGES if blocks(page)} <= set(ran)


def test_every_public_name_is_in_the_reference():
    reference = "\n".join(read(page) for page in PAGES if page.startswith("docs/api/"))
    # A function that shares its module's name is listed as module.name.
    listed = {re.sub(r"(\.\w+)\1$", r"\1", a) for a in re.findall(r"^::: (.+)", reference, re.M)}
    modules = rsb, rsb.optim, rsb.plot, rsb.replica, rsb.simulate, rsb.toolkit, rsb.two_layer
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    assert public - listed == {module.__name__ for module in modules[1:]}


def test_the_commands_parse():
    pattern = r"^(?:    |srun )rsbjax (.+)"
    commands = [line for page in PAGES for line in re.findall(pattern, read(page), re.M)]
    assert commands
    for line in commands:
        _parser().parse_args(attach_negatives(re.sub(r"[][]", "", line).split()))


def test_the_validation_names_tests_that_exist():
    named = set(re.findall(r"`(test_\w+)`", read("docs/validation.md")))
    assert named and named <= set(re.findall(r"^def (test_\w+)", source_of_tests(), re.M))


def test_the_readme_links_to_files_that_exist():
    links = set(re.findall(r"\]\(([^)#]+)", read("README.md")))
    assert not [link for link in links if not (ROOT / link).exists()]
    assert {page for page in PAGES if page.count("/") == 1} <= links


@pytest.mark.slow
def test_readme_and_index(tmp_path):
    sol, shown = run("README.md")["sol"], blocks("README.md", "text")[0]
    rows = re.findall(r"^(\w+) +(\S+) +\+/- (\S+)", shown, re.M)
    assert len(rows) == 4 and shown.splitlines()[:6] == str(sol).splitlines()[:6]
    for name, value, error in rows:
        assert_covers(sol, name, float(value), float(error))
    assert (tmp_path / "opf.png").exists()
    assert run("docs/index.md")["sol"].phase == "SG-I"


@pytest.mark.slow
def test_conventions():
    names = run("docs/conventions.md")
    for name, power in {"free_energy": 1, "energy": 1, "entropy": 0, "q_ea": 0, "eta": -1}.items():
        value, error = (getattr(of, name) for of in (names["ours"], names["ours"].error))
        factor = names["a"] ** power
        assert_covers(names["theirs"], name, factor * float(value), factor * error)


@pytest.mark.slow
def test_usage():
    names = run("docs/usage.md")
    assert 0.117 < names["fit"].free_energy < 0.1175885704
    own = names["rsb"].solve(names["cold"], names["PowerLaw"]())
    assert names["fit"].free_energy - 1e-6 < own.free_energy < 0.1175885704

    phase, energy, _, error = blocks("docs/usage.md", "text")[0].split()
    assert names["least"].phase == phase.rstrip(":")
    assert_covers(names["least"], "energy", float(energy), 2 * float(error))

    assert_covers(names["high"], "free_energy", 2 * 0.1175885704, 1e-9)
    assert_covers(names["low"], "free_energy", 0.1175885704, 1e-9)

    batch = names["batch"]
    assert batch.converged.all() and (batch.phase == "RS").tolist() == [True, False]
    assert_covers(batch[0], "entropy", -0.8558205967)
    assert_covers(batch[1], "free_energy", 0.1175885704, 1e-9)
    assert "0.11758857" in str(batch[1])
    with pytest.raises(ValueError, match="index it"):
        batch.to_dict()


@pytest.mark.slow
def test_observables():
    names = run("docs/observables.md")
    assert names["errors"] == pytest.approx(0.0391962, abs=1e-7)
    assert names["weights"][0] == pytest.approx(0.3334, abs=1e-4)


@pytest.mark.slow
def test_derivatives():
    names = run("docs/derivatives.md")
    assert (names["gradient"] > 0).all() and names["hessian"][0, 1] > 0


@pytest.mark.slow
def test_toolkit():
    names = run("docs/toolkit.md")
    fields, P = names["fields"], names["P"]
    assert abs((fields.weights * P * fields.m**2).sum(1) - names["squares"]).max() < 1e-7


@pytest.mark.slow
def test_files(tmp_path):
    names = run("docs/files.md")
    assert names["loaded"].to_dict() == names["sol"].to_dict()
    assert (tmp_path / "stabilities.png").exists()


@pytest.mark.slow
def test_new_model():
    names = run("docs/new-model.md")
    assert names["sol"].phase == "1RSB"
    assert abs(names["sol"].free_energy - names["exact"]) <= names["sol"].error.free_energy
    assert names["loaded"].to_dict() == names["sol"].to_dict()


@pytest.mark.slow
def test_a_replica_theory():
    """In its own field 0.1, against SK by the method of lines, from a separate program."""
    names = run("docs/replica.md")
    sol, M, J0 = names["sol"], 0.0972367323, 1.028417941
    assert sol.phase == "SG-I" and len(blocks("docs/replica.md")[0].splitlines()) < 50
    assert_covers(sol, "free_energy", -0.7960916225 + 0.1 * M / 2, 3e-9)
    for name, value in {
        "q_min": 0.220599625,
        "q_ea": 0.6381702844,
        "entropy": 0.1594284138,
    }.items():
        assert_covers(sol, name, value, 1e-7)
    found, errors = sol.scalars, sol.error.scalars
    assert abs(found["magnetisation"] - M) < errors["magnetisation"] < 2e-5
    assert abs(found["field"] - 0.1) < errors["field"] < 2e-5
    for name, value, error in re.findall(
        r"^(\w+) +(\S+) +\+/- (\S+)", read("docs/replica.md"), re.M
    ):
        rounding = 0.5 * 10.0 ** -len(value.split(".")[1])
        assert abs(sol.to_dict()[name] - float(value)) <= float(error) + rounding, name
    assert names["paramagnet"].scalars["magnetisation"] == 0
    assert names["reversed_state"].scalars["field"] == pytest.approx(-0.1, abs=2e-5)
    nearby = (rsb.solve(names["FerromagneticSK"](J0 + d, 0.5)) for d in (-1e-3, 1e-3))
    slope = np.diff([near.scalars["magnetisation"] for near in nearby])[0] / 2e-3
    assert names["slope"] == pytest.approx(slope, rel=2e-3)
    line = names["line"]
    assert line.phase.values.tolist() == ["SG-I", "SG-I", "RS"] and line.magnetisation[0] == 0
    assert line.q_min[0] == 0 and rsb.load_sweep("line.csv").equals(line)
    assert names["loaded"].to_dict() == sol.to_dict()


@pytest.mark.slow
def test_spin_glasses():
    names = run("docs/spin-glasses.md")
    assert names["states"].complexity[-1] < 0 < names["states"].complexity[0]
    np.testing.assert_allclose(names["positions"], [0.221, 0.638], atol=2e-3)
    np.testing.assert_allclose(names["weights"], [0.15, 0.52], atol=1e-2)
    assert names["binned"] @ np.diff(names["edges"]) == pytest.approx(1)


@pytest.mark.slow
def test_hopfield():
    names = run("docs/hopfield.md")
    assert names["recalled"].scalars["magnetisation"] == pytest.approx(0.998, abs=1e-3)
    assert names["glass"].scalars["magnetisation"] == 0
    assert names["recalled"].free_energy > names["glass"].free_energy


@pytest.mark.slow
def test_learning():
    names = run("docs/learning.md")
    assert_covers(names["sol"], "free_energy", 0.4779416656, 3e-9)
    assert names["rare"].alpha == pytest.approx(3.9129019, abs=1e-7)


@pytest.mark.slow
def test_capacities():
    assert run("docs/capacity.md")["kappa"] == pytest.approx(0.3)


@pytest.mark.slow
def test_sweeps_and_phase_diagrams():
    assert run("docs/sweeps.md")["ds"].converged.all()
    names = run("docs/phase-diagrams.md")
    assert names["found"].value == pytest.approx(2198.528837, rel=1e-8)
    assert sorted(names["lines"].gamma.values)[::2] == pytest.approx([48.4526479, 66.53460233])
