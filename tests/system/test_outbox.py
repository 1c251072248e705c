"""The outbox relay: order, failover, and ids that start over."""

import contextlib
import json
import time

from harness import unique, wait_until
from harness.database import PASSWORD, DatabaseLink, run
from relaying import assert_in_order, series, state, wait_for_state

pytest_plugins = ["outbox_fixtures"]


def test_a_row_reaches_kafka_unchanged_if_and_only_if_it_commits(kafka, topic, outbox, make_relay):
    relay = make_relay()
    with outbox.transaction("ROLLBACK") as connection:
        outbox.insert([(topic, "gone", b"never")], connection)
    listed = [{"name": "h", "value": "1"}, {"name": "h", "base64": "AP8="}, {"name": "n"}]
    outbox.insert(
        [
            (topic, "ключ", bytes(range(256)), '{"tenant": "acmé", "flagged": null}'),
            (topic, None, b"", json.dumps(listed)),
            (topic, "", None, "null"),
        ]
    )
    outbox.wait_for_count(0)
    records = kafka.read(topic)
    assert [(record.key, record.value, record.user_headers) for record in records] == [
        ("ключ".encode(), bytes(range(256)), [("tenant", "acmé".encode()), ("flagged", None)]),
        (None, b"", [("h", b"1"), ("h", b"\0\xff"), ("n", None)]),
        (b"", None, []),
    ]
    assert abs(records[0].timestamp / 1000 - time.time()) < 600
    assert state(relay)["relayed"] == relay.metric("outrider_outbox_rows_total") == 3
    assert relay.metric("outrider_outbox_relaying") == 1
    assert relay.metric("outrider_outbox_oldest_seconds") == 0


def test_a_row_that_commits_late_is_sent_before_its_keys_next(kafka, topic, outbox, make_relay):
    # The backlog makes a listing from the start costly, so that the relay would rather not.
    outbox.fill(kafka.create_topic(), 20_000, 10)
    with outbox.transaction() as slow:
        outbox.insert([(topic, "slow", b"first")], slow)
        outbox.insert([(topic, "quick", b"overtakes")])
        make_relay()
        overtakers, until = 1, time.monotonic() + 2.5  # Long enough for two tries to settle ids.
        while time.monotonic() < until:
            outbox.insert([(topic, "quick", b"overtakes")])
            overtakers += 1
            outbox.wait_for_count(0)
        outbox.insert([(topic, "slow", b"second")], slow)
    outbox.wait_for_count(0)
    values = [record.value for record in kafka.read(topic)]
    assert values == [b"overtakes"] * overtakers + [b"first", b"second"]


def test_an_open_delete_does_not_hide_an_open_insert(kafka, topic, outbox, make_relay):
    # Large rows that wait make a listing from the start costly, so that the relay would rather not.
    missing, busy = unique("missing"), kafka.create_topic()
    outbox.insert([(missing, None, b"x" * 100_000)] * 300)
    with outbox.transaction() as slow, outbox.transaction() as operator:
        outbox.insert([(topic, "k", b"first")], slow)
        run(operator, "DELETE FROM outbox WHERE id = 300")
        outbox.fill(busy, 3000, 10)
        make_relay()
        until = time.monotonic() + 2.5  # Long enough for two tries to settle ids.
        while time.monotonic() < until:
            outbox.insert([(busy, None, b"")])
            outbox.wait_for_count(300)
        outbox.insert([(topic, "k", b"second")], slow)
    assert [record.value for record in kafka.read(topic, 2)] == [b"first", b"second"]


def test_after_a_crash_the_standby_resends_the_same_records_in_order(
    kafka, outbox, link, app, make_relay
):
    topic = kafka.create_topic(partitions=3)
    first = make_relay(brokers=link.address)
    second = make_relay(
        "standby", subscriptions=[{"name": "s", "topics": [topic], "push": app.url}]
    )
    outbox.insert(series(topic, range(50)))
    outbox.wait_for_count(0)
    link.lose_confirmations()
    outbox.insert(series(topic, range(50, 100)))
    wait_until(lambda: kafka.count(topic) > 50, "records that the relay hears nothing of")
    assert outbox.count() == 50
    assert state(second)["relayed"] == 0

    first.kill()
    outbox.insert(series(topic, range(100, 150)))
    outbox.wait_for_count(0)
    records = kafka.read(topic)
    assert_in_order(records, 150)
    assert len(records) > len({(r.id, r.timestamp, r.partition, r.value) for r in records}) == 150
    wait_until(lambda: kafka.lag(f"{second.app}.s", topic) == 0, "the consumer")
    assert sorted(int(call.body) for call in app.calls) == list(range(150))


def test_a_frozen_holder_loses_the_lock_and_withdraws_its_rows(
    kafka, topic, outbox, link, make_relay
):
    first = make_relay(outbox_settings={"lock_timeout": "2s"}, brokers=link.address)
    make_relay("standby")
    outbox.insert(series(topic, range(5)))
    outbox.wait_for_count(0)
    link.cut()
    outbox.insert(series(topic, range(5, 10)))
    wait_until(lambda: state(first)["in_flight"] > 0, "rows that wait in the first relay")

    first.freeze()
    outbox.insert(series(topic, range(10, 15)))
    outbox.wait_for_count(0)
    first.resume()
    wait_for_state(first, "standby")
    link.heal()
    wait_until(lambda: first.status()["kafka"]["reachable"], "the first relay to reach Kafka")
    assert state(first)["in_flight"] == 0
    first.stop()
    assert [int(record.value) for record in kafka.read(topic)] == list(range(15))


