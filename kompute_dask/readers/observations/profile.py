"""Profile, in one pass, the columns whose role their headers leave open.

Columns of one name are judged together, whichever file they are in, so splitting a table changes nothing.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.reading import ReadSettings
from kompute_dask.readers.observations import dates, design, labels
from kompute_dask.readers.observations.evidence import Evidence, rough_numbers
from kompute_dask.readers.observations.plan import (
    BY,
    COVARIATE,
    CURVE,
    DATE,
    GROUP,
    ID,
    MEASUREMENT,
    ReadPlan,
    column_key,
    is_impc,
)
from kompute_dask.readers.observations.schema import CONTROL, Kind
from kompute_dask.readers.observations.vocabulary import header_is
from kompute_dask.readers.tables import RowBlock, Table, cells
from kompute_dask.readers.tables.groups import Codes
from kompute_dask.readers.tables.lazy import LazyTable
from kompute_dask.storage.schemas.series import SERIES_KEY

MOST_CELLS = 20_000_000  # beyond which only the evidence is kept

_LINE = ("genotype", "colony_id", "zygosity", "gene_symbol", "allele_symbol")
_SERIES = (*SERIES_KEY, "procedure_name", "parameter_name")
_ROLES = {*_LINE[1:], *_SERIES, ID, "litter"}


@dataclass
class SampledRows:
    """The cells read for profiling. Each block holds a batch's columns, and its roles under `:role`."""

    evidence: defaultdict[str, Evidence] = field(default_factory=lambda: defaultdict(Evidence))
    blocks: list[dict[str, pa.Array]] = field(default_factory=list)
    n_cells: int = 0
    n_rows: int = 0

    @classmethod
    def of(cls, table: Table, plan: ReadPlan, settings: ReadSettings, number: int) -> "SampledRows":
        """Read through the table that has this number among the inputs. An IMPC release is left unread."""
        sample, columns = cls(), _open_columns(table, plan)
        if plan.is_about_lines or (plan.is_long and is_impc(table) and not columns and ID in plan.roles):
            return sample
        read = {*columns, *(use.column for use in plan.of(*_ROLES, "sex", GROUP, DATE, "genotype", BY))}
        if isinstance(table, LazyTable):
            for part in table.map(partial(cls.of, plan=plan, settings=settings, number=number), read):
                sample.merge(part)
            return sample
        headers = "" if plan.is_long else str(sorted(map(cells.fold, table.columns)))
        for batch in table.batches(read):
            block = _roles(batch, plan, settings)
            block |= {
                ":table": cells.repeated(headers, len(batch)),
                ":input": cells.repeated(str(number), len(batch)),
            }
            for column in columns:
                key = column_key(table, column)
                block[key] = sample.evidence[key].add(batch, column)
            sample.merge(cls(blocks=[block], n_cells=len(batch) * len(block), n_rows=len(batch)))
        return sample

    def merge(self, other: "SampledRows") -> None:
        for key, evidence in other.evidence.items():
            self.evidence[key].merge(evidence)
        self.n_cells += other.n_cells
        self.n_rows += other.n_rows
        self.blocks = [*self.blocks, *other.blocks] if self.n_cells <= MOST_CELLS else []


def _open_columns(table: Table, plan: ReadPlan) -> list[int]:
    """The columns whose cells must be profiled."""
    stated = [use.column for use in plan.of(MEASUREMENT, CURVE, COVARIATE, "batch", "time", "cage", "cohort")]
    free = [at for at, name in enumerate(table.columns) if name and at not in plan.taken]
    if plan.is_long and is_impc(table):
        conditions = (at for at in free if header_is(table.columns[at], "condition"))
        free = [at for at in conditions if not header_is(table.columns[at], "impc_field", "age")]
        return list(dict.fromkeys([*free, *stated]))
    return list(dict.fromkeys([*free, *stated, *(use.column for use in plan.of("weight", "data_point"))]))


