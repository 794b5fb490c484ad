"""List the calls gained and lost between two runs, or a run and the IMPC's published results.

Each side is streamed twice: once for its calls, and once for what it says of either side's calls.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.interpret.causes import FIGURES, Footing, causes
from kompute_dask.interpret.impc import IMPC_ALPHA, least_p
from kompute_dask.readers.published import open_published, published_columns, read_published
from kompute_dask.readers.tables import Table, find_files
from kompute_dask.storage.filesystems import DOWNLOADED, protocol_of
from kompute_dask.storage.schemas.results import COMPARISON, KEY, RESULTS
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, find_stored_run

NEEDED = ("parameter_stable_id", "colony_id", "zygosity")
CHANGES = ("gained", "lost", "only_in_second", "only_in_first", "kept")
_NAMES = [column.name for column in COMPARISON.columns if column.name in RESULTS.names]
_ANALYSED = pa.schema(
    dict.fromkeys(_NAMES, pa.string()) | dict.fromkeys(FIGURES, pa.float64()) | {"call": pa.bool_()}
)
_COUNTS = [f"{sex}_{group}_count" for group in ("mutant", "control") for sex in ("female", "male")]

# Gives the analyses that were made, in batches with the columns of `_ANALYSED`.
Side = Callable[[], Iterator[pa.Table]]


@dataclass(frozen=True)
class Comparison:
    table: pa.Table
    key: list[str]

    def lines(self, most: int = 20) -> list[str]:
        """The counts, and the strongest calls gained and lost."""
        counts = Counter(self.table["change"].to_pylist())
        by_cause = Counter(self.table["cause"].drop_null().to_pylist()).most_common()
        told = ", ".join(f"{cause} {count:,}" for cause, count in by_cause)
        lines = [
            f"Calls kept: {counts['kept']:,}; gained: {counts['gained']:,}; lost: {counts['lost']:,}",
            f"Calls that the other side did not analyse: {counts['only_in_first']:,} of the first's, "
            f"{counts['only_in_second']:,} of the second's",
            *([f"Causes of the changes: {told}"] if told else []),
            f"Matched by {', '.join(self.key)}",
        ]
        for change in ("gained", "lost"):
            shown = self.table.filter(pc.equal(self.table["change"], change))[:most].to_pylist()
            if shown:
                lines += [
                    "",
                    f"{change.capitalize()} (p-value in the first, then the second):",
                    *map(_describe, shown),
                ]
            if counts[change] > most:
                lines.append(f"  and {counts[change] - most:,} more; --csv writes them all")
        return lines


def compare(
    first: str | os.PathLike[str], second: str | os.PathLike[str], form: TableFormat | None = None
) -> Comparison:
    """Every call of either side, as `COMPARISON`: by change, and the strongest first."""
    sides, footings = zip(
        *(_open_side(os.fspath(location), form) for location in (first, second)), strict=True
    )
    (first_calls, first_filled), (second_calls, second_filled) = map(_calls, sides)
    key = [name for name in KEY if name in first_filled & second_filled or name in NEEDED]
    calls = pa.concat_tables([first_calls, second_calls])
    calls = calls.append_column("key", _keys(calls, key))
    calls = (
        calls.group_by("key", use_threads=False)
        .aggregate([(name, "first") for name in _NAMES])
        .sort_by("key")
    )
    (of_first, in_first, by_first), (of_second, in_second, by_second) = (
        _verdicts(side, key, calls["key"].combine_chunks()) for side in sides
    )
    # In the order of CHANGES.
    cases = [in_first & ~by_first, in_second & ~by_second, ~in_first, ~in_second, by_first & by_second]
    change = np.argmax(cases, axis=0)
    values = {name: calls[f"{name}_first"] for name in _NAMES}
    values["cause"] = causes(of_first, of_second, (footings[0], footings[1]), ~(by_first & by_second))
    first_p, second_p = of_first["p"], of_second["p"]
    table = COMPARISON.table(
        values | {"change": np.array(CHANGES)[change], "first_p": first_p, "second_p": second_p}
    )
    return Comparison(table.take(np.lexsort([np.fmin(first_p, second_p), change])), key)


def _open_side(location: str, form: TableFormat | None) -> tuple[Side, Footing]:
    if protocol_of(location) not in DOWNLOADED and (run := find_stored_run(Store.at(location))):
        method = run.testing.model_dump(exclude={"alpha"}) | {
            "calls": run.recorded("analyse", "notes").get("calls"),
            "revisions": {step["revision"] for step in run.steps_of("analyse")},
            **{name: run.recorded("ingest", "settings").get(name) for name in ("covariates", "method_map")},
        }
        return lambda: _from_run(run), Footing(run.testing.alpha, method)
    tables = [open_published(file, form) for file in find_files([location])]
    for table in tables:
        found = published_columns(table, [*NEEDED, "p_value"])
        if missing := [name for name in [*NEEDED, "p_value"] if name not in found]:
            raise InputError(
                f"{table.name} has no column {', '.join(missing)}. Give the --out of a finished "
                "`analyse`, or "
                "the IMPC's statistical results with those columns."
            )
    return lambda: (batch for table in tables for batch in _from_published(table)), Footing(IMPC_ALPHA, None)


def _from_run(run: StoredRun) -> Iterator[pa.Table]:
    figures = ["p_value", "n_mutants", "mutant_mean", "n_controls", "significant"]
    for part in run.scan(
        RESULTS.name, [*_NAMES, *figures], [[("status", "=", "ok")], [("significant", "=", True)]]
    ):
        yield part.rename_columns(_ANALYSED.names).cast(_ANALYSED)


def _from_published(table: Table) -> Iterator[pa.Table]:
    """A call is what the IMPC marks significant or, where the file lacks that column, what its rule gives."""
    for batch in read_published(
        table, [*_NAMES, "p_value", "female_p", "male_p", "status", "significant", *_COUNTS]
    ):
        has = batch.column_names
        least = least_p([batch[name].to_numpy() for name in ("p_value", "female_p", "male_p") if name in has])
        call = (
            batch["significant"].fill_null(False).to_numpy() if "significant" in has else least < IMPC_ALPHA
        )
        made = ~np.isnan(least)
        if "status" in has:
            made &= pc.not_equal(pc.utf8_lower(batch["status"]), "notprocessed").fill_null(True).to_numpy()
        names = [batch[name] if name in has else pa.nulls(len(batch), pa.string()) for name in _NAMES]
        blank = np.full(len(batch), np.nan)
        counts = np.array([batch[name].to_numpy() if name in has else blank for name in _COUNTS])
        mutants, controls = np.nansum(counts[:2], axis=0), np.nansum(counts[2:] * (counts[:2] > 0), axis=0)
        figures = [np.where(mutants > 0, mutants, np.nan), blank, np.where(controls > 0, controls, np.nan)]
        yield pa.table([*names, batch["p_value"], *figures, call], schema=_ANALYSED).filter(made | call)


def _calls(side: Side) -> tuple[pa.Table, set[str]]:
    """A side's calls, and the key columns by which it can be matched."""
    calls, filled, pooled = [_ANALYSED.empty_table()], set[str](), set[str]()
    for batch in side():
        calls.append(batch.filter(batch["call"]))
        filled |= {name for name in set(KEY) - filled if pc.any(pc.not_equal(batch[name], "")).as_py()}
        # The IMPC lists several versions of a procedure where it has pooled them.
        if pc.any(pc.match_substring(batch["procedure_stable_id"], ",")).as_py():
            pooled.add("procedure_stable_id")
    return pa.concat_tables(calls), filled - pooled


