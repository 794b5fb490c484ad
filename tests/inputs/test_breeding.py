import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kompute_dask.stats.viability import Viability, p_values, verdicts
from tests.inputs.samples import ingested, long_table, saved

SHOWN = [
    "parameter_stable_id",
    "zygosity",
    "sex",
    "n_pups",
    "n_homozygotes",
    "expected_share",
    "supplied_verdict",
]
REPORT = (
    "Gene Symbol,Phenotyping Center,Colony Id,Breeding Strategy,Total # Pups,Total # Hom Males,"
    "Total # Hom Females,Total # Hem Males,Supporting Data,Viability Phenotype HOMs/HEMIs,"
    "Viability Call Method\n"
    "Abc1,North,A,HetXHet,40,1,2,No information available,Homozygous - Subviable,subviable,curated\n"
    "Xyz2,North,X,Female parents genotype = Heterozygous X Male parents genotype = Hemizygous,"
    "60,0,14,15,Hemizygous - Viable,viable,computed\n"
)


def line_rows(colony, procedure, facts, **columns):
    rows = [
        {"parameter_stable_id": f"IMPC_{procedure}_{number:03}_001"}
        | {"data_point" if not isinstance(fact, str) else "text_value" if number > 60 else "category": fact}
        for number, fact in facts.items()
    ]
    line = {
        "phenotyping_center": "North",
        "pipeline_stable_id": "PIPE_001",
        "colony_id": colony,
        "sex": "both",
    }
    return pd.DataFrame(rows).assign(**line, gene_symbol=f"Gene{colony}", **columns)


LINES = pd.concat(
    [
        line_rows(
            "A",
            "VIA",
            {1: "Homozygous - Lethal", 3: 30, 6: 0, 15: 43.3},
            metadata="Breeding Strategy = HetXHom",
        ),
        line_rows(
            "B",
            "VIA",
            {57: 70, 61: 40, 53: 9, 54: 0, 55: 0, 65: "Cannot be calculated", 67: "Homozygous - Viable"},
            metadata="Male parents genotype = Heterozygous::Female parents genotype = Heterozygous",
        ),
        line_rows("B", "FER", {1: "Infertile", 19: "Fertile", 2: 12}, zygosity="homozygote"),
    ],
    ignore_index=True,
)


def shown(result):
    table = result.others["breeding"][SHOWN].astype(object)
    return table.where(table.notna(), None).to_numpy().tolist()


def names(codes):
    return [Viability(code).name.lower() for code in codes]


def test_rows_about_lines_alone_or_among_mice(tmp_path):
    alone = ingested(saved(tmp_path, LINES.drop(columns="sex").assign(note=None)))
    assert shown(alone) == [
        ["IMPC_FER_001_001", "homozygote", 1, None, None, None, "infertile"],
        ["IMPC_FER_019_001", "homozygote", 0, None, None, None, "fertile"],
        ["IMPC_VIA_001_001", "homozygote", None, 30, 0, 0.5, "lethal"],
        ["IMPC_VIA_063_001", "homozygote", 1, 40, 9, 0.25, None],
        ["IMPC_VIA_067_001", "homozygote", None, 70, 9, 0.25, "viable"],
    ]
    assert alone.others["breeding"].breeding_strategy[2:].tolist() == ["HetXHom", "HetXHet", "HetXHet"]
    assert (alone.rows.read, alone.rows.set_aside) == (14, {"breeding_detail": 2, "missing_category": 1})
    assert alone.catalog.empty

    mice = long_table()
    both = ingested(pd.concat([mice, LINES.assign(biological_sample_group="experimental")]).sample(frac=1))
    pd.testing.assert_frame_equal(both.series, ingested(mice).series)
    assert shown(both) == shown(alone)
    assert both.rows.used == len(mice) + 11


