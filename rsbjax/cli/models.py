"""The models of the command line, and their parameters as options."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import rsbjax as rsb
from rsbjax.models.abstract import AbstractModel

_COUNTS = {"window": rsb.Window(), "gap": rsb.Gap(), "reversed-wedge": rsb.ReversedWedge()}
_STATUS = "Exit status: 0, 1 for no convergence, 2 for bad input."


class _Parameter(argparse.Action):
    """Collects the parameters by their names in the model, in the order in which they are typed."""

    def __call__(self, parser: Any, given: Any, value: Any, option: str | None = None) -> None:
        given.parameters = {**given.parameters, self.dest: value}


def model_parsers(
    command: argparse.ArgumentParser, number: Callable[[str], Any]
) -> Iterator[argparse.ArgumentParser]:
    """A parser for each model, in which `number` reads the parameters."""
    models = command.add_subparsers(dest="model", required=True)

    def model(name: str, description: str) -> argparse.ArgumentParser:
        parser = models.add_parser(name, help=description, description=description, epilog=_STATUS)
        parser.set_defaults(parameters={})
        return parser

    def add(parser: argparse.ArgumentParser, name: str, flags: str, text: str, **more: Any) -> None:
        more |= {"dest": name, "metavar": name.split(".")[-1].upper(), "help": text}
        parser.add_argument(*flags.split(), type=number, action=_Parameter, **more)

    finite = model("perceptron", "the spherical perceptron's storage problem")
    add(finite, "alpha", "--alpha", "patterns per synapse", required=True)
    add(finite, "T", "-T --temperature", "0, the default, is exact")
    hot = model("high-temperature", "its limit at large T and alpha")
    add(hot, "gamma", "--gamma", "alpha / T^2", required=True)
    for parser in finite, hot:
        add(parser, "kappa", "--kappa", "the margin (default 0)")
        parser.add_argument(
            "--potential",
            type=str.lower,
            choices=["power", *_COUNTS],
            default="power",
            help="the default, power, costs (kappa - y)^b for stabilities y < kappa",
        )
        add(parser, "potential.b", "-b --b", "its exponent (default 0, which counts errors)")
        yield parser


def built(given: argparse.Namespace, numbers: dict[str, float]) -> AbstractModel:
    """The model that was asked for, with these parameters."""
    own = {name: value for name, value in numbers.items() if "." not in name}
    if given.potential == "power":
        potential: Any = rsb.Power(numbers.get("potential.b", 0))
    elif "potential.b" in numbers:
        raise ValueError(f"-b is the exponent of the power potential, not of {given.potential}.")
    else:
        potential = _COUNTS[given.potential]
    kind: Any = rsb.Perceptron if given.model == "perceptron" else rsb.HighTemperaturePerceptron
    return kind(**own, potential=potential)
