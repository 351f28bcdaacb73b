"""Stands between the client and the real server, to count traffic and to break the link."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def serving(handle):
    """Yields the port of a loopback server that passes each connection to ``handle``."""

    def handler(connection, *_):
        with suppress(OSError):
            handle(connection)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class Link:
    """One connection: what the client has ``sent``, and how many bytes it has ``received``."""

    def __init__(self):
        self.sent = b""
        self.received = 0


class Relay:
    """``fault(link)`` is asked before each piece of a reply. It may give one of the faults."""

    CUT, STALL, TRICKLE = "cut", "stall", "trickle"

    def __init__(self, server_port):
        self.links = []
        self.fault = lambda link: None
        self.closed = threading.Event()
        self._is_stalled = False
        self._server_port = server_port

    @property
    def traffic(self):
        """The server's list of devices is left out, since it grows with every earlier test."""
        links = [link for link in self.links if b"host:devices" not in link.sent]
        return sum(len(link.sent) + link.received for link in links)

    def stall(self):
        self._is_stalled = True

    def handle(self, client):
        self.links.append(link := Link())
        with socket.create_connection(("127.0.0.1", self._server_port)) as server:
            threading.Thread(
                target=self._requests, args=[client, server, link], daemon=True
            ).start()
            try:
                self._replies(server, client, link)
            finally:
                server.shutdown(socket.SHUT_RDWR)

    def _requests(self, client, server, link):
        with suppress(OSError):
            while (data := client.recv(1 << 16)) and self._flows():
                link.sent += data
                server.sendall(data)
        with suppress(OSError):
            self._flows()
            server.shutdown(socket.SHUT_RDWR)

    def _replies(self, server, client, link):
        while data := server.recv(1 << 14):
            fault = self.fault(link)
            self._is_stalled |= fault == self.STALL
            if fault == self.CUT or not self._flows():
                return
            link.received += len(data)
            if fault == self.TRICKLE:
                for byte in data:
                    client.sendall(bytes([byte]))
                    self.closed.wait(0.1)
            else:
                client.sendall(data)

    def _flows(self):
        """A stall holds every connection, both ways, and tells neither end."""
        return not (self._is_stalled and self.closed.wait())
