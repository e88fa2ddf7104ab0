"""Perceptrons of finite size, trained on random labels, to set beside the theory."""

from rsbjax.simulate.ensembles import AbstractEnsemble, Correlated, Data, Gaussian, OneHot
from rsbjax.simulate.experiments import capacity, margin
from rsbjax.simulate.least_unstable import wendemuth
from rsbjax.simulate.results import Capacities, Errors, Margins
from rsbjax.simulate.separator import BiasedSeparator, Separator, max_margin
from rsbjax.simulate.statistics import Samples

__all__ = [
    "AbstractEnsemble",
    "BiasedSeparator",
    "Capacities",
    "Correlated",
    "Data",
    "Errors",
    "Gaussian",
    "Margins",
    "OneHot",
    "Samples",
    "Separator",
    "capacity",
    "margin",
    "max_margin",
    "wendemuth",
]
