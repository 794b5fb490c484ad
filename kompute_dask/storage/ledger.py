"""Record each step's plan and each unit's receipt in `OUT/ledger/`, so that a run can resume.

A receipt lists a unit's files with their checksums, and is written before them. So every file of ours is
named in a receipt even after a crash, and a unit is done when its files match their checksums.
"""

import contextlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kompute_dask.storage.formats import FORMAT_VERSION, format_of, origin_of_format_1, stage_of_format_1
from kompute_dask.storage.store import Checksum, Store
from kompute_dask.storage.stored_run import RowCounts, find_stored_run

LEDGER = "ledger"
PLANS = f"{LEDGER}/plans"
INTENT = f"{LEDGER}/intent.json"
# A store inside OUT, with a ledger of its own, where steps are built before they replace earlier ones.
REPLACEMENT = "work/replacement"


@dataclass(frozen=True)
class Receipt:
    """What one unit wrote, counted and cost."""

    unit: str
    plan: str
    files: dict[str, Checksum] = field(default_factory=dict)
    temporary: dict[str, Checksum] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    rows: RowCounts | None = None
    data: Any = None
    cpu_seconds: float = 0.0
    peak_memory: int = 0
    retries: int = 0
    complete: bool = False
    offsets: list[int] = field(default_factory=list)  # of the buckets in its file of a shuffle

    @classmethod
    def parse(cls, content: Any) -> "Receipt | None":
        try:
            typed = {
                kind: {path: Checksum(**checksum) for path, checksum in content[kind].items()}
                for kind in ("files", "temporary")
            }
            return cls(**{**content, **typed, "rows": content["rows"] and RowCounts(**content["rows"])})
        except (TypeError, KeyError, ValueError):
            return None

    @property
    def paths(self) -> list[str]:
        return [*self.files, *self.temporary]


@dataclass
class Plan:
    """A step as it was planned. `digest` stands for its identity, its units and its revision."""

    name: str
    digest: str
    identity: dict[str, Any]
    after: list[str]
    units: list[str]
    version: str
    stage: str
    revision: int  # of the stage
    ends_stage: bool = False
    position: int = 0
    finished: bool = False
    seconds: float = 0.0
    retries: int = 0
    rows: dict[str, Any] | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    # Copies of the receipts of a finished step, which save a request for each unit.
    receipts: list[dict[str, Any]] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class StepRecord:
    """A step's plan with its receipts, in the order of its units."""

    plan: Plan
    receipts: list[Receipt]

    @property
    def counts(self) -> Counter[str]:
        """The units' counts, summed. A name that no unit counted gives 0."""
        total = Counter[str]()
        for receipt in self.receipts:
            total.update(receipt.counts)
        return total

    @property
    def rows(self) -> RowCounts | None:
        if self.plan.rows:
            return RowCounts(**self.plan.rows)
        counted = [receipt.rows for receipt in self.receipts if receipt.rows]
        return RowCounts.total(counted) if counted else None

    @property
    def files(self) -> dict[str, Checksum]:
        return {path: checksum for receipt in self.receipts for path, checksum in receipt.files.items()}


def receipt_path(step: str, unit: str) -> str:
    return f"{_receipt_folder(step)}/{unit}.json"


def _receipt_folder(step: str) -> str:
    return f"{LEDGER}/receipts/{step}"


@dataclass(frozen=True)
class Ledger:
    store: Store

    def plans(self) -> dict[str, Plan]:
        """The readable plans, in the order in which they were made."""
        plans = []
        for path, content in self._read_folder(PLANS).items():
            if isinstance(content, dict):
                if format_of(content, self.store.locate(path)) == 1:
                    content |= origin_of_format_1(content.get("name", ""))
                with contextlib.suppress(TypeError):
                    plans.append(Plan(**content))
        return {plan.name: plan for plan in sorted(plans, key=lambda plan: plan.position)}

    def intent(self) -> dict[str, Any] | None:
        """Whether a command is under way, and the stages that are awaited."""
        intent = self.store.read_json(INTENT)
        if intent and "format_version" not in intent:
            intent["stages"] = list(dict.fromkeys(map(stage_of_format_1, intent["stages"])))
        return intent

    def save(self, plan: Plan) -> None:
        self.store.write_json(f"{PLANS}/{plan.name}.json", vars(plan))

    def receipts(self, step: str) -> list[Receipt]:
        """Every readable receipt filed under a step, whichever plan it was for."""
        parsed = map(Receipt.parse, self._read_folder(_receipt_folder(step)).values())
        return [receipt for receipt in parsed if receipt]

    def record(self, plan: Plan) -> StepRecord:
        filed = self.receipts(plan.name) if plan.receipts is None else map(Receipt.parse, plan.receipts)
        done = (receipt for receipt in filed if receipt and receipt.complete)
        found = {receipt.unit: receipt for receipt in done if receipt.plan == plan.digest}
        return StepRecord(plan, [found[unit] for unit in plan.units if unit in found])

    def begun(self) -> set[str]:
        """The steps under which any receipt is filed."""
        return set(map(posixpath.basename, self.store.listing(_receipt_folder("").rstrip("/"))))

    def written(self) -> set[str]:
        """Every file that a receipt or the manifest names, in finished steps or not."""
        run = find_stored_run(self.store)
        listed = {path for step in run.stages.values() for path in step["files"]} if run else set()
        plans = [plan for plan in self.plans().values() if plan.receipts is not None]
        unfinished = self.begun() - {plan.name for plan in plans}
        steps = [*(self.record(plan).receipts for plan in plans), *map(self.receipts, unfinished)]
        return listed | {path for receipts in steps for receipt in receipts for path in receipt.paths}

    def erase(self, step: str, listed: Iterable[str]) -> None:
        """Remove a step's files, then its receipts, then its plan, so that a crash orphans nothing."""
        paths = [*listed, *(path for receipt in self.receipts(step) for path in receipt.paths)]
        self.sweep(step, paths)
        for doomed in (set(paths), self.store.listing(_receipt_folder(step)), [f"{PLANS}/{step}.json"]):
            self.store.remove(doomed)

    def sweep(self, step: str, paths: Iterable[str]) -> None:
        self.store.sweep({_receipt_folder(step), PLANS, *map(posixpath.dirname, paths)})

    def _read_folder(self, folder: str) -> Mapping[str, Any]:
        paths = [path for path in self.store.listing(folder) if path.endswith(".json")]
        return dict(zip(paths, self.store.each(self.store.read_json, paths), strict=True))


def built_on(step: str, plans: Mapping[str, Plan]) -> list[str]:
    """A step and all that were built on it, the last built first."""
    names = [step]
    for name in names:
        names += [plan.name for plan in plans.values() if name in plan.after and plan.name not in names]
    return names[::-1]