def _keys(analyses: pa.Table, key: Sequence[str]) -> pa.ChunkedArray:
    return pc.utf8_lower(
        pc.binary_join_element_wise(*analyses.select(key).columns, "\x1f", null_handling="replace")
    )


def _verdicts(
    side: Side, key: Sequence[str], wanted: pa.Array
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """For each wanted key: the least of each figure, and whether it has an analysis and a call."""
    figures = {name: np.full(len(wanted), np.nan) for name in FIGURES}
    analysed, called = np.zeros((2, len(wanted)), bool)
    for batch in side():
        place = pc.index_in(_keys(batch, key), wanted)
        found, place = batch.filter(place.is_valid()), place.drop_null().to_numpy()
        for name, least in figures.items():
            np.fmin.at(least, place, found[name].to_numpy())
        analysed[place] = True
        called[place[found["call"].to_numpy()]] = True
    return figures, analysed, called


def _describe(row: dict[str, str | float | None]) -> str:
    names = (
        "gene_symbol",
        "colony_id",
        "zygosity",
        "phenotyping_center",
        "parameter_stable_id",
        "parameter_name",
    )
    text = "  ".join(str(row[name]) for name in names if row[name])
    p = " -> ".join("none" if row[side] is None else f"{row[side]:.2g}" for side in ("first_p", "second_p"))
    return f"  {''.join(filter(str.isprintable, text))}  {p}  ({row['cause']})"
