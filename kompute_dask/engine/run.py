"""Execute steps into an output folder, and skip the units that an earlier run finished."""

import contextlib
import logging
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from kompute_dask.config.run import RunSettings
from kompute_dask.engine.executor import Executor
from kompute_dask.engine.folder import Folder, open_folder
from kompute_dask.engine.plan import Step, Unit, as_json, borrowed, differences
from kompute_dask.engine.worker import in_the_way
from kompute_dask.errors import InputError
from kompute_dask.storage.ledger import REPLACEMENT, Ledger, Plan, Receipt, StepRecord
from kompute_dask.storage.lock import Lock
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts, StoredRun, find_stored_run

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)


class _Place(threading.local):
    """Where one lane is in the run."""

    stage, revision = "", 0
    transaction: list[str] | None = None
    aside: Folder | None = None


class ActiveRun:
    """A run in progress, made by `start_run`. It opens OUT and starts a cluster only when a step needs to."""

    def __init__(self, settings: RunSettings, client: "Client | None" = None) -> None:
        self.settings = settings
        self._lock = Lock(Store.at(settings.out))
        self.executor = Executor(settings, client, self._lock)
        # Called with the stage's name before units are performed on this machine.
        self.before_local_work: Callable[[str], None] | None = None
        self._here = _Place()
        self._steps: dict[str, Step] = {}
        self.expected: list[str] = []
        self.read_plan = ""  # as TOML, which a dry run prints
        self._earlier_intent: Any = None
        self._earlier_stages: set[str] = set()
        self._announced = False
        self._worked: set[str] = set()
        self._just_made: dict[str, set[str]] = {}  # units whose temporary files need no checking
        self._is_building_aside = False
        self._lane_of: dict[str, int] = {}  # of the steps that this command began

    @property
    def out(self) -> Store:
        return self._home.store if "_home" in vars(self) else self._lock.store

    @property
    def store(self) -> Store:
        """Where the steps executed so far have their files: OUT, except during a `transaction`."""
        return self._aside.store if self._aside else self.out

    @property
    def stage_name(self) -> str:
        return self._here.stage

    @property
    def revision(self) -> int:
        return self._here.revision

    @property
    def _aside(self) -> Folder | None:
        return self._here.aside

    @contextlib.contextmanager
    def stage(self, name: str, revision: int) -> Iterator[None]:
        """Count the steps executed in this block as that stage's, and mark it finished at the end."""
        here = self._here
        outer, here.stage, here.revision = (here.stage, here.revision), name, revision
        try:
            yield
            self._end_stage()
        finally:
            here.stage, here.revision = outer

    def side_by_side(
        self, stages: Mapping[str, Callable[[], None]], follows: Mapping[str, Collection[str]]
    ) -> None:
        """Call each stage's function after those that it `follows`. Without a cluster they go in turn."""
        if self.settings.dry_run or not self.executor.has_cluster:
            for perform in stages.values():
                perform()
            return
        # Compiling starts processes, which only this thread can end on a signal.
        for name in stages if self.executor.is_local else ():
            if self.before_local_work:
                self.before_local_work(name)

        def in_order(perform: Callable[[], None]) -> None:
            perform()
            # The manifest, and so the report, must not depend on which stage was quicker.
            plans = self._home.plans
            self._home.plans = {
                name: plans[name] for name in sorted(plans, key=lambda name: self._lane_of.get(name, -1))
            }

        self.executor.lanes.run(
            {name: partial(in_order, perform) for name, perform in stages.items()}, follows
        )

    def execute(self, step: Step) -> StepRecord:
        """Perform the units of a step that are missing or damaged, and return the receipts of all."""
        plan = self._settle(step)
        folder = self._folder
        self._steps[step.name] = step
        receipts = folder.whole(plan)
        missing = [unit for unit in step.units if unit.name not in receipts]
        if missing or not plan.finished:
            self._begin(plan)
            self._restore_temporary(step, missing)
        receipts |= self._perform(step, plan, missing)
        record = StepRecord(plan, [receipts[name] for name in plan.units])
        if missing or not plan.finished:
            plan.finished, plan.receipts = True, list(map(asdict, record.receipts))
            folder.save(plan)
            folder.ledger.sweep(step.name, [path for receipt in record.receipts for path in receipt.paths])
        folder.accept(record)
        if step.consumes:
            self._remove_temporary(step.consumes)
        return record

    def finished(self, name: str, identity: Mapping[str, Any]) -> StepRecord | None:
        """The step's record if it is whole and has this identity, for steps that are costly to plan."""
        plan = self._folder.plans.get(name)
        if plan is None or not plan.units or plan.revision != self.revision:
            return None
        if reasons := differences(plan, identity):
            self._require_overwrite(reasons)
            return None
        if plan.finished and len(self._folder.whole(plan)) == len(plan.units):
            return self._folder.accept(self._folder.record(plan))
        return None

    @contextlib.contextmanager
    def transaction(self, *, sizing: bool = False) -> Iterator[None]:
        """A block of steps that may yet find the input bad; an `InputError` in it leaves OUT as it was.

        If the block's first step replaces an earlier one, the whole block is built aside, in a store that
        holds nothing else, and moved into place at the end. So give that step the identity of the whole.
        `sizing` says that later steps cannot be planned without it, so that a dry run performs it too.
        """
        settled = set(self._home.finished())
        steps = self._here.transaction = []
        try:
            yield
            if self._aside:
                self._home.adopt(self._aside)
                self._earlier_intent = None
        except InputError:
            if self._aside:
                self._aside.erase_all()
            for name in [] if self._aside else set(steps) - settled:
                self._home.erase(name)
            self._worked -= set(steps)
            raise
        finally:
            self._is_building_aside &= not self._aside
            self._here.transaction = self._here.aside = None
            if not self._is_building_aside:
                self.out.prune(REPLACEMENT)

    def note(self, step: str, rows: RowCounts | None = None, **notes: Any) -> None:
        """Add the driver's findings to an executed step's manifest entry. `rows` replaces its units' sum."""
        plan = self._folder.plans[step]
        noted = (asdict(rows) if rows else plan.rows, plan.notes | as_json(notes))
        if noted != (plan.rows, plan.notes):
            plan.rows, plan.notes = noted
            self._folder.save(plan)

    def expect(self, stages: Sequence[str]) -> None:
        """Name stages to come, so that `status` misses them if the run ends before it plans them."""
        self.expected += stages

    def claim(self, files: Iterable[str]) -> None:
        """Refuse before the work if a file that is to be written already exists and is not ours."""
        stored = find_stored_run(self.out)  # explains an address that cannot be read
        if present := [path for path in files if not (stored and stored.has(path)) and self.out.holds(path)]:
            for path in sorted(set(present) - Ledger(self.out).written()):
                raise in_the_way(self.out, path)

    def skip(self, reasons: Mapping[str, str]) -> None:
        """Record, in this order, the expected stages that have nothing to work on."""
        earlier = {stage: reason for stage, reason in self._home.skipped.items() if stage not in reasons}
        self._home.skipped = earlier | dict(reasons)

    def stored(self) -> StoredRun:
        """The steps finished so far, by this command or earlier ones, as the manifest will list them."""
        return self._folder.stored()

    def _end_stage(self) -> None:
        steps = [plan for plan in self._home.plans.values() if plan.stage == self.stage_name]
        if steps and not any(plan.ends_stage for plan in steps):
            steps[-1].ends_stage = True
            self._home.save(steps[-1])

    @cached_property
    def _home(self) -> Folder:
        folder = open_folder(self._lock.store, self._lock, writing=True)
        self._earlier_intent = folder.ledger.intent()
        self._earlier_stages = folder.finished_stages()
        return folder

    @property
    def _folder(self) -> Folder:
        return self._aside or self._home

    def _settle(self, step: Step) -> Plan:
        """The step's plan, after refusing or erasing an earlier step of its name made another way."""
        plan = step.plan(self._home.plans | self._folder.plans, self.stage_name, self.revision)
        if rivals := self._rivals(step, plan):
            if self._here.transaction == []:
                self.executor.lanes.wait_until(lambda: not self._is_building_aside)
                aside = self._here.aside = Folder(self.out.child(REPLACEMENT), self._lock)
                self._is_building_aside = True
                earlier = aside.plans.get(step.name)
                if earlier is None or earlier.digest != plan.digest:
                    aside.erase_all()
            else:
                self._announce()
                for name in rivals:
                    self._folder.erase(name)
        if self._here.transaction is not None:
            self._here.transaction.append(step.name)
        return self._kept_or(plan)

    def _kept_or(self, plan: Plan) -> Plan:
        earlier = self._folder.plans.get(plan.name)
        return earlier if earlier and earlier.units else plan

    def _rivals(self, step: Step, plan: Plan) -> list[str]:
        """The steps made another way that this one would replace, which only `--overwrite` allows."""
        outdated = self._folder.outdated(plan.stage, plan.revision)
        earlier = self._folder.plans.get(step.name)
        if mixed := [old for old in self._folder.plans.values() if borrowed(plan.stage) in old.after]:
            self._require_overwrite([f"{mixed[0].stage} was made from another run's results"])
            return [old.name for old in (*mixed, *outdated)]
        if outdated:
            reasons = [f"its method was that of kompute-dask {outdated[0].version}, and has changed"]
        elif earlier is None:
            filed = self._folder.ledger.receipts(step.name) if step.name in self._folder.begun else []
            strays = any(receipt.plan != plan.digest for receipt in filed)
            reasons = ["the record of how is damaged"] if strays else []
        elif (
            not step.replaceable
            and set(earlier.after) < set(plan.after)
            and not differences(earlier, step.identity)
        ):
            new, known = set(plan.after) - set(earlier.after), self._home.plans
            added = ", ".join({known[name].stage if name in known else name for name in new})
            logger.info("%s was made before %s, so it is made again to use that.", plan.stage, added)
            return [step.name]
        elif earlier.digest != plan.digest:
            reasons = differences(earlier, step.identity) or ["what it was built on differs"]
        else:
            reasons = []
        if reasons and not step.replaceable:
            self._require_overwrite(reasons)
        return [step.name, *(old.name for old in outdated)] if reasons else []

    def _require_overwrite(self, reasons: Sequence[str]) -> None:
        if not self.settings.overwrite:
            raise InputError(
                f"{self.out.url} holds results made another way ({self.stage_name}: "
                f"{'; '.join(reasons[:5])}). Choose another --out, or give --overwrite to replace them and "
                "all that was built on them."
            )

    def _begin(self, plan: Plan) -> None:
        self._announce()
        self._worked.add(plan.name)
        if self._folder.plans.get(plan.name) is not plan:
            self._lane_of[plan.name] = self.executor.lanes.here.number
            self._folder.save(plan)

    def _announce(self) -> None:
        """Record that a command is under way, so that `status` can tell if it never ends."""
        if not self._announced:
            self._home.write_intent({"under_way": True, "stages": self._awaited()})
            self._announced = True

    def _awaited(self) -> list[str]:
        return list(dict.fromkeys([*(self._earlier_intent or {}).get("stages", []), *self.expected]))

    def _restore_temporary(self, step: Step, missing: Sequence[Unit]) -> None:
        if step.consumes is None:
            return
        source, plan = self._steps[step.consumes], self._folder.plans[step.consumes]
        everything = any(unit.needs is None for unit in missing)
        needed = set(plan.units) if everything else {name for unit in missing for name in unit.needs or ()}
        needed -= self._just_made.get(source.name, set())
        receipts = [receipt for receipt in self._folder.record(plan).receipts if receipt.unit in needed]
        gone = self.store.damaged(
            {path: check for item in receipts for path, check in item.temporary.items()}
        )
        needed -= {receipt.unit for receipt in receipts if gone.isdisjoint(receipt.temporary)}
        if again := [unit for unit in source.units if unit.name in needed]:
            self._restore_temporary(source, again)
            self._perform(source, plan, again)
            self._folder.accept(self._folder.record(plan))

    def _remove_temporary(self, name: str) -> None:
        self._folder.remove_temporary(name, are_there=bool(self._just_made.pop(name, None)))
        if earlier := self._steps[name].consumes:
            self._remove_temporary(earlier)

    def _perform(self, step: Step, plan: Plan, units: Sequence[Unit]) -> dict[str, Receipt]:
        if units and self.executor.is_local and self.before_local_work:
            self.before_local_work(self.stage_name)
        receipts = self.executor.perform(self._folder, step, plan, units)
        if receipts:
            self._folder.touch(step.name)
        self._just_made[step.name] = set(receipts)
        return receipts

    def finish(self) -> None:
        """Write the manifest, last."""
        home = self._home
        Folder(self.out.child(REPLACEMENT), self._lock).erase_all()
        self.out.prune(REPLACEMENT)
        finished = home.finished_stages()
        awaited = [name for name in self._awaited() if name not in finished and name not in home.skipped]
        manifest = home.write_manifest()
        home.write_intent({"under_way": False, "stages": awaited} if awaited else None)
        if removed := sorted(self._earlier_stages - finished):
            logger.warning("Removed, since what they were built on was replaced: %s.", ", ".join(removed))
        for path in home.strangers(manifest)[:3]:
            logger.warning(
                "%s is not ours, and would be read as part of the table. Move it.", self.out.locate(path)
            )

    def close(self, failure: BaseException | None) -> None:
        self.executor.close()
        if "_home" not in vars(self):
            return
        if isinstance(failure, InputError) and self._announced and not self._worked:
            self._home.write_intent(self._earlier_intent)
        self._lock.release()
