"""Progress on standard error: a bar, plain lines or JSON lines."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kompute_dask.stages.engine.plan import Unit

LINE_SECONDS = {"plain": 10.0, "json": 1.0}


def duration(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """Counts a stage's units, weighing each by its estimated time."""

    def __init__(self, style: str, stage: str, missing: Sequence[Unit], planned: int) -> None:
        self.style = style
        self.stage = stage
        self.planned = planned
        self.kept = self.done = planned - len(missing)
        self._work = max(sum(unit.seconds for unit in missing), 1e-9)
        self._work_done = 0.0
        self._started = time.monotonic()
        self._last_line = -float("inf")
        self._first: tuple[float, float] | None = None
        self.bar: Any = None

    def advance(self, unit: Unit) -> None:
        self.done += 1
        self._work_done += unit.seconds
        self._first = self._first or (time.monotonic(), self._work_done)
        self.show()

    def seconds_left(self) -> float | None:
        """From the pace since the first unit, whose time went mostly on starting and compiling."""
        if self.done == self.planned:
            return 0.0
        if self._first is None or self._work_done <= self._first[1]:
            return None
        pace = (time.monotonic() - self._first[0]) / (self._work_done - self._first[1])
        return pace * (self._work - self._work_done)

    def show(self) -> None:
        now = time.monotonic()
        if self.bar:
            self.bar.update(self.bar.task_ids[0], completed=self.done, timing=self._timing())
        elif self.style in LINE_SECONDS and (
            self.done == self.planned or now - self._last_line >= LINE_SECONDS[self.style]
        ):
            self._last_line = now
            print(self._json() if self.style == "json" else self._plain(), file=sys.stderr, flush=True)

    def _timing(self) -> str:
        if self.kept == self.planned:
            return "already done"
        if self.done == self.planned:
            return f"took {duration(time.monotonic() - self._started)}"
        left = self.seconds_left()
        return "working" if left is None else f"about {duration(left)} left"

    def _plain(self) -> str:
        kept = f" ({self.kept} from before)" if 0 < self.kept < self.planned else ""
        return f"{self.stage}: {self.done}/{self.planned} units{kept}, {self._timing()}"

    def _json(self) -> str:
        left = self.seconds_left()
        return json.dumps(
            {
                "stage": self.stage,
                "done": self.done,
                "planned": self.planned,
                "kept": self.kept,
                "seconds": round(time.monotonic() - self._started, 1),
                "seconds_left": None if left is None else round(left, 1),
            }
        )


@contextmanager
def show_progress(style: str, stage: str, missing: Sequence[Unit], planned: int) -> Iterator[Progress]:
    if style == "auto":
        style = "bar" if sys.stderr.isatty() else "plain"
    progress = Progress(style, stage, missing, planned)
    if style != "bar":
        progress.show()
        yield progress
        return

    from rich import console
    from rich import progress as bars

    columns = ("{task.description:<22}", bars.BarColumn(), bars.MofNCompleteColumn(), "{task.fields[timing]}")
    with bars.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as progress.bar:
        progress.bar.add_task(stage, total=planned, timing="")
        progress.show()
        yield progress
