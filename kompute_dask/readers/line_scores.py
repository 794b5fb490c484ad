"""Read Z-scores with a row per line and parameter: our results, the IMPC's, or a user's table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.errors import InputError
from kompute_dask.readers.matrices.matrix import GENE_HEADERS, PHENOTYPE_HEADERS
from kompute_dask.readers.published import published_columns, typed_column
from kompute_dask.readers.tables import RowBlock, Table, cells

_Z_HEADERS = ("z", "z_score")
_TEXT_COLUMNS = {
    "gene": GENE_HEADERS,
    "accession": ("gene_accession_id", "marker_accession_id"),
    "zygosity": ("zygosity",),
    "parameter_id": ("parameter_stable_id",),
    "parameter_name": ("parameter_name", *PHENOTYPE_HEADERS[1:]),
    "phenotype": ("phenotype",),
    "procedure_id": ("procedure_stable_id",),
    "procedure_name": ("procedure_name",),
    "life_stage": ("life_stage_name",),
    "centre": ("phenotyping_center", "phenotyping_centre", "centre", "center"),
    "colony": ("colony_id", "colony", "line_id", "line"),
    "allele": ("allele_symbol", "allele", "allele_accession_id"),
    "sex": ("sex",),
    "metadata_group": ("metadata_group",),
    "method": ("method",),
    "measured": ("measured",),
}
_EFFECTS = {
    "genotype": ("genotype_effect_parameter_estimate", "genotype_effect_stderr_estimate"),
    "female": ("female_ko_parameter_estimate", "female_ko_effect_stderr_estimate"),
    "male": ("male_ko_parameter_estimate", "male_ko_effect_stderr_estimate"),
}
_PUBLISHED = (*sum(_EFFECTS.values(), ()), "interaction_significant", "interaction_effect_p_value")
HEADER_HINTS = (*GENE_HEADERS[:3], *PHENOTYPE_HEADERS[:2], "parameter_name", "zygosity", *_Z_HEADERS)


class LineScores(NamedTuple):
    labels: dict[str, pa.DictionaryArray]  # by the keys of `_TEXT_COLUMNS`; null where missing
    z: np.ndarray


def holds_lines(table: Table) -> bool:
    """Whether it has two of the columns for genes, phenotypes and scores; a matrix has one at most."""
    signs = (GENE_HEADERS, PHENOTYPE_HEADERS, ("z_score", *_EFFECTS["genotype"]))
    return sum(table.find(*headers) is not None for headers in signs) > 1


def read_line_scores(table: Table) -> Iterator[LineScores]:
    found = {name: table.find(*headers) for name, headers in _TEXT_COLUMNS.items()}
    columns = {name: column for name, column in found.items() if column is not None}
    z_column = table.find(*_Z_HEADERS)
    if "gene" not in columns:
        raise InputError(f"{table.name} has no column of genes. Name it gene_symbol or marker_symbol.")
    if not columns.keys() & {"parameter_id", "parameter_name"}:
        raise InputError(f"{table.name} has no phenotypes. Add parameter_stable_id or parameter_name.")
    published = published_columns(table, _PUBLISHED) if z_column is None else {}
    if z_column is None and not published.keys() >= set(_EFFECTS["genotype"]):
        raise InputError(
            f"{table.name} has no Z-scores. It needs a column z or z_score, or the IMPC's "
            f"{' and '.join(_EFFECTS['genotype'])}."
        )
    numbers = published.values() if z_column is None else [z_column]
    for block in table.batches([*columns.values(), *numbers]):
        labels = {name: _text(block, name, column) for name, column in found.items()}
        z = _published_z(block, published) if z_column is None else block.numbers(z_column)
        yield LineScores(labels, z)


def _text(block: RowBlock, name: str, column: int | None) -> pa.DictionaryArray:
    if column is None:
        return cells.repeated(None, len(block))
    # The life stage "NA" is no missing value.
    return block.labels(column, missing=("",)) if name == "life_stage" else block.labels(column)


def _published_z(block: RowBlock, columns: dict[str, int]) -> np.ndarray:
    """Estimate ÷ standard error of the effect averaged over the sexes.

    Where the model kept the sex interaction, the IMPC's genotype effect is the females' alone.
    """

    def values(name: str) -> np.ndarray:
        if name not in columns:
            return np.full(len(block), np.nan)
        return np.asarray(typed_column(block, name, columns[name]).cast("float64"))

    (genotype, se), (female, female_se), (male, male_se) = (map(values, pair) for pair in _EFFECTS.values())
    stated = values("interaction_significant")
    kept = np.where(np.isnan(stated), ~np.isnan(values("interaction_effect_p_value")), stated == 1)
    kept |= np.isclose(genotype, female, rtol=1e-6, atol=0) & ~np.isnan(male)
    errors = np.where(kept, np.hypot(female_se, male_se), se)
    return np.where(kept, female + male, genotype) / np.where(errors > 0, errors, np.nan)
