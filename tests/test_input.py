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
