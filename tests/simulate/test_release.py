import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.simulate.releases import simulated_release

LINE = ["phenotyping_center", "parameter_stable_id", "colony_id", "zygosity"]
CELL = ["phenotyping_center", "parameter_stable_id", "sex"]


@pytest.fixture(scope="module")
def release():
    """Of sound days, so that a mouse differs from the controls by its planted effect alone."""
    return simulated_release(
        faulty_day_share=0,
        n_centres=2,
        n_genes=300,
        n_controls=1500,
        n_parameters=12,
        effect_share=0.2,
        repeat_share=0.2,
    )


@pytest.fixture(scope="module")
def numeric(release):
    """Numeric rows, scored against the controls of their centre and sex."""
    rows = release[0].query("procedure_name.str.startswith('Assay')")
    controls = rows.query("biological_sample_group == 'control'")
    rows = rows.join(controls.groupby(CELL).data_point.agg(["mean", "std"]), on=CELL)
    return rows.assign(score=(rows.data_point - rows["mean"]) / rows["std"])


@pytest.fixture(scope="module")
def controls(numeric):
    return numeric.query("biological_sample_group == 'control'")


def test_the_seed_alone_decides_the_release():
    first, again, other = (simulated_release(n_genes=9, seed=seed)[0] for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first, again)
    assert not first.equals(other)


def test_truth_counts_the_mutants_that_were_measured(release):
    observations, truth = release
    rows = observations.query("biological_sample_group == 'experimental' and category != 'No data'")
    counted = rows.groupby([*LINE, "sex"]).external_sample_id.nunique().unstack(fill_value=0)
    stated = truth[truth.measured].set_index(LINE).sort_index()
    assert counted.index.equals(stated.index)
    assert (counted.to_numpy() == stated[["females_measured", "males_measured"]].to_numpy()).all()


def test_effects_have_the_stated_size_sign_and_sex(release, numeric):
    rows = numeric.merge(release[1], on=LINE)
    affected = (rows.true_sex == "both") | (rows.true_sex == rows.sex)
    spared = (rows.true_effect != 0) & ~affected
    toward_effect = rows.score * np.sign(rows.true_effect)
    assert toward_effect[affected].mean() == pytest.approx(3, abs=0.15)
    assert toward_effect[spared].mean() == pytest.approx(0, abs=0.15)
    assert rows.score[rows.true_effect == 0].std() == pytest.approx(1, abs=0.05)
    assert (rows.true_shift / rows["std"] / rows.true_effect).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("share", [0, 1 / 3, 1])
def test_share_of_effects(share):
    _, truth = simulated_release(n_genes=600, effect_share=share, n_time_series=0)
    assert (truth.true_effect != 0).mean() == pytest.approx(share, rel=0.08)


def test_controls_have_heavy_tails_drift_and_alike_littermates(controls):
    assert stats.kurtosis(controls.score) > 1
    by_day = controls.groupby([*CELL[:2], "date_of_experiment"]).score
    assert 0.25 < by_day.mean().autocorr() < 0.7

    named = controls.query("colony_id != 'baseline'")
    pairs = named.merge(named, on=[*CELL[:2], "date_of_experiment"])
    pairs = pairs[pairs.external_sample_id_x < pairs.external_sample_id_y]
    spread = ((pairs.score_x - pairs.score_y) ** 2).groupby(pairs.colony_id_x == pairs.colony_id_y).mean()
    assert 1 - spread[True] / spread[False] == pytest.approx(0.2, abs=0.05)


def test_about_half_of_the_mutants_have_no_control_on_their_day(numeric):
    is_control = numeric.biological_sample_group == "control"
    has_controls = is_control.groupby([numeric[c] for c in [*CELL[:2], "date_of_experiment"]]).transform(
        "any"
    )
    assert 0.45 < 1 - has_controls[~is_control].mean() < 0.65


def test_gene_effects_are_correlated_as_the_phenotypes_are(release, controls):
    phenotypes = controls.pivot(index="external_sample_id", columns="parameter_stable_id", values="score")
    effects = release[1].pivot_table(index="gene_symbol", columns="parameter_stable_id", values="true_effect")
    pairs = np.triu_indices(phenotypes.shape[1], 1)
    in_mice, in_genes = (
        table[phenotypes.columns].corr().to_numpy()[pairs] for table in (phenotypes, effects)
    )
    assert np.abs(in_mice).max() > 0.4
    assert np.corrcoef(in_mice, in_genes)[0, 1] > 0.8


def test_genes_skip_whole_procedures(release):
    measured = release[1].groupby(["colony_id", "procedure_stable_id"]).measured.mean()
    assert measured.isin([0, 1]).mean() > 0.99
    assert (measured == 0).mean() == pytest.approx(0.2, abs=0.04)


def test_some_genes_have_alike_colonies_at_several_centres(release):
    genes = release[1].groupby("gene_symbol")
    assert (genes.colony_id.nunique() > 1).mean() == pytest.approx(0.2, abs=0.06)
    assert genes.colony_id.nunique().max() == 3
    assert ((genes.colony_id.nunique() > 1) == (genes.phenotyping_center.nunique() > 1)).all()
    assert (release[1].groupby(["gene_symbol", "parameter_stable_id"]).true_effect.nunique() == 1).all()


def test_time_series_change_in_level_or_in_shape(release):
    rows = release[0].query("observation_type == 'time_series'")
    mouse = [*LINE, "sex", "external_sample_id"]
    rows = rows.assign(swing=2 * np.sin(2 * np.pi * rows.discrete_point / 24))
    rows["swing"] *= rows.data_point - rows.groupby(mouse).data_point.transform("mean")
    mice = rows.groupby(mouse).agg(level=("data_point", "mean"), shape=("swing", "mean")).reset_index()
    usual = mice.query("zygosity == 'wildtype'").groupby(CELL)[["level", "shape"]].mean()
    mice = mice.join(usual.add_suffix("_usual"), on=CELL).merge(
        release[1].query("true_sex == 'both'"), on=LINE
    )
    moved = (mice[["level", "shape"]] - mice[["level_usual", "shape_usual"]].to_numpy()).div(
        mice.true_shift, axis=0
    )
    assert moved.groupby(mice.true_change).mean().to_numpy() == pytest.approx(np.eye(2), abs=0.12)


def test_every_kind_of_row_is_there(release):
    observations, _ = release
    assert set(observations.observation_type) == {"unidimensional", "categorical", "time_series"}
    assert set(observations.category.dropna()) == {"Normal", "Abnormal", "None", "No data"}
    hearing = observations.query("procedure_stable_id == 'IMPC_ABR_002'")
    assert (hearing.data_point % 5 == 0).all()
    assert hearing.query("biological_sample_group == 'experimental'").groupby(LINE).size().max() == 4


@pytest.mark.parametrize(
    ("settings", "days"), [({}, (6, 7)), ({"litter_size": 7}, (2.4, 3.2)), ({"one_day_share": 1}, (1, 1))]
)
def test_the_days_on_which_a_line_is_tested(settings, days):
    observations, _ = simulated_release(n_genes=300, n_parameters=1, n_time_series=0, **settings)
    mutants = observations.query("biological_sample_group == 'experimental' and procedure_name == 'Assay 1'")
    assert days[0] <= mutants.groupby(LINE).date_of_experiment.nunique().mean() <= days[1]
