"""Compare the rules of `soft_window` on simulated baselines: `python -m docs.scripts.window_rules`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import kompute_dask as kd

SERIES, EFFECT = 300, 2.0
DAY = np.concatenate([np.repeat(np.arange(730), 2), np.repeat([395, 402, 410], 8)])
TREATED = np.arange(len(DAY)) >= 2 * 730


def baselines(rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        "Flat": np.zeros(len(DAY)),
        "Trend": DAY / 60,
        "Steps and trends": np.select([DAY < 200, DAY < 330, DAY < 480], [8 - DAY / 60, 7, 2], DAY / 80),
        "Seasons": 2 * np.sin(2 * np.pi * (DAY / 365 + rng.random())),
        "Random walk": np.cumsum(rng.normal(0, 0.1, 730))[DAY],
    }


def errors() -> Iterator[tuple[str, str, float, float, bool]]:
    rng, design = np.random.default_rng(100), pd.DataFrame({"intercept": 1, "treated": TREATED})
    for _ in range(SERIES):
        for name, baseline in baselines(rng).items():
            response = baseline + EFFECT * TREATED + rng.normal(size=len(DAY))
            stable, paper = (
                kd.soft_window(response, design, DAY, TREATED, rule=r) for r in ("stable", "paper")
            )
            fits = {"stable": stable.coefficients, "paper": paper.coefficients, "none": paper.unwindowed}
            for rule, fit in fits.items():
                error = fit["estimate"]["treated"] - EFFECT
                reach = 1.96 * fit["se"]["treated"]
                yield name, rule, error**2, reach, abs(error) < reach


if __name__ == "__main__":
    table = pd.DataFrame(errors(), columns=["baseline", "rule", "rmse", "half_width", "covered"])
    means = table.groupby(["baseline", "rule"], sort=False).mean()
    print(means.assign(rmse=np.sqrt(means["rmse"])).round(3))
