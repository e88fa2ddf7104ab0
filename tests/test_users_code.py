"""Users' functions count as they are at the call, and what was returned keeps them so."""

import copy
import gc
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_covers
from scipy.stats import norm

import rsbjax as rsb
from rsbjax._core import stages
from rsbjax.io import record
from rsbjax.models.parameters import replaced
from rsbjax.replica.abstract import prepared
from rsbjax.solver.descent import checked_optimizer, descend
from rsbjax.solver.solve import admitted
from rsbjax.sweeps.chunks import Chunks

slow = pytest.mark.slow
A = 1.0


@pytest.fixture
def set_A(monkeypatch):
    return lambda value: monkeypatch.setattr(sys.modules[__name__], "A", value)


def errors(y, kappa):
    return A * (y < kappa)


def test_a_potential_that_reads_a_global(set_A):
    """At T = 0 a factor on V is a factor on f."""
    model, solutions = rsb.Perceptron(3.0, potential=rsb.Potential(errors)), {}
    for factor in 1.0, 2.0, 5.0:
        set_A(factor)
        solutions[factor], held = rsb.solve(model), set(stages._USERS.programs)
        assert_covers(solutions[factor], "free_energy", factor * 0.1175885704, 1e-9)
    equal = rsb.Potential(lambda y, kappa: 5.0 * (y < kappa))
    assert rsb.solve(rsb.Perceptron(3.0, potential=equal)).free_energy == solutions[5].free_energy
    assert rsb.solve(solutions[2].model).free_energy == solutions[2].free_energy
    assert set(stages._USERS.programs) == held

    saved = record.recorded(solutions[2].model)
    with pytest.raises(ValueError, match="not the one"):
        record.rebuilt(saved, model)
    set_A(2.0)
    loaded = record.rebuilt(saved, model)
    set_A(3.0)
    assert loaded.potential(-1.0, 0.0) == 2


@slow
def test_observables_are_of_the_function_that_was_solved(set_A, tmp_path):
    set_A(2.0)
    model = rsb.Perceptron(3.0, T=0.4, potential=rsb.Potential(errors))
    sol, plain = rsb.solve(model), rsb.solve(rsb.Perceptron(3.0, T=0.2))
    set_A(7.0)
    assert sol.stabilities.mean(lambda y: y < 0) == pytest.approx(float(plain.energy), abs=1e-4)
    assert sol.fields.value == pytest.approx(2 * float(plain.fields.value), rel=1e-4)
    sol.save(tmp_path / "two.nc")
    with pytest.raises(ValueError, match="not the one"):
        rsb.load(tmp_path / "two.nc", like=model)
    assert rsb.load(tmp_path / "two.nc", like=sol.model).free_energy == sol.free_energy


class Pairs(rsb.AbstractSpinGlass):
    """On the sphere at T = 0 it is replica symmetric, with f = -sqrt(c'(1))."""

    c: jax.Array = eqx.field(converter=jnp.float64)
    p: int = 2
    T: jax.Array = eqx.field(converter=jnp.float64, default=0.0)
    h: jax.Array = eqx.field(converter=jnp.float64, default=0.0)
    spins: rsb.Spherical = rsb.Spherical()

    def covariance(self, q):
        return A * (self.c * q**self.p + q)


def test_a_spin_glass_that_reads_a_global(set_A, tmp_path):
    model = Pairs(1.5)
    first = rsb.solve(model)
    set_A(4.0)
    second = rsb.solve(model)
    assert_covers(first, "free_energy", -2.0)
    assert_covers(second, "free_energy", -4.0)
    assert isinstance(first.model, Pairs) and first.model.c == 1.5
    assert prepared(eqx.tree_at(lambda m: m.p, first.model, 3)).derivative(1.0, 2) == 4 * 9

    first.save(tmp_path / "first.nc")
    with pytest.raises(ValueError, match="not the one"):
        rsb.load(tmp_path / "first.nc", like=model)
    assert rsb.load(tmp_path / "first.nc", like=first.model).free_energy == first.free_energy


