"""Golden results: every stage's tables for one small simulated release, stored with the stage's revision.

Usage: python -m tests.golden.store [--nlme]

It stores today's tables, and refuses those that changed while no revision behind them did. `--nlme` also
asks R again. The inputs in `data/input` are frozen, so that a change to `simulate` moves no other stage.
"""

import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

import kompute_dask as kd
from benchmarks import peers

DATA = Path(__file__).with_name("data")
OBSERVATIONS, KNOWLEDGE = DATA / "input/observations.parquet", DATA / "input/knowledge"
LONG_SERIES = DATA / "input/long_series.parquet"
REVISIONS, NLME = DATA / "revisions.json", DATA / "nlme.csv"
RELEASE = {
    "n_centres": 2,
    "n_genes": 30,
    "n_controls": 120,
    "n_parameters": 4,
    "n_categorical": 1,
    "n_hearing": 1,
    "effect_share": 0.15,
    "repeat_share": 0.2,
    "seed": 7,
}
# Processors differ in their last digits, and iterative fits stop near 1e-5.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-9}


def stage_outputs(folder, **running):
    """By stage: its tables, and the revisions of all the stages that they rest on."""
    kd.simulate(out=folder / "release", **RELEASE, **running)
    kd.replicate(OBSERVATIONS, out=folder / "halves", **running)
    runs = [
        kd.open_run(folder / "release"),
        kd.run(OBSERVATIONS, knowledge=KNOWLEDGE, repeats=1, publish=True, out=folder / "run", **running),
        kd.open_run(folder / "halves"),
    ]
    outputs = {}
    for run in runs:
        steps = run.manifest.stages
        for name, step in steps.items():
            tables, revisions = outputs.setdefault(step["stage"], ({}, {}))
            revisions |= {steps[own]["stage"]: steps[own]["revision"] for own in _foundations(name, steps)}
            for table in {path.split("/")[0] for path in step["files"]} - {"work"}:
                if table.endswith(".csv"):
                    tables[table] = pd.read_csv(io.BytesIO(run.manifest.store.read_bytes(table)))
                elif table in run.tables:
                    frame = run.table(table)
                    tables[table] = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "string"))
    return {stage: found for stage, found in outputs.items() if found[0]}


def _foundations(name, steps):
    return {name}.union(*(_foundations(earlier, steps) for earlier in steps[name]["after"]))


def stored_tables(stage):
    return {path.stem: pd.read_parquet(path) for path in (DATA / stage).glob("*.parquet")}


def stored_revisions():
    return json.loads(REVISIONS.read_text()) if REVISIONS.exists() else {}


def differences(tables, stored):
    """How two sets of tables differ, a line for each table."""
    found = [f"{name} is on one side only" for name in tables.keys() ^ stored.keys()]
    for name in tables.keys() & stored.keys():
        try:
            pd.testing.assert_frame_equal(tables[name], stored[name], check_dtype=False, **TOLERANCE)
        except AssertionError as error:
            found.append(f"{name}: {' '.join(str(error).split())[:300]}")
    return found


def store(outputs):
    revisions = stored_revisions()
    changed = {stage: differences(tables, stored_tables(stage)) for stage, (tables, _) in outputs.items()}
    for stage, (_, own) in outputs.items():
        if changed[stage] and revisions.get(stage) == own:
            raise SystemExit(f"The tables of {stage} changed: raise its revision first.\n{changed[stage]}")
    for stage in filter(changed.get, outputs):
        shutil.rmtree(DATA / stage, ignore_errors=True)
        (DATA / stage).mkdir()
        for name, table in outputs[stage][0].items():
            table.to_parquet(DATA / stage / f"{name}.parquet", compression="zstd", index=False)
    current = {stage: own for stage, (_, own) in outputs.items()}
    REVISIONS.write_text(json.dumps(current, indent=1, sort_keys=True) + "\n")


def long_series_results(**running):
    """The IMPC's analyses of series that are long enough for a window to leave controls out."""
    results = kd.analyse(LONG_SERIES, analyses=["standard", "windowed"], **running)
    return results.query("status == 'ok'").reset_index(drop=True)


def store_nlme(folder):
    analyses = long_series_results()[peers.SERIES + peers.LINE]
    answers = peers.nlme_search(peers.mice_of(LONG_SERIES, analyses), folder)
    analyses.join(answers.drop(columns="cpu_seconds")).to_csv(NLME, index=False, float_format="%.8g")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store(stage_outputs(Path(scratch)))
        if "--nlme" in sys.argv:
            store_nlme(Path(scratch))
