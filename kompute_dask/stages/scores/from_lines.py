"""Pool line-level results into the gene matrix, keeping only a few numbers of each row."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from kompute_dask.config.reading import Selection
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.methods import CATEGORICAL_METHODS
from kompute_dask.readers.line_scores import read_line_scores
from kompute_dask.readers.phenotypes import Phenotype, phenotype_names, procedure_group
from kompute_dask.readers.tables import Table
from kompute_dask.stages.scores.matrix import GeneRow, ZScores, refuse_oversize
from kompute_dask.stats.imputation.stouffer import stouffer
from kompute_dask.storage.stored_run import RowCounts

_ANALYSIS = ["gene", "parameter", "life_stage", "centre", "colony", "zygosity", "metadata_group", "z"]


def pool_lines(place: str, tables: Iterable[Table], selection: Selection, by_zygosity: bool) -> ZScores:
    pool = _Pool(place, selection, by_zygosity)
    for table in tables:
        for frame in read_line_scores(table):
            pool.add(frame)
    return pool.scores()


class _Pool:
    def __init__(self, place: str, selection: Selection, by_zygosity: bool) -> None:
        self.place, self.selection, self.by_zygosity = place, selection, by_zygosity
        self.read = 0
        self.set_aside = Counter[str]()
        self.genes: dict[Any, int] = {}
        self.parameters: dict[Any, int] = {}
        self.descriptions: set[tuple[str, ...]] = set()
        self.symbols: dict[str, str] = {}
        self.parts: list[tuple[np.ndarray, ...]] = []

    def add(self, frame: pd.DataFrame) -> None:
        self.read += len(frame)
        frame = self._usable(_with_names(frame))
        if frame.empty:
            return
        if self.by_zygosity and (frame.zygosity == "").any():
            raise InputError(
                f"{self.place} has scores without a zygosity. Add it, or leave out --by-zygosity."
            )
        gene_keys = frame[["gene", "zygosity"] if self.by_zygosity else ["gene"]]
        genes, parameters = (
            _codes(gene_keys, self.genes),
            _codes(frame[["parameter", "life_stage"]], self.parameters),
        )
        # Only a row that names its colony can be seen to repeat an analysis; 0 marks the others.
        analyses = np.where(frame.colony == "", 0, pd.util.hash_pandas_object(frame[_ANALYSIS], index=False))
        self.parts.append((genes, parameters, frame.z.to_numpy(copy=True), analyses))
        self.descriptions.update(_distinct(frame[["parameter", "life_stage", "parameter_name", "procedure"]]))
        self.symbols.update(_distinct(frame[["accession", "gene"]]))
        refuse_oversize(self.place, len(self.genes), len(self.parameters))

    def _usable(self, frame: pd.DataFrame) -> pd.DataFrame:
        reasons = {
            "not_selected": ~_selected(frame, self.selection),
            "imputed_not_measured": frame.measured.str.lower() == "false",
            "categorical": frame.method.isin(CATEGORICAL_METHODS),
            "no_z_score": ~np.isfinite(frame.z),
            "no_gene_symbol": frame.gene == "",
            "no_parameter": frame.parameter == "",
        }
        kept = np.ones(len(frame), bool)
        for reason, rows in reasons.items():
            self.set_aside[reason] += int((kept & rows).sum())
            kept = kept & ~rows.to_numpy()
        return frame[kept]

    def scores(self) -> ZScores:
        if not self.parts:
            reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in self.set_aside.items() if rows)
            raise NothingToDo(
                f"{self.place} has no Z-score of a named gene ({reasons or 'no rows'}). "
                "Imputation needs numeric results with gene symbols."
            )
        genes, parameters, z, analyses = map(np.concatenate, zip(*self.parts, strict=True))
        self.parts.clear()
        kept = (analyses == 0) | ~pd.Index(analyses).duplicated()
        self.set_aside["duplicate"] += int((~kept).sum())
        names = phenotype_names(self.parameters)
        # Where a parameter is described in several ways, the first in the alphabet stands.
        described = {
            names[parameter, stage]: Phenotype(
                names[parameter, stage], parameter_name or parameter, procedure
            )
            for parameter, stage, parameter_name, procedure in sorted(self.descriptions, reverse=True)
        }
        gene_keys, rows = _sorted(list(self.genes))
        phenotypes, columns = _sorted([names[key] for key in self.parameters])
        shape = len(gene_keys), len(phenotypes)
        return ZScores(
            genes=[GeneRow(*key) for key in gene_keys],
            phenotypes=[described[name] for name in phenotypes],
            z=stouffer(rows[genes[kept]], columns[parameters[kept]], z[kept], shape),
            rows=RowCounts(self.read, kept.sum(), self.set_aside),
            symbols=self.symbols,
        )


def _with_names(frame: pd.DataFrame) -> pd.DataFrame:
    def first(*columns: str) -> pd.Series:
        chosen = frame[columns[0]]
        for column in columns[1:]:
            chosen = chosen.where(chosen != "", frame[column])
        return chosen

    procedures = first("procedure_id", "procedure_name")
    return frame.assign(
        parameter=first("parameter_id", "phenotype", "parameter_name"),
        procedure=procedures.map({name: procedure_group(name) for name in procedures.unique()}),
        zygosity=frame.zygosity.str.lower(),
    )


def _selected(frame: pd.DataFrame, selection: Selection) -> pd.Series:
    selected = pd.Series(True, frame.index)
    for wanted, columns in (
        (selection.centre, ["centre"]),
        (selection.procedure, ["procedure", "procedure_id", "procedure_name"]),
        (selection.parameter, ["parameter", "parameter_name"]),
    ):
        if wanted:
            names = [name.lower() for name in wanted]
            selected &= np.any([frame[column].str.lower().isin(names) for column in columns], axis=0)
    return selected


def _distinct(frame: pd.DataFrame) -> list[Any]:
    return list(frame.drop_duplicates().itertuples(index=False, name=None))


def _codes(keys: pd.DataFrame, known: dict[Hashable, int]) -> np.ndarray:
    """A number for each row's key, giving new keys the next ones."""
    numbers = np.array([known.setdefault(key, len(known)) for key in _distinct(keys)], np.int32)
    return numbers[keys.groupby(list(keys.columns), sort=False).ngroup().to_numpy()]


def _sorted(keys: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct keys in order, and each key's place among them."""
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return list(places), np.array([places[key] for key in keys], np.int32)
