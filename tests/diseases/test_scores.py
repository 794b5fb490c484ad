"""Scores against the slow formula and against the IMPC's own."""

import gzip
import io
import json
import math
import random
import tarfile

import dask.dataframe as dd
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.stages.diseases import knowledge as reading
from kompute_dask.stages.diseases import models, scoring
from tests.analysis.releases import succeed
from tests.diseases.invented import World, gene_files, hpoa, obo, scored, tsv, write


def assert_scores(found, expected):
    """Every pair that matches is there, and any other that is there scores 0."""
    assert (expected > 0).sum() > 50
    assert set(expected.index[expected > 0]) <= set(found.index)
    assert found.score.to_numpy() == pytest.approx(expected[found.index].to_numpy(), abs=1e-9)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_scores_from_ontologies_follow_the_formula_however_the_work_is_cut(cli, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(scoring, "_RUN", seed)
    monkeypatch.setattr(models, "MODELS_PER_UNIT", 9 * seed)
    world = World.draw(seed)
    world.calls.to_csv(tmp_path / "calls.csv")
    files = write(tmp_path / "k", world.files()).iterdir()
    succeed(
        cli,
        "diseases",
        tmp_path / "calls.csv",
        "--knowledge",
        *files,
        "--top-diseases",
        30,
        "--out",
        tmp_path / "out",
    )
    assert scored(tmp_path / "out").approximate.all()
    assert_scores(scored(tmp_path / "out"), world.scores())


def monarch(rows):
    header = ("subject_id", "subject_label", "object_id", "object_label", "ancestor_information_content")
    table = tsv(
        (*header, "jaccard_similarity", "dice_similarity"),
        *((h, f"{h}!", m, f"{m}!", ic, j, None) for h, m, j, ic in rows),
    )
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"log.yaml": "versions:\n", "mpa_ic.tsv": "MP:1\t2.0\n", "all.tsv": table}.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def owltools(rows):
    lines = ((h.replace(":", "_"), m.replace(":", "_"), j, ic, "HP_0000001;") for h, m, j, ic in rows)
    return gzip.compress(tsv(*lines).encode())


def exomiser_dump(rows):
    return "".join(
        f"{n}|{h}|{h}!|{m}|{m}!|{j}|{ic}|1|HP:1|x\n" for n, (h, m, j, ic) in enumerate(rows)
    ).encode()


def mouse_first(rows):
    return tsv(("subject_id", "object_id", "simj", "ic"), *((m, h, j, ic) for h, m, j, ic in rows)).encode()


@pytest.mark.parametrize("layout", [monarch, owltools, exomiser_dump, mouse_first])
def test_a_table_of_similarities_gives_exact_scores(
    cli, world, knowledge, calls, tmp_path, monkeypatch, layout
):
    monkeypatch.setattr("kompute_dask.readers.knowledge.similarities._BLOCK_BYTES", 5000)
    monkeypatch.setattr(reading, "_ROWS_PER_PIECE", 30)
    # Rounded so that many matches tie, and shuffled, since the first of them makes the ideal model.
    rows = [(h, m, math.ceil(2 * j) / 2, round(ic)) for (h, m), (j, ic) in world.pairs.items()]
    random.Random(0).shuffle(rows)
    (knowledge / "download").write_bytes(layout(rows))
    for name in ("hp.obo", "mp.obo", "mp_hp_test.sssom.tsv"):
        (knowledge / name).unlink()
    succeed(cli, "diseases", calls, "--knowledge", knowledge, "--top-diseases", 30, "--out", tmp_path / "out")
    found = scored(tmp_path / "out")
    assert not found.approximate.any()
    assert_scores(found, world.scores({(h, m): math.sqrt(j * ic) for h, m, j, ic in rows if ic >= 2.5}))
    mark = "!" if layout in (monarch, exomiser_dump) else ""
    assert found.matched_hp_names.dropna().str.fullmatch(rf"(HP:\d+{mark}(; )?)+").all()
    assert not list(tmp_path.glob("out/work/diseases/similarities/*"))


