"""The API shows its keywords to `help` and to an editor."""

import ast
import inspect
import pydoc

import pytest

import kompute_dask as kd
from docs.scripts import stub
from kompute_dask.cli.main import commands


@pytest.mark.parametrize("name", ["run", "analyse", "resample", "impute", "diseases", "simulate", "fetch"])
def test_every_option_of_a_command_is_a_keyword_with_its_meaning(name):
    function, options = getattr(kd, name), commands().commands[name].params
    keywords, shown = inspect.signature(function).parameters, pydoc.render_doc(function)
    for option in (option for option in options if option.name not in ("config", "sources", "out")):
        assert keywords[option.name].kind == inspect.Parameter.KEYWORD_ONLY
        assert option.help.partition("  [default")[0] in shown


def test_help_gives_types_and_defaults():
    assert "min_mice: int = 4, alpha: float = 0.0001" in " ".join(pydoc.render_doc(kd.analyse).split())


def test_the_stub_is_current_and_has_every_public_name():
    text = stub.STUB.read_text(encoding="utf-8")
    assert text == stub.render(), "run python -m docs.scripts.stub"
    nodes = ast.parse(text).body
    named = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    named |= {alias.asname for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert named - {None} == set(dir(kd)) - {"__version__"}
    assert (stub.STUB.parent / "py.typed").exists()
