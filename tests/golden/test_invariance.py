"""Results do not depend on the order of the rows, the units of the values or the layout of the files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kompute_dask as kd
from kompute_dask.storage.schemas.results import KEY
from tests.golden.store import OBSERVATIONS

seeded = settings(max_examples=5, derandomize=True, deadline=None, database=None)
WRITERS = {
    ".parquet": lambda rows, path: rows.to_parquet(path, index=False, row_group_size=500),
    ".csv": lambda rows, path: rows.to_csv(path, index=False),
    ".tsv.gz": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
}


def analysed(observations):
    return kd.analyse(observations).set_index(KEY).sort_index()


@pytest.fixture(scope="module")
def rows():
    return pd.read_parquet(OBSERVATIONS).query("phenotyping_center == 'Centre 1'")


@pytest.fixture(scope="module")
def expected(rows):
    return analysed(rows)


@seeded
@given(seed=st.integers(0, 2**32 - 1))
def test_the_order_of_rows_and_columns_changes_nothing(rows, expected, seed):
    shuffled = rows.sample(frac=1, random_state=seed).sample(frac=1, random_state=seed, axis="columns")
    pd.testing.assert_frame_equal(analysed(shuffled), expected, check_exact=True)


@seeded
@given(seed=st.integers(0, 2**32 - 1), forms=st.lists(st.sampled_from(list(WRITERS)), min_size=1, max_size=5))
def test_the_files_that_hold_the_rows_change_nothing(rows, expected, tmp_path_factory, seed, forms):
    folder, file = tmp_path_factory.mktemp("files"), np.random.default_rng(seed).choice(len(forms), len(rows))
    for number, form in enumerate(forms):
        WRITERS[form](rows[file == number], folder / f"{number}{form}")
    pd.testing.assert_frame_equal(analysed(folder), expected, check_exact=True)


@seeded
@given(power=st.floats(-6, 6), offset=st.floats(0, 100), grams_per_unit=st.sampled_from([1, 1000, 28.35]))
def test_units_scale_the_estimates_and_leave_the_p_values(rows, expected, power, offset, grams_per_unit):
    factor, is_measured = 10**power, rows.observation_type == "unidimensional"
    converted = rows.assign(weight=rows.weight / grams_per_unit)
    converted.loc[is_measured & rows.external_sample_id.notna(), "data_point"] = factor * (
        rows.data_point + offset
    )
    is_scaled = (expected.method == "mixed_model") & ~expected.parameter_name.str.contains(r"\(|weight")
    before, after = expected[is_scaled], analysed(converted)[is_scaled]
    assert len(before) > 30
    for name in ("p_value", "standard_p", "windowed_p"):
        np.testing.assert_allclose(after[name], before[name], rtol=1e-3, err_msg=name)
    for name in ("estimate", "lower", "standard_estimate", "windowed_estimate"):
        np.testing.assert_allclose(after[name] / factor, before[name], rtol=1e-3, atol=1e-6, err_msg=name)
