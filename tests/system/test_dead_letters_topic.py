"""The dead-letter topic, and the index that follows it through whatever happens there."""

import shutil
import time

import pytest

from dead_letter_support import (
    COMPACTED,
    PATH,
    ids,
    letter_id,
    letter_record,
    page,
    reject,
    replay,
    show,
    subscription,
    wait_until_none_left,
)
from harness import Record, wait_until


@pytest.fixture
def name(app_name):
    return f"{app_name}.dead-letters"


def trouble(sidecar):
    return sidecar.status()["dead_letters"]["trouble"]


def wait_until_parking_waits(sidecar, kafka, topic):
    kafka.produce(topic, ["order"])
    wait_until(lambda: sidecar.metric("outrider_dead_letters_waiting") == 1, "a letter to wait")
    assert sidecar.metric("outrider_dead_letters_blocked") == 1
    assert kafka.lag(f"{sidecar.app}.s", topic) == 1


def test_the_offset_holds_while_the_topic_cannot_be_created(kafka, topic, app, make_sidecar, name):
    # Kafka refuses a name that differs from another only in "." and "_".
    rival = kafka.create_topic(name.replace(".", "_"))
    app.answer = lambda _: reject()
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    sidecar.wait_for_log("is missing and cannot be created")
    assert "cleanup.policy=compact" in trouble(sidecar)
    wait_until_parking_waits(sidecar, kafka, topic)
    assert ids(sidecar) == []

    kafka.delete_topics(rival)
    sidecar.wait_for_dead_letters(1)
    wait_until(lambda: kafka.lag(f"{sidecar.app}.s", topic) == 0, "the commit")
    assert trouble(sidecar) is None and len(app.calls) == 1


def test_a_topic_that_would_expire_letters_is_reported(kafka, topic, app, make_sidecar, name):
    kafka.create_topic(name)
    app.answer = lambda _: reject()
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])

    sidecar.wait_for_log("would expire its records")
    assert sidecar.status()["dead_letters"]["expiring"] is True
    assert sidecar.metric("outrider_dead_letters_expiring") == 1
    kafka.produce(topic, ["order"])
    sidecar.wait_for_dead_letters(1)


def test_a_deleted_topic_comes_back_compacted(kafka, topic, app, make_sidecar, name):
    app.answer = lambda _: reject()
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    kafka.produce(topic, ["first"])
    sidecar.wait_for_dead_letters(1)
    kafka.delete_topics(name)
    wait_until_none_left(sidecar)
    kafka.produce(topic, ["second"])
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert show(sidecar, letter)["message"]["text"] == "second"
    assert kafka.topic_config(name)["cleanup.policy"] == "compact"


def test_foreign_and_damaged_records_are_passed_over(kafka, make_sidecar, app_name, name):
    kafka.create_topic(name, config=COMPACTED)
    strangers = [
        Record("x", "not an id"),
        Record(None, "not an id"),
        Record("x", letter_id(7)),
        Record("x", f"{letter_id(7)}/9/2"),
        letter_record(8, app_name, letter="2"),
        letter_record(9, app_name, attempts="many"),
    ]
    kafka.produce(name, [letter_record(1, app_name), *strangers, letter_record(2, app_name)])
    sidecar = make_sidecar()
    assert ids(sidecar) == [letter_id(2), letter_id(1)]
    assert sidecar.status()["dead_letters"]["index"]["unreadable"] == len(strangers)


def test_the_metric_follows_other_pods_unasked(kafka, make_sidecar, app_name, name):
    kafka.create_topic(name, config=COMPACTED)
    sidecar = make_sidecar(dead_letters={"refresh": "100ms"})
    assert ids(sidecar) == []
    assert not (sidecar.journal_path / "dead-letter-index").exists()
    kafka.produce(name, [letter_record(number, app_name) for number in range(3)])
    wait_until(lambda: sidecar.metric("outrider_dead_letters") == 3, "the metric to rise")
    kafka.produce(name, [Record(None, letter_id(0))])
    wait_until(lambda: sidecar.metric("outrider_dead_letters") == 2, "the metric to fall")


