"""Stages: each plans its units, runs them on Dask and writes a table."""
