"""The examples in examples/transactions, and participants that use dtm's own barrier."""

import contextlib
import importlib
import os
import sqlite3
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from dtmcli import barrier as dtm

from harness import HANG, ROOT, Client, Reply, wait_until
from transacting import QUICK, begin, look, message, query, saga, tcc, wait_for

EXAMPLES = ROOT / "examples" / "transactions"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def run_example(sidecar, name, *arguments):
    env = {**os.environ, "OUTRIDER_URL": sidecar.url, "no_proxy": "*"}
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, env=env, text=True, timeout=120).splitlines()


def pass_on(call, service):
    client = Client(urlsplit(service.url).netloc)
    response = client.post(call.path, call.body)
    client.disconnect()
    return Reply(response.status, response.body)


def origin(app):
    return app.url.removesuffix("/messages")


def test_a_reservation_is_sold_or_expires(sidecar):
    assert run_example(sidecar, "reserve.py") == [
        "3 ordered: prepared; 7 free, 3 reserved, 0 sold",
        "3 paid: committed; 7 free, 0 reserved, 3 sold",
        "2 never paid: rolled_back; 7 free, 0 reserved, 3 sold",
        "8 ordered: rolled_back; 7 free, 0 reserved, 3 sold",
    ]


def test_a_purchase_changes_stock_payment_and_kafka_or_none(sidecar, topic, stored):
    assert run_example(sidecar, "purchase.py", topic) == [
        "buying 2: committed; 8 in stock, 400 cents left",
        "buying 4: rolled_back; 8 in stock, 400 cents left",
    ]
    assert [record.value for record in stored(sidecar)] == [b'{"item": "tea", "count": 2}']


def test_a_row_and_its_message_commit_together(sidecar, topic, stored):
    assert run_example(sidecar, "sign_up.py", topic) == [
        "a new user: committed",
        "the same again: rolled_back",
        "silence after the SQL commit: committed",
    ]
    assert [record.key for record in stored(sidecar)] == [b"u-1", b"u-2"]


def test_an_sql_transaction_that_outlasts_the_check_agrees_with_its_message(
    make_sidecar, example, tmp_path, topic, stored
):
    sidecar = make_sidecar(transactions={"call_timeout": "100ms", **QUICK})
    sign_up, service = example("sign_up"), example("service")
    outrider = service.Outrider(sidecar.url)

    def outlast_a_check(users, name, *, commits):
        with contextlib.suppress(InterruptedError), users.database.transaction() as sql:
            gid = sign_up.prepare(outrider, users.url, topic, name, timeout="1ms")
            sign_up.insert_user(sql, gid, name)
            wait_until(lambda: "timed out" in (look(sidecar, gid)["error"] or ""), "a check")
            if not commits:
                raise InterruptedError
        return gid

    with contextlib.closing(sign_up.start_users(tmp_path)) as users:
        wait_for(sidecar, outlast_a_check(users, "slow", commits=True), "committed")
        wait_for(sidecar, outlast_a_check(users, "failed", commits=False), "rolled_back")

        late = sign_up.prepare(outrider, users.url, topic, "late", timeout="1ms")
        wait_for(sidecar, late, "rolled_back")
        with pytest.raises(service.RefusedError), users.database.transaction() as sql:
            sign_up.insert_user(sql, late, "late")

        assert users.database.rows("SELECT name FROM users") == [("slow",)]
    assert [record.key for record in stored(sidecar)] == [b"slow"]


def test_a_try_that_arrives_after_its_cancel_reserves_nothing(sidecar, app, example, tmp_path):
    reserve = example("reserve")
    with contextlib.closing(reserve.start_stock(tmp_path)) as stock:
        app.answer = lambda call: HANG if query(call)["op"] == "try" else pass_on(call, stock)
        gid = reserve.place_order(example("service").Outrider(sidecar.url), origin(app), 3, "2s")
        wait_for(sidecar, gid, "rolled_back")
        late_try, cancel = app.calls

        assert pass_on(late_try, stock).status == 409
        assert pass_on(cancel, stock).status == 200
        assert stock.database.rows("SELECT free, reserved, sold FROM stock") == [(10, 0, 0)]


