#!/usr/bin/env python3
"""A transactional message: a row and its message, both or neither. Usage: sign_up.py [TOPIC]"""

import sqlite3
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from service import Database, Outrider, Query, RefusedError, Service, claim, read_row

SCHEMA = "CREATE TABLE users (name TEXT PRIMARY KEY);"


def check(sql: sqlite3.Connection, query: Query, _: Any) -> dict[str, str]:
    """Whoever inserts the barrier row first decides. Looking for the user's row would not do: the
    SQL transaction that writes it could still commit after the answer."""
    row = query["gid"], "00", "msg"
    claim(sql, row, "rollback")
    return {"outcome": read_row(sql, row)[0]}


def start_users(folder: Path) -> Service:
    return Service(Database(folder / "users.db", SCHEMA), {"check": check})


def prepare(outrider: Outrider, url: str, topic: str, name: str, timeout: str = "6s") -> str:
    gid = f"sign-up-{uuid.uuid4()}"
    messages = [{"topic": topic, "key": name, "value": {"signed_up": name}}]
    body = {"type": "message", "messages": messages, "check": f"{url}/check", "timeout": timeout}
    outrider.call("PUT", gid, body=body)
    return gid


def insert_user(sql: sqlite3.Connection, gid: str, name: str) -> None:
    if not claim(sql, (gid, "00", "msg"), "commit"):
        raise RefusedError("too late: the message has been rolled back")
    sql.execute("INSERT INTO users VALUES (?)", (name,))


def sign_up(outrider: Outrider, users: Service, topic: str, name: str) -> Any:
    """After any other error the SQL commit may have happened, so that is left to the check."""
    gid = prepare(outrider, users.url, topic, name)
    try:
        with users.database.transaction() as sql:
            insert_user(sql, gid, name)
    except (RefusedError, sqlite3.IntegrityError):
        return outrider.call("POST", gid, "/rollback")
    return outrider.call("POST", gid, "/commit")


def main(folder: Path, topic: str = "users") -> None:
    outrider, users = Outrider(), start_users(folder)
    print("a new user:", sign_up(outrider, users, topic, "u-1")["state"])
    print("the same again:", sign_up(outrider, users, topic, "u-1")["state"])

    gid = prepare(outrider, users.url, topic, "u-2", timeout="2s")
    with users.database.transaction() as sql:
        insert_user(sql, gid, "u-2")
    print("silence after the SQL commit:", outrider.call("GET", gid, "?wait=30s")["state"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *sys.argv[1:2])
