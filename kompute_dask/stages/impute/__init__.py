"""Declare `impute`, which predicts the Z-scores that were never measured."""

from kompute_dask.config.imputation import ImputeSettings
from kompute_dask.stages.definition import SCORES, Stage

STAGE = Stage(
    "impute",
    revision=2,
    module=f"{__name__}.stage",
    help="Impute the Z-scores that were never measured.\n\n"
    "Z is a gene matrix, a table of line-level results, or the --out of `analyse`.",
    takes=SCORES,
    settings=(ImputeSettings,),
    tables=("imputed",),
    frames=("correlation",),
    in_run=(ImputeSettings,),
)
