"""Pictures of a solution. Further keywords, such as `label`, go to Matplotlib's `plot`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rsbjax.pde.fields import Fields, spde
from rsbjax.plot.axes import labelled
from rsbjax.plot.order_parameter import opf, support
from rsbjax.replica.model import Model
from rsbjax.solver.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FIELDS = {"f": "$f$", "m": "$m$", "chi": r"$\chi$", "P": "$P$"}
_MOST_CURVES = 8


def _checked(solution: Solution) -> Solution:
    if not isinstance(solution, Solution):
        raise ValueError(f"This plot takes a Solution, not {type(solution).__name__}.")
    solution._check_solved()
    return solution


def stabilities(solution: Solution, *, ax: "Axes | None" = None, **style: Any) -> "Axes":
    """Draw rho(Delta), with gaps shaded, and each atom as a stem as high as its weight.

    For the high-temperature limit, whose rho is Gaussian, it is the correction rho_1. For a spin
    glass it is the distribution of local fields.

    Args:
        solution: What `solve` returned.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `plot`, such as `label`.
    """
    rho = _checked(solution).stabilities
    corrected = rho._rho.distribution.correction() is not None
    rho = rho.correction if corrected else rho
    names = r"$\Delta$", r"$\rho_1(\Delta)$" if corrected else r"$\rho(\Delta)$"
    glass = isinstance(solution.model, Model) and solution.model._declared().covariance
    ax = labelled(ax, *(("local field $y$", "$P(y)$") if glass else names))
    nodes, weights = np.ravel(rho._rho.rule.nodes), np.abs(np.ravel(rho._rho.rule.weights))
    span = np.quantile(nodes, [3e-4, 1 - 3e-4], weights=weights, method="inverted_cdf") + [
        -0.3,
        0.3,
    ]
    gaps = np.clip(rho.gaps, *span)
    sharp = np.append(gaps, rho._rho.distribution.breakpoints)
    near = np.append(-1, 1)[:, None] * np.geomspace(1e-9, 0.05, 24)
    y = np.unique(
        np.clip(np.append(np.linspace(span[0], span[1], 400), sharp[:, None] + near.ravel()), *span)
    )
    density = np.asarray(rho.density(y))
    (line,) = ax.plot(y, density, **style)
    colour, (positions, masses) = line.get_color(), rho.atoms
    for lower, upper in gaps:
        ax.axvspan(lower, upper, color=colour, alpha=0.1, linewidth=0)
    for position, mass in zip(positions.tolist(), masses.tolist(), strict=True):
        ax.plot([position] * 2, [0, mass], color=colour, linewidth=2.5, marker="^", markevery=[1])
        ax.annotate(
            f"weight {mass:.3g}",
            (position, mass),
            (-7, -12),
            textcoords="offset points",
            ha="right",
        )
    # A peak that is narrower than a line must not flatten the rest.
    broad = np.abs(y[:, None] - sharp).min(1) > 0.01
    top = 2 * max(density[broad].max(), *masses.tolist(), 0)
    if density.max() > top:
        ax.set_ylim(-0.04 * top, top)
    return ax


def fields(
    source: Solution | Fields, name: str = "m", *, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """Draw a field of the PPDE or the SPDE against y, at up to eight of the overlaps.

    Args:
        source: What `solve` or `ppde` returned.
        name: "f", "m", "chi" or "P".
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `plot`, such as `label`.
    """
    from matplotlib import colormaps

    if name not in _FIELDS:
        raise ValueError(f"name must be one of {list(_FIELDS)}, not {name!r}.")
    solved = source if isinstance(source, Fields) else _checked(source).fields
    ax = labelled(ax, "$y$", _FIELDS[name])
    table = np.asarray(spde(solved) if name == "P" else getattr(solved, name))
    q, rows = np.unique(solved.q, return_index=True)
    chosen = np.unique(np.linspace(0, q.size - 1, _MOST_CURVES).round().astype(int))
    kinks = np.append(solved._term.boundary.breakpoints, 0)
    y = np.linspace(kinks.min() - 3.5, kinks.max() + 3, 801) + 1e-4
    curves = np.asarray(solved.interpolate(table, y))
    for shade, index in zip(np.linspace(0, 0.85, chosen.size), chosen, strict=True):
        own = {"color": colormaps["viridis"](shade), "label": f"q = {q[index]:.5g}"}
        ax.plot(y, curves[rows[index]], **own | style)
    ax.legend(fontsize="small")
    return ax


def replicons(solution: Solution, *, ax: "Axes | None" = None, **style: Any) -> "Axes":
    """Draw the scaled replicons lambda(q, q, q) and lambda(q, q_ea, q_ea), where x(q) rises.

    Args:
        solution: What `solve` returned.
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `plot`, such as `label`.
    """
    ax = labelled(ax, "$q$", r"$D(q_2)\,D(q_3)\,\lambda(q, q_2, q_3)$")
    jumps, inside = support(_checked(solution).opf)
    q = np.append(jumps, inside[::7])
    ax.axhline(0, color="0.7", linewidth=0.8)
    for upper, label, marker in (
        (q, "$q_2 = q_3 = q$", "o"),
        (solution.q_ea, "$q_2 = q_3 = q_{EA}$", "x"),
    ):
        values = np.asarray(solution.replicon(q, upper, upper))
        (line,) = ax.plot(q[jumps.size :], values[jumps.size :], **style)
        ax.plot(jumps, values[: jumps.size], marker, color=line.get_color(), label=label)
    for position in jumps[np.isneginf(values[: jumps.size])]:
        ax.plot(position, 0.03, "kv", transform=ax.get_xaxis_transform(), label=r"$-\infty$")
        ax.update_datalim([(position, 0)])
    ax.legend(fontsize="small")
    return ax


def convergence(
    solution: Solution, name: str | None = None, *, ax: "Axes | None" = None, **style: Any
) -> "Axes":
    """Draw how far the solutions with k steps lie from a result, and that result's error.

    Distances are drawn no lower than a hundredth of the error.

    Args:
        solution: What `solve` returned.
        name: The result; by default "free_energy", or in the satisfiable phase "entropy".
        ax: The axes to draw on; by default those of a new figure.
        **style: For Matplotlib's `plot`, such as `label`.
    """
    past = _checked(solution).convergence
    name = name or ("entropy" if solution.opf._steps.satisfiable else "free_energy")
    if name not in (known := past.values.named()):
        raise ValueError(f"name must be one of {list(known)}, not {name!r}.")
    value, error = float(solution._numbers().named()[name]), float(solution.error.named()[name])
    if error == 0:
        raise ValueError(f"{name} is exactly {value:g} here, so nothing converges.")
    ax = labelled(ax, "steps $k$", f"distance from the final {name.replace('_', ' ')}")
    k, distance = np.asarray(past.steps), np.abs(np.asarray(known[name]) - value)
    style.setdefault("marker", "o")
    (line,) = ax.plot(k + 0.5, np.maximum(distance, error / 100), **style)
    ax.axhline(error, color=line.get_color(), linestyle=":", label="reported error")
    ax.set(xscale="log", yscale="log")
    k = k[np.isfinite(k)]
    ax.set_xticks(k + 0.5, [f"{count:g}" for count in k])
    ax.set_xticks([], minor=True)
    ax.legend(fontsize="small")
    return ax


def summary(solution: Solution, *, figure: "Figure | None" = None) -> "Figure":
    """Draw the order parameter, the stabilities, the replicons and the convergence together.

    Args:
        solution: What `solve` returned.
        figure: An empty figure to draw on; by default a new one.
    """
    _checked(solution)
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set(size_inches=(9, 6.6), layout_engine="constrained")
    plots: list[Any] = (
        [opf, stabilities, replicons, convergence] if solution._has_state() else [opf]
    )
    for ax, draw in zip(
        figure.subplots(2, 2).flat if plots[1:] else [figure.subplots()], plots, strict=True
    ):
        draw(solution, ax=ax)
    model, potential = solution.model.describe().splitlines()[:2]
    figure.suptitle(f"{model}\n{potential}; phase {solution.phase}", parse_math=False, usetex=False)
    return figure
