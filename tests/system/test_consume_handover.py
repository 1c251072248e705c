"""Commits, and what moves with a partition to its next owner."""

import threading

import confluent_kafka
import pytest

from consuming import (
    PROTOCOLS,
    QUICK,
    assert_one_at_a_time_in_order,
    numbered,
    numbers,
    state,
    subscription,
    wait_for,
    wait_for_commit,
    wait_for_partitions,
)
from harness import HANG, Commit, Record, wait_until


@pytest.fixture(params=PROTOCOLS)
def make_pod(request, make_sidecar):
    strategy = {"partition.assignment.strategy": PROTOCOLS[request.param]}
    return lambda subscriptions: make_sidecar(subscriptions=subscriptions, kafka=strategy)


@pytest.mark.long
@pytest.mark.parametrize(
    ("make_pod", "visit_count"), [("eager", 20), ("cooperative", 5)], indirect=["make_pod"]
)
def test_a_failing_offset_is_never_skipped_while_members_come_and_go(
    kafka, app, app_name, make_pod, visit_count
):
    topic = kafka.create_topic(partitions=2)
    app.answer = lambda call: 500 if call.offset == 5 else 200
    settings = subscription(topic, app, retry={**QUICK, "attempts": 1_000_000})
    stays, visits = make_pod(settings), make_pod(settings)

    for visit in range(visit_count):
        for partition in (0, 1):
            kafka.produce(
                topic, numbered(10, start=20 * visit + 10 * partition, partition=partition)
            )
        wait_for_partitions(visits, 1)
        visits.restart()
        assert all(c.offset <= 5 for c in kafka.committed(f"{app_name}.s", topic).values())

    app.answer = lambda _: 200
    wait_for_commit(kafka, stays, topic)
    assert sorted(numbers(app.acked)) == list(range(20 * visit_count))
    for partition in (0, 1):
        attempts = [c.attempt for c in app.calls if (c.partition, c.offset) == (partition, 5)]
        assert attempts == list(range(1, len(attempts) + 1))


def test_attempts_and_due_times_move_to_the_next_owner(kafka, topic, app, make_pod):
    app.answer = lambda _: 500
    kafka.produce(topic, ["bad"])
    retry = {"attempts": 3, "delay": "30ms", "multiplier": 100}
    first = make_pod(subscription(topic, app, retry=retry))

    app.wait_for_calls(2)
    first.stop()
    (letter,) = make_pod(subscription(topic, app, retry=retry)).wait_for_dead_letters(1)
    assert [call.attempt for call in app.calls] == [1, 2, 3]
    assert app.calls[2].started - app.calls[1].started >= 2.39
    assert letter["attempts"] == 3


def test_an_inherited_due_time_is_capped_at_max_delay(kafka, topic, app, make_sidecar):
    app.answer = lambda call: 500 if call.attempt == 1 else 200
    kafka.produce(topic, ["once bad"])
    retry = {"delay": "1h", "max_delay": "1h"}
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry=retry))

    app.wait_for_calls(1)
    sidecar.configure(subscriptions=subscription(topic, app, retry=QUICK))
    sidecar.restart()
    app.wait_for_acks(1)


def test_scaling_out_and_in_under_load_redelivers_nothing(kafka, app, make_pod):
    topic = kafka.create_topic(partitions=4)
    hurry = threading.Event()
    app.answer = lambda _: 200 if hurry.wait(0.1) else 204
    kafka.produce(topic, numbered(2000, keys=40))
    settings = subscription(topic, app, concurrency=4)
    first = make_pod(settings)

    app.wait_for_acks(20)
    second = make_pod(settings)
    wait_until(lambda: state(second)["acked"] > 0, "the new pod to work")
    first.stop()
    hurry.set()
    wait_for_commit(kafka, second, topic)
    assert sorted(numbers(app.calls)) == list(range(2000))
    assert_one_at_a_time_in_order(app.calls, lambda call: call.key)


def test_a_handover_waits_for_calls_only_so_long(kafka, make_app, make_pod):
    topic = kafka.create_topic(partitions=2)
    hangs, works = make_app(lambda _: HANG), make_app()
    kafka.produce(topic, [Record("0", partition=0), Record("1", partition=1)])
    first = make_pod(subscription(topic, hangs, timeout="10m", handover_timeout="300ms"))

    hangs.wait_for_calls(2)
    make_pod(subscription(topic, works))
    assert works.wait_for_acks(1)[0].attempt == 1
    first.kill()


@pytest.mark.long
def test_a_killed_pod_repeats_only_what_it_had_not_committed(
    kafka, topic, app, app_name, make_sidecar
):
    app.answer = lambda call: 500 if call.offset == 0 else 200
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={"delay": "5m"}))
    ids = [sidecar.publish(topic, str(n)).expect(202)["id"] for n in range(50)]

    def states():
        return [sidecar.message(i, group=f"{app_name}.s").get("consumer") for i in ids]

    wait_until(
        lambda: [found and found["state"] for found in states()] == ["retrying"] + ["done"] * 49
    )
    sidecar.crash_and_restart()
    kafka.produce(topic, ["50"])
    wait_for(sidecar, acked=1, retrying=1)
    assert sorted(numbers(app.calls)) == list(range(51))


