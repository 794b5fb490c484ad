"""Impute each partition of genes and write `imputed/`. A large matrix is first fitted in steps."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from kompute_dask.config.imputation import ImputeSettings
from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit, part_name
from kompute_dask.engine.executor import CLUSTER_START_SECONDS
from kompute_dask.stats.imputation.cells import LOW_INFO
from kompute_dask.stats.imputation.imputer import Imputer
from kompute_dask.stats.imputation.training_set import TrainingSet
from kompute_dask.steps.scores.fitting import ImputationTask, StoredFit, fit_in_steps
from kompute_dask.steps.scores.stored import PHENOTYPES, StoredScores, as_matrix, read_genes, read_z
from kompute_dask.storage.schemas.imputation import IMPUTED, IMPUTED_STATUSES
from kompute_dask.storage.store import Store

_SECONDS_PER_CELL, _BYTES_PER_CELL = 4e-6, 400


def impute_cells(run: ActiveRun, scores: StoredScores, settings: ImputeSettings) -> StepRecord:
    task = ImputationTask("matrix", read_z, scores, settings)
    cells = scores.partition_genes * scores.phenotypes
    seconds, memory = 0.2 + cells * _SECONDS_PER_CELL, cells * _BYTES_PER_CELL
    model: Any = task
    last = None
    if scores.partitions > 1:
        (model,), last = fit_in_steps(run, "impute", [task], [settings.method])
        if not run.executor.is_local or scores.partitions * seconds >= CLUSTER_START_SECONDS:
            from dask.delayed import delayed

            model = delayed(fit_model)(model)
    units = [
        Unit(part_name(index), _impute, (scores, index, settings.method, model), seconds, memory)
        for index in range(scores.partitions)
    ]
    return run.execute(Step("impute-cells", {}, units, after=[scores.step], consumes=last))


def fit_model(fit: StoredFit) -> Imputer:
    """Finish the fit in a task of its own, so that it reaches each worker once."""
    with threadpool_limits(1):
        return fit.imputer


def _imputer(store: Store, model: ImputationTask | StoredFit | Imputer, method: str) -> Imputer:
    """The fitted imputer. For a matrix of one partition, it is fitted here."""
    if not isinstance(model, ImputationTask):
        return model.imputer if isinstance(model, StoredFit) else model
    z = model.read(store)
    training = TrainingSet.of(z, model.settings.alpha)
    return model.fit(training, method, model.scores.read_companions(store).controls).whole(z[training.genes])


def _impute(
    store: Store, scores: StoredScores, index: int, method: str, model: ImputationTask | StoredFit | Imputer
) -> Output:
    genes, phenotypes = read_genes(store, index), store.read_table(PHENOTYPES)
    imputer, companions = _imputer(store, model, method), scores.read_companions(store)
    z, chosen = as_matrix(genes["z"]), companions.chosen[index * scores.partition_genes :][: len(genes)]
    # All genes or none, since one gene's last digits depend on the others with its pattern of gaps.
    wanted = np.isnan(z) & chosen.any()
    cells = {name: matrix[chosen] for name, matrix in imputer.impute(z, wanted, explain=True).items()}
    measured = ~np.isnan(z[chosen])
    unreachable = (companions.places < 0) & (method == "kompute")
    status = _statuses(measured, cells["info"], unreachable, imputer.checked)
    unchecked = np.count_nonzero(~np.isnan(cells["z"]) & ~imputer.checked)
    cells["z"][measured], cells["info"][measured] = z[chosen][measured], 1
    rows, columns = np.nonzero(np.broadcast_to(chosen[:, None], z.shape))
    values = {
        "gene_symbol": genes["gene_symbol"].take(rows),
        "zygosity": genes["zygosity"].take(rows),
        "phenotype": phenotypes["name"].take(columns),
        "parameter_name": phenotypes["parameter_name"].take(columns),
        "measured": measured.ravel(),
        "contributors": _named(cells.pop("contributors"), phenotypes["name"]),
        "status": pa.array(IMPUTED_STATUSES).take(status),
    }
    table = IMPUTED.table(values | {name: matrix.ravel() for name, matrix in cells.items()})
    counts = dict(zip(IMPUTED_STATUSES, np.bincount(status, minlength=len(IMPUTED_STATUSES)), strict=True))
    counts |= {"genes": chosen.sum(), "unchecked": unchecked}
    return Output({f"{IMPUTED.name}/{part_name(index)}.parquet": table}, counts)


def _statuses(
    measured: np.ndarray, info: np.ndarray, unreachable: np.ndarray, checked: np.ndarray
) -> np.ndarray:
    """Each cell's place in `IMPUTED_STATUSES`; the first rule that fits decides."""
    rules = {
        "measured": measured,
        "imputed": info >= LOW_INFO,
        "low_information": info < LOW_INFO,
        "not_in_correlation": unreachable,
        "too_few_genes": ~checked,
        "no_information": checked,
    }
    return np.select(list(rules.values()), [list(IMPUTED_STATUSES).index(name) for name in rules]).ravel()


def _named(contributors: np.ndarray, names: pa.ChunkedArray) -> pa.Array:
    places = contributors.reshape(-1, contributors.shape[-1])
    counts = (places >= 0).sum(axis=1)
    offsets = np.append(0, np.cumsum(counts)).astype(np.int32)
    listed = names.combine_chunks().take(places[places >= 0])
    return pc.binary_join(pa.ListArray.from_arrays(offsets, listed, mask=pa.array(counts == 0)), "; ")
