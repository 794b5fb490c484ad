"""Remove batch effects by ComBat, sum over pairs of phenotypes, and write the correlation and PVCA."""

import functools
import math
import operator

import numpy as np

from kompute_dask.config.imputation import CorrelateSettings
from kompute_dask.engine import Output
from kompute_dask.engine.shuffle import Bucket
from kompute_dask.readers.matrices.writing import matrix_csv
from kompute_dask.stages.correlate.buckets import BucketPlan
from kompute_dask.stages.correlate.ranking import level_columns, moments_path
from kompute_dask.stats.correlation.combat import Adjustment, fit_combat
from kompute_dask.stats.correlation.pairwise import PairSums, positive_definite
from kompute_dask.stats.correlation.pvca import pvca
from kompute_dask.steps.packing import packed, read_packed
from kompute_dask.storage.schemas.imputation import CORRELATION_FILE, PVCA, PVCA_FILE
from kompute_dask.storage.store import Store

PVCA_MICE = 5000
_BLOCK_MICE = 2048
# A repair lifts eigenvalues as far above 0 as the worst lay below it, within these bounds.
_FLOORS = (1e-6, 0.01)


def _fit_adjustment(store: Store, parts: list[str], plan: BucketPlan) -> Adjustment:
    moments = np.concatenate(
        [own["moments"].to_numpy() for own in store.read_tables(map(moments_path, parts))]
    )
    return fit_combat(*moments.reshape(-1, 3, plan.batches).transpose(1, 2, 0))


def sum_pairs(
    store: Store, name: str, bucket: Bucket, parts: list[str], kept: list[int], plan: BucketPlan
) -> Output:
    """Save one bucket's sums over pairs of phenotypes, and a sample of its mice before and after ComBat."""
    rows, adjustment = bucket.read(store).sort_by("mouse"), _fit_adjustment(store, parts, plan)
    _, firsts, mouse = np.unique(rows["mouse"].to_numpy(), return_index=True, return_inverse=True)
    phenotype = np.searchsorted(kept, rows["phenotype"].to_numpy())
    before = rows["score"].to_numpy()
    after = adjustment.apply(before, rows["batch"].to_numpy(), phenotype)

    def dense(values: np.ndarray, start: int, count: int) -> np.ndarray:
        span = slice(*np.searchsorted(mouse, [start, start + count]))
        block = np.full((min(count, len(firsts) - start), len(kept)), np.nan)
        block[mouse[span] - start, phenotype[span]] = values[span]
        return block

    blocks = (dense(after, start, _BLOCK_MICE) for start in range(0, max(len(firsts), 1), _BLOCK_MICE))
    sums = functools.reduce(operator.add, map(PairSums.of, blocks))
    # Mice are in the order of their hashed ids, so the first few are a fair sample.
    sampled = math.ceil(PVCA_MICE / plan.buckets)
    levels = np.column_stack(
        [rows[name].to_numpy()[firsts[:sampled]] for name in level_columns(plan.factors)[1:]]
    )
    content = packed([sums, dense(before, 0, sampled), dense(after, 0, sampled), levels])
    return Output(counts={"mice": len(firsts)}, temporary={f"work/correlate/sums-{name}.npz": content})


def write_correlation(
    store: Store, names: list[str], settings: CorrelateSettings, paths: list[str]
) -> Output:
    """The buckets are added in a fixed order, so that the last digit never depends on the cluster."""
    sums, samples = None, list[list[np.ndarray]]()
    for own, *sample in store.ahead(functools.partial(read_packed, store), paths, most=2):
        sums, samples = own if sums is None else sums + own, [*samples, sample]
    assert sums
    pairwise = sums.correlation(settings.min_overlap)
    correlation = positive_definite(pairwise, float(np.clip(-np.linalg.eigvalsh(pairwise)[0], *_FLOORS)))
    before, after, levels = map(np.concatenate, zip(*samples, strict=True))
    shares = np.column_stack([pvca(before, levels), pvca(after, levels)])
    effects = [*dict.fromkeys(settings.pvca_columns), "resid"]
    files = {
        CORRELATION_FILE: matrix_csv(["phenotype", *names], zip(names, correlation, strict=True)),
        PVCA_FILE: matrix_csv(PVCA.names, zip(effects, shares, strict=True)),
    }
    counts = {
        "phenotypes": len(names),
        "unknown_pairs": int(np.triu(~sums.estimable(settings.min_overlap), 1).sum()),
        "repaired": int((correlation != pairwise).any()),
    }
    return Output(files, counts)