def test_a_sweep_has_the_caller_s_function_and_settings(set_A):
    jax.config.update("jax_enable_x64", False)
    try:
        with jax.enable_x64(True):
            for factor in 1.0, 3.0:
                set_A(factor)
                swept = rsb.sweep(Pairs(1.0), {"c": [0.7, 1.1]}, progress=False)
                exact = -np.sqrt(factor * (2 * swept.c + 1))
                np.testing.assert_allclose(swept.free_energy, exact, rtol=1e-11)
    finally:
        jax.config.update("jax_enable_x64", True)


@pytest.mark.parametrize("name", ["eta", "energy_error", "phase", "result", "opf_q", "step"])
def test_a_swept_parameter_named_like_a_result_is_refused_at_once(name, monkeypatch):
    monkeypatch.delattr(Chunks, "run")
    named = type("Named", (Pairs,), {"__annotations__": {name: float}, name: 1.0})
    with pytest.raises(ValueError, match=f"'{name}' has the name of a result"):
        rsb.sweep(named(1.0), {name: [1.0, 2.0]}, opf=True, progress=False)


def ground_state(c):
    return rsb.solve(Pairs(c)).free_energy


def exact_ground_state(c):
    return -jnp.sqrt(2 * c + 1)


def summed(function):
    return lambda c: function(c).sum()


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda f: jax.vmap(jax.grad(f)), id="vmap of grad"),
        pytest.param(lambda f: jax.grad(summed(jax.vmap(f))), id="grad of vmap"),
        pytest.param(lambda f: jax.jacfwd(jax.vmap(f)), id="jacfwd of vmap", marks=slow),
        pytest.param(lambda f: jax.vmap(jax.hessian(f)), id="vmap of hessian", marks=slow),
        pytest.param(lambda f: jax.hessian(summed(jax.vmap(f))), id="hessian of vmap", marks=slow),
        pytest.param(lambda f: jax.vmap(jax.grad(jax.grad(f))), id="vmap of two grads", marks=slow),
        pytest.param(
            lambda f: lambda c: jax.vmap(jax.vmap(jax.grad(f)))(c[None]), id="two vmaps", marks=slow
        ),
    ],
)
def test_transformations_compose_without_jit(transform):
    c = jnp.array([0.7, 1.5])
    expected = transform(exact_ground_state)(c)
    np.testing.assert_allclose(transform(ground_state)(c), expected, rtol=1e-5, atol=1e-12)


class Fixed(rsb.AbstractAnsatz):
    """eta cannot fall below A."""

    def init(self, model):
        return jnp.array([0.3])

    def opf(self, params, model, steps):
        return rsb.StepOPF([1.0], eta=A + params[0] ** 2)


def at(eta):
    """The free energy of `Pairs(1.5)`, which is greatest at eta = 1 / sqrt(4 A)."""
    return -(1 / eta + 4 * A * eta) / 2


def test_fit_follows_the_model_the_ansatz_and_the_optimizer(set_A):
    rate = SimpleNamespace(value=0.05)
    optimizer = optax.sgd(lambda count: rate.value)
    for factor in 1.0, 2.0:
        set_A(factor)
        found = rsb.fit(Pairs(1.5), Fixed(), optimizer, 200)
        assert found.free_energy == pytest.approx(at(factor), abs=1e-9)
        assert found.history[-1] == pytest.approx(at(factor), abs=1e-9)
    rate.value = 0.0
    with pytest.raises(rsb.ConvergenceError, match="did not move"):
        rsb.fit(Pairs(1.5), Fixed(), optimizer, 200)


def test_polyak_s_step_in_fit():
    found = rsb.fit(Pairs(1.5), Fixed(), optax.polyak_sgd(f_min=2.5), 60)
    assert found.free_energy == pytest.approx(at(1.0), abs=1e-9)
    with pytest.raises(rsb.ConvergenceError, match="polyak_sgd"):
        rsb.fit(Pairs(1.5), Fixed(), optax.polyak_sgd(f_min=3.0), 60)


@slow
def test_solve_follows_the_ansatz(set_A):
    for factor in 1.0, 2.0:
        set_A(factor)
        assert_covers(rsb.solve(Pairs(1.5), Fixed()), "free_energy", at(factor))


