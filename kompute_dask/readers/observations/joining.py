"""Give a lab's table what another says of the same mice: their sex and genotype, or their body weight."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.errors import InputError
from kompute_dask.readers.observations import design
from kompute_dask.readers.observations.doubts import shown
from kompute_dask.readers.observations.first_plan import FirstRows
from kompute_dask.readers.observations.plan import DATE, ID, MEASUREMENT, ReadPlan, Use
from kompute_dask.readers.observations.vocabulary import ROLE_NAMES, header_is, is_body_weight
from kompute_dask.readers.tables import Table, cells
from kompute_dask.readers.tables.held import with_columns

_WEIGHT = "Body weight"
_OF_A_MOUSE = ("age", "cage", "birth", "batch", "cohort", "body_weight", "cre", "treatment", "mentions_date")


class Planned(NamedTuple):
    table: Table
    plan: ReadPlan

    def text(self, column: int) -> pa.Array:
        return self.table.read([column]).labels(column).dictionary_decode()

    def ids(self) -> pa.Array:
        """The ids, without the letter case and leading zeros that differ between files."""
        return pc.utf8_lower(pc.replace_substring_regex(self.text(self.plan.roles[ID]), r"^0+(\d)", r"\1"))


def with_key_ids(tables: Sequence[Planned]) -> list[Planned]:
    """Where no header names a table's ids, they are its first column if another table has the same."""
    if all(own.plan.has_groups for own in tables):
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
        return (is_named_alike or not FirstRows(one.table).is_numeric(0)) and pc.mean(is_shared).as_py() > 0.5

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
    unwanted = {*own.plan.roles, *ROLE_NAMES["long"], *["weight"] * _has_weight(own)} - {"strain_name"}
    for at, header in enumerate(key.table.columns):
        roles = {use.role for use in key.plan.uses if use.column == at} - {MEASUREMENT}
        roles |= {"weight"} if is_body_weight(header) else set()
        is_new = header and cells.fold(header) not in headers and not roles & unwanted
        if is_new and (roles or header_is(header, *_OF_A_MOUSE) or not rows.is_numeric(at)):
            yield at


def with_weights(tables: Sequence[Planned]) -> Iterator[Planned]:
    """The tables with the body weight, where it is a parameter's row or is in another table of the mice."""
    lacking = [own.plan.has_groups and own.plan.is_open("weight") and not _has_weight(own) for own in tables]
    found = [(own, *weights) for own in tables if any(lacking) and (weights := _weights(own))]
    lenders = [own for own, *_ in found]
    grams = pa.chunked_array(
        [weights.filter(rows) for _, rows, weights in found], pa.string()
    ).combine_chunks()

    @cache
    def weighed(*roles: str) -> pa.Array:
        return pa.concat_arrays([_who(own, roles).filter(rows) for own, rows, _ in found])

    for own, lacks in zip(tables, lacking, strict=True):
        # A mouse that was weighed on several days has the weight of the day.
        for roles in (("sex", "genotype"), ("sex", "genotype", DATE)) if lacks and found else ():
            shared = [role for role in roles if all(role in each.plan.roles for each in (own, *lenders))]
            values, torn = _looked_up(_who(own, shared), weighed(*shared), grams)
            if not len(torn) and values.null_count < len(values):
                own = own._replace(
                    table=with_columns(own.table, {_WEIGHT: values}, [each.table for each in lenders])
                )
                break
        yield own


def _has_weight(own: Planned) -> bool:
    return "weight" in own.plan.roles or any(map(is_body_weight, own.table.columns))


def _weights(own: Planned) -> tuple[np.ndarray, pa.Array] | None:
    """The rows that hold a body weight, and the column that it is in."""
    roles = own.plan.roles
    columns = [at for at, header in enumerate(own.table.columns) if is_body_weight(header)]
    if "weight" in roles or len(columns) == 1:
        weights = own.text(roles["weight"] if "weight" in roles else columns[0])
        return cells.present(weights), weights
    if not roles.keys() >= {"parameter_name", "data_point"}:
        return None
    rows = cells.matches(cells.encode(own.text(roles["parameter_name"])), is_body_weight)
    return (rows, own.text(roles["data_point"])) if rows.any() else None


def _who(own: Planned, roles: Sequence[str]) -> pa.Array:
    others = (pc.utf8_lower(own.text(own.plan.roles[role])).fill_null("") for role in roles)
    return pc.binary_join_element_wise(own.ids(), *others, "\x1f")


def _looked_up(wanted: pa.Array, mice: pa.Array, values: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The value of each wanted mouse, and the mice that have several."""
    is_known = pc.and_(mice.is_valid(), values.is_valid())
    mice, values = mice.filter(is_known), values.filter(is_known)
    named = mice.dictionary_encode()
    counts = design.n_values(cells.codes(named), cells.codes(pc.utf8_lower(values).dictionary_encode()))
    return values.take(pc.index_in(wanted, mice)), named.dictionary.take(np.flatnonzero(counts > 1))
