"""The kompute-dask command."""
