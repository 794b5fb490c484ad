"""The task that reads Z-scores, correlation and mask, and checks that they fit together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kompute_dask.config.imputation import ScoreSettings
from kompute_dask.config.reading import Selection, TableFormat
from kompute_dask.engine import Output
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.hidden_cells import MASK_HEADERS, read_mask
from kompute_dask.readers.line_scores import HEADER_HINTS, holds_lines
from kompute_dask.readers.matrices import is_r_file, matrix_from_table, open_r_table, read_matrix
from kompute_dask.readers.matrices.correlation import Correlation, as_correlation_matrix
from kompute_dask.readers.phenotypes import match_names
from kompute_dask.readers.tables import InputFile, Table, open_table
from kompute_dask.readers.tables.files import EXCEL_SUFFIXES
from kompute_dask.stages.scores.from_lines import pool_lines
from kompute_dask.stages.scores.from_matrices import genes_in_rows, join_matrices
from kompute_dask.stages.scores.matrix import ZScores
from kompute_dask.stages.scores.stored import correlation_files, score_files
from kompute_dask.stats.correlation.pairwise import positive_definite
from kompute_dask.storage.store import Store

Source: TypeAlias = InputFile | pd.DataFrame
_LARGEST_Z = 1e6
_SMALLEST_EIGENVALUE = 1e-8


@dataclass(frozen=True)
class Request:
    folder: str
    place: str  # the scores' name in messages
    scores: Sequence[Source]
    correlation: Source | None
    is_own_correlation: bool  # found in the run, not asked for, and so no error if it does not fit
    mask: Source | None
    settings: ScoreSettings
    form: TableFormat
    selection: Selection


def read_inputs(store: Store, request: Request) -> Output:
    correlation = _read_correlation(request)
    files = correlation_files(request.folder, correlation) if correlation else {}
    data: dict[str, Any] = {"partitions": 0, "has_correlation": bool(correlation), "warnings": []}
    if not request.scores:
        return Output(files, data=data)
    scores = _read_scores(request, correlation.names if correlation else [])
    data["warnings"] += scores.warnings
    places = match_names(scores.phenotype_aliases, correlation.names if correlation else [])
    if correlation:
        data["warnings"] += _check_match(request, scores, correlation, places)
        data["has_correlation"] = bool((places >= 0).any())
    hidden = _read_hidden(request, scores)
    files |= score_files(request.folder, scores, _chosen_genes(request, scores), hidden, places)
    data["partitions"] = len(files[f"{request.folder}/genes.parquet"])
    if unmeasured := int((hidden & np.isnan(scores.z)).sum()):
        data["warnings"].append(f"{unmeasured:,} cells of the mask were never measured and are passed over.")
    counts = {
        "genes": len(scores.genes),
        "phenotypes": len(places),
        "in_correlation": int((places >= 0).sum()),
    }
    return Output(files, counts, scores.rows, data=data)


def _open(source: Source, form: TableFormat, expected: Sequence[str]) -> Table:
    if not isinstance(source, InputFile):
        return open_table(source, form)
    return open_r_table(source, form) if is_r_file(source) else open_export(source, form, expected)


def _side_form(request: Request) -> TableFormat:
    """--separator and the like describe the scores; a correlation or mask from elsewhere shows its own."""
    if request.is_own_correlation:
        return TableFormat()
    scores_own = ["separator", "decimal"] if request.scores else []
    if any(isinstance(file, InputFile) and file.suffix in EXCEL_SUFFIXES for file in request.scores):
        scores_own.append("sheet")
    return request.form.model_copy(update=dict.fromkeys(scores_own))


def _read_correlation(request: Request) -> Correlation | None:
    if request.correlation is None:
        return None
    read = as_correlation_matrix(read_matrix(request.correlation, _side_form(request), square=True))
    if np.linalg.eigvalsh(read.values)[0] + request.settings.ridge > _SMALLEST_EIGENVALUE:
        return read
    return Correlation(read.names, positive_definite(read.values, _SMALLEST_EIGENVALUE))


def _read_scores(request: Request, known_phenotypes: list[str]) -> ZScores:
    settings = request.settings
    first, *others = request.scores
    opened = _open(first, request.form, HEADER_HINTS)
    if opened.find("data_point") is not None:
        raise InputError(f"{opened.name} holds observations, not Z-scores. Give it to `analyse` or `run`.")
    has_lines = holds_lines(opened)

    def alike() -> Iterator[Table]:
        for source in others:
            table = _open(source, request.form, HEADER_HINTS)
            if holds_lines(table) != has_lines:
                raise InputError(
                    f"Of {opened.name} and {table.name}, one is a gene matrix and one has a row per line. "
                    "Give inputs of one kind."
                )
            yield table

    tables = chain([opened], alike())
    if has_lines:
        scores = pool_lines(request.place, tables, request.selection, settings.by_zygosity)
    elif settings.by_zygosity:
        raise InputError(f"{opened.name} is a gene matrix, which has no zygosities. Leave out --by-zygosity.")
    else:
        matrices = [
            genes_in_rows(matrix_from_table(table), settings.genes_in, known_phenotypes) for table in tables
        ]
        scores = join_matrices(matrices, request.selection)
    _check_scores(request.place, scores)
    return scores


def _check_scores(place: str, scores: ZScores) -> None:
    if np.isnan(scores.z).all():
        raise NothingToDo(f"{place} holds no Z-score. Export it again.")
    for row, column in np.argwhere(np.abs(scores.z) > _LARGEST_Z)[:1]:
        raise InputError(
            f"{place}, gene {scores.genes[row].symbol!r}, {scores.phenotypes[column].name!r}: "
            f"{scores.z[row, column]:g} is too large for a Z-score. "
            "Correct it, or list it in --missing-values."
        )


def _check_match(
    request: Request, scores: ZScores, correlation: Correlation, places: np.ndarray
) -> list[str]:
    lacking = [
        phenotype.name for phenotype, place in zip(scores.phenotypes, places, strict=True) if place < 0
    ]
    name = request.correlation.name if isinstance(request.correlation, InputFile) else "the correlation"
    if len(lacking) == len(places) and not request.is_own_correlation:
        raise InputError(
            f"No phenotype of {request.place} ({_some(lacking)}) is in {name} ({_some(correlation.names)}). "
            "Phenotypes are matched by name: give both the same names."
        )
    if not lacking:
        return []
    only = "Only " if 2 * len(lacking) > len(places) else ""
    return [
        f"{only}{len(places) - len(lacking)} of the {len(places)} "
        f"phenotypes are in {name}. It lacks {_some(lacking)}, which kompute cannot impute."
    ]


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _chosen_genes(request: Request, scores: ZScores) -> np.ndarray:
    """--gene picks the genes to report on; the model still learns from all."""
    symbols = np.array([gene.symbol.lower() for gene in scores.genes])
    by_accession = {accession.lower(): symbol.lower() for accession, symbol in scores.symbols.items()}
    wanted = [by_accession.get(gene.lower(), gene.lower()) for gene in request.selection.gene]
    for gene, symbol in zip(request.selection.gene, wanted, strict=True):
        if symbol not in symbols:
            raise InputError(f"{request.place} has no Z-score of the gene {gene!r}. Check --gene.")
    return np.isin(symbols, wanted) if wanted else np.ones(len(symbols), bool)


def _read_hidden(request: Request, scores: ZScores) -> np.ndarray:
    if request.mask is None:
        return np.zeros(scores.z.shape, bool)
    table = _open(request.mask, _side_form(request), MASK_HEADERS)
    hidden = read_mask(table, [gene.symbol for gene in scores.genes], scores.phenotype_aliases)
    measured = ~np.isnan(scores.z)
    if not (hidden & measured).any() or not (measured & ~hidden).any():
        raise InputError(f"{table.name} hides none or all of the measured cells. List some of them.")
    return hidden
