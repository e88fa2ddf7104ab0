"""Seeded random models of every family, most of them outside replica symmetry.

Each family draws a function from a unit of energy to the model whose energies and T are that many
times larger.
"""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import rsbjax as rsb

# The kinks and jumps of the built-in potentials, in units of kappa.
MULTIPLES = {"Power": (1,), "Window": (-1, 1), "Gap": (-1, 1), "ReversedWedge": (-1, 0, 1)}
BREAKPOINTS = {
    name: lambda kappa, multiples=multiples: [n * kappa for n in multiples]
    for name, multiples in MULTIPLES.items()
}


class Times(eqx.Module):
    """A potential times a number."""

    unit: jax.Array
    potential: eqx.Module

    def __call__(self, y, kappa):
        return self.unit * self.potential(y, kappa)


class Loss(eqx.Module):
    """A user's: a sum of a logistic, a sigmoid, a Huber and a Cauchy loss."""

    weights: jax.Array
    sharpness: jax.Array

    def __call__(self, y, kappa):
        z = self.sharpness * (kappa - y)
        hinge = jnp.where(z > 0, z, 0.0)
        terms = jax.nn.softplus(z), jax.nn.sigmoid(z), jnp.hypot(1, hinge) - 1, jnp.log1p(hinge**2)
        return self.weights @ jnp.stack(terms)


def uniform(rng, low, high):
    return float(f"{rng.uniform(low, high):.3g}")


def log_uniform(rng, low, high):
    return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}")


def temperature(rng, high, low=0.01):
    """0 in half of the draws."""
    return log_uniform(rng, low, high) * int(rng.integers(2))


def glass(mixture, T, h, spins, unit):
    scaled = {p: c * unit**2 for p, c in mixture.items()}
    return rsb.SpinGlass(scaled, T * unit, h * unit, spins=spins)


def perceptron(alpha, kappa, T, potential, unit, kind=rsb.Perceptron, **others):
    if isinstance(potential, Loss):
        potential = rsb.Potential(Times(jnp.asarray(unit), potential))
    elif unit != 1:
        points = BREAKPOINTS[type(potential).__name__]
        potential = rsb.Potential(Times(jnp.asarray(unit), potential), points)
    return kind(alpha, kappa, T * unit, potential=potential, **others)


def mixture(rng, highest):
    """Two or three terms, mostly with p = 2 among them."""
    first, w = 2 if rng.random() < 0.8 else 3, uniform(rng, 0.05, 0.48)
    terms = {first: w, int(rng.integers(first + 1, highest + 1)): round(0.5 - w, 4)}
    if rng.random() < 0.2:
        terms.setdefault(int(rng.integers(1, highest + 1)), uniform(rng, 0.01, 0.2))
    return terms


def field(rng, high):
    return log_uniform(rng, 1e-3, high) * int(rng.integers(2))


def ising_mixture(rng):
    T = uniform(rng, 0.02, 0.9) * int(rng.integers(2))
    return partial(glass, mixture(rng, 13), T, field(rng, 1.0), rsb.Ising())


def spherical_mixture(rng):
    T = uniform(rng, 0.02, 0.7) * int(rng.integers(2))
    return partial(glass, mixture(rng, 40), T, field(rng, 0.7), rsb.Spherical())


def gap(rng):
    alpha, kappa = log_uniform(rng, 2, 60), uniform(rng, 0.2, 1.2)
    return partial(perceptron, alpha, kappa, temperature(rng, 0.5), rsb.Gap())


def window(rng):
    alpha, kappa = log_uniform(rng, 1, 40), uniform(rng, 0.1, 1.3)
    return partial(perceptron, alpha, kappa, temperature(rng, 0.5), rsb.Window())


def reversed_wedge(rng):
    alpha, kappa = log_uniform(rng, 2, 30), uniform(rng, 0.05, 2.0)
    return partial(perceptron, alpha, kappa, temperature(rng, 0.5), rsb.ReversedWedge())


def fractional_power(rng):
    alpha, kappa, b = log_uniform(rng, 1, 20), uniform(rng, -0.8, 1.5), log_uniform(rng, 0.1, 2.5)
    return partial(perceptron, alpha, kappa, temperature(rng, 0.3), rsb.Power(b))


def discrete_synapses(rng):
    alpha, kappa, b = log_uniform(rng, 0.7, 5), uniform(rng, -0.3, 0.8), int(rng.integers(3))
    ternary = rsb.Discrete([-1.0, 0.0, 1.0], [1.0, uniform(rng, 0.3, 3), 1.0])
    synapses = rsb.Ising() if rng.random() < 0.7 else ternary
    return partial(perceptron, alpha, kappa, temperature(rng, 0.3), rsb.Power(b), synapses=synapses)


def spectrum(rng):
    alpha, kappa = log_uniform(rng, 2, 12), uniform(rng, -0.3, 1.0)
    b = int(rng.choice(3, p=[0.8, 0.1, 0.1]))
    eigenvalues = log_uniform(rng, 2, 1e6) ** np.array([0, *rng.random(4).round(2), 1])
    modes = rsb.Spectrum(eigenvalues / eigenvalues.mean())
    return partial(perceptron, alpha, kappa, temperature(rng, 0.15), rsb.Power(b), spectrum=modes)


def users_loss(rng):
    weights = rng.dirichlet([0.2, 1.0, 0.2, 0.5]).round(3)
    loss = Loss(jnp.asarray(weights), jnp.asarray(log_uniform(rng, 2, 15)))
    alpha, kappa = log_uniform(rng, 2, 20), uniform(rng, -0.7, 0.7)
    return partial(perceptron, alpha, kappa, temperature(rng, 0.2), loss)


def counting(rng, **others):
    alpha, kappa = log_uniform(rng, 2, 12), uniform(rng, 0.0, 0.7)
    return partial(perceptron, alpha, kappa, temperature(rng, 0.2), rsb.Power(0), **others)


def teacher(rng):
    return counting(rng, labels=rsb.Teacher(uniform(rng, 0.03, 0.4), uniform(rng, 0.0, 0.5)))


def bias(rng):
    return counting(rng, labels=rsb.RandomLabels(uniform(rng, 0.1, 0.9)), bias=True)


def committee(rng):
    return counting(rng, kind=rsb.TreeCommittee, activation=str(rng.choice(["relu", "erf"])))


def ferromagnet(rng):
    T, h, J0 = uniform(rng, 0.02, 0.9) * int(rng.integers(2)), field(rng, 0.3), uniform(rng, 0, 1.6)
    return lambda unit: rsb.SpinGlass({2: unit**2 / 2}, T * unit, h * unit, J0=J0 * unit)


def hopfield(rng):
    alpha, T, h = log_uniform(rng, 0.02, 3), temperature(rng, 1.5), field(rng, 0.3)
    return lambda unit: rsb.Hopfield(alpha, T, h)


FAMILIES = {
    family.__name__: family
    for family in (
        *(ising_mixture, spherical_mixture, gap, window, reversed_wedge, fractional_power),
        *(discrete_synapses, spectrum, users_loss),
        *(teacher, bias, committee, ferromagnet, hopfield),
    )
}


def draw(family, point, seed=0):
    """One point of a family, whichever others are drawn, and a unit of energy from 1e-4 to 1e4."""
    rng = np.random.default_rng([seed, list(FAMILIES).index(family), point])
    build = FAMILIES[family](rng)
    # Hebb's couplings have no other unit.
    return build, 1.0 if family == "hopfield" else log_uniform(rng, 1e-4, 1e4)
