"""Reanalyse an IMPC release on Dask."""
