"""The numbers that a model derives from its solution, with their errors."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsbjax._core.checks import one_number, written_in_jax
from rsbjax._core.control import stop_gradient
from rsbjax.order.scalars import SELF_OVERLAP
from rsbjax.replica.abstract import NUMBERS, AbstractModel, Observables, check_names

MAX_OUTPUTS = 32


def _outputs(model: AbstractModel, state: Observables) -> dict[str, Array]:
    with written_in_jax("outputs"):
        given = model.outputs(state)
    if not isinstance(given, Mapping) or len(given) > MAX_OUTPUTS:
        raise ValueError(f"outputs must return up to {MAX_OUTPUTS} numbers by name, not {given!r}.")
    check_names([*model.names, *given])
    return {name: one_number(f"The output {name}", lambda a: a, a) for name, a in given.items()}


def _with_self_overlap(model: AbstractModel, numbers: Observables) -> Observables:
    own = {SELF_OVERLAP: numbers.self_overlap} if model.frees_norm else {}
    return numbers._replace(scalars=numbers.scalars | own)


def has_own_outputs(model: AbstractModel) -> bool:
    """Whether a user's code computes some, which no compiled program may hold."""
    return type(model).outputs.__module__.partition(".")[0] != __name__.partition(".")[0]


def own_names(model: AbstractModel) -> list[str]:
    """Those of the model's scalars and outputs."""
    one = np.ones(())
    blank = Observables(*[one] * len(NUMBERS), dict.fromkeys(model.names, one))  # type: ignore[arg-type, call-arg]
    outputs = jax.eval_shape(lambda a: _outputs(model, _with_self_overlap(model, a)), blank)
    return sorted([*model.names, *outputs])


def completed(
    model: AbstractModel, values: Observables, errors: Observables
) -> tuple[Observables, Observables]:
    """With the outputs, and a free self-overlap, among their `scalars`.

    An output's error is the sum of its changes as each number moves by its own error.
    """
    named = _with_self_overlap(model, values)
    outputs, spreads = _outputs(model, named), {}
    if outputs:
        fixed, centre, shifts = stop_gradient((model, values.vector(), jnp.diag(errors.vector())))

        def changes(shift: Array) -> dict[str, Array]:
            moved = _outputs(fixed, _with_self_overlap(fixed, values.filled(centre + shift)))
            return jax.tree.map(lambda a, b: jnp.abs(a - b), moved, stop_gradient(outputs))

        up, down = jax.vmap(changes)(shifts), jax.vmap(changes)(-shifts)
        spreads = {name: jnp.fmax(up[name], down[name]).sum() for name in outputs}
    errors = _with_self_overlap(model, errors)
    return (
        named._replace(scalars=named.scalars | outputs),
        errors._replace(scalars=errors.scalars | spreads),
    )
