"""A loopback relay that keeps a copy of what the tests' driver sends to their scheduler."""

import contextlib
import select
import socket
import socketserver
import threading

from tests.cluster.processes import LOOPBACK


@contextlib.contextmanager
def recording_relay(port):
    """Yields the relay's address, and a list that gains the bytes sent on each connection."""
    connections = []

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(sent := bytearray())
            with socket.create_connection((LOOPBACK, port)) as scheduler, contextlib.suppress(OSError):
                other = {self.request: scheduler, scheduler: self.request}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    if source is self.request:
                        sent.extend(data)
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Forward) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"tcp://{LOOPBACK}:{server.server_address[1]}", connections
        finally:
            server.shutdown()