def test_polyak_s_step_descends_in_a_round():
    gradient, optimizer = jnp.array([0.6, -0.8]), checked_optimizer(optax.polyak_sgd())
    end = descend(lambda z: gradient @ z + z @ z / 2, gradient, lambda z: True, optimizer, 50)[0]
    np.testing.assert_allclose(end, -gradient, rtol=0.1)


@slow
def test_polyak_s_step_in_solve():
    sol = rsb.solve(rsb.Perceptron(3.0), optimizer=optax.polyak_sgd())
    assert_covers(sol, "free_energy", 0.1175885704, 1e-9)


def test_optimizers_that_cannot_serve_are_refused():
    for optimizer in optax.set_to_zero(), optax.adam(0.0):
        with pytest.raises(rsb.ConvergenceError, match="never moves"):
            rsb.solve(rsb.Perceptron(1.0), optimizer=optimizer)
    ahead = optax.lookahead(optax.sgd(0.5), 3, 0.5)
    for optimizer in ahead, optax.chain(optax.clip(1.0), ahead):
        with pytest.raises(ValueError, match="optax.lookahead"):
            rsb.solve(rsb.Perceptron(1.0), optimizer=optimizer)
        with pytest.raises(ValueError, match="optax.lookahead"):
            rsb.fit(Pairs(1.5), Fixed(), optimizer)


def test_equal_optimizers_share_a_program():
    first, again, other = (checked_optimizer(optax.adam(rate)) for rate in (0.1, 0.1, 0.2))
    assert first == again != other


def test_a_prior_that_reads_a_global(set_A):
    model = rsb.SpinGlass({2: 0.5}, 1.0, spins=rsb.Prior(lambda s: -A * s * s / 2, (-1.0, 1.0)))
    variance = stages.stage(heavy=False)(lambda model: model.spins.statistics()[1])
    for factor in 1.0, 9.0:
        set_A(factor)
        end = np.sqrt(factor)
        exact = (1 - 2 * end * norm.pdf(end) / (2 * norm.cdf(end) - 1)) / factor
        assert variance(prepared(model)) == pytest.approx(exact, rel=1e-10)


def test_the_toolkit_follows_a_boundary_function(set_A):
    """A linear boundary function a y has f = -beta a^2 / 2 for one replica."""

    def linear(y):
        return A * y.sum()

    for factor in 0.5, 1.0:
        set_A(factor)
        fields = rsb.toolkit.vector_ppde(linear, [[[0.0]]], T=2.0)
        assert fields.value == pytest.approx(-(factor**2) / 4, abs=1e-7)


def test_free_energy_and_ppde_follow_a_function_without_compiling_again(set_A):
    def linear(y):
        return A * y

    held = []
    for factor in 0.5, 2.0:
        set_A(factor)
        assert rsb.free_energy(Pairs(1.5), rsb.StepOPF([1.0], eta=0.7)) == pytest.approx(at(0.7))
        fields = rsb.ppde(linear, rsb.StepOPF([0.0]), T=2.0)
        assert fields.value == pytest.approx(-(factor**2) / 4, abs=1e-9)
        held.append(set(stages._USERS.programs))
    assert held[0] == held[1]
    assert {"confirmed", "_solve"} <= {key.parts[0].function.__name__ for key in held[0]}


TABLE, SETTINGS = np.array([1.0, 2.0, 3.0]), SimpleNamespace(width=1.0, kind=jnp.tanh)


@jax.custom_jvp
def rounded(y):
    return jnp.round(y)


rounded.defjvp(lambda y, dy: (rounded(*y), A * dy[0]))


class Scaled(eqx.Module):
    height: float

    def __call__(self, y, kappa):
        return self.height * A * jnp.sin(y - kappa)


class Plain:
    def __call__(self, y, kappa):
        return SETTINGS.kind(y / SETTINGS.width)


