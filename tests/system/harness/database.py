"""Database servers as child processes, and an application's view of an outbox table."""

import contextlib
import logging
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import psycopg
import pymysql

from .ports import Port, Server, hang_up
from .process import Process
from .sidecar import outrider
from .support import unique, wait_until

DATABASE_ERRORS = (psycopg.Error, pymysql.Error)
PASSWORD = "hunter2-secret"
MYSQLD = os.environ.get("OUTRIDER_TEST_MYSQLD", "")

logging.getLogger("psycopg").setLevel(logging.ERROR)  # It remarks on every lost connection.


class DatabaseServer(Process, ABC):
    """Keeps its port and its data over restarts. Unless `durable`, it never syncs."""

    dialect: ClassVar[str]
    stop_signal: ClassVar[int]
    numbers: ClassVar[str]  # A table whose column `seq` counts from 1 to {count}.
    without_tls: ClassVar[str]

    def __init__(self, *, durable: bool = False) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix=f"outrider-{self.dialect}-")))
        self.port = Port()
        self._durable = durable
        self._data = self.directory / "data"
        self._as_user: list[str] = []
        if os.geteuid() == 0:  # Which the servers refuse.
            user = pwd.getpwnam("nobody")
            os.chown(self.directory, user.pw_uid, user.pw_gid)
            ids = [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
            self._as_user = ["setpriv", *ids]

    @abstractmethod
    def _install_command(self) -> list[str]: ...

    @abstractmethod
    def _serve_command(self) -> list[str]: ...

    @abstractmethod
    def connect(self, database: str | None = None) -> Any:
        """A connection of the administrator that commits each statement."""

    @abstractmethod
    def login_statements(self, user: str, database: str, table: str) -> list[str]:
        """Make a user who has only what the relay needs."""

    @abstractmethod
    def drop_connections(self, user: str) -> None: ...

    def quote(self, name: str) -> str:
        mark = '"' if self.dialect == "postgresql" else "`"
        return ".".join(mark + part.replace(mark, 2 * mark) + mark for part in name.split("."))

    def start(self, *options: str) -> "DatabaseServer":
        if not self._data.exists():
            command = [*self._as_user, *self._install_command()]
            done = subprocess.run(command, cwd=self.directory, capture_output=True, check=False)
            assert done.returncode == 0, done.stdout + done.stderr
        self._spawn([*self._as_user, *self._serve_command(), *options])

        def answers() -> bool:
            assert self.running, self.log
            with contextlib.suppress(*DATABASE_ERRORS):
                self.connect().close()
                return True
            return False

        wait_until(answers, f"{self.dialect} to start")
        return self

    def stop(self) -> None:
        """As abruptly as the server allows: the next start has to recover."""
        self.signal(self.stop_signal)
        self.wait()

    def close(self) -> None:
        if self.running:
            self.stop()
        self.port.release()
        shutil.rmtree(self.directory)

    def execute(self, sql: str) -> list[Any]:
        with contextlib.closing(self.connect()) as connection:
            return run(connection, sql)


def run(connection: Any, sql: str, arguments: Sequence[object] | None = None) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, arguments)
        return list(cursor.fetchall()) if cursor.description else []


class PostgreSQL(DatabaseServer):
    dialect = "postgresql"
    stop_signal = signal.SIGQUIT
    numbers = "generate_series(1, {count}) seq"
    without_tls = "--ssl=off"

    def _program(self, name: str) -> str:
        return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=name))

    def _install_command(self) -> list[str]:
        options = ["--no-sync", "--username=admin", "--encoding=UTF8", "--locale=C"]
        logins = ["--auth-local=trust", "--auth-host=scram-sha-256"]
        return [self._program("initdb"), *options, *logins, str(self._data)]

    def _serve_command(self) -> list[str]:
        place = ["-h", "127.0.0.1", "-p", str(self.port.number), "-k", str(self.directory)]
        sync = [] if self._durable else ["-F"]
        return [self._program("postgres"), "-D", str(self._data), *place, *sync]

    def connect(self, database: str | None = None) -> Any:
        return psycopg.connect(
            host=str(self.directory),
            port=self.port.number,
            user="admin",
            dbname=database or "postgres",
            autocommit=True,
        )

    def login_statements(self, user: str, database: str, table: str) -> list[str]:
        return [
            f"CREATE USER {user} PASSWORD '{PASSWORD}'",
            f"GRANT SELECT, DELETE ON {table} TO {user}",
        ]

    def drop_connections(self, user: str) -> None:
        self.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename='{user}'"
        )


