"""Select the series and lines that the user asked for, and choose each series' method."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import repeat

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import ReadSettings, Selection
from kompute_dask.errors import InputError
from kompute_dask.methods import is_hearing_threshold
from kompute_dask.readers.observations.method_lists import read_exception_list, read_method_map
from kompute_dask.readers.observations.vocabulary import is_body_weight
from kompute_dask.readers.tables import cells
from kompute_dask.stats.time_courses.summaries import SUMMARIES
from kompute_dask.storage.schemas.series import summary_in, summary_names

_LISTED = 8
_IMPC_ID = re.compile(r"_\d{3}_\d{3}$")

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class MethodLists:
    """The ids of `--method-map` (None without one) and of `--exception-list`, in lower case."""

    reference_ranges: frozenset[str] | None
    exceptions: frozenset[str]

    @classmethod
    def read(cls, settings: ReadSettings) -> "MethodLists":
        method_map, exceptions = settings.method_map, settings.exception_list
        return cls(
            read_method_map(method_map, settings.encoding) if method_map else None,
            read_exception_list(exceptions, settings.encoding) if exceptions else frozenset(),
        )

    def gets_reference_range(self, series: pa.Table) -> Mask:
        if self.reference_ranges is not None:
            search = re.compile("|".join(map(re.escape, sorted(self.reference_ranges))) or "$^").search
            ids = cells.encode(series["parameter_stable_id"])
            # The IMPC finds an entry anywhere within one of its ids.
            within = cells.matches(ids, lambda id_: bool(_IMPC_ID.search(id_) and search(cells.fold(id_))))
            return within | _any_is([ids], self.reference_ranges)
        columns = (series[name].to_pylist() for name in ("parameter_stable_id", "parameter_name"))
        return np.fromiter(map(is_hearing_threshold, *columns), bool, len(series))

    def is_excepted(self, series: pa.Table) -> Mask:
        """As at the IMPC, a procedure is listed with its version: IMPC_ALZ alone matches nothing."""
        ids = [cells.encode(series[name]) for name in ("parameter_stable_id", "procedure_stable_id")]
        return _any_is(ids, self.exceptions)


def body_weights(series: pa.Table, headers: Collection[str]) -> Mask:
    """Which series are body weight: by name, or by the `headers` of the columns read as the weight."""
    names = cells.first_present(
        *(cells.encode(series[name]) for name in ("parameter_name", "parameter_stable_id"))
    )
    folded = set(map(cells.fold, headers))
    return cells.matches(names, lambda name: is_body_weight(name) or cells.fold(name) in folded)


def selected_series(series: pa.Table, selection: Selection) -> Mask:
    def labels(*names: str) -> list[pa.DictionaryArray]:
        return [cells.encode(series[name]) for name in names]

    options = {
        "centre": labels("phenotyping_center"),
        "procedure": [*_procedure_ids(series), *labels("procedure_name")],
        "parameter": [*labels("parameter_stable_id", "parameter_name"), *_summary_labels(series, selection)],
    }
    selected = np.ones(len(series), bool)
    for option, columns in options.items():
        if wanted := getattr(selection, option):
            among = "the input" if selected.all() else "the rest of the selection"
            selected &= _select(option, wanted, [cells.only(column, selected) for column in columns], among)
    return selected


def _summary_labels(series: pa.Table, selection: Selection) -> Iterator[pa.DictionaryArray]:
    """The ids and names of a time course's summaries, any of which selects the whole course."""
    is_course = series["points"].fill_null(0).to_numpy() > 0
    if selection.parameter and is_course.any():
        ids, names = (series[name].to_pylist() for name in ("parameter_stable_id", "parameter_name"))
        for summary in {*SUMMARIES, *filter(None, map(summary_in, selection.parameter))}:
            for labels in zip(*map(summary_names, ids, names, repeat(summary)), strict=True):
                yield cells.only(cells.encode(pa.array(labels, pa.string())), is_course)


def selected_colonies(
    lines: pa.Table, centres: Collection[str], genes: Sequence[str]
) -> frozenset[str] | None:
    """The colonies, in lower case, of which any mouse carries one of the genes. None stands for all."""
    if not genes:
        return None
    centre, colony, *names = lines.select(
        ["phenotyping_center", "colony_id", "gene_symbol", "gene_accession_id"]
    ).columns
    at_centres = _any_is([cells.encode(centre.fill_null(""))], {cells.fold(name) for name in centres})
    columns = [cells.only(cells.encode(column), at_centres) for column in names]
    chosen = _select("gene", genes, columns, "the input" if at_centres.all() else "the selected centres")
    return frozenset(cells.fold(name) for name in colony.filter(chosen).to_pylist())


def _procedure_ids(series: pa.Table) -> list[pa.DictionaryArray]:
    """Each procedure's id, and its group: the id without the version."""
    ids = cells.encode(series["procedure_stable_id"])
    return [ids, cells.relabel(ids, lambda name: re.sub(r"_\d+$", "", name))]


def _any_is(columns: Iterable[pa.DictionaryArray], folded: Collection[str]) -> Mask:
    found = [cells.matches(column, lambda label: cells.fold(label) in folded) for column in columns]
    return np.logical_or.reduce(found)


def _select(option: str, wanted: Sequence[str], columns: list[pa.DictionaryArray], among: str) -> Mask:
    """The rows that have a wanted label in any column. A label that no row has is refused."""
    labels = (label for column in columns for label in column.unique().dictionary_decode().to_pylist())
    known = {cells.fold(label): label for label in sorted(filter(None, labels))}
    folded = {cells.fold(cells.tidy(label)): label for label in rejoined(wanted, known.values())}
    for key, label in folded.items():
        if key not in known:
            raise InputError(f"--{option} {label!r} matches nothing in {among}. {_suggestion(key, known)}")
    return _any_is(columns, folded)


def _suggestion(key: str, known: dict[str, str]) -> str:
    near = dict.fromkeys([*get_close_matches(key, known, 3), *(name for name in known if key in name)])
    if near:
        return f"Did you mean {' or '.join(repr(known[name]) for name in list(near)[:3])}?"
    if not known:
        return "Nothing there has such a name; leave the option out."
    more = f" and {len(known) - _LISTED} more" if len(known) > _LISTED else ""
    return f"Choose from {', '.join(map(repr, list(known.values())[:_LISTED]))}{more}."
