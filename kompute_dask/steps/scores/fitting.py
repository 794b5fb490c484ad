"""Fit imputers to large matrices in three steps of many units: choose the training set, fit, and check.

The pieces are those of `ImputerFit.whole`, so a fit is the same to the bit however it was shared out.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kompute_dask.config.imputation import ScoreSettings
from kompute_dask.engine import ActiveRun, Output, Step, Unit
from kompute_dask.readers.tables.groups import runs_within
from kompute_dask.stats.imputation.guess import Part
from kompute_dask.stats.imputation.imputer import Check, Imputer, ImputerFit
from kompute_dask.stats.imputation.training_set import TrainingSet
from kompute_dask.steps.packing import packed, read_packed
from kompute_dask.steps.scores.stored import StoredScores
from kompute_dask.storage.store import Store

# Pieces are dealt to a unit until it has this much to do, which pays for its reading the matrix.
UNIT_SECONDS = 0.7
_SECONDS_PER_CELL, _BYTES_PER_CELL = 2e-7, 120


@dataclass(frozen=True)
class ImputationTask:
    """A matrix to fit methods to. `read` gives it, and `name` tells its files from those of others."""

    name: str
    read: Callable[[Store], np.ndarray]
    scores: StoredScores
    settings: ScoreSettings

    def file(self, piece: str) -> str:
        return f"{self.scores.folder}/{self.name}-{piece}.npz"

    def fit(self, training: TrainingSet, method: str, controls: np.ndarray) -> ImputerFit:
        settings = self.settings
        return ImputerFit(training, method, controls, ridge=settings.ridge, svd_rank=settings.svd_rank)


@dataclass(frozen=True)
class StoredFit:
    """One method's fit to one matrix, with the files of the pieces that are done."""

    store: Store
    task: ImputationTask
    method: str
    parts: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()

    def open(self) -> ImputerFit:
        controls = self.task.scores.read_companions(self.store).controls
        return self.task.fit(read_packed(self.store, self.task.file("survey")), self.method, controls)

    def fitted(self) -> dict[Part, Any]:
        return {Part(*part): value for part, value in self._read(self.parts)}

    @cached_property
    def imputer(self) -> Imputer:
        return self.open().imputer(self.fitted(), self._read(self.checks))

    def _read(self, paths: Sequence[str]) -> list[Any]:
        files = self.store.each(lambda path: read_packed(self.store, path), paths)
        return [piece for pieces in files for piece in pieces]


def fit_in_steps(
    run: ActiveRun, stage: str, tasks: Sequence[ImputationTask], methods: Sequence[str]
) -> tuple[list[StoredFit], str]:
    """Fit each method to each matrix. Returns the fits, and the last step, whose files must be consumed."""
    scores = tasks[0].scores
    cells = scores.genes * scores.phenotypes
    survey_step, fit_step, check_step = (f"{step}-to-{stage}" for step in ("survey", "fit", "check"))

    def unit(name: str, function: Any, arguments: tuple[Any, ...], seconds: float = 0) -> Unit:
        return Unit(name, function, arguments, seconds + cells * _SECONDS_PER_CELL, cells * _BYTES_PER_CELL)

    units = [unit(task.name, _choose_training_set, (task, methods)) for task in tasks]
    surveyed = run.execute(Step(survey_step, {}, units, after=[scores.step]))
    fits, part_units, check_units = [], [], []
    for task, receipt in zip(tasks, surveyed.receipts, strict=True):
        for method in methods:
            fit = StoredFit(run.store, task, method)
            for index, (pieces, seconds) in enumerate(receipt.data[method]["parts"]):
                name, path = f"{task.name}-{method}-{index}", task.file(f"{method}-part-{index}")
                part_units.append(unit(name, _fit, (fit, pieces, path), seconds))
                fit = replace(fit, parts=(*fit.parts, path))
            for index, (pieces, seconds) in enumerate(receipt.data[method]["checks"]):
                name, path = f"{task.name}-{method}-{index}", task.file(f"{method}-check-{index}")
                check_units.append(unit(name, _check, (fit, pieces, path), seconds))
                fit = replace(fit, checks=(*fit.checks, path))
            fits.append(fit)
    run.execute(Step(fit_step, {}, part_units, after=[survey_step]))
    run.execute(Step(check_step, {}, check_units, after=[fit_step]))
    return fits, check_step


def _choose_training_set(store: Store, task: ImputationTask, methods: Sequence[str]) -> Output:
    training = TrainingSet.of(task.read(store), task.settings.alpha)
    controls = task.scores.read_companions(store).controls
    fits = {method: task.fit(training, method, controls) for method in methods}
    shares = {
        method: {"parts": list(_shares(fit.parts())), "checks": list(_shares(fit.checks()))}
        for method, fit in fits.items()
    }
    return Output({task.file("survey"): packed(training)}, data=shares)


def _shares(pieces: Mapping[Any, float]) -> Iterator[tuple[list[Any], float]]:
    """Cut the pieces, in order, into the work of one unit each, with its expected seconds."""
    names, seconds = list(map(list, pieces)), list(pieces.values())
    for run in runs_within(seconds, UNIT_SECONDS):
        yield names[run.start : run.stop], sum(seconds[run.start : run.stop])


def _fit(store: Store, stored: StoredFit, parts: Sequence[Sequence[int]], path: str) -> Output:
    fit = stored.open()
    z = stored.task.read(store)[fit.training.genes]
    return Output({path: packed([(part, fit.fitter.fit(z, Part(*part))) for part in parts])})


def _check(store: Store, stored: StoredFit, checks: Sequence[Sequence[int]], path: str) -> Output:
    fit = stored.open()
    z = stored.task.read(store)[fit.training.genes]
    checked = fit.check(z, stored.fitted(), [Check(*check) for check in checks])
    return Output(temporary={path: packed(checked)})
