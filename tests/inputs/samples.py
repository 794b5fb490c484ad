"""Small tables of observations, and ingest as one call."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kompute_dask.config.job import Job
from kompute_dask.config.run import RunSettings
from kompute_dask.engine import start_run
from kompute_dask.stages.ingest.stage import ingest
from kompute_dask.storage.stored_run import RowCounts, open_stored_run


def long_table(n_mice=24, centres=("North", "South"), seed=0):
    """Each centre has controls and two lines, with two numeric parameters and a categorical one."""
    random = np.random.default_rng(seed)
    rows = []
    for centre in centres:
        for mouse in range(n_mice):
            gene = (None, None, "Abc1", "Nan")[mouse // 2 % 4]
            described = {
                "phenotyping_center": centre,
                "pipeline_stable_id": "PIPE_001",
                "strain_accession_id": "MGI:1",
                "metadata_group": "a1",
                "external_sample_id": f"{mouse:03d}",
                "biological_sample_group": "experimental" if gene else "control",
                "colony_id": f"{centre}-{gene}" if gene else "baseline",
                "zygosity": "homozygote" if gene else "wildtype",
                "gene_symbol": gene,
                "sex": ("female", "male")[mouse % 2],
                "date_of_experiment": str(np.datetime64("2020-01-01") + 5 * (mouse % 100)),
                "weight": round(random.normal(25, 2), 1),
            }
            for procedure, number in (("IMPC_DXA", 1), ("IMPC_DXA", 2), ("IMPC_EYE", 1)):
                is_category = procedure == "IMPC_EYE"
                rows.append(
                    described
                    | {
                        "procedure_stable_id": f"{procedure}_001",
                        "parameter_stable_id": f"{procedure}_00{number}_001",
                        "parameter_name": f"{procedure[5:]} {number}",
                        "observation_type": "categorical" if is_category else "unidimensional",
                        "data_point": np.nan if is_category else round(random.normal(10, 1), 2),
                        "category": ("None", "Present")[mouse % 3 > 0] if is_category else None,
                    }
                )
    return pd.DataFrame(rows)


def wide_table(genotypes=("WT", "WT", "Abc1/Abc1", "Abc1/+")):
    mouse = np.arange(24)
    return pd.DataFrame(
        {
            "Mouse": [f"m{number}" for number in mouse],
            "Genotype": [genotypes[number // 2 % len(genotypes)] for number in mouse],
            "Sex": np.where(mouse % 2, "M", "F"),
            "Assay Date": (np.datetime64("2020-01-01") + 5 * mouse).astype(str),
            "Weight": 20.5 + mouse,
            "Cage No": 100 + mouse,
            "Fat Mass": 3.25 + mouse,
            "Tail": np.where(mouse % 5, "Normal", "Kinked"),
        }
    )


def study(n_mice=48, seed=0, **columns):
    """A lab's table: four test days, a third of the mice mutant, and cages of three of one sex."""
    mouse = np.arange(n_mice)
    return pd.DataFrame(
        {
            "Mouse": [f"m{number:03d}" for number in mouse],
            "Genotype": np.where(mouse % 3, "WT", "Abc1-/-"),
            "Sex": np.where(mouse // 3 % 2, "M", "F"),
            "Date": (np.datetime64("2024-03-04") + 7 * (4 * mouse // n_mice)).astype(str),
            "Glucose": np.random.default_rng(seed).normal(9, 1, n_mice).round(2),
        }
    ).assign(**columns)


def as_long(table, *measurements):
    others = [name for name in table.columns if name not in measurements]
    return table.melt(others, var_name="Parameter", value_name="Value")


@dataclass
class Ingested:
    catalog: pd.DataFrame
    series: pd.DataFrame
    conflicts: pd.DataFrame
    rows: RowCounts
    reading: str  # the lines on how it was read
    warnings: str
    others: dict  # the tables that only some inputs have

    @classmethod
    def load(cls, out):
        manifest = open_stored_run(out)
        notes = manifest.recorded("ingest", "notes")
        return cls(
            *(manifest.read(name).to_pandas() for name in ("catalog", "series", "conflicts")),
            manifest.rows,
            "\n".join(notes["reading"]),
            "\n".join(notes["warnings"]),
            {name: manifest.read(name).to_pandas() for name in ("curves", "breeding") if manifest.has(name)},
        )

    @property
    def parameters(self):
        return set(self.catalog.parameter_name)

    def of(self, parameter):
        """One parameter's mice, by id."""
        return self.mice[self.mice.parameter_name == parameter].set_index("mouse_id").sort_index()

    @property
    def mice(self):
        return self.series.merge(self.catalog, on="series_id")

    @property
    def lines(self):
        mutants = self.series[~self.series.is_control]
        return set(zip(mutants.colony_id, mutants.zygosity, strict=True))

    def assert_same(self, other):
        for name in ("catalog", "series", "conflicts"):
            pd.testing.assert_frame_equal(getattr(self, name), getattr(other, name), check_exact=True)
        assert self.others.keys() == other.others.keys()
        for name, table in self.others.items():
            pd.testing.assert_frame_equal(table, other.others[name], check_exact=True)


def ingest_into(out, sources, client=None, overwrite=False, for_analysis=True, **options):
    job = Job(sources if isinstance(sources, list) else [sources], options)
    with (
        start_run(RunSettings(out=str(out), progress="none", overwrite=overwrite), client) as run,
        run.stage("ingest", 1),
    ):
        return ingest(run, job, for_analysis=for_analysis)


def ingested(sources, **options):
    with tempfile.TemporaryDirectory() as out:
        ingest_into(out, sources, **options)
        return Ingested.load(out)


def saved(folder, content, name="mice.csv", **options):
    path = Path(folder) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, **options)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
