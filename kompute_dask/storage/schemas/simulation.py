"""Declare the tables of planted effects that `simulate` writes beside its observations."""

import pyarrow as pa

from kompute_dask.methods import METHOD_NAMES
from kompute_dask.storage.schemas.schema import Column, TableSchema

TRUTH = TableSchema(
    "truth",
    "What `simulate` planted: one row per line and parameter, measured or not.",
    (
        Column("phenotyping_center", pa.string(), "The line's centre."),
        Column("procedure_stable_id", pa.string(), "The procedure."),
        Column("parameter_stable_id", pa.string(), "The parameter."),
        Column("colony_id", pa.string(), "With `zygosity`, the line."),
        Column("zygosity", pa.string(), "A gene's lines all have the same effects."),
        Column("gene_symbol", pa.string(), "The line's gene."),
        Column("method", pa.string(), f"{METHOD_NAMES} Null for a time series."),
        Column("measured", pa.bool_(), "Whether the line has any value of this parameter."),
        Column("females_measured", pa.int64(), "Female mutants with a value."),
        Column("males_measured", pa.int64(), "Male mutants with a value."),
        Column("true_effect", pa.float64(), "The signed shift in standard deviations; 0 for no effect."),
        Column("true_shift", pa.float64(), "The same in the parameter's units; null for categories."),
        Column("true_sex", pa.string(), "`both`, `female` or `male`; null for no effect."),
        Column(
            "true_change", pa.string(), "`level`, or `shape` for a time series' swing; null for no effect."
        ),
    ),
)

TRUE_VIABILITY = TableSchema(
    "true_viability",
    "What `simulate` planted: one row per colony. A verdict from few pups can differ from it.",
    (
        Column("phenotyping_center", pa.string(), "The colony's centre."),
        Column("colony_id", pa.string(), "The colony."),
        Column("gene_symbol", pa.string(), "Its gene, whose colonies are all alike in this."),
        Column("true_viability", pa.string(), "`viable`, `subviable` or `lethal`."),
        Column("infertile_sex", pa.string(), "`female` or `male`; null where both are fertile, or untested."),
    ),
)

TRUE_FAULTY_DAYS = TableSchema(
    "true_faulty_days",
    "What `simulate` planted: one row per day on which a procedure failed in all its parameters.",
    (
        Column("phenotyping_center", pa.string(), "The centre."),
        Column("procedure_stable_id", pa.string(), "The procedure."),
        Column("date", pa.string(), "The day."),
    ),
)

TRUE_DISEASES = TableSchema(
    "true_diseases",
    "What `simulate` planted: one row per known pair of a gene and an invented disease.",
    (
        Column("gene_symbol", pa.string(), "The mouse gene."),
        Column("disease_id", pa.string(), "The disease."),
        Column("planted", pa.bool_(), "The disease has the gene's effects. Otherwise its terms are random."),
    ),
)
