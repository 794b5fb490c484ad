"""Download and check the files that `--knowledge` and `--mp-terms` take, one per unit."""

import json
import tempfile
import urllib.parse
from http import HTTPStatus
from pathlib import Path

import pyarrow as pa

from kompute_dask.config.fetch import FetchSettings
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.knowledge import annotations, kinds
from kompute_dask.readers.knowledge.files import identify
from kompute_dask.readers.knowledge.kinds import KnowledgeSource
from kompute_dask.readers.knowledge.ontology import read_ontology
from kompute_dask.readers.mp_terms import DIRECTIONS
from kompute_dask.readers.tables import InputFile
from kompute_dask.readers.tables.input_file import reaching
from kompute_dask.storage import web
from kompute_dask.storage.retry import retrying
from kompute_dask.storage.schemas.diseases import KNOWLEDGE_FILES
from kompute_dask.storage.store import Checksum, Store

TERM_MAP_FILE = "parameter_to_mp.json"
_TERM_FIELDS = tuple(f"{direction}_mp_{part}" for direction in DIRECTIONS for part in ("id", "term"))
# Far more than the core holds: one request needs no sort key, and cannot mix two releases.
_ALL_ROWS = 5_000_000
_READERS = {
    kinds.MOUSE_ONTOLOGY: read_ontology,
    kinds.HUMAN_ONTOLOGY: read_ontology,
    kinds.DISEASES: annotations.read_diseases,
    kinds.DISEASE_GENES: annotations.read_disease_genes,
    kinds.ORTHOLOGUES: annotations.read_orthologues,
    kinds.MAPPINGS: annotations.read_mappings,
}


def fetch_knowledge(run: ActiveRun, settings: FetchSettings) -> list[str]:
    wanted = {kinds.saved_as(address): (kind, address) for kind in _READERS for address in kind.addresses}
    if settings.knowledge_url:
        wanted = {name: (kind, f"{settings.knowledge_url}/{name}") for name, (kind, _) in wanted.items()}
    wanted[TERM_MAP_FILE] = kinds.TERM_MAP, f"{settings.solr_url}/pipeline/select"
    run.claim(wanted)
    units = [
        Unit(name, _download, (name, *source, settings.solr_timeout), seconds=5, on_driver=True)
        for name, source in wanted.items()
    ]
    identity = {"inputs": [address for _, address in wanted.values()]}
    files = [receipt.data for receipt in run.execute(Step("download-knowledge", identity, units)).receipts]
    listing = Unit("list", _list, (files,), 0.1, on_driver=True)
    run.execute(Step("list-knowledge", {}, [listing], after=["download-knowledge"]))
    versions = ", ".join(f"{file['file']} {file['version']}" for file in files[:3] if file["version"])
    return [f"Fetched {len(files)} files for --knowledge and --mp-terms ({versions}): {run.out.url}"]


def _download(_: Store, name: str, kind: KnowledgeSource, address: str, timeout: float) -> Output:
    if kind is kinds.TERM_MAP:
        fields = ",".join(("pipeline_stable_id", "parameter_stable_id", *_TERM_FIELDS))
        query = urllib.parse.urlencode({"q": "*:*", "wt": "json", "rows": _ALL_ROWS, "fl": fields})
        reply, date = retrying(lambda: _get(f"{address}?{query}", name, timeout), address)
        content, version = _term_documents(reply, address), None
    else:
        content, date = retrying(lambda: _get(address, name, timeout), address)
        version = _checked_version(content, kind, address)
    data = {"file": name, "address": address, "version": version or date, "md5": Checksum.of(content).md5}
    return Output({name: content}, data=data)


def _get(url: str, name: str, timeout: float) -> tuple[bytes, str | None]:
    """The content, and the server's date for it."""
    with reaching(url), web.request("GET", url, timeout=timeout) as response, web.talking(url):
        if response.status != HTTPStatus.OK:
            raise InputError(
                f"{url.partition('?')[0]} does not give {name} (HTTP {response.status}). If it has moved, "
                "download the files yourself: --knowledge takes any folder that holds them."
            )
        return response.read(), response.headers.get("Last-Modified") or response.headers.get("Date")


def _checked_version(content: bytes, kind: KnowledgeSource, address: str) -> str | None:
    """Read the file as `diseases` will, so that nothing wrong or cut off is kept."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, address.rpartition("/")[2])
        path.write_bytes(content)
        try:
            file = identify(InputFile(str(path)))
            if file.kind is not kind:
                raise file.refusal(f"does not hold {kind.title}")
            _READERS[kind](file)
        except InputError as error:
            problem = str(error).replace(str(path), address).removesuffix(kinds.advice_on(kind))
            raise InputError(f"{problem}Try again later, or download it yourself.") from None
    return file.version


def _term_documents(reply: bytes, address: str) -> bytes:
    """The documents of the pipeline core that have any term, as a Solr reply."""
    try:
        response = json.loads(reply)["response"]
        documents, promised = response["docs"], response["numFound"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{address} does not answer as Solr does. Check --solr-url.") from None
    lines = sorted({json.dumps(doc, sort_keys=True) for doc in documents if doc.keys() & set(_TERM_FIELDS)})
    if len(documents) != promised or not lines:
        raise InputError(
            f"{address} gave {len(documents):,} of its {promised:,} parameters, {len(lines):,} with MP "
            f"terms, so {TERM_MAP_FILE} would not be whole. Check --solr-url."
        )
    return ('{"response": {"docs": [\n' + ",\n".join(lines) + "\n]}}\n").encode()


def _list(_: Store, files: list[dict[str, str | None]]) -> Output:
    table = pa.Table.from_pylist(files, KNOWLEDGE_FILES.arrow)
    return Output({f"{KNOWLEDGE_FILES.name}/{part_name(0)}.parquet": table})
