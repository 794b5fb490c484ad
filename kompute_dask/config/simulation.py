"""Settings of a simulated release."""

from typing import Self

from pydantic import Field, model_validator

from kompute_dask.config.base import Settings

# A task holds one procedure of one centre, so these bound its memory.
MAX_GENES_PER_CENTRE = 30_000
MAX_CONTROLS_PER_CENTRE = 500_000


class ShapeSettings(Settings):
    real_shape: bool = Field(
        False,
        description="Write a real release's 67 columns in unsorted parts, with every kind of observation.",
    )


class SimulateSettings(Settings):
    n_centres: int = Field(3, ge=1, le=999, description="Phenotyping centres.")
    n_genes: int = Field(150, ge=1, description="Genes, shared out among the centres.")
    n_controls: int = Field(
        600, ge=24, le=MAX_CONTROLS_PER_CENTRE, description="Control mice in each centre."
    )
    n_parameters: int = Field(18, ge=0, le=10_000, description="Numeric parameters.")
    n_categorical: int = Field(4, ge=0, le=10_000, description="Categorical parameters.")
    n_hearing: int = Field(2, ge=0, le=6, description="Hearing thresholds, tested by reference range.")
    n_time_series: int = Field(1, ge=0, le=10_000, description="Time series, of 24 points each.")
    missing_share: float = Field(
        0.2, ge=0, lt=1, description="Share of procedures that a gene, or a litter of controls, skips."
    )
    effect_share: float = Field(
        0.05, ge=0, le=1, description="Share of gene and parameter pairs with a planted effect."
    )
    effect_size: float = Field(
        3.0, gt=0, description="Size of a planted effect, in the controls' standard deviations."
    )
    one_sex_share: float = Field(0.2, ge=0, le=1, description="Share of planted effects that lie in one sex.")
    litter_size: float = Field(2.2, ge=1, description="Mean number of a line's mutants in one litter.")
    one_day_share: float = Field(0.01, ge=0, le=1, description="Share of lines that are tested on one day.")
    faulty_day_share: float = Field(
        0.02,
        ge=0,
        le=1,
        description="Share of days with several genes and no control on which an assay fails.",
    )
    repeat_share: float = Field(
        0.1, ge=0, le=1, description="Share of genes that have further lines, at other centres."
    )
    viability: bool = Field(True, description="Write each colony's pup counts and fertility.")
    seed: int = Field(0, ge=0, description="Seed of the random numbers.")

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.n_genes < self.n_centres:
            raise ValueError("every centre needs a gene: raise --n-genes or lower --n-centres")
        if self.n_genes > MAX_GENES_PER_CENTRE * self.n_centres:
            raise ValueError(f"a centre takes at most {MAX_GENES_PER_CENTRE:,} genes: raise --n-centres")
        if not (self.n_parameters or self.n_categorical or self.n_hearing):
            raise ValueError("there is nothing to measure: raise --n-parameters")
        return self
