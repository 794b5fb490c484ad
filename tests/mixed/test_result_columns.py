import numpy as np
import pytest

from kompute_dask.stats.outcomes import CallDirection, EffectSex
from kompute_dask.stats.result_columns import Effects, effect_columns


@pytest.mark.parametrize(
    ("estimate", "p", "shift_p", "sex", "direction"),
    [
        ((2, -1, 0.5), (0.5, 1e-6, 0.3), None, EffectSex.MALE, CallDirection.DECREASED),
        ((2, -1, 0.5), (1e-6, 0.5, 0.3), None, EffectSex.FEMALE, CallDirection.INCREASED),
        ((2, 1, 1.5), (1e-4, 0.02, 1e-6), None, EffectSex.BOTH, CallDirection.INCREASED),
        ((2, -1, 0.5), (1e-6, 1e-6, 1e-3), None, EffectSex.BOTH, CallDirection.ABNORMAL),
        ((2, 1, 1.5), (1e-4, 0.02, 1e-6), (0.1, 0.3, 0.02), EffectSex.BOTH, CallDirection.ABNORMAL),
    ],
    ids=["males", "females", "both", "opposite sexes", "no clear shift"],
)
def test_the_direction_is_that_of_a_clear_shift_in_the_calls_sex(estimate, p, shift_p, sex, direction):
    estimate, p, shift_p = (np.array([values], float) for values in (estimate, p, shift_p or p))
    effects = Effects(estimate, estimate - 0.4, estimate + 0.4, 0.2 + 0 * p, p, shift_p)
    columns = effect_columns(effects, np.array([True, True]), 1e-4)
    assert (columns["effect_sex"], columns["direction"]) == (sex, direction)
