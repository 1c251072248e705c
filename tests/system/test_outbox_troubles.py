"""Outbox rows that cannot be sent, and topics that take nothing."""

import contextlib
import json

import pytest
from confluent_kafka import admin

from harness import SANITIZED, Broker, Kafka, outrider, unique, wait_until
from relaying import MIB, assert_in_order, series, state

pytest_plugins = ["outbox_fixtures"]


@pytest.fixture(scope="session")
def _guarded_broker(tmp_path_factory):
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with contextlib.closing(Broker(tmp_path_factory.mktemp("guarded"), properties)) as broker:
        yield broker


@pytest.fixture
def guarded_kafka(server, _guarded_broker):
    """On it, a topic that has any ACL denies what none allows."""
    if server.dialect != "postgresql":
        pytest.skip("one database is enough for a broker of its own")
    if not _guarded_broker.running:
        _guarded_broker.start()
    return Kafka(_guarded_broker.address)


def allow(kafka, operation, prefix):
    resource = admin.ResourceType.TOPIC, prefix, admin.ResourcePatternType.PREFIXED
    acl = admin.AclBinding(*resource, "User:*", "*", operation, admin.AclPermissionType.ALLOW)
    kafka.admin.create_acls([acl])[acl].result()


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
    outbox.wait_for_count(0)
    assert kafka.count(topic) == 2080
    letters = relay.wait_for_dead_letters(35)
    assert len(letters) == 35 and all("outbox row 1 is too large" in x["error"] for x in letters)
    assert SANITIZED or relay.peak_rss_mib() < 64


@pytest.mark.parametrize("column", ["binary", "text"])
def test_a_row_too_large_to_load_is_kept_whole_in_its_dead_letters(
    kafka, topic, server, outbox, make_relay, column
):
    payload = "".join(f"{number}é" for number in range(700_000))
    if column == "text":
        kind = "text" if server.dialect == "postgresql" else "longtext"
        outbox.execute("ALTER TABLE outbox DROP COLUMN payload")
        outbox.execute(f"ALTER TABLE outbox ADD COLUMN payload {kind}")
    stored = payload if column == "text" else payload.encode()
    outbox.insert([(topic, "k", stored, '{"a": "b"}'), (topic, "k", "next")])
    relay = make_relay(outbox_settings={"max_row_size": "1MiB"})
    outbox.wait_for_count(0)

    assert [record.value for record in kafka.read(topic)] == [b"next"]
    letters = sorted(relay.wait_for_dead_letters(3), key=lambda letter: letter["error"])
    assert [letter["error"][-3:] for letter in letters] == ["1/3", "2/3", "3/3"]
    paths = [f"/v1/dead-letters/{letter['id']}" for letter in letters]
    assert b"".join(relay.get(f"{path}/value").body for path in paths) == payload.encode()
    first = relay.get(paths[0], encoding="base64").expect(200)["message"]
    assert letters[0]["key"] == "k" and "outrider-outbox-headers" in json.dumps(first["headers"])
    assert state(relay)["dead_lettered"] == 1


def test_memory_is_bounded_however_many_topic_names_are_invalid(kafka, topic, outbox, make_relay):
    outbox.insert((f"not a topic {number}", None, b"x" * 900_000) for number in range(60))
    outbox.insert([(topic, "k", b"x" * 7 * MIB), *series(topic, range(10))])
    relay = make_relay()
    outbox.wait_for_count(0)
    assert_in_order(kafka.read(topic), 10)
    assert state(relay)["dead_lettered"] == 61
    assert SANITIZED or relay.peak_rss_mib() < 64


@pytest.mark.long
def test_a_missing_topic_holds_up_no_other(kafka, topic, outbox, make_relay):
    missing, mistyped = topic.upper(), unique("mistyped")
    outbox.fill(missing, 20_000, 10)
    outbox.insert([(mistyped, None, b"0"), *series(topic, range(100))])
    relay = make_relay()
    outbox.wait_for_count(20_001)
    assert_in_order(kafka.read(topic), 100)
    wait_until(lambda: len(state(relay)["topics"]) == 2, "the missing topics to show")
    assert mistyped in outrider("status", *relay.client_options).stdout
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
def test_a_denied_topic_holds_up_no_other(guarded_kafka, outbox, make_relay):
    kafka = guarded_kafka
    denied, allowed = kafka.create_topic(), kafka.create_topic()
    allow(kafka, admin.AclOperation.READ, denied)
    relay = make_relay(brokers=kafka.address)
    outbox.insert(series(denied, range(3000)) + series(allowed, range(10)))
    outbox.wait_for_count(3000)
    (waiting,) = wait_until(lambda: state(relay)["topics"], "the denied topic to show")
    assert (waiting["topic"], state(relay)["in_flight"]) == (denied, 1)

    outbox.execute("UPDATE outbox SET topic = %s WHERE id = 1", [allowed])
    outbox.wait_for_count(2999)
    assert kafka.count(allowed) == 11

    allow(kafka, admin.AclOperation.WRITE, denied)
    outbox.wait_for_count(0)
    assert_in_order(kafka.read(denied), 3000)


@pytest.mark.long
def test_memory_is_bounded_however_many_topics_are_denied(guarded_kafka, outbox, make_relay):
    kafka, prefix = guarded_kafka, unique("denied")
    allow(kafka, admin.AclOperation.READ, prefix)
    denied = [kafka.create_topic(f"{prefix}.{number:02}") for number in range(48)]
    allowed = kafka.create_topic()
    for topic in [*denied, allowed]:
        outbox.fill(topic, 2, 900_000, keys=1)
    relay = make_relay(brokers=kafka.address)
    outbox.wait_for_count(96)
    wait_until(lambda: len(state(relay)["topics"]) == 48, "the denied topics to show")
    assert SANITIZED or relay.peak_rss_mib() < 64

    allow(kafka, admin.AclOperation.WRITE, prefix)
    outbox.wait_for_count(0)
    for topic in denied[::10]:
        assert_in_order(kafka.read(topic), 2)
    assert (state(relay)["relayed"], state(relay)["dead_lettered"]) == (98, 0)
