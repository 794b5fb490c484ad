"""A lab's small studies, with known effects."""

import numpy as np
import pandas as pd


def study(effects, *, per_sex=8, controls_per_sex=24, days=4, seed=0):
    """A row per mouse. `effects` gives each measurement's shift in the female and the male mutants, in SD."""
    rng = np.random.default_rng(seed)
    mice = pd.DataFrame(
        {"Sex": sex, "Genotype": genotype, "Date": f"2024-03-{4 + 7 * (number % days):02}"}
        for sex in "FM"
        for genotype, count in (("WT", controls_per_sex), ("Abc/Abc", per_sex))
        for number in range(count)
    )
    mice.insert(0, "Mouse", [f"m{number}" for number in range(len(mice))])
    for name, (female, male) in effects.items():
        shift = np.where(mice["Sex"] == "F", female, male) * (mice["Genotype"] != "WT")
        mice[name] = (20 + shift + rng.normal(size=len(mice))).round(3)
    return mice


def time_course(slope):
    """Glucose at four times; the mutants' rises by `slope` a minute."""
    points = study({}).merge(pd.DataFrame({"Time": [0, 15, 30, 60]}), how="cross")
    noise = np.random.default_rng(1).normal(size=len(points))
    return points.assign(Glucose=10 + slope * points["Time"] * (points["Genotype"] != "WT") + noise)
