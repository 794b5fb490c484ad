"""Pack the tables of a gene's page other than its results: pools, disease models and Z-scores."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import ANALYSES
from kompute_dask.interpret.answers import Answer
from kompute_dask.interpret.genes import named
from kompute_dask.report.html.packing import Columns, figures, packed_within, texts
from kompute_dask.report.html.results import answer_columns
from kompute_dask.report.html.selection import ReportRows, select
from kompute_dask.report.wording import p_text, sd_text
from kompute_dask.stats.comparisons import Floats
from kompute_dask.storage.schemas.diseases import DISEASE_COUNTS, DISEASE_MODELS
from kompute_dask.storage.schemas.imputation import IMPUTED
from kompute_dask.storage.schemas.results import GENES, RESULTS
from kompute_dask.storage.stored_run import StoredRun


class Limit(NamedTuple):
    rows: int
    bytes: int


POOLED, DISEASES = Limit(30_000, 600_000), Limit(30_000, 1_200_000)
PREDICTED, MEASURED = Limit(45_000, 900_000), Limit(600_000, 5_000_000)


class SideTable(NamedTuple):
    packed: dict[str, Any]
    totals: Counter[str]  # each gene's rows, whether they fit or not


def side_tables(run: StoredRun, parameters: Mapping[str, str]) -> dict[str, SideTable]:
    tables = {}

    def add(
        name: str, source: str, found: ReportRows, limit: Limit, columns: Callable[[pa.Table], Columns]
    ) -> None:
        if len(found.rows):
            order = pc.sort_indices(found.rows["gene_symbol"]).to_numpy().astype(int)
            packed = packed_within(columns(found.rows), order, limit.bytes)
            tables[name] = SideTable(packed | {"total": found.totals.total(), "source": source}, found.totals)

    if run.has(GENES.name):
        # A pool of one line would repeat that line's result.
        weakness = partial(_pooled_weakness, fewest_lines=2 if run.has(RESULTS.name) else 1)
        found = select(run, GENES.name, ["n_lines", "p_value", "significant"], weakness, POOLED.rows)
        add("pooled", GENES.name, found, POOLED, _pooled)
    if run.has(DISEASE_MODELS.name):
        add("diseases", DISEASE_MODELS.name, _select_diseases(run), DISEASES, _diseases)
    if run.has(IMPUTED.name):
        found = select(run, IMPUTED.name, ["measured", "z", "hit_probability"], _unlikeliness, PREDICTED.rows)
        add("imputed", IMPUTED.name, found, PREDICTED, lambda rows: _imputed(rows, parameters))
    if run.has(IMPUTED.name) and not run.has(RESULTS.name):
        found = select(run, IMPUTED.name, ["measured", "z"], _smallness, MEASURED.rows)
        add("measured", IMPUTED.name, found, MEASURED, _scores)
    return tables


def _pooled_weakness(genes: pa.Table, fewest_lines: int) -> Floats:
    weakness = 0.9 * genes["p_value"].to_numpy() + ~genes["significant"].to_numpy()
    return np.where(genes["n_lines"].to_numpy() >= fewest_lines, weakness, np.nan)


def _pooled(rows: pa.Table) -> Columns:
    rows = named(rows)
    names = (
        "gene_symbol",
        "zygosity",
        "procedure_name",
        "parameter_name",
        "parameter_stable_id",
        "life_stage_name",
    )
    in_sd = {"effect_sd": "standardised_effect", "effect_sd_lower": "lower", "effect_sd_upper": "upper"}
    return {
        **{name: texts(rows[name]) for name in names},
        **answer_columns(pc.if_else(rows["significant"], Answer.CALL.value, Answer.NOTHING_FOUND.value)),
        "evidence_in": texts(pc.if_else(rows["significant"], rows["effect_sex"], None)),
        **{name: figures(rows[name]) for name in ("n_lines", "n_centres", "n_mutants")},
        **{name: figures(rows[source], sd_text) for name, source in in_sd.items()},
        **{name: figures(rows[name], p_text) for name in ("p_value", "q_value", "heterogeneity_p")},
    }


def disease_counts(run: StoredRun) -> list[dict[str, Any]]:
    """A row for each analysis whose calls were scored. The last is the one whose models the page shows."""
    rows = run.read(DISEASE_COUNTS.name).to_pylist()
    return sorted(rows, key=lambda row: [*ANALYSES, row["analysis"]].index(row["analysis"]))


def _select_diseases(run: StoredRun) -> ReportRows:
    analysis = pa.array([row["analysis"] for row in disease_counts(run)[-1:]], pa.string())

    def weakness(models: pa.Table) -> Floats:
        rank = ~models["known"].to_numpy() + 0.9 * (1 - models["score"].to_numpy().clip(0, 100) / 100)
        return np.where(pc.is_in(models["analysis"], analysis).to_numpy(), rank, np.nan)

    return select(run, DISEASE_MODELS.name, ["analysis", "known", "score"], weakness, DISEASES.rows)


def _diseases(rows: pa.Table) -> Columns:
    return {
        **{
            name: texts(rows[name])
            for name in ("gene_symbol", "allele_symbol", "zygosity", "life_stage_name")
        },
        "disease_id": texts(rows["disease_id"]),
        "disease_name": texts(pc.coalesce(rows["disease_name"], rows["disease_id"])),
        "link": texts(pc.if_else(rows["known"], "known", "resemblance only")),
        "score": figures(rows["score"], "{:.1f}".format),
        **{name: texts(rows[name]) for name in ("matched_mp_names", "matched_hp_names")},
    }


def _unlikeliness(cells: pa.Table) -> Floats:
    z, chance = cells["z"].to_numpy(), np.nan_to_num(cells["hit_probability"].to_numpy())
    return np.where(cells["measured"].to_numpy(), np.nan, 0.9 * (1 - chance) + 1e-6 / (1 + np.abs(z)))


def _smallness(cells: pa.Table) -> Floats:
    return np.where(cells["measured"].to_numpy(), 0.9 / (1 + np.abs(cells["z"].to_numpy())), np.nan)


def _scores(rows: pa.Table) -> Columns:
    return {
        **{name: texts(rows[name]) for name in ("gene_symbol", "zygosity", "phenotype")},
        "parameter_name": texts(pc.coalesce(rows["parameter_name"], rows["phenotype"])),
        "z": figures(rows["z"], "{:+z.1f}".format),
    }


def _imputed(rows: pa.Table, names: Mapping[str, str]) -> Columns:
    sources = [
        "; ".join(names.get(name, name) for name in (listed or "").split("; "))
        for listed in rows["contributors"].to_pylist()
    ]
    return {
        **{"imputed_z" if name == "z" else name: column for name, column in _scores(rows).items()},
        **{name: figures(rows[name], "{:+z.1f}".format) for name in ("lower", "upper")},
        "hit_percent": figures(100 * rows["hit_probability"].to_numpy()),
        "info": figures(rows["info"], "{:.2f}".format),
        "caveat": texts(pc.if_else(pc.equal(rows["status"], "low_information"), "little information", None)),
        "contributors": texts(sources),
    }
