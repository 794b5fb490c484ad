"""Exports of the IMPC's Solr cores, which come as tables or as JSON."""

import codecs
import json
from collections.abc import Iterable
from typing import Any

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables import InputFile, Table, open_table


def open_export(file: InputFile, form: TableFormat | None, expected: Iterable[str]) -> Table:
    if holds_json(file):
        return documents_table(file, read_json(file))
    return open_table(file, form, expected)


def holds_json(file: InputFile) -> bool:
    with file.open() as stream:
        return stream.read(1024).removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"["))


def read_json(file: InputFile) -> Any:
    with file.open() as stream:
        try:
            return json.load(stream)
        except ValueError as error:
            raise InputError(f"{file.name} is not whole JSON ({error}). Export it again.") from None


def documents_table(file: InputFile, content: Any) -> Table:
    """A Solr reply, or a list of its documents. Lists are joined with commas, as in Solr's CSV."""
    import pandas as pd

    reply = content.get("response") if isinstance(content, dict) else None
    documents = reply.get("docs") if isinstance(reply, dict) else content
    if not isinstance(documents, list) or not all(isinstance(document, dict) for document in documents):
        raise InputError(
            f"{file.name} holds no Solr documents (response.docs). Export it again, as CSV or JSON."
        )
    frame = pd.DataFrame(documents, dtype=object)
    table = open_table(frame.map(lambda cell: ",".join(map(str, cell)) if isinstance(cell, list) else cell))
    table.name = file.name
    return table
