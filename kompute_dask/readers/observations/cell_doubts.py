"""Find the cells of a lab's table that need a word from the user: codes, words, and ambiguous formats."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from kompute_dask.readers.observations import dates, words
from kompute_dask.readers.observations.doubts import Doubt, Reply, answer, shown
from kompute_dask.readers.observations.evidence import rough_numbers
from kompute_dask.readers.observations.plan import DATE, column_key
from kompute_dask.readers.observations.profile import TableProfile
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.tables import RowBlock, cells
from kompute_dask.readers.tables.missing import means_missing

_CODES = np.array(
    [-1, -9, *(sign * code for sign in (-1, 1) for code in (99, 999, 999.9, 9999, 99999, 888, 8888))]
)
_MOST_SPELLINGS = 6
_UTC_HOUR = re.compile(r"\d{4}-\d\d-\d\d[T ](\d\d):00(:00(\.0+)?)?(Z|\+00:?00)")
# The hours of UTC at which a day begins there, in winter and in summer.
_MIDNIGHTS = {"Europe/London": {"00", "23"}, "Europe/Paris": {"23", "22"}}


def unreadable_cells(reader: ObservationReader, block: RowBlock) -> Iterator[Doubt]:
    """The first bad cell of each column, with the options that would let it be read."""
    seen: set[tuple[Reply, ...]] = set()
    for error in reader.bad_cells(block):
        answers = tuple(_answers(reader, block, error.column, error.problem))
        is_format = any(
            setting in ("decimal", "date_order") for each in answers for setting, _ in each.options
        )
        if (is_format or reader.settings.bad_rows == "stop") and (not answers or answers not in seen):
            seen.add(answers)
            yield Doubt(str(error), answers)


def _answers(reader: ObservationReader, block: RowBlock, column: int, problem: str) -> Iterator[Reply]:
    header, texts = reader.table.columns[column], block.labels(column).dictionary
    if column == reader.roles.get("sex"):
        if all(words.read_sex(text) < 0 for text in texts.to_pylist()) and 1 < len(texts) <= 3:
            yield answer("the codes are only to be adjusted for", column="sex=", covariates=header)
    elif "is ambiguous" in problem:
        orders = reader.survey_dates() or list(dates.ORDERS)
        spans = {
            order: np.ptp(dates.parse_days(cells.encode(texts), order, list))
            for order in orders
            if order in problem
        }
        for order in sorted(spans, key=spans.__getitem__):
            yield answer(f"the dates span {spans[order]:,} days", date_order=order)
    elif "--decimal point or" in problem:
        marks = ["comma", "point"] if reader.table.usual_decimal is None else ["point", "comma"]
        marks = [mark] if (mark := reader.table.decimal_mark(reader.numeric_columns)) else marks
        yield from (answer(f"the decimal mark is a {mark}", decimal=mark) for mark in marks)
    elif "--missing-values" in problem:
        odd = texts.filter(np.isnan(rough_numbers(texts))).to_pylist()
        odd = [text for text in odd if not means_missing(text, reader.settings.missing_values)]
        if 0 < len(odd) <= _MOST_SPELLINGS and not any('"' in text for text in odd):
            yield answer(f"no value is meant by {shown(odd)}", missing_values=odd)
        if column != reader.roles.get("data_point"):
            yield answer("the column is not needed", column=f"ignore={header}")
    elif column == reader.roles.get("date_of_birth"):
        yield answer("the column is not needed", column=f"ignore={header}")
    elif column == reader.roles.get(DATE) and not any(map(dates.is_date, texts.to_pylist())):
        yield answer("it holds the labels of batches", column=f"batch={header}")


def missing_codes(reader: ObservationReader, survey: TableProfile) -> Iterator[Doubt]:
    """Numbers such as -999 that lie far from all others of their parameter."""
    settings, table = reader.settings, reader.table
    settled = rough_numbers(pa.array([*settings.missing_values, *settings.real_values], pa.string()))
    found: dict[float, list[tuple[str, int, np.ndarray]]] = {}
    for at in sorted(reader.numeric_columns) if survey.n_rows else ():
        seen = survey.evidence.get(key := column_key(table, at))
        # A weight of 0 or less is missing already.
        if not seen or not (seen.high >= 99 or (seen.low <= -1 and at != reader.roles.get("weight"))):
            continue
        values = survey.numbers(key)
        is_code = np.isin(values, _CODES) | np.isin(values, settled)
        series = survey.series if at == reader.roles.get("data_point") else np.zeros(len(values), int)
        for own in np.unique(series[is_code]):
            rest = values[(series == own) & ~is_code & np.isfinite(values)]
            suspects = values[(series == own) & is_code & ~np.isin(values, settled)]
            for code, count in zip(*np.unique(suspects, return_counts=True), strict=True):
                if len(rest) and _stands_apart(code, rest) and (code > 0 or at != reader.roles.get("weight")):
                    found.setdefault(code, []).append((table.columns[at], count, rest))
    for code, places in found.items():
        (header, _, rest), text = places[0], f"{code:g}"
        yield Doubt(
            f"{table.name}: {text} stands in {sum(count for _, count, _ in places):,} cells of "
            f"{shown(header for header, *_ in places)}. "
            f"The other values of {header!r} run from {rest.min():g} to {rest.max():g}.",
            [
                answer("it stands for no value", missing_values=text),
                answer("it was measured", real_values=text),
            ],
        )


def _stands_apart(code: float, rest: np.ndarray) -> bool:
    gap, width = max(rest.min() - code, code - rest.max()), np.ptp(rest)
    if code < 0 <= rest.min():
        return code <= -99 or gap > width / 2 + 1
    return abs(code) >= 99 and gap > 2 * width and gap > abs(np.median(rest)) / 2


def local_midnights(reader: ObservationReader, block: RowBlock) -> Doubt | None:
    """Timestamps that are midnight somewhere east of Greenwich, and so name the day before the test."""
    if (at := reader.roles.get(DATE)) is None or reader.settings.time_zone:
        return None
    stamps = block.labels(at).dictionary.to_pylist()
    hours = {match[1] if (match := _UTC_HOUR.fullmatch(stamp)) else "" for stamp in stamps}
    zones = [zone for zone, midnights in _MIDNIGHTS.items() if hours - {"00"} and hours <= midnights]
    if not zones:
        return None
    times = " or ".join(f"{hour}:00Z" for hour in sorted(hours))
    return Doubt(
        f"{reader.table.name}: the times in {reader.table.columns[at]!r} are all {times}, as in "
        f"{max(stamps, key=lambda stamp: stamp[11:13])!r}, and so may be local midnights.",
        [
            *(answer(f"they are midnights in {zone}", time_zone=zone) for zone in zones),
            answer("the days are as written", time_zone="UTC"),
        ],
    )
