"""Build one part of a release: its results, assertions and window weights."""

import gzip
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kompute_dask.engine import Output
from kompute_dask.interpret import impc
from kompute_dask.interpret.columns import first_that_holds, is_known, is_one_of, numbers, only
from kompute_dask.interpret.impc_rules import VERDICT_TERMS
from kompute_dask.interpret.impc_terms import as_text
from kompute_dask.methods import FISHER, METHODS_WITH_MICE, MIXED_MODEL, REFERENCE_RANGE
from kompute_dask.readers.knowledge.ontology import Ontology
from kompute_dask.readers.mp_terms import course_of
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import combine
from kompute_dask.stages.publish import statistics
from kompute_dask.stages.publish.assertions import assertions
from kompute_dask.stages.publish.calibrated import calibrated_assertions, calibrated_columns, sexes_listed
from kompute_dask.stages.publish.columns import RESULTS_CSV, STATISTICAL_RESULTS, by_name, flattened, identity
from kompute_dask.stages.publish.models import SeriesDetails
from kompute_dask.stages.publish.sources import Source
from kompute_dask.stages.publish.tags import Tags
from kompute_dask.stages.publish.terms import TermColumns, doc_ids
from kompute_dask.storage.records import ORIGIN, folded_keys
from kompute_dask.storage.schemas.results import ASSOCIATIONS, RESULTS
from kompute_dask.storage.spreadsheet import csv_bytes
from kompute_dask.storage.store import Store

WINDOW_WEIGHTS, WEIGHTS_PER_FILE = "window_weights", 4_000_000
_WEIGHTS = pa.schema(
    dict.fromkeys(("doc_id", "observation_id", "external_sample_id"), cells.LABEL)
    | {"window_weight": pa.float64()}
)
_OF_REFITS = ("response_sd", "joint_p", "has_idle_window")

Columns = dict[str, Any]
# Writes window weights as they come, and returns rows of `STATISTICAL_RESULTS`.
Building = Generator[Output, None, pa.Table]


def piece_path(content: str, part: str) -> str:
    return f"work/publish/{part}.{content}"


def gzipped(content: bytes) -> bytes:
    """Such pieces, joined, are one gzip file."""
    return gzip.compress(content, compresslevel=3, mtime=0)


def build_part(_: Store, name: str, source: Source, ontology: Ontology) -> Iterator[Output]:
    part = _ReleasePart(name, source, ontology)
    results = yield from part.by_impc() if source.has_impc_calls else part.calibrated()
    made = results.filter(is_one_of(results, "status", ["Successful"]))
    asserted = assertions(results, part.terms)
    yield Output(
        {f"{STATISTICAL_RESULTS.name}/{name}.parquet": results},
        {"results": len(results), "successful": len(made), "assertions": len(asserted)},
        temporary={
            piece_path("csv.gz", name): gzipped(csv_bytes(flattened(made, RESULTS_CSV), header=False)),
            piece_path("parquet", name): asserted,
        },
    )


