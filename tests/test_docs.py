"""The examples in the manual run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(page):
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)), names
    )
    return names


@pytest.mark.slow
def test_usage():
    names = run("docs/usage.md")
    assert 0.117 < names["fit"].free_energy < 0.1175885704
    assert names["batch"].converged.all()
