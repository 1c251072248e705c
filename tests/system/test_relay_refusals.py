"""Topics that Kafka does not have, and records that it will not take."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (
    SANITIZED,
    Broker,
    Kafka,
    first_appearances,
    publish_series,
    unique,
    values,
    wait_until,
)
from harness.disk import Disk
from harness.link import METADATA

TOO_LARGE = random.Random(1).randbytes(50_000)


@pytest.fixture
def small_topic(kafka):
    return kafka.create_topic(config={"max.message.bytes": 10_000})


def value_of(sidecar, letter):
    return sidecar.get(f"/v1/dead-letters/{letter['id']}/value").body


def test_a_missing_topic_is_waited_out_while_another_flows(kafka, topic, sidecar):
    missing = unique("missing")
    publish_series(sidecar, missing, keys=5, each=20)
    flowing = publish_series(sidecar, topic, keys=5, each=20)
    assert first_appearances(kafka.read(topic, 100)) == flowing
    sidecar.wait_for_log(missing)

    kafka.create_topic(missing, partitions=3)
    waiting = publish_series(sidecar, missing, keys=5, each=20, start=20)

    assert first_appearances(kafka.read(missing, 200)) == waiting
    assert sidecar.dead_letters() == []


def test_a_topic_is_still_waited_for_after_every_timeout(kafka, clock, make_sidecar):
    missing = unique("missing")
    sidecar = make_sidecar(env=clock.env)
    publish_series(sidecar, missing, keys=5, each=10)
    sidecar.wait_for_log(missing)
    clock.expire_timeouts(sidecar)

    published = publish_series(sidecar, missing, keys=5, each=10, start=10)
    kafka.create_topic(missing, partitions=3)

    assert first_appearances(kafka.read(missing, 100)) == published
    assert sidecar.dead_letters() == []


def test_large_backlogs_of_many_missing_topics_hold_up_no_other(kafka, topic, sidecar):
    for _ in range(20):
        batch = [{"topic": unique("missing"), "text": "x" * 10_000}] * 200
        sidecar.publish_batch(batch).expect(202)

    flowing = publish_series(sidecar, topic, keys=5, each=20)

    assert first_appearances(kafka.read(topic, 100, timeout=25)) == flowing
    sidecar.kill()


def test_a_topic_that_is_deleted_and_created_again_flows_again(kafka, topic, sidecar):
    sidecar.publish(topic, "before", "k", confirm="kafka").expect(200)
    kafka.delete_topics(topic)
    wait_until(lambda: not kafka.partitions(topic), "the topic to go")
    published = publish_series(sidecar, topic, keys=3, each=10)

    kafka.create_topic(topic)

    assert first_appearances(kafka.read(topic, 30)) == published


@pytest.mark.long
def test_a_broker_that_creates_topics_on_demand_is_asked_to(tmp_path, make_sidecar):
    with Broker(tmp_path / "broker", {"auto.create.topics.enable": "true"}) as broker:
        sidecar = make_sidecar(brokers=broker.address)
        sidecar.publish("new-topic", "v", confirm="kafka", wait="50s").expect(200)
        sidecar.stop()

        assert values(Kafka(broker.address).read("new-topic")) == [b"v"]


def test_abandon_turns_one_topics_backlog_into_dead_letters(kafka, sidecar):
    misspelt, later = unique("misspelt"), unique("later")
    for number in range(30):
        sidecar.publish(misspelt, str(number), f"key-{number}").expect(202)
    kept = sidecar.publish(later, "kept").expect(202)

    assert sidecar.post(f"/v1/topics/{misspelt}/abandon").status in (200, 202)

    letters = sidecar.wait_for_dead_letters(30)
    assert {(letter["source"], letter["topic"]) for letter in letters} == {("publish", misspelt)}
    found = sorted((letter["key"], value_of(sidecar, letter)) for letter in letters)
    assert found == sorted((f"key-{number}", b"%d" % number) for number in range(30))
    assert sidecar.message(kept["id"])["state"] == "journaled"

    kafka.create_topic(misspelt)
    kafka.create_topic(later)
    sidecar.publish(misspelt, "afterwards").expect(202)
    sidecar.wait_until_drained()
    assert values(kafka.read(misspelt) + kafka.read(later)) == [b"afterwards", b"kept"]


def test_only_the_record_that_is_too_large_becomes_a_dead_letter(
    kafka, small_topic, link, make_sidecar
):
    link.cut()  # So that they all reach Kafka's client together.
    sidecar = make_sidecar(brokers=link.address)
    publish_series(sidecar, small_topic, keys=3, each=30)
    sidecar.publish(small_topic, TOO_LARGE, "key-0").expect(202)
    published = publish_series(sidecar, small_topic, keys=3, each=30, start=30)
    link.heal()
    sidecar.wait_until_drained()

    assert first_appearances(kafka.read(small_topic)) == published
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert (letter["source"], letter["topic"], letter["key"]) == ("publish", small_topic, "key-0")
    assert "large" in letter["error"]
    assert value_of(sidecar, letter) == TOO_LARGE


def test_records_too_large_only_together_all_arrive(kafka, small_topic, sidecar):
    texts = [random.Random(number).randbytes(2000).hex() for number in range(100)]
    batch = [{"topic": small_topic, "key": "k", "text": text} for text in texts]
    sidecar.publish_batch(batch).expect(202)
    sidecar.wait_until_drained()

    assert first_appearances(kafka.read(small_topic)) == {b"k": [text.encode() for text in texts]}
    assert sidecar.dead_letters() == []


def test_a_record_without_a_key_for_a_compacted_topic_is_a_dead_letter(kafka, sidecar):
    topic = kafka.create_topic(config={"cleanup.policy": "compact"})
    keys = ["k", "k", None, "k", None, "k"]
    batch = [{"topic": topic, "key": key, "value": n} for n, key in enumerate(keys)]
    sidecar.publish_batch(batch).expect(202)
    sidecar.wait_until_drained()

    assert first_appearances(kafka.read(topic)) == {b"k": [b"0", b"1", b"3", b"5"]}
    letters = sidecar.wait_for_dead_letters(2)
    assert sorted(value_of(sidecar, letter) for letter in letters) == [b"2", b"4"]


def test_a_run_of_refused_records_does_not_keep_replacing_the_producer(kafka, sidecar):
    topic = kafka.create_topic(config={"cleanup.policy": "compact"})
    sidecar.publish_batch({"topic": topic, "value": n} for n in range(100)).expect(202)

    sidecar.wait_for_dead_letters(100)
    assert sidecar.metric("outrider_kafka_producer_rebuilds_total") <= 2


def test_refusals_alone_are_not_taken_for_a_broken_producer(kafka, topic, sidecar):
    for _ in range(3):
        compacted = kafka.create_topic(config={"cleanup.policy": "compact"})
        sidecar.publish(compacted, "no key", confirm="kafka").problem(422)

    assert sidecar.status()["kafka"]["error"] is None


def test_a_partition_that_does_not_exist_blocks_nothing(kafka, topic, sidecar):
    sidecar.publish(topic, "nowhere", "a", {"Outrider-Partition": "7"}).expect(202)
    sidecar.publish(topic, "fine", "b").expect(202)

    assert values(kafka.read(topic, 1)) == [b"fine"]
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert "partition" in letter["error"].lower()


def test_a_refused_record_waits_for_its_dead_letter_and_holds_up_nothing(
    kafka, small_topic, make_sidecar
):
    unwritable = {"cleanup.policy": "compact", "max.message.bytes": 70}
    letters_topic = kafka.create_topic(config=unwritable)
    sidecar = make_sidecar(dead_letters={"topic": letters_topic})
    too_large = TOO_LARGE * 12  # More than a topic may hold in memory at first.
    refused = sidecar.publish(small_topic, too_large, "k").expect(202)["id"]
    sidecar.publish(small_topic, "behind it", "k", confirm="kafka", wait="50s").expect(200)
    wait_until(lambda: refused in sidecar.get("/v1/status").text, "the status to list it")

    sidecar.crash_and_restart()
    wait_until(lambda: sidecar.metric("outrider_journal_messages") == 1, "it alone to be left")
    standing = sidecar.message(refused)
    assert standing["state"] == "journaled" and "too large" in standing["error"]

    sidecar.kill()
    kafka.configure_topic(letters_topic, {"max.message.bytes": 1_000_000})
    sidecar.start()

    assert "too large" in sidecar.wait_for_state(refused, "dead")["error"]
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert value_of(sidecar, letter) == too_large


def test_refused_records_that_wait_leave_room_for_other_topics(
    kafka, topic, small_topic, make_sidecar
):
    letters_topic = kafka.create_topic(config={"max.message.bytes": 70})
    sidecar = make_sidecar(dead_letters={"topic": letters_topic}, journal={"max_size": "16MiB"})

    while sidecar.publish(small_topic, TOO_LARGE * 10).status == 202:
        sidecar.publish(small_topic, "behind it", confirm="kafka", wait="50s").expect(200)

    sidecar.publish(topic, TOO_LARGE * 10).expect(202)
    sidecar.kill()


def test_abandon_answers_a_request_that_waits_for_kafka(sidecar):
    missing = unique("missing")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(sidecar.publish, missing, "v", confirm="kafka", wait="5m")
        wait_until(lambda: sidecar.metric("outrider_journal_messages") == 1, "the message")

        sidecar.post(f"/v1/topics/{missing}/abandon").expect(202)

        assert "abandon" in waiting.result().problem(422)
    sidecar.wait_until_drained()


def test_abandon_without_a_backlog_changes_nothing(topic, sidecar, stored):
    assert sidecar.post(f"/v1/topics/{topic}/abandon").expect(202)["messages"] == 0
    assert "topic" in sidecar.post("/v1/topics/no%20such/abandon").problem(400)

    sidecar.publish(topic, "afterwards").expect(202)
    assert values(stored(sidecar)) == [b"afterwards"]


def test_abandon_counts_a_message_that_is_being_synced(make_sidecar, tmp_path):
    missing, disk = unique("missing"), Disk(tmp_path)
    sidecar = make_sidecar(env=disk.env, journal={"path": str(disk.root / "journal")})
    sidecar.publish(missing, "synced").expect(202)
    disk.controls.sync_delay_ms = 1000
    with ThreadPoolExecutor(1) as pool:
        syncing = pool.submit(sidecar.publish, missing, "syncing")
        wait_until(lambda: disk.controls.hits, "the sync to begin")
        disk.controls.sync_delay_ms = 0

        assert sidecar.post(f"/v1/topics/{missing}/abandon").expect(202)["messages"] == 2

        syncing.result().expect(202)
    assert len(sidecar.wait_for_dead_letters(2)) == 2


def test_a_kill_during_abandon_loses_nothing(kafka, sidecar):
    missing = unique("missing")
    ids = sidecar.publish_batch({"topic": missing, "value": n} for n in range(3000)).expect(202)
    sidecar.post(f"/v1/topics/{missing}/abandon").expect(202)
    sidecar.crash_and_restart()

    kafka.create_topic(missing)
    sidecar.wait_until_drained()

    dead = {letter["message_id"] for letter in sidecar.dead_letters(limit=1000)}
    assert dead | {record.id for record in kafka.read(missing)} == set(ids["ids"])


def test_many_missing_topics_are_asked_after_at_a_bounded_rate(link, make_sidecar):
    sidecar = make_sidecar(brokers=link.address)
    started = time.monotonic()
    sidecar.publish_batch({"topic": unique("missing"), "text": ""} for _ in range(300)).expect(202)
    sidecar.publish(unique("missing"), confirm="kafka", wait="2s").problem(504)

    first_lookups, rechecks = 301, 50 * (time.monotonic() - started)
    assert link.requests[METADATA] < 2.5 * (first_lookups + rechecks)
    sidecar.kill()


def test_an_idle_topic_makes_way_and_its_refusals_are_remembered(
    topic, small_topic, clock, make_sidecar
):
    sidecar = make_sidecar(env=clock.env, publish={"max_topics": 1})
    refused = sidecar.publish(small_topic, TOO_LARGE).expect(202)["id"]
    sidecar.wait_for_state(refused, "dead")

    def another_is_accepted():
        clock.expire_timeouts(sidecar)
        return sidecar.publish(topic).status == 202

    wait_until(another_is_accepted, "the idle topic to make way")
    assert sidecar.message(refused)["state"] == "dead"


def test_many_stalled_topics_hold_up_no_other_and_take_little_memory(
    kafka, topic, link, clock, make_sidecar
):
    with ThreadPoolExecutor(20) as pool:
        stalled = list(pool.map(lambda _: kafka.create_topic(partitions=2), range(80)))
    sidecar = make_sidecar(brokers=link.address, env=clock.env)
    link.stall_partition(1)
    for number in range(40):
        message = {"partition": 1, "key": str(number), "text": "x" * 10_000}
        sidecar.publish_batch([message | {"topic": each} for each in stalled]).expect(202)

    sidecar.publish(topic, confirm="kafka", wait="8s").expect(200)  # Before a stall is noticed.
    clock.expire_timeouts(sidecar)
    sidecar.wait_for_log("lack a leader")
    assert SANITIZED or sidecar.peak_rss_mib() < 64

    link.heal()
    sidecar.wait_until_drained()
    for each in stalled[::20]:
        assert list(first_appearances(kafka.read(each))) == [b"%d" % n for n in range(40)]
