"""Add q-values to a table that is stored in many parts. Only the p-values are gathered in one place."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit, part_name
from kompute_dask.interpret.columns import is_one_of
from kompute_dask.interpret.criteria import FDR
from kompute_dask.methods import METHODS_WITH_MICE
from kompute_dask.stats.fdr import QValueSteps, q_value_steps
from kompute_dask.storage.store import Store, arrow_bytes, arrow_table

# Each file of a wide table costs as much to write and to read as a thousand of its rows.
ROWS_PER_PART = 16_000
_BYTES_PER_ROW = 3000
_FAMILIES = (0, 1)
Finisher = Callable[[Store, pa.Table], pa.Table]


def awaiting_q_values(table: str, part: str, rows: pa.Table) -> tuple[dict[str, pa.Table], dict[str, bytes]]:
    """The files, and the temporary ones, that a unit leaves for `add_q_values`."""
    return {
        _path(table, "p-values", part): pa.table({"p_value": rows["p_value"], "family": _families(rows)})
    }, {_rows_path(table, part): arrow_bytes(rows)}


def joined_parts(rows: Mapping[str, int]) -> dict[str, list[str]]:
    """The units, with so many rows each, whose rows go into each part of the table."""
    parts: list[list[str]] = [[]]
    filled = 0
    for unit, count in rows.items():
        if filled >= ROWS_PER_PART:
            parts.append([])
            filled = 0
        parts[-1].append(unit)
        filled += count
    return {part_name(index): units for index, units in enumerate(parts)}


def add_q_values(
    run: ActiveRun, table: str, source: StepRecord, rows: Mapping[str, int], finish: Finisher | None = None
) -> StepRecord:
    """Write the table from what each unit of `source` left: about so many `rows`."""
    ranking, tests = f"rank-{table}", sum(rows.values())
    unit = Unit("steps", _find_steps, (table, list(rows)), 0.01 + 2e-7 * tests, 40 * tests)
    run.execute(Step(ranking, {}, [unit], after=[source.plan.name]))
    units = []
    for part, sources in joined_parts(rows).items():
        count, args = sum(rows[name] for name in sources), (table, part, sources, finish)
        units.append(
            Unit(part, _add, args, 0.01 + 1e-5 * count, _BYTES_PER_ROW * count, needs=tuple(sources))
        )
    return run.execute(Step(f"write-{table}", {}, units, after=[ranking], consumes=source.plan.name))


def _path(table: str, content: str, part: str) -> str:
    return f"work/{table}-{content}/{part}.parquet"


def _rows_path(table: str, part: str) -> str:
    return f"work/{table}-rows/{part}.arrows"


def _families(rows: pa.Table) -> np.ndarray:
    """0 for measurements and 1 for verdicts: many lethal lines must not make other q-values lenient."""
    if "method" not in rows.column_names:
        return np.zeros(len(rows), np.int8)
    return (~is_one_of(rows, "method", METHODS_WITH_MICE)).astype(np.int8)


def _find_steps(store: Store, table: str, parts: list[str]) -> Output:
    tests = pa.concat_tables(store.each(store.read_table, [_path(table, "p-values", part) for part in parts]))
    p, family = (column.to_numpy() for column in tests.columns)
    steps = (pa.table(q_value_steps(p[family == own])._asdict()) for own in _FAMILIES)
    both = pa.concat_tables(
        own.append_column("family", pa.repeat(at, len(own))) for at, own in enumerate(steps)
    )
    files = {_path(table, "q-values", "steps"): both}
    return Output(files, {"measured_tests": int(np.count_nonzero(~np.isnan(p[family == 0])))})


def _add(store: Store, table: str, part: str, sources: list[str], finish: Finisher | None) -> Output:
    contents = store.each(store.read_bytes, [_rows_path(table, source) for source in sources])
    rows = pa.concat_tables(map(arrow_table, contents))
    steps, family = store.read_table(_path(table, "q-values", "steps")), _families(rows)
    q = np.full(len(rows), np.nan)
    for own in _FAMILIES:
        up_to, levels, _ = (column.to_numpy() for column in steps.filter(pc.field("family") == own).columns)
        q[family == own] = QValueSteps(up_to, levels).q_values(rows["p_value"].to_numpy()[family == own])
    rows = rows.set_column(rows.column_names.index("q_value"), "q_value", pa.array(q, from_pandas=True))
    counts = {"discoveries": int(np.sum((q < FDR) & (family == 0)))}
    return Output({f"{table}/{part}.parquet": finish(store, rows) if finish else rows}, counts)
