"""The first step of `impute` and `evaluate`: any form of Z-scores, checked and stored as one gene matrix."""

from kompute_dask.stages.scores.matrix import NothingToDo
from kompute_dask.stages.scores.prepare import Sources, check_correlation, prepare_scores
from kompute_dask.stages.scores.stored import StoredScores

__all__ = ["NothingToDo", "Sources", "StoredScores", "check_correlation", "prepare_scores"]
