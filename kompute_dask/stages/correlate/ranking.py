"""Convert each phenotype's controls to normal scores, and shuffle them into buckets of mice."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.imputation import CorrelateSettings
from kompute_dask.engine import Output
from kompute_dask.engine.shuffle import split
from kompute_dask.stages.correlate.buckets import BucketPlan, ControlPhenotype
from kompute_dask.stats.correlation.combat import batch_moments
from kompute_dask.stats.correlation.normal_scores import normal_scores
from kompute_dask.storage.schemas.series import FILE_ORDER, SeriesEntry, file_order_path, read_each_series
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts


def moments_path(part: str) -> str:
    return f"work/correlate/moments-{part}.parquet"


def level_columns(factors: int) -> list[str]:
    return ["batch", *(f"factor_{index}" for index in range(factors))]


def rank_pack(
    _: Store,
    series: Store,
    part: str,
    pack: Sequence[ControlPhenotype],
    plan: BucketPlan,
    settings: CorrelateSettings,
    complete: np.ndarray | None,
) -> Output:
    """Rank some phenotypes; `data` lists those that are kept. `complete` holds the only mice to use."""
    set_aside = Counter[str]()
    kept, frames, moments = [], [], []
    for phenotype, rows in _controls(series, pack, settings):
        mice = _one_per_mouse(rows, settings)
        usable = mice if complete is None else mice[mice.mouse.isin(complete)]
        set_aside.update(no_mouse_id=phenotype.rows - len(rows), same_mouse=len(rows) - len(mice))
        if not _is_usable(mice, settings) or usable.value.nunique() < 2:
            set_aside["rare_or_constant_phenotype"] += len(mice)
            continue
        set_aside["incomplete_mouse"] += len(mice) - len(usable)
        score = normal_scores(usable.value.to_numpy())
        kept.append(phenotype.index)
        moments.append(batch_moments(score, usable.batch.to_numpy(), plan.batches).ravel())
        frames.append(
            usable[["mouse", *level_columns(plan.factors)]].assign(phenotype=phenotype.index, score=score)
        )
    counts = RowCounts(sum(phenotype.rows for phenotype in pack), sum(map(len, frames)), set_aside)
    if not kept:
        return Output(rows=counts, data=kept)
    scores = pa.Table.from_pandas(pd.concat(frames), preserve_index=False)
    buckets = split(scores, (scores["mouse"].to_numpy() % plan.buckets).astype(int), plan.buckets)
    temporary = {moments_path(part): pa.table({"moments": np.concatenate(moments)})}
    return Output(temporary=temporary, rows=counts, data=kept, buckets=buckets)


def mice_with_all(
    series: Store, pack: Sequence[ControlPhenotype], settings: CorrelateSettings
) -> np.ndarray | None:
    """The mice that have each of the pack's usable phenotypes; None if it has no such phenotype."""
    each = (_one_per_mouse(rows, settings) for _, rows in _controls(series, pack, settings))
    return complete_mice([mice.mouse.to_numpy() for mice in each if _is_usable(mice, settings)])


def complete_mice(groups: Sequence[np.ndarray | None]) -> np.ndarray | None:
    known = [mice for mice in groups if mice is not None]
    return functools.reduce(np.intersect1d, known) if known else None


def _is_usable(mice: pd.DataFrame, settings: CorrelateSettings) -> bool:
    return len(mice) >= settings.min_controls and mice.value.nunique() > 1


def _controls(
    series: Store, pack: Sequence[ControlPhenotype], settings: CorrelateSettings
) -> Iterator[tuple[ControlPhenotype, pd.DataFrame]]:
    """Each phenotype's controls that have an id. Series are read in the order in which they are stored."""
    owners = {entry: (phenotype, place) for phenotype in pack for place, entry in enumerate(phenotype.series)}
    entries = sorted(owners, key=lambda entry: entry.series_id)
    tables = read_each_series(series, entries, ["mouse_id", "is_control", "sex", "value"])
    orders = read_each_series(
        series, [entry._replace(path=file_order_path(entry.path)) for entry in entries], schema=FILE_ORDER
    )
    parts = defaultdict(list)
    for entry, table in zip(entries, tables, strict=True):
        phenotype, place = owners[entry]
        order = next(orders) if settings.duplicates == "first" else None
        parts[phenotype.index].append(_series_controls(entry, table, order, phenotype.levels[place]))
    for phenotype in pack:
        columns = parts.pop(phenotype.index)
        yield (
            phenotype,
            pd.DataFrame({name: np.concatenate([c[name] for c in columns]) for name in columns[0]}),
        )


def _series_controls(
    entry: SeriesEntry, table: pa.Table, order: pa.Table | None, levels: np.ndarray
) -> dict[str, np.ndarray]:
    rows = np.flatnonzero(table["is_control"].to_numpy() & table["mouse_id"].is_valid().to_numpy())
    names = f"{entry.phenotyping_center}\n" + table["mouse_id"].take(rows).to_numpy()
    values = table["value"] if order is None else pc.coalesce(order["first_value"], table["value"])
    own_levels = levels[table["sex"].take(rows).fill_null(0).to_numpy()]
    return {
        # With 64 bits, the chance that two of a million mice share a key is 3e-8.
        "mouse": pd.util.hash_array(names, categorize=False),
        "value": values.to_numpy()[rows],
        "position": np.zeros(len(rows), int) if order is None else order["position"].to_numpy()[rows],
        **dict(zip(level_columns(levels.shape[1] - 1), own_levels.T, strict=True)),
    }


def _one_per_mouse(rows: pd.DataFrame, settings: CorrelateSettings) -> pd.DataFrame:
    """A mouse that is in several series of a phenotype takes its batch from the first."""
    rows = rows.sort_values(["mouse", "position"], kind="stable")
    mice = rows.drop_duplicates("mouse")
    if settings.duplicates == "first" or len(mice) == len(rows):
        return mice
    return mice.assign(value=rows.groupby("mouse").value.mean().to_numpy())
