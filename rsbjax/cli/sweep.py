"""`rsbjax sweep`."""

import argparse
import os
import re
import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import rsbjax as rsb
from rsbjax.cli.arguments import add_branch, add_settings, ansatz, destination
from rsbjax.cli.models import built, model_parsers
from rsbjax.cli.output import print_json, save_boundaries, save_picture
from rsbjax.sweeps.csv_format import to_frame
from rsbjax.sweeps.grid import check_size

if TYPE_CHECKING:
    import xarray

_FORMS = "a number, FROM:TO:COUNT, FROM:TO:COUNT:log, or a list such as 0,2.2,3"


def _values(text: str) -> float | np.ndarray:
    if re.fullmatch(r"\s*[-+]?\d+,\d+\s*", text):
        pair = ",".join(f"{word.strip()}.0" for word in text.split(","))
        raise argparse.ArgumentTypeError(
            f"{text} may be one number or two: write {text.replace(',', '.')} or {pair}"
        )
    try:
        match text.lower().split(":"):
            case [words] if "," in words:
                return np.array([float(word) for word in words.split(",")])
            case [word]:
                return float(word)
            case [start, stop, count, *scale] if scale in ([], ["log"]):
                ends, size = np.array([float(start), float(stop)]), int(count)
            case _:
                raise ValueError
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not {_FORMS}") from None
    try:
        check_size([size])
        if size < 1 + (ends[0] != ends[1]) or not np.isfinite(ends).all():
            raise ValueError("a range needs finite ends, and a COUNT that includes both")
        if scale and ends.min() <= 0:
            raise ValueError("the ends of a log range must be positive")
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None
    values = (np.geomspace if scale else np.linspace)(ends[0], ends[1], size)
    # So that 0:1:11 holds 0.3, and not 0.30000000000000004.
    values[abs(values) < 1e-15 * abs(ends).max() * (not scale)] = 0
    return np.array([float(f"{value:.14g}") for value in values.tolist()])


def register(commands: Any) -> None:
    """Add the command."""
    summary = "solve a model on a grid of parameters"
    command = commands.add_parser("sweep", help=summary, description=f"{summary}: each is {_FORMS}")
    command.set_defaults(run=_run)
    for parser in model_parsers(command, _values):
        parser.description = f"{parser.description}. Each parameter is {_FORMS}."
        plot = "draw the phase diagram, or f along one parameter, as in grid.png"
        add_settings(parser, plot, "keep the results in grid.nc or grid.csv, and resume from it")
        add_branch(parser)
        add = parser.add_argument
        add("--boundaries", type=destination, metavar="FILE", help="write the transitions as CSV")
        add("--no-trace", action="store_true", help="draw the phases without locating boundaries")
        add("--opf", action="store_true", help="keep each point's order parameter")
        add("--chunk-size", type=int, help="the points that a device solves together")
        add("--slurm", action="store_true", help="share it among the tasks that srun starts")
        add("--quiet", action="store_true", help="show no progress bar")


def _tally(words: "xarray.DataArray", keep: "xarray.DataArray") -> str:
    counts = Counter(words.values[keep.values].tolist())
    return ", ".join(f"{count} {word}" for word, count in counts.most_common())


def _report(given: argparse.Namespace, sweep: "xarray.Dataset") -> None:
    if given.json:
        print_json({name: array.values.tolist() for name, array in sweep.variables.items()})
    elif given.save:
        print(f"{given.save}: {_tally(sweep.phase, sweep.converged) or 'no point was solved'}")
    else:
        to_frame(sweep).to_csv(sys.stdout, index=False, lineterminator="\n")
    sys.stdout.flush()


def _trace_and_draw(given: argparse.Namespace, sweep: "xarray.Dataset", plane: bool) -> None:
    lines, full = None, isinstance(ansatz(given.ansatz), rsb.FullRSB)
    if given.boundaries or given.plot and plane and full and not given.no_trace:
        lines = rsb.boundaries(sweep, progress=not given.quiet)
    if lines is not None and given.boundaries:
        save_boundaries(lines, given.boundaries)
    if given.plot and plane:
        save_picture(lambda on: rsb.plot.phase_diagram(sweep, lines, ax=on.subplots()), given.plot)
    elif given.plot:
        save_picture(lambda on: rsb.plot.observable(sweep, ax=on.subplots()), given.plot)


def _join_tasks() -> None:
    if "SLURM_STEP_NODELIST" not in os.environ:
        raise ValueError("--slurm works only in a task that srun has started.")
    # That service catches SIGTERM, and leaves the process running.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(cluster_detection_method="slurm")


def _run(given: argparse.Namespace) -> None:
    over = {name: value for name, value in given.parameters.items() if np.ndim(value)}
    if not over:
        raise ValueError("Give at least one parameter a range, as in --alpha 2:6:41.")
    family, varied = ansatz(given.ansatz), sum(np.unique(v).size > 1 for v in over.values())
    check_size([values.size for values in over.values()], given.opf)
    if (given.plot or given.boundaries) and varied not in (1, 2):
        raise ValueError(f"--plot and --boundaries need one or two ranges, not {varied}.")
    if given.boundaries and not isinstance(family, rsb.FullRSB):
        raise ValueError("--boundaries needs the phases of --ansatz full.")
    if given.slurm:
        _join_tasks()

    # Every parameter is bounded from below only, so its largest value is valid if any is.
    model = built(
        given, {name: np.fmax.reduce(np.ravel(v)) for name, v in given.parameters.items()}
    )
    options = {name: getattr(given, name) for name in ("tol", "opf", "chunk_size", "max_steps")}
    options["branch"] = dict(given.branch)
    try:
        sweep = rsb.sweep(model, over, family, save=given.save, progress=not given.quiet, **options)
    except KeyboardInterrupt:
        if given.save:
            print(f"rsbjax: interrupted; the same command resumes {given.save}.", file=sys.stderr)
        raise
    first = jax.process_index() == 0
    if given.slurm:
        # All leave together: JAX aborts the job if one task stays 300 s longer than the others.
        jax.distributed.shutdown()
    if not first:
        return  # Without an error, for which srun might kill the task that is drawing.
    _report(given, sweep)
    _trace_and_draw(given, sweep, varied == 2)
    if not sweep.converged.all():
        failures = _tally(sweep.result, ~sweep.converged)
        raise rsb.ConvergenceError(f"Of {sweep.result.size} points, some failed: {failures}.")
