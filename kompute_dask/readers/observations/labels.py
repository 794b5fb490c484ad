"""Read who each row's mouse is: its sex, genotype, group and stratum, from one column or from several."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.readers.observations import words
from kompute_dask.readers.observations.genotypes import genotype_groups
from kompute_dask.readers.observations.plan import BY, GROUP, ID, ReadPlan, is_impc
from kompute_dask.readers.observations.schema import CONTROL, MUTANT, UNKNOWN
from kompute_dask.readers.observations.vocabulary import LABELS, header_is
from kompute_dask.readers.tables import RowBlock, cells, name_key
from kompute_dask.readers.tables.groups import combine
from kompute_dask.stats.comparisons import FEMALE

_CRE = dict.fromkeys(LABELS["with_cre"], "Cre+") | dict.fromkeys(LABELS["without_cre"], "Cre-")
_NAMES_NO_LOCUS = ("genotype", "geno", "group", "flox", "floxed", "zygosity")
_SUMMARY_IDS = 5_000  # a list of more mice was not typed by hand


def sexes(batch: RowBlock, plan: ReadPlan) -> NDArray[np.int32]:
    """Each row's sex. Without a column for it, all mice are one group, which has the females' code."""
    if "sex" not in plan.roles:
        return np.full(len(batch), UNKNOWN if plan.is_about_lines else FEMALE, np.int32)
    return cells.look_up(batch.labels(plan.roles["sex"]), words.read_sex, UNKNOWN)


def genotypes(batch: RowBlock, plan: ReadPlan) -> pa.DictionaryArray:
    """Each row's genotype. Those of several columns are joined, as in `fl/fl; Cre+`."""
    columns = [use.column for use in plan.of("genotype")]
    strata, parts = {use.column for use in plan.of(BY)}, []
    for at in columns:
        header, is_shared = batch.table.columns[at], at == plan.roles.get("sex")
        locus = "" if len(columns) == 1 or name_key(header) in _NAMES_NO_LOCUS else header
        parts.append(cells.relabel(batch.labels(at), partial(_part, header, locus, is_shared, at in strata)))
    if len(parts) < 2:
        return parts[0] if parts else cells.repeated(None, len(batch))
    return combine(lambda *loci: None if None in loci else "; ".join(loci), *parts)


def _part(header: str, locus: str, has_sex: bool, has_stratum: bool, label: str) -> str | None:
    rest = words.without_sex(label)
    label = rest if has_sex or words.is_genotype(rest) else label
    if has_stratum:
        label = words.split_condition(label)[0]
    if header_is(header, "cre") and label.casefold() in _CRE:
        return _CRE[label.casefold()]
    if locus and words.is_untyped(label):
        return None
    return label if cells.fold(locus) in cells.fold(label) else f"{locus} {label}"


def groups(
    batch: RowBlock, plan: ReadPlan, genotype: pa.DictionaryArray, controls: Sequence[str]
) -> NDArray[np.int32]:
    """Each row's group. It is unknown for a mouse that was never typed, and for a row such as `Mean`."""
    if GROUP in plan.roles:
        group = cells.look_up(batch.labels(plan.roles[GROUP]), words.GROUPS.meaning, UNKNOWN)
        group[(group == MUTANT) & cells.matches(genotype, words.is_untyped)] = UNKNOWN
    elif "genotype" in plan.roles:
        group = genotype_groups(genotype, controls)
    else:
        group = np.full(len(batch), CONTROL, np.int32)
    if ID in plan.roles and not is_impc(batch.table):
        ids = batch.labels(plan.roles[ID])
        if len(ids.dictionary) <= _SUMMARY_IDS:
            group[cells.matches(cells.first_present(ids, genotype), words.is_summary)] = UNKNOWN
    return group


def strata(batch: RowBlock, plan: ReadPlan) -> pa.DictionaryArray:
    """Each row's values of the `by` columns, as one label. A value that says little gets its header."""

    def named(header: str, is_genotype: bool, label: str) -> str | None:
        value = words.split_condition(words.without_sex(label))[1] if is_genotype else label
        is_plain = re.search(r"[^\W\d_]{2}", value) and value.casefold() not in _CRE
        return value if is_plain or not value else f"{header} {value}"

    parts = []
    for at in (use.column for use in plan.of(BY)):
        header = batch.table.columns[at]
        values = cells.relabel(batch.labels(at), partial(named, header, at == plan.roles.get("genotype")))
        # In a long table, a blank is a parameter that has no strata.
        blank = cells.repeated(None if plan.is_long else f"{header} not given", len(batch))
        parts.append(cells.first_present(values, blank))
    if not parts:
        return cells.repeated(None, len(batch))
    return combine(lambda *values: ", ".join(filter(None, values)) or None, *parts)
