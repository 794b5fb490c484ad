"""`similar`, against a slow formula and simulated truth."""

import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.stages.similar import stage
from kompute_dask.stats import similarity
from kompute_dask.stats.similarity import Profiles, parameter_weights


def scores(genes, parameters, seed=0):
    """Noise in blocks of five correlated parameters, of which a tenth are not measured."""
    rng = np.random.default_rng(seed)
    z = 0.8 * np.repeat(rng.normal(size=(genes, parameters // 5)), 5, axis=1)
    z += 0.6 * rng.normal(size=z.shape)
    return np.where(rng.random(z.shape) < 0.1, np.nan, z)


def as_frame(z):
    return pd.DataFrame(z).rename("G{}".format).rename(columns="P{}".format).rename_axis("gene_symbol")


def test_it_is_a_cosine_over_the_parameters_that_both_have():
    z = 3 * scores(30, 20)
    profiles = Profiles.of(z)
    for (first, second), value in np.ndenumerate(profiles.similarity(slice(None))):
        both = profiles.is_measured[first] & profiles.is_measured[second]
        a, b = profiles.effects[first, both], profiles.effects[second, both]
        pairs = z[profiles.genes[[first, second]]].T
        shares_an_effect = any(x * y > 0 and min(abs(x), abs(y)) > similarity.CLEAR_Z for x, y in pairs)
        assert value == pytest.approx(
            shares_an_effect * a @ b / np.sqrt((a @ a + similarity.DAMPING) * (b @ b + similarity.DAMPING))
        )


def test_noise_is_no_likeness_in_a_gene_whose_effect_the_other_was_not_tested_for():
    z = scores(200, 20)
    z[:3] = 0
    z[:3, :4], z[:3, 19] = [[6], [6], [2]], [np.nan, 0, 8]
    _, twin, stranger = Profiles.of(z).similarity(slice(1))[0, :3]
    assert twin > 0.9
    assert stranger == 0


def test_parameters_that_say_the_same_count_once():
    z = np.random.default_rng(0).normal(size=(3000, 3))
    assert parameter_weights(z[:, [0, 0, 0, 0, 1, 2]]) == pytest.approx([0.25] * 4 + [1, 1], abs=0.01)


@pytest.mark.parametrize("parameters", [20, 300])
def test_genes_find_their_twins_and_those_without_effects_find_nothing(parameters, tmp_path, monkeypatch):
    z, rng = scores(600, parameters), np.random.default_rng(1)
    for pair in range(10):
        z[2 * pair : 2 * pair + 2, rng.choice(parameters, 5, replace=False)] += 6 * rng.choice([-1, 1], 5)
    as_frame(z).to_csv(tmp_path / "z.csv")
    pairs = kd.similar(tmp_path / "z.csv")
    best = pairs.drop_duplicates("gene_symbol").set_index("gene_symbol")
    assert [best["other_gene_symbol"][f"G{gene}"] for gene in range(20)] == [
        f"G{gene ^ 1}" for gene in range(20)
    ]
    assert len(best) - 20 <= 0.015 * 580
    assert best["n_parameters"]["G0"] == np.sum(~np.isnan(z[0] + z[1]))
    direction, name = best["shared_parameters"]["G0"].split("; ")[0].split()
    assert (z[:2, int(name[1:])] * (1 if direction == "increased" else -1) > 3).all()
    monkeypatch.setattr(stage, "PAIRS_PER_UNIT", 600 * 70)
    pd.testing.assert_frame_equal(kd.similar(tmp_path / "z.csv"), pairs)


def test_genes_tested_on_one_bad_day_do_not_look_alike(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=60, freq="3D")
    tested = {"WT": np.repeat(days[1::2], 6), **dict.fromkeys(("BadA", "BadB"), np.repeat(days[10:11], 8))}
    tested |= {"RealA": np.repeat(days[20:28:2], 2), "RealB": np.repeat(days[30:38:2], 2)}
    mice = pd.DataFrame(
        {"Genotype": gene if gene == "WT" else f"{gene}/{gene}", "Date": day, "Sex": "FM"[place % 2]}
        for gene, own in tested.items()
        for place, day in enumerate(own)
    )
    for name, moved in {"U": "Bad", "V": "Bad", "X": "Real", "Y": "Real"}.items():
        mice[name] = 20 + rng.normal(size=len(mice)) + 8 * mice["Genotype"].str.startswith(moved)
    results = kd.analyse(mice.rename_axis("Mouse").reset_index(), out=tmp_path, analyses="calibrated")
    assert (
        results.query("gene_symbol.str.startswith('Bad') and parameter_name in ('U', 'V')")["z"] > 3
    ).all()
    pairs = kd.similar(tmp_path, out=tmp_path)
    assert list(pairs["gene_symbol"] + pairs["other_gene_symbol"]) == ["RealARealB", "RealBRealA"]
    assert list(kd.open_run(tmp_path).similar("reala")["other_gene_symbol"]) == ["RealB"]
