"""JSON and pictures, as the commands write them."""

import io
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rsbjax._files import write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def print_json(value: Any) -> None:
    """As strict JSON: an infinity becomes a string, and NaN becomes null."""
    print(json.dumps(_strict(value), allow_nan=False, indent=2), flush=True)


def save_picture(draw: Callable[["Figure"], Any], path: Path) -> None:
    """Draw on a figure that needs no display."""
    from matplotlib.figure import Figure

    figure, picture = Figure(figsize=(5.6, 4.4), layout="constrained"), io.BytesIO()
    draw(figure)
    figure.savefig(picture, format=path.suffix[1:], dpi=150)
    write(path, picture.getvalue())
