"""Settings of `correlate`, `impute` and `evaluate`."""

from typing import Annotated, Literal

from pydantic import Field

from kompute_dask.config.base import Settings

Method = Literal["learned", "kompute", "svd"]
ScoredMethod = Literal["learned", "kompute", "svd", "mean"]
Design = Literal["random", "procedures", "file", "simulation"]
MouseColumn = Literal[
    "phenotyping_center", "sex", "strain_accession_id", "strain_name", "pipeline_stable_id", "metadata_group"
]


class CorrelateSettings(Settings):
    min_controls: int = Field(20, ge=3, description="Leave out phenotypes with fewer control mice.")
    min_overlap: int = Field(
        20, ge=3, description="Two phenotypes that share fewer control mice count as uncorrelated."
    )
    complete_cases: bool = Field(False, description="Use only the mice that have every phenotype.")
    duplicates: Literal["average", "first"] = Field(
        "average", description="What to use when a mouse has several values of a phenotype."
    )
    combat_columns: tuple[MouseColumn | Literal["none"], ...] = Field(
        ("phenotyping_center",), description="Columns whose combinations ComBat removes, or none."
    )
    pvca_columns: tuple[MouseColumn, ...] = Field(
        ("sex", "phenotyping_center"),
        min_length=1,
        description="Columns whose share of variance PVCA weighs.",
    )


class PoolSettings(Settings):
    """How Z-scores become the gene matrix of a folder."""

    by_zygosity: bool = Field(False, description="Keep a gene's zygosities apart instead of pooling them.")
    genes_in: Literal["rows", "columns"] | None = Field(
        None, description="Where a Z matrix has its genes, if its names do not tell."
    )


class ScoreSettings(PoolSettings):
    """How Z-scores are read and modelled; `impute` and `evaluate` share these."""

    correlation: str | None = Field(
        None,
        exclude=True,
        description="The controls' correlation: a matrix file, or a folder written by correlate.",
    )
    ridge: float = Field(0.01, ge=0, description="What kompute adds to the correlation's diagonal.")
    svd_rank: int = Field(6, ge=1, description="Rank of the svd method.")
    alpha: float = Field(1e-4, gt=0, lt=1, description="A p-value below this is a call.")


class ImputeSettings(ScoreSettings):
    method: Method = Field("learned", description="How to impute.")
    wide_csv: bool = Field(
        False, exclude=True, description="Also write imputed_z.csv, with one row per gene."
    )


class EvaluateSettings(ScoreSettings):
    methods: tuple[ScoredMethod, ...] = Field(
        (),
        description="Methods to score; mean is each phenotype's mean. Default: all (kompute only if "
        "there is a correlation).",
    )
    designs: tuple[Design, ...] = Field(
        (),
        description="What to hide. Default: file with --mask, simulation without Z-scores, "
        "else random and procedures.",
    )
    mask: str | None = Field(
        None, exclude=True, description="A table of the cells to hide: gene and phenotype."
    )
    masks: int = Field(5, ge=1, le=1000, description="Repeats of the random and procedures designs.")
    hidden_share: float = Field(0.05, gt=0, lt=1, description="Share of measured cells that a mask hides.")
    simulations: int = Field(10, ge=1, le=1000, description="Simulated matrices for each hidden share.")
    simulated_genes: int = Field(10_000, ge=10, le=100_000, description="Genes in a simulated matrix.")
    simulated_shares: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (0.2, 0.4, 0.6), min_length=1, description="Shares of a simulated matrix to hide."
    )
    seed: int = Field(0, ge=0, description="Seed of all random draws.")


class QuickEvaluation(ScoreSettings):
    """`evaluate`, as `run` offers it."""

    masks: int = Field(1, ge=0, le=1000, description="Masks on which imputation is scored; 0 for none.")
    seed: int = Field(0, ge=0, description="Seed of all random draws.")
