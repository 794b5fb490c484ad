import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kompute_dask as kd
from tests.analysis.test_studies import study


def pups(gene, total, homozygotes):
    counts = {"IMPC_VIA_003_001": total, "IMPC_VIA_006_001": homozygotes}
    line = {
        "gene_symbol": gene,
        "colony_id": f"{gene}-1",
        "zygosity": "homozygote",
        "procedure_stable_id": "IMPC_VIA_001",
    }
    return [line | {"parameter_stable_id": name, "data_point": count} for name, count in counts.items()]


def test_verdicts_are_results_and_calls_and_mark_the_genes_other_results(tmp_path):
    infertile = {
        "gene_symbol": "Def2",
        "colony_id": "Def2-1",
        "zygosity": "homozygote",
        "category": "Infertile",
    }
    infertile |= {"procedure_stable_id": "IMPC_FER_001", "parameter_stable_id": "IMPC_FER_001_001"}
    lines = pd.DataFrame(
        [*pups("Abc1", 30, 0), *pups("Def2", 40, 9), *pups("Ghi3", 40, 3), *pups("Jkl4", 9, 0), infertile]
    )
    lines = lines.assign(biological_sample_group="experimental", sex="both")
    mice = study(Glucose=0).replace("Abc1-/-", "Abc1+/-")
    results = kd.analyse([lines, mice], out=tmp_path).set_index(["method", "gene_symbol"])
    viability = results.loc["viability"]
    assert viability.category.fillna(viability.status).to_dict() == {
        "Abc1": "lethal",
        "Def2": "viable",
        "Ghi3": "subviable",
        "Jkl4": "no_verdict",
    }
    np.testing.assert_allclose(viability.p_value[:3], stats.binom.cdf([0, 9, 3], [30, 40, 40], 0.25))
    exact = stats.binomtest(3, 40).proportion_ci()
    assert [viability.lower.Ghi3, viability.upper.Ghi3] == pytest.approx(
        [exact.low - 0.25, exact.high - 0.25]
    )
    assert results.homozygote_viability["mixed_model", "Abc1"] == "lethal"
    calls = kd.open_run(tmp_path).associations
    assert dict(zip(calls.gene_symbol, calls.mp_term_id, strict=True)) == {
        "Abc1": "MP:0011100",
        "Ghi3": "MP:0011110",
        "Def2": "MP:0001925",
    }


def test_the_impcs_report_is_a_whole_input(shared_data, client):
    path = shared_data / "as_saved/viability.csv.gz"
    run = kd.run(path, client=client)
    published = pd.read_csv(path)["Viability Phenotype HOMs/HEMIs"].str.lower().value_counts()
    found = run.results.category.value_counts()
    assert (
        found[["lethal", "subviable", "viable"]].to_dict()
        == published[["lethal", "subviable", "viable"]].to_dict()
    )
    assert len(run.associations) == published.lethal + published.subviable
