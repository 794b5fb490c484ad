"""Round whole columns of numbers to the texts that the page shows. NaN becomes null."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.report.wording import Row, p_text
from kompute_dask.stats.comparisons import Floats, Integers

# Texts of this type are numbers: the page sorts them by value, and saves them without quotes.
FIGURE = pa.large_string()
_LARGEST_FIXED = 1e12
# Extended precision keeps a product on the right side of a tie, so that it rounds as `format` does.
_POWERS = np.logspace(0, 300, 301, dtype=np.longdouble)


def fixed(values: Any, decimals: int | Integers = 0, sign: str = "") -> pa.Array:
    """As `format(value, f"{sign}z.{decimals}f")`; each row may have decimals of its own."""
    numbers = np.asarray(values, float)
    is_known = np.abs(numbers) < _LARGEST_FIXED
    known, places = numbers[is_known], np.broadcast_to(decimals, len(numbers))[is_known]
    digits, unit = np.rint(np.abs(known) * _POWERS[places]).astype(int), 10**places
    parts = (
        pa.array([sign, "-"]).take(1 * ((known < 0) & (digits > 0))),
        pa.array(digits // unit).cast(pa.string()),
        pa.array(["", "."]).take(1 * (places > 0)),
        pc.utf8_slice_codeunits(pa.array(digits % unit + unit).cast(pa.string()), 1),
    )
    texts = _scattered(pc.binary_join_element_wise(*parts, ""), is_known)
    if (np.abs(numbers) >= _LARGEST_FIXED).any():
        return pc.coalesce(texts, formatted(np.where(is_known, np.nan, numbers), f"{{:{sign}.3g}}".format, 3))
    return texts


def significant(values: Any, digits: int) -> pa.Array:
    """Numbers with so many digits, or all those before the point. The page writes them in full."""
    return pa.array(_rounded(np.asarray(values, float), digits), from_pandas=True)


def formatted(values: Any, form: Callable[[float], str], digits: int) -> pa.Array:
    """For a form that shows at most so many digits. It is called once for each distinct text."""
    numbers = np.asarray(values, float)
    known = numbers[is_known := np.isfinite(numbers)]
    rounded = _rounded(known, digits)
    # A form may change at a round number, which is reached from both sides.
    key = np.where(known < rounded, np.nextafter(rounded, -np.inf), rounded)
    _, first, place = np.unique(key, return_index=True, return_inverse=True)
    return _scattered(pa.array(map(form, known[first].tolist()), pa.string()).take(place), is_known)


def p_figures(values: Any) -> pa.Array:
    return formatted(values, p_text, 2)


def by_distinct(
    rows: pa.Table, keys: Sequence[str], word: Callable[[Row], str], where: np.ndarray | None = None
) -> pa.Array:
    """`word` of each row, or of those `where` says. It is called once for all rows that agree in `keys`."""
    where = np.ones(len(rows), bool) if where is None else where
    places, group = np.flatnonzero(where), np.zeros(where.sum(), int)
    for name in keys:
        coded = rows[name].take(places).combine_chunks().dictionary_encode("encode")
        group = np.unique(group * len(coded.dictionary) + coded.indices.to_numpy(), return_inverse=True)[1]
    examples = rows.take(places[np.unique(group, return_index=True)[1]])
    return _scattered(pa.array(map(word, examples.to_pylist()), pa.string()).take(group), where).cast(
        pa.string()
    )


def joined_text(*parts: Any) -> pa.Array:
    """Columns and constants end to end; null where any is null."""
    texts = (part if isinstance(part, str) else part.cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, "")


@np.errstate(divide="ignore", invalid="ignore")
def _rounded(numbers: Floats, digits: int) -> Floats:
    decimals = np.nan_to_num(digits - 1 - np.floor(np.log10(np.abs(numbers)))).clip(0, len(_POWERS))
    power = _POWERS.take(decimals.astype(int), mode="clip")
    return np.where(decimals < len(_POWERS), (np.rint(numbers * power) / power).astype(float), numbers)


def _scattered(texts: pa.Array, where: np.ndarray) -> pa.Array:
    return texts.cast(FIGURE).take(pa.array(np.cumsum(where) - 1, mask=~where))
