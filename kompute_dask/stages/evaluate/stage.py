"""`evaluate`: hide known Z-scores, impute them with each method, and score the result."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from kompute_dask.config.imputation import Design, EvaluateSettings, Method
from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.stages.scores.prepare import prepare_scores
from kompute_dask.stages.scores.stored import StoredScores, as_matrix
from kompute_dask.stats.correlation.pairwise import PairSums, positive_definite
from kompute_dask.stats.imputation import masks
from kompute_dask.stats.imputation.accuracy import PERMUTATIONS, SUBSETS, accuracy, accuracy_sums, mantel
from kompute_dask.stats.imputation.imputer import fit_imputer, hit_threshold
from kompute_dask.storage.schemas.imputation import EVALUATION
from kompute_dask.storage.store import Store

_TABLE = f"{EVALUATION.name}/{part_name(0)}.parquet"
_MANTEL_OVERLAP = 10
_SECONDS_PER_CELL, _BYTES_PER_CELL = 1e-5, 200

logger = logging.getLogger(__name__)


class Trial(NamedTuple):
    design: str
    share: float | None
    repeat: int


def _summary(rows: list[dict[str, Any]]) -> list[str]:
    scored = [row for row in rows if row["subset"] == "all" and row["r"] is not None]
    lines = [
        f"  {_title(row):<16}{row['method']:<9}r {row['r']:.3f}   RMSE {row['rmse']:.3f}   "
        f"95% intervals cover {row['coverage']:.1%} of {row['cells']:,} cells"
        for row in scored
    ]
    lines += [
        f"  Controls' against genes' correlation: Mantel r {row['r']:.2f}, p {row['p_value']:.3f}"
        for row in rows
        if row["design"] == "mantel" and row["r"] is not None
    ]
    return ["Imputation of hidden cells:" + ("" if scored else " too few to score."), *lines]


def _title(row: dict[str, Any]) -> str:
    return row["design"] + (f" {row['hidden_share']:.0%}" if row["design"] == "simulation" else "")


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings = job.settings(EvaluateSettings)
    has_mask = "mask" in job.frames or settings.mask is not None
    designs = _designs(settings, has_scores=len(job.inputs) > 0, has_mask=has_mask)
    needs = (
        "A simulation" if "simulation" in designs else "kompute" if "kompute" in settings.methods else None
    )
    scores = prepare_scores(run, "evaluate", job, settings, needs_correlation=needs)
    possible = [method for method in get_args(Method) if method != "kompute" or scores.has_correlation]
    methods: list[str] = list(dict.fromkeys(settings.methods)) or possible
    trials = _trials(designs, settings)
    units = [_unit(index, trial, scores, methods, settings) for index, trial in enumerate(trials)]
    if scores.has_correlation and scores.genes:
        units.append(Unit("mantel", _compare_correlations, (scores, settings.seed)))
    identity = {"scores": scores.digest}
    record = run.execute(Step("hide-and-impute", identity, units, after=[scores.step]))
    found = [receipt.data for receipt in record.receipts]
    if "procedures" in designs and not any(
        d for t, d in zip(trials, found, strict=False) if t.design == "procedures"
    ):
        logger.info("No gene has scores from two procedures, so none could be hidden whole.")
    unit = Unit("table", _write_table, (trials, found), on_driver=True)
    run.execute(Step("score-methods", identity, [unit], after=["hide-and-impute"]))
    return _summary(run.store.read_table(_TABLE).to_pylist())


def _designs(settings: EvaluateSettings, *, has_scores: bool, has_mask: bool) -> list[str]:
    designs: set[str] = {*settings.designs, *(["file"] if has_mask else [])}
    designs = designs or ({"random", "procedures"} if has_scores else {"simulation"})
    if "file" in designs and not has_mask:
        raise InputError("--designs file needs the cells to hide. Give --mask FILE.")
    if designs != {"simulation"} and not has_scores:
        raise InputError("Only a simulation needs no Z-scores. Name them after `evaluate`.")
    return [design for design in get_args(Design) if design in designs]


def _trials(designs: Sequence[str], settings: EvaluateSettings) -> list[Trial]:
    plans: dict[str, tuple[Sequence[float | None], int]] = {
        "random": ([settings.hidden_share], settings.masks),
        "procedures": ([settings.hidden_share], settings.masks),
        "file": ([None], 1),
        "simulation": (sorted(set(settings.simulated_shares)), settings.simulations),
    }
    return [
        Trial(design, share, repeat)
        for design in designs
        for share in plans[design][0]
        for repeat in range(plans[design][1])
    ]


def _unit(
    index: int, trial: Trial, scores: StoredScores, methods: list[str], settings: EvaluateSettings
) -> Unit:
    genes = settings.simulated_genes if trial.design == "simulation" else scores.genes
    cells = genes * max(scores.phenotypes, 10)
    seconds = len(methods) * (0.2 + cells * _SECONDS_PER_CELL)
    return Unit(
        part_name(index), _run_trial, (trial, scores, methods, settings), seconds, cells * _BYTES_PER_CELL
    )


def _run_trial(
    store: Store, trial: Trial, scores: StoredScores, methods: list[str], settings: EvaluateSettings
) -> Output:
    design = get_args(Design).index(trial.design)
    rng = np.random.default_rng([settings.seed, design, round(1e6 * (trial.share or 0)), trial.repeat])
    if trial.design == "simulation":
        controls: np.ndarray | None = scores.read_correlation(store)
        z = _simulate(scores.read_correlation(store), settings.simulated_genes, rng)
        hidden = masks.hide_at_random(np.ones(z.shape, bool), trial.share or 0, rng)
    else:
        controls = scores.read_controls(store)
        z, hidden = _hide(store, trial, scores, rng)
    shown = np.where(hidden, np.nan, z)
    if not hidden.any() or np.isnan(shown).all():
        return Output(data={})
    affected = hidden.any(axis=1)
    results = {}
    for method in methods:
        imputer = fit_imputer(
            shown, method, controls, ridge=settings.ridge, svd_rank=settings.svd_rank, alpha=settings.alpha
        )
        imputed = {name: matrix[hidden[affected]] for name, matrix in imputer.impute(shown[affected]).items()}
        sums = accuracy_sums(imputed, z[hidden], hit_threshold(settings.alpha))
        results[method] = {"sums": sums, "not_imputed": np.isnan(imputed["z"]).sum()}
    return Output(counts={"hidden_cells": hidden.sum()}, data=results)


def _simulate(correlation: np.ndarray, genes: int, rng: np.random.Generator) -> np.ndarray:
    factor = np.linalg.cholesky(positive_definite(correlation, 1e-8))
    return rng.standard_normal((genes, len(factor))) @ factor.T


def _hide(
    store: Store, trial: Trial, scores: StoredScores, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    genes = scores.read_genes(store)
    z = as_matrix(genes["z"])
    candidates = ~np.isnan(z) & genes["chosen"].to_numpy()[:, None]
    if trial.share is None or not candidates.any():
        return z, candidates & as_matrix(genes["hidden"])
    if trial.design == "random":
        return z, masks.hide_at_random(candidates, trial.share, rng)
    names, procedures = np.unique(scores.read_phenotypes(store)["procedure"].to_numpy(), return_inverse=True)
    if len(names) in (1, len(procedures)):
        procedures = masks.gap_blocks(~np.isnan(z))
    return z, masks.hide_procedures(candidates, procedures, trial.share, rng)


def _compare_correlations(store: Store, scores: StoredScores, seed: int) -> Output:
    places = scores.read_phenotypes(store)["place"].to_numpy()
    sums = PairSums.of(as_matrix(scores.read_genes(store)["z"])[:, places >= 0])
    genetic = np.where(sums.estimable(_MANTEL_OVERLAP), sums.correlation(_MANTEL_OVERLAP), np.nan)
    controls = scores.read_correlation(store)[np.ix_(places[places >= 0], places[places >= 0])]
    r, p_value, pairs = mantel(genetic, controls, np.random.default_rng(seed))
    return Output(data={"cells": [pairs]} | ({} if math.isnan(r) else {"r": [r], "p_value": [p_value]}))


def _write_table(store: Store, trials: list[Trial], found: list[dict[str, Any]]) -> Output:
    repeats = defaultdict(list)
    for trial, by_method in zip(trials, found, strict=False):
        for method, result in by_method.items():
            repeats[trial.design, trial.share, method].append(result)
    tables = [EVALUATION.arrow.empty_table()]
    for (design, share, method), results in repeats.items():
        same = {"design": design, "hidden_share": share, "method": method, "repeats": len(results)}
        values: dict[str, Any] = {name: [value] * len(SUBSETS) for name, value in same.items()}
        values |= dict(zip(("subset", "above", "up_to"), zip(*SUBSETS, strict=True), strict=True))
        values["not_imputed"] = [sum(result["not_imputed"] for result in results)] + [None] * (
            len(SUBSETS) - 1
        )
        tables.append(
            EVALUATION.table(values | accuracy(np.sum([result["sums"] for result in results], axis=0)))
        )
    for comparison in found[len(trials) :]:
        tables.append(EVALUATION.table({"design": ["mantel"], "repeats": [PERMUTATIONS]} | comparison))
    return Output({_TABLE: pa.concat_tables(tables).combine_chunks()})
