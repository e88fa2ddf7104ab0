from typing import NamedTuple


class Exponents(NamedTuple):
    gamma: float


def fitted(s): ...
