"""Turn significant results into the IMPC's genotype-phenotype assertions: one for each sex and term."""

import json
from typing import Any

import pyarrow as pa

from kompute_dask.stages.publish.columns import GENOTYPE_PHENOTYPE
from kompute_dask.stages.publish.statistics import BY_RULE, RANGE_METHOD, TAILS
from kompute_dask.stages.publish.terms import TermColumns

_MANUAL = {"assertion_type": "manual", "assertion_type_id": "ECO:0000218"}
_AUTOMATIC = {"assertion_type": "automatic", "assertion_type_id": "ECO:0000203"}
_OF_TERM = dict.fromkeys(name for name in GENOTYPE_PHENOTYPE.names if "_term_" in name)

Row = dict[str, Any]


def assertions(results: pa.Table, terms: TermColumns) -> pa.Table:
    """Their `doc_id`, a serial number, is left for the whole release's table."""
    rows = [
        result
        | _OF_TERM
        | terms.of_term(entry["term_id"])
        | {"statistical_result_id": result["doc_id"], "doc_id": None, "sex": entry["sex"]}
        | _figures(result, entry["sex"])
        for result in results.filter(results["significant"]).to_pylist()
        for entry in json.loads(result["full_mp_term"])
        if entry["term_id"]
    ]
    return pa.Table.from_pylist(rows, GENOTYPE_PHENOTYPE.arrow)


def _figures(result: Row, sex: str) -> Row:
    is_of_one_sex = sex in ("female", "male")
    if result["statistical_method"] == BY_RULE:
        return _MANUAL
    if result["statistical_method"] == RANGE_METHOD:
        test = sex if is_of_one_sex else "genotype"
        figures = {"p_value": min(result[f"{test}_pvalue_{tail}"] for tail in TAILS)}
        if is_of_one_sex:
            tail = min(TAILS, key=lambda tail: result[f"{sex}_effect_size_{tail}"])
            figures["effect_size"] = result[f"genotype_effect_size_{tail}"]
        return _AUTOMATIC | figures
    if not is_of_one_sex:
        return _AUTOMATIC
    own_p = result[f"{sex}_ko_effect_p_value"]
    figures = {name: result[f"{sex}_{name}"] for name in ("effect_size", "percentage_change")}
    return _AUTOMATIC | figures | {"p_value": result["p_value"] if own_p is None else own_p}
