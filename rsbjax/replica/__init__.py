"""Replica theories: declare a prior, some channels and some scalars, and `solve` does the rest."""

from rsbjax.pde.initial import Density, Points
from rsbjax.replica.couplings import Couplings
from rsbjax.replica.covariance import Covariance
from rsbjax.replica.model import Model
from rsbjax.replica.patterns import Patterns, SmallField
from rsbjax.replica.theory import Theory

__all__ = [
    "Couplings",
    "Covariance",
    "Density",
    "Model",
    "Patterns",
    "Points",
    "SmallField",
    "Theory",
]
