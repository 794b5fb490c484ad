"""Run stages side by side, each in a thread of its own, its lane.

Only one lane at a time has the turn, and it gives that up only while it waits for its units. So the driver's
own work needs no other lock.
"""

import contextlib
import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")

GRACE_SECONDS = 2.0  # for threads to end by themselves, once they have been told to
_WAKE_SECONDS = 0.2  # Windows handles no signal during an endless wait


class Abandoned(Exception):
    """Ends a thread whose work is no longer wanted."""


class _Lane(threading.local):
    number = -1  # outside any lane
    priority = 0


class Lanes:
    def __init__(self) -> None:
        self.here = _Lane()
        self.stopping = threading.Event()
        self._turn = threading.Condition()

    def run(self, jobs: Mapping[str, Callable[[], None]], follows: Mapping[str, Collection[str]]) -> None:
        """Do each job once those that it `follows` are done. If one fails, the others are stopped."""
        done: set[str] = set()
        failures: dict[int, BaseException] = {}

        def followers(name: str) -> set[str]:
            direct = {other for other in jobs if name in follows[other]}
            return direct.union(*map(followers, direct))

        def lane(number: int, name: str) -> None:
            # Units that more stages wait for go first.
            self.here.number, self.here.priority = number, len(followers(name))
            with self._turn:
                try:
                    self.wait_until(lambda: done >= jobs.keys() & set(follows[name]))
                    jobs[name]()
                    done.add(name)
                except BaseException as failure:
                    failures[number] = failure
                    self.stopping.set()
                finally:
                    self._turn.notify_all()

        self._await([_started(lane, number, name) for number, name in enumerate(jobs)])
        for _, failure in sorted(failures.copy().items()):
            if not isinstance(failure, Abandoned):
                raise failure

    def wait_until(self, is_free: Callable[[], bool]) -> None:
        """Let the other lanes work until something that they hold or make is there."""
        while not (self.stopping.is_set() or is_free()):
            self._turn.wait(_WAKE_SECONDS)
        self.check()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """A block in which the other lanes may have the turn."""
        if self.here.number < 0:
            yield
            return
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()
        self.check()

    def check(self) -> None:
        if self.stopping.is_set():
            raise Abandoned

    def interruptibly(self, action: Callable[[], Result]) -> Result:
        """Call something that may stay long in compiled code, where Python handles no signal."""
        if threading.current_thread() is not threading.main_thread():
            return action()
        self._await([outcome := _started(action)])
        return outcome.result()

    def _await(self, outcomes: list[Future]) -> None:
        """Wait for all to end, but only briefly after a failure or a signal."""
        try:
            for outcome in outcomes:
                while not (outcome.done() or self.stopping.is_set()):
                    with contextlib.suppress(TimeoutError):
                        outcome.exception(_WAKE_SECONDS)
        except BaseException:
            self.stopping.set()
            raise
        finally:
            deadline = time.monotonic() + GRACE_SECONDS
            for outcome in outcomes:
                with contextlib.suppress(TimeoutError):
                    outcome.exception(max(deadline - time.monotonic(), 0))


def side_by_side(actions: Sequence[Callable[[], None]], threads: int) -> None:
    """Call each on one of so many threads. After a failure no more begin, and the earliest one is raised."""
    waiting, failures = deque(enumerate(actions)), dict[int, BaseException]()

    def work() -> None:
        with contextlib.suppress(IndexError):
            while not failures:
                number, action = waiting.popleft()
                try:
                    action()
                except BaseException as failure:
                    failures[number] = failure

    others = [_started(work) for _ in range(min(threads, len(actions)) - 1)]
    work()
    wait(others)
    if failures:
        raise failures[min(failures)]


def _started(action: Callable[..., Result], *arguments: object) -> "Future[Result]":
    """Call it in a thread that, unlike a pool's, does not keep the process from ending."""
    outcome: Future[Result] = Future()
    context = contextvars.copy_context()

    def call() -> None:
        try:
            outcome.set_result(context.run(action, *arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return outcome
