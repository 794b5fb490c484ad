"""Declare the tables that `correlate`, `impute`, `evaluate` and `similar` write."""

import pyarrow as pa

from kompute_dask.storage.schemas.schema import Column, TableSchema

CORRELATION_FILE = "correlation.csv"
PVCA_FILE = "pvca.csv"
WIDE_FILE = "imputed_z.csv"

IMPUTED_STATUSES = {
    "measured": "`z` is the measured score, unchanged.",
    "imputed": "`z` is predicted from the gene's measured phenotypes.",
    "low_information": "Predicted, but with `info` under 0.1: little more than the phenotype's usual value.",
    "no_information": "Nothing measured for this gene bears on the phenotype; `z` is null.",
    "too_few_genes": "Too few genes have the phenotype, and others with it, to learn from; `z` is null.",
    "not_in_correlation": "`kompute` cannot impute a phenotype that the correlation lacks; `z` is null.",
}

_TEXT, _NUMBER = pa.string(), pa.float64()

IMPUTED = TableSchema(
    "imputed",
    "One row per gene and phenotype, measured or not.",
    (
        Column("gene_symbol", _TEXT, "The gene; its row number where the matrix names no genes."),
        Column("zygosity", _TEXT, "Null unless `--by-zygosity` keeps a gene's zygosities apart."),
        Column("phenotype", _TEXT, "`parameter_stable_id` where the input has one, else the name."),
        Column("parameter_name", _TEXT, "The phenotype's readable name."),
        Column("z", _NUMBER, "The measured Z-score (Stouffer's sum over lines), or the predicted one."),
        Column("measured", pa.bool_(), "Whether `z` was measured."),
        Column("info", _NUMBER, "Share of variance that such predictions explain (r²); 1 if measured."),
        Column("se", _NUMBER, "Standard deviation of the prediction's error."),
        Column("lower", _NUMBER, "Lower end of the 95% interval for the score, were it measured."),
        Column("upper", _NUMBER, "Upper end of that interval."),
        Column("hit_probability", _NUMBER, "Probability that the measured score would pass `--alpha`."),
        Column("contributors", _TEXT, "Up to three measured phenotypes that moved `z` most, joined by `; `."),
        Column("status", _TEXT, "One of " + ", ".join(f"`{name}`" for name in IMPUTED_STATUSES) + "."),
    ),
)

EVALUATION = TableSchema(
    "evaluation",
    "Accuracy on hidden cells, pooled over repeats: one row per design, method and subset of the cells.",
    (
        Column("design", _TEXT, "`random`, `procedures`, `file`, `simulation`, or `mantel` for that test."),
        Column("hidden_share", _NUMBER, "Share of the measured cells that was to be hidden."),
        Column("method", _TEXT, "`learned`, `kompute`, `svd`, or `mean` for each phenotype's mean."),
        Column("subset", _TEXT, "`all`, or the column that picks the cells: `info` or `hit_probability`."),
        Column("above", _NUMBER, "The cells' `info` or `hit_probability` is above this (or is 0)."),
        Column("up_to", _NUMBER, "The cells' `info` or `hit_probability` is at most this."),
        Column("repeats", pa.int64(), "Masks or simulated matrices; for `mantel`, permutations."),
        Column("cells", pa.int64(), "Hidden cells that were imputed; for `mantel`, pairs of phenotypes."),
        Column("not_imputed", pa.int64(), "Hidden cells that the method left null (subset `all`)."),
        Column("r", _NUMBER, "Pearson r of imputed and true scores; for `mantel`, of the two correlations."),
        Column("rmse", _NUMBER, "Root mean squared error."),
        Column("coverage", _NUMBER, "Share of true scores inside their 95% interval."),
        Column("mean_info", _NUMBER, "Mean `info`, which should be near r²."),
        Column("mean_hit_probability", _NUMBER, "Mean `hit_probability`, which should be near `hit_share`."),
        Column("hit_share", _NUMBER, "Share of true scores that pass `--alpha`."),
        Column("p_value", _NUMBER, "For `mantel`: the one-sided permutation p-value."),
    ),
)

SIMILAR_GENES = TableSchema(
    "similar_genes",
    "For each gene that has an effect, the genes whose measured Z-scores look most like its own, best first.",
    (
        Column("gene_symbol", _TEXT, "The gene."),
        Column("zygosity", _TEXT, "Null unless `--by-zygosity` keeps a gene's zygosities apart."),
        Column("other_gene_symbol", _TEXT, "The gene that looks like it."),
        Column("other_zygosity", _TEXT, "As `zygosity`, for that gene."),
        Column("similarity", _NUMBER, "From 0 to 1, for the same strong effects and no others."),
        Column("n_parameters", pa.int64(), "Parameters that were measured in both."),
        Column(
            "shared_parameters",
            _TEXT,
            "Up to five that add most to `similarity`, with their direction, joined by `; `.",
        ),
        Column(
            "same_day_share",
            _NUMBER,
            "The chance that a mouse of each was tested on the same day without controls. "
            "`similarity` is lowered by this share.",
        ),
    ),
)

PVCA = TableSchema(
    PVCA_FILE,
    "Shares of the controls' variance, before and after ComBat.",
    (
        Column("effect", _TEXT, "A column of `--pvca-columns`, or `resid` for what none explains."),
        Column("proportion", _NUMBER, "Its share before ComBat."),
        Column("proportion_after_combat", _NUMBER, "Its share after ComBat."),
    ),
)