FUNCTIONS = {
    "an exponent": lambda y, kappa: (1 + y * y) ** A,
    "a table": lambda y, kappa: jnp.interp(y, np.arange(3.0) - 1, TABLE),
    "a loop": lambda y, kappa: jax.lax.scan(lambda c, x: (A * c * y + x, None), y, TABLE)[0],
    "a branch": lambda y, kappa: jax.lax.cond(y > kappa, lambda: A * y, lambda: y * y / A),
    "an inner jit": lambda y, kappa: jax.jit(lambda z: A * z * z)(y),
    "a built-in rule": lambda y, kappa: jax.nn.softplus(A * y) + jax.nn.relu(y - A),
    "a rule alone": lambda y, kappa: rounded(y),
    "a whole number": lambda y, kappa: int(4 * A) * (y < kappa),
    "a module": Scaled(2.0),
    "attributes": Plain(),
}


@stages.stage(heavy=False)
def value_and_slope(model, y):
    return jnp.stack(jax.value_and_grad(model.potential)(y, model.kappa))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_snapshot_is_the_function_at_that_moment(name, set_A, monkeypatch):
    rng, function, y = np.random.default_rng(0), FUNCTIONS[name], jnp.array(-0.3)
    model, taken = rsb.Perceptron(1.0, potential=rsb.Potential(function)), []
    for kind in jnp.tanh, jnp.tanh, jnp.arctan:
        set_A(rng.uniform(0.5, 2))
        TABLE[:] = rng.normal(size=3)
        monkeypatch.setattr(SETTINGS, "width", rng.uniform(0.5, 2))
        monkeypatch.setattr(SETTINGS, "kind", kind)
        expected = jax.value_and_grad(lambda y: 1.0 * function(y, 0.0))(y)
        taken.append((prepared(model), np.array(expected)))
    set_A(np.nan)
    for fixed, expected in taken:
        np.testing.assert_allclose(value_and_slope(fixed, y), expected, rtol=1e-13)
        assert fixed.potential(y, 0.0) == pytest.approx(expected[0], rel=1e-13)
    batch = replaced(fixed, {"alpha": np.ones(2)}), np.full(2, y)
    in_a_sweep = Chunks((jax.devices()[0],), 2).run(value_and_slope, (), batch, False)
    np.testing.assert_allclose(in_a_sweep, [expected, expected], rtol=1e-13)


def test_a_solved_model_is_used_like_the_given_one(set_A):
    fixed = prepared(rsb.Perceptron(1.0, potential=rsb.Potential(Scaled(2.0))))
    set_A(3.0)
    y = np.array([0.1, 0.2])
    for model in fixed, copy.deepcopy(fixed), pickle.loads(pickle.dumps(fixed)):
        np.testing.assert_allclose(model.potential.fn(y, 0), 2 * np.sin(y))
    slope = jax.grad(lambda model: value_and_slope(model, jnp.array(0.5))[0])(fixed)
    assert slope.potential.fn.height == pytest.approx(np.sin(0.5))
    assert "Scaled(y, kappa)" in fixed.describe()


def test_a_function_may_close_over_traced_values():
    def value(height):
        potential = rsb.Potential(lambda y, kappa: jax.nn.softplus(height * y))
        return value_and_slope(prepared(rsb.Perceptron(1.0, potential=potential)), jnp.ones(()))[0]

    heights = jnp.array([0.5, 2.0])
    for slope in jax.vmap(jax.grad(value)), jax.jit(jax.vmap(jax.grad(value))):
        np.testing.assert_allclose(slope(heights), jax.nn.sigmoid(heights))


@pytest.mark.skipif(sys.platform != "linux", reason="It counts Linux's memory mappings.")
def test_ever_new_functions_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(stages, "_USERS", stages._Recent(4 * stages._OVERHEAD))
    monkeypatch.setattr(stages, "_WORKING_SET", 3)
    traced = []

    @stages.stage(heavy=False)
    def value(model):
        traced.append(None)
        return model.potential(model.kappa + 1, model.kappa)

    def mappings(degrees):
        for degree in degrees:
            assert value(model(degree)) == value(model(0)) == 1 and admitted(rsb.Perceptron(1.0))[0]
        gc.collect()
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    def model(degree):
        return prepared(rsb.Perceptron(1.0, potential=rsb.Potential(lambda y, kappa: y**degree)))

    before = mappings(range(1, 6))
    assert mappings(range(6, 16)) - before < 10
    assert len(traced) == 16  # The function in steady use is traced once.
