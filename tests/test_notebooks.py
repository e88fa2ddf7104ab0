"""The notebooks run, give the right numbers, and are stored with their figures.

As a script, this runs the notebooks that are named, or all of them, and stores their outputs:

    python tests/test_notebooks.py [notebooks/01-tour.ipynb ...]
"""

import ast
import json
import re
import sys
import tempfile
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from scipy.optimize import brentq
from scipy.stats import norm

from rsbjax._core import notice

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))

slow = pytest.mark.slow


def execute(notebook):
    """Run it in a kernel of its own, in an empty directory."""
    with tempfile.TemporaryDirectory() as directory:
        client = NotebookClient(notebook, timeout=900, record_timing=False, coalesce_streams=True)
        client.execute(cwd=directory)
    return notebook


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def assert_presentable(notebook):
    """Every cell has run, every figure shows, and nothing else is among the outputs."""
    for count, cell in enumerate(code_cells(notebook), 1):
        assert cell.execution_count == count
        figures = sum("image/png" in output.get("data", {}) for output in cell.outputs)
        assert figures == cell.source.count("plt.show()"), cell.source
        for output in cell.outputs:
            warned = output.get("name") == "stderr" and output.text.strip() != notice._MESSAGE
            assert output.output_type != "error" and not warned, output
            assert set(output.get("data", {})) <= {"text/plain", "text/html", "image/png"}
            text = output.get("text", "") + output.get("data", {}).get("text/plain", "")
            assert not re.search(r"(?<![\w)])/\w+/\w", text), "a path"


def results(name, **expressions):
    """The values of these expressions after the notebook's last cell."""
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    values = ", ".join(f"np.asarray({source}).tolist()" for source in expressions.values())
    notebook.cells.append(nbformat.v4.new_code_cell(f"import json; print(json.dumps([{values}]))"))
    assert_presentable(execute(notebook))
    found = json.loads(notebook.cells[-1].outputs[0].text)
    return dict(zip(expressions, found, strict=True))


def gardner(kappa):
    """The capacity of uncorrelated patterns, Györgyi's Eq. 7.91."""
    return 1 / ((1 + kappa**2) * norm.cdf(kappa) + kappa * norm.pdf(kappa))


