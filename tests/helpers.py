import functools
import json
from pathlib import Path

import numpy as np

import rsbjax as rsb

HOT_GRID = {"gamma": [20.0, 100.0, 3000.0, 6000.0], "kappa": [0.0, 3.0]}


@functools.cache
def hot_sweep():
    """A sweep with all four phases."""
    model = rsb.HighTemperaturePerceptron(1.0)
    return rsb.sweep(model, HOT_GRID, tol=1e-6, opf=True, progress=False)


def assert_same_points(found):
    """A sweep of `HOT_GRID` agrees with `hot_sweep` within their errors."""
    expected = hot_sweep()
    assert found.phase.values.tolist() == expected.phase.values.tolist() and found.converged.all()
    for name in "free_energy", "energy", "entropy", "q_min", "q_ea", "eta":
        errors = found[f"{name}_error"].values + expected[f"{name}_error"].values
        assert (abs(found[name].values - expected[name].values) <= errors).all(), name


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


def assert_is_solution(point, sol):
    assert (point.phase.item(), point.stable.item()) == (str(sol.phase), bool(sol.stable))
    for name in sol.error.named():
        ours, theirs = float(point[name]), sol.to_dict()[name]
        errors = float(point[f"{name}_error"]) + sol.to_dict()["error"][name]
        assert ours == theirs or abs(ours - theirs) <= errors, name


def continuum_rows(name):
    return json.loads((Path(__file__).parent / "data" / "continuum.json").read_text())[name]


def assert_meets_row(sol, row, size=1e-6):
    """Each error bar covers the reference, and is within `size`; 10 times that for m, 100 for P."""

    def check(name, value, error, reference, size):
        assert abs(value - reference[0]) <= error + reference[1], name
        assert error <= size, name

    found, cold = sol.to_dict(), row["T"] == 0
    assert sol.phase == "SG-I"
    for name, reference in row["numbers"].items():
        most = 1e-4 if cold and name == "eta" else size
        check(name, found[name], found["error"][name], reference, most)
    heights = {float(q): height for q, height in row.get("beta_x", {}).items()}
    if row.get("beta_x_above_q_min", [0])[0]:
        heights[float(sol.q_min)] = row["beta_x_above_q_min"]
    for q, height in heights.items():
        check(q, sol.opf.beta_x(q), sol.opf.error.beta_x(q), height, 10 * size * height[0])
    for q, slope in row.get("beta_x_slope", {}).items():
        value, error = (P.scaled.density(float(q)) for P in (sol.overlaps, sol.overlaps.error))
        check(q, value, error, slope, 100 * size * slope[0])
