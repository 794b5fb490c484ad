"""Fill the columns of the IMPC's results and assertions that follow from their terms, and `doc_id`."""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.impc_rules import COMPUTED_VIABILITY, LETHAL, SUBVIABLE
from kompute_dask.interpret.impc_terms import ABNORMAL, ANY_SEX, BOTH, Assertion, from_text, overall_sex
from kompute_dask.readers.knowledge.ontology import Ontology
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import group_rows
from kompute_dask.stages.publish.columns import STATISTICAL_RESULTS

ROOT = "MP:0000001"
_HASHED = (
    *("colony_id", "pipeline_stable_id", "procedure_stable_id", "parameter_stable_id", "phenotyping_center"),
    *("production_center", "metadata_group", "zygosity", "strain_accession_id", "sex"),
)
_TERM_COLUMNS = ("sex", "full_mp_term")


def published_sex(sex: str) -> str:
    return "not_considered" if sex == BOTH else sex.replace("no_data", "no data")


def doc_ids(columns: Mapping[str, Any]) -> pa.Array:
    texts = pc.binary_join_element_wise(*(columns[name] for name in _HASHED), "", null_handling="replace")
    digests = (hashlib.md5(text, usedforsecurity=False) for text in texts.cast(pa.binary()).to_pylist())
    return pa.array([digest.hexdigest() for digest in digests], pa.string())


class TermColumns:
    def __init__(self, terms: MpTerms | None, ontology: Ontology, other_names: Mapping[str, str]) -> None:
        self._terms, self._ontology = terms or MpTerms({}), ontology
        self._names = {**other_names, **{k: v for k, v in self._terms.names.items() if v}, **ontology.names}
        self._ancestors = functools.cache(ontology.ancestors)

    def of_results(self, lines: pa.Table, asserted: pa.Array | pa.ChunkedArray) -> dict[str, Any]:
        """`asserted` is as `impc_terms` in `results`."""
        keys = [
            cells.encode(own) for own in (lines["pipeline_stable_id"], lines["parameter_stable_id"], asserted)
        ]
        group, first = group_rows(map(cells.codes, keys))
        distinct = map(self._of_result, *(key.take(first).to_pylist() for key in keys))
        fields = [
            own for own in STATISTICAL_RESULTS.arrow if "_term" in own.name or own.name in _TERM_COLUMNS
        ]
        table = pa.Table.from_pylist(list(distinct), pa.schema(fields))
        return dict(zip(table.column_names, table.take(np.asarray(group)).columns, strict=True))

    def of_term(self, term: str) -> dict[str, Any]:
        """Its id, name and ancestors."""
        columns = {"mp_term_id": term or None, "mp_term_name": self._names.get(term)}
        if term.startswith("MPATH:"):
            return columns | {"mpath_term_id": term, "mpath_term_name": self._names.get(term)}
        return columns | self._lineage([term])

    def _of_result(self, pipeline: str, parameter: str, text: str | None) -> dict[str, Any]:
        options, asserted = self._terms.options(pipeline, parameter), from_text(text)
        options = [LETHAL, SUBVIABLE] if parameter in COMPUTED_VIABILITY else options
        columns = self._listed("mp_term_{}_options", options) | self._lineage(options)
        if not asserted:
            return columns
        term, sex = self._merged(pipeline, parameter, asserted), published_sex(overall_sex(asserted))
        entries = [
            {
                "event": own.outcome.upper(),
                "otherPossibilities": None,
                "sex": published_sex(own.sex),
                "term_id": own.term,
            }
            for own in asserted
        ]
        kind = "anatomy" if term and not term.startswith(("MP:", "MPATH:")) else "mp"
        columns |= {"sex": sex, f"{kind}_term_sex": sex, f"{kind}_term_event": asserted[0].outcome.upper()}
        columns["full_mp_term"] = json.dumps(entries)
        if kind == "anatomy":
            return columns | {"anatomy_term_id": term}
        return (
            columns
            | self.of_term(term)
            | ({"mp_term_id": None, "mp_term_name": None} if "PATH" in term else {})
        )

    def _merged(self, pipeline: str, parameter: str, asserted: list[Assertion]) -> str:
        """A result's term: the sexes' shared one, else the abnormal one, else their closest ancestor."""
        terms = {own.term for own in asserted}
        if len(terms) == 1 or overall_sex(asserted) != BOTH:
            return asserted[0].term
        shared = sorted(set.intersection(*map(self._ancestors, terms)))
        closest = max(shared, key=lambda term: len(self._ancestors(term)), default=asserted[0].term)
        return self._terms.listed(pipeline, parameter, ABNORMAL, ANY_SEX) or closest

    def _lineage(self, terms: Iterable[str]) -> dict[str, Any]:
        """The systems under MP's root, and the terms strictly between."""
        above = sorted({own for term in terms for own in self._ancestors(term) - {term, ROOT}})
        is_top = {term: ROOT in self._ontology.parents.get(term, ()) for term in above}
        top, between = ([term for term in above if is_top[term] == wanted] for wanted in (True, False))
        return self._listed("top_level_mp_term_{}", top) | self._listed("intermediate_mp_term_{}", between)

    def _listed(self, pattern: str, terms: list[str]) -> dict[str, Any]:
        names = [self._names[term] for term in terms if term in self._names]
        return {pattern.format("id"): terms or None, pattern.format("name"): names or None}
