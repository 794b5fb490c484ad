"""A web server and an FTP server on loopback that fail on request, and count what they send."""

import contextlib
import gzip
import hashlib
import logging
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer


class WebHandler(BaseHTTPRequestHandler):
    """Each GET takes the next of `faults`: a status, "drop" or "stall" half-way, new content, or None."""

    protocol_version = "HTTP/1.1"

    def do_HEAD(self):
        self.answer(self.server.head_faults)

    def do_GET(self):
        self.answer(self.server.faults)

    def answer(self, faults):
        site = self.server
        site.requests.append(self.headers)
        if self.path.startswith("/moved"):
            return self.send(302, {"Location": self.path.removeprefix("/moved")})
        fault = faults.pop(0) if faults else None
        if isinstance(fault, bytes):
            site.content = fault
        if isinstance(fault, int):
            return self.send(fault, {})
        content = gzip.compress(site.content, mtime=0) if site.gzips else site.content
        headers = {"ETag": hashlib.md5(content).hexdigest()} | (
            {"Content-Encoding": "gzip"} if site.gzips else {}
        )
        if not (site.serves_ranges and "Range" in self.headers):
            return self.send(200, headers, content, fault)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        first, last = int(first), int(last or len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return self.send(206, headers, content[first : last + 1], fault)

    def send(self, status, headers, body=b"", fault=None):
        length = len(body)
        body = b"" if self.command == "HEAD" else body[: length // 2] if fault in ("drop", "stall") else body
        self.server.sent += len(body)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length, "Connection": "close"}).items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            step = len(body) // 10 + 1
            for start in range(0, len(body), step):
                time.sleep(self.server.pause)
                self.wfile.write(body[start : start + step])
            if fault == "stall":
                self.rfile.read(1)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def web_site(content):
    with ThreadingHTTPServer(("127.0.0.1", 0), WebHandler) as site:
        vars(site).update(content=content, faults=[], head_faults=[], requests=[], sent=0, pause=0)
        vars(site).update(serves_ranges=True, gzips=False, url=f"http://127.0.0.1:{site.server_port}")
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


@contextlib.contextmanager
def ftp_site(folder, lacking=()):
    """`faults` gives, by command, what to do in turn: a reply, "hang up", "drop" half-way, or None."""
    site = SimpleNamespace(faults={}, starts=[])
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())

    class Handler(FTPHandler):
        authorizer, auth_failed_timeout = DummyAuthorizer(), 0
        proto_cmds = {name: rule for name, rule in FTPHandler.proto_cmds.items() if name not in lacking}  # noqa: RUF012

        def process_command(self, command, *arguments, **options):
            fault = site.faults[command].pop(0) if site.faults.get(command) else None
            if command == "RETR":
                site.starts.append(self._restart_position)
            if fault == "drop":
                with open(arguments[0], "rb") as file:
                    rest = file.read()[self._restart_position :]
                self.push_dtp_data(rest[: len(rest) // 2], cmd=command)
            elif fault == "hang up":
                self.close()
            elif fault:
                self.respond(fault)
            else:
                super().process_command(command, *arguments, **options)

    Handler.authorizer.add_anonymous(str(folder))
    Handler.authorizer.add_user("ann", "hunter@2", str(folder))
    server, stop = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop()), threading.Event()
    site.url = f"ftp://127.0.0.1:{server.address[1]}"

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield site
    finally:
        stop.set()
        thread.join()
