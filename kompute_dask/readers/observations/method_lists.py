"""Read the IMPC's MethodMap.conf and ExceptionMap.list."""

import re
from collections.abc import Iterator

from kompute_dask.errors import InputError
from kompute_dask.readers.tables import cells, find_files, name_key

_IS_REFERENCE_RANGE = {"rr": True, "referencerange": True}
_IS_REFERENCE_RANGE |= dict.fromkeys(("mm", "mixedmodel", "fe", "fisher"), False)
_END_MARKER = "0"  # the 'method' of the line that the IMPC keeps at the end of its map
_ENTRY = re.compile(r"(.+?)\s*[:=,;\t]\s*([^:=,;\t]+)[,;]*")


def read_method_map(source: str, encoding: str) -> frozenset[str]:
    """The parameters that get a reference range, in lower case."""
    listed: dict[str, bool] = {}
    for place, line in _lines(source, encoding):
        entry = _ENTRY.fullmatch(line)
        if entry and name_key(entry[2]) == _END_MARKER:
            continue
        if not entry or name_key(entry[2]) not in _IS_REFERENCE_RANGE:
            raise InputError(
                f"{place}: {line[:60]!r} is not a parameter and its method. "
                "Write it like IMPC_ABR_002_001:RR (reference range), or with MM (mixed model)."
            )
        is_range = _IS_REFERENCE_RANGE[name_key(entry[2])]
        if listed.setdefault(_unquoted(entry[1]), is_range) != is_range:
            raise InputError(f"{place}: {entry[1]!r} has another method further up. Keep one of the lines.")
    return frozenset(parameter for parameter, is_range in listed.items() if is_range)


def read_exception_list(source: str, encoding: str) -> frozenset[str]:
    """The parameters and procedures to leave out, in lower case. Marker lines stay, and match nothing."""
    return frozenset(_unquoted(line.rstrip(",;")) for _, line in _lines(source, encoding))


def _unquoted(text: str) -> str:
    return cells.fold(cells.tidy(text).strip("\"'"))


def _lines(source: str, encoding: str) -> Iterator[tuple[str, str]]:
    """Yield each line that is no comment and not empty, after its file and number for messages."""
    n_lines = 0
    for file in find_files([source]):
        with file.open() as stream:
            content = stream.read()
        try:
            text = content.decode(encoding)
        except UnicodeError:
            raise InputError(
                f"{file.name} is not {encoding} text. Save it as UTF-8, or give --encoding."
            ) from None
        for number, line in enumerate(text.splitlines(), 1):
            line = line.removeprefix("\ufeff").partition("#")[0].strip()
            if name_key(line) and not line.startswith("```"):
                n_lines += 1
                yield f"{file.name}, line {number}", line
    if not n_lines:
        raise InputError(f"{file.name} is empty. Download it again, or leave out the option that names it.")
