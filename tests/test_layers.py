"""Imports run one way. Those inside functions and under TYPE_CHECKING count too."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "rsbjax"

# From the top down. A part imports only from lower rows, and from none beside it.
LAYERS = [
    "__main__",
    "cli",
    "__init__",
    "plot two_layer",
    "analysis",
    "sweeps",
    "solver toolkit simulate",
    "observables io",
    "ansatz",
    "models",
    "replica",
    "pde",
    "order",
    "errors _core optim",
]
DEPTH = {part: depth for depth, row in enumerate(LAYERS) for part in row.split()}


def part_of(module):
    """Its entry in LAYERS."""
    return (*module.split("."), "__init__")[1]


def imported_names(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def import_graph(folder):
    """The package's own modules that each of its modules imports."""
    names = {}
    for path in folder.rglob("*.py"):
        package = ".".join(path.parent.relative_to(folder.parent).parts)
        module = f"{package}.{path.stem}".removesuffix(".__init__")
        names[module] = list(imported_names(path.read_text(encoding="utf-8"), package))
    return {
        module: {name if name in names else name.rpartition(".")[0] for name in found} & set(names)
        for module, found in names.items()
    }


def against_the_order(graph):
    return sorted(
        f"{module} imports {other}"
        for module, others in graph.items()
        for other in others
        if part_of(other) != part_of(module) and DEPTH[part_of(other)] <= DEPTH[part_of(module)]
    )


@pytest.fixture(scope="module")
def graph():
    return import_graph(PACKAGE)


def test_every_part_has_a_layer(graph):
    assert set(map(part_of, graph)) == set(DEPTH)


def test_imports_run_down_the_layers(graph):
    assert against_the_order(graph) == []


def test_no_modules_import_each_other(graph):
    TopologicalSorter(graph).prepare()  # raises CycleError, which lists the modules


@pytest.mark.parametrize(
    "source",
    [
        "import rsbjax.solver.solve",
        "from rsbjax import solve",
        "from ..solver import solve",
        "def late():\n    from rsbjax.solver.solve import solve",
        "if TYPE_CHECKING:\n    from rsbjax.solver.solve import solve",
    ],
)
def test_an_upward_import_is_seen(tmp_path, source):
    files = {"__init__": "", "solver/solve": "", "pde/grid": source}
    for name, text in files.items():
        path = tmp_path / "rsbjax" / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    assert len(against_the_order(import_graph(tmp_path / "rsbjax"))) == 1
