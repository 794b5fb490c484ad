"""Data for the page's scripts, in few bytes."""

import base64
import gzip
import json
from typing import Any

import numpy as np
import pandas as pd

# Up to this size data stays plain JSON, where a text search of the file finds it.
PLAIN_BYTES = 20_000
# The page rounds these again, and must arrive at the digits that stand in the plot beside them.
_P_VALUES = ("p", "q", "before", "after")


def packed(value: Any, plain_bytes: int = PLAIN_BYTES) -> Any:
    """The value itself or, if it is large, the base64 text of its gzipped JSON."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    if len(text) <= plain_bytes:
        return value
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def script_json(value: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")


def rounded(values: np.ndarray, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values.tolist()]


def columns(table: pd.DataFrame) -> dict[str, Any]:
    """Numbers to a few digits; text as each distinct value once, in order, and a code for each row."""
    encoded: dict[str, Any] = {}
    for name, column in table.items():
        if pd.api.types.is_integer_dtype(column):
            encoded[str(name)] = {"values": column.tolist()}
        elif pd.api.types.is_float_dtype(column):
            encoded[str(name)] = {"values": rounded(column.to_numpy(), 6 if name in _P_VALUES else 3)}
        else:
            codes, levels = pd.factorize(column.fillna(""), sort=True)
            encoded[str(name)] = {"levels": levels.tolist(), "codes": codes.tolist()}
    return encoded
