"""Find the header among the first rows of a sheet or text file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

SAMPLE_ROWS = 100
_FULL_SHARE = 0.75
_DECIMAL = re.compile(r"-?\d*[.,]?\d+")


def name_key(name: str) -> str:
    """What is left of a name without case and punctuation: `Assay.Date` and `assay_date` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def expected_names(row: Sequence[str], expected: Collection[str]) -> int:
    return len({key for key in (name_key(cell) for cell in row if not cell[:1].isdigit()) if key in expected})


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The first row with most of the expected names, else the first that is about as full as any."""
    hits = [expected_names(row, expected) for row in rows]
    if max(hits) >= 2:
        return hits.index(max(hits))
    filled = [0 if is_remark(row) else sum(bool(cell.strip()) for cell in row) for row in rows]
    fullest = max(filled)
    # A matrix may leave its corner empty, or out.
    enough = max(min(_FULL_SHARE * fullest, fullest - 1), min(2, fullest))

    def is_title(index: int) -> bool:
        stands_apart = filled[index + 1 : index + 2] == [0]
        return stands_apart and filled[index] < fullest and bool(rows[index][0].strip())

    at = next(index for index, count in enumerate(filled) if count >= enough and not is_title(index))
    # Prism names a group once, above the first of its columns.
    are_values = len(rows[at]) > 2 and all(_DECIMAL.fullmatch(cell) for cell in rows[at][1:] if cell)
    return at - 1 if at and are_values and filled[at - 1] > 1 and len(rows[at - 1]) == len(rows[at]) else at


def under_bands(rows: Sequence[Sequence[str]], at: int) -> list[str]:
    """The header at this row. A name that it repeats gets the band above it: `KO Glucose`."""
    names, above = list(rows[at]), rows[at - 1] if at else ()
    counts, band = Counter(names), ""
    for column, cell in enumerate(above[: len(names)] if len(set(above) - {""}) > 1 else ()):
        band = cell or band
        if band and names[column] and counts[names[column]] > 1:
            names[column] = f"{band} {names[column]}"
    return names


def is_remark(row: Sequence[str]) -> bool:
    return bool(row) and row[0].startswith(("# ", "##", "```"))
