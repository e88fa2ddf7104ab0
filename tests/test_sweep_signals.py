"""Sweeps in processes that are signalled or share a job. Saved points stand in for the solver."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import rsbjax as rsb
from rsbjax.cli import main
from rsbjax.sweeps.termination import Termination

COMMAND = "sweep high-temperature --gamma 20,100,3000,6000 --kappa 0.0,3.0 --tol 1e-6 --opf --quiet"

SCRIPT = f"""
import os, signal, sys, time, jax, rsbjax as rsb
from rsbjax import cli
from rsbjax.sweeps import checkpoint, hosts, sweep, table

dataset = rsb.load_sweep({str(Path(__file__).parent / "data/sweep-v1.nc")!r})
saved = table.from_dataset(dataset, dataset.attrs)
checkpoint._INTERVAL, hosts._MEETING = 1e6, 0.0
stall, initialize, draw = os.environ["STALL"], jax.distributed.initialize, cli.sweep._trace_and_draw

def results(grid, points, *rest):
    for point in points[:, None]:
        yield point, saved[point]
        if stall == "solving":
            print("stalled", file=sys.stderr, flush=True)
            time.sleep(600)

def local(cluster_detection_method):
    address = os.environ["ADDRESS"]
    initialize(
        address, 2, int(os.environ["SLURM_PROCID"]),
        cluster_detection_method="deactivate", coordinator_bind_address=address,
    )

def late(*arguments):
    sys.stdin.readline()
    assert jax.numpy.arange(4.0).sum() == 6
    draw(*arguments)

sweep.results, jax.distributed.initialize, cli.sweep._trace_and_draw = results, local, late
sys.exit(cli.main())
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """It starts the command in some tasks, which are killed after the test."""
    monkeypatch.chdir(tmp_path)
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def start(options, tasks=1, stall="solving"):
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{listener.getsockname()[1]}"
        job = {"ADDRESS": address, "SLURM_STEP_NODELIST": "127.0.0.1", "JAX_PLATFORMS": "cpu"}
        command = [sys.executable, "-c", SCRIPT, *f"{COMMAND} {options}".split()]
        started = []
        for index in range(tasks):
            own = environment | job | {"SLURM_PROCID": str(index), "STALL": stall}
            started.append(stack.enter_context(subprocess.Popen(command, env=own, **pipes)))
            stack.callback(started[-1].kill)
        for task in started if stall == "solving" else ():
            assert "stalled\n" in task.stderr
        return started

    with ExitStack() as stack:
        yield start


def solved(name):
    return int(rsb.load_sweep(name).converged.sum())


def test_a_killed_sweep_frees_its_file_and_a_terminated_one_saves(start, capsys):
    (first,) = start("--save grid.csv")
    for other in "", "--tol 1e-5":
        assert main(f"{COMMAND} --save grid.csv {other}".split()) == 2
        assert "Another sweep is writing" in capsys.readouterr().err
    first.kill()
    assert first.wait(60) == -signal.SIGKILL and solved("grid.csv") == 0

    (second,) = start("--save grid.csv")
    second.terminate()
    assert second.wait(60) == -signal.SIGTERM and solved("grid.csv") == 1
    assert os.listdir() == ["grid.csv"]


def test_a_terminated_job_saves_and_stops(start):
    tasks = start("--save grid.nc --slurm", 2)
    for task in tasks:
        task.terminate()
    assert [task.wait(60) for task in tasks] == [-signal.SIGTERM] * 2
    assert solved("grid.nc") == 2 and os.listdir() == ["grid.nc"]


def test_the_other_tasks_leave_while_the_first_draws(start):
    first, second = start("--save grid.nc --plot grid.png --no-trace --slurm", 2, "drawing")
    assert second.wait(120) == 0 and first.poll() is None
    first.communicate("\n", 120)
    assert first.returncode == 0 and solved("grid.nc") == 8
    assert Path("grid.png").read_bytes().startswith(b"\x89PNG")


def test_sigterm_waits_for_a_write(monkeypatch):
    events = []
    monkeypatch.setattr(signal, "raise_signal", events.append)
    monkeypatch.setattr(os, "_exit", lambda status: None)
    termination = Termination(lambda: events.append("saved"))
    with termination.postponed():
        termination._handle()
        events.append("written")
    assert events == ["written", "saved", signal.SIGTERM]


def test_a_program_keeps_its_own_handler():
    def own(*arguments):
        pass

    before = signal.signal(signal.SIGTERM, own)
    try:
        with Termination(own).handled():
            assert signal.getsignal(signal.SIGTERM) is own
    finally:
        signal.signal(signal.SIGTERM, before)
