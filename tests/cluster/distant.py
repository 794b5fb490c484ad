"""A door on loopback to the tests' S3 server, which delays, counts and, on request, refuses what passes."""

import contextlib
import http.client
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.cluster.processes import LOOPBACK

_OF_THE_CONNECTION = ("connection", "expect", "transfer-encoding")


class Request(NamedTuple):
    method: str
    path: str
    start: float
    end: float


def in_a_row(requests):
    """The most requests of which each began after the one before had ended. Nobody waits for a heartbeat."""
    count, free_at = 0, 0.0
    for request in sorted(without_heartbeats(requests), key=lambda request: request.end):
        if request.start >= free_at:
            count, free_at = count + 1, request.end
    return count


def without_heartbeats(requests):
    """Their number depends on the time that a run takes."""
    return [request for request in requests if not request.path.endswith("heartbeat.json")]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        super().setup()
        self.store = http.client.HTTPConnection(self.server.store)

    def finish(self):
        self.store.close()
        super().finish()

    def relay(self):
        started, body = time.monotonic(), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay)
        if refusal := self.server.refuse(self):
            status, content = (
                refusal[0],
                f"<Error><Code>{refusal[1]}</Code><Message>No</Message></Error>".encode(),
            )
            headers = [("Content-Length", len(content))]
        else:
            self.store.request(self.command, self.path, body or None, dict(_passed_on(self.headers.items())))
            answer = self.store.getresponse()
            status, content, headers = answer.status, answer.read(), _passed_on(answer.getheaders())
            headers += [] if answer.getheader("Content-Length") else [("Content-Length", len(content))]
        self.server.requests.append(Request(self.command, self.path, started, time.monotonic()))
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


def _passed_on(headers):
    return [(name, value) for name, value in headers if name.lower() not in _OF_THE_CONNECTION]


class _Door(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        """A client that is killed breaks its connections."""


@contextlib.contextmanager
def door(endpoint, delay=0.0):
    """`refuse(request)` may give the status and S3's code with which to answer in the store's place."""
    with _Door((LOOPBACK, 0), _Handler) as server:
        server.store, server.delay = endpoint.removeprefix("http://"), delay
        server.requests, server.refuse = [], lambda request: None
        server.environment = {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
