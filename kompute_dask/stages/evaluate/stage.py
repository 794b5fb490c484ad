"""Run `evaluate`: plan the replicates, and pool their results into one table."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from kompute_dask.config.imputation import Design, EvaluateSettings, ScoredMethod
from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.stages.definition import Detail
from kompute_dask.stats.imputation.accuracy import PERMUTATIONS, SUBSETS, accuracy
from kompute_dask.steps.scores.prepare import prepared_scores
from kompute_dask.storage.schemas.imputation import EVALUATION
from kompute_dask.storage.store import Store

_TABLE = f"{EVALUATION.name}/{part_name(0)}.parquet"

logger = logging.getLogger(__name__)


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings = job.settings(EvaluateSettings)
    has_mask = "mask" in job.frames or settings.mask is not None
    designs = _designs(settings, has_scores=len(job.inputs) > 0, has_mask=has_mask)
    needs = "kompute" if "kompute" in settings.methods else None
    needs = "A simulation" if "simulation" in designs else needs
    scores = prepared_scores(run, job, settings, needs_correlation=needs)
    from kompute_dask.stages.evaluate.replicates import Replicate, run_replicates

    possible = [name for name in get_args(ScoredMethod) if name != "kompute" or scores.has_correlation]
    plans = _plans(designs, settings)
    replicates = [Replicate(*plan, scores, settings) for plan in plans]
    record = run_replicates(run, replicates, list(dict.fromkeys(settings.methods)) or possible)
    found = [receipt.data for receipt in record.receipts]
    tried = {replicates[data["trial"]].design for data in found if data.get("results")}
    if "procedures" in set(designs) - tried:
        logger.info("No gene has scores from two procedures, so none could be hidden whole.")
    unit = Unit("table", _write_table, (plans, found), on_driver=True)
    run.execute(Step("score-methods", {}, [unit], after=[record.plan.name]))
    return _summary(run.store.read_table(_TABLE).to_pylist())


def _designs(settings: EvaluateSettings, *, has_scores: bool, has_mask: bool) -> list[str]:
    designs: set[str] = {*settings.designs, *(["file"] if has_mask else [])}
    designs = designs or ({"random", "procedures"} if has_scores else {"simulation"})
    if "file" in designs and not has_mask:
        raise InputError("--designs file needs the cells to hide. Give --mask FILE.")
    if designs != {"simulation"} and not has_scores:
        raise InputError("Only a simulation needs no Z-scores. Name them after `evaluate`.")
    return [design for design in get_args(Design) if design in designs]


def _plans(designs: Sequence[str], settings: EvaluateSettings) -> list[tuple[str, float | None, int]]:
    """The design, hidden share and repeat of each replicate. Simulations come last."""
    plans: dict[str, tuple[Sequence[float | None], int]] = {
        "random": ([settings.hidden_share], settings.masks),
        "procedures": ([settings.hidden_share], settings.masks),
        "file": ([None], 1),
        "simulation": (sorted(set(settings.simulated_shares)), settings.simulations),
    }
    return [
        (design, share, repeat)
        for design in designs
        for share in plans[design][0]
        for repeat in range(plans[design][1])
    ]


def _write_table(store: Store, plans: list[tuple[str, float | None, int]], found: list[Any]) -> Output:
    repeats = defaultdict(list)
    for data in found:
        for method, result in data.get("results", {}).items():
            repeats[*plans[data["trial"]][:2], method].append(result)
    tables = [EVALUATION.arrow.empty_table()]
    for (design, share, method), results in repeats.items():
        same = {"design": design, "hidden_share": share, "method": method, "repeats": len(results)}
        values: dict[str, Any] = {name: [value] * len(SUBSETS) for name, value in same.items()}
        values |= dict(zip(("subset", "above", "up_to"), zip(*SUBSETS, strict=True), strict=True))
        not_imputed = sum(result["not_imputed"] for result in results)
        values["not_imputed"] = [not_imputed] + [None] * (len(SUBSETS) - 1)
        table = EVALUATION.table(values | accuracy(np.sum([result["sums"] for result in results], axis=0)))
        # The baseline tells no gene from another, so it has no bands.
        tables.append(table[:1] if method == "mean" else table)
    for row in (data["mantel"] for data in found if "mantel" in data):
        tables.append(EVALUATION.table({"design": ["mantel"], "repeats": [PERMUTATIONS]} | row))
    return Output({_TABLE: pa.concat_tables(tables).combine_chunks()})


def _summary(rows: list[dict[str, Any]]) -> list[str]:
    scored = [row for row in rows if row["subset"] == "all" and row["r"] is not None]
    lines = [
        Detail(
            f"{_title(row):<16}{row['method']:<9}r {row['r']:.3f}   RMSE {row['rmse']:.3f}   "
            f"95% intervals cover {row['coverage']:.1%} of {row['cells']:,} cells"
        )
        for row in scored
    ]
    lines += [
        Detail(f"Controls' against genes' correlation: Mantel r {row['r']:.2f}, p {row['p_value']:.3f}")
        for row in rows
        if row["design"] == "mantel" and row["r"] is not None
    ]
    if not scored:
        return ["Imputation was not tried on hidden scores: there are too few genes or scores.", *lines]
    first = scored[0]["method"]
    own = [row for row in scored if row["method"] == first]
    agreement = ", ".join(f"{row['r']:.2f} ({_title(row)})" for row in own)
    return [f"Imputation of hidden cells: `{first}` agrees with them at r = {agreement}.", *lines]


def _title(row: dict[str, Any]) -> str:
    return row["design"] + (f" {row['hidden_share']:.0%}" if row["design"] == "simulation" else "")
