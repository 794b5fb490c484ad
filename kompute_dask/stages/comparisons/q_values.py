"""Q-values for a table in many parts, in two steps: only the p-values ever meet in one place."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa

from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit
from kompute_dask.stats.fdr import QValueSteps, q_value_steps
from kompute_dask.storage.store import Store

REPORTED_FDR = 0.05
Finisher = Callable[[Store, pa.Table], pa.Table]


def awaiting_q_values(
    table: str, part: str, rows: pa.Table
) -> tuple[dict[str, pa.Table], dict[str, pa.Table]]:
    """The files, and the temporary ones, that a unit leaves for `add_q_values`."""
    return {_path(table, "p-values", part): rows.select(["p_value"])}, {_path(table, "rows", part): rows}


def add_q_values(
    run: ActiveRun,
    table: str,
    source: StepRecord,
    memory: Mapping[str, float],
    finish: Finisher | None = None,
) -> StepRecord:
    """Write the table from what each unit of `source` left. `memory` has those units' estimates."""
    ranking, tests = f"rank-{table}", sum(checksum.size for checksum in source.files.values()) / 8
    unit = Unit("steps", _find_steps, (table, list(memory)), 0.01 + 2e-7 * tests, 40 * tests)
    run.execute(Step(ranking, {}, [unit], after=[source.plan.name]))
    seconds = {
        receipt.unit: 0.01 + 2e-8 * sum(file.size for file in receipt.temporary.values())
        for receipt in source.receipts
    }
    units = [
        Unit(part, _add, (table, part, finish), seconds[part], size, needs=(part,))
        for part, size in memory.items()
    ]
    return run.execute(Step(f"write-{table}", {}, units, after=[ranking], consumes=source.plan.name))


def _path(table: str, content: str, part: str) -> str:
    return f"work/{table}-{content}/{part}.parquet"


def _find_steps(store: Store, table: str, parts: list[str]) -> Output:
    p = np.concatenate(
        [store.read_table(_path(table, "p-values", part))["p_value"].to_numpy() for part in parts]
    )
    return Output({_path(table, "q-values", "steps"): pa.table(q_value_steps(p)._asdict())})


def _add(store: Store, table: str, part: str, finish: Finisher | None) -> Output:
    rows = store.read_table(_path(table, "rows", part))
    steps = QValueSteps(
        *(column.to_numpy() for column in store.read_table(_path(table, "q-values", "steps")).columns)
    )
    q = steps.q_values(rows["p_value"].to_numpy())
    rows = rows.set_column(rows.column_names.index("q_value"), "q_value", pa.array(q, from_pandas=True))
    counts = {"discoveries": int(np.sum(q < REPORTED_FDR))}
    return Output({f"{table}/{part}.parquet": finish(store, rows) if finish else rows}, counts)
