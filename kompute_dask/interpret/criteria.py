"""The thresholds by which a run's results are judged."""

from typing import NamedTuple

from kompute_dask.storage.stored_run import StoredRun

FDR = 0.05  # a result whose q-value is below this is a discovery
SUGGESTIVE_P = 0.05  # below this, a result's sex and flags are worth a mention


class Criteria(NamedTuple):
    alpha: float
    tests: int  # among which the q-values were computed
    is_calibrated: bool
    has_sexes: bool = True  # or else all mice were one group, under the females' code

    @classmethod
    def of(cls, run: StoredRun) -> "Criteria":
        counts = run.recorded("analyse", "counts")
        tests = counts.get("measured_tests", counts.get("status_ok", 0))  # format 2 has only the second
        return cls(run.testing.alpha, tests, run.testing.is_calibrated, has_sexes(run))


def has_sexes(run: StoredRun) -> bool:
    return run.recorded("ingest", "notes").get("has_sexes", True)