class _ReleasePart:
    def __init__(self, name: str, source: Source, ontology: Ontology) -> None:
        self._name, self._source, self._recorded = name, source, source.lines()
        self._results = source.read(RESULTS.name, self._recorded)
        if source.has_impc_calls:
            self._ruled, names = self._recorded.by_rule(source.terms)
        else:
            self._calls = source.read(ASSOCIATIONS.name, self._recorded)
            named = self._calls.select(["mp_term_id", "mp_term_name"]).drop_null().to_pydict()
            names = dict(zip(*named.values(), strict=True))
        self.terms = TermColumns(source.terms, ontology, VERDICT_TERMS | names)
        summaries = statistics.mouse_summaries(self._recorded)
        self._summaries = pa.table(
            {own: summaries[own] for own in STATISTICAL_RESULTS.names if own in summaries}
        )

    def by_impc(self) -> Building:
        tested = yield from self._tested()
        return pa.concat_tables([tested.filter(self._recorded.keeps_test), self._by_rule()])

    def calibrated(self) -> Building:
        """A row for each of our results. Its origin and counts are those of its line in the records."""
        results, lines = self._results, self._recorded.lines
        course = combine(
            course_of, *(cells.encode(results[name]) for name in ("parameter_stable_id", "summary"))
        )
        keys = folded_keys(pa.table(by_name(results) | {"parameter_stable_id": course}))
        mutants = self._recorded.groups.filter(~self._recorded.is_control)
        origin = mutants.select([*ORIGIN, "pipeline_name", "strain_name", "observation_type"])
        origin = origin.take(pc.index_in(keys, folded_keys(mutants)))
        asserted = calibrated_assertions(results, self._calls)
        columns = identity(
            pa.table(by_name(results.drop_columns(["status", "significant"])) | by_name(origin))
        )
        columns |= self.terms.of_results(results, asserted) | calibrated_columns(results)
        columns |= by_name(self._summaries.take(pc.index_in(folded_keys(results), folded_keys(lines))))
        is_of_mice = is_one_of(results, "method", METHODS_WITH_MICE)
        kind = pc.coalesce(origin["observation_type"], "time_series")
        columns |= {"data_type": pc.if_else(is_of_mice, kind, "line"), "doc_id": doc_ids(columns)}
        yield from self._weights(SeriesDetails(self._source, self._recorded, results, columns["doc_id"]))
        return STATISTICAL_RESULTS.table(columns)

    def _tested(self) -> Building:
        """A row for each line, as if no rule replaced any."""
        recorded, source = self._recorded, self._source
        lines, own = (
            recorded.lines,
            self._results.filter(is_one_of(self._results, "method", METHODS_WITH_MICE)),
        )
        is_numeric = is_one_of(lines, "observation_type", ["unidimensional"]) & recorded.keeps_test
        place = pc.if_else(is_numeric, pc.index_in(folded_keys(lines), folded_keys(own)), None)
        both = pa.concat_tables([own, recorded.fisher_results])
        results = both.take(pc.coalesce(place.cast(pa.int64()), pa.array(len(own) + np.arange(len(lines)))))
        asserted = impc.asserted(
            results, source.settings.alpha, source.terms.listed if source.terms else None
        )
        columns = identity(lines) | by_name(self._summaries) | self.terms.of_results(lines, asserted)
        columns |= {"data_type": lines["observation_type"], "doc_id": doc_ids(columns)}

        is_made = impc.published(results, "p").is_valid().to_numpy()
        is_model, is_fisher, is_range = (
            is_made & is_one_of(results, "method", [method.name])
            for method in (MIXED_MODEL, FISHER, REFERENCE_RANGE)
        )
        details = SeriesDetails(source, recorded, results, columns["doc_id"])
        yield from self._weights(details)
        methods = {statistics.FISHER_METHOD: is_fisher, statistics.RANGE_METHOD: is_range}
        figures = _coalesced(
            statistics.model_columns(results, is_model),
            statistics.fisher_columns(*recorded.fisher),
            {"statistical_method": first_that_holds(methods, None)},
            details.columns,
        )
        blank = np.full(len(lines), np.nan)
        spread, joint_p, is_idle = (details.columns.get(name, blank) for name in _OF_REFITS)
        # Where the window holds every mouse, the IMPC never reports equal variances.
        figures["variance_significant"] = pc.and_(figures["variance_significant"], is_idle != 1)
        change = {
            test: 100 * impc.published(results, f"{test}estimate").to_numpy() / spread
            for test in ("female_", "male_")
        }
        is_call = impc.makes_call(results, asserted)
        is_uncalled = pc.starts_with(lines["procedure_stable_id"], impc.UNCALLED_PROCEDURES).to_numpy()
        columns |= {name: figures[name] for name in STATISTICAL_RESULTS.names if name in figures}
        return STATISTICAL_RESULTS.table(
            columns
            | {f"{test}percentage_change": values for test, values in change.items()}
            | {
                "status": np.where(is_made & ~is_uncalled, "Successful", "NotProcessed"),
                "significant": is_call,
                "mp_term_id": only(columns["mp_term_id"], is_call),
                "phenotype_sex": sexes_listed(only(results["standard_sexes"], is_made)),
                "classification_tag": _tags(
                    results, (is_model, is_fisher, is_range), joint_p, source.settings.alpha
                ),
                "soft_windowing_peaks": pa.array(details.peaks, pa.list_(pa.string())),
                "soft_windowing_doe_note": first_that_holds(
                    {"no note available": is_known(results, "window_l")}, None
                ),
            }
        )

    def _by_rule(self) -> pa.Table:
        ruled, recorded = self._ruled, self._recorded
        lines, line = recorded.groups.take(ruled.group.to_numpy()), ruled.line.to_numpy()
        is_call = ruled.asserted.map(bool).to_numpy(bool)
        columns = identity(lines) | self.terms.of_results(
            lines, pa.array(map(as_text, ruled.asserted), pa.string())
        )
        has_counts = ruled.rule_class.to_numpy() == "embryo"
        columns |= by_name(self._summaries.take(pa.array(line, mask=~has_counts)))
        fixed = {"status": "Successful", "statistical_method": statistics.BY_RULE}
        return STATISTICAL_RESULTS.table(
            columns
            | {name: pa.repeat(text, len(ruled)) for name, text in fixed.items()}
            | {"data_type": ruled.data_type.to_numpy(str), "p_value": ruled.p_value.to_numpy(float)}
            | {"significant": is_call, "effect_size": 1.0 * is_call}
            | {"phenotype_sex": sexes_listed(columns["sex"]), "doc_id": doc_ids(columns)}
        )

    def _weights(self, details: SeriesDetails) -> Iterator[Output]:
        held, written = [_WEIGHTS.empty_table()], 0
        for weights in details.window_weights():
            held += [weights] if len(weights) else []
            if sum(map(len, held)) >= WEIGHTS_PER_FILE:
                yield self._weights_file(held, written)
                held, written = held[:1], written + 1
        if len(held) > 1 or not written:
            yield self._weights_file(held, written)

    def _weights_file(self, held: list[pa.Table], number: int) -> Output:
        path = f"{WINDOW_WEIGHTS}/{self._name}-{number:03}.parquet"
        sink = pa.BufferOutputStream()
        options = {
            "use_dictionary": _WEIGHTS.names[:-1],
            "write_statistics": False,
            "write_batch_size": 1 << 16,
        }
        with pq.ParquetWriter(
            sink, _WEIGHTS, compression="zstd", write_page_checksum=True, **options
        ) as writer:
            for weights in held[1:]:
                writer.write_table(weights, len(weights))
        return Output({path: sink.getvalue().to_pybytes()}, {"weights": sum(map(len, held))})


