"""Words of the command line that the commands share, and what they stand for."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import rsbjax as rsb
from rsbjax.solver.settings import DEFAULT_MAX_STEPS, DEFAULT_TOL

STATUS = "Exit status: 0, 1 for no convergence, 2 for bad input."
_ANSATZE = "full, rs, 1rsb, 2rsb, ..., polynomial:N or piecewise-linear:N"
_PICTURES = "png", "pdf", "svg", "eps", "jpg", "jpeg"


class Parser(argparse.ArgumentParser):
    """One whose errors are a sentence, like every other."""

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help).")


def attach_negatives(arguments: Sequence[str]) -> list[str]:
    """Join values such as -1e-3 to their options, or argparse would take them for options."""
    joined: list[str] = []
    for word in arguments:
        if joined and re.match(r"-([\d.]|inf|nan)", word, re.IGNORECASE):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def ansatz(text: str) -> rsb.AbstractAnsatz:
    """That which `--ansatz` names."""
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


def destination(text: str) -> Path:
    """A file to write, checked before the solve so that no result is lost to a typing error."""
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a file name in a folder that exists")
    return path


def picture(text: str) -> Path:
    """A `destination` for a plot."""
    if Path(text).suffix[1:].lower() not in _PICTURES:
        raise argparse.ArgumentTypeError(f"{text} must end in one of .{', .'.join(_PICTURES)}")
    return destination(text)


def add_json(parser: argparse.ArgumentParser) -> None:
    """The option that every command has."""
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def add_settings(parser: argparse.ArgumentParser, plot: str, save: str) -> None:
    """The options for solving and for output; `plot` and `save` are the help for those two."""
    add = parser.add_argument
    add("--ansatz", default="full", help=f"{_ANSATZE} (default full)")
    add("--tol", type=float, default=DEFAULT_TOL, help="the error of f (default %(default)g)")
    add("--max-steps", type=int, default=DEFAULT_MAX_STEPS, help="updates in one maximisation")
    add_json(parser)
    add("--plot", type=picture, metavar="FILE", help=plot)
    add("--save", type=destination, metavar="FILE", help=save)


def add_branch(parser: argparse.ArgumentParser) -> None:
    """The option that picks a metastable state."""

    def start(text: str) -> tuple[str, float]:
        name, value = text.split("=")
        return name.strip(), float(value)

    text = "descend from this value of a scalar alone, as in magnetisation=1"
    parser.add_argument(
        "--branch", type=start, action="append", default=[], metavar="NAME=VALUE", help=text
    )
