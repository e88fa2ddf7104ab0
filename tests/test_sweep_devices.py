"""Sweeps on virtual devices, and in two processes on this machine."""

import os
import socket
import subprocess
import sys

import pytest
import xarray
from helpers import HOT_GRID, assert_same_points

import rsbjax as rsb
from rsbjax.sweeps import storage

pytestmark = pytest.mark.slow

START = f"""
import sys, jax, rsbjax as rsb
def sweep(gamma={HOT_GRID["gamma"]}, **options):
    over = {{"gamma": gamma, "kappa": {HOT_GRID["kappa"]}}}
    return rsb.sweep(rsb.HighTemperaturePerceptron(1.0), over, tol=1e-6, opf=True, **options)
"""

DEVICES = """
jax.config.update("jax_num_cpu_devices", 3)
from rsbjax.sweeps import chunks
used, heavy = set(), chunks._HEAVY
def spy(*arguments):
    found = heavy(*arguments)
    used.update(jax.tree.leaves(found)[0].devices())
    return found
chunks._HEAVY = spy
sweep(chunk_size=2, save="devices.nc")
assert len(used) == 3
"""

PROCESSES = """
address, index = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, index, cluster_detection_method="deactivate", coordinator_bind_address=address
)
from rsbjax.sweeps import hosts
shares, share = [], hosts.share
hosts.share = lambda points: shares.append(share(points)) or shares[-1]
sweep(save="grid.nc").to_netcdf(f"process{index}.nc")
assert shares[0].size == 3
for arguments in {"gamma": [1.0], "save": "grid.nc"}, {"gamma": [1.0 + index]}:
    try:
        sweep(**arguments)
    except (ValueError, RuntimeError) as error:
        print(error)
"""


def launch(script, folder, *arguments):
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    return subprocess.Popen(
        [sys.executable, "-c", START + script, *arguments],
        cwd=folder,
        env={**environment, "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


def test_three_devices(tmp_path):
    finish(launch(DEVICES, tmp_path))
    assert_same_points(rsb.load_sweep(tmp_path / "devices.nc"))


def test_two_processes_resume_one_file(tmp_path):
    saved = rsb.load_sweep(os.path.join(os.path.dirname(__file__), "data", "sweep-v1.nc"))
    unsolved = saved.assign(free_energy=saved.free_energy.where(saved.gamma < 50))
    unsolved["result"] = saved.result.where(saved.gamma < 50, "pending")
    storage.save(unsolved, tmp_path / "grid.nc")
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    first, second = finish(*(launch(PROCESSES, tmp_path, address, index) for index in "01"))
    for name in "grid.nc", "process0.nc", "process1.nc":
        assert_same_points(xarray.load_dataset(tmp_path / name))
    assert "holds another sweep" in first and "stopped by process 0" in second
    assert "same arguments" in first and "same arguments" in second
