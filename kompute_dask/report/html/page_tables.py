"""Declare the page's large tables: which stored rows each takes, how it ranks them, and what it shows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import ANALYSES
from kompute_dask.interpret.answers import Answer
from kompute_dask.interpret.columns import first_that_holds, is_one_of, is_true, numbers, only
from kompute_dask.interpret.genes import named
from kompute_dask.interpret.models import WhyZero, why_zero
from kompute_dask.report.figures import fixed, p_figures
from kompute_dask.report.html import results
from kompute_dask.report.html.source import ReportSource
from kompute_dask.report.wording import worded
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.diseases import DISEASE_MODELS, LIST_SEPARATOR
from kompute_dask.storage.schemas.imputation import IMPUTED, SIMILAR_GENES
from kompute_dask.storage.schemas.results import GENES, RESULTS
from kompute_dask.storage.stored_run import StoredRun

WEAKNESS = "weakness"
_WHY_ZERO = {
    WhyZero.NO_SIGNS: "the disease has no recorded signs to match",
    WhyZero.NO_CALLS: "this line has no call with an MP term",
    WhyZero.NO_MATCH: "none of this line's calls matches a sign of the disease",
}


class PageTable(NamedTuple):
    """A row's weakness is its class (0, 1, 2...) plus a fraction below 1, or NaN if it is not wanted."""

    stored: str
    judged: Sequence[str]  # the columns that `weakness` needs
    weakness: Callable[[ReportSource, pa.Table], Floats]
    columns: Callable[[ReportSource, pa.Table], Mapping[str, Any]]
    most_rows: int  # in `report.html`
    most_bytes: int = 0  # the results get what is left
    order: Sequence[str] = ("gene_symbol", WEAKNESS)

    def rows(self, source: ReportSource, stored: pa.Table) -> pa.Table:
        """The page's rows for those of the stored rows that are wanted, with their weakness."""
        weakness = self.weakness(source, stored)
        is_wanted = ~np.isnan(weakness)
        stored = stored if is_wanted.all() else stored.filter(is_wanted)
        return pa.table({**self.columns(source, stored), WEAKNESS: weakness[is_wanted]})

    def arranged(self, rows: pa.Table, *first: str) -> pa.Table:
        """As they are shown: where a table is sorted by a rounded figure, ties keep this order."""
        return rows.sort_by([(name, "ascending") for name in (*first, *self.order)]).drop_columns(WEAKNESS)


def _pooled_weakness(source: ReportSource, genes: pa.Table) -> Floats:
    """A pool of one line would repeat that line's result."""
    weakness = 0.9 * numbers(genes, "p_value") + ~is_true(genes, "significant")
    return np.where(numbers(genes, "n_lines") > source.run.has(RESULTS.name), weakness, np.nan)


def _pooled(_: ReportSource, rows: pa.Table) -> dict[str, Any]:
    rows, is_call = named(rows), is_true(rows, "significant")
    names = ("gene_symbol", "zygosity", "procedure_name", "parameter_name", "parameter_stable_id")
    in_sd = {"effect_sd": "standardised_effect", "effect_sd_lower": "lower", "effect_sd_upper": "upper"}
    return {
        **{name: rows[name] for name in (*names, "life_stage_name")},
        **results.answer_columns(first_that_holds({Answer.CALL: is_call}, Answer.NOTHING_FOUND)),
        "evidence_in": only(rows["effect_sex"], is_call),
        **{name: rows[name] for name in ("n_lines", "n_centres", "n_mutants")},
        **{name: fixed(rows[source], 1, "+") for name, source in in_sd.items()},
        **{name: p_figures(rows[name]) for name in ("p_value", "q_value", "heterogeneity_p")},
    }


def by_preference(counts: pa.Table) -> list[dict[str, Any]]:
    """The rows of `disease_counts`. The last is that of the analysis whose models the page shows."""
    return sorted(counts.to_pylist(), key=lambda row: [*ANALYSES, row["analysis"]].index(row["analysis"]))


def _model_weakness(source: ReportSource, models: pa.Table) -> Floats:
    """Each part has every analysis."""
    leading = by_preference(models.group_by("analysis").aggregate([]))[-1:]
    rank = ~is_true(models, "known") + 0.9 * (1 - numbers(models, "score").clip(0, 100) / 100)
    return np.where(is_one_of(models, "analysis", [row["analysis"] for row in leading]), rank, np.nan)


