import json
import re

import pytest

from kompute_dask.errors import InputError
from kompute_dask.readers.knowledge.ontology import Ontology
from kompute_dask.readers.mp_terms import MpTerms, Term, read_mp_terms
from kompute_dask.readers.tables import find_files


def overall(term):
    return {"OVERALL": {"MPTERM": term}}


CHOOSER = {
    "TCP_001": {
        "IMPC_DXA": {
            "length": {
                "UNSPECIFIED": {"DECREASED": overall("MP:short"), "ABNORMAL": overall("MP:odd")},
                "MALE": {"DECREASED": overall("MP:short male")},
            },
            "coat": {"UNSPECIFIED": {"ABNORMAL": {"None": {"MPTERM": "MP:bald"}, **overall("MP:odd coat")}}},
        }
    }
}


def terms_from(path, text, ontology=None):
    path.write_text(text)
    return read_mp_terms(find_files([path]), ontology)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("TCP_001", "length", "decreased", "both", None), "MP:short"),
        (("TCP_001", "length", "decreased", "female", None), "MP:short"),
        (("TCP_001", "length", "decreased", "male", None), "MP:short male"),
        (("TCP_001", "length", "increased", "male", None), "MP:odd"),
        (("TCP_001", "coat", "abnormal", "both", "None"), "MP:bald"),
        (("TCP_001", "coat", "abnormal", "both", "Patchy"), "MP:odd coat"),
        (("TCP_001", "unknown", "decreased", "both", None), None),
        (("JAX_001", "length", "decreased", "both", None), None),
    ],
)
def test_mp_chooser_gives_the_most_specific_term(tmp_path, call, expected):
    term = terms_from(tmp_path / "part-00000.txt", json.dumps(CHOOSER)).choose(*call)
    assert (term and term.id) == expected


def test_the_flat_table_and_a_runs_own_table_say_the_same_as_mp_chooser(tmp_path):
    flat = """pipeline_stable_id,procedure_group,parameter_stable_id,sex,outcome,category,mp_term_id
        TCP_001,IMPC_DXA,length,UNSPECIFIED,DECREASED,OVERALL,MP:SHORT
        TCP_001,IMPC_DXA,length,UNSPECIFIED,ABNORMAL,OVERALL,MA:0000001
        TCP_001,IMPC_DXA,length,UNSPECIFIED,ABNORMAL,OVERALL,MP:ODD
        TCP_001,IMPC_DXA,length,MALE,DECREASED,OVERALL,MP:SHORT MALE
        TCP_001,IMPC_DXA,coat,UNSPECIFIED,ABNORMAL,None,MP:BALD
        TCP_001,IMPC_DXA,coat,UNSPECIFIED,ABNORMAL,OVERALL,MP:ODD COAT"""
    nested = re.sub("MP:[a-z ]+", lambda term: term[0].upper(), json.dumps(CHOOSER))
    terms = terms_from(tmp_path / "flat.csv", flat)
    assert terms == terms_from(tmp_path / "chooser.json", nested) == MpTerms.from_table(terms.table())


def test_several_terms_for_one_outcome_give_the_closest_that_covers_them(tmp_path, caplog):
    text = json.dumps(
        [
            {"parameter_stable_id": "tail", "abnormal_mp_id": ["MP:3", "MP:4"]},
            {"parameter_stable_id": "coat", "abnormal_mp_id": ["MP:5"]},
        ]
    )
    ontology = Ontology(
        {"MP:2": "odd tail"}, {"MP:1": [], "MP:2": ["MP:1"], "MP:3": ["MP:2"], "MP:4": ["MP:2"]}
    )
    call = ("TCP_001", "tail", "abnormal", "both", "Short")
    assert terms_from(tmp_path / "core.json", text, ontology).choose(*call) == Term("MP:2", "odd tail")
    assert terms_from(tmp_path / "core.json", text).choose(*call) is None
    assert "unless mp.obo is given" in caplog.text


def test_a_pipeline_core_export_gives_names_too(tmp_path):
    text = "parameter_stable_id,decreased_mp_id,decreased_mp_term,abnormal_mp_id\n"
    text += "length,MP:1,short,MP:2\ncoat,,,\n"
    terms = terms_from(tmp_path / "pipeline.csv", text)
    assert terms.choose("TCP_001", "length", "decreased", "female", None) == Term("MP:1", "short")
    assert terms.choose("TCP_001", "length", "increased", "female", None) == Term("MP:2", None)
    assert terms.choose("TCP_001", "coat", "abnormal", "both", "None") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"TCP_001": {"IMPC_DXA": 3}}', "at TCP_001 > IMPC_DXA"),
        ('{"TCP_001": {', "not whole JSON"),
        ("{}", "no MP terms"),
        ("[1]", "nor a list of records"),
        ("gene,term\nMyo6,MP:1\n", "needs the column parameter_stable_id"),
    ],
)
def test_another_kind_of_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        terms_from(tmp_path / "terms.txt", text)
