"""The two integrators against closed forms, symmetries and brute force."""

import jax
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp
from shapes import Shape, random_opf, susceptibility

import rsbjax as rsb

Y = np.linspace(-3, 3, 13)


@pytest.mark.parametrize(("seed", "T", "sigma"), [(0, 1.0, 0.5), (1, 0.3, 2.0), (2, 2.0, 0.1)])
def test_gaussian_boundary(seed, T, sigma):
    """Györgyi's Eqs. 6.25, 6.27 and 6.29, with f = -T phi."""
    opf, q, x = random_opf(seed, T)
    fields = rsb.ppde(Shape(parabola=T / (2 * sigma)), opf, T)
    d = sigma + susceptibility(q, x)
    above = np.log(d[-1] / sigma) + np.append(
        np.cumsum((np.log(d[:-1] / d[1:]) / x)[::-1])[::-1], 0
    )
    f = T / 2 * (Y**2 / d[:, None] + above[:, None])
    np.testing.assert_allclose(fields.interpolate(fields.f, Y), f, atol=1e-9)
    np.testing.assert_allclose(fields.interpolate(fields.m, Y), T * Y / d[:, None], atol=1e-9)
    np.testing.assert_allclose(fields.interpolate(fields.chi, Y) * d[:, None], T, atol=1e-8)
    assert fields.value == pytest.approx(T / 2 * (above[0] + q[0] / d[0]), abs=1e-10)

    variance = (d**2 * np.cumsum(np.append(q[0] / d[0] ** 2, np.diff(q) / d[1:] / d[:-1])))[:, None]
    gaussian = np.exp(-(fields.y**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    np.testing.assert_allclose(rsb.spde(fields), gaussian, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_symmetries(seed):
    """Eqs. 6.20: a translation, an added constant, and a tilt that moves the origin by D s."""
    T, s = 0.4, 0.3 + 0.2 * seed
    opf, q, x = random_opf(seed, T)

    def solve(**change):
        kink = -change.get("shift", 0.0)
        return rsb.ppde(Shape(step=1.0, wave=0.3, **change), opf, T, breakpoints=[kink])

    plain = solve()
    for change, expected in [
        ({"shift": s}, plain.interpolate(plain.f, Y + s)),
        ({"offset": s}, plain.interpolate(plain.f, Y) + s),
        (
            {"slope": T * s},
            [
                plain.interpolate(plain.f, Y - d * s)[level] + T * (Y * s - d * s * s / 2)
                for level, d in enumerate(susceptibility(q, x))
            ],
        ),
    ]:
        moved = solve(**change)
        np.testing.assert_allclose(moved.interpolate(moved.f, Y), expected, atol=2e-8)


@pytest.mark.parametrize(("m", "eta", "u"), [(0.0, 1.0, 0.2), (6.0, 0.4, 0.2), (900.0, 0.05, 0.01)])
def test_ground_state_step_by_brute_force(m, eta, u):
    """One step at T = 0 from a jump, up to a tilt of hundreds, by adaptive quadrature."""
    opf = rsb.StepOPF([1 - u, 1.0], [m], eta)
    fields = rsb.ppde(Shape(step=1.0), opf)

    def top(z):
        return min(1.0, min(z, 0.0) ** 2 / (2 * eta))

    def below(y):
        z = np.linspace(-8, 8, 16001)
        if m == 0:
            weight, peak = lambda z: top(z) * np.exp(-((z - y) ** 2) / (2 * u)), 0.0
        else:
            peak = max(-m * top(a) - (a - y) ** 2 / (2 * u) for a in z)
            weight = lambda z: np.exp(-m * top(z) - (z - y) ** 2 / (2 * u) - peak)  # noqa: E731
        cuts = np.unique(np.append(np.linspace(-8, 8, 161), [-np.sqrt(2 * eta), -0.01, -0.03]))
        total = sum(
            quad(weight, a, b, epsabs=1e-15)[0] for a, b in zip(cuts, cuts[1:], strict=False)
        )
        total /= np.sqrt(2 * np.pi * u)
        return total if m == 0 else -(peak + np.log(total)) / m

    y = np.array([-3.0, -1.0, -0.3, 0.0, 0.4])
    np.testing.assert_allclose(fields.interpolate(fields.f, y)[0], [below(a) for a in y], atol=2e-8)


def test_thermal_steps_by_brute_force():
    T = 0.5
    opf, q, x = random_opf(7, T)
    y = np.linspace(-12, 12, 1201)
    f = -0.8 * np.log(np.cosh(y))
    for variance, m in zip(np.diff(np.append(q, 1))[::-1], np.append(x, 1)[::-1] / T, strict=True):
        gaussian = -((y - y[:, None]) ** 2) / (2 * variance)
        f = -(logsumexp(gaussian - m * f, axis=1) - logsumexp(gaussian, axis=1)) / m
    expected = np.average(f, weights=np.exp(-(y**2) / (2 * q[0])))
    assert rsb.ppde(Shape(wave=-0.8), opf, T).value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("T", [0.0, 0.2])
def test_gradient_is_half_of_F_from_the_forward_spde(T):
    """Eq. 7.77: moving an overlap moves m by minus its jump, so df/dq = -jump F / 2."""
    alpha, q, m = 3.0, np.array([0.7, 0.8, 0.86, 0.9 if T else 1.0]), np.array([2.0, 3.0, 4.5])
    eta = (1 - q[-1]) / T if T else 0.3
    opf = rsb.StepOPF(q, m, None if T else eta)
    fields = rsb.ppde(Shape(step=1.0), opf, T)
    slopes = (fields.weights * rsb.spde(fields) * fields.m**2).sum(1)
    delta = eta + np.append(np.cumsum((m * np.diff(q))[::-1])[::-1], 0)
    force = np.cumsum(np.append(q[0] / delta[0] ** 2, np.diff(q) / delta[1:] / delta[:-1]))
    force = force - alpha * slopes

    gradient = jax.grad(rsb.free_energy, argnums=1)(rsb.Perceptron(alpha, 0.0, T), opf)
    jumps = np.diff(np.concatenate([[0], m, [1 / T] if T else []]))
    free = jumps.size
    np.testing.assert_allclose(gradient.q[:free], -jumps * force[:free] / 2, atol=2e-7)
    if T == 0:
        assert gradient.eta == pytest.approx(float(force[-1]) / 2, abs=1e-5)


def test_undeclared_jump_is_refused():
    opf = rsb.StepOPF([0.5, 0.8], [1.0])
    with pytest.raises(rsb.ConvergenceError, match="breakpoints"):
        rsb.ppde(Shape(step=1.0, shift=1.3), opf, 0.5)


def test_density_at_the_origin_is_nan():
    fields = rsb.ppde(Shape(wave=1.0), rsb.StepOPF([0.0, 0.6], [1.0]), 0.5)
    density = rsb.spde(fields)
    assert np.isnan(density[0]).all()
    assert (fields.weights * density)[1].sum() == pytest.approx(1, abs=1e-6)
