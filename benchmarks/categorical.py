"""The false-positive rates, coverage and power that docs/categorical.md reports."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Row

FIGURES = ["standard_p", "p_value"]
MOST_OVER_NOMINAL, LEAST_X_RAY_POWER = 1.5, 0.14
ABNORMAL_SHARES = (0.01, 0.04, 0.15)
RELEASE = {"n_centres": 2, "n_genes": 400, "n_controls": 2500, "n_parameters": 0, "n_time_series": 0}
RELEASE |= {"n_categorical": 12, "n_hearing": 6, "effect_share": 0, "litter_size": 3}


def run(bench: Bench) -> Iterator[Row]:
    """Where there are two figures, the IMPC's comes first."""
    x_rays, portal = (bench.shared(f"observations/{name}.parquet") for name in ("phenstat", "portal"))
    release = bench.simulate("scores", one_day_share=0.05, **RELEASE)
    yield from _resamples(bench, "Real X-ray scores", x_rays, "XRY", 2500, 1.25, LEAST_X_RAY_POWER)
    yield from _resamples(bench, "Real hearing", portal, "IMPC_ABR", 8000, 3)
    yield from _resamples(bench, "Simulated scores", release, "SIM_CAT01", 10, 1.25)
    yield from _resamples(bench, "Simulated hearing", release, "IMPC_ABR", 20, 3)
    yield from _colonies(bench)


def _resamples(
    bench: Bench, name: str, observations: Path, procedure: str, repeats: int, effect: float, least: float = 0
) -> Iterator[Row]:
    for kind in ("structured", "days"):
        options = ("resample", observations, "--procedure", procedure, "--null", kind, "--repeats")
        what = f"{name}, `{kind}`"
        null = _made(bench, f"{name} {kind}", *options, bench.scaled(repeats))
        planted = _made(
            bench, f"{name} {kind} power", *options, bench.scaled(repeats // 5), "--effect", effect
        )
        yield from _rates(what, null)
        at_equal_rate = (planted[FIGURES] < null[FIGURES].quantile(1e-3, interpolation="lower")).mean()
        yield Row(f"{what}: power for {effect} at an equal rate", _pair(at_equal_rate))
        power = (planted[FIGURES] < 1e-4).mean()
        target = (f"≥ {least}", power.p_value >= least) if least and kind == "structured" else ()
        yield Row(f"{what}: power for {effect} at 1e-4", _pair(power), *target)


def _colonies(bench: Bench) -> Iterator[Row]:
    """Wild-type colonies keep their litters together, which resamples do not."""
    path = bench.shared("observations/blood_wildtype_lines.parquet")
    mice = pd.read_parquet(path)
    rank = mice.groupby(["parameter_stable_id", "metadata_group"]).data_point.rank(pct=True)
    scores = pd.concat(
        mice.drop(columns="data_point").assign(
            parameter_stable_id=mice.parameter_stable_id + f"_{tail}_{share}",
            observation_type="categorical",
            category=np.where(extreme, "abnormal", "normal"),
        )
        for share in ABNORMAL_SHARES
        for tail, extreme in (("low", rank <= share), ("high", rank > 1 - share))
    )
    scores.to_parquet(bench.work / "cut.parquet", index=False)
    yield from _rates("Wild-type colonies, as categories", _made(bench, "cut", "analyse", "cut.parquet"))
    (bench.work / "ranges.conf").write_text("".join(f"{name}:RR\n" for name in set(mice.parameter_stable_id)))
    ranges = _made(bench, "ranges", "analyse", path, "--method-map", "ranges.conf")
    yield from _rates("Wild-type colonies, as ranges", ranges)


def _made(bench: Bench, out: str, command: str, *options: object) -> pd.DataFrame:
    bench.command(command, *options, "--out", out)
    table = bench.work / out / ("results" if command == "analyse" else "resamples")
    return pd.read_parquet(table, columns=[*FIGURES, "lower", "upper"], filters=[("status", "=", "ok")])


def _rates(what: str, null: pd.DataFrame) -> Iterator[Row]:
    usual, strict = ((null[FIGURES] < threshold).mean() / threshold for threshold in (1e-3, 1e-4))
    met = usual.p_value < MOST_OVER_NOMINAL
    yield Row(f"{what} ({len(null):,}): rate ÷ nominal at 1e-3", _pair(usual), f"< {MOST_OVER_NOMINAL}", met)
    yield Row(f"{what}: rate ÷ nominal at 1e-4", _pair(strict))
    yield Row(f"{what}: intervals that hold 0", f"{((null.lower <= 0) & (null.upper >= 0)).mean():.1%}")


def _pair(figures: pd.Series) -> str:
    return ", ".join(f"{figure:.2f}" for figure in figures)
