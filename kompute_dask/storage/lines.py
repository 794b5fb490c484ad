"""Convert a series' stored rows into the arrays that the tests take: its controls and its lines."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.errors import InputError
from kompute_dask.stats.comparisons import NO_COLONY, NO_LITTER, Comparisons, Integers, Mice, real_lines
from kompute_dask.storage.schemas.results import LINE_KEY_COLUMNS, LINE_NAME_COLUMNS
from kompute_dask.storage.schemas.series import SeriesEntry

MOST_COVARIATE_LABELS = 50
FIRST_RELEASE = 1  # of a chain linked by --previous
LINE_KEY = [column.name for column in LINE_KEY_COLUMNS]
LINE_NAMES = [column.name for column in LINE_NAME_COLUMNS]


@dataclass(frozen=True)
class SeriesMice:
    """The mice of one series. No line's arrays depend on which other lines are present."""

    controls: Mice
    lines: Comparisons
    line_names: pa.Table  # each line's key, gene and allele, sorted by key
    colonies: pa.Array  # the names behind `controls.colony`
    categories: pa.Array  # the names behind the values of a categorical parameter
    known_covariates: list[int]  # the places in --covariates of those that any mouse has
    control_rows: Integers  # where each control, and each mutant, is in the series' table
    mutant_rows: Integers

    def subset(self, lines: Integers) -> Comparisons:
        """Some of the lines."""
        sizes = np.diff(self.lines.start)[lines]
        start = np.append(0, np.cumsum(sizes))
        rows = np.repeat(self.lines.start[lines] - start[:-1], sizes) + np.arange(start[-1])
        return real_lines(self.lines.mutants.take(rows), start)


def series_mice(rows: pa.Table, *, is_categorical: bool) -> SeriesMice:
    """Split the table of `read_series` into controls and lines. Undated controls are left out."""
    is_control = rows["is_control"].to_numpy()
    control_rows = np.flatnonzero(is_control & pc.is_valid(rows["day"]).to_numpy())
    mutant_rows = np.flatnonzero(~is_control)
    categories = _categories(rows["category"], control_rows) if is_categorical else pa.array([], pa.string())
    value = pc.index_in(rows["category"], categories) if is_categorical else rows["value"]
    covariates, known_covariates = _covariates(rows["covariates"])
    mice = Mice(
        day=pc.fill_null(rows["day"], 0).to_numpy().astype(np.int64),
        sex=rows["sex"].to_numpy().astype(np.int64),
        value=value.to_numpy().astype(np.float64),
        weight=rows["weight"].to_numpy().astype(np.float64),
        colony=np.full(len(rows), NO_COLONY),
        litter=_group_numbers(rows["litter"]),
        covariates=covariates,
        cage=_group_numbers(rows["cage"]),
        age=rows["age"].to_numpy().astype(np.float64),
    )
    colonies, colony = _colonies(rows["colony_id"].take(control_rows))
    keys = line_keys(rows.select(LINE_KEY).take(mutant_rows))
    line = pc.index_in(keys, pc.unique(keys).sort()).to_numpy()
    start = np.append(0, np.cumsum(np.bincount(line)))
    mutant_rows = mutant_rows[np.argsort(line, stable=True)]
    return SeriesMice(
        controls=mice.take(control_rows)._replace(colony=colony),
        lines=real_lines(mice.take(mutant_rows), start),
        line_names=rows.select(LINE_KEY + LINE_NAMES).take(mutant_rows[start[:-1]]),
        colonies=colonies,
        categories=categories,
        known_covariates=known_covariates,
        control_rows=control_rows,
        mutant_rows=mutant_rows,
    )


def line_keys(names: pa.Table) -> pa.Array:
    """Each row's colony and zygosity as one string."""
    return pc.binary_join_element_wise(*names.select(LINE_KEY).columns, "\x1f").combine_chunks()


def _sorted_names(names: pa.ChunkedArray) -> pa.Array:
    return pc.unique(names).drop_null().sort()


def _group_numbers(names: pa.ChunkedArray) -> Integers:
    return pc.index_in(names, _sorted_names(names)).fill_null(NO_LITTER).to_numpy().astype(np.int64)


def _covariates(lists: pa.ChunkedArray) -> tuple[np.ndarray, list[int]]:
    """A column for each covariate of numbers, and for each but the first label of any other."""
    columns, known = [np.empty((len(lists), 0))], []
    for place in range(pc.max(pc.list_value_length(lists)).as_py() or 0):
        texts = pc.list_element(lists, place)
        labels = _sorted_names(texts)
        code = pc.fill_null(pc.index_in(texts, labels), len(labels)).to_numpy()
        try:
            values = np.array(labels.to_pylist(), float)[:, None]
        except ValueError:
            if len(labels) > MOST_COVARIATE_LABELS:
                raise InputError(
                    f"Covariate {place + 1} of --covariates has {len(labels):,} different values, such as "
                    f"{labels[-1].as_py()!r}, and not all are numbers. The limit is {MOST_COVARIATE_LABELS}. "
                    "Correct it or leave it out; a cage can be given as --column cage=HEADER."
                ) from None
            values = np.eye(len(labels))[:, 1:]
        if len(labels):
            columns.append(np.vstack([values, np.full(values.shape[1], np.nan)])[code])
            known.append(place)
    return np.hstack(columns), known


def _categories(category: pa.ChunkedArray, control_rows: Integers) -> pa.Array:
    """The categories in order, the controls' first, so that another line's cannot renumber them."""
    return pc.unique(pa.concat_arrays([_sorted_names(category.take(control_rows)), _sorted_names(category)]))


def _colonies(colony_id: pa.ChunkedArray) -> tuple[pa.Array, Integers]:
    """The controls' real colonies. A name that most controls share is a label for the stock, not a colony."""
    names = _sorted_names(colony_id)
    code = pc.fill_null(pc.index_in(colony_id, names), len(names)).to_numpy()
    is_real = 2 * np.bincount(code, minlength=len(names) + 1)[:-1] <= len(code)
    renumbered = np.append(np.where(is_real, np.cumsum(is_real) - 1, NO_COLONY), NO_COLONY)
    return names.filter(is_real), renumbered[code]


def arrivals(entry: SeriesEntry, late_controls: pa.Table) -> Integers:
    """The release in which each row of a series arrived, given its rows of `late_controls`."""
    release = np.full(entry.n_rows, FIRST_RELEASE)
    release[late_controls["row"].to_numpy()] = late_controls["arrived_in_release"].to_numpy()
    return release
