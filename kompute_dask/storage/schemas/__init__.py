"""Declare the columns of every table that a run can hold."""

from kompute_dask.storage.schemas import diseases, imputation, results, series, simulation, studies
from kompute_dask.storage.schemas.schema import TableSchema

SCHEMAS = {
    schema.name: schema
    for module in (results, diseases, imputation, series, simulation, studies)
    for schema in vars(module).values()
    if isinstance(schema, TableSchema)
}
