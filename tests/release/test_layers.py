import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kompute_dask

PACKAGE = Path(kompute_dask.__file__).parent
# From the doors down. A room imports only from those after it.
ROOMS = ["cli", "api", "stages", "report", "engine", "readers", "storage", "config", "stats"]
FILES_AND_DASK = {"dask", "distributed", "fsspec"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", ROOMS[2:])
def test_imports_run_one_way(layer):
    forbidden = {f"kompute_dask.{room}" for room in ROOMS[: ROOMS.index(layer)]}
    forbidden |= FILES_AND_DASK if layer in ("config", "stats") else set()
    imports = [(path, name) for path in (PACKAGE / layer).rglob("*.py") for name in imported_by(path)]
    assert imports
    assert [
        found for found in imports if any(f"{found[1]}.".startswith(f"{top}.") for top in forbidden)
    ] == []


def test_the_command_line_loads_nothing_heavy_before_a_command_runs():
    script = "import sys, kompute_dask.cli.main as m; m.commands(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True).split()
    assert "kompute_dask.stages.analyse" in loaded
    assert {"numpy", "pandas", "pyarrow", "dask", "numba"}.isdisjoint(loaded)


def test_only_the_table_of_methods_tells_methods_apart():
    comparison = re.compile(
        r"[=!]= (MIXED_MODEL|FISHER|REFERENCE_RANGE|.(mixed_model|fisher|reference_range)\b)"
    )
    sources = (path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".js", ".html"))
    assert [path.name for path in sources if comparison.search(path.read_text(encoding="utf-8"))] == []
