"""What an output may replace. Every refusal comes before anything is computed."""

import errno
import os
import shutil
from pathlib import Path

import filelock
import pytest
import xarray
from helpers import HOT_GRID

import rsbjax as rsb
from rsbjax.cli import main, output
from rsbjax.sweeps import checkpoint, storage
from rsbjax.sweeps.chunks import Chunks

DATA = Path(__file__).parent / "data"
SOLVE, SWEEP = "solve perceptron --alpha 3", "sweep perceptron --alpha 3:4:2"
SIMULATE = "simulate capacity"
OUTPUTS = [
    f"{SOLVE} --save out.nc",
    f"{SOLVE} --plot out.png",
    f"{SWEEP} --save out.nc",
    f"{SWEEP} --save out.csv",
    f"{SWEEP} --plot out.svg",
    f"{SWEEP} --boundaries out.csv",
    f"{SIMULATE} --plot out.pdf",
    "simulate wendemuth --alpha 3 --plot out.jpg",
]


class Computing(Exception):
    pass


@pytest.fixture(autouse=True)
def folder_and_no_computing(tmp_path, monkeypatch):
    def compute(*arguments, **options):
        raise Computing

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Chunks, "run", compute)
    for module, name in (rsb, "solve"), (rsb.simulate, "capacity"), (rsb.simulate, "wendemuth"):
        monkeypatch.setattr(module, name, compute)


def state():
    return {p.name: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in Path().iterdir()}


def assert_refused(capsys, line, cause):
    before = state()
    assert main(line.split()) == 2
    assert cause in capsys.readouterr().err and state() == before


def sweep(path, **options):
    options = {"tol": 1e-6, "opf": True, "progress": False, **options}
    return rsb.sweep(rsb.HighTemperaturePerceptron(1.0), HOT_GRID, save=path, **options)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    "line",
    [
        f"{SOLVE} --patterns data.csv --save out.csv",
        f"{SWEEP} --covariance data.csv --boundaries out.csv",
        f"{SWEEP} --eigenvalues data.csv --save out.csv",
        f"{SIMULATE} --patterns data.png --plot out.png",
    ],
)
def test_an_input_is_never_replaced(capsys, tmp_path, line, link):
    *start, data, option, out = line.split()
    Path(data).write_text("1,0\n0,1\n")
    if link:
        link(data, out)
    else:
        out = f"../{tmp_path.name}/./{data}"
    assert_refused(capsys, " ".join([*start, data, option, out]), "is the input of")


def read_only(path):
    path.touch(0o444)


@pytest.mark.parametrize("line", OUTPUTS)
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (read_only, "read-only"),
        (os.mkfifo, "not a regular file"),
        (Path.mkdir, "folder"),
        (lambda path: path.symlink_to(path.name), "symbolic links"),
        (lambda path: path.symlink_to("no/such.file"), "No such file"),
        (lambda path: path.write_text("a,b\n1,2\n"), "left as it is"),
    ],
)
def test_what_is_not_replaced(capsys, line, make, cause):
    make(Path(line.split()[-1]))
    assert_refused(capsys, line, cause)


@pytest.mark.parametrize(
    ("line", "saved", "cause"),
    [
        (f"{SOLVE} --save out.nc", "sweep-v2.nc", "it holds a sweep"),
        (f"{SWEEP} --save out.nc", "solution-v2.nc", "it holds a solution"),
        (f"{SWEEP} --boundaries out.csv", "sweep-v2.csv", "not an earlier table of boundaries"),
        (f"{SOLVE} --save out.csv", "solution-v2.nc", "must end in .nc"),
        (f"{SWEEP} --boundaries out.nc", "sweep-v2.nc", "must end in .csv"),
    ],
)
def test_one_kind_does_not_replace_another(capsys, line, saved, cause):
    shutil.copy(DATA / saved, line.split()[-1])
    assert_refused(capsys, line, cause)


def test_two_outputs_are_two_files(capsys):
    os.symlink("a.csv", "b.csv")
    assert_refused(capsys, f"{SWEEP} --save a.csv --boundaries b.csv", "same file")


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "eps", "jpg", "JPEG"])
def test_a_plot_replaces_a_plot(suffix):
    path, seen = Path(f"out.{suffix}"), set()
    for colour in "red", "blue":
        output.save_picture(lambda figure, colour=colour: figure.set_facecolor(colour), path)
        seen.add(path.read_bytes())
    assert len(seen) == 2


def test_a_plot_does_not_replace_an_article(capsys):
    Path("paper.pdf").write_bytes(b"%PDF-1.5\n%\xd0\xd4\xc5\xd8\n/Creator (Matplotlib)")
    assert_refused(capsys, f"{SOLVE} --plot paper.pdf", "not an earlier plot")


def test_boundaries_replace_boundaries():
    rs = rsb.load_sweep(DATA / "sweep-v2.nc").sel(kappa=3.0, gamma=[20.0, 100.0])
    for _ in range(2):
        output.save_boundaries(rsb.boundaries(rs, progress=False), Path("lines.csv"))
    assert "gamma_error" in Path("lines.csv").read_text()


def test_saving_a_solution():
    sol = rsb.load(DATA / "solution-v1.nc")
    shutil.copy(DATA / "solution-v1.nc", "old.nc")
    os.symlink("old.nc", "link.nc")
    Path("old.nc").chmod(0o640)
    Path("empty").touch()
    for name in "link.nc", "empty":
        sol.save(name)
    assert Path("link.nc").is_symlink() and Path("old.nc").stat().st_mode & 0o777 == 0o640
    assert xarray.load_dataset("old.nc").format_version == 3

    Path("old.nc").chmod(0o440)
    os.mkfifo("pipe.nc")
    shutil.copy(DATA / "sweep-v1.nc", "grid.nc")
    before = state()
    for name, error, cause in [
        ("link.nc", PermissionError, "read-only"),
        ("pipe.nc", OSError, "not a regular file"),
        ("grid.nc", ValueError, "it holds a sweep"),
        ("mine.csv", ValueError, "must end in .nc"),
        (None, ValueError, "name of a file"),
    ]:
        with pytest.raises(error, match=cause):
            sol.save(name)
    assert state() == before


def test_a_read_only_sweep_is_returned_if_it_is_finished():
    ds = rsb.load_sweep(DATA / "sweep-v1.nc")
    storage.save(ds, "done.nc")
    storage.save(ds.assign(result=ds.result.where(ds.gamma < 50, "pending")), "begun.nc")
    for name in "done.nc", "begun.nc":
        Path(name).chmod(0o444)
    xarray.testing.assert_equal(sweep("done.nc"), ds)
    with pytest.raises(PermissionError, match="read-only"):
        sweep("begun.nc")


@pytest.mark.parametrize("name", ["grid.nc", "link.nc"])
def test_a_sweep_in_progress_holds_its_file(name):
    os.symlink("grid.nc", "link.nc")
    with checkpoint.locked("grid.nc"), pytest.raises(ValueError, match="Another sweep is writing"):
        sweep(name)
    with pytest.raises(Computing):
        sweep(name)
    assert sorted(state()) == ["grid.nc", "link.nc"]


def test_a_file_system_without_locks(monkeypatch):
    def acquire(self):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", acquire)
    with pytest.warns(UserWarning, match="no locks"), pytest.raises(Computing):
        sweep("grid.nc")
