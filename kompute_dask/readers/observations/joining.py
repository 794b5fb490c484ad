"""Give a lab's table what another says of the same mice: their sex and genotype, or their body weight."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.errors import InputError
from kompute_dask.readers.observations import design, labels, words
from kompute_dask.readers.observations.doubts import shown
from kompute_dask.readers.observations.first_plan import FirstRows
from kompute_dask.readers.observations.plan import DATE, ID, MEASUREMENT, ReadPlan, Use
from kompute_dask.readers.observations.vocabulary import ROLE_NAMES, header_is, is_body_weight
from kompute_dask.readers.tables import RowBlock, Table, cells
from kompute_dask.readers.tables.base import CellError
from kompute_dask.readers.tables.held import with_columns

_WEIGHT = "Body weight"
_READ = WeakKeyDictionary[Table, tuple[dict[int, pa.Array], np.ndarray]]()
_OF_A_MOUSE = ("age", "cage", "birth", "batch", "cohort", "cre", "treatment", "mentions_date")


class Planned(NamedTuple):
    table: Table
    plan: ReadPlan

    @property
    def has_rows(self) -> bool:
        return next(self.table.batches([0]), None) is not None

    @property
    def block(self) -> RowBlock:
        """All rows and columns. Read one at a time, columns would each skip other rows as blank."""
        if self.table not in _READ:
            whole = self.table.read()
            _READ[self.table] = whole.cells, whole.rows
        return RowBlock(self.table, *_READ[self.table])

    def text(self, column: int) -> pa.Array:
        return self.block.labels(column).dictionary_decode()

    def ids(self) -> pa.Array:
        """The ids, without the letter case and leading zeros that differ between files."""
        return pc.utf8_lower(pc.replace_substring_regex(self.text(self.plan.roles[ID]), r"^0+(\d)", r"\1"))


def with_key_ids(tables: Sequence[Planned]) -> list[Planned]:
    """Where no header names a table's ids, they are its first column if another table has the same."""
    if all(own.plan.has_groups for own in tables) or not all(own.has_rows for own in tables):
        return list(tables)
    rule = "another table has the same ids"
    tried = [
        own._replace(plan=own.plan.adding([Use(0, ID, rule)]))
        if own.plan.is_open(ID) and own.table.columns[0] and 0 not in own.plan.taken
        else own
        for own in tables
    ]

    def agree(one: Planned, other: Planned) -> bool:
        if one.plan.has_groups == other.plan.has_groups or ID not in other.plan.roles:
            return False
        is_named_alike = one.table.columns[0] == other.table.columns[other.plan.roles[ID]]
        is_shared = pc.is_in(one.ids().unique(), other.ids())
        return (is_named_alike or not FirstRows(one.table).is_numeric(0)) and 2 * is_shared.true_count > len(
            is_shared
        )

    return [
        new if new is own or any(agree(new, other) for other in tried) else own
        for own, new in zip(tables, tried, strict=True)
    ]


def with_key(own: Planned, keys: Sequence[Planned], warnings: list[str]) -> Planned:
    """Add to a table of measurements the columns that describe its mice in the `keys`."""
    ids, lent = own.ids(), dict[str, list[tuple[Planned, int]]]()
    keys = [key for key in keys if pc.any(pc.is_in(ids, key.ids().drop_null())).as_py()]
    for key in keys:
        for at in _describing(key, own):
            lent.setdefault(cells.fold(key.table.columns[at]), []).append((key, at))
    added = {}
    for same in lent.values():
        first, at = same[0]
        mice = pa.concat_arrays([key.ids() for key, _ in same])
        values, torn = _looked_up(ids, mice, pa.concat_arrays([key.text(column) for key, column in same]))
        if len(torn) and at in (first.plan.roles.get(role) for role in ("sex", "genotype")):
            raise InputError(
                f"{first.table.name}, column {first.table.columns[at]!r}: the mice "
                f"{shown(torn.to_pylist())} have several values, so {own.table.name} cannot be joined to it. "
                "Give each mouse an id of its own."
            )
        if not len(torn):
            added[first.table.columns[at]] = values
    if not keys:
        return own
    is_lost = pc.invert(pc.is_in(ids, pa.concat_arrays([key.ids() for key in keys])))
    if lost := own.text(own.plan.roles[ID]).filter(is_lost).drop_null().to_pylist():
        warnings.append(
            f"{own.table.name} has mice that {keys[0].table.name} does not list. "
            f"They are set aside: {shown(lost)}."
        )
    return own._replace(table=with_columns(own.table, added, [key.table for key in keys]))


def _describing(key: Planned, own: Planned) -> Iterator[int]:
    """The key's columns that may describe a mouse, where the other table has nothing like them."""
    rows, headers = FirstRows(key.table), set(map(cells.fold, own.table.columns))
    unwanted = {*own.plan.roles, *ROLE_NAMES["long"], "weight"} - {"strain_name"}
    for at, header in enumerate(key.table.columns):
        roles = {use.role for use in key.plan.uses if use.column == at} - {MEASUREMENT}
        is_new = header and cells.fold(header) not in headers and not roles & unwanted
        if is_new and (roles or header_is(header, *_OF_A_MOUSE) or not rows.is_numeric(at)):
            yield at


