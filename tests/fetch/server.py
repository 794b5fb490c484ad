"""A stand-in for the IMPC's Solr on loopback, with its defaults and its faults."""

import contextlib
import json
import random
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PHRASE = r'"(?:[^"\\]|\\.)*"'
FILTER = re.compile(rf"(\w+):(?:{PHRASE}|\({PHRASE}(?: OR {PHRASE})*\))")


class FakeSolr(ThreadingHTTPServer):
    """`fault(request_number, parameters)` may name a fault: an HTTP status, or a key of `Handler.send`."""

    def __init__(self, documents):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/solr"
        self.documents = documents
        self.pipeline = []  # the documents of that core
        self.files = {}  # served under /files/
        self.requests = []
        self.row_cap = 100_000
        self.sorts = True
        self.fault = lambda number, parameters: None

    def answer(self, parameters, documents):
        def option(name, default):
            return type(default)(parameters.get(name, [default])[0])

        matches = list(documents)
        for text in parameters.get("fq", []):
            if not (parsed := FILTER.fullmatch(text)):
                raise ValueError(f"Cannot parse {text}")
            values = {re.sub(r"\\(.)", r"\1", phrase[1:-1]) for phrase in re.findall(PHRASE, text)}
            matches = [document for document in matches if document.get(parsed[1]) in values]
        random.Random(len(self.requests)).shuffle(matches)
        if self.sorts and option("sort", "") == "id asc":
            matches.sort(key=lambda document: document["id"])
        start, fields = option("start", 0), option("fl", "").split(",")
        page = matches[start : start + min(option("rows", 10), self.row_cap)]
        docs = [{field: document[field] for field in fields if field in document} for document in page]
        reply = {
            "responseHeader": {"status": 0},
            "response": {"numFound": len(matches), "start": start, "docs": docs},
        }
        if option("facet", "") == "on":
            field, limit = option("facet.field", ""), option("facet.limit", 100)
            counts = Counter(document[field] for document in matches if field in document)
            flat = [item for pair in counts.most_common(None if limit < 0 else limit) for item in pair]
            reply["facet_counts"] = {"facet_fields": {field: flat}}
        return reply


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        parameters = parse_qs(address.query)
        self.server.requests.append(parameters)
        fault = self.server.fault(len(self.server.requests), parameters)
        cores = {
            "/solr/experiment/select": self.server.documents,
            "/solr/pipeline/select": self.server.pipeline,
        }
        file = self.server.files.get(address.path.removeprefix("/files/"))
        if address.path not in cores and file is None:
            fault = 404
        elif len(self.path) > 8192:
            fault = 414
        if isinstance(fault, int):
            return self.send({"error": {"msg": "something is amiss", "code": fault}}, fault)
        try:
            return self.send(file or self.server.answer(parameters, cores[address.path]), 200, fault)
        except ValueError as error:
            return self.send({"error": {"msg": str(error), "code": 400}}, 400)

    def send(self, reply, status, fault=None):
        if fault == "silence":
            self.rfile.read(1)  # until the client gives up
        if fault in ("silence", "hang up"):
            return
        if fault in ("partial", "empty"):
            reply["response"]["docs"] = []
            reply["responseHeader"]["partialResults"] = fault == "partial"
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        body = b"<html>Down for maintenance</html>" if fault == "html" else body
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut short" else body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(documents):
    with FakeSolr(documents) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
