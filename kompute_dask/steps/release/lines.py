"""Find the lines in a part of a release's records, and make the IMPC's Fisher tests and calls by rule."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret import impc_rules
from kompute_dask.interpret.columns import Mask, is_one_of, is_true
from kompute_dask.interpret.impc_rules import RuleClass
from kompute_dask.methods import FISHER
from kompute_dask.readers.mp_terms import MpTerms
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import combine, group_rows, sorted_labels
from kompute_dask.stats.comparisons import Integers
from kompute_dask.stats.exact.impc_tests import ExactTests, category_tests
from kompute_dask.stats.outcomes import EffectSex, Status
from kompute_dask.storage.lines import LINE_KEY
from kompute_dask.storage.schemas.results import RESULTS

SEXES = ("female", "male", "both", "no_data")
TESTED_TYPES = ("unidimensional", "categorical", "time_series", "text")
# The IMPC drops unscored mice only for these procedures. Anywhere else, `No data` is a category.
_RECODED = re.compile(r"_(EYE|XRY|ELZ|PAT|G[EP][LMOP]|EM[ALO]|EOL)_\d")
_UNSCORED = re.compile(
    r"imageOnly|No data|no data( for both eyes| (left|right) eye)?|not defined|unobservable"
)
_ONE_EYE = re.compile(r"^no data (left|right) eye, ")
_RULE_LABELS = (
    *("pipeline_stable_id", "procedure_stable_id", "parameter_stable_id", "parameter_name", "is_control"),
    *("series", "colony_id", "zygosity", "observation_type"),
)


class RecordedLines:
    """`groups` and `rows` are as a `RecordPart` gives them. A line is a series' mutants of one genotype."""

    def __init__(self, groups: pa.Table, rows: pa.Table) -> None:
        self.groups, self.rows = groups, rows
        self.group = rows["group"].to_numpy()  # of each row
        # From here on, of each group.
        self.series, self.is_control = groups["series"].to_numpy(), is_true(groups, "is_control")
        self.sex = pc.index_in(pc.utf8_lower(groups["sex"]), pa.array(SEXES)).fill_null(3).to_numpy()
        procedures = (cells.encode(groups[name]) for name in ("procedure_stable_id", "procedure_name"))
        self.rule_class = combine(impc_rules.rule_class, *procedures).to_numpy(zero_copy_only=False)
        mutants = np.flatnonzero(~self.is_control & is_one_of(groups, "observation_type", TESTED_TYPES))
        line, first = group_rows([self.series[mutants], *(self._codes(name)[mutants] for name in LINE_KEY)])
        self.line = np.full(len(groups), -1)
        self.line[mutants] = line
        self.first = mutants[first]  # of each line's groups

    def _codes(self, label: str) -> np.ndarray:
        return cells.codes(cells.encode(pc.utf8_lower(self.groups[label])))

    @cached_property
    def lines(self) -> pa.Table:
        return self.groups.take(self.first)

    @cached_property
    def keeps_test(self) -> Mask:
        """By line: whether the IMPC publishes its test, and not the answer of a rule."""
        return self.rule_class[self.first] == RuleClass.TESTED

    @cached_property
    def is_categorical(self) -> Mask:
        return is_one_of(self.lines, "observation_type", ["categorical"])

    @cached_property
    def fisher(self) -> tuple[ExactTests, Integers]:
        """The tests of every line, and for each sex its 2 x 2 table, which is 0 with other categories."""
        size = len(self.first)
        tests = ExactTests(np.full(size, -1), np.zeros((size, 2), bool), *np.full((2, 1, size, 3), np.nan))
        squares = np.zeros((size, 2, 2, 2), np.int64)
        is_tested = self.keeps_test & self.is_categorical & ~is_true(self.lines, "is_skipped")
        group, category, widths = self._categories(self.series[self.first[is_tested]])
        line_series = self.series[self.first]
        # Series with as many categories share one array of counts.
        for width in np.unique(widths[line_series[is_tested]]):
            chosen = np.flatnonzero(is_tested & (widths[line_series] == width))
            own = widths[self.series[group]] == width
            cell, own_group = self.sex[group[own]] * width + category[own], group[own]
            is_control = self.is_control[own_group]
            mutants = _counts(self.line[own_group][~is_control], cell[~is_control], chosen, width)
            controls = _counts(
                self.series[own_group][is_control], cell[is_control], line_series[chosen], width
            )
            found = category_tests(mutants, controls)
            tests.status[chosen], tests.sexes[chosen] = found.status, found.sexes
            tests.p[:, chosen], tests.effect[:, chosen] = found.p, found.effect
            is_seen = ((mutants + controls) * found.sexes[:, :, None]).any(axis=1, keepdims=True)
            seen = np.argsort(~is_seen, axis=2, stable=True)[:, :, :2]
            pair = np.stack(
                [np.take_along_axis(counts, seen, axis=2) for counts in (controls, mutants)], axis=2
            )
            squares[chosen] = pair * (is_seen.sum(axis=2) == 2)[:, :, None, None]
        return tests, squares

    @cached_property
    def fisher_results(self) -> pa.Table:
        """A row of `results` for each line, with only its names and the IMPC's Fisher tests."""
        tests = self.fisher[0]
        columns = {name: pa.array(values, from_pandas=True) for name, values in tests.columns().items()}
        columns["standard_status"] = pa.array(tests.status, mask=tests.status < 0)
        for name, codes in (("standard_status", Status), ("standard_sexes", EffectSex)):
            columns[name] = pa.array([code.name.lower() for code in codes]).take(
                columns[name].cast(pa.int64())
            )
        return results_of(self.lines, columns)

    def _categories(self, series: Integers) -> tuple[Integers, Integers, Integers]:
        """The group and the category of these series' sexed mice, and each series' number of categories."""
        is_wanted = np.isin(self.series, series) & (self.sex < 2) & (self.is_control | (self.line >= 0))
        rows = np.flatnonzero(is_wanted[self.group])
        group, given = self.group[rows], cells.encode(self.rows["given"].take(rows))
        is_recoded = cells.matches(cells.encode(self.groups["parameter_stable_id"]), _is_recoded)[group]
        recoded = cells.only(cells.relabel(given, _recoded), is_recoded)
        names, code = sorted_labels(
            pa.chunked_array([cells.first_present(recoded, cells.only(given, ~is_recoded))])
        )
        is_scored = code < len(names) - 1
        # R sorts its levels whatever their case, which decides which way round an odds ratio is.
        rank = np.argsort(pc.sort_indices(pc.utf8_lower(names)).to_numpy())
        group = group[is_scored]
        pairs, pair = np.unique(
            self.series[group].astype(int) * len(names) + rank[code[is_scored]], return_inverse=True
        )
        widths = np.bincount(pairs // len(names), minlength=self.series.max(initial=0) + 1)
        return group, pair - (np.cumsum(widths) - widths)[self.series[group]], np.maximum(widths, 2)

    def by_rule(self, terms: MpTerms | None) -> tuple[pd.DataFrame, dict[str, str]]:
        """The rows of `calls_by_rule`, each with its `group`; and the names of the pathologists' terms."""
        is_ruled = ~np.isin(self.rule_class, [RuleClass.TESTED, RuleClass.REMOVED])
        is_ruled |= is_one_of(self.groups, "parameter_stable_id", impc_rules.VERDICT_PARAMETERS)
        rows = self.rows.filter(is_ruled[self.group])
        group = rows["group"].to_numpy()
        observations = pd.concat(
            [rows.to_pandas(), self.groups.select(_RULE_LABELS).take(group).to_pandas()], axis=1
        )
        sex = pc.replace_substring(self.groups["sex"].fill_null("no data"), " ", "_").to_numpy()
        observations = observations.assign(
            sex=sex[group], line=self.line[group], rule_class=self.rule_class[group]
        )
        found = impc_rules.calls_by_rule(observations, terms.of_category if terms else impc_rules.usual_term)
        return found.reset_index(drop=True), impc_rules.VERDICT_TERMS | impc_rules.term_names(observations)


def results_of(lines: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    """Rows of `results` with the names of these lines, and these columns."""
    names = {name: lines[name] for name in RESULTS.names if name in lines.column_names}
    return RESULTS.table(names | columns | {"method": pa.repeat(FISHER.name, len(lines))})


def _is_recoded(parameter: str) -> bool:
    return bool(_RECODED.search(parameter))


def _recoded(category: str) -> str | None:
    return None if _UNSCORED.fullmatch(category) else _ONE_EYE.sub("", category)


def _counts(owner: Integers, cell: Integers, wanted: Integers, width: int) -> Integers:
    """The mice of each wanted line or series, by sex and category."""
    distinct, place = np.unique(wanted, return_inverse=True)
    is_wanted = np.isin(owner, distinct)
    cells_of = np.searchsorted(distinct, owner[is_wanted]) * 2 * width + cell[is_wanted]
    return np.bincount(cells_of, minlength=len(distinct) * 2 * width).reshape(-1, 2, width)[place]
