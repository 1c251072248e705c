"""A plain HTTP client that never retries and adds next to nothing to a request."""

import contextlib
import http.client
import json as jsonlib
import select
import socket
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from .support import PATIENCE_S

Headers = Mapping[str, str] | Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @staticmethod
    def read(connection: socket.socket, method: str = "POST") -> "Response":
        """Reads the next final response."""
        with http.client.HTTPResponse(connection, method=method) as response:
            response.begin()
            return Response(response.status, response.headers, response.read())

    def __repr__(self) -> str:
        return f"<{self.status} {self.body[:500]!r}>"

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return jsonlib.loads(self.body)

    def expect(self, status: int) -> Any:
        """Checks the status, and returns the JSON body if there is one."""
        assert self.status == status, f"expected {status}, got {self}"
        return self.json() if self.body else None

    def problem(self, status: int) -> str:
        """Checks that this is an RFC 9457 problem with the status, and returns its detail."""
        document = self.expect(status)
        assert self.headers.get_content_type() == "application/problem+json", self.headers
        assert document["status"] == status and document["title"], document
        return str(document["detail"])


class Client:
    """Keeps one connection alive for each calling thread. `address` is host:port or unix:path.

    A request that gets no whole answer raises OSError.
    """

    def __init__(self, address: str = "") -> None:
        self.address = address
        self.default_headers: dict[str, str] = {}
        self._connections: dict[int, socket.socket] = {}

    def connect(self) -> socket.socket:
        """A new connection, for the caller to use and close."""
        unix = self.address.startswith("unix:")
        host, _, port = self.address.rpartition(":")
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        host = host.strip("[]")
        connection = socket.socket(socket.AF_UNIX if unix else family)
        connection.settimeout(PATIENCE_S)
        try:
            connection.connect(self.address.removeprefix("unix:") if unix else (host, int(port)))
        except OSError:
            connection.close()
            raise
        return connection

    def raw(self, request: bytes) -> Response:
        """Sends these very bytes on a new connection."""
        with self.connect() as connection:
            return _exchange(connection, request, "POST")

    def request(
        self,
        method: str,
        path: str,
        body: bytes | str | None = None,
        headers: Headers = (),
        *,
        json: object = None,
        params: Mapping[str, object] | None = None,
    ) -> Response:
        defaults = {"Host": "localhost", **self.default_headers}
        if json is not None:
            body, defaults["Content-Type"] = jsonlib.dumps(json), "application/json"
        content = body.encode() if isinstance(body, str) else body or b""
        if content or method in ("POST", "PUT"):
            defaults["Content-Length"] = str(len(content))
        fields = list(headers.items() if isinstance(headers, Mapping) else headers)
        given = {name.lower() for name, _ in fields}
        fields = [field for field in defaults.items() if field[0].lower() not in given] + fields
        target = f"{path}?{urlencode(params)}" if params else path
        head = f"{method} {target} HTTP/1.1\r\n" + "".join(f"{n}: {v}\r\n" for n, v in fields)
        return self._send(f"{head}\r\n".encode("latin-1") + content, method)

    def get(self, path: str, headers: Headers = (), **params: object) -> Response:
        return self.request("GET", path, None, headers, params=params)

    def post(
        self,
        path: str,
        body: bytes | str | None = None,
        headers: Headers = (),
        *,
        json: object = None,
        **params: object,
    ) -> Response:
        return self.request("POST", path, body, headers, json=json, params=params)

    def delete(self, path: str, headers: Headers = ()) -> Response:
        return self.request("DELETE", path, None, headers)

    def disconnect(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _send(self, request: bytes, method: str) -> Response:
        connection = self._connections.pop(threading.get_ident(), None)
        if connection is not None and _has_ended(connection):
            connection.close()
            connection = None
        connection = connection or self.connect()
        keep = False
        try:
            response = _exchange(connection, request, method)
            keep = response.headers.get("Connection", "").lower() != "close"
            return response
        finally:
            if keep:
                self._connections[threading.get_ident()] = connection
            else:
                connection.close()


def _has_ended(idle: socket.socket) -> bool:
    poller = select.poll()
    poller.register(idle, select.POLLIN)
    return bool(poller.poll(0))


def _exchange(connection: socket.socket, request: bytes, method: str) -> Response:
    # A server may refuse a body before it has all of it; its answer is still there to read.
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        connection.sendall(request)
    try:
        return Response.read(connection, method)
    except http.client.HTTPException as error:
        raise ConnectionError(f"no whole answer: {error!r}") from error