def test_latest_skips_only_what_was_there_before_the_group(kafka, topic, app, make_sidecar):
    app.answer = lambda _: 500
    kafka.produce(topic, ["0"])
    settings = subscription(topic, app, start="latest", retry={**QUICK, "attempts": 10_000})
    sidecar = make_sidecar(subscriptions=settings)

    wait_for_partitions(sidecar, 1)
    kafka.produce(topic, ["1"])
    app.wait_for_calls(1)
    sidecar.stop()
    kafka.grow_topic(topic, 2)
    kafka.produce(topic, [Record("2", partition=1)])
    app.answer = lambda _: 200
    wait_for_commit(kafka, make_sidecar(subscriptions=settings), topic)
    assert sorted(numbers(app.acked)) == [1, 2]


def test_commits_pass_transaction_markers_and_aborted_records(kafka, topic, app, make_sidecar):
    sidecar = make_sidecar(subscriptions=subscription(topic, app))
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions()
    for number in range(6):
        producer.begin_transaction()
        producer.produce(topic, str(number))
        producer.flush()
        (producer.abort_transaction if number % 2 else producer.commit_transaction)()

    wait_until(lambda: kafka.count(topic) == 12, "the last marker")
    wait_for_commit(kafka, sidecar, topic)
    wait_for(sidecar, backlog=0)
    assert sorted(numbers(app.calls)) == [0, 2, 4]


@pytest.mark.long
def test_commits_pass_the_gaps_of_a_compacted_topic(kafka, app, make_sidecar):
    config = {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0}
    topic = kafka.create_topic(config=config)
    kafka.produce(topic, numbered(100, keys=3))

    def compacted():
        kafka.produce(topic, [Record("-1", "roll")])
        return sum(record.key != b"roll" for record in kafka.read(topic)) == 3

    wait_until(compacted, "the log cleaner")
    sidecar = make_sidecar(subscriptions=subscription(topic, app))
    wait_for_commit(kafka, sidecar, topic)
    wait_for(sidecar, backlog=0)
    assert sorted(set(numbers(app.calls))) == [-1, 97, 98, 99]


def test_foreign_metadata_is_ignored(kafka, app, make_sidecar):
    foreign = ["AgAAAYzJ0kGA", "outrider:1:2:1900000000000:ELYBHwes:00000000", "é" * 900, "{}"]
    topic = kafka.create_topic(partitions=len(foreign))
    for partition in range(len(foreign)):
        kafka.produce(topic, numbered(12, partition=partition))
    kafka.commit(topic, topic, {number: Commit(2, text) for number, text in enumerate(foreign)})

    sidecar = make_sidecar(subscriptions=subscription(topic, app, group=topic))
    wait_for_commit(kafka, sidecar, topic)
    assert sorted(numbers(app.calls)) == sorted(list(range(2, 12)) * len(foreign))


def test_an_operators_reset_delivers_everything_again(kafka, topic, app, app_name, make_sidecar):
    group = f"{app_name}.s"
    app.answer = lambda call: 500 if call.body == b"3" else 200
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={"delay": "5m"}))
    sidecar.publish_batch({"topic": topic, "value": n} for n in range(10)).expect(202)
    app.wait_for_calls(10)
    sidecar.stop()

    commit = kafka.committed(group, topic)[0]
    assert commit.offset == 3 and commit.metadata.startswith("outrider:1:3:")
    kafka.commit(group, topic, {0: Commit(0, commit.metadata)})
    app.answer = lambda _: 200
    wait_for_commit(kafka, sidecar.start(), topic)
    assert sorted((int(c.body), c.attempt) for c in app.calls[10:]) == [(n, 1) for n in range(10)]


def test_records_lost_to_retention_are_reported(kafka, topic, app, make_sidecar):
    kafka.produce(topic, numbered(100))
    kafka.commit(topic, topic, {0: Commit(10)})
    kafka.delete_records(topic, 0, before=60)

    sidecar = make_sidecar(subscriptions=subscription(topic, app, group=topic))
    wait_for_commit(kafka, sidecar, topic)
    assert sorted(numbers(app.calls)) == list(range(60, 100))
    assert state(sidecar)["consumer"]["missed_records"] == 50


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_plain_consumers_running_group_is_taken_over(kafka, app, make_sidecar, protocol):
    topic = kafka.create_topic(partitions=2)
    kafka.produce(topic, numbered(20, keys=20))
    plain = confluent_kafka.Consumer(
        {
            "bootstrap.servers": kafka.address,
            "group.id": topic,
            "auto.offset.reset": "earliest",
            "heartbeat.interval.ms": 200,
            "partition.assignment.strategy": PROTOCOLS[protocol],
        }
    )
    plain.subscribe([topic])
    assert len(plain.consume(20, timeout=60)) == 20
    plain.commit(asynchronous=False)

    sidecar = make_sidecar(subscriptions=subscription(topic, app, group=topic))
    wait_until(lambda: not plain.poll(0.01) and state(sidecar)["partitions"], "a shared group")
    plain.close()
    kafka.produce(topic, numbered(20, keys=20, start=20))
    wait_for_commit(kafka, sidecar, topic)
    assert sorted(numbers(app.calls)) == list(range(20, 40))


def test_metadata_is_committed_again_some_time_after_a_refusal(
    kafka, topic, app, link, clock, make_sidecar
):
    app.answer = lambda _: 500
    kafka.produce(topic, ["bad"])
    link.refuse_next_commit()
    settings = subscription(topic, app, retry={"delay": "100h", "max_delay": "100h"})
    sidecar = make_sidecar(brokers=link.address, env=clock.env, subscriptions=settings)
    group = state(sidecar)["group"]
    sidecar.wait_for_log("Kafka refuses commit metadata")
    wait_until(lambda: kafka.committed(group, topic) == {0: Commit(0)}, "the offset alone")

    clock.expire_timeouts(sidecar)

    wait_until(lambda: kafka.committed(group, topic)[0].metadata, "the metadata to return")
