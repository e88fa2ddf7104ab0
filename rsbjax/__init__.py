"""Replica symmetry breaking, solved to eight digits with JAX."""

import jax

from rsbjax import optim, plot, replica, simulate, toolkit, two_layer
from rsbjax.analysis.capacities.capacity import capacity, margin
from rsbjax.analysis.capacities.result import Capacity
from rsbjax.analysis.capacities.retrieval import RetrievalCapacity, retrieval_capacity
from rsbjax.analysis.glass.complexity import Complexity, complexity
from rsbjax.analysis.glass.temperatures import CriticalTemperatures, critical_temperatures
from rsbjax.analysis.glass.threshold import Threshold, algorithmic_threshold
from rsbjax.analysis.transitions.boundaries import boundaries
from rsbjax.analysis.transitions.locate import Transition, transition
from rsbjax.ansatz.abstract import AbstractAnsatz
from rsbjax.ansatz.smooth import Chebyshev, PiecewiseLinear, Polynomial
from rsbjax.ansatz.staircase import KRSB, RS, FullRSB
from rsbjax.errors import ConvergenceError
from rsbjax.io.data.read import read_covariance, read_eigenvalues, read_patterns
from rsbjax.models.committee import TreeCommittee
from rsbjax.models.discrete import Discrete, Ising
from rsbjax.models.high_temperature import HighTemperaturePerceptron
from rsbjax.models.hopfield import Hopfield, OrthogonalGlass
from rsbjax.models.labels import RandomLabels, Teacher
from rsbjax.models.perceptron import Perceptron
from rsbjax.models.potentials import Gap, Potential, Power, ReversedWedge, Window
from rsbjax.models.prior import Prior
from rsbjax.models.spectrum import Spectrum
from rsbjax.models.spin_glass import SK, AbstractSpinGlass, SpinGlass
from rsbjax.order.opf import StepOPF
from rsbjax.pde.fields import Fields, ppde, spde
from rsbjax.replica.sphere import Spherical
from rsbjax.solver.fit import Fit, fit
from rsbjax.solver.functional import free_energy
from rsbjax.solver.solution import Solution, load
from rsbjax.solver.solve import solve
from rsbjax.sweeps.storage import load_sweep
from rsbjax.sweeps.sweep import sweep

# A float64 context would not survive a user's jit, vmap or grad, so the flag is global.
jax.config.update("jax_enable_x64", True)

__all__ = [
    "KRSB",
    "RS",
    "SK",
    "AbstractAnsatz",
    "AbstractSpinGlass",
    "Capacity",
    "Chebyshev",
    "Complexity",
    "ConvergenceError",
    "CriticalTemperatures",
    "Discrete",
    "Fields",
    "Fit",
    "FullRSB",
    "Gap",
    "HighTemperaturePerceptron",
    "Hopfield",
    "Ising",
    "OrthogonalGlass",
    "Perceptron",
    "PiecewiseLinear",
    "Polynomial",
    "Potential",
    "Power",
    "Prior",
    "RandomLabels",
    "RetrievalCapacity",
    "ReversedWedge",
    "Solution",
    "Spectrum",
    "Spherical",
    "SpinGlass",
    "StepOPF",
    "Teacher",
    "Threshold",
    "Transition",
    "TreeCommittee",
    "Window",
    "algorithmic_threshold",
    "boundaries",
    "capacity",
    "complexity",
    "critical_temperatures",
    "fit",
    "free_energy",
    "load",
    "load_sweep",
    "margin",
    "optim",
    "plot",
    "ppde",
    "read_covariance",
    "read_eigenvalues",
    "read_patterns",
    "replica",
    "retrieval_capacity",
    "simulate",
    "solve",
    "spde",
    "sweep",
    "toolkit",
    "transition",
    "two_layer",
]
