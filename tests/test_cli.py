"""The command line."""

import json
import subprocess
import sys

import pytest

import rsbjax as rsb
from rsbjax.cli import main


def run(capsys, line):
    status = main(["solve", "perceptron", *line.split()])
    return status, *capsys.readouterr()


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_main_job(capsys):
    status, out, err = run(capsys, "--alpha 3 --kappa 0 -T 0")
    rows = dict(line.split(None, 1) for line in out.split("\n\n")[1].splitlines())
    value, error = rows["free_energy"].split("+/-")
    assert (status, err, rows["phase"]) == (0, "", "SG-I")
    # The reference has an error of 1e-9.
    assert abs(float(value) - 0.1175885704) - 1e-9 < float(error) < 2e-8


def test_json(capsys):
    status, out, _ = run(capsys, "--alpha 8 --kappa -5e-1 -b 1 --ansatz RS --json")
    found = strict(out)
    assert (status, found["entropy"], found["stable"], found["converged"]) == (
        0,
        "-inf",
        False,
        True,
    )
    assert found["free_energy"] == pytest.approx(0.2473215387, abs=1e-9)


def test_save_and_plot(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(capsys, "--alpha 3 --ansatz 1rsb --json --save out.nc --plot out.PNG")
    assert (status, err) == (0, "")
    assert rsb.load("out.nc").free_energy == strict(out)["free_energy"]
    assert (tmp_path / "out.PNG").read_bytes().startswith(b"\x89PNG")


def test_high_temperature(capsys):
    assert main(["solve", "high-temperature", "--gamma", "20", "--json"]) == 0
    assert strict(capsys.readouterr()[0])["free_energy"] == pytest.approx(-1.767093697, abs=1e-9)


def test_no_convergence(capsys):
    status, out, err = run(capsys, "--alpha 3 --max-steps 1 --json")
    assert (status, strict(out)["free_energy"], strict(out)["converged"]) == (1, None, False)
    assert "max_steps" in err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--alpha nan", "alpha"),
        ("--alpha -1", "alpha"),
        ("--alpha 3,5", "alpha"),
        ("--alpha 3 --kappa -inf", "kappa must be finite"),
        ("--alpha 3 -T -1e-3", "T must be"),
        ("--alpha 3 -b -1", "exponent"),
        ("--alpha 3 --tol 0", "tol"),
        ("--alpha 3 --ansatz cubic", "--ansatz"),
        ("--kappa 1", "--alpha"),
        ("--alpha 3 --potential window", "half-width"),
        ("--alpha 3 --kappa 1 --potential Gap -b 1", "-b is the exponent"),
        ("--alpha 3 --plot out.txt", "must end in"),
        ("--alpha 3 --save no/such/folder.nc", "folder that exists"),
        ("--alpha 3 --save a.png --plot a.png", "same file"),
    ],
)
def test_bad_input(capsys, line, cause):
    status, out, err = run(capsys, line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_capacity_from_a_file(capsys, tmp_path):
    (tmp_path / "C.csv").write_text("a;b\n1;0,8\n0,8;1\n")
    line = ["capacity", "--covariance", str(tmp_path / "C.csv"), "--json"]
    assert main([*line, "--kappa", "0.3"]) == 0
    found = strict(capsys.readouterr()[0])
    assert (found["alpha"], found["rank"]) == pytest.approx((1.048283885, 2), abs=1e-9)
    assert main([*line, "--alpha", "1.048283885"]) == 0
    assert strict(capsys.readouterr()[0])["kappa"] == pytest.approx(0.3, abs=1e-9)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve spin-glass --mixture 3", "P=C"),
        ("solve spin-glass --mixture 3=1,3=2", "twice"),
        ("solve spin-glass --mixture 2=-1", "not negative"),
        ("solve sk --spins 1", "single value"),
        ("solve sk --weights 1,2", "list of values"),
        ("capacity --synapses binary", "spherical, ising"),
        ("capacity --patterns nowhere.csv", "nowhere.csv"),
    ],
)
def test_bad_models(capsys, line, cause):
    assert main(line.split()) == 2 and cause in capsys.readouterr()[1]


def test_module_is_the_same_program():
    command = [sys.executable, "-m", "rsbjax", "solve", "perceptron", "--alpha", "0"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert done.stderr.endswith("rsbjax: alpha must be positive and finite, not 0.0.\n")
