"""Bad input gets one sentence that names the cause."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
import pytest
from numpy import inf, nan

import rsbjax as rsb


def model(T=0.0):
    return rsb.Perceptron(3.0, T=T)


def with_potential(fn, breakpoints=None, alpha=3.0):
    return rsb.solve(rsb.Perceptron(alpha, potential=rsb.Potential(fn, breakpoints)))


class Falling(rsb.AbstractAnsatz):
    def init(self, model):
        return jnp.array([2.0, 1.0])

    def opf(self, params, model, steps):
        return rsb.StepOPF([0.5, 0.7, 1.0], params, 0.3)


CASES = {
    "alpha must be positive.*nan": lambda: rsb.Perceptron(nan),
    "alpha must be positive.*inf": lambda: rsb.Perceptron(inf),
    "alpha must be positive.*0.0": lambda: rsb.Perceptron(0),
    "alpha must be real, not '3'": lambda: rsb.Perceptron("3"),
    "alpha must be real, not complex": lambda: rsb.Perceptron(3j),
    "alpha must be real, not None": lambda: rsb.Perceptron(None),
    "kappa must be finite": lambda: rsb.Perceptron(3, -inf),
    "T must be finite and not negative": lambda: rsb.Perceptron(3, T=-0.1),
    "exponent b": lambda: rsb.Power(-1),
    "potential must be one such as Power": lambda: rsb.Perceptron(3, potential=lambda y, kappa: y),
    "jax.vmap": lambda: rsb.solve(rsb.Perceptron([1.0, 2.0])),
    "alpha must be positive.*-2": lambda: rsb.solve(eqx.tree_at(lambda m: m.alpha, model(), -2.0)),
    "returns NaN": lambda: with_potential(lambda y, kappa: jnp.sqrt(kappa - y)),
    "jax.numpy": lambda: with_potential(lambda y, kappa: 1.0 if y < kappa else 0.0),
    "one number": lambda: with_potential(lambda y, kappa: jnp.stack([y, y])),
    "function of kappa": lambda: rsb.Potential(lambda y, kappa: y, [0.0]),
    "breakpoints must be finite": lambda: with_potential(lambda y, k: y, lambda k: [nan]),
    "up to 8 breakpoints": lambda: with_potential(lambda y, k: y, lambda k: list(range(9))),
    "q must not fall": lambda: rsb.StepOPF([0.8, 0.5], [1.0]),
    "beta_x must not fall": lambda: rsb.StepOPF([0.2, 0.5, 0.8], [2.0, 1.0]),
    "beta_x must be finite": lambda: rsb.StepOPF([0.2, 0.5], [nan]),
    "between 0 and the self-overlap": lambda: rsb.StepOPF([0.2, 1.5], [1.0]),
    "one value between each pair": lambda: rsb.StepOPF([0.2, 0.5], [1.0, 2.0]),
    "x must be at most 1": lambda: rsb.StepOPF([0.2, 0.5], x=[1.5]),
    "not both": lambda: rsb.StepOPF([0.2, 0.5], [1.0], x=[0.5]),
    "eta must be positive": lambda: rsb.StepOPF([1.0], eta=0.0),
    "beta_x and eta": lambda: rsb.free_energy(model(), rsb.StepOPF([0.5, 1.0], [1.0])),
    "must end at q = 1": lambda: rsb.free_energy(model(), rsb.StepOPF([0.5, 0.9], [1.0], 0.3)),
    "only at T = 0": lambda: rsb.free_energy(model(0.5), rsb.StepOPF([0.5, 1.0], [1.0], 0.3)),
    "at most 1 / T": lambda: rsb.free_energy(model(0.5), rsb.StepOPF([0.5, 0.9], [3.0])),
    "must be below 1": lambda: rsb.free_energy(model(0.5), rsb.StepOPF([0.5, 1.0], [1.0])),
    "tol must be": lambda: rsb.solve(model(), tol=1e-12),
    "tol must be.*nan": lambda: rsb.solve(model(), tol=nan),
    "ansatz must be an instance": lambda: rsb.solve(model(), rsb.RS),
    "k must be a whole number": lambda: rsb.KRSB(1.5),
    "n must be a whole number": lambda: rsb.Polynomial(10**6),
    "optimizer must be": lambda: rsb.solve(model(), optimizer=optax.adam),
    "max_steps must be": lambda: rsb.solve(model(), max_steps=0),
    "init must be": lambda: rsb.solve(model(), init=[0.5]),
    "must not fall as q rises": lambda: rsb.solve(model(), Falling()),
    "steps must be a whole number": lambda: rsb.fit(model(), rsb.RS(), optax.adam(0.1), -1),
    "not finite at y": lambda: rsb.ppde(jnp.log, rsb.StepOPF([0.5]), 1.0),
    "one or more p": lambda: rsb.SpinGlass({}),
    "coefficients must be finite and not negative": lambda: rsb.SpinGlass({2: 1.0, 3: -0.1}),
    "positive coefficient": lambda: rsb.SpinGlass({2: 0.0}),
    "whole number from 1": lambda: rsb.SpinGlass({2.5: 1.0}),
    "h must be finite": lambda: rsb.SK(h=float("nan")),
    "spins must be": lambda: rsb.SpinGlass({2: 1.0}, spins="ising"),
    "a single value": lambda: rsb.Discrete([1.0]),
    "is repeated": lambda: rsb.Discrete([1.0, 1.0]),
    "weights must be positive": lambda: rsb.Discrete([0, 1], [1, 0]),
    "normalised: its integral diverges.*inf": lambda: rsb.Prior(lambda s: 0 * s, (0, jnp.inf)),
    "normalised: its integral diverges.*0": lambda: rsb.Prior(lambda s: -jnp.log(s), (0, 1)),
    "normalised: log_density is NaN": lambda: rsb.Prior(jnp.log, (-1, 1)),
    "support must rise": lambda: rsb.Prior(lambda s: 0 * s, (1, 1)),
    "does not hold the spins back": lambda: rsb.solve(
        rsb.SpinGlass({3: 0.5}, 5.0, spins=rsb.Prior(lambda s: -s * s, (-jnp.inf, jnp.inf)))
    ),
    "defined at T = 0": lambda: rsb.algorithmic_threshold(rsb.SK(0.5)),
    "at most 1 / T, not 3": lambda: rsb.complexity(rsb.SK(0.5), 3.0),
    "takes a spin glass": lambda: rsb.critical_temperatures(model()),
    "indefinite": lambda: rsb.Spectrum.from_covariance([[1, 2], [2, 1]]),
    "not symmetric": lambda: rsb.Spectrum.from_covariance([[1, 0.5], [0.4, 1]]),
    "Pattern 2 has a NaN": lambda: rsb.Spectrum.from_patterns([[1, 2], [jnp.nan, 1]]),
    "Every eigenvalue is 0": lambda: rsb.Spectrum([0.0, 0.0]),
    "needs Spherical": lambda: rsb.capacity(synapses=rsb.Ising(), spectrum=rsb.Spectrum([1.0])),
    "No margin is positive": lambda: rsb.margin(1.5, spectrum=rsb.Spectrum([0.0, 1.0])),
}


@pytest.mark.parametrize("message", CASES)
def test_refused(message):
    with pytest.raises(ValueError, match=message) as caught:
        CASES[message]()
    assert "\n" not in str(caught.value)


def test_single_precision_is_refused():
    ready = model()
    with jax.enable_x64(False), pytest.raises(ValueError, match="float64"):
        rsb.solve(ready)
