"""Write a run's report as a site: shuffle the rows onto shelves, write their files, then the first page."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from kompute_dask.engine import ActiveRun, Output, Step, StepRecord, Unit, part_name
from kompute_dask.engine.shuffle import Bucket, bucket_of, buckets_of, split
from kompute_dask.errors import InputError
from kompute_dask.report.html import viewer
from kompute_dask.report.html.building import open_source, shares_of
from kompute_dask.report.html.packing import packed_table
from kompute_dask.report.html.page_tables import PAGE_TABLES
from kompute_dask.report.html.shelves import SHELVES, data_file, shelf_files
from kompute_dask.report.html.source import ReportSource
from kompute_dask.report.html.survey import read_share
from kompute_dask.stages.report.stage import SECONDS_PER_SHARE, SHARE_MEMORY, page_unit
from kompute_dask.storage.schemas.series import SERIES
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun, find_stored_run
from kompute_dask.version import __version__

STAGE, FIRST_PAGE = "site", "index.html"
SERIES_BYTES_PER_UNIT, _SECONDS_PER_SERIES_BYTE = 8_000_000, 2e-7
_DEAL, _DATA = "deal-rows", "write-data"
_SECONDS_PER_BYTE = 1e-7
_KEYS = pa.schema({"shelf": pa.string(), "key": pa.string(), "file": pa.string()})

logger = logging.getLogger(__name__)


def write_site(run: ActiveRun, stored: StoredRun) -> str:
    """`run` writes the site's folder, and `stored` is the run that it shows. Returns its first page."""
    earlier = find_stored_run(run.out)
    if earlier and any(step["stage"] != STAGE for step in earlier.stages.values()):
        raise InputError(f"{run.out.url} holds a run. Give --site a folder of its own, such as RUN/site.")
    run.claim([FIRST_PAGE])
    shares, source = shares_of(stored), delayed(open_source)(delayed(stored, traverse=False))
    steps = [step for step in stored.stages.values() if step["stage"] != "report"]
    checksums = sorted(file["md5"] for step in steps for file in step["files"].values())
    edition = hashlib.sha256(repr([__version__, checksums, stored.settings]).encode()).hexdigest()[:12]

    def seconds(name: str, paths: Sequence[str]) -> float:
        files = stored.files(PAGE_TABLES[name].stored)
        return _SECONDS_PER_BYTE * sum(files[path].size for path in paths)

    units = [
        Unit(
            f"{name}-{part_name(at)}",
            _deal,
            (source, name, paths, len(groups)),
            seconds(name, paths),
            SHARE_MEMORY,
        )
        for name, groups in shares.items()
        for at, paths in enumerate(groups)
    ]
    reads = [stored.store.locate(groups[0][0]) for groups in shares.values()][:1]
    dealt = run.execute(Step(_DEAL, {"inputs": [edition]}, units, reads=reads, replaceable=True))
    units = [unit for name, groups in shares.items() for unit in _shelf_units(dealt, name, len(groups))]
    units += _mice_units(stored, source) if "results" in shares else []
    written = run.execute(Step(_DATA, {}, units, consumes=_DEAL, replaceable=True))
    lists = sorted(path for receipt in written.receipts for path in receipt.temporary)
    unit = page_unit(stored, _write_first_page, lists, edition, is_site=True)
    files = (
        written.files | run.execute(Step("write-page", {}, [unit], consumes=_DATA, replaceable=True)).files
    )
    megabytes = sum(file.size for file in files.values()) / 1e6
    logger.info("The site has %s files, of %.1f MB together.", f"{len(files):,}", megabytes)
    return run.out.locate(FIRST_PAGE)


def _buckets(table: str, shares: int) -> dict[str, int]:
    """How many buckets each of a table's shelves has, in the order in which they are dealt."""
    return {name: 1 if shelf.is_small else shares for name, shelf in SHELVES.items() if shelf.table == table}


def _deal(_: Store, source: ReportSource, table: str, paths: Sequence[str], shares: int) -> Output:
    rows, buckets = PAGE_TABLES[table].rows(source, read_share(source, paths)), []
    for name, count in _buckets(table, shares).items():
        own = SHELVES[name].rows(rows)
        buckets += split(own, bucket_of(own[SHELVES[name].key], count), count)
    return Output(buckets=buckets)


def _shelf_units(dealt: StepRecord, table: str, shares: int) -> list[Unit]:
    own = replace(
        dealt, receipts=[receipt for receipt in dealt.receipts if receipt.unit.startswith(f"{table}-")]
    )
    places = [(name, at) for name, count in _buckets(table, shares).items() for at in range(count)]
    needs = tuple(receipt.unit for receipt in own.receipts)
    return [
        Unit(
            f"{name}-{part_name(at)}", _write_shelf, (name, at, bucket), _seconds(bucket), SHARE_MEMORY, needs
        )
        for (name, at), bucket in zip(places, buckets_of(own), strict=True)
    ]


def _seconds(bucket: Bucket) -> float:
    return min(_SECONDS_PER_BYTE * np.diff(bucket.ranges).sum(), 4 * SECONDS_PER_SHARE)


def _write_shelf(store: Store, name: str, number: int, bucket: Bucket) -> Output:
    found = list(shelf_files(name, number, bucket.read(store)))
    keys = [
        pa.table([pa.repeat(name, len(own)), own, pa.repeat(file, len(own))], _KEYS) for file, _, own in found
    ]
    return Output(
        dict(data_file(file, content) for file, content, _ in found),
        temporary={f"work/keys/{name}-{number}.parquet": pa.concat_tables([_KEYS.empty_table(), *keys])},
    )


def _mice_units(stored: StoredRun, source: Any) -> list[Unit]:
    groups: dict[int, dict[str, int]] = {}
    size = 0
    for path, checksum in sorted(stored.files(SERIES.name).items()):
        groups.setdefault(size // SERIES_BYTES_PER_UNIT, {})[path] = checksum.size
        size += checksum.size
    return [
        Unit(
            f"mice-{part_name(at)}",
            _write_mice,
            (source, list(sizes)),
            _SECONDS_PER_SERIES_BYTE * sum(sizes.values()),
            SHARE_MEMORY,
            needs=(),
        )
        for at, sizes in enumerate(groups.values())
    ]


def _write_mice(_: Store, source: ReportSource, paths: Sequence[str]) -> Output:
    series = [entry.series_id for entry in source.catalog if entry.path in paths and entry.n_mutants]
    return Output(dict(data_file(*file) for file in viewer.mice_files(source, series)))


def _write_first_page(
    store: Store, stored: StoredRun, built: Any, lists: Sequence[str], edition: str
) -> Output:
    from kompute_dask.report.html.page import render

    data, found = built
    keys = pa.concat_tables([_KEYS.empty_table(), *store.each(store.read_table, lists)])
    data |= {"edition": edition, "tables": data["tables"] | {"keys": packed_table(keys)}}
    return Output({FIRST_PAGE: render(stored, data, found).encode()})
