"""Group series into phenotypes, and number the batches and factor levels of their mice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kompute_dask.config.imputation import CorrelateSettings
from kompute_dask.errors import InputError
from kompute_dask.methods import CATEGORICAL_METHODS
from kompute_dask.readers.phenotypes import phenotype_names
from kompute_dask.storage.schemas.series import POINT, SeriesCatalog, SeriesEntry

MOST_LEVELS = 1000


@dataclass(frozen=True)
class ControlPhenotype:
    index: int
    name: str
    series: list[SeriesEntry]
    # Series × sex × (the ComBat batch, then the level of each PVCA column).
    levels: np.ndarray

    @property
    def rows(self) -> int:
        return sum(entry.n_controls + entry.n_undated_controls for entry in self.series)


@dataclass(frozen=True)
class BucketPlan:
    batches: int
    factors: int
    buckets: int

    @classmethod
    def of(cls, phenotypes: Sequence[ControlPhenotype], buckets: int) -> "BucketPlan":
        batches = max(int(phenotype.levels[..., 0].max()) for phenotype in phenotypes) + 1
        return cls(batches, phenotypes[0].levels.shape[2] - 1, buckets)


def control_phenotypes(catalog: SeriesCatalog, settings: CorrelateSettings) -> list[ControlPhenotype]:
    """The numeric phenotypes that have controls, in order of name."""
    entries = [
        entry
        for entry in catalog
        if entry.method not in CATEGORICAL_METHODS and entry.n_controls + entry.n_undated_controls
        if entry.summary != POINT
    ]
    names = phenotype_names((entry.parameter_stable_id, entry.life_stage_name) for entry in entries)
    removed = [column for column in settings.combat_columns if column != "none"]
    groupings = [removed, *([column] for column in dict.fromkeys(settings.pvca_columns))]
    levels = np.stack([_levels(entries, columns) for columns in groupings], axis=2)
    members = defaultdict(list)
    for place, entry in enumerate(entries):
        members[names[entry.parameter_stable_id, entry.life_stage_name]].append(place)
    return [
        ControlPhenotype(index, name, [entries[place] for place in places], levels[places])
        for index, (name, places) in enumerate(sorted(members.items()))
    ]


def _levels(entries: Sequence[SeriesEntry], columns: Sequence[str]) -> np.ndarray:
    """Series × sex: a number for each combination of the columns' values."""
    known: dict[tuple[object, ...], int] = {}
    keys = (
        tuple(sex if column == "sex" else getattr(entry, column) for column in columns)
        for entry in entries
        for sex in (0, 1)
    )
    levels = np.array([known.setdefault(key, len(known)) for key in keys], int)
    if len(known) > MOST_LEVELS:
        raise InputError(
            f"The controls have {len(known):,} levels of {' and '.join(columns)}, and the limit is "
            f"{MOST_LEVELS:,}. Choose other --combat-columns or --pvca-columns."
        )
    return levels.astype(np.int16).reshape(-1, 2)


def packed(phenotypes: Sequence[ControlPhenotype], rows: int) -> list[list[ControlPhenotype]]:
    """Neighbouring phenotypes in packs of about this many control rows."""
    packs = defaultdict(list)
    ends = np.cumsum([phenotype.rows for phenotype in phenotypes])
    for phenotype, end in zip(phenotypes, ends, strict=True):
        packs[(end - 1) // rows].append(phenotype)
    return list(packs.values())
