"""A sweep's file: saving, interruption, resumption, and what is never overwritten."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas
import pytest
import xarray
from helpers import HOT_GRID, assert_same_points, hot_sweep

import rsbjax as rsb
from rsbjax import HighTemperaturePerceptron as Hot
from rsbjax.cli import main
from rsbjax.sweeps import checkpoint, storage
from rsbjax.sweeps.chunks import Chunks

DATA = Path(__file__).parent / "data"
formats = pytest.mark.parametrize("suffix", ["nc", "csv"])
versions = pytest.mark.parametrize("version", [1, 2, 3])


def sweep(path, model=None, over=HOT_GRID, **options):
    options = {"tol": 1e-6, "opf": True, "progress": False, **options}
    return rsb.sweep(model or Hot(1.0), over, save=path, **options)


@pytest.fixture
def no_solving(monkeypatch):
    hot_sweep()

    def run(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(Chunks, "run", run)


@formats
def test_round_trip(tmp_path, suffix, no_solving):
    path = tmp_path / f"grid.{suffix}"
    storage.save(hot_sweep(), path)
    xarray.testing.assert_identical(rsb.load_sweep(path), hot_sweep())
    before = path.read_bytes()
    # The model's own value of a swept parameter plays no part.
    xarray.testing.assert_equal(sweep(path, Hot(7.0, 2.0)), hot_sweep())
    assert path.read_bytes() == before


def test_other_programs_read_the_files(tmp_path):
    for name in "grid.nc", "grid.csv":
        storage.save(hot_sweep(), tmp_path / name)
    xarray.testing.assert_equal(xarray.load_dataset(tmp_path / "grid.nc"), hot_sweep())
    frame = pandas.read_csv(tmp_path / "grid.csv").set_index(["gamma", "kappa"])
    assert frame.phase[3000, 3] == "1RSB" and frame.converged.all()
    assert frame.free_energy[20, 0] == pytest.approx(-1.767093697, abs=1e-9)


@formats
@versions
def test_every_format_version_opens(suffix, version):
    ds = rsb.load_sweep(DATA / f"sweep-v{version}.{suffix}")
    assert_same_points(ds)
    assert ds.opf_q.sel(gamma=3000, kappa=3)[1] == pytest.approx(0.8579787962, abs=1e-7)
    assert json.loads(ds.attrs["model"])["type"] == "HighTemperaturePerceptron"


@formats
@versions
def test_every_format_version_resumes(tmp_path, suffix, version, no_solving):
    assert sweep(shutil.copy(DATA / f"sweep-v{version}.{suffix}", tmp_path)).converged.all()


@formats
@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_resuming(tmp_path, monkeypatch, suffix, trouble):
    path, sync, writes = tmp_path / f"grid.{suffix}", os.fsync, []

    def failing(descriptor):
        writes.append(sync(descriptor))
        if len(writes) > 2:
            raise trouble

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "_INTERVAL", 0)
        patch.setattr(checkpoint, "_IDLE", 0)
        patch.setattr(os, "fsync", failing)
        with pytest.raises(type(trouble)):
            sweep(path)
    part = rsb.load_sweep(path)
    assert set(np.ravel(part.result)) == {"converged", "pending"}
    assert list(tmp_path.iterdir()) == [path]
    # A marked value shows that solved points are kept, and not solved again.
    storage.save(part.assign(at_replicon=part.at_replicon * 0 + 7), path)
    ds = sweep(path)
    assert_same_points(ds)
    np.testing.assert_array_equal(ds.at_replicon == 7, part.converged)
    xarray.testing.assert_identical(rsb.load_sweep(path), ds)


@formats
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tol": 1e-5}, "tol"),
        ({"opf": False}, "opf"),
        ({"ansatz": rsb.RS()}, "ansatz"),
        ({"over": {**HOT_GRID, "kappa": [0.0, 3.0 + 1e-15]}}, "values of kappa"),
        ({"over": dict(reversed(HOT_GRID.items()))}, "over"),
        ({"model": Hot(1.0, potential=rsb.Power(1))}, "model"),
    ],
)
def test_another_sweep_is_left_alone(tmp_path, suffix, change, cause):
    path = Path(shutil.copy(DATA / f"sweep-v1.{suffix}", tmp_path))
    with pytest.raises(ValueError, match=f"another sweep, which differs in its {cause}"):
        sweep(path, **change)
    assert path.read_bytes() == (DATA / path.name).read_bytes()


@formats
def test_functions_are_compared_by_their_values(tmp_path, suffix, no_solving):
    def model(function):
        return Hot(1.0, potential=rsb.Potential(function))

    def hinge(y, kappa):
        return jnp.where(y < kappa, kappa - y, 0.0)

    path = tmp_path / f"grid.{suffix}"
    for function in hinge, lambda y, kappa: jnp.maximum(kappa - y, 0):
        with pytest.raises(KeyboardInterrupt):
            sweep(path, model(function))
    # These differ only where the sweep takes kappa, and not in the model that was given.
    with pytest.raises(ValueError, match="differs in its model"):
        sweep(path, model(lambda y, kappa: jnp.maximum(kappa - y, 0) * (1 + 1e-6 * kappa)))


def test_spectra_are_compared_by_their_modes(tmp_path, no_solving):
    def run(*eigenvalues, **options):
        spectrum = rsb.Spectrum(list(eigenvalues), **options) if eigenvalues else None
        sweep(tmp_path / "grid.nc", rsb.Perceptron(3.0, spectrum=spectrum), {"alpha": [3.0]})

    for small, rtol in (1e-8, 1e-12), (1e-8 * (1 + 1e-13), 1e-10):
        with pytest.raises(KeyboardInterrupt):
            run(small, 1.0, rtol=rtol)
    for other in (1.000001e-8, 1.0), (0.0, 1.0), (1e-8, 1.0, 1.0), ():
        with pytest.raises(ValueError, match="differs in its model"):
            run(*other)


def test_other_files_are_left_alone(tmp_path):
    text, whole = (DATA / "sweep-v1.csv").read_text(), (DATA / "sweep-v1.nc").read_bytes()
    lines = text.splitlines(keepends=True)
    for name, content, cause in [
        ("solution.nc", (DATA / "solution-v1.nc").read_bytes(), "it holds a solution"),
        ("cut.nc", whole[: len(whole) // 2], "truncated"),
        ("binary.csv", whole, "not a sweep"),
        ("mine.csv", b"a,b\n1,2\n", "not a sweep"),
        ("semicolons.csv", text.replace(",", ";").encode(), "column 'about'"),
        ("short.csv", "".join(lines[:-1]).encode(), "has changed"),
        ("rounded.csv", text.replace("-1.76709369", "-1.7671").encode(), "has changed"),
        ("new.csv", text.replace('version"": 1', 'version"": 9').encode(), "format version 9"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=f"{cause}.*left as it is"):
            sweep(tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    with pytest.raises(ValueError, match="it holds a sweep"):
        rsb.load(DATA / "sweep-v1.nc")
    with pytest.raises(OSError, match="No such file"):
        sweep(tmp_path / "no" / "folder.nc")


def test_additions_to_an_unfinished_file_are_not_lost(tmp_path):
    ds = rsb.load_sweep(DATA / "sweep-v1.nc")
    ds = ds.assign(result=ds.result.where(ds.gamma < 50, "pending"), mine=ds.energy * 2)
    storage.save(ds, tmp_path / "grid.nc")
    with pytest.raises(ValueError, match="would lose.*mine"):
        sweep(tmp_path / "grid.nc")


def test_csv_as_windows_saves_it(tmp_path):
    text = (DATA / "sweep-v1.csv").read_text() + "\n"
    (tmp_path / "grid.CSV").write_text(text, "utf-8-sig", newline="\r\n")
    xarray.testing.assert_identical(
        *map(rsb.load_sweep, [tmp_path / "grid.CSV", DATA / "sweep-v1.csv"])
    )


def command(capsys, line):
    status = main(["sweep", "high-temperature", "--tol", "1e-6", "--quiet", *line.split()])
    return status, *capsys.readouterr()


def test_command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    line = "--kappa -0.3:0.3:7 --gamma 20,100.0 --save grid.nc --plot grid.png --no-trace"
    assert command(capsys, line) == (0, "grid.nc: 7 RS, 7 SG-I\n", "")
    ds = rsb.load_sweep("grid.nc")
    assert ds.phase.dims == ("kappa", "gamma") and ds.kappa[[3, 4]].values.tolist() == [0, 0.1]
    assert Path("grid.png").read_bytes().startswith(b"\x89PNG")

    status, out, err = command(capsys, "--gamma 0:20:2 --json --plot line.svg")
    found = json.loads(out, parse_constant=pytest.fail)
    assert (status, found["free_energy"]) == (1, [None, pytest.approx(-1.767093697, abs=1e-9)])
    assert "1 invalid input" in err and Path("line.svg").exists()
    status, out, _ = command(capsys, "--gamma 2:20:2:log")
    assert status == 0 and out.startswith("gamma,free_energy,") and out.count(",RS,") == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--gamma 20", "at least one parameter a range"),
        ("--gamma 1:2", "FROM:TO:COUNT"),
        ("--gamma 1:2:0.1", "FROM:TO:COUNT"),
        ("--gamma 1:2:1", "includes both"),
        ("--gamma 1:inf:3", "finite ends"),
        ("--gamma 0:2:3:log", "must be positive"),
        ("--gamma 2,5", "write 2.5 or 2.0,5.0"),
        ("--gamma 1:2:99999999999999", "up to 2,000,000"),
        ("--gamma 1:2:9999 --kappa 1:2:9999", "up to 2,000,000"),
        ("--gamma -2:-1:3", "gamma must be positive"),
        ("--gamma 1:2:2 --kappa 1:2:2 -b 0:1:2 --plot a.png", "one or two ranges"),
        ("--gamma 1:2:2 --boundaries a.csv --save a.csv", "same file"),
        ("--gamma 1:2:2 --boundaries a.csv --ansatz rs", "--ansatz full"),
        ("--gamma 1:2:2 --save a.json", "must end in"),
        ("--gamma 1:2:2 --slurm", "srun"),
    ],
)
def test_bad_command(capsys, monkeypatch, line, cause):
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    status, out, err = command(capsys, line)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


@pytest.mark.slow
def test_a_command_that_is_killed_and_interrupted(tmp_path):
    path = tmp_path / "grid.nc"
    words = ["sweep", "high-temperature", "--gamma", "10:60:800", "--tol", "1e-6", "--save", path]

    # A job in the background inherits a deaf ear for Ctrl-C.
    program = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "runpy.run_module('rsbjax', run_name='__main__')"
    )

    def solved():
        return int(rsb.load_sweep(path).converged.sum()) if path.exists() else 0

    for stop, status in (signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130):
        before = solved()
        with subprocess.Popen(
            [sys.executable, "-c", program, *words], stderr=subprocess.PIPE
        ) as process:
            while solved() == before and process.poll() is None:
                time.sleep(0.3)
            process.send_signal(stop)
            err = process.communicate(timeout=120)[1].decode()
        assert process.returncode == status and before < solved() < 800
        assert f"{before}/800" in err
    assert "same command resumes" in err
