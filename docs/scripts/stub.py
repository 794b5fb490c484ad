"""Write `kompute_dask/__init__.pyi`, from which an editor shows each keyword with its type and meaning.

Usage: python -m docs.scripts.stub
"""

import inspect
import re
import textwrap
from pathlib import Path

import kompute_dask as kd

STUB = Path(kd.__file__).with_suffix(".pyi")
HEAD = """# Generated from the settings by `python -m docs.scripts.stub`.
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from distributed import Client
from pandas import DataFrame

from kompute_dask.api.functions import Location

__version__: str
"""


def render():
    imports, functions = [], []
    for name in sorted(set(dir(kd)) - {"__version__"}):
        member = getattr(kd, name)
        if inspect.isfunction(member) and hasattr(member, "__signature__"):
            functions.append(_function(name, member))
        else:
            imports.append(f"from {member.__module__} import {name} as {name}\n")
    return "\n".join([HEAD, "".join(sorted(imports)), *functions])


def _function(name, function):
    signature = str(function.__signature__).replace("str | os.PathLike[str]", "Location")
    signature = re.sub(r"\b(?:pandas|kompute_dask)[\w.]*\.(?=[A-Z])", "", signature)
    # The signature has each keyword's type and default, so the docstring keeps only its meaning.
    text = re.sub(r"(?m)^(\w+) : .*\n    ", r"\1 : ", function.__doc__)
    parameters, returned = signature.rsplit(" -> ", 1)
    head = textwrap.fill(f"def {name}{parameters}", 160, subsequent_indent="    ", break_on_hyphens=False)
    return f"{head} -> {returned}:\n" + textwrap.indent(f'"""{text}\n"""\n', "    ")


if __name__ == "__main__":
    STUB.write_text(render(), encoding="utf-8")
