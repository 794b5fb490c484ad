"""Submit units to a cluster as one Dask task each, and wait for their results."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from dask.delayed import Delayed, delayed
from distributed import Client, Future, KilledWorker, as_completed
from distributed.comm import CommClosedError

from kompute_dask.engine.plan import Unit
from kompute_dask.engine.worker import Destination, assign, perform_on_worker
from kompute_dask.errors import RunError
from kompute_dask.storage.ledger import Receipt

POLL_SECONDS = 1.0
ANSWER_SECONDS = 45.0
QUIET_SECONDS = 10.0
REMINDER_SECONDS = 60.0
# Dask blames each task on a worker for its death, so where machines vanish an innocent one needs more lives.
EXTRA_LIVES = 3

logger = logging.getLogger(__name__)


def as_tasks(destination: Destination, units: Sequence[Unit]) -> list[Delayed]:
    group = f"{destination.step}-{uuid.uuid4().hex}"
    call = delayed(perform_on_worker, name="perform")
    return [
        call(*assign(destination, unit), dask_key_name=(group, index)) for index, unit in enumerate(units)
    ]


class Watch:
    """Waits on a cluster, and speaks up when it has no workers or no scheduler.

    `check` is called again and again meanwhile, and may raise to end the wait.
    """

    def __init__(
        self, client: Client, worker_timeout: float, check: Callable[[], None] = lambda: None
    ) -> None:
        self.client = client
        self.check = check
        self.worker_timeout = worker_timeout
        self.retries = 0
        self._deaths = Counter[Any]()
        self._workers_seen = time.monotonic()
        self._reminder = QUIET_SECONDS

    def perform(
        self,
        destination: Destination,
        units: Sequence[Unit],
        done: Callable[[Unit, Receipt], None],
        priority: int,
    ) -> None:
        """All units are submitted at once, which lets an adaptive cluster see how much work is left."""
        futures = self.client.compute(as_tasks(destination, units), optimize_graph=False, priority=priority)
        for index, receipt in self.results(futures):
            done(units[index], receipt)
        self.retries += self._interrupted({future.key for future in futures})

    def blame_scheduler(self, error: Exception) -> None:
        """Raise the loss of the scheduler, if that is what lies behind an error."""
        if isinstance(error, CommClosedError | CancelledError) or self.client.status != "running":
            raise lost_scheduler() from None

    def _interrupted(self, keys: set[Any]) -> int:
        """How often one of these tasks was taken back from a worker that had gone."""
        events = [event for _, event in self.client.get_events("all") if isinstance(event, dict)]
        return sum(key in keys for event in events for key in event.get("processing-tasks", ()))

    def results(self, futures: Sequence[Future]) -> Iterator[tuple[int, Any]]:
        """Each future's position and result, as they finish."""
        waiting = {future.key: index for index, future in enumerate(futures)}
        answers = as_completed(futures, loop=self.client.loop, with_results=True, raise_errors=False)
        try:
            while waiting:
                future, result = self._next_answer(answers)
                self.check()
                if future.status == "cancelled":
                    raise lost_scheduler()
                self._workers_seen = time.monotonic()
                if future.status == "error":
                    self._retry(future)
                    answers.add(future)
                else:
                    yield waiting.pop(future.key), result
                    future.release()
        finally:
            for index in waiting.values():
                futures[index].release()

    def _next_answer(self, answers: as_completed) -> tuple[Future, Any]:
        # Dask alone would wait for ever on a cluster that has no workers.
        while not answers.has_ready():
            with answers.thread_condition:
                is_quiet = not answers.thread_condition.wait_for(answers.has_ready, POLL_SECONDS)
            if is_quiet:
                self.check()
                self._check_cluster()
        return next(answers)

    def _retry(self, future: Future) -> None:
        """Submit a task again if its workers died under it, which Dask's own `retries` do not cover."""
        if not isinstance(future.exception(), KilledWorker):
            future.result()
        self._deaths[future.key] += 1
        if self._deaths[future.key] > EXTRA_LIVES:
            raise RunError(
                "Workers died again and again on the same unit, most likely for lack of memory. "
                "Give each worker more (--memory-limit, with fewer --workers)."
            )
        future.retry()

    def _check_cluster(self) -> None:
        if self.client.status != "running":
            raise lost_scheduler()
        now = time.monotonic()
        if self._ask(self.client.scheduler.ncores_running):
            self._workers_seen, self._reminder = now, QUIET_SECONDS
            return
        idle = self._ask(self.client.scheduler.ncores)
        lack = f"only paused or retiring workers, such as {min(idle)}," if idle else "no workers"
        if now - self._workers_seen > self.worker_timeout:
            raise RunError(f"The cluster has had {lack} for {self.worker_timeout:.0f} s. Start some.")
        if now - self._workers_seen > self._reminder:
            self._reminder += REMINDER_SECONDS
            message = "The cluster has %s; waiting up to %.0f s for one to work (--worker-timeout)."
            logger.warning(message, lack.rstrip(","), self.worker_timeout)

    def _ask(self, question: Callable[[], Any]) -> Any:
        try:
            return self.client.sync(question, callback_timeout=ANSWER_SECONDS)
        except OSError:
            raise lost_scheduler() from None

    def first_worker(self) -> None:
        """Wait for a worker. A task, unlike `client.run`, makes an adaptive cluster start one."""
        list(self.results([self.client.submit(int, key=f"preflight-{uuid.uuid4().hex}")]))


def lost_scheduler() -> RunError:
    return RunError("The connection to the scheduler was lost, or it dropped the work. Start it again.")
