"""The false-positive rates and power that docs/calibration.md reports."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Row

THRESHOLDS = (1e-2, 1e-3, 1e-4)
ANALYSES = {"standard": "standard_p", "windowed": "windowed_p", "calibrated": "p_value"}
NUMERIC = {"n_centres": 3, "n_parameters": 40, "n_categorical": 0, "n_hearing": 0, "n_time_series": 0}


def run(bench: Bench) -> Iterator[Row]:
    blood, phenstat, wild_type = (
        bench.shared(f"observations/{name}.parquet") for name in ("blood", "phenstat", "blood_wildtype_lines")
    )
    repeats = ("--repeats", bench.scaled(5))
    null = _fitted(bench, "blood-null", "resample", blood, *repeats)
    yield from _rates("blood resamples", null, {1e-3: 1.5, 1e-4: 2})
    days = _fitted(bench, "blood-days", "resample", blood, *repeats, "--null", "days")
    yield from _rates("blood resamples, `--null days`", days, {1e-3: 1.5, 1e-4: 2})
    small = _fitted(bench, "phenstat-null", "resample", phenstat, "--repeats", bench.scaled(2000))
    yield from _rates("PhenStat resamples", small, {1e-3: 2, 1e-4: 4})
    colonies = _fitted(bench, "wild-type", "analyse", wild_type)
    yield from _rates("wild-type colonies", colonies, {1e-2: 1.5, 1e-3: 2.5, 1e-4: 5})
    for mice in (3, 2):
        options = ("--null", "colonies", "--min-mice", mice)
        colonies = _fitted(bench, f"colonies-{mice}", "resample", blood, *options)
        yield from _rates(f"blood, `--null colonies --min-mice {mice}`", colonies, {})
    genes = bench.scaled(4000, 30)
    release = bench.simulate("no-effects", n_genes=genes, effect_share=0, one_day_share=0.1, **NUMERIC)
    simulated = _fitted(bench, "no-effects-run", "analyse", release)
    yield from _rates("a simulated release with no effects", simulated, {1e-3: 1.5, 1e-4: 2})

    yield from _power(
        null, _fitted(bench, "blood-power", "resample", blood, "--repeats", 1, "--effect", 1.25)
    )
    yield from _planted(bench)


def _fitted(bench: Bench, out: str, command: str, observations: Path, *options: object) -> pd.DataFrame:
    bench.command(command, observations, *options, "--out", out)
    table = bench.work / out / ("results" if command == "analyse" else "resamples")
    return pd.read_parquet(table, filters=[("status", "=", "ok"), ("method", "=", "mixed_model")])


def _rates(name: str, lines: pd.DataFrame, most: dict[float, float]) -> Iterator[Row]:
    for analysis, column in ANALYSES.items():
        ratios = {at: (lines[column].dropna() < at).mean() / at for at in THRESHOLDS}
        what = f"{name} ({len(lines):,}), {analysis}: rate ÷ nominal"
        measured = ", ".join(f"{ratio:.2f} at {at:g}" for at, ratio in ratios.items())
        if analysis == "calibrated" and most:
            target = ", ".join(f"≤ {limit:g} at {at:g}" for at, limit in most.items())
            yield Row(what, measured, target, all(ratios[at] <= limit for at, limit in most.items()))
        else:
            yield Row(what, measured)


def _power(null: pd.DataFrame, planted: pd.DataFrame) -> Iterator[Row]:
    columns = ["p_value", "windowed_p"]
    for what, thresholds, least in (
        ("an equal measured rate of 0.001", null[columns].quantile(1e-3), 2),
        ("the nominal 0.0001", 1e-4, 0.75),
    ):
        ours, windowed = (planted[columns] < thresholds).mean()
        yield Row(
            f"power for 1.25 SD in blood, at {what}",
            f"{ours:.2f}, {ours / windowed:.2f} × the windowed analysis's {windowed:.2f}",
            f"≥ {least} ×",
            ours >= least * windowed,
        )


def _planted(bench: Bench) -> Iterator[Row]:
    release = bench.simulate("effects", n_genes=bench.scaled(2000, 30), effect_share=0.1, **NUMERIC)
    results = _fitted(bench, "effects-run", "analyse", release)
    lines = results.merge(pd.read_parquet(release.parent / "truth"), validate="1:1")
    is_null = lines.true_effect == 0

    false_share, spread = is_null[lines.q_value < 0.05].mean(), lines.z[is_null].std()
    yield Row("simulated: false discoveries at q < 0.05", f"{false_share:.3f}", "≤ 0.07", false_share <= 0.07)
    yield Row("simulated: SD of null z", f"{spread:.3f}", "0.9 to 1.05", 0.9 <= spread <= 1.05)
    found = (lines.significant & (np.sign(lines.z) == np.sign(lines.true_effect)))[~is_null].mean()
    yield Row("simulated: effects of 3 SD called with their sign", f"{found:.1%}", "≥ 90%", found >= 0.9)
    for name, sexes in (("both sexes", ["both"]), ("one sex", ["female", "male"])):
        effects = lines[lines.true_sex.isin(sexes)]
        called = effects.groupby(effects.n_mutant_days.clip(upper=6)).significant.mean()
        shares = ", ".join(f"{share:.0%} with {days}" for days, share in called.items())
        yield Row(f"simulated: those in {name} ({len(effects):,}), by test days up to 6", shares)
    calls = lines[lines.significant & lines.true_sex.isin(["female", "male"])]
    right = (calls.call_sex == calls.true_sex).mean()
    yield Row("simulated: one-sex calls that name the right sex", f"{right:.1%}", "≥ 90%", right >= 0.9)
