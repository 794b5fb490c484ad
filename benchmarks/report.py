"""The report of a release: its size, the time to make it, and the time to open it.

A release's genes, centres and controls are analysed for a few parameters. Those are then copied under other
names, with their figures dealt out anew among the lines, until the tables have a release's rows.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from time import perf_counter, process_time
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import GB, Bench, Row, SkippedError, gigabytes
from kompute_dask.stages.analyse.calls import associations
from kompute_dask.storage.schemas.results import KEY
from kompute_dask.storage.store import Checksum
from kompute_dask.storage.stored_run import open_stored_run

GENES, RESULTS, PHENOTYPES = 9000, 4_000_000, 300
COPIES_PER_PROCEDURE = 6
_PARAMETER = ("parameter_stable_id", "parameter_name", "phenotype")
_PROCEDURE = ("procedure_stable_id", "procedure_name")
# What belongs to a line's mice stays with the line.
_OF_THE_LINE = (*KEY, "gene_", "allele_", "n_", "window_", "homozygote_")
_IN_UNITS = ("estimate", "lower", "upper", "_se", "_mean")


def run(bench: Bench) -> Iterator[Row]:
    out = _release(bench)
    started = process_time()
    rows = sum(len(part) for part in open_stored_run(out).scan("results"))
    reading = process_time() - started
    usage = bench.command("report", out)
    measured = f"{usage.seconds:.0f} s; {usage.cpu_seconds / reading:.1f} × the CPU of reading them once"
    yield Row(f"`report` on {rows:,} results", measured, "< 120 s", usage.seconds < 120)
    yield Row("its peak memory", gigabytes(usage.driver_memory), "< 1 GB", usage.driver_memory < GB)
    megabytes = (out / "report.html").stat().st_size / 1e6
    yield Row("its size", f"{megabytes:.1f} MB", "< 15 MB", megabytes < 15)
    yield from _opening(out / "report.html")
    usage = bench.command("report", out, "--site", site := bench.work / "site")
    sizes = [path.stat().st_size for path in (site / "index.html", *site.glob("data/*/*"))]
    measured = f"{usage.seconds:.0f} s; {len(sizes):,} files of {sum(sizes) / 1e6:,.0f} MB"
    yield Row("`report --site`", f"{measured}, of which the first page has {sizes[0] / 1e6:.1f}")
    yield from _opening_genes(site)


@contextmanager
def _chromium() -> Iterator[Any]:
    if not (chromium := shutil.which("chromium")):
        raise SkippedError("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


def _opening_genes(site: Path) -> Iterator[Row]:
    """Until the first plots are drawn. The first page is loaded afresh for each gene, and is not counted."""
    with _chromium() as browser:
        page, loaded, costs = browser.new_page(), [], []
        page.on("request", lambda request: loaded.append(Path(unquote(urlsplit(request.url).path))))
        for gene in range(1, 11):
            page.goto("about:blank")
            page.goto((site / "index.html").as_uri())
            page.locator("body.ready").wait_for()
            loaded.clear()
            started = perf_counter()
            page.evaluate(f"location.hash = 'gene?name=Sim{gene}'")
            page.locator("#gene .mutant").first.wait_for()
            costs.append((perf_counter() - started, sum(path.stat().st_size for path in loaded) / 1e6))
    seconds, megabytes = np.max(costs, axis=0)
    measured = f"{seconds:.2f} s, {megabytes:.2f} MB"
    yield Row("opening a gene in it, at worst of ten", measured, "< 1 s, < 1 MB", max(seconds, megabytes) < 1)


def _opening(report: Path) -> Iterator[Row]:
    with _chromium() as browser:
        views = {
            "its summary": "",
            "its calls": "#calls",
            "a gene": "#gene?name=Sim1",
            "a search": "#search?for=trait",
        }
        for what, view in views.items():
            page, started = browser.new_page(), perf_counter()
            page.goto(report.as_uri() + view)
            page.locator(".listing .row").first.wait_for()
            seconds = perf_counter() - started
            yield Row(f"opening it on {what}", f"{seconds:.1f} s", "< 3 s", seconds < 3)
            page.close()


def _release(bench: Bench) -> Path:
    sizes = {"n_centres": bench.scaled(12), "n_genes": bench.scaled(GENES, 100), "n_controls": 6775}
    kinds = {"n_parameters": 3, "n_categorical": 1, "n_hearing": 0, "n_time_series": 0}
    observations = bench.simulate("report", **sizes, **kinds, effect_share=0.04)
    knowledge, out = observations.with_name("knowledge"), bench.work / "report-run"
    bench.command("run", observations, "--knowledge", knowledge, "--repeats", 1, "--workers", 2, "--out", out)
    _multiply(out, bench.scaled(RESULTS))
    return out


def _multiply(out: Path, wanted: int) -> None:
    stored, rng = open_stored_run(out), np.random.default_rng(0)
    manifest = json.loads((out / "manifest.json").read_text())

    def write(table: str, path: str, content: pa.Table | pd.DataFrame) -> None:
        pq.write_table(content, out / path) if path.endswith(".parquet") else content.to_csv(out / path)
        files = manifest["stages"][stored.writers(table)[0]]["files"]
        files[path] = asdict(Checksum.of((out / path).read_bytes()))

    results = stored.read("results", filters=[("method", "in", ["mixed_model", "fisher"])])
    by_parameter = {name: stored.read(name) for name in ("catalog", "genes", "imputed")}
    by_procedure = {
        "false_positives": stored.read("false_positives", filters=[("level", "=", "procedure")]),
        "p_histogram": stored.read("p_histogram"),
    }
    for copy in range(1, wanted // len(results)):
        dealt = _dealt_anew(results, rng)
        tables = by_parameter | {
            "results": dealt,
            "associations": associations(dealt, None, stored.testing.alpha),
        }
        for name, table in (tables | (by_procedure if copy % COPIES_PER_PROCEDURE == 1 else {})).items():
            write(name, f"{name}/part-copy{copy:04}.parquet", _renamed(table, copy))
    names = [f"Phenotype {number}" for number in range(PHENOTYPES)]
    correlation = np.corrcoef(rng.normal(size=(PHENOTYPES, 50)))
    write("correlation.csv", "correlation.csv", pd.DataFrame(correlation, names, names))
    del manifest["stages"]["write-report"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    (out / "report.html").unlink()
    shutil.rmtree(out / "ledger")


def _dealt_anew(results: pa.Table, rng: np.random.Generator) -> pa.Table:
    """Each series' results go to other lines, in other units, with p-values that differ in their digits."""
    kind = (
        results.select([*KEY[:-2], "status"]).to_pandas().groupby([*KEY[:-2], "status"]).ngroup().to_numpy()
    )
    source = np.empty(len(results), int)
    source[np.argsort(kind, stable=True)] = np.lexsort([rng.random(len(results)), kind])
    unit = np.where(pc.equal(results["method"], "fisher"), 1, 10 ** rng.uniform(-2, 2))
    jitter = rng.uniform(0.9, 1, len(results))

    def column(name: str) -> pa.ChunkedArray:
        if name.startswith(_OF_THE_LINE):
            return results[name]
        values = results[name].take(source)
        if name.endswith(_IN_UNITS):
            return pc.multiply(values, unit)
        return pc.multiply(values, jitter) if name.endswith(("_p", "_value")) else values

    return pa.table({name: column(name) for name in results.column_names})


def _renamed(table: pa.Table, copy: int) -> pa.Table:
    suffixes = dict.fromkeys(_PARAMETER, copy) | dict.fromkeys(_PROCEDURE, (copy - 1) // COPIES_PER_PROCEDURE)
    for name in suffixes.keys() & table.column_names:
        renamed = pc.binary_join_element_wise(table[name], f"copy {suffixes[name]}", ", ")
        table = table.set_column(table.column_names.index(name), name, renamed)
    return table
