"""Parisi matrices, p-spin mixtures and the K-dimensional PPDE."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from shapes import Shape, random_opf, susceptibility

import rsbjax as rsb
from rsbjax import toolkit
from rsbjax.toolkit import ParisiMatrix


@pytest.mark.parametrize("seed", range(4))
def test_matrices_against_dense_algebra(seed):
    rng = np.random.default_rng(seed)
    n, *sizes = np.cumprod(rng.integers(1, 4, 3))[::-1]
    matrix = ParisiMatrix(np.sort(rng.uniform(0, 0.9, 3)), sizes, n, diagonal=rng.uniform(1, 2))
    dense = np.asarray(matrix.dense())
    spectrum = np.repeat(matrix.eigenvalues, np.rint(matrix.multiplicities).astype(int))
    np.testing.assert_allclose(np.sort(spectrum), np.linalg.eigvalsh(dense), rtol=1e-12)
    np.testing.assert_allclose(matrix.inverse().dense(), np.linalg.inv(dense), atol=1e-12)
    assert matrix.determinant() == pytest.approx(np.linalg.det(dense), rel=1e-12)
    cube = np.trace(dense @ dense @ dense)
    assert matrix.trace(lambda d: d**3) == pytest.approx(cube, rel=1e-12)
    assert matrix.trace_per_replica(lambda d: d**3) == pytest.approx(cube / n, rel=1e-12)


def test_no_replicas():
    """Eqs. 6.14 and 6.18."""
    _, q, x = random_opf(0, 1.0)
    matrix, d = ParisiMatrix(q, x, n=0), susceptibility(q, x)
    logarithm = q[0] / d[0] + (np.log(d[:-1] / d[1:]) / x).sum() + np.log(d[-1])
    assert matrix.trace_per_replica(jnp.log) == pytest.approx(logarithm, rel=1e-12)
    assert matrix.inverse().q[0] == pytest.approx(-q[0] / d[0] ** 2, rel=1e-12)
    np.testing.assert_allclose(matrix.inverse().eigenvalues * matrix.eigenvalues, 1, rtol=1e-12)


@pytest.mark.parametrize("kappa", [0.0, 1.3])
def test_mixture_of_the_step_potential(kappa):
    """The Taylor series of Eq. 7.99a."""
    mixture, q = toolkit.to_mixture(rsb.Power(0), kappa, 60), 0.6
    slope = sum(p * c * q ** (p - 1) for p, c in mixture.items())
    assert slope == pytest.approx(np.exp(-(kappa**2) / (1 + q)) / (2 * np.pi * 0.8), rel=1e-9)
    assert mixture[1] == pytest.approx(norm.pdf(kappa) ** 2, rel=1e-10)


def test_mixture_to_potential_and_back():
    mixture = {1: 0.3, 2: 0.5, 5: 2.0}
    potential = toolkit.to_potential(mixture, signs={2: -1})
    found = toolkit.to_mixture(potential, degree=6)
    np.testing.assert_allclose(list(found.values()), [0.3, 0.5, 0, 0, 2, 0], atol=1e-10)
    assert toolkit.to_potential({2: 0.5}, {2: -1})(3.0, 0.0) == pytest.approx(-4.0)


class Pair(eqx.Module):
    """Two waves along rotated axes, and a coupling that no rotation removes."""

    angle: float = 0.0
    coupling: float = 0.0

    def __call__(self, y):
        a, b = rotation(self.angle).T @ y
        coupled = self.coupling * jnp.log(jnp.cosh(y[0] + 0.5 * y[1] - 0.2))
        return -0.8 * jnp.log(jnp.cosh(a)) + 0.5 * jnp.log(jnp.cosh(b + 0.3)) + coupled


def rotation(angle):
    return jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])


@pytest.mark.parametrize(
    ("angle", "second"), [(0.0, [0.0, 0.3]), (0.6, [0.1, 0.3]), (2.0, [0.3, 0.3])]
)
def test_two_dimensions_against_rotated_separable_cases(angle, second):
    first, T, turn = [0.2, 0.6], 0.8, rotation(angle)
    q = [turn @ np.diag(pair) @ turn.T for pair in zip(first, second, strict=True)]
    found = toolkit.vector_ppde(Pair(angle), q, [0.7], T)
    shapes = Shape(wave=-0.8), Shape(wave=0.5, shift=0.3)
    parts = [
        rsb.ppde(shape, rsb.StepOPF(overlaps, [0.7]), T)
        for shape, overlaps in zip(shapes, (first, second), strict=True)
    ]
    assert found.value == pytest.approx(float(sum(part.value for part in parts)), abs=1e-8)
    assert found.error < 1e-7
    # The first field is even, so the mixed correlator vanishes.
    squares = [toolkit.two_replica(part, [*part.q, 1.0]) for part in parts]
    expected = [turn @ np.diag(pair) @ turn.T for pair in zip(*squares, strict=True)]
    np.testing.assert_allclose(found.correlator, expected, atol=1e-7)


def test_two_dimensions_against_nested_quadrature():
    q = np.array([[[0.2, 0.05], [0.05, 0.1]], [[0.6, -0.1], [-0.1, 0.5]]])
    top, m, T, boundary = np.array([[1.0, 0.1], [0.1, 0.8]]), 0.7, 0.8, Pair(0.4, -0.6)
    z, weight = np.polynomial.hermite_e.hermegauss(16)
    z = np.stack(np.meshgrid(z, z), -1).reshape(-1, 2)
    weight = np.outer(weight, weight).ravel() / (2 * np.pi)
    low, middle, high = (z @ np.linalg.cholesky(a).T for a in np.diff([0 * top, *q, top], axis=0))
    values = jax.jit(jnp.vectorize(boundary, signature="(k)->()"))

    def field(y):
        f = -T * logsumexp(-np.asarray(values(y + middle[:, None] + high)) / T, axis=1, b=weight)
        return -logsumexp(-m * f, b=weight) / m

    found = toolkit.vector_ppde(boundary, q, [m], T, self_overlap=top)
    assert found.value == pytest.approx(weight @ [field(y) for y in low], abs=2e-7)
    slopes = np.array([[field(y + h) - field(y - h) for h in 1e-4 * np.eye(2)] for y in low]) / 2e-4
    np.testing.assert_allclose(found.correlator[0], (slopes.T * weight) @ slopes, atol=1e-6)


@pytest.mark.slow
def test_three_dimensions_and_their_gradient():
    """A field along one direction has one dimension, and df/dQ is half the correlator's jump."""
    direction, q = np.array([2.0, -1.0, 2.0]) / 3, np.array([0.2, 0.6])[:, None, None] * np.eye(3)

    def solve(q):
        found = toolkit.vector_ppde(lambda y: -0.8 * jnp.log(jnp.cosh(direction @ y)), q, [0.7])
        return found.value, found.correlator

    (value, correlator), gradient = jax.value_and_grad(solve, has_aux=True)(q)
    line = rsb.ppde(Shape(wave=-0.8), rsb.StepOPF([0.2, 0.6], [0.7]), 1.0)
    assert value == pytest.approx(float(line.value), abs=1e-7)
    expected = toolkit.two_replica(line, line.q)[:, None, None] * np.outer(direction, direction)
    np.testing.assert_allclose(correlator[:2], expected, atol=1e-6)
    np.testing.assert_allclose(
        gradient, np.array([0.35, 0.15])[:, None, None] * expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ParisiMatrix([0.1, 0.5], [3], n=4).dense(), "divide"),
        (lambda: ParisiMatrix([0.1, 0.5], [5], n=4), "in order"),
        (lambda: ParisiMatrix([0.1, 0.5], [], n=4), "one block size"),
        (lambda: ParisiMatrix([0.1, 1.0], [2], n=4).inverse(), "singular"),
        (lambda: ParisiMatrix([0.1], [], n=10**6).dense(), "whole n from 1"),
        (lambda: toolkit.to_potential({2: -1.0}), "0 or more"),
        (lambda: toolkit.to_potential({}), "dictionary"),
        (lambda: toolkit.vector_ppde(Pair(), [1.2 * np.eye(2)]), "must rise"),
        (lambda: toolkit.vector_ppde(Pair(), [0.5 * np.eye(4)]), "K <= 3"),
        (lambda: toolkit.vector_ppde(Pair(), [0.2 * np.eye(2), 0.5 * np.eye(2)], [3.0]), "1 / T"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
