import ast
import subprocess
import sys
from pathlib import Path

import pytest

import kompute_dask

PACKAGE = Path(kompute_dask.__file__).parent
ABOVE_STAGES = {"kompute_dask.cli", "kompute_dask.api"}
ABOVE_IO = ABOVE_STAGES | {"kompute_dask.stages", "kompute_dask.report", "kompute_dask.cluster"}
FILES_AND_DASK = {"kompute_dask.io", "dask", "distributed", "fsspec"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("layer", "forbidden"),
    [
        ("stats", ABOVE_IO | FILES_AND_DASK | {"kompute_dask.config", "kompute_dask.errors"}),
        ("config", ABOVE_IO | FILES_AND_DASK),
        ("io", ABOVE_IO),
        ("stages", ABOVE_STAGES | {"kompute_dask.report"}),
        ("report", ABOVE_STAGES),
    ],
)
def test_imports_run_one_way(layer, forbidden):
    imports = [(path, name) for path in (PACKAGE / layer).rglob("*.py") for name in imported_by(path)]
    assert imports
    assert [
        found for found in imports if any(f"{found[1]}.".startswith(f"{top}.") for top in forbidden)
    ] == []


def test_the_command_line_loads_nothing_heavy_before_a_command_runs():
    script = "import sys, kompute_dask.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True).split()
    assert "kompute_dask.cli.run" in loaded
    assert {"numpy", "pandas", "pyarrow", "dask", "numba"}.isdisjoint(loaded)
