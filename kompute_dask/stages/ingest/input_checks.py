"""Check the whole input for likely mistakes: lines that mix genotypes, misspellings and odd dates."""

import datetime
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.errors import InputError
from kompute_dask.readers.observations import words
from kompute_dask.readers.observations.plan import is_impc
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.schema import ROW_BITS
from kompute_dask.readers.observations.words import HEMIZYGOTE, HOMOZYGOTE, read_genotype
from kompute_dask.readers.tables import cells

_MOST_COMPARED = 60  # labels. A larger screen has many real names that differ by a letter.
_RARER = 3
_GAP_DAYS, _STRAY_SHARE = 3 * 365, 0.1
_LISTED = 3

Line = Mapping[str, Any]


def refuse_pooling(lines: pa.Table, readers: Sequence[ObservationReader]) -> None:
    """Refuse two genotypes with the same colony and zygosity, which would be tested as one line."""
    is_labs = [not is_impc(reader.table) and "colony_id" in reader.roles for reader in readers]
    if not any(is_labs) and lines["genotype"].null_count == len(lines):
        return
    seen: dict[tuple[str, ...], tuple[str, str]] = {}
    for line in lines.sort_by("position").to_pylist():
        number, row = divmod(line["position"], 1 << ROW_BITS)
        reader = readers[number]
        place = [cells.fold(line[name] or "") for name in ("phenotyping_center", "colony_id", "zygosity")]
        for role, aspect, value in _aspects(line, reader, is_labs[number]):
            first, label = seen.setdefault((*place, aspect), (cells.fold(value), line[role]))
            if first != cells.fold(value):
                column = reader.table.columns[reader.roles[role]]
                fix = "colony_id" if "colony_id" in reader.roles else "allele_symbol"
                raise InputError(
                    f"{reader.table.name}, row {row}, column {column!r}: {line[role]!r} is in colony "
                    f"{line['colony_id']!r}, which also holds {label!r} with the same zygosity. Correct it, "
                    f"or give --column {'zygosity' if aspect == 'zygosity' else fix}= to make each a line."
                )


def _aspects(line: Line, reader: ObservationReader, is_labs: bool) -> Iterator[tuple[str, str, str]]:
    """What the line's mice must agree on. The IMPC renames genes, so its names may differ."""
    if line["genotype"]:
        allele, zygosity = read_genotype(line["genotype"])
        if allele or line["zygosity"] == words.UNKNOWN_ZYGOSITY:
            yield "genotype", "allele", allele or ""
        if zygosity:
            # Neither has a working copy, so a table may choose to pool them.
            yield "genotype", "zygosity", HOMOZYGOTE if zygosity == HEMIZYGOTE else zygosity
    for role in ("gene_symbol", "allele_symbol"):
        if is_labs and role in reader.roles and line[role]:
            yield role, role, line[role]


def misspellings(lines: pa.Table, stated_controls: Sequence[str]) -> Iterator[str]:
    """Warn of labels that are one typo away from a word such as `wildtype`, or from a commoner label."""
    reported: set[str] = set()
    for role, noun in (("genotype", "genotype"), ("colony_id", "colony"), ("zygosity", "zygosity")):
        if role == "colony_id" and reported:  # it may be named after the genotype
            continue
        rows = Counter[str]()
        for label, count in zip(lines[role].to_pylist(), lines["rows"].to_pylist(), strict=True):
            rows[label or ""] += count
        labels = sorted(rows.keys() - {""})
        are_few = len(labels) <= _MOST_COMPARED
        usual = (*words.GENOTYPE_WORDS, *stated_controls) if role != "colony_id" or are_few else ()
        pairs = [(label, word) for label in labels for word in usual if _resembles_word(label, word)]
        if are_few:
            pairs += [pair for pair in permutations(labels, 2) if _resembles_label(*pair, rows)]
        for label, likelier in pairs:
            if cells.fold(label) not in reported:
                reported.add(cells.fold(label))
                yield (
                    f"The {noun} {label!r} resembles {likelier!r}, but is tested as a line of its own. "
                    "If it is a misspelling, correct it."
                )


def _resembles_word(label: str, word: str) -> bool:
    allele, zygosity = read_genotype(label)
    if zygosity or not allele:
        return False
    # Of 'Akt2 hte' the last word counts, and of 'wild-tpye' the whole.
    forms = {label.casefold(), "".join(filter(str.isalnum, label.casefold())), label.casefold().split()[-1]}
    return any(_typo(form, word.casefold()) for form in forms)


def _resembles_label(label: str, other: str, rows: Counter[str]) -> bool:
    if (rows[label], other) > (rows[other], label):
        return False
    names = [(read_genotype(text).allele or "").casefold() for text in (label, other)]
    typo = _typo(*names) or (names[0] != names[1] and _typo(label.casefold(), other.casefold()))
    return typo == "swap" or (bool(typo) and _RARER * rows[label] <= rows[other])


def _typo(one: str, other: str) -> str | None:
    """The one edit between two words, if any. Digits, signs and a letter in a short name (KI) are no typo."""
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    ours, theirs = one[start : len(one) - end], other[start : len(other) - end]
    if len(ours) == 2 and ours == theirs[::-1] and not ours.isdigit():
        return "swap"
    changed = ours + theirs
    if not changed or max(len(ours), len(theirs)) > 1 or not changed.replace(" ", "x").isalpha():
        return None
    is_doubled = len(changed) == 1 and one[start - 1 : start] == changed
    return "letter" if is_doubled or min(len(one), len(other)) >= 4 else None


def _shared_start(one: str, other: str) -> int:
    differing = (at for at, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(differing, min(len(one), len(other)))


def odd_dates(days: pa.Table) -> Iterator[str]:
    """Warn of dates in the future, and of a few that lie years from all the others."""
    day, row = np.unique(days["day"].to_numpy(), return_inverse=True)
    if not len(day):
        return
    rows = np.bincount(row, days["rows"].to_numpy())
    tomorrow = (datetime.date.today() - datetime.date(1970, 1, 1)).days + 1
    period = np.cumsum(np.diff(day, prepend=day[0]) > _GAP_DAYS)
    is_stray = (np.bincount(period, rows) < _STRAY_SHARE * rows.sum())[period] & (day <= tomorrow)
    for chosen, fault in ((day > tomorrow, "in the future"), (is_stray, "years from all the others")):
        if chosen.any():
            dates = day[chosen].astype("datetime64[D]").astype(str).tolist()
            listed = ", ".join(dates) if len(dates) <= _LISTED else f"{dates[0]} to {dates[-1]}"
            yield f"{rows[chosen].sum():,.0f} values have dates {fault}: {listed}. Correct any slip."
