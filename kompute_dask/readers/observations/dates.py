"""Parse dates, in the many forms that people and programs write, into days since 1970."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.config.reading import DateOrder
from kompute_dask.readers.observations.schema import UNKNOWN
from kompute_dask.readers.tables import cells

FIRST_YEAR, LAST_YEAR = 1970, 2099
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_LAST_CENTURY_FROM = 69  # in two-digit years, as in POSIX
_EPOCH = datetime.date(1970, 1, 1)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_CLOCK = re.compile(
    r"(t|\bat )?\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\b\.?)?( ?(z|[a-z]{3,4})\b)?( ?[+-]\d\d:?(\d\d)?)?"
)
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b|[年月日]")
_PLAIN_DAY = r"^(19[7-9]|20\d)\d-\d\d-\d\d$"
_ISO_DAY = r"^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d.*$"
# A date that has lost its format in a spreadsheet. Only 1990 to 2049, beyond R's count of days.
_EXCEL_SERIAL, _EXCEL_SERIALS, _EXCEL_1970 = (
    re.compile(r"([0-9]{5})([.,][0-9]+)?"),
    range(32874, 54789),
    25569,
)
_MILLISECONDS, _MILLISECONDS_TO_2100 = re.compile(r"[1-4][0-9]{9}000"), 4_102_444_800_000  # pandas' JSON
_ORDER_HELP = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

Readings = dict[DateOrder, int]


def date_texts(column: pa.Array, zone: str | None) -> pa.DictionaryArray:
    """A column of dates as text. Times of day are cut off, which leaves few distinct values to parse."""
    if pa.types.is_timestamp(column.type):
        if column.type.tz:
            column = pc.local_timestamp(column.cast(pa.timestamp(column.type.unit, zone or column.type.tz)))
        column = column.cast(pa.date32(), safe=False)
    texts = cells.labels(column)
    if zone:
        return cells.relabel(texts, lambda text: _in_zone(text, zone))
    return cells.renamed(texts, pc.replace_substring_regex(texts.dictionary, _ISO_DAY, r"\1"))


def parse_days(
    texts: pa.DictionaryArray, stated: DateOrder | None, survey: Callable[[], list[DateOrder]]
) -> NDArray[np.int32]:
    """Days since 1970. Where the order matters, it is the stated one, else any that the file allows."""
    codes = cells.codes(texts)
    days = np.full(len(texts.dictionary) + 1, UNKNOWN, np.int32)
    if pc.all(pc.match_substring_regex(texts.dictionary, _PLAIN_DAY)).as_py():
        with suppress(pa.ArrowInvalid):
            days[:-1] = texts.dictionary.cast(pa.date32()).cast(pa.int32())
            return days.take(codes)
    in_use, problems = np.bincount(codes, minlength=len(days)), {}
    for code, text in enumerate(texts.dictionary.to_pylist()):
        if in_use[code]:
            try:
                days[code] = _day(text, stated, survey)
            except ValueError as error:
                problems[code] = str(error)
    if problems:
        raise cells.BadCell(codes, problems)
    return days[codes]


def is_date(text: str) -> bool:
    return bool(_readings(text, None)[0])


def possible_orders(texts: Iterable[str]) -> list[DateOrder]:
    """The orders under which all these dates exist. It stops reading when one is left."""
    orders = list(ORDERS)
    for text in texts:
        readings, is_open = _readings(text, None)
        if is_open and readings:
            orders = [order for order in orders if order in readings] or orders
            if len(orders) == 1:
                break
    return orders


def _day(text: str, stated: DateOrder | None, survey: Callable[[], list[DateOrder]]) -> int:
    readings, is_open = _readings(text, stated)
    if is_open and readings:
        orders = [stated] if stated else survey()
        readings = {order: readings[order] for order in orders if order in readings}
        if not readings:
            raise ValueError(
                f"is not a date with the {_ORDER_HELP[orders[0]]}, as this file is read. "
                "Correct it, or change --date-order."
            )
    days = set(readings.values())
    if not days:
        raise ValueError(
            f"is not a date from {FIRST_YEAR} to {LAST_YEAR}. Write it like 2024-03-31, or "
            "give a column of batch labels as --column batch=HEADER."
        )
    if len(days) > 1:
        options = " or ".join(f"--date-order {order} ({_ORDER_HELP[order]})" for order in readings)
        raise ValueError(f"is ambiguous, and no other date in the file settles it. Give {options}.")
    return days.pop()


@lru_cache(maxsize=1 << 15)
def _readings(text: str, stated: DateOrder | None) -> tuple[Readings, bool]:
    """The day under each order that gives one, and whether the spelling leaves the order open."""
    if (serial := _EXCEL_SERIAL.fullmatch(text)) and int(serial[1]) in _EXCEL_SERIALS:
        return {"ymd": int(serial[1]) - _EXCEL_1970}, False
    if _MILLISECONDS.fullmatch(text) and int(text) < _MILLISECONDS_TO_2100:
        return {"ymd": int(text) // 86_400_000}, False
    plain = _FILLER.sub(" ", _CLOCK.sub(" ", unicodedata.normalize("NFKC", text).casefold()))
    plain = re.sub(r"^\s*(\d{4})(\d\d)(\d\d)\s*$", r"\1-\2-\3", plain)
    parts = re.findall(r"[0-9]+|[^\W\d_]+", plain)
    orders = _orders(parts, plain, stated) if len(parts) == 3 else ()
    readings = {}
    for order in orders:
        with suppress(ValueError, OverflowError):
            readings[order] = _day_number(*(parts[order.index(field)] for field in "ymd"))
    return readings, len(orders) > 1


def _orders(parts: list[str], plain: str, stated: DateOrder | None) -> tuple[DateOrder, ...]:
    if parts[0].isalpha():
        return ("mdy",)
    if len(parts[0]) == 4:
        return ("ymd",)
    if parts[1].isalpha():
        return ("ymd",) if stated == "ymd" and len(parts[2]) <= 2 else ("dmy",)
    if stated is None and "." in plain:
        return ("dmy",)
    return ORDERS if stated or "-" in plain else ("dmy", "mdy")


def _day_number(year: str, month: str, day: str) -> int:
    named = [number for number, name in enumerate(_MONTHS, 1) if len(month) >= 3 and name.startswith(month)]
    if len(year) not in (2, 4) or len(day) > 2 or (not named and len(month) > 2):
        raise ValueError(year)
    century = 0 if len(year) == 4 else 2000 if int(year) < _LAST_CENTURY_FROM else 1900
    date = datetime.date(century + int(year), named[0] if named else int(month), int(day))
    if not FIRST_YEAR <= date.year <= LAST_YEAR:
        raise ValueError(year)
    return (date - _EPOCH).days


def _in_zone(text: str, zone: str) -> str:
    """The local day of a timestamp that has an offset. Any other date is local already."""
    with suppress(ValueError, OverflowError):
        moment = datetime.datetime.fromisoformat(text)
        return (moment.astimezone(ZoneInfo(zone)) if moment.tzinfo else moment).date().isoformat()
    return text
