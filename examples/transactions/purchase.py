#!/usr/bin/env python3
"""A saga: take the stock, charge the customer, and tell Kafka. Usage: purchase.py [TOPIC]"""

import sqlite3
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from service import Database, Outrider, Query, RefusedError, Service, behind_barrier

STOCK_SCHEMA = """
CREATE TABLE stock (item TEXT PRIMARY KEY, free INTEGER);
INSERT INTO stock VALUES ('tea', 10);
"""
PAYMENT_SCHEMA = """
CREATE TABLE accounts (customer TEXT PRIMARY KEY, cents INTEGER);
INSERT INTO accounts VALUES ('c-1', 1000);
"""
PRICE_CENTS = 300


def take(sql: sqlite3.Connection, _: Query, order: Any) -> None:
    statement = "UPDATE stock SET free = free - :count WHERE item = :item AND free >= :count"
    if sql.execute(statement, order).rowcount == 0:
        raise RefusedError("out of stock")


def put_back(sql: sqlite3.Connection, _: Query, order: Any) -> None:
    sql.execute("UPDATE stock SET free = free + :count WHERE item = :item", order)


def charge(sql: sqlite3.Connection, _: Query, bill: Any) -> None:
    statement = """UPDATE accounts SET cents = cents - :cents
                   WHERE customer = :customer AND cents >= :cents"""
    if sql.execute(statement, bill).rowcount == 0:
        raise RefusedError("not enough money")


def refund(sql: sqlite3.Connection, _: Query, bill: Any) -> None:
    sql.execute("UPDATE accounts SET cents = cents + :cents WHERE customer = :customer", bill)


def start_services(folder: Path) -> tuple[Service, Service]:
    stock = {"action": behind_barrier(take), "compensate": behind_barrier(put_back)}
    payment = {"action": behind_barrier(charge), "compensate": behind_barrier(refund)}
    return (
        Service(Database(folder / "stock.db", STOCK_SCHEMA), stock),
        Service(Database(folder / "payment.db", PAYMENT_SCHEMA), payment),
    )


def purchase(outrider: Outrider, stock_url: str, payment_url: str, topic: str, count: int) -> Any:
    def step(name: str, url: str, body: object) -> dict[str, object]:
        calls = {op: {"url": f"{url}/{op}", "body": body} for op in ("action", "compensate")}
        return {"name": name, **calls}

    gid = f"purchase-{uuid.uuid4()}"
    order = {"item": "tea", "count": count}
    steps = [
        step("stock", stock_url, order),
        step("payment", payment_url, {"customer": "c-1", "cents": count * PRICE_CENTS}),
        # What cannot be taken back goes last.
        {"name": "event", "action": {"publish": {"topic": topic, "key": gid, "value": order}}},
    ]
    return outrider.call("PUT", gid, "?wait=30s", {"type": "saga", "steps": steps})


def main(folder: Path, topic: str = "purchases") -> None:
    stock, payment = start_services(folder)
    for count in (2, 4):
        saga = purchase(Outrider(), stock.url, payment.url, topic, count)
        ((free,),) = stock.database.rows("SELECT free FROM stock")
        ((cents,),) = payment.database.rows("SELECT cents FROM accounts")
        print(f"buying {count}: {saga['state']}; {free} in stock, {cents} cents left")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *sys.argv[1:2])
