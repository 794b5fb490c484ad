"""Cutting series into units of similar cost, from the catalog alone."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from kompute_dask.methods import METHODS
from kompute_dask.storage.schemas.series import SeriesEntry

# A small job is cut finer, so that its last unit leaves no worker idle for long.
FEW_UNITS, SHORTEST_UNIT_SECONDS = 24, 0.25
# Units grow beyond the usual length only once there is one for each worker of a large cluster.
USUAL_UNIT_SECONDS, MANY_UNITS, LONGEST_UNIT_SECONDS = 0.8, 1200, 4.0
# Each piece of a series reads it again; that may take at most this share of the piece's time.
SETUP_SHARE = 0.1
BYTES_PER_MOUSE, BYTES_PER_RESULT = 400, 3000


class Piece(NamedTuple):
    """Some of a series' analyses, by their number within it."""

    entry: SeriesEntry
    analyses: range

    @property
    def seconds(self) -> float:
        return setup_seconds(self.entry) + len(self.analyses) * analysis_seconds(self.entry)


def setup_seconds(entry: SeriesEntry) -> float:
    return 2e-3 + 1e-6 * entry.n_rows


def analysis_seconds(entry: SeriesEntry) -> float:
    """A rough cost on one core. The window search is linear in the days, and much else in the mutants."""
    per_mutant = 1e-6 * entry.n_mutants / max(entry.n_lines, 1)
    return per_mutant + (1e-4 + METHODS[entry.method].seconds_per_day * entry.n_days)


def unit_seconds(pieces: Sequence[Piece]) -> float:
    return sum(piece.seconds for piece in pieces)


def unit_memory(pieces: Sequence[Piece]) -> int:
    mice = max((piece.entry.n_rows for piece in pieces), default=0)
    return BYTES_PER_MOUSE * mice + BYTES_PER_RESULT * sum(len(piece.analyses) for piece in pieces)


def plan_pieces(catalog: Iterable[SeriesEntry], count: Callable[[SeriesEntry], int]) -> list[list[Piece]]:
    """The pieces of each unit, in the catalog's order. A series has ``count(entry)`` analyses."""
    whole = [Piece(_interned(entry), range(count(entry))) for entry in catalog if count(entry)]
    seconds = unit_seconds(whole)
    usual = min(max(seconds / FEW_UNITS, SHORTEST_UNIT_SECONDS), USUAL_UNIT_SECONDS)
    target = min(max(seconds / MANY_UNITS, usual), LONGEST_UNIT_SECONDS)
    units: list[list[Piece]] = [[]]
    filled = 0.0
    for piece in (piece for series in whole for piece in _split(series, target)):
        if units[-1] and filled + piece.seconds / 2 > target:
            units.append([])
            filled = 0.0
        units[-1].append(piece)
        filled += piece.seconds
    return units


def _interned(entry: SeriesEntry) -> SeriesEntry:
    """Neighbours share most of their text, and pickle sends a shared string once."""
    return SeriesEntry._make(sys.intern(value) if isinstance(value, str) else value for value in entry)


def _split(series: Piece, target: float) -> Iterator[Piece]:
    size = len(series.analyses)
    longest = max(target, setup_seconds(series.entry) / SETUP_SHARE)
    pieces = min(size, max(1, math.floor(series.seconds / longest + 0.5)))
    for index in range(pieces):
        yield Piece(series.entry, range(size * index // pieces, size * (index + 1) // pieces))
