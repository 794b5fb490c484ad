"""Run the rivals on a series' lines, one call at a time, and count how each call ended."""

import logging
import reprlib
import traceback
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kompute_dask.methods import METHODS
from kompute_dask.report.wording import printable
from kompute_dask.stats.comparisons import Comparisons, Floats, Integers, Mice
from kompute_dask.steps.rivals.functions import Rival
from kompute_dask.storage.credentials import redact
from kompute_dask.storage.mouse_frames import mouse_frame
from kompute_dask.storage.schemas.series import SeriesEntry

STATUSES = ("ok", "no_p_value", "raised", "bad_return")
_OK, _NO_P_VALUE, _RAISED, _BAD_RETURN = range(4)
_NOT_RUN = -1
_LAST_FRAMES = 5

# By rival and status: how many calls ended so, and what the first of them said.
Endings = dict[str, dict[str, dict[str, Any]]]

logger = logging.getLogger(__name__)


class RivalOutcome(NamedTuple):
    rival: Rival
    status: Integers  # a place in `STATUSES`; negative for a window where there is no mixed model
    p: Floats  # by line, and by genotype, female and male


class _BadReturn(Exception):
    pass


class RivalRunner:
    """Collects the rivals' outcomes over the series of one unit."""

    def __init__(self, rivals: Sequence[Rival], min_mice: int) -> None:
        self._rivals, self._min_mice = rivals, min_mice
        self._functions = [rival.load() for rival in rivals]
        self._found: list[list[tuple[Integers, Floats]]] = [[] for _ in rivals]
        self._first: dict[tuple[str, int], str] = {}

    def run(
        self,
        entry: SeriesEntry,
        controls: Mice,
        lines: Comparisons,
        ids: pa.ChunkedArray,
        categories: Sequence[str],
    ) -> None:
        """`ids` name the controls, and then the mutants."""
        if not self._rivals:
            return
        mice = Mice._make(map(np.concatenate, zip(controls, lines.mutants, strict=True)))
        everyone = np.arange(len(mice.day))
        frame = mouse_frame(mice, ids, everyone >= len(controls.day), categories, entry.is_dated)
        for rival, function, found in zip(self._rivals, self._functions, self._found, strict=True):
            sizes = np.diff(lines.start)
            status, p, can_run = np.full(len(sizes), _NO_P_VALUE), np.full((len(sizes), 3), np.nan), sizes > 0
            found.append((status, p))
            if rival.is_window and not (METHODS[entry.method].has_window and len(controls.day)):
                status[:] = _NOT_RUN
                continue
            if rival.is_window:
                # Imported here, so that only a job with a window loads its kernel.
                from kompute_dask.stats.impc.given_window import GivenWindows
                from kompute_dask.stats.numeric import weight_is_a_covariate

                use_weight = entry.adjusts_for_weight and weight_is_a_covariate(controls)
                windows = GivenWindows(controls, lines, mice, self._min_mice, use_weight)
                can_run = windows.can_fit
            for line in np.flatnonzero(can_run).tolist():
                rows = _rows_of(lines, line, everyone, len(controls.day))
                own = frame.take(rows)
                own.index = pd.RangeIndex(len(rows))
                status[line], answer = self._call(rival, function, own)
                if answer is not None and rival.is_window:
                    p[line] = windows.p_values(line, rows, answer)
                elif answer is not None:
                    p[line, 0] = answer
            status[(status == _OK) & np.isnan(p[:, 0])] = _NO_P_VALUE

    def _call(self, rival: Rival, function: Callable[..., Any], mice: pd.DataFrame) -> tuple[int, Any]:
        count = len(mice)
        try:
            answer = function(mice)
            if answer is None:
                return _OK, None
            return _OK, _weights(answer, count) if rival.is_window else _p_value(answer)
        except _BadReturn as error:
            self._first.setdefault((rival.name, _BAD_RETURN), redact(str(error)))
            return _BAD_RETURN, None
        except (Exception, SystemExit) as error:
            if (rival.name, _RAISED) not in self._first:
                inside = error.__traceback__ and error.__traceback__.tb_next
                text = traceback.format_exception(type(error), error, inside, _LAST_FRAMES, chain=False)
                self._first[rival.name, _RAISED] = redact("".join(text))[-4000:]
            return _RAISED, None

    def outcomes(self) -> list[RivalOutcome]:
        """Over all lines, in the order in which they were run."""
        return [
            RivalOutcome(rival, *map(np.concatenate, zip(*found, strict=True)))
            for rival, found in zip(self._rivals, self._found, strict=True)
        ]

    def endings(self) -> Endings:
        return {
            rival.name: {
                name: {"count": count, "first": self._first.get((rival.name, code))}
                for code, name in enumerate(STATUSES)
                if (count := int((status == code).sum()))
            }
            for rival, status, _ in self.outcomes()
        }


def _rows_of(lines: Comparisons, line: int, everyone: Integers, n_controls: int) -> Integers:
    """A line's controls, and then its mutants."""
    kept = np.ones(n_controls, bool)
    kept[lines.left_out[lines.left_out_start[line] : lines.left_out_start[line + 1]]] = False
    mutants = everyone[n_controls + lines.start[line] : n_controls + lines.start[line + 1]]
    return np.concatenate([everyone[:n_controls][kept], mutants])


def _p_value(answer: Any) -> float:
    if isinstance(answer, np.ndarray) and answer.size == 1:
        answer = answer.item()
    if not isinstance(answer, Real) or isinstance(answer, bool) or float(answer) < 0 or float(answer) > 1:
        raise _BadReturn(f"It returned {reprlib.repr(answer)}, where a number from 0 to 1 is needed.")
    return float(answer)


def _weights(answer: Any, count: int) -> Floats:
    try:
        # A function that sorted the mice returns their weights in that order.
        weights = np.asarray(answer.sort_index() if isinstance(answer, pd.Series) else answer, float)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (count,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise _BadReturn(
            f"It returned {reprlib.repr(answer)}, where a weight of 0 or more is needed for each of "
            f"{count:,} mice."
        )
    return weights


def merged_endings(parts: Iterable[Endings]) -> Endings:
    merged: Endings = {}
    for name, statuses in (item for part in parts for item in part.items()):
        own = merged.setdefault(name, {})
        for status, ending in statuses.items():
            own.setdefault(status, ending | {"count": 0})["count"] += ending["count"]
    return merged


def tell_endings(endings: Endings) -> list[str]:
    """A line of a summary for each rival. The first failure of each kind is logged in full."""
    lines = []
    for name, statuses in endings.items():
        counts = (f"{statuses[status]['count']:,} {status}" for status in STATUSES if status in statuses)
        lines.append(f"`{name}`: {', '.join(counts) or 'not run, since no parameter has a mixed model'}.")
        for status, ending in statuses.items():
            if ending["first"]:
                text = "\n".join(f"  {printable(line, 300)}" for line in ending["first"].splitlines())
                logger.warning(
                    "`%s` ended as %s %s times. The first:\n%s", name, status, f"{ending['count']:,}", text
                )
    return lines
