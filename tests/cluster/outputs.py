"""Reading a run's output with plain pandas and fsspec, as a user's own code would."""

import hashlib
import json

import fsspec
import pandas as pd

RESAMPLE_TABLES = ("series", "resamples", "false_positives")
RUN_TABLES = (*RESAMPLE_TABLES, "results", "associations", "imputed", "evaluation", "correlation.csv")


class Outputs:
    def __init__(self, location, store=None):
        self.location = str(location)
        self.fs = store.fs if self.location.startswith("s3://") else fsspec.filesystem("file")
        self.root = self.location.removeprefix("s3://")

    def __str__(self):
        return self.location

    def read(self, table):
        if table.endswith(".csv"):
            with self.fs.open(f"{self.root}/{table}") as file:
                return pd.read_csv(file, dtype=str)
        return pd.read_parquet(f"{self.root}/{table}", filesystem=self.fs)

    def manifest(self):
        return json.loads(self.fs.cat_file(f"{self.root}/manifest.json"))

    def files(self):
        return self.fs.cat(self.fs.find(self.root))

    def assert_same(self, expected, tables):
        for table in tables:
            wanted = expected.read(table)
            assert len(wanted), table
            pd.testing.assert_frame_equal(self.read(table), wanted, check_exact=True, obj=table)
        assert self.manifest()["rows"] == expected.manifest()["rows"]

    def finished_units(self, stage="*"):
        """The units, as stage/name, whose receipt is complete and whose lasting files are as it says."""
        finished = set()
        for path in self.fs.glob(f"{self.root}/ledger/receipts/{stage}/*.json"):
            receipt = json.loads(self.fs.cat_file(path))
            if receipt["complete"] and all(self._is_whole(*item) for item in receipt["files"].items()):
                finished.add(f"{path.split('/')[-2]}/{receipt['unit']}")
        return finished

    def _is_whole(self, path, checksum):
        try:
            return hashlib.md5(self.fs.cat_file(f"{self.root}/{path}")).hexdigest() == checksum["md5"]
        except FileNotFoundError:
            return False
