"""The models of the command line, and their parameters as options."""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import rsbjax as rsb
from rsbjax.cli.arguments import STATUS
from rsbjax.cli.data import Account, add_files, from_file
from rsbjax.models.activations import NAMED
from rsbjax.replica.abstract import AbstractModel
from rsbjax.replica.prior import AbstractMeasure

_COUNTS = {"window": rsb.Window(), "gap": rsb.Gap(), "reversed-wedge": rsb.ReversedWedge()}
_MEASURES = "spherical, ising, or a list of values such as -1,0,1"

Number = Callable[[str], Any]


class _Parameter(argparse.Action):
    """Collects the parameters by their names in the model, in the order in which they are typed."""

    def __call__(self, parser: Any, given: Any, value: Any, option: str | None = None) -> None:
        given.parameters = {**given.parameters, self.dest: value}


class _Mixture(argparse.Action):
    """Collects the terms of a mixture as parameters."""

    def __call__(self, parser: Any, given: Any, terms: Any, option: str | None = None) -> None:
        for name, value in terms:
            if name in given.parameters:
                parser.error(f"--mixture lists p = {name.split('.')[1]} twice")
            given.parameters = {**given.parameters, name: value}


def _add(
    parser: argparse.ArgumentParser, number: Number, name: str, flags: str, text: str, **more: Any
) -> None:
    more |= {"dest": name, "metavar": name.split(".")[-1].upper(), "help": text}
    parser.add_argument(*flags.split(), type=number, action=_Parameter, **more)


def _terms(number: Number) -> Callable[[str], list[tuple[str, Any]]]:
    def mixture(text: str) -> list[tuple[str, Any]]:
        terms = [
            re.fullmatch(r"\s*(\d+)\s*=(.+)", term) for term in re.split(r",(?=\s*\d+\s*=)", text)
        ]
        try:
            return [(f"mixture.{int(term[1])}", number(term[2])) for term in terms]  # type: ignore[index]
        except (TypeError, ValueError):
            raise argparse.ArgumentTypeError(f"{text!r} is not P=C, as in 2=0.5,3=0.1") from None

    return mixture


def _add_measure(parser: argparse.ArgumentParser, flag: str, default: str) -> None:
    parser.add_argument(
        flag, type=str.lower, default=default, help=f"{_MEASURES} (default {default})"
    )
    parser.add_argument("--weights", help="the multiplicities of those values, such as 1,2,1")


def _measure(flag: str, text: str, weights: str | None) -> AbstractMeasure:
    if text.strip() in ("spherical", "ising"):
        if weights is not None:
            raise ValueError(f"--weights goes with a list of values, not with {text}.")
        return rsb.Ising() if text.strip() == "ising" else rsb.Spherical()
    try:
        lists = [[float(word) for word in a.split(",")] for a in (text, weights) if a is not None]
    except ValueError:
        raise ValueError(f"{flag} must be {_MEASURES}, and --weights such a list.") from None
    return rsb.Discrete(*lists)


def _add_potential(parser: argparse.ArgumentParser, number: Number) -> None:
    _add(parser, number, "kappa", "--kappa", "the margin (default 0)")
    parser.add_argument(
        "--potential",
        type=str.lower,
        choices=["power", *_COUNTS],
        default="power",
        help="the default, power, costs (kappa - y)^b for stabilities y < kappa",
    )
    _add(parser, number, "potential.b", "-b --b", "its exponent (default 0, which counts errors)")


def _potential(given: argparse.Namespace, numbers: dict[str, float]) -> Any:
    if given.potential == "power":
        return rsb.Power(numbers.get("potential.b", 0))
    if "potential.b" in numbers:
        raise ValueError(f"-b is the exponent of the power potential, not of {given.potential}.")
    return _COUNTS[given.potential]


def add_storage(parser: argparse.ArgumentParser, number: Number) -> None:
    """The options that say what is stored, and in what."""
    _add_potential(parser, number)
    _add_measure(parser, "--synapses", "spherical")
    add_files(parser)


def add_labels(parser: argparse.ArgumentParser, number: Number) -> None:
    """The options that say where the labels come from."""
    _add(parser, number, "labels.flips", "--flips", "learn from a teacher, with this share flipped")
    _add(parser, number, "labels.noise", "--noise", "learn from a teacher, with this input noise")
    _add(parser, number, "labels.positive", "--positive", "the share of random labels that are +1")
    parser.add_argument("--bias", action="store_true", help="learn a bias too")


