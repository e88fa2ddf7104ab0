"""Solutions as netCDF files. The format is described in docs/files.md."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from rsbjax._core.files import Place, check_replaceable, check_suffix
from rsbjax.io.netcdf import read_dataset, write_dataset
from rsbjax.io.record import Mismatch, rebuilt, recorded
from rsbjax.observables.order_parameter import order_parameter
from rsbjax.observables.rates import Rates
from rsbjax.observables.remapping import remapped
from rsbjax.order.pieces import Pieces, PiecesError
from rsbjax.order.scalars import SELF_OVERLAP
from rsbjax.order.state import State
from rsbjax.order.steps import Steps
from rsbjax.pde.fields import Fields
from rsbjax.replica.abstract import NUMBERS, AbstractModel, Observables
from rsbjax.solver.codes import Phase, Result
from rsbjax.solver.estimate import Convergence
from rsbjax.solver.settings import Settings

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 3

# Those that promise no other format.
_SUFFIXES = ".nc", ".nc4", ".h5", ".hdf5", ""
_TABLES = "y", "weights", "f", "m", "chi"

_OF_ENDS = "count", "eta", "norm"
_PIECES = {"fills": "piece", "scale": "piece", "series": ("piece", "term"), "exponent": ()}
_ALONG = "piece", "place"
_ERRORS = {"u": "node", "m": "step", "eta": (), "height": _ALONG, "slope": _ALONG}

Parts = tuple[dict[str, Any], dict[str, Any]]
"""The fields of a `Solution` by name, and the tables of its `Fields`, if it has them."""


def _variables(solution: dict[str, Any], fields: Fields | None) -> dict[str, Any]:
    opf, past, errors = solution["opf"], solution["convergence"], solution["error"].named()
    (steps, parts, pieces, error, solved), values = (
        solution["_state"],
        solution | solution["scalars"],
    )
    variables = {
        **{name: ((), values[name]) for name in errors},
        **{f"{name}_error": ((), error) for name, error in errors.items()},
        "stable": ((), np.int8(solution["stable"])),
        "opf_u": ("node", steps.u),
        "opf_m": ("step", steps.m),
        "opf_count": ((), steps.count),
        "opf_eta": ((), steps.eta),
        "opf_T": ((), steps.T),
        "opf_satisfiable": ((), np.int8(steps.satisfiable)),
        "opf_norm": ((), steps.norm),
        "opf_parts": ("step", parts),
        "pieces_solved": ((), np.int8(solved)),
        "pieces_u": ("node", pieces.ends.u),
        "pieces_m": ("step", pieces.ends.m),
        **{f"pieces_{name}": ((), getattr(pieces.ends, name)) for name in _OF_ENDS},
        **{f"pieces_scalar_{i}": ((), scalar) for i, scalar in enumerate(pieces.ends.scalars)},
        **{f"pieces_{name}": (axes, getattr(pieces, name)) for name, axes in _PIECES.items()},
        **{f"pieces_{name}_error": (axes, getattr(error, name)) for name, axes in _ERRORS.items()},
        "opf_overlaps": ((), opf._overlaps),
        "convergence_steps": ("rung", past.steps),
        "convergence_objective": ("rung", past.objective),
        **{f"convergence_{name}": ("rung", row) for name, row in past.values.named().items()},
        **{f"opf_scalar_{i}": ((), scalar) for i, scalar in enumerate(steps.scalars)},
    }
    if fields is not None:
        variables |= {"fields_value": ((), fields.value), "fields_q": ("overlap", fields.q)}
        variables |= {f"fields_{n}": (("overlap", "point"), getattr(fields, n)) for n in _TABLES}
    return {name: (dimensions, np.asarray(data)) for name, (dimensions, data) in variables.items()}


def _dataset(path: Place) -> "xarray.Dataset":
    return read_dataset(path, "solution", FORMAT_VERSION)


def check_destination(path: Place) -> None:
    """Raise unless a solution may be written there: only an earlier one is replaced."""
    check_suffix(path, _SUFFIXES, "a solution is a netCDF file, so its name must end in .nc")
    check_replaceable(path, _dataset)


def save(solution: dict[str, Any], fields: Fields | None, path: Place) -> None:
    """Write a converged solution, given by the names of its parts."""
    import xarray

    check_destination(path)
    attributes = {
        "phase": str(solution["phase"]),
        "model": json.dumps(recorded(solution["model"])),
        "settings": json.dumps(solution["settings"]._asdict()),
        "scalars": json.dumps(sorted(solution["scalars"])),
    }
    dataset = xarray.Dataset(_variables(solution, fields), attrs=attributes)
    write_dataset(path, dataset, "solution", FORMAT_VERSION)


def _state(data: dict[str, Any], steps: Steps) -> State:
    def own(pattern: str, names: Iterable[str]) -> dict[str, Any]:
        return {name: data[pattern.format(name)] for name in names}

    scalars = jnp.array(list(own("pieces_scalar_{}", map(str, range(steps.scalars.size))).values()))
    ends = steps._replace(**own("pieces_{}", ("u", "m", *_OF_ENDS)), scalars=scalars)
    pieces, error = Pieces(ends, **own("pieces_{}", _PIECES)), own("pieces_{}_error", _ERRORS)
    return State(steps, data["opf_parts"], pieces, PiecesError(**error), data["pieces_solved"] != 0)


def _upgraded(data: dict[str, Any], steps: Steps) -> State:
    """Formats 1 and 2 have only the steps, so the pieces and the break point are interpolated."""
    (first, last), index = data["opf_continuous"], np.arange(steps.m.size)
    parts = 1 * ((last > first) & (index >= first) & (index <= last))
    names, ends = ("q_ea", "q_min"), jnp.stack([0, steps.count - 1])
    extent = 1 - jnp.stack([data[name] for name in names]) / steps.norm
    doubts = jnp.stack([data[f"{name}_error"] for name in names]) / steps.norm
    # The overlaps and the heights in between are no better known than the outermost overlaps.
    share = (doubts / jnp.where(extent > 0, extent, jnp.inf)).max() * (last == first)
    u, eta = (share * steps.u).at[ends].max(doubts), data["eta_error"] / steps.norm
    error = steps._replace(u=u, m=10 * share * steps.m, eta=eta)
    state = State.of(steps, parts, extent, error)
    top = jnp.where(parts[0] > 0, 4 * state.error.height[0, 0], error.m[0])
    data["break_point"] = steps.T * state.pieces.sides()[1][0]
    data["break_point_error"] = jnp.minimum(steps.T * top, 1.0)
    data["convergence_break_point"] = jnp.nan * data["convergence_steps"]
    return state


def _parts(dataset: "xarray.Dataset", like: AbstractModel | None) -> Parts:
    dataset = dataset.transpose(..., "point", "term", "place", missing_dims="ignore")
    data = {str(name): jnp.asarray(array.values) for name, array in dataset.data_vars.items()}

    model = rebuilt(json.loads(dataset.attrs["model"]), like)
    # Format 1 has no such list.
    listed = json.loads(dataset.attrs.get("scalars", json.dumps([SELF_OVERLAP] * model.frees_norm)))

    def numbers(pattern: str, own: Iterable[str] = listed) -> Observables:
        usual = {name: data[pattern.format(name)] for name in NUMBERS}
        return Observables(**usual, scalars={name: data[pattern.format(name)] for name in own})

    stored = {name: data[f"opf_{name}"] for name in ("u", "m", "count", "eta", "T")}
    scalars = jnp.array([data[f"opf_scalar_{i}"] for i in range(len(model.scalars))])
    steps = Steps(
        **stored,
        satisfiable=data["opf_satisfiable"] != 0,
        norm=data.get("opf_norm", data["self_overlap"]),
        scalars=scalars,
    )
    state = _state(data, steps) if "opf_parts" in data else _upgraded(data, steps)
    values, errors = numbers("{}"), numbers("{}_error")
    overlaps, past = (
        int(data["opf_overlaps"]),
        numbers("convergence_{}", [n for n in listed if f"convergence_{n}" in data]),
    )
    settings = Settings(**json.loads(dataset.attrs["settings"]))
    settings = settings._replace(branch=tuple(map(tuple, settings.branch)))  # type: ignore[arg-type]
    solution = {
        **values._asdict(),
        "error": errors,
        "opf": order_parameter(
            values, errors, remapped(model, state) if model.remaps else state, overlaps
        ),
        "phase": Phase(jax.device_put(np.int64(Phase.parse(dataset.attrs["phase"])))),
        "stable": data["stable"] != 0,
        "result": Result(jax.device_put(np.int64(Result.parse("converged")))),
        "convergence": Convergence(data["convergence_steps"], past, data["convergence_objective"]),
        "model": model,
        "settings": settings,
        "_state": state,
        "_rates": Rates.blank(model, state),
    }
    tables = ("value", "q", *_TABLES) if "fields_q" in data else ()
    return solution, {name: data[f"fields_{name}"] for name in tables}


def read(path: Place, like: AbstractModel | None) -> Parts:
    """What `save` wrote."""
    dataset = _dataset(path)
    try:
        return _parts(dataset, like)
    except Mismatch:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: a part is missing or invalid ({error}).") from error
