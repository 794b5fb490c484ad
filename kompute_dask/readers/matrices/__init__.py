"""Numeric matrices with named rows and columns: from text, Excel, Parquet, DataFrames and R's files."""

from typing import TYPE_CHECKING

from kompute_dask.config.reading import TableFormat
from kompute_dask.readers.matrices.matrix import Matrix, matrix_from_table
from kompute_dask.readers.matrices.r_files import R_SUFFIXES, read_r_frame
from kompute_dask.readers.tables import InputFile, Table, open_table

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Matrix", "is_r_file", "matrix_from_table", "open_r_table", "read_matrix"]


def is_r_file(source: "InputFile | pd.DataFrame") -> bool:
    return isinstance(source, InputFile) and source.suffix in R_SUFFIXES


def open_r_table(file: InputFile, form: TableFormat, *, square: bool = False) -> Table:
    table = open_table(read_r_frame(file, form.sheet, square=square), form)
    table.name = file.name
    return table


def read_matrix(source: "InputFile | pd.DataFrame", form: TableFormat, *, square: bool = False) -> Matrix:
    """`square` picks the correlation, not the scores, out of an R workspace that holds both."""
    if isinstance(source, InputFile) and is_r_file(source):
        return matrix_from_table(open_r_table(source, form, square=square))
    return matrix_from_table(open_table(source, form))
