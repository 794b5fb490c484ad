"""Plan and run the steps of `correlate`, which never forms the table of all mice and phenotypes.

Ranks need whole phenotypes and pairs need whole mice. So the first step ranks a few phenotypes at a time and
deals the scores into buckets of mice; the second adds up each bucket's sums over pairs of phenotypes.
"""

import functools
import math

from dask.delayed import delayed

from kompute_dask.config.imputation import CorrelateSettings
from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Step, Unit, part_name
from kompute_dask.engine.shuffle import buckets_of
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.readers.phenotypes import MOST_PHENOTYPES
from kompute_dask.stages.correlate import pairs, ranking
from kompute_dask.stages.correlate.buckets import BucketPlan, control_phenotypes, packed
from kompute_dask.stages.definition import SERIES_STEP, Detail
from kompute_dask.storage.schemas.series import SeriesCatalog

_PACK_ROWS, _BUCKET_ROWS = 1_000_000, 1_500_000
_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-6, 200


def perform(run: ActiveRun, job: Job, catalog: SeriesCatalog) -> list[str]:
    settings = job.settings(CorrelateSettings)
    phenotypes = control_phenotypes(catalog, settings)
    _refuse_count(sum(phenotype.rows >= settings.min_controls for phenotype in phenotypes), settings)
    rows = sum(phenotype.rows for phenotype in phenotypes)
    plan = BucketPlan.of(phenotypes, buckets=math.ceil(rows / _BUCKET_ROWS))
    packs = packed(phenotypes, _PACK_ROWS)
    complete = None
    if settings.complete_cases:
        complete = delayed(ranking.complete_mice)(
            [delayed(functools.partial(ranking.mice_with_all, run.out, pack, settings))() for pack in packs]
        )
    units = []
    for index, pack in enumerate(packs):
        size = sum(phenotype.rows for phenotype in pack)
        args = (run.out, part_name(index), pack, plan, settings, complete)
        units.append(
            Unit(
                part_name(index),
                ranking.rank_pack,
                args,
                0.1 + size * _SECONDS_PER_ROW,
                size * _BYTES_PER_ROW,
            )
        )
    identity = {"settings": [settings]}
    with run.transaction():
        ranked = run.execute(Step("rank-controls", identity, units, after=[SERIES_STEP]))
        kept = [index for receipt in ranked.receipts for index in receipt.data]
        _refuse_count(len(kept), settings)
        parts = [receipt.unit for receipt in ranked.receipts if receipt.data]
        cost = 0.1 + rows * _SECONDS_PER_ROW / plan.buckets, 3e8 + 100 * len(kept) ** 2
        units = [
            Unit(part_name(index), pairs.sum_pairs, (part_name(index), bucket, parts, kept, plan), *cost)
            for index, bucket in enumerate(buckets_of(ranked))
        ]
        summed = run.execute(Step("sum-pairs", {}, units, consumes="rank-controls"))
        sums = [path for receipt in summed.receipts for path in receipt.temporary]
        unit = Unit("matrix", pairs.write_correlation, ([phenotypes[at].name for at in kept], settings, sums))
        counts = run.execute(Step("correlate-controls", identity, [unit], consumes="sum-pairs")).counts
    details = {
        "Phenotypes left out as rare or constant: {:,}.": len(phenotypes) - len(kept),
        "Pairs set to 0 for lack of shared mice: {:,}.": counts["unknown_pairs"],
        "The pairs did not fit together, and were repaired to positive definite.": counts["repaired"],
    }
    return [
        f"Correlation: {len(kept):,} phenotypes in {summed.counts['mice']:,} control mice.",
        *(Detail(text.format(count)) for text, count in details.items() if count),
    ]


def _refuse_count(phenotypes: int, settings: CorrelateSettings) -> None:
    if phenotypes > MOST_PHENOTYPES:
        raise InputError(
            f"The controls have {phenotypes:,} numeric phenotypes and the limit is {MOST_PHENOTYPES:,}. "
            "Raise --min-controls, or choose fewer with --procedure or --parameter."
        )
    if phenotypes < 2:
        complete = ", and mice that have them all (--complete-cases)" if settings.complete_cases else ""
        raise NothingToDo(
            f"A correlation needs two numeric phenotypes that vary among {settings.min_controls:,} "
            f"control mice with ids (--min-controls){complete}; the input has {phenotypes}. "
            "Add data, or ask for less."
        )
