"""Disease models: a release's calls against every disease, and a table of similarities of Monarch's size."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import GB, Bench, Row, Usage, gigabytes

MONARCH_HP_TERMS, MONARCH_MATCHES = 18_000, 5000
_TARGET = "< 3 min, < 2 GB a worker"


def run(bench: Bench) -> Iterator[Row]:
    usage = _score(bench, "diseases", bench.shared("knowledge"))
    counts = {key: n for step in bench.stages("diseases").values() for key, n in step["counts"].items()}
    what = f"`diseases`, {counts['genes']:,} genes × {counts['diseases']:,} diseases, from the ontologies"
    yield Row(what, _cost(usage), _TARGET, usage.seconds < 180 and usage.worker_memory < 2 * GB)

    published = pd.read_csv(bench.shared("expected/phenodigm_known_pairs.csv.gz"))
    found = pd.read_parquet(bench.work / "diseases/disease_models", filters=[("known", "=", True)])
    both = published.merge(found.groupby(["gene_symbol", "disease_id"], as_index=False).score.max())
    rho = both.score.corr(both.published_score, method="spearman")
    yield Row(
        f"rank correlation with {len(both):,} published scores", f"{rho:.3f}", "≥ 0.6", bool(rho >= 0.6)
    )
    ours, theirs = (
        f"{scores.mean():.1f} and {(scores >= 50).sum()}" for scores in (both.score, both.published_score)
    )
    yield Row("their mean, and the pairs at 50 or more", f"{ours}; published {theirs}")


def large_table(bench: Bench) -> Iterator[Row]:
    """The peer is Arrow's parser alone on the same file."""
    path = bench.work / "HP_vs_MP.tsv.gz"
    rows = _write_table(bench, path)
    started = process_time()
    for _ in pyarrow.csv.open_csv(
        path, pyarrow.csv.ReadOptions(use_threads=False), pyarrow.csv.ParseOptions(delimiter="\t")
    ):
        pass
    parsing = process_time() - started
    usage = _score(bench, "large-table", bench.shared("knowledge"), path)
    measured = f"{_cost(usage)}; {usage.cpu_seconds / parsing:.1f} × the CPU of parsing it"
    yield Row(
        f"`diseases` with {rows:,} similarities", measured, "< 2 GB a worker", usage.worker_memory < 2 * GB
    )


def _score(bench: Bench, out: str, *knowledge: Path) -> Usage:
    calls = pd.read_csv(bench.shared("calls/gene_mp_calls_dr15.1.csv.gz"))
    genes = calls.marker_symbol.unique()
    calls[calls.marker_symbol.isin(genes[: bench.scaled(len(genes))])].to_csv(bench.work / "calls.csv")
    return bench.command("diseases", "calls.csv", "--knowledge", *knowledge, "--workers", 2, "--out", out)


def _cost(usage: Usage) -> str:
    memory = f"{gigabytes(usage.worker_memory)} a worker, {gigabytes(usage.driver_memory)} the driver"
    return f"{usage.seconds:.0f} s ({usage.cpu_seconds:.0f} s of CPU), {memory}"


def _write_table(bench: Bench, path: Path) -> int:
    """Random figures for real terms, in Monarch's columns, cut as it is at an information content of 1.5."""
    rng = np.random.default_rng(0)
    texts = (gzip.decompress(bench.shared(f"knowledge/{name}.obo.gz").read_bytes()) for name in ("hp", "mp"))
    hp, mp = (pa.array(re.findall(r"^id: ([HM]P:\d+)", text.decode(), re.MULTILINE)) for text in texts)
    terms = np.arange(bench.scaled(MONARCH_HP_TERMS))
    with gzip.open(path, "wb", compresslevel=1) as file:
        for number, block in enumerate(np.array_split(terms, 1 + len(terms) // 100)):
            subjects = hp.take(np.repeat(block, MONARCH_MATCHES))
            objects = mp.take(np.concatenate([rng.choice(len(mp), MONARCH_MATCHES, False) for _ in block]))
            table = {
                **{
                    "subject_id": subjects,
                    "subject_label": subjects,
                    "object_id": objects,
                    "object_label": objects,
                },
                "ancestor_information_content": np.round(1.5 + rng.exponential(1.5, len(objects)), 6),
                "jaccard_similarity": np.round(rng.beta(2, 6, len(objects)), 6),
            }
            options = pyarrow.csv.WriteOptions(
                include_header=not number, delimiter="\t", quoting_style="none"
            )
            pyarrow.csv.write_csv(pa.table(table), file, options)
    return len(terms) * MONARCH_MATCHES
