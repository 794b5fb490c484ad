"""Align text in columns, and join names into lists."""

from collections.abc import Sequence

from kompute_dask.report.wording import printable

_WIDEST_CELL = 160


def aligned(headings: Sequence[str], rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Columns that never wrap or cut a number, so that they can be searched and piped. Empty ones go."""
    filled = [at for at in range(len(headings)) if any(row[at] for row in rows)]
    # The last column widens no other, and its remarks hold figures.
    most = [_WIDEST_CELL * (4 if at == len(headings) - 1 else 1) for at in range(len(headings))]
    cells = [[printable(row[at], most[at]) for at in filled] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in cells)
    return [(indent + line).rstrip() for line in lines] if rows else []


def listed(names: Sequence[str], most: int = 3, widest: int = 60) -> str:
    """Such as `A, B and C`, or `A, B, C and 4 more`."""
    shown = [printable(name, widest) for name in names[:most]]
    shown += [f"{len(names) - most:,} more"] if len(names) > most else []
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
