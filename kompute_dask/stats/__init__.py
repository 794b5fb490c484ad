"""Statistics: arrays in, arrays out, with no knowledge of Dask or files."""
