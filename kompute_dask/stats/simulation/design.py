"""Define a simulated release's procedures and parameters, and its streams of random numbers."""

import math
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers

COMMON_FACTORS = 3  # traits of a mouse, litter or gene that reach across procedures
_MOST_PARAMETERS_IN_PROCEDURE = 12


class ProcedureKind(Enum):
    NUMERIC = auto()
    CATEGORICAL = auto()
    HEARING = auto()
    TIME_SERIES = auto()


class Stream(IntEnum):
    PARAMETERS = auto()
    COHORT = auto()
    ATTENDANCE = auto()
    VALUES = auto()
    EFFECTS = auto()
    MOUSE_TRAITS = auto()
    LITTER_TRAITS = auto()
    GENE_TRAITS = auto()
    REPEATS = auto()
    SHAPES = auto()
    FATES = auto()
    PUPS = auto()
    DISEASES = auto()
    FAULTS = auto()


class Procedure(NamedTuple):
    kind: ProcedureKind
    number: int  # among the procedures of its kind, from 0
    size: int  # parameters

    @property
    def key(self) -> tuple[int, int]:
        return self.kind.value, self.number


@dataclass(frozen=True)
class ReleaseDesign:
    n_centres: int
    n_genes: int
    n_controls: int
    n_parameters: int
    n_categorical: int
    n_hearing: int
    n_time_series: int
    missing_share: float
    effect_share: float
    effect_size: float
    one_sex_share: float
    litter_size: float
    one_day_share: float
    faulty_day_share: float
    repeat_share: float
    viability: bool
    seed: int

    def random(self, stream: Stream, *place: int) -> np.random.Generator:
        """Random numbers that depend on the seed and the place alone, whichever task asks."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(stream, *place)))

    def traits(self, stream: Stream, centre: int, count: int) -> Floats:
        """The common factors of so many mice, litters or genes, which every procedure sees alike."""
        return self.random(stream, centre).standard_normal((count, COMMON_FACTORS))

    def genes_of(self, centre: int) -> Integers:
        """The genes whose first line is at this centre, by their numbers in the whole release."""
        return np.arange(centre, self.n_genes, self.n_centres)

    def parameters(self, procedure: Procedure) -> "Parameters":
        random, size = self.random(Stream.PARAMETERS, *procedure.key), procedure.size
        mean = 10 ** random.uniform(0, 2.5, size)
        return Parameters(
            common_loadings=_loadings(random, COMMON_FACTORS, variance=random.uniform(0.05, 0.2, size)),
            own_loadings=_loadings(random, 2, variance=random.uniform(0.5, 0.78, size)),
            weight_correlation=random.uniform(0.2, 0.6, size) * (random.random(size) < 0.5),
            sex_difference=random.normal(0, 0.7, size),
            mean=mean,
            sd=mean * random.uniform(0.04, 0.12, size),
            skew=np.where(random.random(size) < 1 / 3, 0.3, 0.0),
            abnormal_rate=10 ** random.uniform(-3, -0.7, size),
        )

    def procedures(self) -> list[Procedure]:
        return [
            *_share_out(ProcedureKind.NUMERIC, self.n_parameters, fewest=min(3, self.n_parameters)),
            *_share_out(ProcedureKind.CATEGORICAL, self.n_categorical),
            *_share_out(ProcedureKind.HEARING, self.n_hearing),
            *(Procedure(ProcedureKind.TIME_SERIES, number, 1) for number in range(self.n_time_series)),
        ]


def _share_out(kind: ProcedureKind, parameters: int, fewest: int = 0) -> list[Procedure]:
    count = max(fewest, math.ceil(parameters / _MOST_PARAMETERS_IN_PROCEDURE))
    return [Procedure(kind, number, len(range(number, parameters, count))) for number in range(count)]


class Parameters(NamedTuple):
    """A procedure's parameters, the same in every centre."""

    common_loadings: Floats  # factor x parameter
    own_loadings: Floats  # on two factors that only this procedure has
    weight_correlation: Floats
    sex_difference: Floats  # in standard deviations
    mean: Floats
    sd: Floats
    skew: Floats
    abnormal_rate: Floats  # of a categorical parameter

    def correlated(self, traits: Floats, random: np.random.Generator) -> Floats:
        """Standard normal draws, one row per row of `traits`, with the phenotypes' correlation."""
        shared = (self.common_loadings**2).sum(axis=0) + (self.own_loadings**2).sum(axis=0)
        own_traits = random.standard_normal((len(traits), len(self.own_loadings)))
        noise = random.standard_normal((len(traits), len(shared)))
        # einsum, unlike BLAS, adds in the same order on every machine and thread count.
        return (
            np.einsum("if,fp->ip", traits, self.common_loadings)
            + np.einsum("if,fp->ip", own_traits, self.own_loadings)
            + noise * np.sqrt(1 - shared)
        )


def _loadings(random: np.random.Generator, factors: int, variance: Floats) -> Floats:
    directions = random.standard_normal((factors, len(variance)))
    return directions * np.sqrt(variance / (directions**2).sum(axis=0))