def test_repeats_and_a_compensation_without_its_action_do_no_harm(
    sidecar, make_app, example, tmp_path, topic
):
    purchase = example("purchase")
    stock, payment = purchase.start_services(tmp_path)
    twice = make_app(lambda call: pass_on(call, stock) and pass_on(call, stock))
    refusing = make_app(lambda c: 409 if query(c)["op"] == "action" else pass_on(c, payment))
    outrider = example("service").Outrider(sidecar.url)
    with contextlib.closing(stock), contextlib.closing(payment):
        ends = [
            purchase.purchase(outrider, origin(twice), url, topic, 1)["state"]
            for url in (payment.url, origin(refusing))
        ]
        assert ends == ["committed", "rolled_back"] and len(refusing.calls) == 2
        assert stock.database.rows("SELECT free FROM stock") == [(9,)]
        assert payment.database.rows("SELECT cents FROM accounts") == [(700,)]


class DtmParticipant:
    """dtm's barrier on SQLite, behind a cursor that acts as the MySQL one that it expects."""

    def __init__(self, path):
        self._path = path
        with self.cursor() as cursor:
            cursor.execute("CREATE TABLE dtm_barrier.deeds (deed)")
            cursor.execute("""CREATE TABLE dtm_barrier.barrier (trans_type, gid, branch_id, op,
                              barrier_id, reason, UNIQUE (gid, branch_id, op, barrier_id))""")

    @contextlib.contextmanager
    def cursor(self):
        with contextlib.closing(sqlite3.connect(":memory:", timeout=30)) as connection:
            connection.execute("ATTACH ? AS dtm_barrier", (str(self._path),))
            real = connection.cursor()

            def execute(sql, *values):
                return real.execute(
                    sql.replace("insert ignore", "insert or ignore"), values
                ).rowcount

            yield SimpleNamespace(
                connection=connection, execute=execute, fetchone=real.fetchone, real=real
            )

    def run(self, **parameters):
        deed = "{gid} {op} {branch_id}".format(**parameters)
        with self.cursor() as cursor:
            dtm.BranchBarrier(**parameters).call(
                cursor, lambda inner: inner.execute("INSERT INTO deeds VALUES (?)", deed)
            )

    def check(self, call):
        with self.cursor() as cursor:
            try:
                dtm.BranchBarrier(**query(call)).query_prepared(cursor)
            except dtm.utils.DTMFailureError:
                return Reply(200, '{"outcome": "rollback"}')
        return Reply(200, '{"outcome": "commit"}')

    def deeds(self):
        with self.cursor() as cursor:
            return sorted(deed for (deed,) in cursor.real.execute("SELECT deed FROM deeds"))


def test_dtms_barrier_library_works_in_a_participant(sidecar, app, tmp_path, topic):
    participant = DtmParticipant(tmp_path / "dtm.db")
    refused = []

    def answer(call):
        parameters = query(call)
        if parameters["op"] == "msg":
            return participant.check(call)
        is_second_step = parameters["branch_id"] == "02" and parameters["op"] in ("try", "action")
        if is_second_step and parameters["gid"].startswith("bad"):
            refused.append(parameters)
            return 409
        for _ in range(2):
            participant.run(**parameters)
        return 200

    app.answer = answer
    participant.run(trans_type="msg", gid="good-message", branch_id="00", op="msg")
    definitions = {
        "saga": saga(app),
        "tcc": tcc(app),
        "message": message(app, topic, "m", timeout="1ms"),
    }
    for kind, definition in definitions.items():
        for luck, state in (("good", "committed"), ("bad", "rolled_back")):
            assert begin(sidecar, f"{luck}-{kind}", definition, wait="30s").json()["state"] == state
    for late in refused:
        participant.run(**late)

    assert len(refused) == 2
    assert participant.deeds() == [
        *("bad-saga action 01", "bad-saga compensate 01", "bad-tcc cancel 01", "bad-tcc try 01"),
        *("good-message msg 00", "good-saga action 01", "good-saga action 02"),
        *("good-tcc confirm 01", "good-tcc confirm 02", "good-tcc try 01", "good-tcc try 02"),
    ]
