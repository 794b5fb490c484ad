"""Open an export of the IMPC's Solr, whether it was saved as a table, as JSON or through R."""

from collections.abc import Iterable
from typing import Any

from kompute_dask.config.reading import TableFormat
from kompute_dask.readers.matrices import is_r_file, open_r_table
from kompute_dask.readers.tables import Table, open_table


def open_export(source: Any, form: TableFormat | None, expected: Iterable[str]) -> Table:
    """As `open_table`, but the source may also be an R data file."""
    if is_r_file(source):
        return open_r_table(source, form or TableFormat())
    return open_table(source, form, expected)
