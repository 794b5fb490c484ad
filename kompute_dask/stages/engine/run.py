"""A run: stages executed into one output folder, each doing only what is missing there."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

from distributed import Client

from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError
from kompute_dask.io.ledger import INTENT, REPLACEMENT, Plan, Receipt, StageRecord
from kompute_dask.io.lock import Lock
from kompute_dask.io.manifest import Manifest, RowCounts
from kompute_dask.io.store import Store
from kompute_dask.stages.engine.crew import Crew
from kompute_dask.stages.engine.folder import Folder, open_folder
from kompute_dask.stages.engine.plan import Stage, Unit, as_json, differences, stored_identity

logger = logging.getLogger(__name__)


class Run:
    """Made by `open_run`. OUT is first touched, and the cluster first started, when a stage needs them."""

    def __init__(self, settings: RunSettings, client: Client | None = None) -> None:
        self.settings = settings
        self.out = Store.at(settings.out)
        self._crew = Crew(settings, client)
        self._lock = Lock(self.out)
        self._stages: dict[str, Stage] = {}
        self._expected: list[str] = []
        self._earlier_intent: Any = None
        self._earlier_stages: list[str] = []
        self._announced = False
        self._worked: set[str] = set()
        self._trial: list[str] | None = None
        self._aside: Folder | None = None

    @property
    def store(self) -> Store:
        """Where the stages executed so far have their files: OUT, except during a `trial`."""
        return self._aside.store if self._aside else self.out

    def execute(self, stage: Stage) -> StageRecord:
        """Perform the units of a stage that are missing or damaged, and return the receipts of all."""
        plan = self._settle(stage)
        folder = self._folder
        self._stages[stage.name] = stage
        receipts = folder.ledger.whole(folder.ledger.record(plan))
        missing = [unit for unit in stage.units if unit.name not in receipts]
        if missing or not plan.finished:
            self._begin(plan)
            self._restore_temporary(stage, missing)
        receipts |= self._perform(stage, plan, missing)
        record = StageRecord(plan, [receipts[name] for name in plan.units])
        if missing or not plan.finished:
            plan.finished = True
            folder.save(plan)
            folder.ledger.sweep(stage.name, [path for receipt in record.receipts for path in receipt.paths])
        if stage.consumes:
            self._remove_temporary(stage.consumes)
        return record

    def finished(self, name: str, identity: Mapping[str, Any]) -> StageRecord | None:
        """The stage's record if it is whole and has this identity, for stages that are costly to plan."""
        plan = self._folder.plans.get(name)
        if plan is None:
            return None
        if reasons := differences(plan, stored_identity(identity)):
            self._require_overwrite(name, reasons)
            return None
        record = self._folder.ledger.record(plan)
        return record if plan.finished and len(self._folder.ledger.whole(record)) == len(plan.units) else None

    @contextlib.contextmanager
    def trial(self, *, sizing: bool = False) -> Iterator[None]:
        """A block of stages that may yet find the input bad; an `InputError` in it leaves OUT as it was.

        If the block's first stage replaces an earlier one, the whole block is built aside, in a store that
        holds nothing else, and moved into place at the end. So give that stage the identity of the whole.
        `sizing` says that later stages cannot be planned without it, so that a dry run performs it too.
        """
        settled = {name for name, plan in self._home.plans.items() if plan.finished}
        self._trial = []
        try:
            yield
            if self._aside:
                self._home.adopt(self._aside)
                self._earlier_intent = None
        except InputError:
            if self._aside:
                self._aside.erase_all()
            for name in [] if self._aside else set(self._trial) - settled:
                self._home.erase(name)
            self._worked -= set(self._trial)
            raise
        finally:
            self._trial = self._aside = None
            self.out.prune(REPLACEMENT)

    def note(self, stage: str, rows: RowCounts | None = None, **notes: Any) -> None:
        """Add the driver's findings to an executed stage's manifest entry. `rows` replaces its units' sum."""
        plan = self._folder.plans[stage]
        noted = (asdict(rows) if rows else plan.rows, plan.notes | as_json(notes))
        if noted != (plan.rows, plan.notes):
            plan.rows, plan.notes = noted
            self._folder.save(plan)

    def expect(self, stages: Sequence[str]) -> None:
        """Name stages to come, so that `status` misses them if the run ends before it plans them."""
        self._expected += stages

    def skip(self, stage: str, reason: str) -> None:
        """Record that an expected stage has nothing to work on."""
        self._home.skipped[stage] = reason

    def manifest(self) -> Manifest:
        """The stages finished so far, by this command or earlier ones, as the manifest will list them."""
        return self._folder.manifest()

    @cached_property
    def _home(self) -> Folder:
        folder = open_folder(self.out, self._lock, writing=True)
        self._earlier_intent = self.out.read_json(INTENT)
        self._earlier_stages = [name for name, plan in folder.plans.items() if plan.finished]
        return folder

    @property
    def _folder(self) -> Folder:
        return self._aside or self._home

    def _settle(self, stage: Stage) -> Plan:
        """The stage's plan, once whatever else bears its name has been refused or put out of the way."""
        plan = stage.plan(self._home.plans | self._folder.plans)
        if self._conflicts(stage, plan):
            if self._trial == []:
                self._aside = Folder(self.out.child(REPLACEMENT), self._lock)
                earlier = self._aside.plans.get(stage.name)
                if earlier is None or earlier.digest != plan.digest:
                    self._aside.erase_all()
            else:
                self._announce()
                self._folder.erase(stage.name)
        if self._trial is not None:
            self._trial.append(stage.name)
        return self._folder.plans.get(stage.name, plan)

    def _conflicts(self, stage: Stage, plan: Plan) -> bool:
        """Whether the folder holds this stage made another way, which only `--overwrite` allows."""
        earlier = self._folder.plans.get(stage.name)
        if earlier is None:
            strays = any(receipt.plan != plan.digest for receipt in self._folder.ledger.receipts(stage.name))
            reasons = ["the record of how is damaged"] if strays else []
        elif set(earlier.after) < set(plan.after) and not differences(earlier, plan.identity):
            added = ", ".join(sorted(set(plan.after) - set(earlier.after)))
            logger.info("%s was made before %s, so it is made again to use that.", stage.name, added)
            return True
        elif earlier.digest != plan.digest:
            reasons = differences(earlier, plan.identity) or ["what it was built on differs"]
        else:
            reasons = []
        if reasons and not stage.replaceable:
            self._require_overwrite(stage.name, reasons)
        return bool(reasons)

    def _require_overwrite(self, name: str, reasons: Sequence[str]) -> None:
        if not self.settings.overwrite:
            raise InputError(
                f"{self.out.url} holds results made another way ({name}: {'; '.join(reasons[:5])}). "
                "Choose another --out, or give --overwrite to replace them and all that was built on them."
            )

    def _begin(self, plan: Plan) -> None:
        self._announce()
        self._worked.add(plan.name)
        if plan.name not in self._folder.plans:
            self._folder.save(plan)

    def _announce(self) -> None:
        """Leave word that a command is under way, which stays if it never ends."""
        if not self._announced:
            self._home.write_intent({"under_way": True, "stages": self._awaited()})
            self._announced = True

    def _awaited(self) -> list[str]:
        return list(dict.fromkeys([*(self._earlier_intent or {}).get("stages", []), *self._expected]))

    def _restore_temporary(self, stage: Stage, missing: Sequence[Unit]) -> None:
        if stage.consumes is None:
            return
        source, plan = self._stages[stage.consumes], self._folder.plans[stage.consumes]
        everything = any(unit.needs is None for unit in missing)
        needed = set(plan.units) if everything else {name for unit in missing for name in unit.needs or ()}
        receipts = [
            receipt for receipt in self._folder.ledger.record(plan).receipts if receipt.unit in needed
        ]
        gone = self.store.damaged(
            {path: check for item in receipts for path, check in item.temporary.items()}
        )
        needed -= {receipt.unit for receipt in receipts if gone.isdisjoint(receipt.temporary)}
        if again := [unit for unit in source.units if unit.name in needed]:
            self._restore_temporary(source, again)
            self._perform(source, plan, again)

    def _remove_temporary(self, name: str) -> None:
        receipts = self._folder.ledger.receipts(name)
        self.store.remove(self.store.present(path for receipt in receipts for path in receipt.temporary))
        if earlier := self._stages[name].consumes:
            self._remove_temporary(earlier)

    def _perform(self, stage: Stage, plan: Plan, units: Sequence[Unit]) -> dict[str, Receipt]:
        return self._crew.perform(self._folder, stage, plan, units)

    def finish(self) -> None:
        """Write the manifest, last."""
        home = self._home
        Folder(self.out.child(REPLACEMENT), self._lock).erase_all()
        self.out.prune(REPLACEMENT)
        finished = {name for name, plan in home.plans.items() if plan.finished}
        awaited = [name for name in self._awaited() if name not in finished and name not in home.skipped]
        manifest = home.write_manifest()
        home.write_intent({"under_way": False, "stages": awaited} if awaited else None)
        if removed := [name for name in self._earlier_stages if name not in finished]:
            logger.warning("Removed, since what they were built on was replaced: %s.", ", ".join(removed))
        for path in home.strangers(manifest)[:3]:
            logger.warning(
                "%s is not ours, and would be read as part of the table. Move it.", self.out.locate(path)
            )

    def close(self, failure: BaseException | None) -> None:
        self._crew.close()
        if "_home" not in vars(self):
            return
        if isinstance(failure, InputError) and self._announced and not self._worked:
            self._home.write_intent(self._earlier_intent)
        self._lock.release()
