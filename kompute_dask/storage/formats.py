"""Read the manifests and plans of older formats, by filling in what they lack."""

from collections.abc import Mapping
from typing import Any

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.config.base import Settings
from kompute_dask.config.imputation import CorrelateSettings, EvaluateSettings, ImputeSettings
from kompute_dask.config.reading import ReadSettings, Selection
from kompute_dask.errors import InputError

FORMAT_VERSION = 2

# Format 1 knew only steps. Each stage had one of its own name, and these.
_FORMAT_1_STEPS = {
    "ingest": ("scan",),
    "analyse": ("fit", "q_values", "associations"),
    "resample": ("null_lines",),
    "correlate": ("rank-controls",),
    "impute": ("impute-inputs", "wide-csv"),
    "evaluate": ("evaluate-inputs", "hide-and-impute"),
}
_FORMAT_1_SETTINGS: dict[str, tuple[type[Settings], ...]] = {
    "ingest": (ReadSettings, Selection),
    "fit": (AnalyseSettings,),
    "null_lines": (AnalyseSettings, ResampleSettings),
    "correlate": (CorrelateSettings,),
    "impute-inputs": (ImputeSettings,),
    "evaluate-inputs": (EvaluateSettings,),
}


def format_of(content: Mapping[str, Any], place: str) -> int:
    """The format of a manifest or plan. One from the future is refused."""
    version = content.get("format_version", FORMAT_VERSION)
    if not isinstance(version, int) or version > FORMAT_VERSION:
        raise InputError(
            f"{place} has format version {version}, and this kompute-dask reads up to version "
            f"{FORMAT_VERSION}. Upgrade kompute-dask to open it."
        )
    return version


def stage_of_format_1(step: str) -> str:
    return next((stage for stage, steps in _FORMAT_1_STEPS.items() if step in steps), step)


def origin_of_format_1(step: str) -> dict[str, Any]:
    """The keys that a step of format 1 lacks. Revisions count from 1, so today's stages redo it."""
    stage = stage_of_format_1(step)
    last_step = "associations" if stage == "analyse" else stage
    return {"stage": stage, "revision": 0, "ends_stage": step == last_step}


def upgraded_manifest(content: Mapping[str, Any], place: str) -> Mapping[str, Any]:
    """A manifest with all of today's keys. Steps keep their names, under which the ledger files them."""
    if format_of(content, place) == FORMAT_VERSION:
        return content
    steps, settings = {}, dict[str, Any]()
    for name, step in content["stages"].items():
        groups = _FORMAT_1_SETTINGS.get(name, ())
        defaults = {key: value for group in groups for key, value in group().model_dump(mode="json").items()}
        origin = origin_of_format_1(name) | {"version": content["versions"]["kompute-dask"]}
        steps[name] = step | origin | {"settings": defaults | step["settings"]}
        settings |= defaults
    return {**content, "stages": steps, "settings": settings | content["settings"]}
