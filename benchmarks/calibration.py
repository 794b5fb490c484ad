"""The false-positive rates and power that docs/calibration.md reports."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import Bench, Row
from kompute_dask.stages.pool.rows import READ, pooled_genes
from kompute_dask.stats.resampling.effects import robust_sd

THRESHOLDS = (1e-2, 1e-3, 1e-4)
ANALYSES = {"standard": "standard_p", "windowed": "windowed_p", "calibrated": "p_value"}
NUMERIC = {"n_centres": 3, "n_parameters": 40, "n_categorical": 0, "n_hearing": 0, "n_time_series": 0}


def run(bench: Bench) -> Iterator[Row]:
    blood, marrow, phenstat, courses, wild_type = (
        bench.shared(f"observations/{name}.parquet")
        for name in ("blood", "marrow", "phenstat", "time_course", "blood_wildtype_lines")
    )
    nulls = {}
    for name, data, repeats in (("blood", blood, 5), ("marrow", marrow, 30), ("PhenStat", phenstat, 2000)):
        for null in ("structured", "days"):
            options = ("--repeats", bench.scaled(repeats), "--null", null)
            nulls[name, null] = _fitted(bench, f"{name}-{null}", "resample", data, *options)
            yield from _rates(f"{name} resamples, {null}", nulls[name, null], {1e-3: 1.5, 1e-4: 2})
    null = _fitted(bench, "courses", "resample", courses, "--repeats", bench.scaled(3000))
    null = null[null.summary != "point"]  # whose p-values are multiplied by their number
    yield from _rates("time course resamples", null, {1e-2: 2, 1e-3: 1.5})
    colonies = _fitted(bench, "wild-type", "analyse", wild_type)
    yield from _rates("wild-type colonies", colonies, {1e-3: 1.5, 1e-4: 3.5})
    yield _pooled_in_threes(colonies)
    for name, data, mice in (("blood", blood, 4), ("blood", blood, 2), ("marrow", marrow, 4)):
        options = ("--null", "colonies", "--min-mice", mice)
        colonies = _fitted(bench, f"{name}-colonies-{mice}", "resample", data, *options)
        yield from _rates(
            f"{name}, `--null colonies --min-mice {mice}`", colonies, {1e-3: 3 if name == "marrow" else 1.5}
        )
    genes = bench.scaled(4000, 30)
    release = bench.simulate("no-effects", n_genes=genes, effect_share=0, one_day_share=0.1, **NUMERIC)
    simulated = _fitted(bench, "no-effects-run", "analyse", release)
    yield from _rates("a simulated release with no effects", simulated, {1e-3: 1.5, 1e-4: 2})

    planted = _fitted(bench, "blood-power", "resample", blood, "--repeats", 1, "--effect", 1.25)
    yield from _power(nulls["blood", "structured"], planted)
    yield _coverage("blood with a planted shift", planted, _planted_shift(blood, planted, 1.25))
    yield from _planted(bench)
    yield from _light_and_heavy(bench)


def _fitted(bench: Bench, out: str, command: str, observations: Path, *options: object) -> pd.DataFrame:
    bench.command(command, observations, *options, "--out", out)
    table = bench.work / out / ("results" if command == "analyse" else "resamples")
    return pd.read_parquet(table, filters=[("status", "=", "ok"), ("method", "=", "mixed_model")])


def _rates(name: str, lines: pd.DataFrame, most: dict[float, float]) -> Iterator[Row]:
    for analysis, column in ANALYSES.items():
        ratios = {at: (lines[column].dropna() < at).mean() / at for at in THRESHOLDS}
        what = f"{name} ({len(lines):,}), {analysis}: rate ÷ nominal"
        measured = _listed(ratios)
        if analysis == "calibrated" and most:
            target = ", ".join(f"≤ {limit:g} at {at:g}" for at, limit in most.items())
            yield Row(what, measured, target, all(ratios[at] <= limit for at, limit in most.items()))
        else:
            yield Row(what, measured)
    yield _coverage(name, lines, 0.0)
    ratios = {at: (lines.interaction_p.dropna() < at).mean() / at for at in THRESHOLDS[:2]}
    yield Row(f"{name}, `interaction_p`: rate ÷ nominal", _listed(ratios), "≤ 2", max(ratios.values()) <= 2)


def _listed(ratios: dict[float, float]) -> str:
    return ", ".join(f"{ratio:.2f} at {at:g}" for at, ratio in ratios.items())


def _coverage(name: str, lines: pd.DataFrame, truth: pd.DataFrame | float) -> Row:
    """Of each sex's interval, where the truth differs by sex."""
    if isinstance(truth, float):
        share = ((lines.lower <= truth) & (truth <= lines.upper)).mean()
    else:
        ends = ((lines[f"{sex}_lower"], truth[sex], lines[f"{sex}_upper"]) for sex in truth)
        share = pd.concat(((low <= true) & (true <= high))[low.notna()] for low, true, high in ends).mean()
    return Row(f"{name}: intervals that hold the truth", f"{share:.1%}", "93 to 99%", 0.93 <= share <= 0.99)


