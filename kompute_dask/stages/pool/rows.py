"""Combine rows of `results` into one row of `genes` for each gene, parameter and zygosity."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.pooling import Lines, pooled
from kompute_dask.storage.schemas.results import GENES
from kompute_dask.storage.stored_run import RowCounts

POOL_KEY = ["gene_symbol", "parameter_stable_id", "zygosity", "life_stage_name"]
_NAMES = ["parameter_name", "procedure_name"]
_CENTRE = "phenotyping_center"
READ = [
    *(*POOL_KEY, *_NAMES, _CENTRE, "n_mutants", "n_controls", "n_female_mutants", "n_male_mutants", "z"),
    *("female_p", "male_p", "female_estimate", "male_estimate", "estimate", "se", "standardised_effect"),
    "shared_variance",
]
# Where a result does not say: what days and drift alone usually give, and the most that is allowed for.
USUAL_SHARED_VARIANCE, MOST_SHARED_VARIANCE = 0.3, 0.95


def poolable(results: pa.Table) -> tuple[pa.Table, RowCounts]:
    """The results that can be pooled, and a count of the others by reason."""
    tested = results.filter(results["z"].is_valid())
    named = tested.filter(tested["gene_symbol"].is_valid())
    set_aside = {"no_z_score": len(results) - len(tested), "no_gene_symbol": len(tested) - len(named)}
    return named, RowCounts(len(results), len(named), set_aside)


def pooled_genes(results: pa.Table, alpha: float) -> pa.Table:
    rows = results.sort_by([(name, "ascending") for name in (*POOL_KEY, _CENTRE, "z")])
    if not len(rows):
        return GENES.arrow.empty_table()
    begins_pool = _begins(rows, POOL_KEY)
    begins_centre = begins_pool | _begins(rows, [_CENTRE])
    pool = np.cumsum(begins_pool) - 1
    columns = pooled(_lines(rows, pool, np.cumsum(begins_centre) - 1))
    first = rows.filter(begins_pool)
    return GENES.table(
        {name: first[name] for name in (*POOL_KEY, *_NAMES)}
        | {
            "n_lines": np.bincount(pool),
            "n_centres": np.bincount(pool, begins_centre),
            "n_mutants": np.bincount(pool, rows["n_mutants"].to_numpy()),
            "significant": columns["p_value"] < alpha,
            "effect_sex": pa.array(["female", "male", "both"]).take(columns.pop("stratum")),
        }
        | columns
    )


def _begins(rows: pa.Table, key: Sequence[str]) -> np.ndarray:
    return np.append(
        True, np.any([pc.not_equal(rows[name][1:], rows[name][:-1]).to_numpy() for name in key], axis=0)
    )


@np.errstate(invalid="ignore", divide="ignore")
def _lines(rows: pa.Table, pool: np.ndarray, centre: np.ndarray) -> Lines:
    def column(name: str) -> Floats:
        return rows[name].to_numpy().astype(float)

    by_sex = [
        -np.sign(column(f"{sex}_estimate")) * ndtri(column(f"{sex}_p") / 2) for sex in ("female", "male")
    ]
    mice = np.column_stack([column(name) for name in ("n_female_mutants", "n_male_mutants", "n_mutants")])
    usual = 1 - (1 - USUAL_SHARED_VARIANCE) * column("n_controls") / (
        column("n_controls") + column("n_mutants")
    )
    shared = np.minimum(
        np.where(np.isnan(column("shared_variance")), usual, column("shared_variance")), MOST_SHARED_VARIANCE
    )
    effect = column("standardised_effect")
    se = column("se") * np.abs(effect / column("estimate"))
    return Lines(pool, centre, np.column_stack([*by_sex, column("z")]), mice, shared, effect, se)
