"""Check and time sweeps on whatever device JAX finds. It runs from a clone, without installing.

    python benchmarks/device.py [BATCH ...]

It times one solve, at alpha = 3 and kappa = T = 0. Then for each batch size, a new process checks
reference values, which were computed for this project by a separate program, and times full-RSB
points at T = 0 and tol = 1e-6: 10,000, or on a CPU 64. The compile time is that of the first sweep
less that of the same sweep again. Peak memory is the device's, or on a CPU the process's. The exit
status is 1 if a value misses its reference by more than their two errors.
"""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from measure import machine, peak_gigabytes, timed

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import rsbjax as rsb  # noqa: E402

BATCHES = {"cpu": [4, 16], "accelerator": [64, 256, 1024]}

# (alpha, kappa, T): the number, its value and error, and the phase.
REFERENCES = {
    (1, 0, 0): ("entropy", -0.8558205967, 1e-10, "RS"),
    (1, 1, 0): ("free_energy", 0.1358402603, 1e-9, "SG-I"),
    (3, 0, 0): ("free_energy", 0.1175885704, 1e-9, "SG-I"),
    (3, 0, 0.1): ("free_energy", 0.4280984977, 1e-9, "SG-I"),
    (3, 0, 0.5): ("free_energy", 0.954021753, 1e-9, "RS"),
}


def measured(batch):
    """One row of the table."""

    def sweep(over):
        return rsb.sweep(rsb.Perceptron(3.0), over, tol=1e-6, chunk_size=batch, progress=False)

    over = {"alpha": [1, 3], "kappa": [0, 1], "T": [0, 0.1, 0.5]}
    (first, _), (again, found) = timed(sweep, over), timed(sweep, over)
    misses, worst = [], 0.0
    for place, (name, value, error, phase) in REFERENCES.items():
        point = found.sel(dict(zip(over, place, strict=True)))
        distance = abs(point[name].item() - value)
        worst = max(worst, distance)
        if not (distance <= point[f"{name}_error"] + error and point.phase == phase):
            misses.append(
                f"{place}: {point.phase.item()}, {name} {point[name].item()}, not {value}"
            )

    side = 8 if jax.default_backend() == "cpu" else 100
    seconds, grid = timed(
        sweep, {"alpha": np.linspace(2.5, 8, side), "kappa": np.linspace(0, 1, side)}
    )
    if not grid.converged.all():
        misses.append(f"{int((~grid.converged).sum())} of the timed points failed")
    peak = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    gigabytes = peak / 1e9 if peak else peak_gigabytes()
    return [first - again, grid.phase.size, grid.phase.size / seconds, gigabytes, worst, misses]


def ask(*words):
    """Run in a process of its own, so that this one holds none of the device's memory."""
    done = subprocess.run([sys.executable, __file__, *words], stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else None


def main(words):
    jax.config.update("jax_enable_compilation_cache", False)
    if words[:1] == ["--machine"]:
        times = [timed(lambda: rsb.solve(rsb.Perceptron(3.0)).to_dict())[0] for _ in range(6)]
        solves = f"a solve: {times[0]:.0f} s at first, then {np.median(times[1:]):.2f} s"
        print(json.dumps([f"{machine()}\n{solves}", jax.default_backend()]))
        return 0
    if words[:1] == ["--batch"]:
        print(json.dumps(measured(int(words[1]))))
        return 0
    name, backend = ask("--machine")
    print(f"{name}\nbatch | compile s | points | points/s | peak GB | worst distance | references")
    status = 0
    for batch in map(int, words or BATCHES.get(backend, BATCHES["accelerator"])):
        row = ask("--batch", str(batch))
        if row is None:
            print(f"{batch:5d} | the process failed", flush=True)
        else:
            layout = "{:5d} | {:9.1f} | {:6d} | {:8.2f} | {:7.2f} | {:14.0e} | {}"
            print(layout.format(batch, *row[:-1], "; ".join(row[-1]) or "all met"), flush=True)
        status |= row is None or bool(row[-1])
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
