import numpy as np

import rsbjax as rsb


def perceptron(alpha, kappa, T, b):
    return rsb.Perceptron(alpha, kappa, T, potential=rsb.Power(b))


def assert_covers(sol, name, expected, slack=None):
    """The reported error covers the distance from a reference value, given to 10 digits."""
    if expected is None:
        return
    value, error = float(getattr(sol, name)), float(getattr(sol.error, name))
    if np.isinf(expected):
        assert (value, error) == (expected, 0)
    else:
        rounding = 5e-10 * 10 ** np.floor(np.log10(abs(expected))) if expected else 0
        assert abs(value - expected) <= error + (rounding if slack is None else slack), name


def panels(edges, count=12):
    """Gauss-Legendre nodes and weights between `edges`."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    half = np.diff(edges)[:, None] / 2
    return (np.array(edges)[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()
