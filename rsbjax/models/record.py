"""A model as plain values, from which it can be rebuilt without running any stored code."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from rsbjax.models.abstract import AbstractModel
from rsbjax.models.high_temperature import HighTemperaturePerceptron
from rsbjax.models.perceptron import Perceptron
from rsbjax.models.potentials import Gap, Potential, Power, ReversedWedge, Window
from rsbjax.models.synapses import Spherical

_PARTS = Perceptron, HighTemperaturePerceptron, Power, Window, Gap, ReversedWedge, Spherical
_BY_NAME: dict[str, Any] = {part.__name__: part for part in _PARTS}

# Where a user's potential is evaluated to recognise it; at no round number, so on no jump.
_PROBES = np.sinh(np.linspace(-2.5, 2.5, 101) + 0.01234567)


class Mismatch(ValueError):
    """A record needs functions of a user's, and has not been given the right ones."""


def _fingerprint(potential: Potential, kappa: float) -> list[float]:
    margin = jnp.asarray(kappa)
    values = jax.vmap(lambda y: potential(y, margin))(_PROBES)
    return jnp.append(values, potential.points(margin)).tolist()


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


def recorded(part: Any, kappa: float | None = None) -> Any:
    """A model, or a part of one whose margin is `kappa`, as dictionaries, lists and numbers."""
    if eqx.is_array(part):
        return part.tolist()
    if isinstance(part, Potential):
        assert kappa is not None
        leaves = jax.tree.leaves(eqx.filter(part, eqx.is_inexact_array))
        return {
            "type": "Potential",
            "name": part.describe(),
            "parameters": [leaf.tolist() for leaf in leaves],
            "fingerprint": _fingerprint(part, kappa),
        }
    if type(part) not in _PARTS:
        raise ValueError(f"A {type(part).__name__} of your own cannot be saved.")
    kappa = float(part.kappa) if hasattr(part, "kappa") else kappa
    names = (field.name for field in dataclasses.fields(part))
    return {"type": type(part).__name__} | {n: recorded(getattr(part, n), kappa) for n in names}


def _supplied(record: dict[str, Any], like: Any, kappa: float) -> Potential:
    if not isinstance(like, Potential):
        raise Mismatch(
            f"This model has a potential of your own, {record['name']}, and functions are not "
            "stored: pass like=model, a model with that Potential."
        )
    numbers, rest = eqx.partition(like, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(numbers)
    saved = [jnp.asarray(leaf, float) for leaf in record["parameters"]]
    if [leaf.shape for leaf in leaves] == [leaf.shape for leaf in saved]:
        potential = eqx.combine(jax.tree.unflatten(structure, saved), rest)
        if _agree(_fingerprint(potential, kappa), record["fingerprint"]):
            return potential
    raise Mismatch(f"The potential of like= is not the one that was solved for, {record['name']}.")


def rebuilt(record: Any, like: AbstractModel | None, kappa: float = 0.0) -> Any:
    """The inverse of `recorded`. A user's functions come from `like`, but none of its numbers."""
    if not isinstance(record, dict):
        return record
    if record["type"] == "Potential":
        return _supplied(record, like, kappa)
    kappa = record.get("kappa", kappa)
    names = (name for name in record if name != "type")
    parts = {name: rebuilt(record[name], getattr(like, name, None), kappa) for name in names}
    return _BY_NAME[record["type"]](**parts)
