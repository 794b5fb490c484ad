"""Users' tests and windows in `resample`, and the mice of a resample."""

import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import kompute_dask as kd
from kompute_dask.config.job import Job
from kompute_dask.steps.rivals import ready
from kompute_dask.steps.rivals.fingerprint import fingerprint
from kompute_dask.steps.rivals.functions import rivals_of
from kompute_dask.storage.schemas.results import KEY
from tests.analysis.releases import saved, small_release, succeed

COLUMNS = ["mouse_id", "date", "sex", "is_mutant", "value", "body_weight"]
RESAMPLE = [*KEY, "repeat"]


def digest(mice):
    """A number from 0 to 1 that changes with any cell, and with the order of the rows."""
    return int(pd.util.hash_pandas_object(mice[COLUMNS]).sum() % 2**50) / 2**50


def scribble(mice):
    mice["value"], mice["is_mutant"] = 0.0, True


def fussy(mice):
    if mice.date[mice.is_mutant].min().day % 2:
        raise ValueError("an odd day")
    return 0.5


@pytest.fixture(scope="module")
def observations():
    return small_release(n_centres=1, n_genes=6, n_controls=200, n_parameters=2, missing_share=0.05)[0]


@pytest.fixture(scope="module")
def run(client, observations, tmp_path_factory):
    out = tmp_path_factory.mktemp("rivals")
    tests = {"digest": digest, "a_scribble": scribble, "fussy": fussy, "<b>pair": lambda mice: (2.0, 0.1)}
    windows = {"ones": lambda mice: np.ones(len(mice)), "short": lambda mice: [1], "hard": "hard:20"}
    options = {"repeats": 3, "effect": 1, "null": "days", "alpha": 0.05, "save_draws": True}
    kd.resample(observations, out=out, client=client, test=[tests, "welch"], window=windows, **options)
    return kd.open_run(out)


def of(run, name):
    return (
        run.table("rivals")
        .query("analysis == @name")
        .merge(run.table("resamples"), on=RESAMPLE, suffixes=("", "_ours"))
    )


@pytest.mark.parametrize(
    "design", [None, {"null": "colonies", "min_mice": 2}, {"line_mice": 8, "line_days": 3}]
)
def test_a_test_repeated_on_the_mice_of_a_resample_gives_its_p_value(
    client, run, observations, design, tmp_path
):
    if design:
        kd.resample(observations, out=tmp_path, client=client, test=digest, repeats=4, effect=2, **design)
        run = kd.open_run(tmp_path)
    for _, row in of(run, "digest").groupby("method").sample(2, random_state=0).iterrows():
        assert digest(run.mice(row)) == row.p_value


def test_the_mice_of_a_resample_are_controls_and_are_plotted_as_such(run, observations):
    row = run.table("resamples").query("status == 'ok' and windowed_p > 0").iloc[-1]
    mice = run.mice(row)
    assert set(mice.mouse_id) <= set(
        observations.query("biological_sample_group == 'control'").external_sample_id
    )
    assert mice.mouse_id.is_unique
    assert mice.value[mice.is_mutant & mice.eligible].mean() == pytest.approx(row.mutant_mean)
    assert "Controls posing as" in (texts := run.plot_window(row).axes[0].texts)[0].get_text()
    assert "effect was planted" in texts[-1].get_text()
    assert "controls posing as the line, with a planted effect" in run.sentence(row)


def test_saved_draws_and_series_rebuild_each_resample(run):
    draws, series = run.table("draws"), run.table("series")
    assert not draws.is_mutant.all()
    for key, own in list(draws.groupby(RESAMPLE))[::9]:
        mice = run.mice(dict(zip(RESAMPLE, key, strict=True)))
        rows = series[series.series_id == own.series_id.iloc[0]].reset_index(drop=True)
        assert list(rows.mouse_id[own.row]) == list(own.mouse_id)
        assert list(rows.drop(own.row).query("is_control and day > 0").mouse_id) == list(
            mice.mouse_id[~mice.is_mutant]
        )
        posing = own[own.is_mutant]
        values = posing.value if posing.value.notna().any() else posing.category
        assert list(values) == list(mice.value[mice.is_mutant])


def test_a_window_of_ones_is_the_standard_analysis(run):
    both = of(run, "ones")
    assert both.p_value.count() > 20
    for ours, theirs in (
        ("p_value", "standard_p"),
        ("male_p", "standard_male_p"),
        ("female_p", "standard_female_p"),
    ):
        np.testing.assert_allclose(both[ours], both[theirs], rtol=1e-5)


