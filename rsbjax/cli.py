"""The `rsbjax` command."""

import argparse
import io
import json
import math
import re
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import rsbjax as rsb
from rsbjax._files import write
from rsbjax.models.abstract import AbstractModel
from rsbjax.solver.settings import DEFAULT_TOL
from rsbjax.solver.solve import advice

_ANSATZE = "full, rs, 1rsb, 2rsb, ..., polynomial:N or piecewise-linear:N"
_COUNTS = {"window": rsb.Window(), "gap": rsb.Gap(), "reversed-wedge": rsb.ReversedWedge()}
_PICTURES = "png", "pdf", "svg", "eps", "jpg", "jpeg"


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


def _destination(text: str) -> Path:
    """A file to write, checked before the solve so that no result is lost to a typing error."""
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a file name in a folder that exists")
    return path


def _picture(text: str) -> Path:
    if Path(text).suffix[1:].lower() not in _PICTURES:
        raise argparse.ArgumentTypeError(f"{text} must end in one of .{', .'.join(_PICTURES)}")
    return _destination(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="rsbjax", description=rsb.__doc__)
    parser.add_argument("--version", action="version", version=version("rsbjax"))
    commands = parser.add_subparsers(dest="command", required=True)
    solve = commands.add_parser("solve", help="find a model's phase, free energy and overlaps")
    models = solve.add_subparsers(dest="model", required=True)

    def model(name: str, description: str) -> Any:
        status = "Exit status: 0, 1 for no convergence, 2 for bad input."
        return models.add_parser(name, help=description, description=description, epilog=status)

    finite = model("perceptron", "the spherical perceptron's storage problem").add_argument
    finite("--alpha", type=float, required=True, help="patterns per synapse")
    finite(
        "-T", "--temperature", type=float, default=0.0, metavar="T", help="0, the default, is exact"
    )
    hot = model("high-temperature", "its limit at large T and alpha").add_argument
    hot("--gamma", type=float, required=True, help="alpha / T^2")
    for add in finite, hot:
        add("--kappa", type=float, default=0.0, help="the margin (default 0)")
        add(
            "--potential",
            type=str.lower,
            choices=["power", *_COUNTS],
            default="power",
            help="the default, power, costs (kappa - y)^b for stabilities y < kappa",
        )
        add("-b", "--b", type=float, help="its exponent (default 0, which counts errors)")
        add("--ansatz", default="full", help=f"{_ANSATZE} (default full)")
        add("--tol", type=float, default=DEFAULT_TOL, help="the error of f (default %(default)g)")
        add("--max-steps", type=int, default=10_000, help="the most updates in one maximisation")
        add("--json", action="store_true", help="print JSON in place of a table")
        add("--plot", type=_picture, metavar="FILE", help="draw the solution, as in out.png")
        add(
            "--save",
            type=_destination,
            metavar="FILE",
            help="write it for rsbjax.load, as in out.nc",
        )
    return parser


def _model(given: argparse.Namespace) -> AbstractModel:
    if given.potential != "power" and given.b is not None:
        raise ValueError(f"-b is the exponent of the power potential, not of {given.potential}.")
    potential = _COUNTS[given.potential] if given.potential in _COUNTS else rsb.Power(given.b or 0)
    if given.model == "high-temperature":
        return rsb.HighTemperaturePerceptron(given.gamma, given.kappa, potential=potential)
    return rsb.Perceptron(given.alpha, given.kappa, given.temperature, potential=potential)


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


def _draw(solution: rsb.Solution, path: Path) -> None:
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    rsb.plot.summary(solution, figure=Figure()).savefig(picture, format=path.suffix[1:], dpi=150)
    write(path, picture.getvalue())


def _solve(given: argparse.Namespace) -> None:
    model, ansatz = _model(given), _ansatz(given.ansatz)
    if given.plot and given.save and given.plot.resolve() == given.save.resolve():
        raise ValueError("--plot and --save name the same file.")
    if sys.stderr.isatty():
        print("Compiling and solving...", file=sys.stderr)
    solution = rsb.solve(model, ansatz, tol=given.tol, max_steps=given.max_steps, throw=False)
    if given.json:
        print(json.dumps(_strict(solution.to_dict()), allow_nan=False, indent=2), flush=True)
    elif solution.converged:
        print(solution, flush=True)
    if not solution.converged:
        raise rsb.ConvergenceError(advice(solution.result))
    if given.save:
        solution.save(given.save)
    if given.plot:
        _draw(solution, given.plot)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        _solve(
            _parser().parse_args(
                _attach_negatives(sys.argv[1:] if arguments is None else arguments)
            )
        )
    except (ValueError, OSError, rsb.ConvergenceError) as error:
        print(f"rsbjax: {error}", file=sys.stderr)
        return 1 if isinstance(error, rsb.ConvergenceError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
