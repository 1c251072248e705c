"""A scripted application for a sidecar to push to."""

import json
import socket
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, BinaryIO
from urllib.parse import unquote_to_bytes

from .ports import Server, reset_on_close
from .support import PATIENCE_S, wait_until


class Fault(Enum):
    HANG = "no answer, until the caller gives up or the application stops"
    RESET = "a TCP reset, as from a crash"


HANG, RESET = Fault.HANG, Fault.RESET


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes | str = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    def encode(self) -> bytes:
        body = self.body.encode() if isinstance(self.body, str) else self.body
        headers = {"Content-Length": str(len(body)), **self.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {self.status} Scripted\r\n{lines}\r\n".encode("latin-1") + body


@dataclass
class Call:
    """One request. Times are from time.monotonic(); `status` is None until it is answered."""

    method: str
    path: str
    headers: list[tuple[str, str]]
    body: bytes
    started: float
    ended: float | None = None
    status: int | None = None

    def header(self, name: str) -> str | None:
        name = name.lower()
        return next((value for found, value in self.headers if found.lower() == name), None)

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def id(self) -> str | None:
        return self.header("Outrider-Id")

    @property
    def key(self) -> bytes | None:
        key = self.header("Outrider-Key")
        return None if key is None else unquote_to_bytes(key)

    @property
    def attempt(self) -> int:
        return int(self.header("Outrider-Attempt") or "")

    @property
    def partition(self) -> int:
        return int(self.header("Outrider-Partition") or "")

    @property
    def offset(self) -> int:
        return int(self.header("Outrider-Offset") or "")

    @property
    def acked(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


Answer = Callable[[Call], int | Reply | Fault]


def _read_call(stream: BinaryIO) -> Call | None:
    """None if the connection ends first. Raises on anything that is not valid HTTP."""
    lines = []
    while (line := stream.readline()) != b"\r\n":
        if not line.endswith(b"\n"):
            return None
        assert line.endswith(b"\r\n") and b"\r" not in line[:-2], f"a bare CR or LF in {line!r}"
        lines.append(line[:-2].decode("latin-1"))
    method, path, _ = lines[0].split(" ")
    fields = (text.split(":", 1) for text in lines[1:])
    headers = [(name, value.strip(" \t")) for name, value in fields]
    (size,) = [int(value) for name, value in headers if name.lower() == "content-length"] or [0]
    body = stream.read(size)
    return Call(method, path, headers, body, time.monotonic()) if len(body) == size else None


class App:
    """Answers each call by `answer`, which a test may replace at any time.

    `answer` runs in the connection's own thread, so it may block. It returns a status, a Reply,
    HANG or RESET. If it raises, or a request is not valid HTTP, `close` raises.
    """

    def __init__(self, answer: Answer | None = None) -> None:
        self.answer: Answer = answer or (lambda _: 200)
        self.calls: list[Call] = []
        self.most_in_flight = 0
        self._in_flight = 0
        self._lock = threading.Lock()
        self._errors: list[str] = []
        self._server = Server(self._serve)
        self.url = f"http://{self._server.port.address}/messages"

    def start(self) -> "App":
        self._server.start()
        return self

    def stop(self) -> None:
        """Ends its connections and refuses new ones, until `start`."""
        self._server.stop()

    def close(self) -> None:
        self.stop()
        self._server.port.release()
        assert not self._errors, f"the application failed:\n{self._errors[0]}"

    @property
    def acked(self) -> list[Call]:
        return [call for call in self.calls if call.acked]

    def wait_for_calls(self, count: int, timeout: float = PATIENCE_S) -> list[Call]:
        wait_until(lambda: len(self.calls) >= count, f"{count} calls", timeout)
        return list(self.calls)

    def wait_for_acks(self, count: int, timeout: float = PATIENCE_S) -> list[Call]:
        wait_until(lambda: len(self.acked) >= count, f"{count} acked calls", timeout)
        return self.acked

    def _serve(self, connection: socket.socket) -> None:
        try:
            with connection.makefile("rb") as stream:
                while (call := _read_call(stream)) and (reply := self._handle(call, connection)):
                    connection.sendall(reply.encode())
        except OSError:
            pass  # The sidecar went away.
        except Exception:
            self._errors.append(traceback.format_exc())

    def _handle(self, call: Call, connection: socket.socket) -> Reply | None:
        with self._lock:
            self.calls.append(call)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            answer = self.answer(call)
            if answer is HANG:
                connection.recv(1)
            if isinstance(answer, Fault):
                reset_on_close(connection)
                return None
            reply = answer if isinstance(answer, Reply) else Reply(answer)
            call.status = reply.status
            return reply
        finally:
            with self._lock:
                call.ended = time.monotonic()
                self._in_flight -= 1
