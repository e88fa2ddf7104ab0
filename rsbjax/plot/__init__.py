"""Pictures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from rsbjax.plot.order_parameter import opf, overlaps, q_of_x
from rsbjax.plot.simulation import (
    simulated_capacities,
    simulated_margins,
    simulated_overlaps,
    simulated_stabilities,
)
from rsbjax.plot.solution import convergence, fields, replicons, stabilities, summary
from rsbjax.plot.sweeps import observable, phase_diagram

__all__ = [
    "convergence",
    "fields",
    "observable",
    "opf",
    "overlaps",
    "phase_diagram",
    "q_of_x",
    "replicons",
    "simulated_capacities",
    "simulated_margins",
    "simulated_overlaps",
    "simulated_stabilities",
    "stabilities",
    "summary",
]
