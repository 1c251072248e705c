"""The outbox relay, on real PostgreSQL and MariaDB servers."""

import contextlib
import json
import os
import re
import subprocess
import time

import pytest
from confluent_kafka import admin

from harness import ROOT, SANITIZED, Broker, Kafka, outrider, unique, wait_until
from harness.database import PASSWORD, SERVERS, DatabaseLink, Outbox, run

MIB = 1 << 20


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in SERVERS],
)
def server(request):
    with contextlib.closing(SERVERS[request.param]()) as server:
        yield server.start()


@pytest.fixture
def outbox(server):
    return Outbox(server)


@pytest.fixture
def make_relay(outbox, make_sidecar):
    def make(expect="relaying", outbox_settings=None, **settings):
        sidecar = make_sidecar(outbox=outbox.settings(**outbox_settings or {}), **settings)
        wait_for_state(sidecar, expect)
        return sidecar

    return make


def state(sidecar):
    return sidecar.status()["outbox"]


def wait_for_state(sidecar, wanted):
    wait_until(lambda: state(sidecar)["state"] == wanted, f"the outbox to be {wanted}")


def series(topic, numbers, keys=5):
    return [(topic, f"k{number % keys}", str(number).encode()) for number in numbers]


def assert_in_order(records, count):
    """All arrived, each key's first in order, and no key ends on a stale value."""
    by_key, last = {}, {record.key: int(record.value) for record in records}
    for record in {record.id: record for record in records}.values():
        by_key.setdefault(record.key, []).append(int(record.value))
    assert sum(map(len, by_key.values())) == count
    for key, numbers in by_key.items():
        assert numbers == sorted(numbers) and last[key] == numbers[-1]


