"""Simulate a centre's mice: their lines, sexes, litters, body weights and test days."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import MALE, Floats, Integers
from kompute_dask.stats.simulation.design import ReleaseDesign, Stream

CONTROL = -1
LITTER_CORRELATION = 0.2  # between littermates tested on one day
_FIRST_DAY = 15_341  # Monday 2 January 2012
_LONGEST_STUDY_WEEKS = 600
_CONTROLS_PER_WEEK = 12
_CONTROL_LITTER_SIZE = 3  # mean number of littermates that are tested
_LINE_WEEKS = 20  # over which a line's litters arrive
_SAME_DAY_SHARE = 0.45  # of mutant litters, tested on their week's day for controls
_BOTH_ZYGOSITIES_SHARE = 0.2  # of genes
_HETEROZYGOUS_SHARE = 0.3  # of genes
_THIRD_COLONY_SHARE = 0.5  # of the genes that have a second
_MICE_PER_SEX = {2: 0.01, 3: 0.02, 4: 0.03, 5: 0.04, 6: 0.08, 7: 0.52, 8: 0.25, 10: 0.05}


class SimulatedLines(NamedTuple):
    colony: Integers  # position in the centre's colonies
    heterozygous: Integers


class Colonies(NamedTuple):
    gene: Integers  # number in the whole release
    copy: Integers  # 0 for a gene's first colony; its others are at the next centres

    def inherit(self, design: ReleaseDesign, of_centre: Callable[[int], np.ndarray]) -> np.ndarray:
        """Give each colony its gene's row. `of_centre` gives a row for each of `ReleaseDesign.genes_of`."""
        place, home = np.divmod(self.gene, design.n_centres)
        drawn = {centre: of_centre(centre) for centre in np.unique(home).tolist()}
        start = dict(zip(drawn, np.cumsum([0, *map(len, drawn.values())]), strict=False))
        return np.concatenate(list(drawn.values()))[place + [start[centre] for centre in home.tolist()]]


class SimulatedCohort(NamedTuple):
    colonies: Colonies
    lines: SimulatedLines
    # The rest has one entry per mouse, controls first.
    line: Integers  # or CONTROL
    sex: Integers
    rank: Integers  # among the mice of its line and sex; 0 for controls
    litter: Integers
    day: Integers  # of the first procedure
    size: Floats  # body weight as a standard score within its sex
    weight: Floats


def draw_cohort(design: ReleaseDesign, centre: int) -> SimulatedCohort:
    random = design.random(Stream.COHORT, centre)
    colonies = _draw_colonies(design, centre)
    random.random(2 * len(design.genes_of(centre)))  # skip the numbers that `draw_zygosities` uses
    both, heterozygous = colonies.inherit(design, lambda home: draw_zygosities(design, home)).T
    second = np.flatnonzero(both)
    lines = SimulatedLines(np.r_[np.arange(len(both)), second], np.r_[heterozygous, 1 - heterozygous[second]])
    weeks = min(design.n_controls // _CONTROLS_PER_WEEK, _LONGEST_STUDY_WEEKS)
    control_weekday = random.integers(0, 5, weeks)

    control_litter = _split_into_litters(random, np.zeros(design.n_controls, np.int64), _CONTROL_LITTER_SIZE)
    control_week = control_litter * weeks // (control_litter[-1] + 1)
    control_day = 7 * control_week + control_weekday[control_week]
    line, sex, rank = _draw_mutants(random, len(lines.colony))
    litter = _split_into_litters(random, line, design.litter_size)
    day = _mutant_days(random, line, litter, control_weekday, design.one_day_share)

    litter = np.r_[control_litter, control_litter[-1] + 1 + litter]
    sex = np.r_[random.integers(0, 2, design.n_controls), sex]
    size = np.sqrt(LITTER_CORRELATION) * random.standard_normal(litter[-1] + 1)[litter]
    size += np.sqrt(1 - LITTER_CORRELATION) * random.standard_normal(len(litter))
    return SimulatedCohort(
        colonies=colonies,
        lines=lines,
        line=np.r_[np.full(design.n_controls, CONTROL), line],
        sex=sex,
        rank=np.r_[np.zeros(design.n_controls, np.int64), rank],
        litter=litter,
        day=_FIRST_DAY + np.r_[control_day, day],
        size=size,
        weight=np.round(np.where(sex == MALE, 29 + 2.4 * size, 23 + 2.0 * size), 1),
    )


def _draw_colonies(design: ReleaseDesign, centre: int) -> Colonies:
    genes = [design.genes_of(centre)]
    for copy, share in ((1, design.repeat_share), (2, design.repeat_share * _THIRD_COLONY_SHARE)):
        home = (centre - copy) % design.n_centres
        theirs = design.genes_of(home)
        genes.append(theirs[design.random(Stream.REPEATS, home).random(len(theirs)) < share])
    return Colonies(np.concatenate(genes), np.repeat(np.arange(len(genes)), list(map(len, genes))))


def draw_zygosities(design: ReleaseDesign, centre: int) -> Integers:
    """For each gene: whether both zygosities are tested, and whether its first line is heterozygous."""
    chances = design.random(Stream.COHORT, centre).random((2, len(design.genes_of(centre))))
    return (chances.T < (_BOTH_ZYGOSITIES_SHARE, _HETEROZYGOUS_SHARE)).astype(np.int64)


def _draw_mutants(random: np.random.Generator, lines: int) -> tuple[Integers, Integers, Integers]:
    """Each mutant's line, sex and rank, in order of line."""
    counts = random.choice(list(_MICE_PER_SEX), 2 * lines, p=list(_MICE_PER_SEX.values()))
    cell = np.repeat(np.arange(2 * lines), counts)
    rank = np.arange(len(cell)) - (np.cumsum(counts) - counts)[cell]
    line, sex = np.divmod(cell, 2)
    # Mice of one sex are caged, and so tested, together more often than chance would have it.
    order = np.lexsort((sex + 2 * random.random(len(cell)), line))
    return line[order], sex[order], rank[order]


def _split_into_litters(random: np.random.Generator, line: Integers, mean_size: float) -> Integers:
    """Number the litters from 0. None spans two lines."""
    ends_litter = (np.diff(line) != 0) | (random.random(len(line) - 1) < 1 / mean_size)
    return np.r_[0, np.cumsum(ends_litter)]


def _mutant_days(
    random: np.random.Generator,
    line: Integers,
    litter: Integers,
    control_weekday: Integers,
    one_day_share: float,
) -> Integers:
    lines, litters, weeks = line[-1] + 1, litter[-1] + 1, len(control_weekday)
    spread = min(_LINE_WEEKS, weeks)
    week = random.integers(0, weeks - spread + 1, lines)[line] + random.integers(0, spread, litters)[litter]
    days_apart = random.integers(1, 5, litters) * (random.random(litters) >= _SAME_DAY_SHARE)
    day = 7 * week + (control_weekday[week] + days_apart[litter]) % 5
    first_mouse = np.searchsorted(line, line)
    return np.where((random.random(lines) < one_day_share)[line], day[first_mouse], day)
