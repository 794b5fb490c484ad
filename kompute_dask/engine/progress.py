"""Show progress on standard error as a bar, plain lines or JSON lines."""

import json
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from kompute_dask.engine.plan import Unit

PACE_SECONDS = 600.0  # over which the pace is taken; a unit can last minutes
SILENT_SECONDS = 1.0  # people are told nothing of a shorter step
REFRESH_SECONDS = {"bar": 0.1, "plain": 10.0, "json": 1.0}


def duration(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class _Bars:
    """The bars of the steps that are under way. A terminal can have only one live display."""

    def __init__(self) -> None:
        self._display: Any = None
        self._open = 0
        self._turn = threading.Lock()

    def add(self, step: str, **state: Any) -> Callable[..., None]:
        """Show a new bar. Returns the function that updates it."""
        from rich import console, progress

        columns = (
            "{task.description:<22}",
            progress.BarColumn(),
            "{task.fields[units]}",
            "{task.fields[timing]}",
        )
        with self._turn:
            if not self._open:
                self._display = progress.Progress(
                    *columns, console=console.Console(stderr=True), redirect_stdout=False
                )
            self._open += 1
            bar = self._display.add_task(step, **state)
            self._display.start()
            return partial(self._display.update, bar)

    def leave(self) -> None:
        with self._turn:
            self._open -= 1
            if not self._open:
                self._display.stop()


_bars = _Bars()


class Progress:
    """Counts a step's units, weighing each by its estimated time."""

    def __init__(self, style: str, step: str, missing: Sequence[Unit], planned: int) -> None:
        self.style = style
        self.step = step
        self.planned = planned
        self.kept = self.done = planned - len(missing)
        self._started = time.monotonic()
        self._work, self._work_done = sum(unit.seconds for unit in missing), 0.0
        self._marks: deque[tuple[float, float]] = deque()  # moments, and the work done by then
        self._last_shown: float | None = None
        self._bar: Any = None
        self._turn = threading.RLock()

    def advance(self, unit: Unit) -> None:
        with self._turn:
            now = time.monotonic()
            self.done += 1
            self._work_done += unit.seconds
            self._marks.append((now, self._work_done))
            while len(self._marks) > 2 and now - self._marks[0][0] > PACE_SECONDS:
                self._marks.popleft()
            if self._last_shown is not None and (
                self.done == self.planned or now - self._last_shown >= REFRESH_SECONDS[self.style]
            ):
                self.show()

    def seconds_left(self) -> float | None:
        if self.done == self.planned:
            return 0.0
        if not self._marks or self._marks[-1][1] == self._marks[0][1]:
            return None
        (then, done_then), (now, done_now) = self._marks[0], self._marks[-1]
        return max(self._work - done_now, 0) * (now - then) / (done_now - done_then)

    def show(self) -> None:
        with self._turn:
            self._last_shown = time.monotonic()
            if self.style == "bar":
                self._draw()
            else:
                # In one piece, since steps run side by side.
                line = self._json() if self.style == "json" else self._plain()
                print(f"{line}\n", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar is not None:
            _bars.leave()

    def _draw(self) -> None:
        state = {
            "completed": self._work_done,
            "units": f"{self.done}/{self.planned}",
            "timing": self._timing(),
        }
        if self._bar is None:
            self._bar = _bars.add(self.step, total=self._work, **state)
        self._bar(**state)

    def _timing(self) -> str:
        if self.done == self.planned:
            return f"took {duration(time.monotonic() - self._started)}"
        left = self.seconds_left()
        if left is None:
            return "working"
        return f"about {duration(left)} left" if left >= 1 else f"{duration(left)} left"

    def _plain(self) -> str:
        kept = f" ({self.kept} from before)" if self.kept else ""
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
    first_showing = threading.Timer(SILENT_SECONDS, progress.show)
    if style == "json":
        progress.show()
    elif style != "none" and missing:
        first_showing.start()
    try:
        yield progress
    finally:
        first_showing.cancel()
        if first_showing.is_alive():
            first_showing.join()
        progress.close()
