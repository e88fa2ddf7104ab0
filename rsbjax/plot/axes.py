"""The axes that a picture is drawn on."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def labelled(ax: "Axes | None", x: str, y: str) -> "Axes":
    """`ax`, or the axes of a new figure, with these labels."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5, 3.6), layout="constrained")[1]
    ax.set(xlabel=x, ylabel=y)
    return ax
