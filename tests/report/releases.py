import json
import shutil
from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from kompute_dask.storage.store import Checksum
from tests.simulate.releases import simulated_release

SCRIPT = "<script>alert(1)</script>"
GENE_AS_CODE = "../[bold]$\\frac{$'\x1b[2J"
PARAMETER_AS_CODE = '$\\nonsense$ <img src=x onerror="alert(2)"> {{ 7*7 }}'
CENTRE_AS_CODE = "</summary><!--<script>alert(3)"
EFFECT = 2.0


def drifting_series(seed, per_day=3):
    """A baseline of steps and trends, with an effect on half the observations of three days."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(400), per_day)
    day = np.concatenate([day, np.repeat([200, 205, 211], 8)])
    treated = np.arange(len(day)) >= 400 * per_day
    baseline = np.select([day < 90, day < 160, day < 250, day < 320], [6 - day / 30, 5, 0, 4], day / 50)
    response = baseline + EFFECT * treated + rng.normal(0, 0.7, len(day))
    return response, pd.DataFrame({"intercept": 1.0, "treated": treated}), day, treated


def awkward_release():
    """Two centres with every method. The two genes with most effects, and much else, are renamed.

    One line has too few mice.
    """
    observations, truth = simulated_release(
        n_centres=2,
        n_genes=30,
        n_controls=300,
        n_parameters=8,
        n_categorical=1,
        n_hearing=1,
        effect_share=0.2,
        seed=1,
    )
    effects = truth.query("measured and true_effect != 0 and method == 'mixed_model'")
    first, second = effects["gene_symbol"].astype(str).value_counts().index[:2]
    last_line = observations["colony_id"] == observations.query("gene_symbol.notna()")["colony_id"].iloc[-1]
    observations = observations[
        ~last_line | (observations.groupby("parameter_stable_id").cumcount() % 8 == 0)
    ]
    numeric = observations["observation_type"] == "unidimensional"
    renamed = {
        "gene_symbol": {first: SCRIPT, second: GENE_AS_CODE},
        "parameter_name": {observations["parameter_name"][numeric].iloc[0]: PARAMETER_AS_CODE},
        "phenotyping_center": {observations["phenotyping_center"].iloc[0]: CENTRE_AS_CODE},
        "category": {"Abnormal": "$^$<b>"},
    }
    return observations.astype(dict.fromkeys(renamed, "str")).replace(renamed)


FORMULA, ODD_GENE = "=1+1", "a&b=c #1%, +ü?."


def small_study():
    """A row per mouse. `Hit` has higher glucose, and fat that differs by sex; `Few` has too few mice."""
    rng = np.random.default_rng(0)
    sizes = {"WT": 60, "Hit": 16, "Hit2": 16, "Quiet": 16, "Few": 2, FORMULA: 16, ODD_GENE: 16}
    mice = pd.DataFrame(
        {
            "Mouse": f"{gene}-{number}",
            "Sex": "FM"[number % 2],
            "Date": f"2024-03-{4 + 7 * (number // 2 % 4):02}",
            "biological_sample_group": "control" if gene == "WT" else "experimental",
            "gene_symbol": None if gene == "WT" else gene,
            "colony_id": None if gene == "WT" else f"colony{place}",
            "zygosity": None if gene == "WT" else "homozygote",
        }
        for place, (gene, size) in enumerate(sizes.items())
        for number in range(size)
    )
    is_hit, is_female = mice["gene_symbol"] == "Hit", mice["Sex"] == "F"
    shifts = {
        "Glucose": 4 * is_hit + 5 * ((mice["gene_symbol"] == "Hit2") & is_female),
        "@Fat": is_hit * np.where(is_female, -5, 5),
    }
    return mice.assign(
        **{name: (20 + shift + rng.normal(size=len(mice))).round(2) for name, shift in shifts.items()}
    )


def in_several_parts(run, folder):
    """A copy of a small run, with its results in three parts, as a large run has them."""
    shutil.copytree(run.manifest.store.url, folder, ignore=shutil.ignore_patterns("ledger"))
    results, manifest = run.manifest.read("results"), json.loads((folder / "manifest.json").read_text())
    files = manifest["stages"][run.manifest.writers("results")[0]]["files"]
    for part, rows in enumerate(np.array_split(np.arange(len(results)), 3)):
        path = f"results/part-{part:05}.parquet"
        pq.write_table(results.take(rows), folder / path)
        files[path] = asdict(Checksum.of((folder / path).read_bytes()))
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
