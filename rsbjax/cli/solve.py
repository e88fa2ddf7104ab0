"""`rsbjax solve`."""

import argparse
import sys
from typing import Any

import rsbjax as rsb
from rsbjax.cli.arguments import add_branch, add_settings, ansatz
from rsbjax.cli.models import built, model_parsers
from rsbjax.cli.output import print_json, save_picture
from rsbjax.solver.advice import advice


def register(commands: Any) -> None:
    """Add the command."""
    command = commands.add_parser("solve", help="find a model's phase, free energy and overlaps")
    command.set_defaults(run=_run)
    for parser in model_parsers(command, float):
        plot, save = "draw the solution, as in out.png", "write it for rsbjax.load, as in out.nc"
        add_settings(parser, plot, save)
        add_branch(parser)


def _run(given: argparse.Namespace) -> None:
    model, family = built(given, given.parameters), ansatz(given.ansatz)
    if sys.stderr.isatty():
        print("Compiling and solving...", file=sys.stderr)
    solution = rsb.solve(
        model,
        family,
        tol=given.tol,
        max_steps=given.max_steps,
        branch=dict(given.branch),
        throw=False,
    )
    if given.json:
        print_json(solution.to_dict())
    elif solution.converged:
        print(solution, flush=True)
    if not solution.converged:
        raise rsb.ConvergenceError(advice(solution.result, solution.model, solution.settings))
    if given.save:
        solution.save(given.save)
    if given.plot:
        save_picture(lambda figure: rsb.plot.summary(solution, figure=figure), given.plot)
