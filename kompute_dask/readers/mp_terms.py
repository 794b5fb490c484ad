"""Which Mammalian Phenotype term names a call: from mp_chooser, or from an export of the pipeline core."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from kompute_dask.errors import InputError
from kompute_dask.readers.exports import documents_table, holds_json, read_json
from kompute_dask.readers.tables import InputFile, Table, open_table

ANY_PIPELINE, ANY_SEX, ANY_CATEGORY = "", "unspecified", "overall"
_DIRECTIONS = ("increased", "decreased", "abnormal")
_CHOOSER_DEPTH = 6


class Term(NamedTuple):
    id: str
    name: str | None


class Situation(NamedTuple):
    """When a parameter's term applies. All but the pipeline are in lower case."""

    pipeline: str
    outcome: str
    sex: str
    category: str


@dataclass(frozen=True)
class MpTerms:
    by_parameter: dict[str, dict[Situation, Term]]

    def only(self, parameters: Iterable[str]) -> "MpTerms":
        return MpTerms({name: self.by_parameter[name] for name in parameters if name in self.by_parameter})

    def choose(
        self, pipeline: str, parameter: str, direction: str, sex: str | None, category: str | None
    ) -> Term | None:
        """The most specific term: for the direction, else the inferred one, else "abnormal"."""
        terms = self.by_parameter.get(parameter, {})
        situations = product(
            (pipeline, ANY_PIPELINE),
            (direction, "inferred", "abnormal"),
            (sex or ANY_SEX, ANY_SEX),
            ((category or ANY_CATEGORY).casefold(), ANY_CATEGORY),
        )
        return next((terms[key] for key in map(Situation._make, situations) if key in terms), None)


_Entries = Iterator[tuple[str, Situation, Term]]


def read_mp_terms(files: Iterable[InputFile]) -> MpTerms:
    by_parameter: dict[str, dict[Situation, Term]] = {}
    for file in files:
        entries = sorted(_entries(file), key=lambda entry: (entry[2].id, entry[2].name or ""))
        if not entries:
            raise InputError(
                f"{file.name} has no MP terms. Give mp_chooser, or an export of the pipeline core."
            )
        for parameter, situation, term in entries:
            by_parameter.setdefault(parameter, {}).setdefault(situation, term)
    return MpTerms(by_parameter)


def _entries(file: InputFile) -> _Entries:
    if not holds_json(file):
        return _from_pipeline_core(open_table(file, expected=("parameter_stable_id", "abnormal_mp_id")))
    content = read_json(file)
    if isinstance(content, dict) and "response" not in content:
        return _from_chooser(file, content, ())
    return _from_pipeline_core(documents_table(file, content))


def _from_chooser(file: InputFile, node: Any, path: tuple[str, ...]) -> _Entries:
    is_leaf = len(path) == _CHOOSER_DEPTH
    if not isinstance(node, dict) or (is_leaf and not isinstance(node.get("MPTERM"), str)):
        raise InputError(
            f"{file.name}, at {' > '.join(path)}: mp_chooser nests pipeline, procedure, parameter, sex, "
            'outcome and category, then {"MPTERM": "MP:..."}. Give that file, or a pipeline core export.'
        )
    if is_leaf:
        pipeline, _, parameter, sex, outcome, category = path
        situation = Situation(pipeline, outcome.casefold(), sex.casefold(), category.strip().casefold())
        yield parameter, situation, Term(node["MPTERM"], None)
    else:
        for name, child in node.items():
            yield from _from_chooser(file, child, (*path, name))


def _from_pipeline_core(table: Table) -> _Entries:
    names = ["pipeline_stable_id", "parameter_stable_id"]
    names += [f"{direction}_mp_{part}" for direction in _DIRECTIONS for part in ("id", "term")]
    columns = {name: column for name in names if (column := table.find(name)) is not None}
    if "parameter_stable_id" not in columns or not any(name.endswith("_mp_id") for name in columns):
        raise InputError(
            f"{table.name} needs the column parameter_stable_id, and increased_mp_id, decreased_mp_id or "
            "abnormal_mp_id. Export those fields of the pipeline core, or give mp_chooser."
        )
    for batch in table.batches(columns.values()):
        for cells in zip(*(batch.labels(column).to_pylist() for column in columns.values()), strict=True):
            row = dict(zip(columns, cells, strict=True))
            pipeline = row.get("pipeline_stable_id") or ANY_PIPELINE
            for direction in _DIRECTIONS:
                if term_id := row.get(f"{direction}_mp_id"):
                    term = Term(term_id, row.get(f"{direction}_mp_term"))
                    yield (
                        row["parameter_stable_id"],
                        Situation(pipeline, direction, ANY_SEX, ANY_CATEGORY),
                        term,
                    )
