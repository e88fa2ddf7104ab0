"""Perceptrons, Hopfield networks and spin glasses of finite size, to set beside the theory."""

from rsbjax.simulate.ensembles import AbstractEnsemble, Correlated, Data, Gaussian, OneHot
from rsbjax.simulate.experiments import capacity, margin
from rsbjax.simulate.hebb import retrieval
from rsbjax.simulate.least_unstable import wendemuth
from rsbjax.simulate.results import Capacities, Errors, Margins, Retrievals
from rsbjax.simulate.separator import BiasedSeparator, Separator, max_margin
from rsbjax.simulate.statistics import Samples
from rsbjax.simulate.tempering import temper_hopfield, temper_sk
from rsbjax.simulate.thermal import Tempering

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
    "Retrievals",
    "Samples",
    "Separator",
    "Tempering",
    "capacity",
    "margin",
    "max_margin",
    "retrieval",
    "temper_hopfield",
    "temper_sk",
    "wendemuth",
]
