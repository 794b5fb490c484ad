"""Run the replicates of `evaluate`: each hides known Z-scores, imputes them and sums the errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from kompute_dask.config.imputation import Design, EvaluateSettings
from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit, part_name
from kompute_dask.stats.correlation.pairwise import PairSums, positive_definite
from kompute_dask.stats.imputation import masks
from kompute_dask.stats.imputation.accuracy import accuracy_sums, mantel
from kompute_dask.stats.imputation.imputer import Imputer
from kompute_dask.stats.imputation.training_set import TrainingSet, hit_threshold
from kompute_dask.steps.scores.fitting import ImputationTask, StoredFit, fit_in_steps
from kompute_dask.steps.scores.stored import PHENOTYPES, StoredScores, read_z
from kompute_dask.storage.store import Store

# More replicates than this give a cluster enough units as they are, and their pieces would fill the store.
_MOST_REPLICATES_IN_STEPS = 16
_MANTEL_OVERLAP = 10
_FIT_SECONDS_PER_CELL, _SECONDS_PER_CELL, _BYTES_PER_CELL = 3e-6, 3e-7, 200


@dataclass(frozen=True)
class Replicate:
    design: str
    share: float | None
    repeat: int
    scores: StoredScores
    settings: EvaluateSettings

    @property
    def cells(self) -> int:
        genes = self.settings.simulated_genes if self.design == "simulation" else self.scores.genes
        return genes * max(self.scores.phenotypes, 10)

    def draw(self, store: Store) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The whole matrix, its hidden cells and the controls' correlation; the same at every call."""
        design, companions = get_args(Design).index(self.design), self.scores.read_companions(store)
        rng = np.random.default_rng([self.settings.seed, design, round(1e6 * (self.share or 0)), self.repeat])
        if self.design == "simulation":
            factor = np.linalg.cholesky(positive_definite(companions.correlation, 1e-8))
            z = rng.standard_normal((self.settings.simulated_genes, len(factor))) @ factor.T
            hidden = masks.hide_at_random(np.ones(z.shape, bool), self.share or 0, rng)
            return z, hidden, companions.correlation
        z = read_z(store)
        candidates = ~np.isnan(z) & companions.chosen[:, None]
        if self.share is None or not candidates.any():
            listed = np.zeros(z.shape, bool)
            listed.flat[companions.hidden] = True
            hidden = candidates & listed
        elif self.design == "random":
            hidden = masks.hide_at_random(candidates, self.share, rng)
        else:
            hidden = masks.hide_procedures(candidates, _procedures(store, z), self.share, rng)
        return z, hidden, companions.controls

    def shown(self, store: Store) -> np.ndarray:
        z, hidden, _ = self.draw(store)
        return np.where(hidden, np.nan, z)

    def task(self, index: int) -> ImputationTask:
        return ImputationTask(f"trial-{index}", self.shown, self.scores, self.settings)


def _procedures(store: Store, z: np.ndarray) -> np.ndarray:
    names, labels = np.unique(store.read_table(PHENOTYPES)["procedure"].to_numpy(), return_inverse=True)
    return masks.gap_blocks(~np.isnan(z)) if len(names) in (1, len(labels)) else labels


def run_replicates(run: ActiveRun, replicates: Sequence[Replicate], methods: Sequence[str]) -> StepRecord:
    """Run all replicates. A receipt has `trial` (the replicate's number) and `results`, or `mantel`."""
    scores = replicates[0].scores
    real = [replicate for replicate in replicates if replicate.design != "simulation"]
    in_steps = real if scores.partitions > 1 and len(real) <= _MOST_REPLICATES_IN_STEPS else []
    units, last = [], None
    if in_steps:
        tasks = [replicate.task(index) for index, replicate in enumerate(in_steps)]
        fits, last = fit_in_steps(run, "evaluate", tasks, methods)
        for number, fit in enumerate(fits):
            index = number // len(methods)
            name, cells = f"{part_name(index)}-{fit.method}", replicates[index].cells
            costs = 0.2 + cells * _SECONDS_PER_CELL, cells * _BYTES_PER_CELL
            units.append(Unit(name, _score_stored_fit, (index, replicates[index], fit), *costs))
    for index, replicate in list(enumerate(replicates))[len(in_steps) :]:
        seconds = len(methods) * (0.1 + replicate.cells * _FIT_SECONDS_PER_CELL)
        memory = replicate.cells * _BYTES_PER_CELL
        units.append(Unit(part_name(index), _fit_and_score, (index, replicate, methods), seconds, memory))
    if scores.has_correlation and scores.genes:
        seconds = 0.1 + 1e-5 * scores.phenotypes**2
        units.append(Unit("mantel", _compare_correlations, (scores, replicates[0].settings.seed), seconds))
    return run.execute(Step("hide-and-impute", {}, units, after=[scores.step], consumes=last))


def _fit_and_score(store: Store, index: int, replicate: Replicate, methods: Sequence[str]) -> Output:
    z, hidden, controls = replicate.draw(store)
    if not hidden.any():
        return Output(data={"trial": index, "results": {}})
    shown, task = np.where(hidden, np.nan, z), replicate.task(index)
    training = TrainingSet.of(shown, replicate.settings.alpha)
    imputers = {name: task.fit(training, name, controls).whole(shown[training.genes]) for name in methods}
    return _scored(index, replicate, z, hidden, imputers)


def _score_stored_fit(store: Store, index: int, replicate: Replicate, fit: StoredFit) -> Output:
    z, hidden, _ = replicate.draw(store)
    return _scored(index, replicate, z, hidden, {fit.method: fit.imputer} if hidden.any() else {})


def _scored(
    index: int, replicate: Replicate, z: np.ndarray, hidden: np.ndarray, imputers: dict[str, Imputer]
) -> Output:
    affected = hidden.any(axis=1)
    z, hidden = z[affected], hidden[affected]
    results: dict[str, Any] = {}
    for method, imputer in imputers.items():
        matrices = imputer.impute(np.where(hidden, np.nan, z), hidden)
        # A prediction without an interval, as kompute gives from few genes, cannot be scored in full.
        scored = hidden & imputer.checked & ~np.isnan(matrices["z"])
        imputed = {name: matrix[scored] for name, matrix in matrices.items()}
        sums = accuracy_sums(imputed, z[scored], hit_threshold(replicate.settings.alpha))
        results[method] = {"sums": sums, "not_imputed": np.count_nonzero(hidden & ~scored)}
    return Output(data={"trial": index, "results": results})


def _compare_correlations(store: Store, scores: StoredScores, seed: int) -> Output:
    companions = scores.read_companions(store)
    known = companions.places >= 0
    sums = PairSums.of(read_z(store)[:, known])
    genetic = np.where(sums.estimable(_MANTEL_OVERLAP), sums.correlation(_MANTEL_OVERLAP), np.nan)
    controls = companions.controls[np.ix_(known, known)]
    r, p_value, pairs = mantel(genetic, controls, np.random.default_rng(seed))
    row = {"cells": [pairs]} | ({} if math.isnan(r) else {"r": [r], "p_value": [p_value]})
    return Output(data={"mantel": row})
