"""Simulate each colony's viability and fertility, and its counts of pups."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Integers
from kompute_dask.stats.simulation.cohort import Colonies, draw_zygosities
from kompute_dask.stats.simulation.design import ReleaseDesign, Stream

FERTILE, UNTESTED = -1, -2
_FEWEST_PUPS, _MEAN_FURTHER_PUPS = 28, 30
# Shares of genes. With the zygosities tested, 22% come out lethal and 9% subviable, as at the IMPC.
_LETHAL_SHARE_OF_HETEROZYGOUS, _SUBVIABLE_SHARE_OF_BOTH = 0.9, 0.35
_FERTILITY_TESTED_SHARE, _INFERTILE_SHARE = 0.6, 0.08


class Fate(IntEnum):
    VIABLE = 0
    SUBVIABLE = 1
    LETHAL = 2


_SURVIVAL = np.array([1, 0.25, 0])  # of homozygotes, by fate


class SimulatedBreeding(NamedTuple):
    """One entry per colony."""

    fate: Integers
    infertile_sex: Integers  # or FERTILE, or UNTESTED
    pups: Integers  # colony x wild types, heterozygotes and homozygotes


def draw_breeding(design: ReleaseDesign, centre: int, colonies: Colonies) -> SimulatedBreeding:
    fate, infertile_sex = colonies.inherit(design, lambda home: _draw_fates(design, home)).T
    random = design.random(Stream.PUPS, centre)
    born = np.column_stack([np.ones(len(fate)), np.full(len(fate), 2), _SURVIVAL[fate]])
    counted = _FEWEST_PUPS - 1 + random.geometric(1 / _MEAN_FURTHER_PUPS, len(fate))
    pups = random.multinomial(counted, born / born.sum(axis=1, keepdims=True))
    return SimulatedBreeding(fate, infertile_sex, pups)


def _draw_fates(design: ReleaseDesign, centre: int) -> Integers:
    """Draw each gene's viability and infertile sex. Lines without homozygotes are lethal or subviable."""
    both, heterozygous = draw_zygosities(design, centre).T.astype(bool)
    severity, testing, fertility, sex = design.random(Stream.FATES, centre).random((4, len(both)))
    lacks_homozygotes = heterozygous & ~both
    is_subviable = lacks_homozygotes | (both & (severity < _SUBVIABLE_SHARE_OF_BOTH))
    is_lethal = lacks_homozygotes & (severity < _LETHAL_SHARE_OF_HETEROZYGOUS)
    is_tested = ~lacks_homozygotes & (testing < _FERTILITY_TESTED_SHARE)
    infertile_sex = np.select([~is_tested, fertility < _INFERTILE_SHARE], [UNTESTED, sex < 0.5], FERTILE)
    return np.column_stack([is_subviable.astype(np.int64) + is_lethal, infertile_sex])
