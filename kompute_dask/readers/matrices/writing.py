"""Write a matrix with named rows as CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence

import numpy as np

from kompute_dask.readers.matrices.matrix import guarded


def matrix_csv(header: Sequence[str], rows: Iterable[tuple[str, np.ndarray]]) -> bytes:
    """Named rows of numbers, with every digit kept and NaN left empty."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(guarded, header))
    for name, values in rows:
        writer.writerow([guarded(name), *("" if math.isnan(value) else value for value in values.tolist())])
    return text.getvalue().encode()