def _looked_up(wanted: pa.Array, mice: pa.Array, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The value of each wanted mouse, and the mice that have several."""
    is_known = pc.and_(mice.is_valid(), values.is_valid())
    mice, values = mice.filter(is_known), values.filter(is_known)
    named = mice.dictionary_encode()
    counts = design.n_values(cells.codes(named), cells.codes(pc.utf8_lower(values).dictionary_encode()))
    return values.take(pc.index_in(wanted, mice)), named.dictionary.take(np.flatnonzero(counts > 1))


def with_weights(tables: Sequence[Planned]) -> Iterator[Planned]:
    """The tables with the body weight, where it is a parameter's row or is in another table of the mice.

    A row gets its mouse's weight on that date, or else the mouse's mean weight.
    """
    lacking = [
        own.plan.has_groups and own.plan.is_open("weight") and not _weight_columns(own) for own in tables
    ]
    found = [(own, *weights) for own in tables if any(lacking) and (weights := _weights(own))]
    has_sexes = all("sex" in own.plan.roles for own in tables)
    lent = [
        _who(own, has_sexes).append_column("grams", pa.array(grams, mask=~(grams > 0)))
        for own, _, grams in found
    ]
    weighed = pa.concat_tables(lent).filter(pc.field("grams").is_valid()) if lent else pa.table({})
    for own, lacks in zip(tables, lacking, strict=True):
        if lacks and len(weighed):
            who = _who(own, has_sexes)
            grams = pc.coalesce(_mean_weights(who, weighed, "day"), _mean_weights(who, weighed, "mouse"))
            if grams.null_count == len(grams):  # The tables may spell genotypes in other ways.
                grams = _mean_weights(who, weighed, "unspelt")
            if grams.null_count < len(grams):
                lenders = [lender.table for lender, *_ in found]
                own = own._replace(
                    table=with_columns(own.table, {min(h for _, h, _ in found): grams}, lenders)
                )
        yield own


def _weight_columns(own: Planned) -> list[int]:
    named = [at for at, header in enumerate(own.table.columns) if is_body_weight(header)]
    return [own.plan.roles["weight"]] if "weight" in own.plan.roles else named


def _weights(own: Planned) -> tuple[str, np.ndarray] | None:
    """A header for the table's body weights, and each row's; NaN where it holds none."""
    roles, columns = (
        own.plan.roles,
        [at for at in _weight_columns(own) if "weight" in own.plan.roles or at not in own.plan.taken],
    )
    if len(columns) == 1:
        header, at, rows = own.table.columns[columns[0]], columns[0], np.ones(len(own.block), bool)
    elif roles.keys() >= {"parameter_name", "data_point"}:
        names = (
            batch.labels(roles["parameter_name"]) for batch in own.table.batches([roles["parameter_name"]])
        )
        if not any(cells.matches(some, is_body_weight).any() for some in names):
            return None
        header, at = _WEIGHT, roles["data_point"]
        rows = cells.matches(own.block.labels(roles["parameter_name"]), is_body_weight)
    else:
        return None
    grams = np.full(len(rows), np.nan)
    with suppress(CellError):  # which is raised again when that table itself is read
        grams[rows] = own.block.filter(rows).numbers(at, own.block.cells, words_are_missing=True)
    return header, grams


def _who(own: Planned, has_sexes: bool) -> pa.Table:
    """Three names for each row's mouse, from the least to the most exact."""

    def joined(*parts: pa.Array) -> pa.Array:
        return pc.binary_join_element_wise(
            parts[0], *(p.cast(pa.string()).fill_null("") for p in parts[1:]), "\x1f"
        )

    block, genotypes = own.block, labels.genotypes(own.block, own.plan)
    sexes = pa.array(labels.sexes(block, own.plan) * has_sexes)
    unspelt = joined(
        own.ids(), sexes, cells.relabel(genotypes, lambda label: words.read_genotype(label).zygosity)
    )
    mouse = joined(
        unspelt, cells.relabel(genotypes, lambda label: cells.fold(words.read_genotype(label).allele or ""))
    )
    day = (
        joined(mouse, own.text(own.plan.roles[DATE]))
        if DATE in own.plan.roles
        else pa.nulls(len(block), pa.string())
    )
    return pa.table({"unspelt": unspelt, "mouse": mouse, "day": day})


def _mean_weights(who: pa.Table, weighed: pa.Table, name: str) -> pa.Array:
    known = (
        weighed.filter(pc.field(name).is_valid()).group_by([name, "grams"], use_threads=False).aggregate([])
    )
    means = known.sort_by("grams").group_by(name, use_threads=False).aggregate([("grams", "mean")])
    return means["grams_mean"].take(pc.index_in(who[name], means[name].combine_chunks())).combine_chunks()
