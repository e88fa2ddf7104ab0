"""Pictures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from rsbjax.plot.simulation import (
    simulated_capacities,
    simulated_margins,
    simulated_overlaps,
    simulated_stabilities,
)
from rsbjax.plot.solution import convergence, fields, opf, replicons, stabilities, summary
from rsbjax.plot.sweeps import observable, phase_diagram

__all__ = [
    "convergence",
    "fields",
    "observable",
    "opf",
    "phase_diagram",
    "replicons",
    "simulated_capacities",
    "simulated_margins",
    "simulated_overlaps",
    "simulated_stabilities",
    "stabilities",
    "summary",
]
