"""Read the parameter-to-MP map (mp_chooser or the pipeline core), and choose the MP term of a call."""

import codecs
import json
import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import pyarrow as pa

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.knowledge import kinds
from kompute_dask.readers.knowledge.ontology import Ontology
from kompute_dask.readers.tables import InputFile, Table, open_table
from kompute_dask.readers.tables.cells import fold
from kompute_dask.readers.tables.json_records import JsonTable
from kompute_dask.storage.schemas.diseases import MP_TERMS

ANY_PIPELINE, ANY_SEX, ANY_CATEGORY = "", "unspecified", "overall"
DIRECTIONS = ("increased", "decreased", "abnormal")
_CHOOSER_DEPTH = 6
_FLAT_COLUMNS = ("pipeline_stable_id", "parameter_stable_id", "outcome", "sex", "category", "mp_term_id")

logger = logging.getLogger(__name__)


class Term(NamedTuple):
    id: str
    name: str | None


class Situation(NamedTuple):
    """The conditions under which a parameter's term applies. All but the pipeline are in lower case."""

    pipeline: str
    outcome: str
    sex: str
    category: str


@dataclass(frozen=True)
class MpTerms:
    by_parameter: dict[str, dict[Situation, Term]]

    def only(self, parameters: Iterable[str]) -> "MpTerms":
        own = {name: self.by_parameter[name] for name in parameters if name in self.by_parameter}
        return MpTerms(own)

    @cached_property
    def names(self) -> dict[str, str | None]:
        return dict(term for own in self.by_parameter.values() for term in own.values())

    def listed(
        self, pipeline: str, parameter: str, outcome: str, sex: str, category: str = ANY_CATEGORY
    ) -> str | None:
        """The id of the term for just this situation, which may be one of anatomy."""
        terms = self.by_parameter.get(parameter, {})
        keys = (Situation(own, outcome, sex, fold(category)) for own in (pipeline, ANY_PIPELINE))
        return next((terms[key].id for key in keys if key in terms), None)

    def of_category(self, pipeline: str, parameter: str, category: str) -> str | None:
        """The id of a category's MP term. An entry for any category goes by the name of its outcome."""
        found = [
            (key.sex != ANY_SEX, term.id)
            for key, term in self.by_parameter.get(parameter, {}).items()
            if key.pipeline in (pipeline, ANY_PIPELINE) and _is_mp(term)
            if fold(category) == (key.outcome if key.category == ANY_CATEGORY else key.category)
        ]
        return min(found)[1] if found else None

    def options(self, pipeline: str, parameter: str) -> list[str]:
        """The ids of all the parameter's MP terms."""
        terms = self.by_parameter.get(parameter, {}).items()
        return sorted(
            {term.id for key, term in terms if key.pipeline in (pipeline, ANY_PIPELINE) and _is_mp(term)}
        )

    def choose(
        self,
        pipeline: str,
        parameter: str,
        direction: str,
        sex: str | None,
        category: str | None,
        summary: str | None = None,
    ) -> Term | None:
        """The most specific MP term: for the direction, else the inferred one, else "abnormal".

        A summary of a time course has the course's terms. A slope or curvature is no higher or lower value.
        """
        if summary and parameter not in self.by_parameter:
            parameter = course_of(parameter, summary)
            direction = direction if summary in ("mean", "point") else "abnormal"
        terms = self.by_parameter.get(parameter, {})
        situations = product(
            (pipeline, ANY_PIPELINE),
            (direction, "inferred", "abnormal"),
            (sex or ANY_SEX, ANY_SEX),
            (fold(category or ANY_CATEGORY), ANY_CATEGORY),
        )
        found = (terms[key] for key in map(Situation._make, situations) if key in terms)
        return next(filter(_is_mp, found), None)

    def table(self) -> pa.Table:
        rows = sorted(
            (parameter, *situation, *term)
            for parameter, terms in self.by_parameter.items()
            for situation, term in terms.items()
        )
        return MP_TERMS.table({name: [row[at] for row in rows] for at, name in enumerate(MP_TERMS.names)})

    @classmethod
    def from_table(cls, table: pa.Table) -> "MpTerms":
        by_parameter: dict[str, dict[Situation, Term]] = {}
        columns = table.select(MP_TERMS.names).to_pydict().values()
        for parameter, *situation, term, name in zip(*columns, strict=True):
            by_parameter.setdefault(parameter, {})[Situation(*situation)] = Term(term, name)
        return cls(by_parameter)


def course_of(parameter: str, summary: str | None) -> str:
    """The id of the time course behind a summary's, such as `IMPC_IPG_002_001_slope`; any other id stays."""
    return re.sub(r"_(mean|slope|curvature|at_[^_]+)$| \([^()]*\)$", "", parameter) if summary else parameter


def _is_mp(term: Term) -> bool:
    """IMPReSS also gives some parameters terms of anatomy."""
    return term.id.startswith("MP:")


_Entries = Iterator[tuple[str, Situation, Term]]


