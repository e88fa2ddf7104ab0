"""Boundary functions and order parameters for the tests of the engine and the toolkit."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np

import rsbjax as rsb


class Shape(eqx.Module):
    """One compiled family: a parabola, a step and a smooth wave, shifted and tilted."""

    parabola: float = 0.0
    step: float = 0.0
    wave: float = 0.0
    shift: float = 0.0
    slope: float = 0.0
    offset: float = 0.0

    def __call__(self, y):
        z = y + self.shift
        curved = self.parabola * z**2 + self.step * (z < 0) + self.wave * jnp.log(jnp.cosh(z))
        return curved + self.slope * y + self.offset


def random_opf(seed, T):
    rng = np.random.default_rng(seed)
    q = np.sort(rng.uniform(0.2, 0.95, 5))
    x = np.sort(rng.uniform(0.05, 0.95, 4))
    return rsb.StepOPF(q, x / T), q, x


def susceptibility(q, x):
    """D at each overlap."""
    return 1 - q[-1] + np.append(np.cumsum((x * np.diff(q))[::-1])[::-1], 0)
