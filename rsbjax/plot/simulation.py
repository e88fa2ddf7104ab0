"""Simulations against the theory. Further keywords, such as `label`, style the simulation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rsbjax.analysis.capacities.capacity import capacity, margin
from rsbjax.analysis.capacities.convex import largest_load
from rsbjax.plot.axes import labelled
from rsbjax.plot.solution import _checked, stabilities
from rsbjax.simulate import Capacities, Errors, Margins, Samples, Tempering
from rsbjax.simulate.sampling import number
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


def _position(result: Tempering, T: float) -> int:
    index = int(abs(result.T - T).argmin())
    if not np.isclose(result.T[index], T, rtol=1e-4, atol=0):
        known = ", ".join(f"{value:.5g}" for value in result.T)
        raise ValueError(f"The run has no T = {T:.5g}: its temperatures are {known}.")
    return index


def simulated_overlaps(
    result: Tempering,
    solution: Solution | None = None,
    *,
    T: float | None = None,
    cumulative: bool = False,
    ax: "Axes | None" = None,
    **style: Any,
) -> "Axes":
    """Draw P(q) at one temperature with its standard error, over the theory's if it is given.

    The theory is binned as the simulation is, and its atoms are cut off if they are high. With no
    field it is shared equally between q and -q. The legend says if the run is not equilibrated.

    Args:
        result: What `simulate.temper_sk` or `simulate.temper_hopfield` returned.
        solution: That of the same model, at one of the run's temperatures.
        T: The temperature to draw; by default that of `solution`, or else the lowest.
        cumulative: Whether to draw the integral of P(q), in which the atoms are steps.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `stairs`.
    """
    if not isinstance(result, Tempering):
        raise ValueError(f"This plot takes a simulation's Tempering, not {type(result).__name__}.")
    index = 0 if T is None else _position(result, number("T", T))
    if solution is not None:
        solved = _position(result, float(_checked(solution).opf._steps.T))
        if T is not None and solved != index:
            raise ValueError(f"The solution is at T = {result.T[solved]:.5g}, so leave T out.")
        index = solved
    width = result.q[1] - result.q[0]
    edges = np.append(result.q - width / 2, 1 + width / 2)

    def heights(weights: np.ndarray) -> np.ndarray:
        return weights.cumsum(-1) if cumulative else weights / width

    ax = labelled(ax, "$q$", r"$\int^q P$" if cumulative else "$P(q)$")
    shown = Samples(heights(result.overlaps.values[:, index]))
    if solution is not None:
        weights = np.diff(solution.opf.x(edges))
        theory = heights(weights if result.h else (weights + weights[::-1]) / 2)
        ax.stairs(theory, edges, baseline=None, color="black", label="theory")
        if theory.max() > (top := 2 * shown.mean.max()):
            ax.set_ylim(-0.04 * top, top)
    style = {
        "baseline": None,
        "label": f"N = {result.q.size - 1}, T = {result.T[index]:.3g}",
        **style,
    }
    if not result.equilibrated[index]:
        style["label"] = f"{style['label']} (not equilibrated)"
    colour = ax.stairs(shown.mean, edges, **style).get_edgecolor()
    error = np.nan_to_num(shown.standard_error)
    band = {"baseline": shown.mean - error, "fill": True, "color": colour, "alpha": 0.25}
    ax.stairs(shown.mean + error, edges, **band)
    return _legend(ax)
