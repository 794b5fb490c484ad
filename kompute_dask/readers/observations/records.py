"""Read the columns of a release that only the IMPC's rules and files need; see `storage/records.py`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kompute_dask.interpret.impc_rules import finding_category
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.tables import RowBlock, Table, cells
from kompute_dask.readers.tables.groups import combine
from kompute_dask.storage.records import BETWEEN, ORIGIN

RECORD = "record_"  # the prefix of these columns among the standard ones
_LABELS = (*ORIGIN, "observation_type", "sex")
_TERMS, _VISIT = ("sub_term_id", "sub_term_name"), ("specimen_id", "experiment_id")
_MARKS = ("observation_id", "production_center", "datasource_name", "sub_term_id")
_READ = (*_LABELS, *_TERMS, *_VISIT, "observation_id", "category", "text_value", "parameter_stable_id")


def record_columns(table: Table) -> dict[str, int]:
    """Where a release has these columns. Any other table has none."""
    found = {name: at for name in _READ if (at := table.find(name)) is not None}
    is_release = {"parameter_stable_id", "observation_type"} <= found.keys() and found.keys() & set(_MARKS)
    return found if is_release else {}


def findings(batch: RowBlock, places: dict[str, int], kind: NDArray[np.int8]) -> pa.DictionaryArray:
    """`normal` or `abnormal` for a pathologist's terms, so that they can be tested as categories."""
    terms = (cells.only(_labels(batch, places, name), kind == Kind.ONTOLOGICAL) for name in _TERMS)
    return combine(finding_category, *terms)


def records(batch: RowBlock, places: dict[str, int], declared: NDArray[np.int8]) -> dict[str, pa.Array]:
    columns = {name: _labels(batch, places, name) for name in _LABELS}
    terms = combine(_terms, *(_labels(batch, places, name) for name in _TERMS))
    text = cells.first_present(_labels(batch, places, "category"), _labels(batch, places, "text_value"))
    columns["given"] = cells.first_present(cells.only(terms, declared == Kind.ONTOLOGICAL), text)
    is_histology = cells.matches(_labels(batch, places, "parameter_stable_id"), lambda name: "_HIS_" in name)
    visit = [_ids(batch, places, name, is_histology) for name in _VISIT]
    columns["visit"] = pc.binary_join_element_wise(*visit, BETWEEN)
    columns["observation_id"] = _ids(batch, places, "observation_id", declared == Kind.NUMERIC)
    return {RECORD + name: column for name, column in columns.items()}


def _labels(batch: RowBlock, places: dict[str, int], name: str) -> pa.DictionaryArray:
    """Only an empty cell is missing: `NA` and `None` are values."""
    return batch.labels(places[name], ("",)) if name in places else cells.repeated(None, len(batch))


def _terms(ids: str | None, names: str | None) -> str | None:
    return ids and f"{ids}{BETWEEN}{names or ''}"


def _ids(batch: RowBlock, places: dict[str, int], name: str, wanted: NDArray[np.bool_]) -> pa.Array:
    """Plain text, since ids do not repeat."""
    if name not in places:
        return pa.nulls(len(batch), pa.string())
    return batch.cells[places[name]].take(pa.array(np.arange(len(batch)), mask=~wanted)).cast(pa.string())