def test_a_row_reaches_kafka_unchanged_if_and_only_if_it_commits(kafka, topic, outbox, make_relay):
    relay = make_relay()
    with outbox.transaction("ROLLBACK") as connection:
        outbox.insert([(topic, "gone", b"never")], connection)
    listed = [{"name": "h", "value": "1"}, {"name": "h", "base64": "AP8="}, {"name": "n"}]
    outbox.insert(
        [
            (topic, "ключ", bytes(range(256)), '{"tenant": "acmé", "flag": null}'),
            (topic, None, b"", json.dumps(listed)),
            (topic, "", None, "null"),
        ]
    )
    outbox.wait_for_count(0)
    records = kafka.read(topic)
    assert [(record.key, record.value, record.user_headers) for record in records] == [
        ("ключ".encode(), bytes(range(256)), [("tenant", "acmé".encode()), ("flag", None)]),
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


def test_unfit_rows_become_dead_letters_and_block_nothing(kafka, outbox, make_relay):
    topic = kafka.create_topic(config={"max.message.bytes": 10_000})
    outbox.insert(
        [
            ("no 'such' topic\\", "bad topic", b"a"),
            (topic, "broken headers", b"b", "[1]"),
            (topic, "reserved header", b"c", '{"outrider-id": "mine"}'),
            (topic, "past the limit", b"d" * 2 * MIB),
            (topic, "past the topic's", b"e" * 20_000),
            (topic, "past the topic's", b"good"),
        ]
    )
    relay = make_relay()
    outbox.wait_for_count(0)
    assert [record.value for record in kafka.read(topic)] == [b"good"]
    letters = {letter["key"]: letter for letter in relay.wait_for_dead_letters(5)}
    assert "is not a topic name" in letters["bad topic"]["error"]
    assert "outbox row 2: headers" in letters["broken headers"]["error"]
    assert "reserved" in letters["reserved header"]["error"]
    assert "max.message.bytes" in letters["past the topic's"]["error"]
    large = letters["past the limit"]
    assert "limits.message_size" in large["error"]
    assert relay.get(f"/v1/dead-letters/{large['id']}/value").body == b"d" * 2 * MIB


def test_a_row_that_waits_for_its_dead_letter_holds_up_no_other(kafka, topic, outbox, make_relay):
    letters_topic = kafka.create_topic(
        config={"cleanup.policy": "compact", "max.message.bytes": 70}
    )
    outbox.insert([(topic, "k", b"broken headers", "[1]"), *series(topic, range(10))])
    relay = make_relay(dead_letters={"topic": letters_topic})
    outbox.wait_for_count(1)
    assert_in_order(kafka.read(topic), 10)

    relay.kill()
    kafka.configure_topic(letters_topic, {"max.message.bytes": 1_000_000})
    relay.start()
    outbox.wait_for_count(0)
    (letter,) = relay.wait_for_dead_letters(1)
    assert "outbox row 1: headers" in letter["error"]


def test_memory_is_bounded_whatever_the_rows_sizes(kafka, topic, outbox, make_relay):
    outbox.fill(topic, 1, 70 * MIB)
    outbox.fill(topic, 2000, 10)
    outbox.fill(topic, 80, 900_000)
    relay = make_relay()
    outbox.wait_for_count(1)
    assert kafka.count(topic) == 2080
    (letter,) = relay.wait_for_dead_letters(1)
    assert "outbox row 1 is too large" in letter["error"]
    assert SANITIZED or relay.peak_rss_mib() < 64


def test_a_row_too_large_to_load_is_sent_once_it_is_shortened(kafka, topic, outbox, make_relay):
    # A huge row would make listings from the start slow on MariaDB, and so up to a minute apart.
    outbox.insert([(topic, "k", b"x" * 2000)])
    relay = make_relay(outbox_settings={"max_row_size": "1KiB"})
    relay.wait_for_dead_letters(1)
    assert outbox.count() == 1

    outbox.execute("UPDATE outbox SET payload = 'shortened'")
    outbox.wait_for_count(0)
    assert [record.value for record in kafka.read(topic)] == [b"shortened"]
    assert state(relay)["dead_lettered"] == 1


@pytest.mark.long
def test_a_missing_topic_holds_up_no_other(kafka, topic, outbox, make_relay):
    missing, mistyped = topic.upper(), unique("mistyped")
    outbox.fill(missing, 20_000, 10)
    outbox.insert([(mistyped, None, b"0"), *series(topic, range(100))])
    relay = make_relay()
    outbox.wait_for_count(20_001)
    assert_in_order(kafka.read(topic), 100)
    wait_until(lambda: len(state(relay)["topics"]) == 2, "the missing topics to show")
    assert relay.metric("outrider_outbox_oldest_seconds") > 0

    kafka.create_topic(missing)
    outbox.wait_for_count(1)
    assert [int(record.value) for record in kafka.read(missing)] == list(range(1, 20_001))
    outbox.execute("DELETE FROM outbox")
    wait_until(lambda: not state(relay)["topics"], "the relay to notice the deletion")


def test_a_topic_that_takes_nothing_holds_up_no_other(kafka, topic, outbox, link, make_relay):
    stuck = kafka.create_topic(partitions=2)
    link.stall_partition(1)
    outbox.fill(stuck, 10_000, 1000)
    outbox.insert(series(topic, range(100)))
    make_relay(brokers=link.address)
    assert_in_order(kafka.read(topic, 100), 100)
    assert outbox.count() > 9000

    link.heal()
    outbox.wait_for_count(0)
    assert_in_order(kafka.read(stuck), 10_000)


@pytest.mark.long
def test_a_denied_topic_holds_up_no_other(tmp_path, server, outbox, make_relay):
    if server.dialect != "postgresql":
        pytest.skip("one database is enough for a broker of its own")
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with Broker(tmp_path / "broker", properties) as broker:
        kafka = Kafka(broker.address)
        denied, allowed = kafka.create_topic(), kafka.create_topic()

        def allow(operation):
            resource = admin.ResourceType.TOPIC, denied, admin.ResourcePatternType.LITERAL
            acl = admin.AclBinding(
                *resource, "User:*", "*", operation, admin.AclPermissionType.ALLOW
            )
            kafka.admin.create_acls([acl])[acl].result()

        allow(admin.AclOperation.READ)
        relay = make_relay(brokers=broker.address)
        outbox.insert(series(denied, range(3000)) + series(allowed, range(10)))
        outbox.wait_for_count(3000)
        (waiting,) = wait_until(lambda: state(relay)["topics"], "the denied topic to show")
        assert (waiting["topic"], state(relay)["in_flight"]) == (denied, 1)

        outbox.execute("UPDATE outbox SET topic = %s WHERE id = 1", [allowed])
        outbox.wait_for_count(2999)
        assert kafka.count(allowed) == 11

        allow(admin.AclOperation.WRITE)
        outbox.wait_for_count(0)
        assert_in_order(kafka.read(denied), 3000)
        relay.stop()


def test_a_truncate_neither_loses_rows_nor_reuses_ids(
    kafka, topic, server, outbox, link, make_relay
):
    restart = " RESTART IDENTITY" if server.dialect == "postgresql" else ""
    missing = unique("missing")
    relay = make_relay(brokers=link.address)
    for _ in range(2):
        outbox.insert([(topic, "k", b"same")])
        outbox.wait_for_count(0)
        outbox.execute("TRUNCATE outbox" + restart)
    assert len({record.id for record in kafka.read(topic)}) == 2

    link.freeze()
    outbox.insert([(topic, "k", b"old")])
    wait_until(lambda: state(relay)["in_flight"] == 1, "the old row to be on its way")
    outbox.execute("TRUNCATE outbox" + restart)
    outbox.insert([(missing, "k", b"has the old row's id")])
    link.heal()
    outbox.insert([(topic, "k", b"later")])
    assert kafka.read(topic, 4)[-1].value == b"later"
    relay.stop()
    assert outbox.execute("SELECT id, topic FROM outbox") == [(1, missing)]


def test_tables_of_any_name_have_their_own_locks_and_ids(
    kafka, server, outbox, make_relay, make_sidecar
):
    topic = kafka.create_topic(config={"retention.ms": -1})
    odd = Outbox(server, "Out \"box`'; --")
    make_relay()
    make_sidecar(outbox=odd.settings(url=odd.url(password="wrong"), password=PASSWORD))
    for each in outbox, odd:
        each.execute(
            f"INSERT INTO {each.table} (topic, payload, created_at) "
            f"VALUES ('{topic}', 'same', '2020-01-02 03:04:05.678')"
        )
        each.wait_for_count(0)
    first, second = kafka.read(topic)
    assert first.id != second.id and first.timestamp == second.timestamp


def test_payloads_may_be_kept_as_json(kafka, topic, server, outbox, make_relay):
    outbox.execute("ALTER TABLE outbox DROP COLUMN payload")
    kind = "jsonb" if server.dialect == "postgresql" else "json"
    outbox.execute(f"ALTER TABLE outbox ADD COLUMN payload {kind}")
    outbox.insert([(topic, "k", '{"é": 1}')])
    make_relay()
    assert kafka.read(topic, 1)[0].value == '{"é": 1}'.encode()


def test_check_tells_what_the_database_lacks(server, outbox, make_sidecar):
    def check(**changes):
        sidecar = make_sidecar(start=False, outbox=outbox.settings(**changes))
        result = outrider("check", "--config", sidecar.config_path)
        assert "hunter2" not in result.stdout + result.stderr
        return result.returncode, re.search(r".*outbox.*", result.stdout + result.stderr)[0]

    assert check() == (0, "ok      outbox table outbox: can be read and deleted from")
    for changes, status, words in [
        ({"url": outbox.url(password="hunter2-wrong")}, 1, "authentication failed|Access denied"),
        ({"url": outbox.url(password="a@hunter2/b")}, 2, "%40"),
        ({"url": outbox.url(password="hunter2%zz")}, 2, "%25"),
        ({"url": outbox.url() + "?pool=5"}, 2, "parameters"),
        ({"url": "sqlite://hunter2"}, 2, "postgresql://"),
        ({"table": "absent"}, 1, "absent"),
        ({"table": "a.b.c"}, 2, "SCHEMA.TABLE"),
    ]:
        found_status, line = check(**changes)
        assert found_status == status and re.search(words, line), line
    if server.dialect == "postgresql":
        outbox.execute("DROP TRIGGER outrider_notify ON outbox")
        assert "lacks the trigger" in check()[1]
    else:
        assert check(url=outbox.url() + "?ssl-mode=VERIFY_IDENTITY")[0] == 1
    outbox.execute(f"REVOKE DELETE ON outbox FROM {outbox.user}")
    assert re.match("FAILED.*denied", check()[1])


def test_the_sql_example_publishes_its_order(kafka, topic, server, outbox, make_relay):
    example = (ROOT / "examples" / "outbox" / f"{server.dialect}.sql").read_text()
    make_relay()
    with contextlib.closing(outbox.connect()) as connection:
        for statement in example.replace("'orders'", f"'{topic}'").split(";\n")[:-1]:
            run(connection, statement)
    (record,) = kafka.read(topic, 1)
    assert (record.key, json.loads(record.value)) == (b"o-17", {"id": "o-17", "total": 19.99})


def test_the_rails_example_publishes_its_order(kafka, topic, server, outbox, make_relay):
    outbox.execute("DROP TABLE outbox")
    scheme, grant, gem = "mysql2", f"GRANT ALL ON {outbox.name}.* TO {outbox.user}", "mysql2"
    if server.dialect == "postgresql":
        outbox.execute("DROP FUNCTION outrider_notify")
        scheme, grant, gem = "postgresql", f"GRANT ALL ON SCHEMA public TO {outbox.user}", "pg"
    probe = f"ruby -r{gem} -ractive_record/version -e0"
    if subprocess.run(probe, shell=True, check=False).returncode != 0:
        pytest.skip("Active Record is not installed")
    outbox.execute(grant)
    relay = make_relay("connecting")
    url = outbox.url().replace(server.dialect, scheme, 1)
    env = {**os.environ, "DATABASE_URL": url, "TOPIC": topic}
    subprocess.run(["ruby", ROOT / "examples" / "outbox" / "rails.rb"], env=env, check=True)
    outbox.wait_for_count(0)
    (record,) = kafka.read(topic)
    assert (record.key, json.loads(record.value)) == (b"1", {"id": 1, "total": 1999})
    assert record.user_headers == [("content-type", b"application/json")]
    assert abs(record.timestamp / 1000 - time.time()) < 600
    assert "ok      outbox" in outrider("check", "--config", relay.config_path).stdout


def test_dev_mode_leaves_a_database_elsewhere_alone(make_sidecar):
    # Three ports for one host are wrong for libpq, so nothing is dialled even if this fails.
    url = "postgresql:///shop?host=elsewhere&port=1,2,3"
    assert state(make_sidecar(command=["dev"], outbox={"url": url})) is None


def test_the_schema_follows_the_url():
    assert (
        "AUTO_INCREMENT" in outrider("outbox", "schema", "--set", "outbox.url=mysql2:///a").stdout
    )
    assert "NOTIFY" in outrider("outbox", "schema").stdout
    assert outrider("outbox", "schema", "--dialect", "oracle").returncode == 2
