"""Simulations against the theory. Further keywords, such as `label`, style the simulation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rsbjax.analysis.capacities.capacity import capacity, margin
from rsbjax.analysis.capacities.convex import largest_load
from rsbjax.plot.axes import labelled
from rsbjax.plot.solution import stabilities
from rsbjax.simulate import Capacities, Errors, Margins
from rsbjax.solver.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 40


def _listed(results: Any, kind: type) -> list:
    listed = list(results) if isinstance(results, Sequence) else [results]
    if not listed or not all(isinstance(result, kind) for result in listed):
        raise ValueError(f"This plot takes a simulation's {kind.__name__}, or a list of them.")
    return listed


def _legend(ax: "Axes") -> "Axes":
    for text in ax.legend().get_texts():
        text.set_parse_math(False)
    return ax


def _compare(ax: "Axes", results: list, parameter: str, curve: Any, style: dict) -> "Axes":
    """Points for the results, and `curve(spectrum, x)` for each ensemble of the plain ones."""
    x = np.array([getattr(result, parameter) for result in results])
    y, errors = np.array([(result.mean, result.standard_error) for result in results]).T
    style = {"fmt": "o", "capsize": 2, "label": "simulation", **style}
    points = ax.errorbar(x, y, errors, **style)
    colour = points.lines[0].get_color()
    ensembles = dict.fromkeys(result.ensemble for result in results if result._task.plain)
    for i, ensemble in enumerate(ensembles):
        label = None if i else "theory"
        ax.plot(*curve(ensemble.spectrum, x), color=colour, linewidth=1, label=label)
    return _legend(ax)


def simulated_margins(
    results: Margins | Sequence[Margins], *, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """Draw simulated margins against the load, with the theory's curve.

    A point says so if only some of its samples were separable. The curve is left out for a
    teacher, unbalanced labels or a bias.

    Args:
        results: One or more results of `simulate.margin`.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `errorbar`.
    """

    def curve(spectrum: Any, loads: np.ndarray) -> tuple[np.ndarray, list[float]]:
        end = float(largest_load(spectrum))
        alpha = np.geomspace(0.7 * min(loads.min(), end / 2), (1 - 1e-9) * end, _POINTS)
        return alpha, [float(margin(load, spectrum=spectrum)) for load in alpha.tolist()]

    listed = _listed(results, Margins)
    ax = _compare(labelled(ax, r"$\alpha$", r"$\kappa$"), listed, "alpha", curve, style)
    for result in listed:
        if result.separable < 1:
            place = (result.alpha, np.nan_to_num(result.mean))
            note = f"{result.separable:.0%} separable"
            ax.update_datalim([place])
            ax.annotate(note, place, (0, 8), textcoords="offset points", ha="center", size="small")
    ax.autoscale_view()
    return ax


def simulated_capacities(
    results: Capacities | Sequence[Capacities], *, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """Draw simulated capacities against the margin, with the theory's curve.

    The curve is left out for a teacher, unbalanced labels or a bias.

    Args:
        results: One or more results of `simulate.capacity`.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `errorbar`.
    """

    def curve(spectrum: Any, margins: np.ndarray) -> tuple[np.ndarray, list[float]]:
        top = 1.3 * margins.max() or float(spectrum.eigenvalues @ spectrum.fractions) ** 0.5
        kappa = np.linspace(0, top, _POINTS)
        return kappa, [float(capacity(k, spectrum=spectrum).alpha) for k in kappa.tolist()]

    listed = _listed(results, Capacities)
    return _compare(labelled(ax, r"$\kappa$", r"$\alpha_c$"), listed, "kappa", curve, style)


def simulated_stabilities(
    result: Errors, solution: Solution | None = None, *, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """Draw a histogram of every sample's stabilities, over the theory's density if it is given.

    The theory's atom at kappa falls in the first bin above it, which is cut off if it is high.

    Args:
        result: What `simulate.wendemuth` returned.
        solution: That of the perceptron with the same load and margin.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `stairs`.
    """
    if not isinstance(result, Errors):
        raise ValueError(f"This plot takes the result of wendemuth, not {type(result).__name__}.")
    ax = labelled(ax, r"$\Delta$", r"$\rho(\Delta)$")
    if solution is not None:
        stabilities(solution, ax=ax, label="theory", color="black")
    above = result.stabilities.ravel() - result.kappa
    width = max(0.1, np.ptp(above) / 200)
    edges = width * np.arange(np.floor(above.min() / width), np.floor(above.max() / width) + 2)
    density = np.histogram(above, edges)[0] / (width * above.size)
    style.setdefault("label", "simulation")
    ax.stairs(density, result.kappa + edges, **style)
    top = max(1.05, 1.3 * density[edges[:-1] != 0].max(initial=0))
    if density.max() > top:
        ax.set_ylim(-0.04 * top, top)
    return _legend(ax)
