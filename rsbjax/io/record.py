"""A model as plain values, from which it can be rebuilt without running any stored code."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from rsbjax._core.checks import as_pytree
from rsbjax._core.snapshots import Snapshot, function_name, with_snapshots
from rsbjax.models.committee import Named, TreeCommittee
from rsbjax.models.discrete import Discrete, Ising
from rsbjax.models.high_temperature import HighTemperaturePerceptron
from rsbjax.models.hopfield import Hopfield, OrthogonalGlass
from rsbjax.models.labels import RandomLabels, Teacher
from rsbjax.models.perceptron import Perceptron
from rsbjax.models.potentials import Gap, Potential, Power, ReversedWedge, Window
from rsbjax.models.prior import Prior
from rsbjax.models.spectrum import Spectrum
from rsbjax.models.spin_glass import AbstractSpinGlass, SpinGlass
from rsbjax.replica.abstract import AbstractModel
from rsbjax.replica.model import Model
from rsbjax.replica.patterns import PROBES
from rsbjax.replica.sphere import Spherical

_MODELS = Perceptron, HighTemperaturePerceptron, TreeCommittee, SpinGlass, Hopfield, OrthogonalGlass
_POTENTIALS, _LABELS = (Power, Window, Gap, ReversedWedge), (RandomLabels, Teacher)
_PARTS = *_MODELS, *_POTENTIALS, *_LABELS, Spherical, Ising, Discrete, Spectrum
_BY_NAME: dict[str, Any] = {part.__name__: part for part in _PARTS}

# The parts that hold a user's functions: their type in a record, and in a sentence.
_OWN = {
    "Potential": "potential",
    "Prior": "prior",
    "Teacher": "likelihood",
    "Snapshot": "activation",
    "AbstractSpinGlass": "covariance",
    "Model": "theory",
}


class Mismatch(ValueError):
    """A record needs functions of a user's, and has not been given the right ones."""


def _fingerprint(part: Any, kappa: float) -> tuple[str, list[float]] | None:
    """The type of a part that holds a user's functions, and their values."""
    if isinstance(part, Potential):
        margin = jnp.asarray(kappa)
        values = jax.vmap(lambda y: part(y, margin))(PROBES)
        return "Potential", jnp.append(values, part.points(margin)).tolist()
    if isinstance(part, Prior):
        return "Prior", jnp.append(
            part.raw(part.between(part.extremes(), 64)), part.raw(jnp.asarray(PROBES))
        ).tolist()
    if isinstance(part, Teacher) and part.likelihood is not None:
        return "Teacher", jax.vmap(part.probability)(jnp.asarray(PROBES)).tolist()
    if isinstance(part, Snapshot):
        return "Snapshot", jax.vmap(part)(PROBES).ravel().tolist()
    if isinstance(part, AbstractSpinGlass) and type(part) not in _PARTS:
        spins = _fingerprint(part.spins, kappa) or ("", [part.spins.independent])
        return "AbstractSpinGlass", part.derivative(jnp.linspace(0, 1, 33), 0).tolist() + spins[1]
    if isinstance(part, Model) and type(part) not in _PARTS:
        return "Model", part.fingerprint().tolist() + part.ranges().widths.tolist()
    return None


def _name(part: Any) -> str:
    if isinstance(part, Snapshot):
        return function_name(part)
    return type(part).__name__ if isinstance(part, AbstractModel) else part.describe()


def _agree(first: list[float], second: list[float]) -> bool:
    """Whether two fingerprints differ by no more than another machine's rounding."""
    return len(first) == len(second) and np.allclose(first, second, 1e-10, 1e-12, equal_nan=True)


def same(first: Any, second: Any) -> bool:
    """Whether two records are of one thing. A user's functions count by their values alone."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            name == "name" or (_agree if name == "fingerprint" else same)(value, second[name])
            for name, value in first.items()
        )
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    return first == second or first != first and second != second


def recorded(part: Any, kappa: float = 0.0) -> Any:
    """A model, or a part of one whose margin is `kappa`, as dictionaries, lists and numbers."""
    if eqx.is_array(part):
        return part.tolist()
    if isinstance(part, int | float):
        return part
    if isinstance(part, Named):
        return part.word
    if isinstance(part, dict):
        return {str(key): recorded(value) for key, value in part.items()}
    if own := _fingerprint(part, kappa):
        leaves = jax.tree.leaves(eqx.filter(part, eqx.is_inexact_array))
        return {
            "type": own[0],
            "name": _name(part),
            "parameters": [leaf.tolist() for leaf in leaves],
            "fingerprint": own[1],
        }
    if type(part) not in _PARTS:
        raise ValueError(f"A {type(part).__name__} of your own cannot be saved.")
    kappa = float(part.kappa) if hasattr(part, "kappa") else kappa
    given = {a.name: getattr(part, a.name) for a in dataclasses.fields(part) if a.name[0] != "_"}
    names = (name for name, value in given.items() if value is not None and value is not False)
    return {"type": type(part).__name__} | {n: recorded(getattr(part, n), kappa) for n in names}


def _supplied(record: dict[str, Any], like: Any, kappa: float) -> Any:
    word = _OWN[record["type"]]
    if record["type"] == "Snapshot" and callable(like) and not isinstance(like, Named):
        like = as_pytree("activation", like, ())
    if record["type"] not in [kind.__name__ for kind in type(like).__mro__]:
        raise Mismatch(
            f"This model has a {word} of your own, {record['name']}, and functions are not "
            f"stored: pass like=model, a model with that {word}."
        )
    numbers, rest = eqx.partition(like, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(numbers)
    saved = [jnp.asarray(leaf, float) for leaf in record["parameters"]]
    if [leaf.shape for leaf in leaves] == [leaf.shape for leaf in saved]:
        part = with_snapshots(eqx.combine(jax.tree.unflatten(structure, saved), rest))
        if (own := _fingerprint(part, kappa)) and _agree(own[1], record["fingerprint"]):
            return part
    raise Mismatch(f"The {word} of like= is not the one that was solved for, {record['name']}.")


def rebuilt(record: Any, like: AbstractModel | None, kappa: float = 0.0) -> Any:
    """The inverse of `recorded`. A user's functions come from `like`, but none of its numbers."""
    if not isinstance(record, dict):
        return record
    if "type" not in record:
        return {int(key): value for key, value in record.items()}
    if "fingerprint" in record:
        return _supplied(record, like, kappa)
    kappa = record.get("kappa", kappa)
    names = (name for name in record if name != "type")
    parts = {name: rebuilt(record[name], getattr(like, name, None), kappa) for name in names}
    # A term that is present with a coefficient of 0 stays so.
    parts = {
        name: np.asarray(a) if isinstance(a, float) and a == 0 and name != "rtol" else a
        for name, a in parts.items()
    }
    return _BY_NAME[record["type"]](**parts)
