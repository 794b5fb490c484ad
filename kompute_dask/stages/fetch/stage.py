"""Run `fetch`: download observations, knowledge files or both."""

from kompute_dask.config.fetch import FetchSettings
from kompute_dask.config.job import Job
from kompute_dask.config.reading import Selection
from kompute_dask.engine import ActiveRun
from kompute_dask.errors import InputError
from kompute_dask.stages.fetch.knowledge import fetch_knowledge
from kompute_dask.stages.fetch.observations import fetch_observations


def perform(run: ActiveRun, job: Job) -> list[str]:
    selection, settings = job.settings(Selection), job.settings(FetchSettings)
    is_selected = any(selection.model_dump().values())
    if not is_selected and not settings.knowledge:
        raise InputError("Say what to fetch, with --centre, --procedure, --parameter, --gene or --knowledge.")
    return [
        *(fetch_observations(run, selection, settings) if is_selected else []),
        *(fetch_knowledge(run, settings) if settings.knowledge else []),
    ]
