import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import kompute_dask

PACKAGE = Path(kompute_dask.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
# A layer imports only from those after it.
LAYERS = [
    "cli",
    "api",
    "stages",
    "steps",
    "report",
    "engine",
    "readers",
    "interpret",
    "storage",
    "config",
    "stats",
    "jit",
]
FILES_AND_DASK = {"dask", "distributed", "fsspec"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_run_one_way(layer):
    forbidden = {f"kompute_dask.{higher}" for higher in LAYERS[: LAYERS.index(layer)]}
    forbidden |= FILES_AND_DASK if layer in ("config", "stats", "jit") else set()
    imports = [(path, name) for path in (PACKAGE / layer).rglob("*.py") for name in imported_by(path)]
    assert imports
    assert [
        found for found in imports if any(f"{found[1]}.".startswith(f"{top}.") for top in forbidden)
    ] == []


def test_the_command_line_loads_nothing_heavy_before_a_command_runs():
    script = "import sys, kompute_dask.cli.main as m; m.commands(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True).split()
    assert "kompute_dask.stages.registry" in loaded
    assert {"numpy", "pandas", "pyarrow", "dask", "numba"}.isdisjoint(loaded)


def test_only_the_table_of_methods_tells_methods_apart():
    comparison = re.compile(
        r"[=!]= (MIXED_MODEL|FISHER|REFERENCE_RANGE|.(mixed_model|fisher|reference_range)\b)"
    )
    sources = (path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".js", ".html"))
    assert [path.name for path in sources if comparison.search(path.read_text(encoding="utf-8"))] == []


def test_no_stage_imports_another():
    for folder in (path.parent for path in PACKAGE.glob("stages/*/__init__.py")):
        imports = (name for path in folder.rglob("*.py") for name in imported_by(path))
        used = {name.split(".")[2] for name in imports if name.startswith("kompute_dask.stages.")}
        assert used <= {folder.name, "definition", "registry"}, folder.name


def test_only_jit_imports_numba_or_llvm():
    users = {path for path in SOURCES for name in imported_by(path) if name.startswith(("numba", "llvmlite"))}
    assert {path.parent.name for path in users} == {"jit"}


def test_no_class_name_is_defined_twice():
    nodes = (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_table_of_analyses_spells_their_names():
    spelt = re.compile(r'(?<!"mode": )"(standard|windowed|calibrated)"')
    assert [path.name for path in SOURCES if spelt.search(path.read_text(encoding="utf-8"))] == [
        "analyses.py"
    ]
