"""The `rsbjax` command."""

import argparse
import json
import math
import re
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn

import rsbjax as rsb
from rsbjax.solver.solve import DEFAULT_TOL, advice

_ANSATZE = "full, rs, 1rsb, 2rsb, ..., polynomial:N or piecewise-linear:N"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help).")


def _ansatz(text: str) -> rsb.AbstractAnsatz:
    word = text.strip().lower()
    family, _, size = word.partition(":")
    smooth = {"polynomial": rsb.Polynomial, "piecewise-linear": rsb.PiecewiseLinear}
    if word in ("full", "fullrsb"):
        return rsb.FullRSB()
    if word == "rs":
        return rsb.RS()
    if steps := re.fullmatch(r"(\d+)-?rsb", word):
        return rsb.KRSB(int(steps[1]))
    if family in smooth and size.isdecimal():
        return smooth[family](int(size))
    raise ValueError(f"--ansatz must be {_ANSATZE}, not {text!r}.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rsbjax", description=rsb.__doc__)
    parser.add_argument("--version", action="version", version=version("rsbjax"))
    commands = parser.add_subparsers(dest="command", required=True)
    solve = commands.add_parser("solve", help="find a model's phase, free energy and overlaps")
    models = solve.add_subparsers(dest="model", required=True)
    add = models.add_parser(
        "perceptron",
        help="the spherical perceptron's storage problem",
        description="The spherical perceptron, with cost (kappa - y)^b for stabilities y < kappa.",
        epilog="Exit status: 0, 1 for no convergence, 2 for bad input.",
    ).add_argument
    add("--alpha", type=float, required=True, help="patterns per synapse")
    add("--kappa", type=float, default=0.0, help="the margin (default 0)")
    add(
        "-T", "--temperature", type=float, default=0.0, metavar="T", help="0, the default, is exact"
    )
    add("-b", "--b", type=float, default=0.0, help="the exponent (default 0, which counts errors)")
    add("--ansatz", default="full", help=f"{_ANSATZE} (default full)")
    add("--tol", type=float, default=DEFAULT_TOL, help="the error of f (default %(default)g)")
    add("--max-steps", type=int, default=10_000, help="the most updates in one maximisation")
    add("--json", action="store_true", help="print JSON in place of a table")
    return parser


def _attach_negatives(arguments: Sequence[str]) -> list[str]:
    """Join values such as -1e-3 to their options, or argparse would take them for options."""
    joined: list[str] = []
    for word in arguments:
        if joined and re.match(r"-([\d.]|inf|nan)", word, re.IGNORECASE):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _strict(value: Any) -> Any:
    """`value` within strict JSON: an infinity becomes a string, and NaN becomes null."""
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        given = _parser().parse_args(
            _attach_negatives(sys.argv[1:] if arguments is None else arguments)
        )
        model = rsb.Perceptron(
            given.alpha, given.kappa, given.temperature, potential=rsb.Power(given.b)
        )
        ansatz = _ansatz(given.ansatz)
        if sys.stderr.isatty():
            print("Compiling and solving...", file=sys.stderr)
        solution = rsb.solve(model, ansatz, tol=given.tol, max_steps=given.max_steps, throw=False)
    except ValueError as error:
        print(f"rsbjax: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    if given.json:
        print(json.dumps(_strict(solution.to_dict()), allow_nan=False, indent=2))
    elif solution.converged:
        print(solution)
    if not solution.converged:
        print(f"rsbjax: {advice(solution.result)}", file=sys.stderr)
    return 0 if solution.converged else 1