def _models(_: ReportSource, rows: pa.Table) -> dict[str, Any]:
    return {
        **{name: rows[name] for name in ("gene_symbol", "allele_symbol", "zygosity", "life_stage_name")},
        "disease_id": rows["disease_id"],
        "disease_name": pc.coalesce(rows["disease_name"], rows["disease_id"]),
        "link": pc.if_else(rows["known"], "known", "resemblance only"),
        "score": fixed(rows["score"], 1),
        "why_zero": worded(why_zero(rows), _WHY_ZERO),
        **{name: rows[name] for name in ("matched_mp_ids", "matched_mp_names", "matched_hp_names")},
    }


def _unlikeliness(_: ReportSource, cells: pa.Table) -> Floats:
    z, chance = numbers(cells, "z"), np.nan_to_num(numbers(cells, "hit_probability"))
    return np.where(is_true(cells, "measured"), np.nan, 0.9 * (1 - chance) + 1e-9 / (1 + np.abs(z)))


def _smallness(_: ReportSource, cells: pa.Table) -> Floats:
    return np.where(is_true(cells, "measured"), 0.9 / (1 + np.abs(numbers(cells, "z"))), np.nan)


def _scores(_: ReportSource, rows: pa.Table, z: str = "z") -> dict[str, Any]:
    return {
        **{name: rows[name] for name in ("gene_symbol", "zygosity", "phenotype")},
        "parameter_name": pc.coalesce(rows["parameter_name"], rows["phenotype"]),
        z: fixed(rows["z"], 1, "+"),
    }


def _imputed(source: ReportSource, rows: pa.Table) -> dict[str, Any]:
    listed = pc.split_pattern(rows["contributors"].combine_chunks().fill_null(""), LIST_SEPARATOR)
    names = worded(listed.values, source.parameter_names) if source.parameter_names else listed.values
    contributors = pa.ListArray.from_arrays(listed.offsets, pc.coalesce(names, listed.values))
    return {
        **_scores(source, rows, "imputed_z"),
        **{name: fixed(rows[name], 1, "+") for name in ("lower", "upper")},
        "hit_percent": fixed(100 * numbers(rows, "hit_probability")),
        "info": fixed(rows["info"], 2),
        "caveat": worded(rows["status"], {"low_information": "little information"}),
        "contributors": pc.binary_join(contributors, LIST_SEPARATOR),
    }


def _unlikeness(_: ReportSource, pairs: pa.Table) -> Floats:
    return 0.9 * (1 - numbers(pairs, "similarity"))


def _similar(_: ReportSource, rows: pa.Table) -> dict[str, Any]:
    return {name: rows[name] for name in SIMILAR_GENES.names} | {
        name: fixed(rows[name], 2) for name in ("similarity", "same_day_share")
    }


PAGE_TABLES = {
    "results": PageTable(
        RESULTS.name, results.JUDGED, results.weakness, results.result_rows, 200_000, 0, results.PROFILE_ORDER
    ),
    "pooled": PageTable(
        GENES.name, ("n_lines", "p_value", "significant"), _pooled_weakness, _pooled, 30_000, 600_000
    ),
    "models": PageTable(
        DISEASE_MODELS.name, ("analysis", "known", "score"), _model_weakness, _models, 30_000, 1_200_000
    ),
    "imputed": PageTable(
        IMPUTED.name,
        ("measured", "z", "hit_probability"),
        _unlikeliness,
        _imputed,
        45_000,
        900_000,
        (WEAKNESS,),
    ),
    "measured": PageTable(IMPUTED.name, ("measured", "z"), _smallness, _scores, 600_000, 5_000_000),
    "similar": PageTable(SIMILAR_GENES.name, ("similarity",), _unlikeness, _similar, 20_000, 500_000),
}


def tables_of(run: StoredRun) -> list[str]:
    """Those that the run has. Its results say more than their Z-scores."""
    names = [name for name, table in PAGE_TABLES.items() if run.has(table.stored)]
    return [name for name in names if name != "measured" or "results" not in names]
