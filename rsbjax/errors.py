"""The exception for a calculation that did not reach its accuracy."""


class ConvergenceError(RuntimeError):
    """The result could not be found, or confirmed, to the accuracy that was asked for."""


UNRESOLVED_POTENTIAL = (
    "A finer discretisation gives a different value: list every kink and jump of the potential in "
    "breakpoints, or use less extreme parameters."
)
