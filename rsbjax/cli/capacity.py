"""`rsbjax capacity`."""

import argparse
from typing import Any

import rsbjax as rsb
from rsbjax.analysis.capacities.capacity import DEFAULT_TOL
from rsbjax.cli.arguments import STATUS, add_json, ansatz
from rsbjax.cli.models import add_labels, add_storage, labels, storage
from rsbjax.cli.output import print_json


def register(commands: Any) -> None:
    """Add the command."""
    summary = "find the largest load that a perceptron stores without error"
    parser = commands.add_parser("capacity", help=summary, description=summary, epilog=STATUS)
    parser.set_defaults(run=_run, parameters={})
    add_storage(parser, float)
    add_labels(parser, float)
    add = parser.add_argument
    add("--alpha", type=float, help="find the largest margin at this load instead")
    add("--ansatz", default="full", help="full, the default; or rs, 1rsb, ... for upper bounds")
    add("--tol", type=float, default=DEFAULT_TOL, help="the relative error (default %(default)g)")
    add_json(parser)


def _run(given: argparse.Namespace) -> None:
    (parts, account), kappa = storage(given, given.parameters), given.parameters.get("kappa", 0.0)
    if given.alpha is not None:
        if (
            given.parameters
            or given.bias
            or given.potential != "power"
            or given.synapses != "spherical"
        ):
            raise ValueError(
                "--alpha finds the margin of spherical synapses: give only a spectrum."
            )
        kappa = float(rsb.margin(given.alpha, spectrum=parts["spectrum"]))
    parts |= labels(given, given.parameters)
    result = rsb.capacity(kappa, **parts, ansatz=ansatz(given.ansatz), tol=given.tol)
    if given.json:
        print_json({"kappa": kappa, **result.to_dict(), **(account._asdict() if account else {})})
    else:
        print(result, *[f"{'data':<13} {account}"] * bool(account), sep="\n")
