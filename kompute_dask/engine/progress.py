"""Progress on standard error: a bar, plain lines or JSON lines."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn
from rich.progress import Progress as Bars

from kompute_dask.engine.plan import Unit

PACE_SECONDS = 600.0  # over which the pace is taken; a unit can last minutes
LINE_SECONDS = {"plain": 10.0, "json": 1.0}


def duration(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """Counts a step's units, weighing each by its estimated time."""

    def __init__(self, style: str, step: str, missing: Sequence[Unit], planned: int) -> None:
        self.style = style
        self.step = step
        self.planned = planned
        self.kept = self.done = planned - len(missing)
        self._started = time.monotonic()
        self._last_line = -float("inf")
        columns = ("{task.description:<22}", BarColumn(), "{task.fields[units]}", "{task.fields[timing]}")
        self.bar = Bars(
            *columns, console=Console(stderr=True), redirect_stdout=False, speed_estimate_period=PACE_SECONDS
        )
        self._task = self.bar.add_task(step, total=sum(unit.seconds for unit in missing), units="", timing="")

    def advance(self, unit: Unit) -> None:
        self.done += 1
        self.bar.advance(self._task, unit.seconds)
        self.show()

    def seconds_left(self) -> float | None:
        return 0.0 if self.done == self.planned else self.bar.tasks[0].time_remaining

    def show(self) -> None:
        now = time.monotonic()
        self.bar.update(self._task, units=f"{self.done}/{self.planned}", timing=self._timing())
        if self.style in LINE_SECONDS and (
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
        return f"{self.step}: {self.done}/{self.planned} units{kept}, {self._timing()}"

    def _json(self) -> str:
        left = self.seconds_left()
        return json.dumps(
            {
                "stage": self.step,
                "done": self.done,
                "planned": self.planned,
                "kept": self.kept,
                "seconds": round(time.monotonic() - self._started, 1),
                "seconds_left": None if left is None else round(left, 1),
            }
        )


@contextmanager
def show_progress(style: str, step: str, missing: Sequence[Unit], planned: int) -> Iterator[Progress]:
    if style == "auto":
        style = "bar" if sys.stderr.isatty() else "plain"
    progress = Progress(style, step, missing, planned)
    with progress.bar if style == "bar" else nullcontext():
        progress.show()
        yield progress