def read_mp_terms(files: Iterable[InputFile], ontology: Ontology | None = None) -> MpTerms:
    """Merge the files' maps. The ontology names terms, and settles a cell of the core that has several."""
    ontology = ontology or Ontology()
    entries = []
    for file in files:
        try:
            found = list(_entries(file, ontology))
        except InputError as error:
            raise kinds.refusal(str(error), kinds.TERM_MAP) from None
        if not any(_is_mp(term) for *_, term in found):
            raise kinds.refusal(f"{file.name} has no MP terms.", kinds.TERM_MAP)
        entries += found
    by_parameter: dict[str, dict[Situation, Term]] = {}
    for parameter, situation, term in sorted(
        entries, key=lambda entry: (not _is_mp(entry[2]), entry[2].id, entry[2].name or "")
    ):
        named = Term(term.id, ontology.names.get(ontology.current(term.id), term.name))
        by_parameter.setdefault(parameter, {}).setdefault(situation, named)
    return MpTerms(by_parameter)


def _entries(file: InputFile, ontology: Ontology) -> _Entries:
    with file.open() as stream:
        is_json = stream.read(1024).removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"["))
    if not is_json:
        table = open_table(file, expected=(*_FLAT_COLUMNS, "abnormal_mp_id"))
        is_flat = None not in map(table.find, ("parameter_stable_id", "outcome", "mp_term_id"))
        return _from_flat_table(table) if is_flat else _from_pipeline_core(table, ontology)
    with file.open() as stream:
        try:
            content = json.load(stream)
        except ValueError as error:
            raise InputError(f"{file.name} is not whole JSON ({error}). Export it again.") from None
    if isinstance(content, dict) and "response" not in content:
        return _from_chooser(file, content, ())
    return _from_pipeline_core(JsonTable(file, TableFormat()), ontology)


def _situation(pipeline: str | None, outcome: str, sex: str | None, category: str | None) -> Situation:
    category = (category or ANY_CATEGORY).strip()
    return Situation(pipeline or ANY_PIPELINE, fold(outcome), fold(sex or ANY_SEX), fold(category))


def _from_chooser(file: InputFile, node: Any, path: tuple[str, ...]) -> _Entries:
    is_leaf = len(path) == _CHOOSER_DEPTH
    if not isinstance(node, dict) or (is_leaf and not isinstance(node.get("MPTERM"), str)):
        raise InputError(
            f"{file.name}, at {' > '.join(path)}: mp_chooser nests pipeline, procedure, parameter, sex, "
            'outcome and category, then {"MPTERM": "MP:..."}.'
        )
    if is_leaf:
        pipeline, _, parameter, sex, outcome, category = path
        yield parameter, _situation(pipeline, outcome, sex, category), Term(node["MPTERM"], None)
    else:
        for name, child in node.items():
            yield from _from_chooser(file, child, (*path, name))


def _from_flat_table(table: Table) -> _Entries:
    for row in _rows(table, (*_FLAT_COLUMNS, "mp_term_name")):
        if row["parameter_stable_id"] and row["outcome"] and row["mp_term_id"]:
            situation = _situation(row["pipeline_stable_id"], row["outcome"], row["sex"], row["category"])
            term = Term(row["mp_term_id"].upper(), row["mp_term_name"] or None)
            yield row["parameter_stable_id"], situation, term


def _from_pipeline_core(table: Table, ontology: Ontology) -> _Entries:
    ids, names = ([f"{direction}_mp_{part}" for direction in DIRECTIONS] for part in ("id", "term"))
    if table.find("parameter_stable_id") is None or table.find(*ids) is None:
        raise InputError(
            f"{table.name} needs the column parameter_stable_id, and either outcome and mp_term_id, or "
            "increased_mp_id, decreased_mp_id or abnormal_mp_id."
        )
    unsettled = set()
    for row in _rows(table, ("pipeline_stable_id", "parameter_stable_id", *ids, *names)):
        pipeline, parameter = row["pipeline_stable_id"], row["parameter_stable_id"]
        for direction, id_column, name_column in zip(DIRECTIONS, ids, names, strict=True):
            listed, name = set(re.findall(r"MP:\w+", row[id_column])), row[name_column] or None
            if term := Term(listed.pop(), name) if len(listed) == 1 else _covering(listed, ontology):
                yield parameter, _situation(pipeline, direction, None, None), term
            elif listed:
                unsettled.add(parameter)
    if unsettled:
        logger.warning(
            "%s lists several terms for one outcome of %d parameters, such as %s. Those calls get no term "
            "unless mp.obo is given too.",
            *(table.name, len(unsettled), min(unsettled)),
        )


def _covering(terms: set[str], ontology: Ontology) -> Term | None:
    """The terms' closest common ancestor. The core lists those of every sex and category together."""
    shared = set.intersection(*map(ontology.ancestors, terms)) if terms else set()
    closest = max(sorted(shared), key=lambda term: len(ontology.ancestors(term)), default=None)
    return Term(closest, None) if closest else None


def _rows(table: Table, names: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict of text, with "" for an empty cell or a column that the table lacks."""
    places = {name: table.find(name) for name in names}
    columns = {name: place for name, place in places.items() if place is not None}
    for block in table.batches(columns.values()):
        texts = (
            block.labels(column).cast(pa.string()).fill_null("").to_pylist() for column in columns.values()
        )
        for cells in zip(*texts, strict=True):
            yield dict.fromkeys(places, "") | dict(zip(columns, cells, strict=True))
