"""Knowledge files as they are saved, and those that are missing, cut off or wrong."""

import bz2
import gzip
import lzma

import pytest

from kompute_dask.errors import InputError
from kompute_dask.readers.knowledge.collection import collect, read_knowledge
from kompute_dask.storage.store import Store
from tests.analysis.releases import succeed
from tests.diseases.invented import tsv
from tests.diseases.test_scores import exomiser_dump, monarch

HOMES = {
    "hp.obo": "obolibrary.org/obo/hp.obo",
    "mp.obo": "https://www.informatics.jax.org/downloads/reports/MPheno_OBO.ontology",
    "phenotype.hpoa": "hpoa/phenotype.hpoa",
    "genes_to_disease.txt": "hpoa/genes_to_disease.txt",
    "HMD_HumanPhenotype.rpt": "informatics.jax.org",
    "mp_hp_test.sssom.tsv": "mh_mapping_initiative",
}
SAVED = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "windows": lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"\r\n",
    "no last line break": lambda content: content.rstrip(b"\n"),
}
SPOILT = {
    "missing": None,
    "empty": lambda content: b"",
    "a web page": lambda content: b"<!DOCTYPE html>\n<html><body>404, not found</body></html>\n",
    "cut in a line": lambda content: content[: content.index(b"\n", len(content) // 2) + 4],
    "cut when packed": lambda content: gzip.compress(content)[:-20],
}


def read(*sources):
    return read_knowledge(collect(map(str, sources)))


@pytest.mark.parametrize("way", SAVED)
def test_files_are_known_by_their_content(knowledge, tmp_path, way):
    (tmp_path / "other/below").mkdir(parents=True)
    for number, path in enumerate(knowledge.iterdir()):
        (tmp_path / f"other/below/download {number}").write_bytes(SAVED[way](path.read_bytes()))
    assert read(tmp_path / "other") == read(knowledge)


@pytest.mark.parametrize("name", HOMES)
@pytest.mark.parametrize("fault", SPOILT)
def test_a_bad_file_is_named_with_where_to_get_it(knowledge, name, fault):
    content = (knowledge / name).read_bytes()
    (knowledge / name).unlink()
    if SPOILT[fault]:
        (knowledge / name).write_bytes(SPOILT[fault](content))
    with pytest.raises(InputError) as refusal:
        read(knowledge)
    assert (str(knowledge / name) if SPOILT[fault] else name.rpartition("test")[2]) in str(refusal.value)
    assert HOMES[name] in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "last"), [("hp.obo", b"\n\n"), ("phenotype.hpoa", b"\n"), ("genes_to_disease.txt", b"http:")]
)
def test_a_cut_that_leaves_whole_rows_is_noticed(knowledge, name, last):
    content = (knowledge / name).read_bytes()
    (knowledge / name).write_bytes(content[: content.index(last, len(content) // 2) + len(last)])
    with pytest.raises(InputError, match=f"{name} is cut short"):
        read(knowledge)


def test_a_malformed_clause_that_scoring_never_uses_changes_nothing(knowledge):
    whole, path = read(knowledge), knowledge / "mp.obo"
    slips = 'def: "never closed\nsynonym: "odd" EXACT\nxref: http://a b "c\nthe rest of a comment\nname:'
    path.write_text(path.read_text().replace("\nname:", f"\n{slips}", 1))
    assert read(knowledge) == whole


def test_an_ontology_is_read_past_escapes_qualifiers_and_remarks(knowledge):
    with (knowledge / "mp.obo").open("a") as file:
        file.write(
            "! a remark\n[Term]\nid: MP:91 ! first\nname: odd\\, \\{very\\} odd\\! ! so\n"
            "alt_id: MP:92\n"
            'def: "is_a: MP:0 ! [no]" [a:b]\nis_a: MP:93 {source="x"} ! next\nis_a: GO:1\n\n'
            "[Term]\nid: MP:93\n\n"
            "[Term]\nid: MP:94\nis_obsolete: true\nreplaced_by: MP:92\n\n"
            "[Typedef]\nid: part_of\nis_a: MP:95\n"
        )
    ontology = read(knowledge).ontology
    assert (ontology.names["MP:91"], ontology.names["MP:93"]) == ("odd, {very} odd!", "MP:93")
    assert ontology.ancestors("MP:94") == {"MP:91", "MP:93"}
    assert "part_of" not in ontology.names
    with (knowledge / "mp.obo").open("a") as file:
        file.write('def: "It breaks o')
    lines = len((knowledge / "mp.obo").read_text().splitlines())
    with pytest.raises(InputError, match=f"cut short at line {lines}"):
        read(knowledge)


def test_the_command_exits_2_and_writes_nothing(cli, world, knowledge, calls, tmp_path):
    rows = [(*pair, *figures) for pair, figures in world.pairs.items()]
    extras = {
        "cut.tar.gz": (monarch(10 * rows)[:-30], "cut short", "zenodo"),
        "cut.pg": (exomiser_dump(rows)[:-30], "cut short", "zenodo"),
        "solr.csv": (
            b"mp_id,mp_term,hp_id,hp_term\nMP:1,a,HP:1,b\n",
            "without their Jaccard index",
            "zenodo",
        ),
        "calls.txt": (calls.read_bytes(), "no knowledge file", "fetch --knowledge"),
        "again.obo": ((knowledge / "hp.obo").read_bytes(), "both hold", "Give one"),
        "absent.hpoa": (None, "no such file", "hpoa/phenotype.hpoa"),
    }
    for name, (content, *phrases) in extras.items():
        if content:
            (tmp_path / name).write_bytes(content)
        outcome = cli("diseases", calls, "--knowledge", knowledge, tmp_path / name, "--out", tmp_path / "out")
        assert outcome.exit_code == 2
        assert all(phrase in outcome.stderr for phrase in (name, *phrases)), outcome.stderr
        assert not list(tmp_path.glob("out/**/*.parquet"))


@pytest.mark.parametrize(
    ("text", "message"),
    [("gene_symbol,p\nA,1\n", "no column mp_term_id"), ("gene_symbol,mp_term_id\nA,deaf\n", "No row")],
)
def test_a_table_without_calls_is_refused(cli, knowledge, calls, tmp_path, text, message):
    calls.write_text(text)
    outcome = cli("diseases", calls, "--knowledge", knowledge, "--out", tmp_path / "out")
    assert outcome.exit_code == 2
    assert message in outcome.stderr


def test_a_folder_may_be_linked_or_on_s3(knowledge, tmp_path, s3_bucket):
    (tmp_path / "link").symlink_to(knowledge)
    for path in knowledge.iterdir():
        Store.at(s3_bucket).write_bytes(f"k/{path.name}", path.read_bytes())
    assert read(tmp_path / "link") == read(f"{s3_bucket}/k/") == read(knowledge)


def test_paths_may_follow_one_option_or_several_and_hold_commas(cli, knowledge, calls, tmp_path):
    (knowledge / "notes.txt").write_text(tsv(("some", "notes")))
    (tmp_path / "a,b").mkdir()
    moved = [(knowledge / name).rename(tmp_path / "a,b" / name) for name in ("hp.obo", "mp.obo")]
    options = (f"--knowledge={moved[0]}", moved[1], "--out", tmp_path / "out", "--knowledge", knowledge)
    assert "notes.txt" in succeed(cli, "diseases", calls, *options).stderr
    assert "--knowledge is needed" in cli("diseases", calls, "--out", tmp_path / "out").stderr
