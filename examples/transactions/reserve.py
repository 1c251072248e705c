#!/usr/bin/env python3
"""TCC: an order reserves stock, and the reservation expires unless the order is paid in time."""

import sqlite3
import tempfile
import uuid
from pathlib import Path
from typing import Any

from service import Database, Outrider, Query, RefusedError, Service, behind_barrier

SCHEMA = """
CREATE TABLE stock (item TEXT PRIMARY KEY, free INTEGER, reserved INTEGER, sold INTEGER);
INSERT INTO stock VALUES ('tea', 10, 0, 0);
"""


def reserve(sql: sqlite3.Connection, _: Query, order: Any) -> None:
    statement = """UPDATE stock SET free = free - :count, reserved = reserved + :count
                   WHERE item = :item AND free >= :count"""
    if sql.execute(statement, order).rowcount == 0:
        raise RefusedError("out of stock")


def sell(sql: sqlite3.Connection, _: Query, order: Any) -> None:
    statement = """UPDATE stock SET reserved = reserved - :count, sold = sold + :count
                   WHERE item = :item"""
    sql.execute(statement, order)


def release(sql: sqlite3.Connection, _: Query, order: Any) -> None:
    statement = """UPDATE stock SET reserved = reserved - :count, free = free + :count
                   WHERE item = :item"""
    sql.execute(statement, order)


def start_stock(folder: Path) -> Service:
    handlers = {"try": reserve, "confirm": sell, "cancel": release}
    guarded = {op: behind_barrier(handler) for op, handler in handlers.items()}
    return Service(Database(folder / "stock.db", SCHEMA), guarded)


def place_order(outrider: Outrider, stock_url: str, count: int, time_to_pay: str) -> str:
    """Returns the order's id once the stock has answered. Paying is a commit."""
    gid = f"order-{uuid.uuid4()}"
    order = {"item": "tea", "count": count}
    calls = {op: {"url": f"{stock_url}/{op}", "body": order} for op in ("try", "confirm", "cancel")}
    outrider.call("PUT", gid, body={"type": "tcc", "timeout": time_to_pay})
    outrider.call("POST", gid, "/branches", {"name": "stock", **calls})
    return gid


def main(folder: Path) -> None:
    outrider, stock = Outrider(), start_stock(folder)

    def show(what: str, order: Any) -> None:
        (counts,) = stock.database.rows("SELECT free, reserved, sold FROM stock")
        print("{}: {}; {} free, {} reserved, {} sold".format(what, order["state"], *counts))

    paid = place_order(outrider, stock.url, 3, "15m")
    show("3 ordered", outrider.call("GET", paid))
    show("3 paid", outrider.call("POST", paid, "/commit?wait=30s"))
    unpaid = place_order(outrider, stock.url, 2, "2s")
    show("2 never paid", outrider.call("GET", unpaid, "?wait=30s"))
    too_many = place_order(outrider, stock.url, 8, "15m")
    show("8 ordered", outrider.call("GET", too_many, "?wait=30s"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