def labels(given: argparse.Namespace, numbers: dict[str, float]) -> dict[str, Any]:
    """What those options stand for, as keywords."""
    own = {a.removeprefix("labels."): np.asarray(b) for a, b in numbers.items() if "labels." in a}
    if "positive" in own and len(own) > 1:
        raise ValueError(
            "--positive is for random labels, and --flips and --noise for a teacher's."
        )
    kind: Any = rsb.RandomLabels if "positive" in own else rsb.Teacher
    return {"labels": kind(**own) if own else None, "bias": given.bias}


def storage(
    given: argparse.Namespace, numbers: dict[str, float]
) -> tuple[dict[str, Any], Account | None]:
    """What those options stand for, as keywords, and the account of the file if there is one."""
    synapses = _measure("--synapses", given.synapses, given.weights)
    parts = {"potential": _potential(given, numbers), "synapses": synapses}
    Spectrum = rsb.Spectrum
    spectrum, account = from_file(
        given,
        {
            "patterns": Spectrum.from_patterns,
            "covariance": Spectrum.from_covariance,
            "eigenvalues": Spectrum,
        },
    )
    return parts | {"spectrum": spectrum}, account


def model_parsers(
    command: argparse.ArgumentParser, number: Number
) -> Iterator[argparse.ArgumentParser]:
    """A parser for each model, in which `number` reads the parameters."""
    models = command.add_subparsers(dest="model", required=True)

    def model(name: str, description: str) -> argparse.ArgumentParser:
        parser = models.add_parser(name, help=description, description=description, epilog=STATUS)
        parser.set_defaults(parameters={})
        return parser

    finite = model("perceptron", "the perceptron's storage problem")
    _add(finite, number, "alpha", "--alpha", "patterns per synapse", required=True)
    add_storage(finite, number)
    add_labels(finite, number)
    hot = model("high-temperature", "its limit at large T and alpha, on the sphere")
    _add(hot, number, "gamma", "--gamma", "alpha / T^2", required=True)
    _add_potential(hot, number)
    sk = model("sk", "the Sherrington-Kirkpatrick model, with covariance N q^2 / 2")
    glass = model("spin-glass", "a mixture of p-spin models, with covariance N sum of c q^p")
    text = "each p and its c, as in 2=0.5,3=0.1"
    glass.add_argument(
        "--mixture", type=_terms(number), action=_Mixture, required=True, metavar="P=C", help=text
    )
    for parser in sk, glass:
        _add(parser, number, "h", "--h --field", "the external field (default 0)")
        _add_measure(parser, "--spins", "ising")
        _add(parser, number, "J0", "--J0", "a ferromagnetic coupling (default 0)")
        _add(parser, number, "anisotropy", "--anisotropy", "the energy of s^2 (default 0)")
    memory = model("hopfield", "the Hopfield network; the field is along one pattern")
    _add(memory, number, "alpha", "--alpha", "patterns per spin", required=True)
    _add(memory, number, "h", "--h --field", "the external field (default 0)")
    tree = model("committee", "the tree committee machine with infinitely many units")
    _add(tree, number, "alpha", "--alpha", "patterns per synapse", required=True)
    _add_potential(tree, number)
    _add_measure(tree, "--synapses", "spherical")
    tree.add_argument("--activation", type=str.lower, choices=NAMED, default="relu")
    for parser in finite, sk, glass, memory, tree:
        _add(parser, number, "T", "-T --temperature", "0, the default, is exact")
    yield from (finite, hot, sk, glass, memory, tree)


def built(given: argparse.Namespace, numbers: dict[str, float]) -> AbstractModel:
    """The model that was asked for, with these parameters. It prints what it read from a file."""
    own: dict[str, Any] = {name: value for name, value in numbers.items() if "." not in name}
    if given.model == "perceptron":
        parts, account = storage(given, numbers)
        model = rsb.Perceptron(**own, **parts, **labels(given, numbers))
        if account:
            # JSON and a sweep's CSV are read by programs, so nothing may stand above them.
            stream = sys.stderr if given.json or given.command == "sweep" else sys.stdout
            print(f"Data: {parts['spectrum'].describe()}; {account}", file=stream, flush=True)
        return model
    if given.model == "high-temperature":
        return rsb.HighTemperaturePerceptron(**own, potential=_potential(given, numbers))
    if given.model == "hopfield":
        return rsb.Hopfield(**own)
    if given.model == "committee":
        synapses = _measure("--synapses", given.synapses, given.weights)
        parts = {"potential": _potential(given, numbers), "synapses": synapses}
        return rsb.TreeCommittee(**own, **parts, activation=given.activation)
    mixture = {int(name.split(".")[1]): c for name, c in numbers.items() if "." in name}
    spins = _measure("--spins", given.spins, given.weights)
    return rsb.SpinGlass(mixture or {2: 0.5}, **own, spins=spins)