def _roles(batch: RowBlock, plan: ReadPlan, settings: ReadSettings) -> dict[str, pa.Array]:
    """Read the columns that have a role, leniently: a bad cell is refused later, by the reader."""
    found: dict[str, pa.Array] = {role: batch.labels(at) for role, at in plan.roles.items() if role in _ROLES}
    if (at := plan.roles.get(DATE)) is not None:
        with batch.reading(at):
            found[DATE] = dates.date_texts(batch.cells[at], None)
    found["genotype"] = genotype = labels.genotypes(batch, plan)
    found[GROUP] = pa.array(labels.groups(batch, plan, genotype, settings.control_genotype), pa.int8())
    found |= {"sex": pa.array(labels.sexes(batch, plan), pa.int8()), "stratum": labels.strata(batch, plan)}
    return {f":{role}": column for role, column in found.items()}


class TableProfile:
    """The sample as arrays of codes, from 0 and −1 where unknown. They are empty if it was too large."""

    def __init__(self, sample: SampledRows) -> None:
        self.evidence = sample.evidence
        self._blocks = sample.blocks
        self.n_rows = sample.n_rows if sample.blocks else 0
        self.mice = self._mice()

    def codes(self, key: str) -> Codes:
        """A column as codes. Those of numbers rise with the numbers."""
        if key in self.evidence and self.evidence[key].kind == Kind.NUMERIC and not self._has_text(key):
            values = self.numbers(key)
            return np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
        found = self.labels(key)
        if key != ":external_sample_id":
            found = cells.renamed(found, pc.utf8_lower(found.dictionary))
        return found.indices.fill_null(-1).to_numpy()

    def labels(self, key: str) -> pa.DictionaryArray:
        chunks = [
            cells.encode(block[key]) if key in block else cells.repeated(None, len(block[":sex"]))
            for block in self._blocks
        ]
        return pa.chunked_array(chunks, cells.LABEL).combine_chunks()

    def numbers(self, key: str) -> np.ndarray:
        def of(block: dict[str, pa.Array]) -> np.ndarray:
            if key not in block:
                return np.full(len(block[":sex"]), np.nan)
            if isinstance(column := block[key], pa.DictionaryArray):
                return np.append(rough_numbers(column.dictionary), np.nan)[cells.codes(column)]
            return column.to_numpy(zero_copy_only=False)

        return np.concatenate([np.empty(0), *map(of, self._blocks)])

    def _has_text(self, key: str) -> bool:
        seen = self.evidence[key]
        return bool(seen.n_odd_numbers or seen.n_dates or seen.n_words > seen.n_numbers)

    def _joined(self, *roles: str) -> Codes:
        present = [role for role in roles if any(f":{role}" in block for block in self._blocks)]
        return design.joined(np.zeros(self.n_rows, int), *(self.codes(f":{role}") for role in present))

    def _mice(self) -> Codes:
        """A code for each row's mouse. A row without an id is a mouse of its own."""
        named = self.codes(":external_sample_id")
        own = np.where(named < 0, np.arange(self.n_rows), -1)
        return design.joined(named, own, self._joined("phenotyping_center"))

    @cached_property
    def has_dates(self) -> bool:
        """False only if a column of dates turned out to be empty."""
        surveyed = any(seen.holds_dates or seen.may_be_day_numbers for seen in self.evidence.values())
        return not self.n_rows or surveyed or bool((self.codes(":date_of_experiment") >= 0).any())

    @cached_property
    def lines(self) -> Codes:
        group = self.numbers(":biological_sample_group")
        return np.select([group == CONTROL, group < 0], [design.CONTROLS, -1], 1 + self._joined(*_LINE))

    @cached_property
    def sexes(self) -> Codes:
        return np.maximum(self.numbers(":sex"), -1).astype(int)

    @cached_property
    def series(self) -> Codes:
        """Wide tables with other headers count as other series."""
        return self._joined(*_SERIES, "stratum", "table")

    @cached_property
    def shared_series(self) -> Codes:
        return self._joined(*_SERIES, "stratum")

    def controls_beside_mutants(self, values: Codes) -> Codes:
        """How many controls have each of the values that mutants have."""
        n_controls = design.n_values(values + 1, np.where(self.lines == design.CONTROLS, self.mice, -1))
        return n_controls[np.unique(values[self.lines > design.CONTROLS]) + 1]

    def rows_with(self, key: str) -> int:
        return sum(len(block[key]) for block in self._blocks if key in block)

    def examples(self, key: str) -> list[str]:
        """A column's values, in the order of the rows."""
        return self.labels(key).unique().dictionary_decode().drop_null().to_pylist()
