"""`impute`: one task fits the model, and every partition of genes depends on its result."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import delayed
from threadpoolctl import threadpool_limits

from kompute_dask.config.imputation import ImputeSettings
from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.readers.matrices.writing import matrix_csv
from kompute_dask.stages.scores.prepare import check_correlation, prepare_scores
from kompute_dask.stages.scores.stored import StoredScores, as_matrix
from kompute_dask.stats.imputation.calibration import LOW_INFO
from kompute_dask.stats.imputation.imputer import Imputer, fit_imputer
from kompute_dask.storage.schemas.imputation import IMPUTED, IMPUTED_STATUSES, WIDE_FILE
from kompute_dask.storage.store import Store

_SECONDS_PER_CELL, _BYTES_PER_CELL = 1e-5, 400


check = check_correlation


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings = job.settings(ImputeSettings)
    needs = "--method kompute" if settings.method == "kompute" else None
    scores = prepare_scores(run, "impute", job, settings, needs_correlation=needs)
    model = delayed(fit_model)(run.store, scores, settings)
    cells = scores.genes * scores.phenotypes / scores.partitions
    units = [
        Unit(
            part_name(index),
            _impute_partition,
            (scores, index, settings.method, model),
            seconds=0.2 + cells * _SECONDS_PER_CELL,
            memory=cells * _BYTES_PER_CELL,
        )
        for index in range(scores.partitions)
    ]
    identity = {"scores": scores.digest}
    record = run.execute(Step("impute-cells", identity, units, after=[scores.step]))
    if settings.wide_csv:
        unit = Unit("csv", _write_wide, (scores, sorted(record.files)))
        run.execute(Step("write-wide-csv", identity, [unit], after=["impute-cells"]))
    counts = record.counts
    return [
        f"Cells imputed: {counts['imputed'] + counts['low_information']:,} by {settings.method} "
        f"({counts['low_information']:,} with little information), among {counts['genes']:,} genes and "
        f"{scores.phenotypes:,} phenotypes; {counts['measured']:,} were measured and "
        f"{counts['no_information'] + counts['not_in_correlation']:,} stay empty.",
        *([f"One row per gene: {run.out.locate(WIDE_FILE)}"] if settings.wide_csv else []),
    ]


def fit_model(store: Store, scores: StoredScores, settings: ImputeSettings) -> Imputer:
    z, controls = as_matrix(scores.read_genes(store)["z"]), scores.read_controls(store)
    with threadpool_limits(1):
        return fit_imputer(
            z,
            settings.method,
            controls,
            ridge=settings.ridge,
            svd_rank=settings.svd_rank,
            alpha=settings.alpha,
        )


def _impute_partition(
    store: Store, scores: StoredScores, index: int, method: str, imputer: Imputer
) -> Output:
    genes, phenotypes = scores.read_genes(store, index), scores.read_phenotypes(store)
    z, chosen = as_matrix(genes["z"]), genes["chosen"].to_numpy()
    cells = {name: matrix[chosen] for name, matrix in imputer.impute(z, explain=True).items()}
    measured = ~np.isnan(z[chosen])
    unreachable = (phenotypes["place"].to_numpy() < 0) & (method == "kompute")
    status = _statuses(measured, cells["info"], unreachable)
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
    return Output({f"{IMPUTED.name}/{part_name(index)}.parquet": table}, counts | {"genes": chosen.sum()})


def _statuses(measured: np.ndarray, info: np.ndarray, unreachable: np.ndarray) -> np.ndarray:
    """Each cell's place in `IMPUTED_STATUSES`; the first rule that fits decides."""
    rules = {
        "measured": measured,
        "not_in_correlation": np.broadcast_to(unreachable, measured.shape),
        "no_information": np.isnan(info),
        "low_information": info < LOW_INFO,
        "imputed": info >= LOW_INFO,
    }
    return np.select(list(rules.values()), [list(IMPUTED_STATUSES).index(name) for name in rules]).ravel()


def _named(contributors: np.ndarray, names: pa.ChunkedArray) -> pa.Array:
    places = contributors.reshape(-1, contributors.shape[-1])
    counts = (places >= 0).sum(axis=1)
    offsets = np.append(0, np.cumsum(counts)).astype(np.int32)
    listed = names.combine_chunks().take(places[places >= 0])
    return pc.binary_join(pa.ListArray.from_arrays(offsets, listed, mask=pa.array(counts == 0)), "; ")


def _write_wide(store: Store, scores: StoredScores, parts: list[str]) -> Output:
    def rows() -> Iterator[tuple[str, np.ndarray]]:
        for path in parts:
            part = store.read_table(path, ["gene_symbol", "zygosity", "z"])
            z = part["z"].to_numpy().reshape(-1, scores.phenotypes)
            genes = part.take(np.arange(len(z)) * scores.phenotypes).to_pylist()
            for gene, values in zip(genes, z, strict=True):
                yield gene["gene_symbol"] + (f" ({gene['zygosity']})" if gene["zygosity"] else ""), values

    return Output(
        {WIDE_FILE: matrix_csv(["gene_symbol", *scores.read_phenotypes(store)["name"].to_pylist()], rows())}
    )
