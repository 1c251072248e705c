"""Loopback ports that stay ours while their server is down, and a server to put on one."""

import contextlib
import socket
import struct
import threading
from collections.abc import Callable


def _bind(number: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(("127.0.0.1", number))
    return bound


class Port:
    """A port that refuses connections until a server with SO_REUSEADDR listens on it.

    It is held bound, so Linux gives it to nobody else in the meantime.
    """

    def __init__(self) -> None:
        self._holder = _bind(0)
        self.number: int = self._holder.getsockname()[1]
        self.address = f"127.0.0.1:{self.number}"

    def release(self) -> None:
        self._holder.close()


def hang_up(connection: socket.socket) -> None:
    """Ends a connection and wakes any thread that is blocked on it."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Server:
    """Runs `serve` in a thread for each connection. It restarts on the same port."""

    def __init__(self, serve: Callable[[socket.socket], None]) -> None:
        self.port = Port()
        self._serve = serve
        self._running: tuple[socket.socket, threading.Thread] | None = None
        self._connections: set[socket.socket] = set()

    def start(self) -> None:
        if self._running is None:
            listener = _bind(self.port.number)
            listener.listen(1024)
            acceptor = threading.Thread(target=self._accept, args=(listener,), daemon=True)
            self._running = listener, acceptor
            acceptor.start()

    def stop(self) -> None:
        if self._running is not None:
            (listener, acceptor), self._running = self._running, None
            hang_up(listener)
            acceptor.join()
            listener.close()
        for connection in self._connections.copy():
            hang_up(connection)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._run, args=(connection,), daemon=True).start()

    def _run(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._serve(connection)
        self._connections.discard(connection)
