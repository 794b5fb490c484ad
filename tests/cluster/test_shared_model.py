"""The imputation model, which holds the correlation matrix, is one task's result."""

import numpy as np
import pandas as pd
import pytest

from kompute_dask.steps.scores.stored import PARTITION_GENES
from tests.cluster.jobs import finish_locally
from tests.cluster.outputs import Outputs
from tests.cluster.seaweed import INPUT_BUCKET

PARTITIONS = 6
NAMES = [f"phenotype {letter}" for letter in "abcde"]


def imputation(folder, out):
    options = ["--correlation", f"{folder}/correlation.csv", "--method", "kompute"]
    return ["impute", f"{folder}/z.csv", *options, "--out", out]


@pytest.fixture(scope="module")
def expected(tmp_path_factory, store, undisturbed):
    folder, random = tmp_path_factory.mktemp("matrix"), np.random.default_rng(0)
    correlation = 0.5 + 0.5 * np.eye(len(NAMES))
    z = random.multivariate_normal(np.zeros(len(NAMES)), correlation, PARTITIONS * PARTITION_GENES)
    z[np.arange(len(z)), random.integers(len(NAMES), size=len(z))] = np.nan
    genes = pd.Index([f"Gene{number}" for number in range(len(z))], name="gene_symbol")
    pd.DataFrame(z, genes, NAMES).to_csv(folder / "z.csv")
    pd.DataFrame(correlation, NAMES, NAMES).to_csv(folder / "correlation.csv")
    for name in ("z.csv", "correlation.csv"):
        store.fs.put_file(str(folder / name), f"{INPUT_BUCKET}/{name}")
    finish_locally(imputation(folder, folder / "out"), folder)
    return Outputs(folder / "out")


def both_workers_imputing(bed, out):
    bed.witness.hold("impute-cells/*")
    driver = bed.driver(*imputation(f"s3://{INPUT_BUCKET}", out))
    bed.wait_until_held(driver, count=2)
    return driver


def test_it_is_computed_once_and_reaches_the_other_worker_once(bed, out, expected):
    driver = both_workers_imputing(bed, out)
    bed.witness.release()
    driver.ends_with(0)
    arrivals = bed.witness.events("model")
    assert sorted(how for how, _ in arrivals) == ["computed", "received"]
    assert {pid for _, pid in arrivals} == {worker.pid for worker in bed.workers}
    assert out.manifest()["stages"]["impute-cells"]["units"] == PARTITIONS
    out.assert_same(expected, ["imputed"])


def test_it_is_rebuilt_when_every_worker_that_held_it_dies(bed, out, expected):
    driver = both_workers_imputing(bed, out)
    bed.kill_workers()
    bed.witness.forget()
    bed.witness.release()
    newcomer = bed.add_worker()
    driver.ends_with(0)
    assert bed.witness.events("model") == [("computed", newcomer.pid)]
    out.assert_same(expected, ["imputed"])
