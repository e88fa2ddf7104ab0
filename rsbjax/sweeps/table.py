"""A sweep's results: as one matrix with a row for each point, and as an `xarray.Dataset`."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from rsbjax.order.scalars import SELF_OVERLAP
from rsbjax.order.steps import Steps
from rsbjax.replica import abstract
from rsbjax.replica.abstract import Observables
from rsbjax.solver.codes import Continuous, Outcome, Phase, Result
from rsbjax.solver.sampled import MESHES

if TYPE_CHECKING:
    import xarray


def with_errors(names: Sequence[str]) -> list[str]:
    """These names, and then those of their errors."""
    return [*names, *(f"{name}_error" for name in names)]


NUMBERS = (*with_errors(abstract.NUMBERS), "at_replicon")

SINCE_FORMAT_3 = with_errors(["break_point"])
PHASE, STABLE, RESULT = len(NUMBERS) + np.arange(3)
"""The columns after the numbers. The result of a point that is still to be solved is NaN.

Then come the model's own numbers `with_errors`, and last the OPF, which is wider than all of those.
"""

_OVERLAPS = MESHES[-1] + 1
OPF = (
    ("opf_q", "overlap", _OVERLAPS),
    ("opf_x", "step", _OVERLAPS - 1),
    ("opf_beta_x", "step", _OVERLAPS - 1),
)
"""The variables of the OPF, their dimension, and its greatest length."""

_OPF_WIDTH = sum(length for *_, length in OPF)
_PENDING = "pending"


class Rows(NamedTuple):
    """What the solver found, for one point or along a first axis."""

    numbers: Any
    phase: Any
    stable: Any
    result: Any
    steps: Steps
    own: Any
    """The model's scalars and outputs, and then their errors."""

    @staticmethod
    def of(
        values: Observables, errors: Observables, replicon: Any, codes: tuple, steps: Steps
    ) -> "Rows":
        """For one point. The `codes` are its phase, whether it is stable, and its result."""
        both, names = (
            (values.named(), errors.named()),
            sorted(values.scalars.keys() - {SELF_OVERLAP}),
        )
        usual, own = (
            [a[name] for a in both for name in some] for some in (abstract.NUMBERS, names)
        )
        return Rows(
            jnp.array([*usual, replicon]), codes[0], codes[1], codes[2], steps, jnp.array(own)
        )


def own_columns(settings: dict) -> list[str]:
    """The names of the model's own numbers and errors, in a sweep with these settings."""
    return with_errors(settings.get("scalars", []))


def empty(size: int, opf: bool, own: int = 0) -> np.ndarray:
    """A matrix in which every point is still to be solved."""
    matrix = np.full((size, RESULT + 1 + own + opf * _OPF_WIDTH), np.nan)
    matrix[:, PHASE], matrix[:, STABLE] = Continuous.NONE, False
    return matrix


def _opf_columns(matrix: np.ndarray) -> list[np.ndarray]:
    """Views of them, for each variable; none if the matrix has no OPF."""
    ends = matrix.shape[1] - _OPF_WIDTH + np.cumsum([0] + [length for *_, length in OPF[:-1]])
    return np.split(matrix, ends, axis=1)[1:] if ends[0] > RESULT else []


def filled(rows: Rows, opf: bool) -> np.ndarray:
    """A batch of rows as a matrix, with only the result for a point that failed."""
    own, steps = rows.own, rows.steps
    matrix = empty(len(own), opf, own.shape[1])
    matrix[:, RESULT + 1 :][:, : own.shape[1]] = own
    matrix[:, :RESULT] = np.column_stack([rows.numbers, rows.phase, rows.stable])
    if opf:
        if (steps.count[rows.result == Outcome.CONVERGED] > _OVERLAPS).any():
            raise ValueError(f"A sweep keeps up to {_OVERLAPS} overlaps of an OPF: use opf=False.")
        # The engine counts from the top overlap down.
        index = steps.count[:, None] - 1 - np.arange(_OVERLAPS)
        u, m = (
            np.where(i >= 0, np.take_along_axis(np.asarray(a), np.maximum(i, 0), 1), np.nan)
            for a, i in ((steps.u, index), (steps.m, index[:, 1:]))
        )
        q, x, beta_x = _opf_columns(matrix)
        q[:], x[:] = steps.norm[:, None] * (1 - u), m * steps.T[:, None]
        beta_x[:] = m + np.where(steps.satisfiable, np.inf, 0.0)[:, None]
    matrix[rows.result != Outcome.CONVERGED] = empty(1, opf, own.shape[1])
    matrix[:, RESULT] = rows.result
    return matrix


def _words(codes: np.ndarray, word: Any) -> np.ndarray:
    distinct, inverse = np.unique(codes, return_inverse=True)
    return np.array([_PENDING if np.isnan(c) else word(int(c)) for c in distinct])[inverse]


def _codes(words: np.ndarray, parse: Any) -> np.ndarray:
    distinct, inverse = np.unique(words.astype(str), return_inverse=True)
    return np.array([np.nan if w == _PENDING else parse(str(w)) for w in distinct])[inverse]


def to_dataset(matrix: np.ndarray, axes: dict[str, np.ndarray], attrs: dict) -> "xarray.Dataset":
    """The matrix on its grid."""
    import xarray

    own = own_columns(json.loads(attrs["settings"]))
    columns = {
        **dict(zip(NUMBERS, matrix.T, strict=False)),
        **dict(zip(own, matrix.T[RESULT + 1 :], strict=False)),
        "phase": _words(matrix[:, PHASE], Phase.word),
        "stable": matrix[:, STABLE] == 1,
        "converged": matrix[:, RESULT] == Outcome.CONVERGED,
        "result": _words(matrix[:, RESULT], Result.word),
    }
    names, shape = tuple(axes), tuple(axis.size for axis in axes.values())
    variables = {name: (names, column.reshape(shape)) for name, column in columns.items()}
    for (name, dimension, _), block in zip(OPF, _opf_columns(matrix), strict=False):
        used = max((~np.isnan(block)).any(0).sum(), 1)
        variables[name] = (*names, dimension), block[:, :used].reshape(*shape, used)
    return xarray.Dataset(variables, axes, attrs)


def from_dataset(dataset: "xarray.Dataset", attrs: Mapping[str, Any]) -> np.ndarray:
    """The inverse of `to_dataset`, for a sweep with `attrs`. Numbers added since are NaN."""
    own = own_columns(json.loads(attrs["settings"]))
    saved = NUMBERS + tuple(own_columns(json.loads(dataset.attrs["settings"])))
    matrix = empty(dataset["result"].size, "opf_q" in dataset, len(own))
    for column, name in [*enumerate(NUMBERS), *enumerate(own, int(RESULT) + 1)]:
        if name in dataset or name in saved and name not in SINCE_FORMAT_3:
            matrix[:, column] = dataset[name].values.ravel()
    matrix[:, PHASE] = _codes(dataset["phase"].values.ravel(), Phase.parse)
    matrix[:, STABLE] = dataset["stable"].values.ravel()
    matrix[:, RESULT] = _codes(dataset["result"].values.ravel(), Result.parse)
    for (name, *_), block in zip(OPF, _opf_columns(matrix), strict=False):
        block[:, : dataset[name].shape[-1]] = dataset[name].values.reshape(len(matrix), -1)
    return matrix
