"""The examples in the manual run."""

import re
from pathlib import Path

import matplotlib
import pytest
from helpers import assert_covers

ROOT = Path(__file__).parent.parent


def run(page):
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)), names
    )
    return names


@pytest.mark.slow
def test_usage():
    names = run("docs/usage.md")
    assert 0.117 < names["fit"].free_energy < 0.1175885704
    own = names["rsb"].solve(names["cold"], names["PowerLaw"]())
    assert names["fit"].free_energy - 1e-6 < own.free_energy < 0.1175885704

    batch = names["batch"]
    assert batch.converged.all() and (batch.phase == "RS").tolist() == [True, False]
    assert_covers(batch[0], "entropy", -0.8558205967)
    assert_covers(batch[1], "free_energy", 0.1175885704, 1e-9)
    assert "0.1175886" in str(batch[1])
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
def test_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = run("docs/files.md")
    assert names["loaded"].to_dict() == names["sol"].to_dict()
    assert (tmp_path / "stabilities.png").exists()


@pytest.mark.slow
def test_new_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run("docs/new-model.md")
    assert names["sol"].phase == "1RSB"
    assert abs(names["sol"].free_energy - names["exact"]) <= names["sol"].error.free_energy
    assert names["loaded"].to_dict() == names["sol"].to_dict()


@pytest.mark.slow
def test_spin_glasses():
    names = run("docs/spin-glasses.md")
    assert names["states"].complexity[-1] < 0 < names["states"].complexity[0]


@pytest.mark.slow
def test_capacities():
    assert run("docs/capacity.md")["kappa"] == pytest.approx(0.3)


@pytest.mark.slow
def test_sweeps_and_phase_diagrams(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    assert run("docs/sweeps.md")["ds"].converged.all()
    names = run("docs/phase-diagrams.md")
    assert names["found"].value == pytest.approx(2198.528837, rel=1e-8)
    assert sorted(names["lines"].gamma.values)[::2] == pytest.approx([48.4526479, 66.53460233])
