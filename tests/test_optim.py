"""The optax transformations, and `fit` as a tool of its own."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rsbjax as rsb

HOT, HOT_F = rsb.HighTemperaturePerceptron(100.0), -6.179830445


def test_newton_solves_a_quadratic_in_one_step_and_chains():
    matrix, params = np.array([[3.0, 1.0], [1.0, 2.0]]), {"a": 1.0, "b": -2.0}
    gradient = dict(zip("ab", matrix @ [1.0, -2.0], strict=True))
    for factor in 1.0, 0.5:
        optimizer = optax.chain(rsb.optim.newton(), optax.scale(factor))
        step = optimizer.update(gradient, optimizer.init(params), params, hessian=matrix)[0]
        np.testing.assert_allclose([step["a"], step["b"]], [-factor, 2 * factor])


def test_newton_leaves_a_saddle_downhill():
    step = rsb.optim.newton().update(jnp.array([2.0, -2.0]), (), hessian=jnp.array([2.0, -2.0]))[0]
    np.testing.assert_allclose(step, [-1, 1])


@pytest.mark.parametrize("seed", range(3))
def test_broyden_finds_a_root_without_symmetry(seed):
    random = np.random.default_rng(seed)
    matrix, root = np.eye(4) + 0.2 * random.normal(size=(4, 4)), random.normal(size=4)
    optimizer, point = optax.chain(rsb.optim.broyden(), optax.clip(0.5)), jnp.zeros(4)
    state, update = optimizer.init(point), jax.jit(optimizer.update)
    for _ in range(30):
        step, state = update(matrix @ (point - root) + 0.1 * (point - root) ** 3, state, point)
        point += step
    np.testing.assert_allclose(point, root, atol=1e-10)


def test_broyden_asks_for_the_parameters():
    with pytest.raises(ValueError, match="needs the parameters"):
        rsb.optim.broyden().update(jnp.ones(2), rsb.optim.broyden().init(jnp.ones(2)))


@pytest.mark.slow
def test_fit_converges_without_an_optimiser():
    fit = rsb.fit(HOT, rsb.Chebyshev(6), progress=False)
    assert fit.converged and HOT_F - 1e-5 < fit.free_energy <= HOT_F + 1e-9
    assert fit.opf.x(0.85) == pytest.approx(float(rsb.solve(HOT).opf.x(0.85)), abs=5e-3)
    assert rsb.free_energy(HOT, fit.opf) == pytest.approx(float(fit.free_energy), abs=1e-8)


@pytest.mark.slow
def test_a_resumed_fit_continues_its_optimiser():
    def run(steps, **start):
        return rsb.fit(HOT, rsb.KRSB(1), optax.adam(1e-2), steps, progress=False, **start)

    first = run(20)
    second = run(20, params=first.params, state=first.state)
    np.testing.assert_allclose(np.append(first.history, second.history), run(40).history, 1e-12)
    with pytest.raises(ValueError, match="another optimizer"):
        run(20, state=optax.sgd(1.0).init(first.params))
