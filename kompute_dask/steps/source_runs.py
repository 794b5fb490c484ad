"""Decide by content, not by its address, whether a run that a stage reads is the one in OUT."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from kompute_dask.engine import ActiveRun
from kompute_dask.engine.plan import borrowed
from kompute_dask.errors import InputError
from kompute_dask.storage.pinned import pinned
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.stored_run import StoredRun


class SourceRun(NamedTuple):
    stored: StoredRun  # where to read the tables
    after: list[str]  # for the step that reads them
    is_own: bool


def source_run(run: ActiveRun, given: StoredRun, *tables: str) -> SourceRun:
    """Where a stage finds these tables of a run. Results other than OUT's own are refused."""
    own = run.stored()
    same = [table for table in tables if own.files(table) == given.files(table)]
    after = [step for table in same for step in own.writers(table)]
    if len(same) == len(tables) and (after or given.store == run.out):
        return SourceRun(own, after, True)
    if RESULTS.name in set(tables) - set(same):
        given.parts(RESULTS.name)
        if own.has(RESULTS.name):
            raise InputError(
                f"{run.out.url} holds other results than {given.store.url}, and tables made from one run "
                "must not lie beside those of another. Choose another --out."
            )
        after.append(borrowed("analyse"))
    return SourceRun(pinned(given), after, False)


def steps_behind(run: ActiveRun, fingerprints: Collection[str], tables: Iterable[str]) -> list[str]:
    """The steps in OUT that wrote any of these files, where parts of its tables are given as plain files."""
    own = run.stored()
    used = (name for name in tables if any(file.md5 in fingerprints for file in own.files(name).values()))
    return [step for name in used for step in own.writers(name)]
