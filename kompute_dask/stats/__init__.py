"""Compute statistics from arrays, with no knowledge of Dask or of input and output files."""