def test_every_notebook_is_listed():
    listed = re.findall(r"\]\((\S+\.ipynb)\)", (FOLDER / "README.md").read_text("utf-8"))
    assert listed == [path.name for path in NOTEBOOKS] and len(listed) == 6


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_notebook(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert_presentable(notebook)
    assert set(notebook.metadata) == {"kernelspec", "language_info"}
    assert not any(cell.metadata for cell in notebook.cells)
    assert path.stat().st_size < 600_000

    source = "\n".join(cell.source for cell in code_cells(notebook))
    assert "plt.show()" in source
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", ""), *(alias.name for alias in node.names)]
            assert "rsbjax" not in names or ast.unparse(node) == "import rsbjax as rsb"
            assert not any(name.startswith(("rsbjax.", "_")) for name in names)


# Numbers that no comment explains are from programs that share no code with rsbjax, as those of
# reference.py are.


@slow
def test_tour():
    found = results(
        "01-tour",
        ladder="[s.free_energy for s in restricted.values()]",
        full="[sol.free_energy, sol.error.free_energy, sol.q_min]",
        violated="violated",
        stable="[s.stable for s in (*restricted.values(), warm, hot)]",
        warm="[warm.free_energy, hot.free_energy]",
    )
    f, error, q_min = found["full"]
    assert abs(f - 0.1175885704) <= error + 1e-9 and q_min == pytest.approx(0.75999, abs=5e-4)
    assert found["ladder"][:2] == pytest.approx([0.09751603497, 0.1172925974], abs=1e-8)
    assert found["violated"] == pytest.approx(0.1175885704 / 3, abs=1e-6)
    assert found["warm"] == pytest.approx([0.4280984977, 0.954021753], abs=1e-7)
    assert found["stable"] == [False, False, False, True, True]


@slow
def test_gyorgyi():
    found = results(
        "02-gyorgyi",
        capacity="[kappas, alpha_c]",
        meetings="meetings.sort_values('kappa')[['kappa', 'gamma']]",
        phases="[str(s.phase) for s in examples.values()]",
        converged="[plane.converged.all(), full.converged.all(), symmetric.converged.all()]",
        onset="onset.value",
        f="[s.free_energy for s in (*cooled.values(), theory)]",
        simulated="[run.mean for run in runs.values()]",
    )
    kappa, alpha = np.array(found["capacity"])
    np.testing.assert_allclose(alpha, gardner(kappa), rtol=1e-9)
    meetings = [[2.044548458, 118.2654868], [2.382045216, 259.7064999]]
    np.testing.assert_allclose(found["meetings"], meetings, rtol=1e-6)
    assert found["phases"] == ["RS", "1RSB", "SG-IV", "SG-I"] and all(found["converged"])
    assert found["onset"] == pytest.approx(36.62108767, rel=1e-7)
    f = [0.1175885704, 0.1681287977, 0.4280984977, 0.1358402603]
    assert found["f"] == pytest.approx(f, abs=1e-7)
    # Györgyi's own simulation, section VII B 5.
    assert found["simulated"] == pytest.approx([0.15, 0.15], abs=0.02)


@slow
def test_correlated_patterns():
    found = results(
        "03-correlated-patterns",
        kappa="kappas",
        curves="list(per_input.values())",
        digits="[digits.spectrum.rank, capacities['theory']]",
        simulated="[capacities['Gaussian'], capacities['digits']]",
        margins="[[r.mean for r in margins['digits']], predicted]",
    )
    # Bethge, Kühn and Horner's Eq. 22.
    bits = np.arange(1, 6)[:, None]
    expected = gardner(np.array(found["kappa"]) * 2 ** (bits / 2)) * (2**bits - 1) / bits
    np.testing.assert_allclose(found["curves"], expected, rtol=1e-8)
    # Three of the 64 pixels are dark in every image.
    assert found["digits"] == pytest.approx([61, 2 * 61 / 64])
    gaussian, real = found["simulated"]
    assert gaussian == pytest.approx(2 * 61 / 64, abs=0.06) and real < gaussian - 0.1
    simulated, predicted = np.array(found["margins"])
    np.testing.assert_allclose(simulated[:4], predicted[:4], rtol=0.1)


def errors_of_convex_loss(linear, square, rounded):
    """At alpha = kappa = 1, Gaussian fields z move up by 1 in the mean square, which fixes eta."""
    r = np.linspace(0, 12, 100_001)
    force = linear + 2 * square * r - rounded * np.expm1(-r)

    def excess(eta):
        z = 1 - r - eta * force
        short = -np.trapezoid((eta * force) ** 2 * norm.pdf(z), z)
        return short + norm.expect(lambda z: (1 - z) ** 2, lb=z[0], ub=1) - 1

    return norm.cdf(1 - brentq(excess, 0.1, 20) * linear)


@slow
def test_gradients():
    found = results(
        "04-gradients",
        fit="fit.free_energy",
        errors="[history[0], reached, counted, hinge_errors]",
        weights="[start.weights(), loss.weights()]",
        fractions="fractions",
        slopes="[slopes[0], differences]",
    )
    assert (np.diff(found["fractions"]) < 0).all()
    gradient, differences = np.array(found["slopes"])
    assert np.linalg.norm(gradient - differences) < 1e-4 * np.linalg.norm(differences)
    assert 0.1175885704 - 1e-5 < found["fit"] < 0.1175885704

    first, last = (errors_of_convex_loss(*weights) for weights in found["weights"])
    hinge = errors_of_convex_loss(1, 0, 0)
    assert found["errors"] == pytest.approx([first, last, last, hinge], abs=1e-6)
    assert hinge < last < hinge + 0.01 < first


@slow
def test_phase_diagrams():
    found = results(
        "05-phase-diagrams",
        converged="[ds.converged.all(), wide.converged.all()]",
        f="ds.free_energy.sel(alpha=3.0, T=[0.0, 0.5])",
        ends="[melting.value, *lines.alpha.values[lines['T'].values == 0]]",
        kinds="traced.kind.values",
        same="[ds.equals(again), ds.equals(loaded)]",
    )
    assert all(found["converged"]) and all(found["same"])
    assert found["f"] == pytest.approx([0.1175885704, 0.954021753], abs=1e-7)
    assert found["ends"] == pytest.approx([0.2122859443, gardner(0)], rel=1e-7)
    assert {"RS to SG-I", "RS to 1RSB", "1RSB to SG-IV", "SG-IV to SG-I"} <= set(found["kinds"])


@slow
def test_beyond_the_sphere():
    found = results(
        "06-beyond-the-sphere",
        sk="[s.free_energy for s in ladder.values()]",
        three="[ground.free_energy, *(t.value for t in temperatures)]",
        discrete="[ising.alpha, binary.alpha]",
        negative="[[c.alpha for c in negative[k].values()] for k in (-0.5, -1.0)]",
    )
    # Published: the last by Oppermann, Schmidt and Sherrington.
    sk = [-0.7978846, -0.7652594, -0.7636080, -0.7633135, -0.7631667265]
    assert found["sk"] == pytest.approx(sk, abs=2e-7)
    # Published: by El Alaoui and Montanari, and by Rizzo.
    assert found["three"][0] == pytest.approx(-0.8132, abs=1e-4)
    assert found["three"][1:] == pytest.approx([0.681598, 0.651385, 0.24026], abs=5e-6)
    assert found["discrete"] == pytest.approx([0.8330785997, 0.5897376501], abs=2e-9)
    negative = [
        [4.770098883, 4.70014, 4.69724, 4.69659724],
        [13.27319984, 12.31963, 12.28722, 12.2805692],
    ]
    np.testing.assert_allclose(found["negative"], negative, rtol=2e-6)


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        print(path, flush=True)
        executed = execute(nbformat.read(path, as_version=4))
        assert_presentable(executed)
        nbformat.write(executed, path)