class MariaDB(DatabaseServer):
    dialect = "mysql"
    stop_signal = signal.SIGKILL
    numbers = "seq_1_to_{count}"
    without_tls = "--skip-ssl"

    def _options(self) -> list[str]:
        quick = ["--loose-innodb-log-file-size=32M", "--innodb-flush-log-at-trx-commit=2"]
        quick.append("--innodb-buffer-pool-size=512M")  # An oversized row is read for each part.
        # A starting server deletes the temporary tables in its tmpdir, also those of others.
        folders = [f"--datadir={self._data}", f"--tmpdir={self.directory}"]
        return ["--no-defaults", *folders, *([] if self._durable else quick)]

    def _install_command(self) -> list[str]:
        login = "--auth-root-authentication-method=normal"
        return ["mariadb-install-db", *self._options(), login, "--skip-test-db"]

    def _serve_command(self) -> list[str]:
        program = shutil.which("mariadbd") or "/usr/sbin/mariadbd"
        place = ["--bind-address=127.0.0.1", f"--port={self.port.number}", "--skip-name-resolve"]
        local = f"--socket={self.directory}/socket"
        return [program, *self._options(), *place, local, "--max-allowed-packet=1G"]

    def connect(self, database: str | None = None) -> Any:
        return pymysql.connect(
            unix_socket=f"{self.directory}/socket", user="root", database=database, autocommit=True
        )

    def login_statements(self, user: str, database: str, table: str) -> list[str]:
        return [
            f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'",
            f"GRANT SELECT, DELETE ON {database}.{table} TO {user}",
        ]

    def drop_connections(self, user: str) -> None:
        self.execute(f"KILL USER {user}")


class MySQL(MariaDB):
    numbers = (
        "(WITH RECURSIVE n (seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM n WHERE seq < {count}) "
        "SELECT seq FROM n) numbers"
    )
    without_tls = "--tls-version="

    def _install_command(self) -> list[str]:
        return [MYSQLD, *self._options(), "--initialize-insecure"]

    def _serve_command(self) -> list[str]:
        own = ["--mysqlx=off", "--cte-max-recursion-depth=100000000"]
        return [MYSQLD, *super()._serve_command()[1:], *own]

    def drop_connections(self, user: str) -> None:
        for number, name, *_ in self.execute("SHOW PROCESSLIST"):
            if name == user:
                self.execute(f"KILL {number}")


SERVERS: dict[str, type[DatabaseServer]] = {"postgresql": PostgreSQL}
SERVERS |= {"mysql": MySQL} if MYSQLD else {"mariadb": MariaDB}


class Outbox:
    """A new database with the table that `outrider outbox schema` prints, and a user to relay."""

    def __init__(self, server: DatabaseServer, table: str = "outbox") -> None:
        self.server = server
        self.name = self.user = unique("shop").replace("-", "_")
        self.table = server.quote(table)
        self._table_setting = table
        server.execute(f"CREATE DATABASE {self.name}")
        schema = outrider(
            "outbox", "schema", "--dialect", server.dialect, "--set", f"outbox.table={table}"
        )
        self.execute(schema.stdout)
        for statement in server.login_statements(self.user, self.name, self.table):
            self.execute(statement)

    def url(self, address: str | None = None, password: str = PASSWORD) -> str:
        address = address or self.server.port.address
        return f"{self.server.dialect}://{self.user}:{password}@{address}/{self.name}"

    def settings(self, **changes: object) -> dict[str, object]:
        return {"url": self.url(), "table": self._table_setting, **changes}

    def connect(self) -> Any:
        return self.server.connect(self.name)

    def execute(self, sql: str, arguments: Sequence[object] | None = None) -> list[Any]:
        with contextlib.closing(self.connect()) as connection:
            return run(connection, sql, arguments)

    @contextlib.contextmanager
    def transaction(self, end: str = "COMMIT") -> Iterator[Any]:
        with contextlib.closing(self.connect()) as connection:
            run(connection, "BEGIN")
            yield connection
            run(connection, end)

    def insert(self, rows: Iterable[Sequence[object]], connection: Any = None) -> None:
        """Each row is a topic, a key, a payload and perhaps headers. They commit together."""
        if connection is None:
            with self.transaction() as own:
                self.insert(rows, own)
            return
        columns = "topic, message_key, payload, headers"
        with connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO {self.table} ({columns}) VALUES (%s, %s, %s, %s)",
                [(*row, None)[:4] for row in rows],
            )

    def fill(self, topic: str, count: int, size: int, keys: int = 1000) -> None:
        """One bulk insert. Payloads are the numbers from 1, padded to `size`."""
        payload = f"rpad(concat(seq, ''), {size}, ' ')"
        numbers = self.server.numbers.format(count=count)
        if self.server.dialect == "postgresql":
            payload = f"convert_to({payload}, 'UTF8')"
        self.execute(
            f"INSERT INTO {self.table} (topic, message_key, payload) "
            f"SELECT '{topic}', concat('k', mod(seq, {keys})), {payload} FROM {numbers}"
        )

    def count(self) -> int:
        return int(self.execute(f"SELECT count(*) FROM {self.table}")[0][0])

    def wait_for_count(self, count: int = 0) -> None:
        wait_until(lambda: self.count() == count, f"{count} rows in the outbox")


class DatabaseLink:
    """The network between one pod and the database. Frozen, it passes not even a hang-up."""

    def __init__(self, server: DatabaseServer) -> None:
        self._target = ("127.0.0.1", server.port.number)
        self._flowing = threading.Event()
        self._server = Server(self._serve)
        self.address = self._server.port.address
        self.heal()
        self._server.start()

    def freeze(self) -> None:
        self._flowing.clear()

    def heal(self) -> None:
        self._flowing.set()

    def close(self) -> None:
        self._server.stop()
        self.heal()
        self._server.port.release()

    def _serve(self, client: socket.socket) -> None:
        with socket.create_connection(self._target) as database:
            database.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._copy, args=(database, client), daemon=True)
            replies.start()
            self._copy(client, database)
            replies.join()

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                target.sendall(data)
        self._flowing.wait()
        hang_up(target)
