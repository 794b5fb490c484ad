"""The second step: ComBat, sums over pairs of phenotypes by bucket of mice, and the two tables."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed, delayed
from threadpoolctl import threadpool_limits

from kompute_dask.config.imputation import CorrelateSettings
from kompute_dask.engine import Output
from kompute_dask.readers.matrices.writing import matrix_csv
from kompute_dask.stages.correlate.layout import Layout
from kompute_dask.stages.correlate.ranking import level_columns, moments_path, scores_path
from kompute_dask.stats.correlation.combat import Adjustment, fit_combat
from kompute_dask.stats.correlation.pairwise import PairSums, positive_definite
from kompute_dask.stats.correlation.pvca import pvca
from kompute_dask.storage.schemas.imputation import CORRELATION_FILE, PVCA, PVCA_FILE
from kompute_dask.storage.store import Store

PVCA_MICE = 5000
_BLOCK_MICE = 2048
# A repair lifts eigenvalues as far above 0 as the worst lay below it, within these bounds.
_FLOORS = (1e-6, 0.01)


@dataclass(frozen=True)
class BucketSums:
    """What some buckets add up to. Each sample is a few mice: before ComBat, after it, and their levels."""

    sums: PairSums
    mice: int
    samples: list[tuple[np.ndarray, np.ndarray, np.ndarray]]

    def __add__(self, other: "BucketSums") -> "BucketSums":
        return BucketSums(self.sums + other.sums, self.mice + other.mice, self.samples + other.samples)


def sum_over_buckets(store: Store, parts: list[str], kept: Sequence[int], layout: Layout) -> Delayed:
    """The buckets' tallies, added in a fixed order so that the last digit never depends on the cluster."""
    adjustment = delayed(_fit_adjustment)(store, parts, layout)
    tallies = [
        delayed(_tally)(store, parts, np.array(kept), layout, bucket, adjustment)
        for bucket in range(layout.buckets)
    ]
    return functools.reduce(operator.add, tallies)


def _fit_adjustment(store: Store, parts: list[str], layout: Layout) -> Adjustment:
    moments = np.concatenate([store.read_table(moments_path(part))["moments"].to_numpy() for part in parts])
    return fit_combat(*moments.reshape(-1, 3, layout.batches).transpose(1, 2, 0))


def _tally(
    store: Store, parts: list[str], kept: np.ndarray, layout: Layout, bucket: int, adjustment: Adjustment
) -> BucketSums:
    rows = pa.concat_tables(
        store.read_table(scores_path(part), filters=[("bucket", "==", bucket)]) for part in parts
    )
    rows = rows.sort_by("mouse")
    _, firsts, mouse = np.unique(rows["mouse"].to_numpy(), return_index=True, return_inverse=True)
    phenotype = np.searchsorted(kept, rows["phenotype"].to_numpy())
    before = rows["score"].to_numpy()
    after = adjustment.apply(before, rows["batch"].to_numpy(), phenotype)

    def dense(values: np.ndarray, start: int, count: int) -> np.ndarray:
        span = slice(*np.searchsorted(mouse, [start, start + count]))
        block = np.full((min(count, len(firsts) - start), len(kept)), np.nan)
        block[mouse[span] - start, phenotype[span]] = values[span]
        return block

    with threadpool_limits(1):
        blocks = (dense(after, start, _BLOCK_MICE) for start in range(0, max(len(firsts), 1), _BLOCK_MICE))
        sums = functools.reduce(operator.add, map(PairSums.of, blocks))
    # Mice are in the order of their hashed ids, so the first few are a fair sample.
    sampled = math.ceil(PVCA_MICE / layout.buckets)
    levels = np.column_stack(
        [rows[name].to_numpy()[firsts[:sampled]] for name in level_columns(layout.factors)[1:]]
    )
    return BucketSums(sums, len(firsts), [(dense(before, 0, sampled), dense(after, 0, sampled), levels)])


def write_correlation(
    store: Store, names: list[str], settings: CorrelateSettings, tally: BucketSums
) -> Output:
    pairwise = tally.sums.correlation(settings.min_overlap)
    correlation = positive_definite(pairwise, float(np.clip(-np.linalg.eigvalsh(pairwise)[0], *_FLOORS)))
    before, after, levels = map(np.concatenate, zip(*tally.samples, strict=True))
    shares = np.column_stack([pvca(before, levels), pvca(after, levels)])
    effects = [*dict.fromkeys(settings.pvca_columns), "resid"]
    files = {
        CORRELATION_FILE: matrix_csv(["phenotype", *names], zip(names, correlation, strict=True)),
        PVCA_FILE: matrix_csv(PVCA.names, zip(effects, shares, strict=True)),
    }
    counts = {
        "phenotypes": len(names),
        "mice": tally.mice,
        "unknown_pairs": int(np.triu(~tally.sums.estimable(settings.min_overlap), 1).sum()),
        "repaired": int((correlation != pairwise).any()),
    }
    return Output(files, counts)