def _coalesced(*parts: Columns) -> Columns:
    """Merge the columns of methods that each fill their own rows."""
    merged: Columns = {}
    for name, values in (item for part in parts for item in part.items()):
        column = pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values
        merged[name] = pc.coalesce(merged[name], column) if name in merged else column
    return merged


def _tags(results: pa.Table, methods: tuple[np.ndarray, ...], joint_p: np.ndarray, alpha: float) -> pa.Array:
    def of_tests(name: str) -> np.ndarray:
        return np.column_stack(
            [impc.published(results, test + name).to_numpy() for test in impc.TESTS.values()]
        )

    sexes, p, tags = results["standard_sexes"].to_numpy(), of_tests("p"), Tags(alpha)
    low, high = (
        np.column_stack([numbers(results, f"standard_{test}{tail}_p") for test in impc.TESTS.values()])
        for tail in ("low", "high")
    )
    wordings: list[tuple[Any, tuple[np.ndarray, ...]]] = [
        (tags.of_model, (sexes, p, of_tests("estimate")[:, :2], joint_p)),
        (tags.of_fisher, (sexes, p)),
        (tags.of_range, (sexes, low, high)),
    ]
    texts = np.full(len(results), None, object)
    for rows, (word, figures) in zip(methods, wordings, strict=True):
        texts[rows] = list(map(word, *(own[rows].tolist() for own in figures)))
    return pa.array(texts, pa.string())
