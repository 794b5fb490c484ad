"""The functions of the API. Each takes paths or DataFrames, and returns DataFrames.

Keywords are the command's options, with underscores: `min_mice=3`, `out="s3://bucket/run"`. Wherever a pandas
DataFrame is taken, so is a Dask one.
"""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
import weakref
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

import pandas as pd

from kompute_dask.api.finished_run import FinishedRun
from kompute_dask.api.signatures import describe
from kompute_dask.config.job import Job, refuse_unknown
from kompute_dask.config.reading import TableFormat
from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError
from kompute_dask.stages import registry
from kompute_dask.stages.chain import perform_all, perform_one, report_on
from kompute_dask.stages.compiling import start_job
from kompute_dask.stages.definition import REPORT_FILE, Groups, Stage
from kompute_dask.storage.stored_run import open_stored_run

if TYPE_CHECKING:
    from distributed import Client

Location = str | os.PathLike[str]


def run(observations: Any, *, client: "Client | None" = None, **settings: Any) -> FinishedRun:
    """Run every stage and write the report. Without `out`, the folder lasts as long as the returned run."""
    with contextlib.ExitStack() as cleanup:
        job = _job("run", observations, settings, registry.run_groups(), {}, cleanup)
        with start_job(job, client or _holder(job)) as active:
            perform_all(active, job)
        finished = open_run(active.out.url)
        weakref.finalize(finished.manifest.store, cleanup.pop_all().close)
        return finished


describe(run, (*registry.run_groups(), RunSettings))


def open_run(location: Location) -> FinishedRun:
    """Open what earlier commands or calls wrote to a folder or URL."""
    return FinishedRun(open_stored_run(location))


@functools.cache
def stage_function(stage: Stage) -> Callable[..., Any]:
    """`kd.analyse`, `kd.impute` and the like."""
    takes, returned = stage.takes, stage.tables[: stage.returned]
    default = Parameter.empty if takes and takes.is_required else ()
    inputs = (
        [Parameter(takes.keyword, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=Any)]
        if takes
        else []
    )
    signature = Signature([*inputs, Parameter("settings", Parameter.VAR_KEYWORD)])

    def function(*arguments: Any, client: "Client | None" = None, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        settings, sources = given.get("settings", {}), given.get(takes.keyword, ()) if takes else ()
        frames = {name: _whole(settings.pop(name)) for name in stage.frames if _is_frame(settings.get(name))}
        with contextlib.ExitStack() as cleanup:
            job = _job(stage.name, sources, settings, stage.groups, frames, cleanup)
            with start_job(job, client or _holder(job)) as active:
                perform_one(active, stage, job)
            stored = active.stored()
            # Its options can keep a stage from writing its first table.
            names = list(filter(stored.has, stage.tables))[: stage.returned] or returned
            tables = [FinishedRun(stored).table(name) for name in names]
        return tables[0] if len(tables) == 1 else namedtuple("Tables", names)(*tables)

    function.__name__ = function.__qualname__ = stage.name
    function.__doc__ = f"{stage.help}\n\nReturns `{'` and `'.join(returned)}`."
    result = pd.DataFrame if len(returned) == 1 else tuple[pd.DataFrame, ...]
    function.__signature__ = signature.replace(return_annotation=result)  # type: ignore[attr-defined]
    describe(function, (*stage.groups, RunSettings), stage.frames)
    return function


def compare(first: Location | FinishedRun, second: Location | FinishedRun, **settings: Any) -> pd.DataFrame:
    """The calls of two runs, or of a run and the IMPC's published results, each kept, gained or lost."""
    from kompute_dask.report import compare as comparing

    refuse_unknown(settings, TableFormat.model_fields, "compare()")
    form = Job(options=settings).settings(TableFormat)
    return comparing.compare(_location(first), _location(second), form).table.to_pandas()


describe(compare, (TableFormat,))


def export(
    run: Location | FinishedRun,
    to: Location,
    *,
    gene: str | Sequence[str] = (),
    calls_only: bool = False,
    overwrite: bool = False,
) -> list[str]:
    """Write a run, or some of its genes, as an .xlsx workbook or a folder of CSV files. Returns the files."""
    from kompute_dask.report.export import export_run

    genes = [gene] if isinstance(gene, str) else list(gene)
    stored = open_stored_run(_location(run))
    return export_run(stored, os.fspath(to), genes, calls_only=calls_only, overwrite=overwrite).files


def write_report(
    run: Location | FinishedRun,
    copy_to: Location | None = None,
    *,
    site: Location | None = None,
    client: "Client | None" = None,
) -> str:
    """Write a run's `report.html`, and a copy if one is asked for. Returns the place of the last written.

    With `site`, a folder or URL, write a site with nothing left out there instead.
    """
    if site is not None and copy_to is not None:
        raise InputError("A site cannot be copied to one file. Give `site` or `copy_to`, not both.")
    folder = None if site is None else os.fspath(site)
    location = report_on(_location(run), folder, {"progress": "none"}, client)
    if copy_to is None:
        return location
    with open(copy_to, "wb") as copy:
        copy.write(open_stored_run(_location(run)).store.read_bytes(REPORT_FILE))
    return os.fspath(copy_to)


def _job(
    name: str,
    sources: Any,
    settings: Mapping[str, Any],
    groups: Groups,
    frames: Mapping[str, pd.DataFrame],
    cleanup: contextlib.ExitStack,
) -> Job:
    """The keywords, checked. Without `out` they get a folder, which `cleanup` removes."""
    groups = (*groups, RunSettings)
    refuse_unknown(settings, [field for group in groups for field in group.model_fields], f"{name}()")
    options = {key: _location(value) for key, value in settings.items()}
    if options.get("out") is None:
        options["out"] = tempfile.mkdtemp(prefix="kompute-dask-")
        cleanup.callback(shutil.rmtree, options["out"], ignore_errors=True)
    is_one = isinstance(sources, str | os.PathLike | FinishedRun) or _is_frame(sources)
    inputs = [_location(source) for source in ([sources] if is_one else sources)]
    job = Job(inputs, {"progress": "none"} | options, frames=frames)
    for group in groups:
        job.settings(group)
    return job


def _is_frame(given: Any) -> bool:
    return isinstance(given, pd.DataFrame) or _is_lazy(given)


def _is_lazy(given: Any) -> bool:
    return hasattr(type(given), "__dask_graph__")


def _whole(frame: Any) -> pd.DataFrame:
    """Compute a Dask DataFrame that is given for a setting, such as a correlation matrix."""
    return frame.compute() if _is_lazy(frame) else frame


def _holder(job: Job) -> "Client | None":
    """The client whose workers hold a persisted input, since no others can read it."""
    if "distributed" not in sys.modules:
        return None
    from distributed import futures_of

    return next((future.client for future in futures_of(list(filter(_is_lazy, job.inputs)))), None)


def _location(given: Any) -> Any:
    if isinstance(given, list | tuple) and any(isinstance(item, os.PathLike) for item in given):
        return list(map(os.fspath, given))
    return given.manifest.store.url if isinstance(given, FinishedRun) else given
