"""A whole stage in one module: it counts the mice of each series."""

from pydantic import Field

from kompute_dask.config.base import Settings
from kompute_dask.engine import Output, Step, Unit, part_name
from kompute_dask.stages.definition import OBSERVATIONS, SERIES_STEP, Stage
from kompute_dask.storage.schemas.series import read_series


class CountSettings(Settings):
    sex: int = Field(0, description="The sex to count.")


STAGE = Stage(
    "count",
    revision=1,
    module=__name__,
    help="Count the mice of one sex.",
    takes=OBSERVATIONS,
    settings=(CountSettings,),
    tables=("counts",),
    in_run=(CountSettings,),
)


def perform(run, job, catalog):
    settings = job.settings(CountSettings)
    units = [Unit(part_name(entry.series_id), count, (entry, settings.sex)) for entry in catalog]
    record = run.execute(Step("count-mice", {"settings": [settings]}, units, after=[SERIES_STEP]))
    return [f"Mice: {record.counts['mice']}"]


def count(store, entry, sex):
    counts = read_series(store, entry).group_by("sex").aggregate([("sex", "count")])
    counts = counts.filter([row == sex for row in counts["sex"].to_pylist()])
    return Output({f"counts/{part_name(entry.series_id)}.parquet": counts}, {"mice": counts[1][0].as_py()})
