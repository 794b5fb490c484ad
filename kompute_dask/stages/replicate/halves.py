"""Test each half of each line by every analysis, and score it by the judge."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.methods import METHODS
from kompute_dask.stages.replicate.recurrence import WHOLE, p_column
from kompute_dask.stats.comparisons import Integers, owners, real_lines
from kompute_dask.stats.replication import half_of, judge_z, recurs
from kompute_dask.steps.comparisons.outcomes import (
    Tested,
    adjusted_for,
    naming_columns,
    outcome_table,
    read_slices,
    run_tests,
    with_verdicts,
)
from kompute_dask.steps.comparisons.slices import SeriesSlice
from kompute_dask.steps.rivals.functions import Rival
from kompute_dask.steps.rivals.p_values import p_values_of
from kompute_dask.steps.rivals.running import Endings, RivalRunner
from kompute_dask.storage.lines import SeriesMice
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.schemas.studies import HALVES
from kompute_dask.storage.store import Store

# Lines at different centres replicate each other if they agree in these.
_SAME_QUESTION = ["gene_symbol", "parameter_stable_id", "zygosity", "life_stage_name"]


class Halved(NamedTuple):
    halves: pa.Table
    scores: pa.Table  # what `recurrence` reads
    endings: Endings


def halve_slices(
    store: Store,
    slices: list[SeriesSlice],
    testing: AnalyseSettings,
    covariates: Sequence[str],
    rivals: Sequence[Rival],
    shared: Collection[str],
) -> Halved:
    """The lines of the `shared` parameters, which several centres measure, are also tested whole."""
    tested, parts, scores, runner = [], [], [], RivalRunner(rivals, testing.min_mice)
    for (entry, chosen), rows, mice in read_slices(store, slices):
        line, part, members, start = _parts(mice, chosen, entry.parameter_stable_id in shared)
        lines = real_lines(mice.lines.mutants.take(members), start)
        outcome = run_tests(entry, mice.controls, lines, testing, in_full=False)
        adjusted = adjusted_for(mice, covariates, testing)
        tested.append(Tested(entry, mice.line_names.take(line), outcome, mice.categories, adjusted))
        ids = rows["mouse_id"].take(np.append(mice.control_rows, mice.mutant_rows[members]))
        runner.run(entry, mice.controls, lines, ids, mice.categories.to_pylist())
        scores.append(judge_z(mice.controls, lines, is_categorical=METHODS[entry.method].holds_categories))
        parts.append(part)
    results = RESULTS.table(naming_columns(tested) | with_verdicts(outcome_table(tested), testing.alpha))
    part, z = np.concatenate(parts), np.concatenate(scores)
    # A line's halves are neighbours.
    other_z = np.where(
        part == WHOLE, np.nan, z[np.arange(len(z)) + np.select([part == 0, part == 1], [1, -1])]
    )
    columns = {name: results[name] for name in HALVES.names if name in RESULTS.names}
    found_again = pa.array(recurs(z, other_z), mask=np.isnan(z + other_z))
    halves = HALVES.table(columns | {"half": part, "judge_z": z, "recurs": found_again})
    names = results.select([*_SAME_QUESTION, "colony_id", "phenotyping_center"]).to_pandas()
    p_values = p_values_of(results, testing.analyses, runner.outcomes())
    kept = {
        "method": results["method"],
        "part": part,
        "has_gene": names["gene_symbol"].notna(),
        "gene": _hashed(names["gene_symbol"].fillna(names["colony_id"])),
        "question": _hashed(names[_SAME_QUESTION]),
        "centre": _hashed(names["phenotyping_center"]),
        "z": z,
        "other_z": other_z,
    } | {p_column(*key): p for key, p in p_values.items()}
    return Halved(halves.filter(part != WHOLE), pa.table(kept), runner.endings())


def _parts(
    mice: SeriesMice, chosen: range, with_whole: bool
) -> tuple[Integers, Integers, Integers, Integers]:
    """The line and part (0, 1 or `WHOLE`) of each comparison, and their mutants with where each starts."""
    lines = mice.subset(np.arange(chosen.start, chosen.stop))
    line, half = owners(lines.start), half_of(lines)
    members = np.flatnonzero(np.bincount(line, half)[line] > 0)
    code = 3 * line[members] + half[members]
    if with_whole:
        members, code = np.append(members, np.arange(len(line))), np.append(code, 3 * line + WHOLE)
    codes, sizes = np.unique(code, return_counts=True)
    members = mice.lines.start[chosen.start] + members[np.argsort(code, stable=True)]
    return chosen.start + codes // 3, codes % 3, members, np.append(0, np.cumsum(sizes))


def _hashed(names: pd.Series | pd.DataFrame) -> np.ndarray:
    """Numbers in place of names, so that one task can hold a whole release's scores."""
    return pd.util.hash_pandas_object(names, index=False).to_numpy()