def test_a_holder_that_is_cut_off_stops_sending(kafka, topic, server, outbox, link, make_relay):
    with contextlib.closing(DatabaseLink(server)) as network:
        settings = {"url": outbox.url(network.address), "lock_timeout": "2s"}
        first = make_relay(outbox_settings=settings, brokers=link.address)
        second = make_relay("standby")
        outbox.insert(series(topic, range(5)))
        outbox.wait_for_count(0)
        link.cut()
        outbox.insert(series(topic, range(5, 10)))
        wait_until(lambda: state(first)["in_flight"] > 0, "rows that wait in the first relay")

        network.freeze()
        wait_until(lambda: state(first)["in_flight"] == 0, "the first relay to withdraw them")
        link.heal()
        outbox.insert(series(topic, range(10, 15)))
        outbox.wait_for_count(0)
        network.heal()
        wait_for_state(first, "standby")

        second.stop()
        outbox.insert(series(topic, range(15, 20)))
        outbox.wait_for_count(0)
        first.stop()
    assert [int(record.value) for record in kafka.read(topic)] == list(range(20))


def test_a_stopping_relay_sends_what_was_committed(kafka, topic, outbox, make_relay):
    relay = make_relay(outbox_settings={"poll_interval": "1m"})
    outbox.insert(series(topic, range(1)))
    relay.stop()
    make_relay().stop()
    assert outbox.count() == 0
    assert kafka.count(topic) == 1


def test_it_rides_out_a_lost_lock_a_database_crash_and_a_kafka_outage(
    kafka, topic, server, outbox, link, make_relay
):
    relay = make_relay(brokers=link.address)
    server.drop_connections(outbox.user)
    outbox.insert(series(topic, range(20)))
    outbox.wait_for_count(0)
    assert relay.metric("outrider_outbox_takeovers_total") >= 2

    link.cut()
    outbox.insert(series(topic, range(20, 40)))
    wait_until(lambda: state(relay)["topics"], "the outage to show")
    assert outbox.count() == 20
    server.stop()
    wait_until(lambda: state(relay)["error"], "the lost database to show")
    assert relay.metric("outrider_outbox_connected") == 0
    assert relay.ops.get("/readyz").status == 200

    server.start()
    link.heal()
    outbox.insert(series(topic, range(40, 60)))
    outbox.wait_for_count(0)
    assert_in_order(kafka.read(topic), 60)
    assert (state(relay)["error"], state(relay)["dead_lettered"]) == (None, 0)
    assert PASSWORD not in relay.log


def truncate(outbox):
    restart = " RESTART IDENTITY" if outbox.server.dialect == "postgresql" else ""
    outbox.execute("TRUNCATE outbox" + restart)


def test_a_truncate_neither_loses_rows_nor_reuses_ids(kafka, topic, outbox, link, make_relay):
    missing = unique("missing")
    relay = make_relay(brokers=link.address)
    for _ in range(2):
        outbox.insert([(topic, "k", b"same")])
        outbox.wait_for_count(0)
        truncate(outbox)
    assert len({record.id for record in kafka.read(topic)}) == 2

    link.freeze()
    outbox.insert([(topic, "k", b"old")])
    wait_until(lambda: state(relay)["in_flight"] == 1, "the old row to be on its way")
    truncate(outbox)
    outbox.insert([(missing, "k", b"has the old row's id")])
    link.heal()
    outbox.insert([(topic, "k", b"later")])
    assert kafka.read(topic, 4)[-1].value == b"later"
    relay.stop()
    assert outbox.execute("SELECT id, topic FROM outbox") == [(1, missing)]


def test_a_new_row_with_an_old_rows_id_and_time_is_not_deleted_in_its_place(
    kafka, topic, outbox, link, make_relay
):
    outbox.execute("ALTER TABLE outbox ALTER COLUMN created_at SET DEFAULT '2020-01-02 03:04:05'")
    kafka.configure_topic(topic, {"retention.ms": -1})
    relay = make_relay(brokers=link.address)
    outbox.insert([(topic, "k", b"one")])
    outbox.wait_for_count(0)

    link.freeze()
    outbox.insert([(topic, "k", b"old")])
    wait_until(lambda: state(relay)["in_flight"] == 1, "the old row to be on its way")
    truncate(outbox)
    outbox.execute(f"INSERT INTO outbox (id, topic, payload) VALUES (2, '{topic}', 'news')")
    link.heal()
    outbox.wait_for_count(0)
    assert [record.value for record in kafka.read(topic)] == [b"one", b"old", b"news"]


def test_ids_that_start_over_and_pass_the_old_ones_keep_their_order(
    kafka, topic, outbox, make_relay
):
    # A first listing that is slow makes the relay put off the next from the table's start.
    before = kafka.create_topic()
    outbox.fill(before, 3000, 10_000)
    make_relay()
    outbox.wait_for_count(0)
    until = time.monotonic() + 2.5  # Long enough for the ids to settle.
    while time.monotonic() < until:
        outbox.fill(before, 1, 10)
        outbox.wait_for_count(0)

    truncate(outbox)
    outbox.fill(topic, 6000, 10, keys=5)
    outbox.wait_for_count(0)
    assert_in_order(kafka.read(topic), 6000)
