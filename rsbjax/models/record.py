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
            f"This solution has a potential of your own, {record['name']}, and functions are not "
            "stored: pass like=model, a model with that Potential."
        )
    numbers, rest = eqx.partition(like, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(numbers)
    saved = [jnp.asarray(leaf, float) for leaf in record["parameters"]]
    if [leaf.shape for leaf in leaves] == [leaf.shape for leaf in saved]:
        potential = eqx.combine(jax.tree.unflatten(structure, saved), rest)
        found, expected = _fingerprint(potential, kappa), record["fingerprint"]
        if len(found) == len(expected) and np.allclose(found, expected, rtol=1e-10, atol=1e-12):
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
