"""Write the lines that tell the user how the input was read, and the warnings that go with them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import pyarrow as pa

from kompute_dask.readers.observations.opening import Inputs
from kompute_dask.readers.observations.plan import BY, CURVE, IGNORE, ReadPlan, is_impc
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.tables import name_key
from kompute_dask.readers.tables.held import borrowed_columns
from kompute_dask.stages.ingest.group_counts import CONTROLS, MOST_NAMED_LINES, MUTANTS, total_groups
from kompute_dask.stages.ingest.sources import describe_inputs
from kompute_dask.stats.time_courses.summaries import SUMMARIES
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.schemas.series import POINT, SeriesCatalog
from kompute_dask.storage.stored_run import RowCounts

_LISTED = 8
_ROLES = {
    "external_sample_id": "mouse",
    "biological_sample_group": "group",
    "genotype": "genotype",
    "colony_id": "colony",
    "zygosity": "zygosity",
    "gene_symbol": "gene",
    "sex": "sex",
    "date_of_experiment": "date",
    "batch": "batch",
    "litter": "litter",
    "cage": "cage",
    "age": "age",
    "date_of_birth": "date of birth",
    "weight": "body weight",
    "time": "time",
    "phenotyping_center": "centre",
    "parameter_name": "parameter",
    "data_point": "value",
    "strain_name": "strain",
    BY: "analysed apart by",
    CURVE: "points of a curve",
}


def reading_lines(
    readers: Sequence[ObservationReader], record: StepRecord, catalog: SeriesCatalog
) -> list[str]:
    lines = [
        _columns(readers),
        _groups(readers, record),
        _tested(readers, catalog),
        _breeding(record),
        _time_axes(catalog),
        _faulty_days(catalog.faulty_days),
        describe_rows(record.rows or RowCounts(0, 0)),
    ]
    return [f"{line}." for line in lines if line]


def warnings(inputs: Inputs, record: StepRecord, conflicts_folder: str) -> list[str]:
    found = [*inputs.warnings, *(text for data in _receipted(record) for text in data.get("warnings", ()))]
    if conflicting := record.counts["conflicting_rows"]:
        parameters = _conflicting(record, "all") or "one parameter"
        text = f"{conflicting:,.0f} rows give one mouse different data for {parameters}"
        text += f", and were averaged or set aside; they are listed in {conflicts_folder}."
        if emptied := _conflicting(record, "emptied"):
            text += f" That leaves a series of {emptied} without mutants, so it is not tested."
        if changing := _conflicting(record, "changing"):
            text += (
                f" A category cannot be followed over time: for {changing}, keep one for each mouse, such as "
                "its last, and leave the others blank."
            )
        elif emptied:
            text += " Give each mouse its own id, with one sex and genotype."
        found.append(text)
    return found


def _conflicting(record: StepRecord, kind: str) -> str:
    names = {name for data in _receipted(record) for name in data.get("conflicts", {}).get(kind, ())}
    return _listed(map(repr, sorted(names)))


def describe_rows(rows: RowCounts) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in rows.set_aside.items())
    return f"{rows.read:,} rows read, {rows.used:,} used" + (f"; set aside: {reasons}" if reasons else "")


def _receipted(record: StepRecord) -> list[dict]:
    return [receipt.data for receipt in record.receipts if receipt.data]


def _unlike(readers: Sequence[ObservationReader]) -> Collection[ObservationReader]:
    return {tuple(reader.table.columns): reader for reader in readers}.values()


def _columns(readers: Sequence[ObservationReader]) -> str:
    where, readers = describe_inputs(readers, _LISTED), list(_unlike(readers))
    headers = defaultdict(list)
    for reader in readers:
        for use in reader.plan.of(*reader.roles, BY, CURVE):
            headers[use.role].append(reader.table.columns[use.column])
        for at, kind in reader.plan.covariates.items():
            held = "numbers" if kind == Kind.NUMERIC else "categories"
            headers["covariates"].append(f"{reader.table.columns[at]!r} ({held})")
    shapes = sorted({_shape(reader.plan) for reader in readers})
    # Of the many lesser roles, those under the IMPC's own names need no word.
    own_names = {
        role for role in headers.keys() - _ROLES if set(map(name_key, headers[role])) == {name_key(role)}
    }
    roles = [role for role in dict.fromkeys([*_ROLES, *headers]) if role in headers.keys() - own_names]
    parts = [
        f"{_ROLES.get(role, role)} = "
        + _listed(headers[role] if role == "covariates" else map(repr, headers[role]))
        for role in roles
    ]
    parts += [f"{len(own_names)} more by the IMPC's names"] if own_names else []
    if not all(reader.plan.is_about_lines for reader in readers):
        parts += ["no sex, so all mice are one group"] * ("sex" not in headers)
        parts += ["no body weight (--column weight=HEADER)"] * ("weight" not in headers)
    return f"Read {where}, with a row per {' or '.join(shapes)}: {'; '.join(parts)}"


def _shape(plan: ReadPlan) -> str:
    return "line" if plan.is_report else "value" if plan.measurements is None else "mouse"


def _groups(readers: Sequence[ObservationReader], record: StepRecord) -> str:
    parts = [data["groups"] for data in _receipted(record) if data.get("groups")]
    if not parts:
        return ""
    mice, least = total_groups(parts), "at least " if len(parts) > 1 else ""
    controls, mutants = mice.pop(CONTROLS), mice.pop(MUTANTS)
    if all(reader.group_column is None for reader in readers):
        return f"There is no group or genotype column, so all {controls:,} mice are taken as controls"
    n_lines = max(data.get("lines", 0) for data in _receipted(record))
    text = f"Mice: {least}{controls:,} controls and {mutants:,} mutants"
    if 0 < len(mice) <= MOST_NAMED_LINES and mice.total() >= mutants:
        return f"{text}; by line, " + ", ".join(f"{line}: {count:,}" for line, count in sorted(mice.items()))
    return text + (f" of {n_lines:,} lines" if mutants else "")


def _faulty_days(days: pa.Table) -> str:
    if not len(days):
        return ""
    commonest = [date for date, _ in Counter(days["date"].to_pylist()).most_common()]
    return (
        f"Faulty days, on which unrelated genes moved together: {len(days):,} in "
        f"{len(days['series_id'].unique()):,} series ({_listed(commonest)}). "
        "The calibrated analysis leaves them out; `faulty_days` lists them"
    )


def _tested(readers: Sequence[ObservationReader], catalog: SeriesCatalog) -> str:
    if not len(catalog):
        return ""
    distinct = catalog.table.group_by(["parameter_stable_id", "parameter_name", "summary"], use_threads=False)
    parameters = distinct.aggregate([]).to_pylist()
    names = sorted(
        {row["parameter_name"] or row["parameter_stable_id"] for row in parameters if row["summary"] != POINT}
    )
    text = f"Parameters: {_listed(map(repr, names))}"
    if n_courses := sum(row["summary"] == SUMMARIES[0] for row in parameters):
        courses = f"{n_courses:,} time courses are" if n_courses > 1 else "A time course is"
        text += f". {courses} tested by each mouse's {', '.join(SUMMARIES[:-1])} and {SUMMARIES[-1]}"
        text += ", and point by point" * any(row["summary"] == POINT for row in parameters)
    unused = defaultdict(list)
    for header, reason in (pair for reader in _unlike(readers) for pair in _unused(reader)):
        unused[reason].append(repr(header))
    lists = [_listed(headers) + (f" ({reason})" if reason else "") for reason, headers in unused.items()]
    return text + (f". Columns not used: {'; '.join(lists)}" if lists else "")


def _breeding(record: StepRecord) -> str:
    counts = [
        f"{record.counts[assay]:,} on {assay}" for assay in ("viability", "fertility") if record.counts[assay]
    ]
    return f"Results for whole lines: {' and '.join(counts)}" if counts else ""


def _unused(reader: ObservationReader) -> Iterator[tuple[str, str]]:
    plan = reader.plan
    if plan.is_report or (plan.measurements is None and is_impc(reader.table)):
        return
    for use in plan.of(IGNORE):
        if use.column not in borrowed_columns(reader.table):
            yield reader.table.columns[use.column], use.rule


def _time_axes(catalog: SeriesCatalog) -> str:
    axes = catalog.table["time_axis"].to_pylist()
    n_undated = axes.count("batches") + axes.count("none")
    if not n_undated:
        return ""
    which = "There are" if n_undated == len(axes) else f"{n_undated:,} of {len(axes):,} series have"
    instead = "mice are grouped by their batch" if "batches" in axes else "all mice are one batch"
    return f"{which} no dates, so there is no window and no drift; {instead}"


def _listed(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    more = f" and {len(distinct) - _LISTED:,} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + more
