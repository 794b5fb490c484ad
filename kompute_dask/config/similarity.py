"""Settings of `similar`."""

from pydantic import Field

from kompute_dask.config.imputation import PoolSettings


class SimilarSettings(PoolSettings):
    top_genes: int = Field(10, ge=1, le=100, description="Most similar genes to list for each gene.")
    min_similarity: float = Field(0.4, gt=0, lt=1, description="List no pair of genes that is less alike.")
