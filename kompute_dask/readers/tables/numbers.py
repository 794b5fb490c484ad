"""Parse numbers written with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.config.reading import DecimalMark
from kompute_dask.interpret.columns import only
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.missing import means_missing

_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[, '’])\d{3}((?P=mark)\d{3})*(\.\d*)?", re.ASCII)
_EITHER_WAY = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_SHOWS_MARK: dict[DecimalMark, str] = {
    "point": r"^\s*[+-−]?[\d, '’]*\.\d+([eE][+-]?\d+)?\s*$",
    "comma": r"^\s*[+-−]?[\d. '’]*,\d+([eE][+-]?\d+)?\s*$",
}
_HAS_A_WORD = r"[^\P{L}eE]|[<>:/=]|^\P{Nd}*$"
_SWAP_MARKS = str.maketrans(",.", ".,")
_WHICH_MARK = "may have a decimal mark or a thousands separator. Give --decimal point or --decimal comma."


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def shown_mark(texts: pa.Array) -> DecimalMark | None:
    """The decimal mark of the first number that is not ambiguous."""
    clear = texts.filter(pc.invert(pc.match_substring_regex(texts, _EITHER_WAY)))
    first = {
        mark: pc.index(pc.match_substring_regex(clear, pattern), True).as_py()
        for mark, pattern in _SHOWS_MARK.items()
    }
    return min((mark for mark in first if first[mark] >= 0), key=first.__getitem__, default=None)


def parse_numbers(
    column: pa.Array,
    *,
    stated: DecimalMark | None,
    usual: DecimalMark | None,
    detect_mark: Callable[[], DecimalMark | None],
    missing: Collection[str],
    words_are_missing: bool = False,
) -> NDArray[np.float64]:
    """Parse a column as floats, with NaN where missing.

    The decimal mark is the `stated` one; else the format's `usual` one if no cell has a comma; else the one
    that `detect_mark` finds in the file.
    """
    if is_numeric(column.type):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        texts = column if pa.types.is_string(column.type) else cells.encode(column).dictionary_decode()
        texts = only(texts, pc.invert(pc.is_in(texts, pa.array([*cells.MISSING, *missing]))))
        if words_are_missing:
            texts = pc.if_else(pc.match_substring_regex(texts, _HAS_A_WORD), None, texts)
        has_comma = pc.match_substring(texts, ",").true_count > 0
        mark = stated or (None if has_comma else usual) or detect_mark()
        values = _parse_texts(texts, mark, stated is not None, missing)
    codes = [float(text) for text in missing if _PLAIN.fullmatch(text)]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _parse_texts(
    texts: pa.Array, mark: DecimalMark | None, is_stated: bool, missing: Collection[str]
) -> NDArray[np.float64]:
    with suppress(pa.ArrowInvalid):
        if mark == "point":
            return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if mark == "comma" and not pc.match_substring(texts, ".").true_count:
            return pc.replace_substring(texts, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    distinct = cells.labels(texts)
    values = np.full(len(distinct.dictionary) + 1, np.nan)
    problems = {}
    for code, text in enumerate(distinct.dictionary.to_pylist()):
        try:
            if not means_missing(text, missing):
                values[code] = _parse_one(text, mark, is_stated)
        except ValueError as error:
            problems[code] = str(error)
    if problems:
        raise cells.BadCell(cells.codes(distinct), problems)
    return values[cells.codes(distinct)]


def _parse_one(text: str, mark: DecimalMark | None, is_stated: bool) -> float:
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").lower()
    either_way = re.match(_EITHER_WAY, plain)
    if mark is None and either_way:
        raise ValueError(_WHICH_MARK)
    if mark == "comma":
        plain = plain.translate(_SWAP_MARKS)
    if _PLAIN.fullmatch(plain):
        return float(plain)
    if thousands := _THOUSANDS.fullmatch(plain):
        if either_way and not is_stated:
            raise ValueError(_WHICH_MARK)
        return float(plain.replace(thousands["mark"], ""))
    if _PLAIN.fullmatch(plain.translate(_SWAP_MARKS)):
        raise ValueError(
            f"does not have the decimal {mark} that this file is read with. "
            "Use one decimal mark throughout, or change --decimal."
        )
    raise ValueError("is not a number. Correct it, or list it in --missing-values if it stands for no value.")