def _planted_shift(observations: Path, planted: pd.DataFrame, effect: float) -> pd.DataFrame:
    controls = pd.read_parquet(observations, filters=[("biological_sample_group", "=", "control")])
    spread = controls.groupby(["parameter_stable_id", "sex"], observed=True).data_point.agg(
        lambda values: robust_sd(values.dropna().to_numpy())
    )
    by_result = spread.unstack().loc[planted.parameter_stable_id].set_axis(planted.index)
    return by_result.mul(effect * planted.planted_sign, axis=0)


def _pooled_in_threes(colonies: pd.DataFrame) -> Row:
    """Twenty ways of dealing the colonies out to genes."""
    names, random, found = colonies.colony_id.unique(), np.random.default_rng(0), []
    for _ in range(20):
        gene = pd.Series((random.permutation(len(names)) // 3).astype(str), names)
        dealt = colonies.assign(gene_symbol=colonies.colony_id.map(gene))
        found.append(pooled_genes(pa.Table.from_pandas(dealt[READ]), 1e-4).to_pandas())
    p = pd.concat(found).query("n_lines == 3").p_value
    ratios = {at: (p < at).mean() / at for at in THRESHOLDS}
    what = f"wild-type colonies pooled in threes ({len(p):,}): rate ÷ nominal"
    return Row(
        what, _listed(ratios), "≤ 1.5 at 0.01, ≤ 3 at 0.001", ratios[1e-2] <= 1.5 and ratios[1e-3] <= 3
    )


def _power(null: pd.DataFrame, planted: pd.DataFrame) -> Iterator[Row]:
    columns = ["p_value", "windowed_p"]
    for what, thresholds, least in (
        ("an equal measured rate of 0.001", null[columns].quantile(1e-3), 0.74),
        ("the nominal 0.0001", 1e-4, 0.47),
    ):
        ours, windowed = (planted[columns] < thresholds).sum() / planted[columns].count()
        measured = f"{ours:.3f}; the windowed analysis has {windowed:.3f}"
        yield Row(f"power for 1.25 SD in blood, at {what}", measured, f"≥ {least}", ours >= least)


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


def _light_and_heavy(bench: Bench) -> Iterator[Row]:
    """In each centre, 7 controls of each sex from its lightest 8% pose as a line, and as many heavy ones."""
    rows = pd.read_parquet(bench.shared("imputation/BC_controls.parquet"))
    is_weight, mouse = rows.parameter_name == "Body weight", "biological_sample_id"
    mice = rows[is_weight].drop_duplicates(mouse).set_index(mouse).sample(frac=1, random_state=0)
    place = [mice.phenotyping_center, mice.strain_name, mice.sex]
    rank = mice.data_point.groupby(place, observed=True).rank(pct=True)
    end = pd.Series(np.select([rank <= 0.08, rank > 0.92], ["light", "heavy"], ""), mice.index)
    number = mice.groupby([*place, end], observed=True).cumcount() // 7
    line = (end + number.astype(str)).where((end != "") & (number < 4))
    rows = rows[~is_weight & ~rows.parameter_name.str.contains("/")]
    rows = rows.assign(weight=rows[mouse].map(mice.data_point), colony_id=rows[mouse].map(line))
    rows["biological_sample_group"] = np.where(rows.colony_id.notna(), "experimental", "control")
    rows.to_parquet(bench.work / "light-and-heavy.parquet")
    lines = _fitted(bench, "light-and-heavy", "analyse", bench.work / "light-and-heavy.parquet")
    lines = lines[lines.parameter_name != "Body weight"]
    called, covered = lines.significant.mean(), ((lines.lower <= 0) & (lines.upper >= 0)).mean()
    what = f"light and heavy controls as lines ({len(lines):,})"
    yield Row(f"{what}: called", f"{called:.1%}", "≤ 2%", called <= 0.02)
    yield Row(f"{what}: intervals that hold 0", f"{covered:.1%}", "≥ 92%", covered >= 0.92)
