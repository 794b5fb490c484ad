"""Read numeric matrices with named rows and columns from text, Excel, Parquet, DataFrames or R."""

from typing import TYPE_CHECKING, TypeGuard

from kompute_dask.config.reading import TableFormat
from kompute_dask.readers.matrices.matrix import Matrix, matrix_part, stacked
from kompute_dask.readers.matrices.r_files import read_r_frame
from kompute_dask.readers.tables import InputFile, Table, open_table
from kompute_dask.readers.tables.files import R_SUFFIXES

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Matrix", "is_r_file", "open_r_table", "read_matrix"]


def is_r_file(source: object) -> TypeGuard[InputFile]:
    return isinstance(source, InputFile) and source.suffix in R_SUFFIXES


def open_r_table(file: InputFile, form: TableFormat, *, square: bool = False) -> Table:
    table = open_table(read_r_frame(file, form.sheet, square=square), form)
    table.name = file.name
    return table


def read_matrix(source: "InputFile | pd.DataFrame", form: TableFormat, *, square: bool = False) -> Matrix:
    """Read a matrix. `square` picks the correlation, not the scores, from an R workspace with both."""
    table = open_r_table(source, form, square=square) if is_r_file(source) else open_table(source, form)
    return stacked([matrix_part(table)])
