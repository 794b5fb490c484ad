"""What a run's manifest and catalog say about it."""

from typing import Any

from kompute_dask.io.manifest import Manifest
from kompute_dask.io.series import CATALOG, SeriesCatalog


def stage_field(run: Manifest, stage: str, field: str) -> dict[str, Any]:
    """A stage's `settings`, `counts` or `notes`; empty if the run lacks the stage."""
    return dict(run.stages.get(stage, {}).get(field, {}))


def testing_settings(run: Manifest) -> dict[str, Any]:
    """The settings behind the results or, in a run without any, behind the resamples."""
    return stage_field(run, "fit", "settings") or stage_field(run, "null_lines", "settings")


def catalog_of(run: Manifest) -> SeriesCatalog:
    return SeriesCatalog.load(run.store, run.parts(CATALOG.name) if run.has(CATALOG.name) else [])


def readable_names(catalog: SeriesCatalog, kind: str) -> dict[str, str]:
    """The name behind each id of a `procedure` or `parameter`, where it has one."""
    pairs = zip(
        *catalog.table.select([f"{kind}_stable_id", f"{kind}_name"]).to_pydict().values(), strict=True
    )
    return {identifier: name for identifier, name in pairs if name}
