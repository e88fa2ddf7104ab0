"""Pictures of x(q), q(x) and P(q), with their errors as bands."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rsbjax.observables.order_parameter import OrderParameter
from rsbjax.observables.overlaps import Overlaps
from rsbjax.plot.axes import labelled
from rsbjax.solver.fit import Fit
from rsbjax.solver.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Drawable = Solution | Fit | OrderParameter

_ACROSS = np.sin(np.linspace(0, np.pi / 2, 200)) ** 2


def _order(source: Drawable) -> OrderParameter:
    if not isinstance(source, Drawable):
        raise ValueError(f"This plot takes a Solution or a Fit, not {type(source).__name__}.")
    if isinstance(source, Solution):
        source._check_solved()
    return source if isinstance(source, OrderParameter) else source.opf


def _across(order: OrderParameter) -> np.ndarray:
    """Points across each piece, in rows."""
    lower, upper = np.asarray(order.pieces).T[..., None]
    return np.clip(lower + (upper - lower) * _ACROSS, lower, upper)


def support(order: OrderParameter) -> tuple[np.ndarray, np.ndarray]:
    """The overlaps at which x(q) jumps, and points inside its pieces."""
    return np.asarray(Overlaps(order).scaled.atoms.positions), _across(order)[:, 1:-1].ravel()


def _banded(ax: "Axes", x: Any, y: Any, error: Any, style: dict[str, Any]) -> Any:
    """Draw a curve with its error, and return its colour."""
    (line,), y = ax.plot(x, y, **style), np.asarray(y)
    with np.errstate(invalid="ignore"):
        ax.fill_between(x, y - error, y + error, color=line.get_color(), alpha=0.25, linewidth=0)
    return line.get_color()


def _limit(ax: "Axes", top: float) -> float:
    """Cut off a curve that diverges, but none that was drawn before."""
    top = max(top, ax.get_ylim()[1]) if ax.lines else top
    ax.set_ylim(-0.04 * top, top)
    return top


def _tall(order: OrderParameter) -> float:
    """A height of beta x at T = 0 that shows all but its divergence."""
    q = order.q_ea - 0.05 * (order.q_ea - order.q_min) - 1e-12
    return max(2 * float(order.beta_x(q)), 1.0)


def opf(source: Drawable, *, ax: "Axes | None" = None, **style: Any) -> "Axes":
    """Draw x(q); at T = 0 beyond capacity, beta x(q), cut off where it diverges.

    Args:
        source: What `solve` or `fit` returned, or an `opf`.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `plot`, such as `label`.
    """
    order = _order(source)
    cold, norm = bool(order._steps.zero_temperature), float(order._steps.norm)
    ax = labelled(ax, "$q$", r"$\beta x(q)$" if cold else "$x(q)$")
    jumps, inside = support(order)
    q = np.concatenate([[0, norm], jumps - 1e-12, jumps + 1e-12, inside])
    q = np.unique(np.clip(q, 0, norm))
    height, error = (np.asarray(a.beta_x(q) if cold else a.x(q)) for a in (order, order.error))
    top = 1e3 * _limit(ax, _tall(order)) if cold else 1.0
    _banded(ax, q, np.minimum(height, top), np.minimum(error, top), style)
    return ax


def q_of_x(source: Drawable, *, ax: "Axes | None" = None, **style: Any) -> "Axes":
    """Draw Parisi's q(x); at T = 0 beyond capacity, against beta x.

    Args:
        source: What `solve` or `fit` returned, or an `opf`.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `plot`, such as `label`.
    """
    order = _order(source)
    cold = bool(order._steps.zero_temperature)
    ax = labelled(ax, r"$\beta x$" if cold else "$x$", "$q$")
    jumps, inside = support(order)
    q, end = (
        np.concatenate([jumps - 1e-12, jumps + 1e-12, inside]),
        2 * _tall(order) if cold else 1.0,
    )
    corners = np.asarray(order.beta_x(q) if cold else order.x(q))
    x = np.append(np.linspace(0, end, 400), np.outer([1 - 1e-9, 1 + 1e-9], corners))
    x = np.unique(np.clip(x, 0, end))
    overlap, error = (a.q_of_beta_x(x) if cold else a.q(x) for a in (order, order.error))
    _banded(ax, x, overlap, error, style)
    return ax


def overlaps(source: Drawable, *, ax: "Axes | None" = None, **style: Any) -> "Axes":
    """Draw P(q), with each atom as a stem as high as its weight; at T = 0 beyond capacity, P / T.

    Args:
        source: What `solve` or `fit` returned, or an `opf`.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `plot`, such as `label`.
    """
    order = _order(source)
    cold = bool(order._steps.zero_temperature)
    P = Overlaps(order).scaled if cold else Overlaps(order)
    ax = labelled(ax, "$q$", "$P(q) / T$" if cold else "$P(q)$")
    rows, (positions, weights) = _across(order), np.asarray(P.atoms)
    density, error = np.asarray(P.density(rows)), np.asarray(P.error.density(rows))
    # A peak at q_ea that is narrower than a line must not flatten the rest.
    broad = np.concatenate(
        [density[:, _ACROSS < 0.9].ravel(), weights[np.isfinite(weights)], [0.1]]
    )
    steep = np.append(density, weights).max() > 3 * broad.max()
    top = _limit(ax, 3 * broad.max()) if steep else np.inf
    q, density, error = (
        np.pad(a, ((0, 0), (0, 1)), constant_values=np.nan).ravel() for a in (rows, density, error)
    )
    colour = _banded(ax, q, np.minimum(density, 1e3 * top), np.minimum(error, 1e3 * top), style)
    for position, weight in zip(positions, np.minimum(weights, top), strict=True):
        ax.plot([position] * 2, [0, weight], color=colour, linewidth=2.5, marker="^", markevery=[1])
    ax.update_datalim([(0, 0), (float(order._steps.norm), 0)])
    return ax