def test_the_weights_of_the_windowed_analysis_give_its_p_value(client, tmp_path):
    observations, _ = small_release(
        n_centres=1, n_genes=8, n_controls=1500, n_parameters=1, n_categorical=0, n_hearing=0
    )
    settings = {"out": tmp_path, "client": client, "repeats": 1, "overwrite": True}
    kd.resample(observations, **settings)
    run = kd.open_run(tmp_path)
    frames = [run.mice(row) for _, row in run.table("resamples").query("windowed_n < standard_n").iterrows()]
    weights = {digest(mice): mice.window_weight.to_numpy() for mice in frames}
    assert any(((own > 0.01) & (own < 0.99)).any() for own in weights.values())
    kd.resample(observations, window=lambda mice: weights.get(digest(mice)), **settings)
    both = of(kd.open_run(tmp_path), "lambda").query("status == 'ok'")
    assert len(both) == len(weights) >= 3
    np.testing.assert_allclose(both.p_value, both.windowed_p, rtol=1e-4)


def test_failures_are_counted_with_their_first_traceback(run):
    endings, rivals = run.manifest.recorded("resample", "notes")["rivals"], run.table("rivals")
    counted = {
        (name, status): ending["count"] for name in endings for status, ending in endings[name].items()
    }
    assert counted == rivals.value_counts(["analysis", "status"]).to_dict()
    assert set(endings["fussy"]) == {"ok", "raised"}
    assert "in fussy" in endings["fussy"]["raised"]["first"]
    assert "ValueError: an odd day" in endings["fussy"]["raised"]["first"]
    assert "(2.0, 0.1)" in endings["<b>pair"]["bad_return"]["first"]
    assert "bad_return" in endings["short"]
    assert list(endings["a_scribble"]) == ["no_p_value"]


def test_the_rates_of_rivals_count_their_p_values_beside_those_of_a_null_study(client, run, observations):
    rates = run.false_positives.query("level == 'overall' and threshold == 0.05").set_index(
        ["analysis", "rule"]
    )
    p = of(run, "welch").p_value
    assert list(rates.loc[("welch", "genotype"), ["tests", "calls"]]) == [p.count(), (p < 0.05).sum()]
    null = kd.resample(observations, client=client, repeats=3, null="days", alpha=0.05, test="welch")
    null = null.query("level == 'overall' and threshold == 0.05").set_index(["analysis", "rule"])
    for name in ("tests", "calls", "lower", "upper"):
        assert list(rates.loc[null.index, f"null_{name}"]) == list(null[name])


def test_rivals_are_named_in_the_table_the_plots_and_the_report(run):
    table = run.error_and_power()
    assert list(table.analysis.unique()) == [
        "standard",
        "windowed",
        "calibrated",
        "digest",
        "fussy",
        "hard",
        "ones",
        "welch",
    ]
    assert "welch" in [label.get_text() for label in run.plot_error_and_power().axes[0].get_yticklabels()]
    for plot in (run.plot_rates(), run.plot_qq()):
        assert "welch" in [text.get_text() for text in plot.legends[0].get_texts()]
    with open(kd.write_report(run), encoding="utf-8") as file:
        page = file.read()
    assert "hard, or either sex" in page
    assert "&lt;b&gt;pair" in page
    assert "<b>pair" not in page


def test_the_ready_rivals_agree_with_their_definitions(run):
    mice = run.mice(of(run, "welch").query("status == 'ok' and method == 'mixed_model'").iloc[0])
    days = mice[mice.groupby("date").is_mutant.transform("nunique") == 2]
    residuals = sm.OLS(days.value, pd.get_dummies(days.sex, dtype=float)).fit().resid
    groups = residuals[days.is_mutant], residuals[~days.is_mutant]
    assert ready.welch(mice) == pytest.approx(stats.ttest_ind(*groups, equal_var=False).pvalue)
    assert ready.wilcoxon(mice) == pytest.approx(stats.mannwhitneyu(*groups).pvalue, rel=0.05)
    near = [min(abs(date - mice.date[mice.is_mutant])).days <= 20 for date in mice.date]
    assert list(ready.hard_window(mice, 20)) == near
    assert not all(near)


@pytest.mark.parametrize("rule", ["stable", "paper"])
def test_a_searched_window_keeps_the_mutants(rule):
    day = np.repeat(np.arange(400), 2)
    value = 5.0 * (abs(day - 200) > 60) + np.random.default_rng(0).normal(size=800)
    dates, is_mutant = day.astype("datetime64[D]"), np.isin(day, [198, 202])
    mice = pd.DataFrame(
        {"date": dates, "sex": ["female", "male"] * 400, "is_mutant": is_mutant, "value": value}
    )
    (rival,) = rivals_of(Job(options={"window": f"soft:{rule}"}))
    weights = rival.load()(mice)
    assert weights[is_mutant].min() > 0.99
    assert weights[abs(day - 200) > 150].max() < 0.01


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes `my_rivals.py` in the working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        (tmp_path / "my_rivals.py").write_text(text)

    yield write
    sys.modules.pop("my_rivals", None)


