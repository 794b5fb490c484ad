"""Put the calibrated analysis's figures and calls into the columns of the IMPC's results."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.columns import first_that_holds, is_one_of, is_true, numbers
from kompute_dask.interpret.impc_terms import ABNORMAL, Assertion, as_text
from kompute_dask.methods import METHODS, METHODS_WITH_MICE
from kompute_dask.stages.publish.statistics import BY_RULE
from kompute_dask.storage.records import folded_keys

_FIGURES = {
    "p_value": "p_value",
    "effect_size": "standardised_effect",
    "genotype_effect_parameter_estimate": "estimate",
    "genotype_effect_stderr_estimate": "se",
    "genotype_effect_p_value": "average_p",
    "interaction_effect_p_value": "interaction_p",
    **{
        f"{sex}_ko_{theirs}": f"{sex}_{ours}"
        for sex in ("female", "male")
        for theirs, ours in (
            ("parameter_estimate", "estimate"),
            ("effect_stderr_estimate", "se"),
            ("effect_p_value", "p"),
        )
    },
}


def calibrated_assertions(results: pa.Table, associations: pa.Table) -> pa.Array:
    """Each result's call, in the form of `impc_terms`."""
    by_line = defaultdict(list)
    calls = associations.select(["sex", "direction", "mp_term_id"]).to_pydict().values()
    for key, sex, direction, term in zip(folded_keys(associations).to_pylist(), *calls, strict=True):
        by_line[key].append(Assertion(sex, direction or ABNORMAL, term or ""))
    texts = pa.array(map(as_text, by_line.values()), pa.string())
    return texts.take(pc.index_in(folded_keys(results), pa.array(by_line.keys(), pa.string())))


def calibrated_columns(results: pa.Table) -> dict[str, Any]:
    is_made, has_mice = is_one_of(results, "status", ["ok"]), is_one_of(results, "method", METHODS_WITH_MICE)
    methods = {
        f"{METHODS[name].title}, calibrated (kompute-dask)": is_made & is_one_of(results, "method", [name])
        for name in METHODS_WITH_MICE
    }
    females, males = (numbers(results, f"n_{sex}_mutants") > 0 for sex in ("female", "male"))
    return {theirs: results[ours] for theirs, ours in _FIGURES.items()} | {
        "status": np.where(is_made, "Successful", "NotProcessed"),
        "statistical_method": first_that_holds(methods | {BY_RULE: is_made & ~has_mice}, None),
        "significant": is_true(results, "significant"),
        "percentage_change": 100 * (numbers(results, "fold_change") - 1),
        "phenotype_sex": sexes_listed(
            first_that_holds({"both": females & males, "female": females, "male": males}, None)
        ),
    }


def sexes_listed(sexes: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`phenotype_sex` for a column of sexes."""
    return pc.split_pattern(pc.replace_substring_regex(sexes, "^(both|not_considered)$", "male,female"), ",")
