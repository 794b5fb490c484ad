"""Exports of the IMPC's Solr cores, which come as tables, as JSON or saved through R."""

import codecs
import json
from collections.abc import Iterable
from typing import Any

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.matrices import open_r_table
from kompute_dask.readers.matrices.r_files import R_SUFFIXES
from kompute_dask.readers.tables import InputFile, Table, open_table


def open_export(file: InputFile, form: TableFormat | None, expected: Iterable[str]) -> Table:
    if file.suffix in R_SUFFIXES:
        return open_r_table(file, form or TableFormat())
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
