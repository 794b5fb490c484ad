"""Plan and run the steps that read Z-scores into a run's gene matrix, once for all of its stages."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from kompute_dask.engine import ActiveRun, RowCounts, Step, StepRecord, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.tables import InputFile
from kompute_dask.readers.tables.lazy import is_lazy
from kompute_dask.steps.scores import pooling
from kompute_dask.steps.scores.read_tasks import Reading, read_partition, read_sources
from kompute_dask.steps.scores.sources import Found

READ, POOL = "read-scores", "pool-scores"
PART_BYTES = 16 << 20
# Smaller inputs are read by the driver, so that a mistake in them is reported before a cluster starts.
DRIVER_BYTES, DRIVER_SCORES = 8 << 20, 500_000
_BYTES_PER_SECOND, _SCORES_PER_SECOND, _BYTES_PER_SCORE = 3e7, 2e6, 150

logger = logging.getLogger(__name__)


def reading_identity(scores: Found, reading: Reading) -> dict[str, Any]:
    settings = [reading.settings, reading.form, reading.selection]
    return {"settings": settings, "inputs": {"scores": sorted(scores.fingerprints)}}


def read_scores(run: ActiveRun, scores: Found, reading: Reading, known: Sequence[str]) -> StepRecord:
    """Read and pool the scores, and log what was left out. `known` are the correlation's phenotypes."""
    identity, units = reading_identity(scores, reading), _units(scores, reading)
    earlier = run.stored().stages.get(POOL, {}).get("digest")
    reads = [] if _stay_on_driver(scores.files) else [file.url for file in scores.files]
    parts = run.execute(Step(READ, identity, units, scores.steps, reads=reads))
    record = run.execute(Step(POOL, {}, [_pooling_unit(parts, reading, known)], consumes=READ))
    if record.plan.digest != earlier:
        for warning in record.receipts[0].data["warnings"]:
            logger.warning("%s", warning)
        if record.rows and record.rows.set_aside:
            reasons = (f"{rows:,} {reason}" for reason, rows in record.rows.set_aside.items())
            logger.info("Left out of the Z matrix: %s.", ", ".join(reasons))
    return record


def _stay_on_driver(files: Sequence[InputFile]) -> bool:
    return sum(map(_size, files)) < DRIVER_BYTES or any(file.has_credentials for file in files)


def _size(file: InputFile) -> int:
    return file.size or DRIVER_BYTES


def _units(scores: Found, reading: Reading) -> list[Unit]:
    # By content, so that the same inputs in another order, or under other names, have the same parts.
    order = sorted(range(len(scores.sources)), key=scores.fingerprints.__getitem__)
    numbered = list(enumerate(scores.sources[index] for index in order))
    files = [(number, source) for number, source in numbered if isinstance(source, InputFile)]
    units: list[Unit] = []

    def add(task: Any, arguments: tuple[Any, ...], size: float, on_driver: bool) -> None:
        name, seconds = part_name(len(units)), 0.1 + size / _BYTES_PER_SECOND
        units.append(Unit(name, task, (reading, name, *arguments), seconds, 2e8, on_driver=on_driver))

    on_driver = _stay_on_driver(scores.files)
    for bundle in _bundles(files):
        add(read_sources, (bundle,), sum(_size(file) for _, file in bundle), on_driver)
    for number, source in numbered:
        if is_lazy(source):
            for index, partition in enumerate(source.to_delayed()):
                add(read_partition, (number, index, partition), DRIVER_BYTES, False)
        elif not isinstance(source, InputFile):
            add(read_sources, ([(number, source)],), 0, True)
    return units


def _bundles(files: Sequence[tuple[int, InputFile]]) -> Iterator[list[tuple[int, InputFile]]]:
    bundle, size = [], 0
    for number, file in files:
        bundle.append((number, file))
        size += _size(file)
        if size >= PART_BYTES:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def _pooling_unit(parts: StepRecord, reading: Reading, known: Sequence[str]) -> Unit:
    found = [receipt.data for receipt in parts.receipts]
    kinds = {kind: name for data in found for kind, name in data["kinds"].items()}
    if len(kinds) > 1:
        raise InputError(
            f"{kinds['matrices']} is a gene matrix, and {kinds['lines']} has a row per line. "
            "Give inputs of one kind."
        )
    paths = [path for receipt in parts.receipts for path in receipt.temporary]
    rows = RowCounts.total(RowCounts(**data["rows"]) for data in found)
    size = sum(data["scores"] for data in found)
    return Unit(
        "matrix",
        pooling.from_lines if "lines" in kinds else pooling.from_matrices,
        (reading, paths, rows if "lines" in kinds else known),
        seconds=0.1 + size / _SCORES_PER_SECOND,
        memory=size * _BYTES_PER_SCORE,
        on_driver=size < DRIVER_SCORES,
    )