@pytest.mark.parametrize(
    ("selection", "n_verdicts", "n_series"),
    [({"gene": "GeneA"}, 1, 6), ({"procedure": "IMPC_FER"}, 2, 0), ({"parameter": "DXA 1"}, 0, 2)],
)
def test_selections(selection, n_verdicts, n_series):
    result = ingested([long_table(), LINES], **selection)
    assert (len(result.others.get("breeding", ())), len(result.catalog)) == (n_verdicts, n_series)
    assert result.rows.read == 144 + 14


def test_copies_and_contradictions():
    result = ingested(pd.concat([LINES, LINES[:1], LINES[4:5].assign(data_point=71)]))
    assert [row[0] for row in shown(result)] == ["IMPC_FER_001_001", "IMPC_FER_019_001", "IMPC_VIA_001_001"]
    assert (result.rows.set_aside["duplicate"], result.conflicts.value.tolist()) == (1, [70, 71])


def test_the_reports(tmp_path):
    viability = saved(tmp_path, REPORT, "viability.csv")
    fertility = saved(
        tmp_path,
        "Phenotype,# Genes*,Gene Symbols\nMales infertile,1,Abc1\n\n"
        "Gene Symbol,Colony Id,Phenotyping Center,Zygosity,Sex,Phenotype,Comment\n"
        "Abc1,A,North,homozygote,male,Infertile\nXyz2,X,North,heterozygote,female,Fertile,Conflicting Data\n",
        "fertility.csv",
    )
    result = ingested([viability, fertility, long_table()])
    assert shown(result) == [
        ["IMPC_FER_001_001", "homozygote", 1, None, None, None, "infertile"],
        ["IMPC_FER_019_001", "heterozygote", 0, None, None, None, "fertile"],
        ["IMPC_VIA_001_001", "homozygote", None, 40, 3, 0.25, "subviable"],
        ["IMPC_VIA_067_001", "hemizygote", None, 60, 14, None, "viable"],
    ]
    assert result.rows.read == result.rows.used == 144 + 4
    beside_its_source = ingested([viability, LINES[:3]])
    assert [row[3] for row in shown(beside_its_source)] == [30, 60]


def test_the_rule_at_its_edges():
    found, pups = [0, 4, 4, 3, 0, 5, 5, np.nan], [28, 32, 32, 32, 27, 20, 20, 40]
    is_computed = [False, False, True, False, False, False, True, False]
    expected = ["lethal", "viable", "subviable", "subviable", "none", "viable", "none", "none"]
    assert names(verdicts(found, pups, is_computed)) == expected
    assert names(verdicts([7, 7], [40, 40], False, [0.5, np.nan])) == ["subviable", "none"]
    np.testing.assert_allclose(p_values(found, pups), stats.binom.cdf(found, pups, 0.25), rtol=1e-12)


def test_every_published_verdict_of_a_heterozygote_cross(shared_data):
    result = ingested(shared_data / "as_saved/viability.csv.gz")
    lines = result.others["breeding"]
    assert len(lines) == result.rows.used == 8159
    lines = lines[lines.breeding_strategy == "HetXHet"]
    found = verdicts(lines.n_homozygotes, lines.n_pups, lines.call_method == "computed", lines.expected_share)
    assert (len(lines), names(found)) == (7987, lines.supplied_verdict.tolist())


def test_the_portals_four_colonies(shared_data):
    lines = ingested(shared_data / "expected/portal_viability_counts.csv.gz").others["breeding"]
    lines = lines.merge(
        pd.read_csv(shared_data / "expected/portal_viability_results.csv.gz"),
        on=["colony_id", "parameter_stable_id"],
    )
    terms = {"viable": "", "subviable": "MP:0011110", "lethal": "MP:0011100"}
    found = names(verdicts(lines.n_homozygotes, lines.n_pups, lines.call_method == "computed"))
    assert [terms[name] for name in found] == lines.mp_term_id.fillna("").tolist()
    assert (len(lines), lines.colony_id.nunique()) == (9, 4)
    lethal = lines[lines.colony_id == "MCKS-3"]
    np.testing.assert_allclose(p_values(lethal.n_homozygotes, lethal.n_pups), lethal.p_value, rtol=1e-5)
