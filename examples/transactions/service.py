"""What the three examples share: a database, the barrier, a small server, and calls to Outrider."""

import contextlib
import json
import os
import sqlite3
import threading
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

OUTRIDER_URL = os.environ.get("OUTRIDER_URL", "http://127.0.0.1:7600")

BARRIER_TABLE = """
CREATE TABLE IF NOT EXISTS barrier (
    gid TEXT, branch_id TEXT, op TEXT, written_by TEXT, answer TEXT,
    PRIMARY KEY (gid, branch_id, op));
"""
UNDOES = {"cancel": "try", "compensate": "action"}

Query = Mapping[str, str]
# Gets an open SQL transaction, the query parameters and the JSON body, and returns the answer.
Handler = Callable[[sqlite3.Connection, Query, Any], Any]


class RefusedError(Exception):
    """A definite failure: the SQL transaction rolls back, and the answer is 409."""


class Database:
    def __init__(self, path: Path, schema: str) -> None:
        self._path = path
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.executescript(BARRIER_TABLE + schema)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._path, timeout=30)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def rows(self, query: str) -> list[Any]:
        with self.transaction() as sql:
            return sql.execute(query).fetchall()


def claim(sql: sqlite3.Connection, row: tuple[str, str, str], writer: str) -> bool:
    """Inserts a barrier row. False if it is there; if another is inserting it, this waits."""
    statement = "INSERT INTO barrier VALUES (?, ?, ?, ?, '{}') ON CONFLICT DO NOTHING"
    return sql.execute(statement, (*row, writer)).rowcount == 1


def read_row(sql: sqlite3.Connection, row: tuple[str, str, str]) -> tuple[str, Any]:
    """Who wrote it, and the answer that it keeps."""
    statement = "SELECT written_by, answer FROM barrier WHERE (gid, branch_id, op) = (?, ?, ?)"
    writer, answer = sql.execute(statement, row).fetchone()
    return writer, json.loads(answer)


def behind_barrier(handler: Handler) -> Handler:
    """Runs `handler` at most once, in one SQL transaction with the row that says so."""

    def guarded(sql: sqlite3.Connection, query: Query, body: Any) -> Any:
        gid, branch, op = row = query["gid"], query["branch_id"], query["op"]
        # An undo first takes its action's row. If that was free, the action has not run, and now
        # it never can.
        nothing_to_undo = op in UNDOES and claim(sql, (gid, branch, UNDOES[op]), op)
        if not claim(sql, row, op):
            writer, answer = read_row(sql, row)
            if writer != op:
                raise RefusedError(f"this {op} comes after its {writer}")
            return answer
        answer = {} if nothing_to_undo else handler(sql, query, body) or {}
        statement = "UPDATE barrier SET answer = ? WHERE (gid, branch_id, op) = (?, ?, ?)"
        sql.execute(statement, (json.dumps(answer), *row))
        return answer

    return guarded


class Service:
    """Serves each of `handlers` at /NAME, on a free loopback port, until `close`."""

    def __init__(self, database: Database, handlers: Mapping[str, Handler]) -> None:
        class Requests(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                target = urlsplit(self.path)
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                handler = handlers[target.path.removeprefix("/")]
                try:
                    with database.transaction() as sql:
                        status, answer = 200, handler(sql, dict(parse_qsl(target.query)), body)
                except RefusedError as refusal:
                    status, answer = 409, {"error": str(refusal)}
                text = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            def log_request(self, code: int | str = "", size: int | str = "") -> None:
                """Silent."""

        self.database = database
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Requests)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class Outrider:
    def __init__(self, url: str = OUTRIDER_URL) -> None:
        self._url = url

    def call(self, method: str, gid: str, suffix: str = "", body: object = None) -> Any:
        """Returns the transaction. Raises HTTPError for a refusal, such as 409 for a lost race."""
        url = f"{self._url}/v1/transactions/{quote(gid, safe='')}{suffix}"
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(urllib.request.Request(url, data, method=method)) as answer:
            return json.load(answer)
