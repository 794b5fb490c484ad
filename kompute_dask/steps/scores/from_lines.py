"""Pool line-level results into the gene matrix. Text stays in dictionaries, so a row costs a few numbers."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import Selection
from kompute_dask.errors import InputError
from kompute_dask.methods import CATEGORICAL_METHODS
from kompute_dask.readers.line_scores import LineScores
from kompute_dask.readers.phenotypes import Phenotype, phenotype_names, procedure_group
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import group_rows
from kompute_dask.stats.imputation.copies import find_copies
from kompute_dask.stats.imputation.stouffer import stouffer
from kompute_dask.steps.scores.matrix import GeneRow, ZScores, refuse_oversize
from kompute_dask.storage.stored_run import RowCounts

# What tells two lines of a gene apart.
_MARKS = ("colony", "allele", "zygosity", "centre", "metadata_group", "sex")
_KEPT = ("gene", "accession", "parameter", "life_stage", "parameter_name", "procedure", *_MARKS)


def usable_lines(scores: LineScores, selection: Selection) -> tuple[pa.Table, RowCounts]:
    """The rows that can be pooled, with `z` and the columns of `_KEPT`."""
    labels = dict(scores.labels)
    names = (labels[name] for name in ("parameter_id", "phenotype", "parameter_name"))
    procedures = cells.first_present(labels["procedure_id"], labels["procedure_name"])
    labels["parameter"] = reduce(cells.first_present, names)
    labels["procedure"] = cells.relabel(procedures, procedure_group)
    labels["zygosity"] = cells.relabel(labels["zygosity"], str.lower)
    reasons = {
        "not_selected": ~_selected(labels, selection),
        "imputed_not_measured": _among(labels["measured"], ["false"]),
        "categorical": _among(labels["method"], CATEGORICAL_METHODS),
        "no_z_score": ~np.isfinite(scores.z),
        "no_gene_symbol": ~cells.present(labels["gene"]),
        "no_parameter": ~cells.present(labels["parameter"]),
    }
    kept, set_aside = np.ones(len(scores.z), bool), {}
    for reason, rows in reasons.items():
        set_aside[reason] = int((kept & rows).sum())
        kept &= ~rows
    table = pa.table({name: labels[name] for name in _KEPT} | {"z": scores.z}).filter(kept)
    return table, RowCounts(len(kept), len(table), set_aside)


def _among(column: pa.DictionaryArray, names: Sequence[str]) -> np.ndarray:
    wanted = {name.lower() for name in rejoined(names, column.dictionary.drop_null().to_pylist())}
    return cells.matches(column, lambda label: label.lower() in wanted)


def _selected(labels: dict[str, pa.DictionaryArray], selection: Selection) -> np.ndarray:
    selected = np.ones(len(labels["gene"]), bool)
    for wanted, columns in (
        (selection.centre, ["centre"]),
        (selection.procedure, ["procedure", "procedure_id", "procedure_name"]),
        (selection.parameter, ["parameter", "parameter_name"]),
    ):
        if wanted:
            selected &= np.any([_among(labels[column], wanted) for column in columns], axis=0)
    return selected


def pool_lines(place: str, lines: pa.Table, rows: RowCounts, by_zygosity: bool) -> ZScores:
    """Pool each gene's lines. `lines` and `rows` are the sums of what `usable_lines` gave."""
    if by_zygosity and lines["zygosity"].null_count:
        raise InputError(f"{place} has scores without a zygosity. Add it, or leave out --by-zygosity.")
    parameters, parameter = _distinct(lines, ["parameter", "life_stage", "parameter_name", "procedure"])
    names = phenotype_names(key[:2] for key in parameters)
    # Where a parameter is described in several ways, the first in the alphabet stands.
    described = {
        names[name, stage]: Phenotype(names[name, stage], readable or name, procedure)
        for name, stage, readable, procedure in sorted(parameters, reverse=True)
    }
    phenotypes, column = _sorted([names[key[:2]] for key in parameters])
    keys, gene = _distinct(lines, ["accession", "gene", *(["zygosity"] if by_zygosity else [])])
    genes, row = _sorted([GeneRow(*key[1:]) for key in keys])
    refuse_oversize(place, len(genes), len(phenotypes))
    places, z = row[gene] * len(phenotypes) + column[parameter], lines["z"].to_numpy()
    kept = ~find_copies(places, z, [_mark(lines, name) for name in _MARKS])
    used = int(kept.sum())
    return ZScores(
        genes=genes,
        phenotypes=[described[name] for name in phenotypes],
        z=stouffer(places[kept], z[kept], (len(genes), len(phenotypes))),
        rows=RowCounts(rows.read, used, {**rows.set_aside, "duplicate": rows.used - used}),
        symbols={accession: symbol for accession, symbol, *_ in sorted(keys) if accession},
    )


def _mark(lines: pa.Table, name: str) -> np.ndarray:
    """A number from 1 for each value, however it is spelt, and 0 for none."""
    numbers: dict[str, int] = {}

    def number(label: str) -> int:
        spelling = cells.fold(label)
        if name == "zygosity" and spelling.isalpha():
            spelling = spelling[:3]  # hom, homozygous and homozygote are one
        return numbers.setdefault(spelling, len(numbers) + 1)

    return cells.look_up(lines[name].combine_chunks(), number, 0)


def _distinct(lines: pa.Table, names: list[str]) -> tuple[list[Any], np.ndarray]:
    """The combinations in these columns, with "" for null, and each row's place among them."""
    columns = [lines[name].combine_chunks() for name in names]
    places, examples = group_rows(map(cells.codes, columns))
    values = (column.take(examples).dictionary_decode().fill_null("").to_pylist() for column in columns)
    return list(zip(*values, strict=True)), places


def _sorted(keys: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct keys in order, and each key's place among them."""
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return list(places), np.array([places[key] for key in keys])