def test_known_pairs_the_best_others_and_their_terms(cli, world, knowledge, calls, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_RUN", 4)
    outcome = succeed(
        cli, "diseases", calls, "--knowledge", knowledge, "--top-diseases", 2, "--out", tmp_path / "out"
    )
    found, expected = scored(tmp_path / "out"), world.scores()
    is_known = expected.index.map(lambda key: key[2] in world.known[key[0]]).to_numpy(bool)
    assert set(found.index[found.known]) == set(expected.index[is_known])
    assert (found.score[found.known] == 0).any()
    best = expected[~is_known & (expected > 0)].groupby(level=[0, 1]).nlargest(2)
    assert sorted(found.score[~found.known]) == pytest.approx(sorted(best))

    terms = world.calls.groupby(["marker_symbol", "zygosity"]).mp_term_id.agg(set)
    for key, row in found[found.score > 0].iterrows():
        pairs = {
            (h, m): s
            for (h, m), s in world.table.items()
            if h in world.diseases[key[2]] and m in terms[key[:2]]
        }
        hp, mp = row.matched_hp_ids.split("; "), row.matched_mp_ids.split("; ")
        assert (set(hp), set(mp)) == tuple(map(set, zip(*pairs, strict=True)))
        assert max(s for (h, _), s in pairs.items() if h == hp[0]) == pytest.approx(max(pairs.values()))
        assert row.matched_mp_names.split("; ") == [f"name of {term}" for term in mp]

    modelled = {(gene, disease) for gene, _, disease in expected.index[is_known & (expected >= 50)]}
    (counts,) = pd.read_parquet(tmp_path / "out/disease_counts").itertuples()
    assert counts.modelled_pairs == len(modelled) > 0
    assert (counts.modelled_genes, counts.modelled_diseases) == tuple(
        len(set(side)) for side in zip(*modelled, strict=True)
    )
    assert counts.known_pairs == sum(map(len, world.known.values()))
    assert "does not identify the disease's gene" in outcome.stdout


def test_a_model_is_an_allele_a_zygosity_and_a_life_stage(world, knowledge, client):
    first, second, third = sorted(set(world.calls.mp_term_id))[:3]
    gene = max(world.known, key=lambda gene: len(world.known[gene]))
    rows = [
        ("a", "homozygote", "E9.5", first),
        ("a", "Homozygous", "E18.5", f"{first},{second}"),
        ("a", "homozygote", "Early adult", second),
        ("a", "homozygote", None, third),
        ("a", "heterozygote", "Early adult", first),
        ("b", "homozygote", "Early adult", "MPATH:134"),
    ]
    calls = pd.DataFrame(rows, columns=["allele_symbol", "zygosity", "life_stage_name", "mp_term_id"])
    # The gene has been renamed since the orthologues were listed.
    calls = calls.assign(marker_symbol="Renamed", marker_accession_id=f"MGI:{list(world.known).index(gene)}")
    found = kd.diseases(calls, knowledge=knowledge, top_diseases=0, client=client)
    assert set(found.disease_id) == set(world.known[gene])
    assert found.groupby(["allele_symbol", "zygosity", "life_stage_name"]).n_model_terms.max().to_dict() == {
        ("a", "homozygote", "Embryo"): 2,
        ("a", "homozygote", "Early adult"): 2,
        ("a", "heterozygote", "Early adult"): 1,
        ("b", "homozygote", "Early adult"): 0,
    }


def test_old_ids_denials_and_the_other_list_of_orthologues_change_nothing(world, knowledge, client):
    expected = kd.diseases(world.calls, knowledge=list(knowledge.iterdir()), client=client)
    merged, replaced = world.calls.mp_term_id[0], world.diseases["ORPHA:0"][0]
    files = world.files()
    files["mp.obo"] = files["mp.obo"].replace(f"id: {merged}\n", f"id: {merged}\nalt_id: MP:0000999\n")
    files["hp.obo"] += f"[Term]\nid: HP:0000999\nis_obsolete: true\nreplaced_by: {replaced}\n"
    files["phenotype.hpoa"] = files["phenotype.hpoa"].replace(replaced, "HP:0000999", 1)
    for qualifier, frequency in (("NOT", ""), ("", "0/9"), ("", "HP:0040285"), ("", "0%")):
        denial = ("ORPHA:1", "Name of ORPHA:1", qualifier, replaced, "", "", "", frequency, *[""] * 4)
        files["phenotype.hpoa"] += tsv(denial)
    header = ("DB Class Key", "NCBI Taxon ID", "Symbol", "EntrezGene ID", "Mouse MGI ID")
    pairs = (
        ((n, 10090, gene, 900 + n, f"MGI:{n}"), (n, 9606, gene.upper(), n, ""))
        for n, gene in enumerate(world.known)
    )
    files["HOM_MouseHumanSequence.rpt"] = tsv(header, *(row for pair in pairs for row in pair))
    files["HMD_HumanPhenotype.rpt"] = files["HMD_HumanPhenotype.rpt"].replace("\t1\t", "\t77\t")
    calls = dd.from_pandas(world.calls.replace(merged, "MP:0000999").assign(note=1).iloc[::-1], npartitions=3)
    found = kd.diseases(client.persist(calls), knowledge=write(knowledge, files), client=client)
    pd.testing.assert_frame_equal(found, expected)


def test_a_rerun_redoes_only_what_is_missing(cli, knowledge, calls, tmp_path):
    command = ("diseases", calls, "--knowledge", knowledge, "--out", tmp_path / "out")
    assert "score-models" in succeed(cli, *command, "--dry-run").stdout
    succeed(cli, *command)
    before, kept = scored(tmp_path / "out"), tmp_path / "out/work/diseases/diseases.parquet"
    written = kept.stat().st_mtime_ns
    for lost in ("disease_models/part-00000.parquet", "work/diseases/models.parquet"):
        (tmp_path / "out" / lost).unlink()
    succeed(cli, *command)
    pd.testing.assert_frame_equal(scored(tmp_path / "out"), before)
    assert kept.stat().st_mtime_ns == written

    (knowledge / "hp.obo").write_text(obo({"HP:0000001": []}))
    assert "--overwrite" in cli(*command).stderr
    assert "hp.obo lacks" in cli(*command, "--overwrite").stderr
    pd.testing.assert_frame_equal(scored(tmp_path / "out"), before)
    steps = json.loads((tmp_path / "out/manifest.json").read_text())["stages"]
    assert steps["read-knowledge"]["notes"]["knowledge_versions"]["hp.obo"] == "releases/2020-02-02"


def test_the_412_scores_of_the_impcs_scorer(shared_data, client, tmp_path):
    expected = pd.read_csv(shared_data / "expected/phenodigm_scores.csv.gz")
    diseases = dict(zip(expected["query"], expected.hp_terms.str.split("|"), strict=True))
    files = gene_files(dict.fromkeys(expected.model, diseases)) | {"phenotype.hpoa": hpoa(diseases)}
    calls = expected[["model", "mp_terms"]].set_axis(["gene_symbol", "mp_term_id"], axis=1)
    knowledge = [write(tmp_path, files), shared_data / "calls/hp_mp_similarities.csv.gz"]
    found = kd.diseases(calls, knowledge=knowledge, client=client).set_index(["gene_symbol", "disease_id"])
    found = found.loc[list(zip(expected.model, expected["query"], strict=True))]
    assert len(found) == 412
    for ours, theirs in {"score": "score", "max_score": "max_norm", "average_score": "avg_norm"}.items():
        assert found[ours].to_numpy() == pytest.approx(expected[theirs].to_numpy(), abs=1e-6, rel=0)
