"""Saving, loading and plotting."""

import os
from pathlib import Path

import chex
import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
import xarray
from matplotlib.figure import Figure

import rsbjax as rsb
from rsbjax.io import record
from rsbjax.replica.abstract import prepared


@pytest.fixture(scope="module")
def sol():
    return rsb.solve(rsb.Perceptron(3.0))


@pytest.fixture
def path(sol, tmp_path):
    sol.save(tmp_path / "sol.nc")
    return tmp_path / "sol.nc"


@pytest.mark.parametrize("point", [(3, 0, 0), (1, 0, 0), (3, 0, 0.5), (2, 0, 0)], ids=str)
def test_round_trip(point, tmp_path):
    sol = rsb.solve(rsb.Perceptron(*point), tol=3e-7)
    sol.save(str(tmp_path / "sol.nc"))
    loaded = rsb.load(tmp_path / "sol.nc")
    chex.assert_trees_all_equal(loaded, sol, strict=True)
    assert (str(loaded), loaded.settings) == (str(sol), ("FullRSB()", 3e-7, 10_000, "default", ()))
    if point[0] != 2:
        chex.assert_trees_all_equal(loaded.fields, sol.fields)
        assert loaded.stabilities.density(0.5) == sol.stabilities.density(0.5)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_format_version_opens(version):
    loaded = rsb.load(Path(__file__).parent / "data" / f"solution-v{version}.nc")
    assert (str(loaded.phase), bool(loaded.stable), loaded.model.alpha) == ("1RSB", False, 3)
    assert loaded.free_energy == pytest.approx(0.1172925974, abs=1e-9)
    assert loaded.opf.beta_x(0.9) == pytest.approx(5.70830528, rel=1e-7)
    assert loaded.fields.interpolate(loaded.fields.f, -0.5)[1] == pytest.approx(
        0.125 / 0.3696922708
    )
    assert loaded.stabilities.gaps[0, 0] == pytest.approx(-np.sqrt(2 * 0.3696922708))


def test_a_failed_write_leaves_the_old_file(sol, path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space.*sol.nc"):
        sol.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_truncated_file(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        rsb.load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: xarray.Dataset({"a": ("x", [1.0])}), "not a solution"),
        (lambda data: data.assign_attrs(format_version=99), "upgrade"),
        (lambda data: data.drop_vars("eta"), "damaged"),
        (lambda data: data.assign_attrs(model='{"type": "os.system"}'), "damaged"),
    ],
)
def test_foreign_file(path, change, cause):
    change(xarray.load_dataset(path)).to_netcdf(path)
    with pytest.raises(ValueError, match=cause):
        rsb.load(path)


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(ValueError, match="failed"):
        rsb.solve(rsb.Perceptron(3.0), max_steps=1, throw=False).save(tmp_path / "sol.nc")
    with pytest.raises(FileNotFoundError):
        rsb.load(tmp_path / "sol.nc")


class Ramp(eqx.Module):
    slope: float

    def __call__(self, y, kappa):
        return self.slope * jnp.maximum(kappa - y, 0)


def test_models_are_rebuilt_with_their_own_numbers():
    for model in (
        rsb.HighTemperaturePerceptron(9, 1, potential=rsb.Gap()),
        rsb.Perceptron(2, 1, 0.3),
    ):
        assert eqx.tree_equal(record.rebuilt(record.recorded(model), None), model)

    def own(fn):
        return rsb.Perceptron(3.0, 0.5, potential=rsb.Potential(fn))

    saved = record.recorded(own(Ramp(2.0)))
    assert eqx.tree_equal(record.rebuilt(saved, own(Ramp(7.0))), prepared(own(Ramp(2.0))))
    with pytest.raises(ValueError, match="like=model"):
        record.rebuilt(saved, None)
    with pytest.raises(ValueError, match="not the one"):
        record.rebuilt(record.recorded(own(lambda y, k: y * y)), own(lambda y, k: y * y + 1e-3))


def test_plots_show_the_solution(sol):
    axes = Figure().subplots(5)
    for ax, name in zip(
        axes, ["opf", "stabilities", "fields", "replicons", "convergence"], strict=True
    ):
        assert getattr(rsb.plot, name)(sol, ax=ax) is ax
    q, height = axes[0].lines[0].get_data()
    np.testing.assert_allclose(height[q < 0.99], sol.opf.beta_x(q[q < 0.99]))
    density, stem = axes[1].lines
    assert np.trapezoid(*density.get_data()[::-1]) + stem.get_ydata()[1] == pytest.approx(
        1, abs=2e-3
    )
    assert np.nanmax(axes[4].lines[0].get_ydata()) == pytest.approx(
        0.1175885704 - 0.097516035, abs=1e-7
    )
    with pytest.raises(ValueError, match="name must be"):
        rsb.plot.fields(sol, "g", ax=axes[0])


def test_a_user_s_name_stays_text(sol, monkeypatch):
    monkeypatch.setattr(rsb.Power, "describe", lambda self: r"$\nonsense{$")
    figure = rsb.plot.summary(sol, figure=Figure())
    figure.draw_without_rendering()
    assert r"$\nonsense{$" in figure.get_suptitle()
