"""What an earlier release stored opens whole. tests/fixtures/README.md describes the fixtures."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from dead_letter_support import COMPACTED, ids, show, subscription
from harness import Commit, Record, wait_until
from harness.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
APP = "format-1"
ORDERS = "format-1.orders"
SMALL = "format-1.small"
PURCHASES = "format-1.purchases"
RECORDED = datetime(2027, 1, 2, tzinfo=UTC)
DUE = datetime(2100, 1, 1, tzinfo=UTC)


def fixture(name):
    return json.loads((FIXTURES / name).read_text())


def holds(shown, recorded):
    """Later releases may show more, but nothing less and nothing else."""
    if isinstance(recorded, dict):
        return all(name in shown and holds(shown[name], value) for name, value in recorded.items())
    if isinstance(recorded, list):
        return len(shown) == len(recorded) and all(map(holds, shown, recorded))
    return shown == recorded


def contents(records):
    return [(record.id, record.key, record.value, record.user_headers) for record in records]


def set_date(clock, date):
    clock.set_date(days_ahead=(date - datetime.now(UTC)).days + 2)


@pytest.fixture
def old_sidecar(link, clock, app_name, make_sidecar):
    """Runs on the recorded journal, before any timeout in it, with Kafka out of reach at first."""
    link.cut()
    set_date(clock, RECORDED)
    sidecar = make_sidecar(
        start=False,
        brokers=link.address,
        env=clock.env,
        app=APP,
        dead_letters={"topic": f"{app_name}.dead-letters"},
    )
    shutil.copytree(FIXTURES / "journal", sidecar.journal_path)
    return sidecar.start()


def check_states(sidecar, id_of):
    assert holds(sidecar.message(id_of["published"]), {"topic": ORDERS, "state": "published"})
    assert holds(sidecar.message(id_of["published with a key"]), {"partition": 1, "offset": 1})
    assert holds(sidecar.message(id_of["dead"]), {"topic": SMALL, "state": "dead"})
    assert sidecar.message(id_of["delayed"])["state"] == "scheduled"
    for name in id_of.keys() - {"published", "published with a key", "dead", "delayed"}:
        assert sidecar.message(id_of[name])["state"] == "journaled"


def check_idempotency_keys(sidecar, id_of):
    def repeat(value, name, partition, **options):
        headers = {"Idempotency-Key": name, "Outrider-Partition": partition}
        return sidecar.publish(ORDERS, value, headers=headers, **options)

    assert repeat("sent once", "first", "1").expect(202)["id"] == id_of["published with a key"]
    assert repeat("paid", "second", "0", key="o-3").expect(202)["id"] == id_of["idempotent"]
    repeat("other content", "second", "0", key="o-3").problem(422)
    batch = {"messages": [{"topic": ORDERS, "value": 1.5, "partition": 0}]}
    answer = sidecar.post("/v1/messages", json=batch, headers={"Idempotency-Key": "third"})
    assert answer.expect(202)["ids"] == [id_of["in a batch"]]


def check_and_commit_transactions(sidecar):
    recorded = fixture("transactions.json")
    listed = sidecar.get("/v1/transactions").expect(200)["transactions"]
    assert {line["id"] for line in listed} == {transaction["id"] for transaction in recorded}
    for transaction in recorded:
        path = f"/v1/transactions/{transaction['id']}"
        shown = sidecar.get(path).expect(200)
        assert holds(shown, transaction)
        if transaction["state"] == "prepared":
            assert shown["timeout_at"].startswith("2027-02-01T14:54:44")
            assert sidecar.post(f"{path}/commit").expect(200)["state"] == "committed"


def test_a_journal_of_format_1_opens_whole(kafka, link, clock, old_sidecar):
    id_of = fixture("journal-ids.json")
    lasting = {"retention.ms": -1, "message.timestamp.type": "LogAppendTime"}
    kafka.create_topic(ORDERS, partitions=2, config=lasting)
    kafka.create_topic(SMALL, config=lasting)
    kafka.create_topic(PURCHASES, config=lasting)

    check_states(old_sidecar, id_of)
    check_idempotency_keys(old_sidecar, id_of)
    check_and_commit_transactions(old_sidecar)
    assert "damage" not in old_sidecar.status()["journal"]

    link.heal()
    old_sidecar.wait_until_drained()
    (letter,) = old_sidecar.wait_for_dead_letters(1)
    assert letter["message_id"] == id_of["refused"]
    assert show(old_sidecar, letter)["message"]["text"] == "too large " * 30
    old_sidecar.stop()
    set_date(clock, DUE)
    old_sidecar.start().wait_for_state(id_of["delayed"], "published")

    assert contents(kafka.read(SMALL)) == [(id_of["any partition"], None, b"small", [])]
    assert contents(kafka.read(ORDERS)) == [
        (
            id_of["binary"],
            b"\x00\xff\r\n",
            b"\x00\xff",
            [("tenant", b"acme"), ("tenant", b""), ("flag", None)],
        ),
        (id_of["tombstone"], b"o-1", None, []),
        (id_of["empty"], b"", b"", []),
        (id_of["idempotent"], b"o-3", b"paid", []),
        (id_of["in a batch"], None, b"1.5", []),
        (id_of["delayed"], b"o-2", b"later", []),
    ]
    assert kafka.end_offsets(ORDERS)[1] == 0
    assert [content[1:] for content in contents(kafka.read(PURCHASES))] == [
        (None, b"reserved", []),
        (b"o-4", b'{"total": 1}', [("tenant", b"acme")]),
        (None, b"confirmed", []),
    ]


def test_a_commit_of_format_1_hands_over_acks_and_attempts(kafka, topic, app, make_sidecar):
    group = f"{topic}.group"
    kafka.produce(topic, [str(offset) for offset in range(13)])
    kafka.commit(group, topic, {0: Commit(**fixture("commit.json"))})

    retry = {"attempts": 5, "delay": "5ms", "max_delay": "10ms"}
    sidecar = make_sidecar(subscriptions=[subscription(topic, app, group=group, retry=retry)])
    wait_until(lambda: kafka.lag(group, topic) == 0, "the commit")

    calls = sorted((call.offset, call.attempt) for call in app.calls)
    assert calls == [(2, 1), (3, 1), (7, 3), (12, 1)]
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert holds(show(sidecar, letter), {"offset": 9, "attempts": 1, "history": [{"status": 422}]})


def test_dead_letters_of_format_1_are_listed_and_shown_whole(kafka, make_sidecar):
    def data(text):
        return None if text is None else text.encode("latin-1")

    recorded = fixture("dead-letters.json")
    topic = kafka.create_topic(config=COMPACTED)
    kafka.produce(
        topic,
        [
            Record(data(r["value"]), r["key"], [(name, data(text)) for name, text in r["headers"]])
            for r in recorded["records"]
        ],
    )

    sidecar = make_sidecar(app=APP, dead_letters={"topic": topic})

    assert ids(sidecar) == [letter["id"] for letter in recorded["letters"]]
    for letter in recorded["letters"]:
        assert holds(show(sidecar, letter), letter)
