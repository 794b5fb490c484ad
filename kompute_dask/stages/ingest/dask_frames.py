"""Pass once over a Dask DataFrame, for its partitions' sizes, its date order and its decimal mark."""

from dataclasses import replace
from functools import partial

from kompute_dask.config.reading import DateOrder, DecimalMark
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.tables.lazy import LazyTable, PartitionTable


def frame_columns(reader: ObservationReader) -> list[int]:
    metadata = reader.table.find("metadata")  # which gives the cross behind a count of pups
    return sorted(reader.columns_read | ({metadata} if metadata is not None else set()))


def measure(reader: ObservationReader, table: LazyTable) -> None:
    """Note each partition's size and digest, and the whole's order of dates and decimal mark."""
    alone = replace(reader, table=PartitionTable(table.columns, table.form, ()))
    digests, orders, marks = zip(*table.map(partial(_measured, alone), frame_columns(reader)), strict=True)
    table.digests = list(digests)
    shared = [order for order in orders[0] if all(order in other for other in orders)]
    reader.date_orders = shared or orders[0]
    table.settle_decimal_mark(reader.numeric_columns, next(filter(None, marks), None))


def _measured(
    reader: ObservationReader, partition: PartitionTable
) -> tuple[tuple[int, int, int], list[DateOrder], DecimalMark | None]:
    mark = partition.decimal_mark(reader.numeric_columns) if reader.numeric_columns else None
    return partition.digest(), replace(reader, table=partition).survey_dates(), mark