def test_a_restart_reads_on_and_a_lost_index_is_rebuilt(kafka, make_sidecar, app_name, name):
    kafka.create_topic(name, partitions=2, config=COMPACTED)
    kafka.produce(name, [letter_record(number, app_name) for number in range(5)])
    sidecar = make_sidecar()
    assert len(ids(sidecar)) == 5
    sidecar.stop()
    kafka.produce(name, [Record(None, letter_id(0)), letter_record(5, app_name)])
    expected = [letter_id(number) for number in (5, 4, 3, 2, 1)]
    assert ids(sidecar.start()) == expected
    assert sidecar.status()["dead_letters"]["index"]["rebuilds"] == 0

    sidecar.stop()
    shutil.rmtree(sidecar.journal_path / "dead-letter-index")
    assert ids(sidecar.start()) == expected


@pytest.mark.parametrize("count", [1, 3, 5])
@pytest.mark.parametrize("meanwhile", ["stopped", "frozen"])
def test_a_topic_made_anew_is_noticed_whatever_its_length(
    kafka, make_sidecar, app_name, name, meanwhile, count
):
    kafka.create_topic(name, config=COMPACTED)
    kafka.produce(name, [letter_record(number, app_name) for number in range(3)])
    sidecar = make_sidecar()
    assert len(ids(sidecar)) == 3
    sidecar.stop() if meanwhile == "stopped" else sidecar.freeze()
    kafka.delete_topics(name)
    kafka.create_topic(name, config=COMPACTED)
    numbers = range(100, 100 + count)
    kafka.produce(name, [letter_record(number, app_name) for number in numbers])
    sidecar.start() if meanwhile == "stopped" else sidecar.resume()
    assert sorted(ids(sidecar)) == [letter_id(number) for number in numbers]


def test_a_tombstone_that_was_compacted_away_unseen_still_counts(
    kafka, make_sidecar, app_name, name
):
    eager = {"segment.ms": 50, "delete.retention.ms": 0, "min.cleanable.dirty.ratio": 0}
    kafka.create_topic(name, config={**COMPACTED, **eager})
    kafka.produce(name, [letter_record(number, app_name) for number in range(3)])
    sidecar = make_sidecar()
    assert len(ids(sidecar)) == 3
    sidecar.stop()
    kafka.produce(name, [Record(None, letter_id(1))])

    def compacted():
        kafka.produce(name, [Record(str(time.time()), "rolls the segment")])
        return all(record.key != letter_id(1).encode() for record in kafka.read(name))

    wait_until(compacted, "Kafka to drop the tombstone")
    assert ids(sidecar.start()) == [letter_id(2), letter_id(0)]


def test_letters_that_retention_deleted_leave_the_list(kafka, make_sidecar, app_name, name):
    kafka.create_topic(name, config={"retention.ms": -1})
    kafka.produce(name, [letter_record(number, app_name) for number in range(3)])
    sidecar = make_sidecar()
    assert len(ids(sidecar)) == 3
    kafka.delete_records(name, 0, 2)
    assert ids(sidecar) == [letter_id(2)]


def test_without_kafka_the_list_is_refused_and_not_stale(kafka, link, make_sidecar, app_name, name):
    kafka.create_topic(name, config=COMPACTED)
    sidecar = make_sidecar(brokers=link.address)
    assert ids(sidecar) == []
    link.cut()
    kafka.produce(name, [letter_record(1, app_name)])
    refusal = sidecar.get(PATH)
    assert "cannot read the dead letters" in refusal.problem(503)
    assert refusal.json()["index"]["caught_up_at"]
    link.heal()
    assert page(sidecar)["total"] == 1


def test_the_in_memory_broker_keeps_dead_letters_too(app, make_sidecar):
    app.answer = lambda call: 200 if call.header("Outrider-Replay") else reject()
    sidecar = make_sidecar(command=["dev"], subscriptions=[subscription("orders", app)])
    sidecar.publish("orders", "order").expect(202)
    (letter,) = sidecar.wait_for_dead_letters(1)
    replay(sidecar, letter).expect(202)
    wait_until_none_left(sidecar)
