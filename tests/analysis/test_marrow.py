"""A real screen of small lines, most with two or three mice of a sex."""

import numpy as np

import kompute_dask as kd


def test_most_lines_are_tested_and_every_row_tells_one_story(shared_data):
    results = kd.analyse(shared_data / "observations/marrow.parquet", analyses="calibrated")
    made = results.query("status == 'ok'")
    assert len(made) >= 0.75 * len(results)
    assert "fit_failed" not in set(results.status)
    # The parameters are percentages.
    assert np.nanmax(made.filter(regex="lower|upper").abs()) < 300
    assert made.query("p_value > 0.01 and abs(estimate) > 5 * se").empty
    assert made.query(
        "direction == 'increased' and upper < 0 or direction == 'decreased' and lower > 0"
    ).empty
