"""A link to a test's PostgreSQL that can be held up or cut."""

import socket
import threading
from contextlib import suppress

SOCKET_NAME = ".s.PGSQL.5432"


class Relay:
    """A reply stops at the first part that has `marker`, until `goes_on` is set."""

    def __init__(self, cluster, marker=None):
        self.server, self.marker = cluster.postgres.folder / SOCKET_NAME, marker
        self.is_held, self.goes_on = threading.Event(), threading.Event()
        self.is_whole = threading.Event()
        self.is_whole.set()
        self.conninfo = f"{cluster.conninfo} host={cluster.folder}"
        self.listener = socket.create_server(str(cluster.folder / SOCKET_NAME), family=socket.AF_UNIX)
        threading.Thread(target=self.accept, daemon=True).start()

    def cut(self):
        """As in a partition, neither end is told: what they send just does not arrive until `mend`."""
        self.is_whole.clear()

    def mend(self):
        self.is_whole.set()

    def accept(self):
        with suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
                server.connect(str(self.server))
                for ends in (client, server, False), (server, client, True):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, sink, is_reply):
        with suppress(OSError), source:
            while part := source.recv(65536):
                if is_reply and self.marker and self.marker in part:
                    self.is_held.set()
                    self.goes_on.wait()
                self.is_whole.wait()
                sink.sendall(part)
            self.is_whole.wait()
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.goes_on.set()
        self.mend()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