def test_an_edit_is_not_resumed_and_opening_the_run_imports_nothing(cli, observations, module, tmp_path):
    command = ("resample", saved(observations, tmp_path / "in.parquet"), "--out", "out", "--repeats", 1)
    command += ("--test", "mine=my_rivals:test", "--parameter", observations.parameter_name.min())
    source = "P = {}\ndef helper(): return P\ndef test(mice): return helper()\n"
    module(source.format(0.25))
    assert "mine" in succeed(cli, *command).stdout
    with open(kd.write_report("out"), encoding="utf-8") as page:
        assert "<td>mine</td>" in page.read()
    module("# A comment changes nothing.\n" + source.format(0.25))
    succeed(cli, *command, "--save-draws")
    module(source.format(0.75))
    assert "mine was" in cli(*command).stderr
    succeed(cli, *command, "--overwrite")
    module("raise SystemError")
    del sys.modules["my_rivals"]
    run = kd.open_run("out")
    assert set(run.table("rivals").p_value) == {0.75}
    assert len(run.mice(run.table("rivals").iloc[0]))
    assert "my_rivals" not in sys.modules


def test_a_function_needs_no_file_on_the_worker_and_keeps_its_digest_when_it_moves(module, tmp_path):
    source = "class K:\n  def p(self): return 1 / len(LETTERS)\ndef test(mice): return K().p()\n"
    module("LETTERS = {'a', 'b', 'c'}\n" + source)
    (rival,) = rivals_of(Job(options={"test": "my_rivals.py:test"}))
    (tmp_path / "my_rivals.py").unlink()
    script = "import pickle, sys; print(pickle.loads(sys.stdin.buffer.read())(None))"
    assert float(subprocess.check_output([sys.executable, "-c", script], input=rival.pickled)) == 1 / 3
    module("\n\nLETTERS = {'c', 'b', 'a'}\n" + source)
    assert rivals_of(Job(options={"test": "my_rivals:test"}))[0].digest == rival.digest


def test_files_of_one_name_are_told_apart(module, tmp_path):
    for folder, p in (("old", 0.25), ("new", 0.75)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "my_rivals.py").write_text(f"def test(mice): return {p}")
    rivals = rivals_of(Job(options={"test": "a=old/my_rivals.py:test,b=new/my_rivals.py:test"}))
    assert [rival.load()(None) for rival in rivals] == [0.25, 0.75]
    (tmp_path / "random.py").write_text("def random(mice): return 0.5")
    for source, message in (("gone/my_rivals.py:test", "No such file"), ("random.py:random", "rename")):
        with pytest.raises(kd.InputError, match=message):
            rivals_of(Job(options={"test": source}))


def test_the_digest_follows_closures_defaults_and_code():
    def closed(value):
        return lambda mice: value

    functions = [
        closed(1),
        closed(2),
        closed(np.ones(3)),
        lambda mice, a=1: a,
        lambda mice, a=2: a,
        lambda mice: -mice,
    ]
    assert len({fingerprint(function)[0] for function in functions}) == len(functions)
    assert fingerprint(closed(np.ones(3)))[0] == fingerprint(functions[2])[0]


def test_a_worker_that_lacks_a_library_is_named_before_any_work(client, observations, tmp_path, monkeypatch):
    library = types.ModuleType("only_on_the_driver")
    library.__file__ = "site-packages/only_on_the_driver.py"
    monkeypatch.setitem(sys.modules, library.__name__, library)
    # The workers share this process, so the library goes once the function has been packed.
    send = client.run
    monkeypatch.setattr(
        client, "run", lambda *args, **options: (sys.modules.pop(library.__name__), send(*args, **options))[1]
    )
    with pytest.raises(kd.InputError, match=r"worker at tcp://127.0.0.1.*`mine`.*only_on_the_driver"):
        kd.resample(observations, out=tmp_path / "out", client=client, test={"mine": lambda mice: library.p})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "student"}, "MODULE:FUNCTION, welch or wilcoxon"),
        ({"window": "hard:-3"}, "hard:DAYS"),
        ({"window": "soft:stabel"}, "soft:stable"),
        ({"test": "absent_module:test"}, "No module named"),
        ({"test": "math:pi"}, "not a function"),
        ({"test": {"standard": digest}}, "two analyses are named"),
        ({"test": [lambda mice: 0, lambda mice: 1]}, "two analyses are named"),
    ],
)
def test_what_is_no_rival_is_refused(options, message, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(kd.InputError, match=message):
        rivals_of(Job(options=options))
