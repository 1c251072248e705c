"""From the journal to Kafka, through outages, crashes and clocks that jump."""

import itertools
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import SANITIZED, Kafka, first_appearances, publish_series, values, wait_until

MEMORY_BUDGET_MIB = 64


def test_it_starts_and_accepts_while_kafka_is_down(kafka, topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(brokers=link.address)
    published = publish_series(sidecar, topic, keys=5, each=20)
    assert sidecar.metric("outrider_journal_messages") == 100

    link.heal()

    assert first_appearances(kafka.read(topic, 100)) == published


@pytest.mark.long
def test_a_kill_while_the_broker_is_frozen_loses_nothing(spare_broker, make_sidecar):
    kafka = Kafka(spare_broker.address)
    topic = kafka.create_topic(partitions=3)
    sidecar = make_sidecar(brokers=spare_broker.address)
    publish_series(sidecar, topic, keys=10, each=1)
    sidecar.wait_until_drained()

    spare_broker.freeze()
    published = publish_series(sidecar, topic, keys=10, each=100, start=1)
    sidecar.kill()
    spare_broker.resume()
    sidecar.start().wait_until_drained()

    assert first_appearances(kafka.read(topic)) == published


@pytest.mark.long
def test_a_restart_of_the_broker_loses_and_reorders_nothing(spare_broker, make_sidecar):
    kafka = Kafka(spare_broker.address)
    topic = kafka.create_topic(partitions=3)
    sidecar = make_sidecar(brokers=spare_broker.address)
    publish_series(sidecar, topic, keys=10, each=30)

    spare_broker.terminate()
    publish_series(sidecar, topic, keys=10, each=30, start=30)
    spare_broker.wait()
    spare_broker.start()
    published = publish_series(sidecar, topic, keys=10, each=30, start=60)
    sidecar.wait_until_drained()

    assert first_appearances(kafka.read(topic)) == published


@pytest.mark.parametrize("fault", ["cut", "freeze"])
def test_an_outage_longer_than_every_timeout_loses_and_reorders_nothing(
    kafka, link, clock, make_sidecar, fault
):
    topic = kafka.create_topic(partitions=3)
    sidecar = make_sidecar(brokers=link.address, env=clock.env)
    publish_series(sidecar, topic, keys=10, each=10)
    sidecar.wait_until_drained()

    getattr(link, fault)()
    for start in 10, 20:
        publish_series(sidecar, topic, keys=10, each=10, start=start)
        clock.expire_timeouts(sidecar)
    link.heal()
    published = publish_series(sidecar, topic, keys=10, each=10, start=30)
    sidecar.wait_until_drained()

    assert first_appearances(kafka.read(topic)) == published
    assert sidecar.dead_letters() == []


def test_a_lost_confirmation_makes_no_repeat(kafka, topic, link, make_sidecar):
    sidecar = make_sidecar(brokers=link.address)
    link.lose_confirmations()
    published = publish_series(sidecar, topic, keys=5, each=20)
    wait_until(lambda: link.lost_confirmations >= 2, "confirmations to be lost")
    link.heal()
    sidecar.wait_until_drained()

    records = kafka.read(topic)
    assert first_appearances(records) == published
    assert len(records) == 100


def test_a_resend_after_a_kill_has_the_same_id_timestamp_and_partition(kafka, link, make_sidecar):
    topic = kafka.create_topic(partitions=8)
    sidecar = make_sidecar(brokers=link.address)
    link.lose_confirmations()
    sidecar.publish(topic, "no key").expect(202)
    kafka.read(topic, 1)
    sidecar.kill()
    link.heal()
    sidecar.start().wait_until_drained()

    records = kafka.read(topic)
    assert len(records) == 2
    assert first_appearances(records) == {None: [b"no key"]}


def test_a_resend_runs_on_to_the_keys_newest_value(kafka, link, make_sidecar):
    topic = kafka.create_topic(partitions=2)
    link.stall_partition(1)
    sidecar = make_sidecar(brokers=link.address)
    for value, key, partition in ("old", "k", "0"), ("stalled", "s", "1"), ("new", "k", "0"):
        sidecar.publish(topic, value, key, {"Outrider-Partition": partition}).expect(202)
    assert values(kafka.read(topic, 2)) == [b"old", b"new"]

    sidecar.kill()
    link.heal()
    sidecar.start().wait_until_drained()

    records = kafka.read(topic)
    assert first_appearances(records) == {b"k": [b"old", b"new"], b"s": [b"stalled"]}
    assert [record.value for record in records if record.key == b"k"][-1] == b"new"


def test_kills_under_load_lose_nothing_accepted_and_split_no_batch(kafka, sidecar):
    topic = kafka.create_topic(partitions=4)
    accepted, done = [], threading.Event()

    def publish(key):
        for number in itertools.count(step=3):
            batch = [{"topic": topic, "key": key, "value": number + n} for n in range(3)]
            try:
                sidecar.publish_batch(batch).expect(202)
                accepted.append((key.encode(), number))
            except OSError:
                done.wait(0.02)
            if done.is_set():
                return

    with ThreadPoolExecutor(8) as pool:
        publishers = [pool.submit(publish, f"key-{n}") for n in range(8)]
        try:
            for _ in range(5):
                goal = len(accepted) + 300
                wait_until(lambda goal=goal: len(accepted) >= goal, "more to be accepted")
                sidecar.crash_and_restart()
        finally:
            done.set()
    for publisher in publishers:
        publisher.result()
    sidecar.wait_until_drained()

    found = {key: [*map(int, texts)] for key, texts in first_appearances(kafka.read(topic)).items()}
    for numbers in found.values():
        batches = sorted({number - number % 3 for number in numbers})
        assert numbers == [first + n for first in batches for n in range(3)]
    assert set(accepted) <= {(key, number) for key in found for number in found[key]}


@pytest.mark.long
def test_a_backlog_ten_times_the_memory_budget_drains_within_it(kafka, link, make_sidecar):
    topic = kafka.create_topic(partitions=2)
    link.cut()
    sidecar = make_sidecar(brokers=link.address, journal={"max_size": "4GiB"})
    batches, each, size = MEMORY_BUDGET_MIB * (1 if SANITIZED else 10), 128, 8192
    noise = [random.Random(key).randbytes(size // 2 - 4).hex() for key in range(each)]
    for number in range(batches):
        batch = (
            {"topic": topic, "key": str(key), "text": f"{number:08}{noise[key]}"}
            for key in range(each)
        )
        sidecar.publish_batch(batch).expect(202)
    assert SANITIZED or sidecar.peak_rss_mib() < MEMORY_BUDGET_MIB

    sidecar.crash_and_restart()
    read_to_start = int(re.findall(r"rchar: (\d+)", Path(f"/proc/{sidecar.pid}/io").read_text())[0])
    assert read_to_start < MEMORY_BUDGET_MIB << 20, "starting should not read the backlog"
    link.heal()
    sidecar.wait_until_drained(timeout=240)

    assert SANITIZED or sidecar.peak_rss_mib() < MEMORY_BUDGET_MIB
    by_key = {}
    for record in kafka.scan(topic):
        by_key.setdefault(int(record.key), []).append(int(record.value[:8]))
    assert by_key == {key: list(range(batches)) for key in range(each)}


@pytest.mark.parametrize("days", [-1, 1])
def test_a_clock_that_jumps_a_day_loses_nothing(kafka, topic, link, clock, make_sidecar, days):
    sidecar = make_sidecar(brokers=link.address, env=clock.env)
    link.cut()
    publish_series(sidecar, topic, keys=3, each=5)
    clock.set_date(days_ahead=days)
    publish_series(sidecar, topic, keys=3, each=5, start=5)
    link.heal()
    kafka.read(topic, 15)
    clock.set_date(days_ahead=0)
    published = publish_series(sidecar, topic, keys=3, each=5, start=10)
    sidecar.wait_until_drained()

    assert first_appearances(kafka.read(topic)) == published


@pytest.mark.parametrize("days", [-1, 1])
def test_a_clock_that_jumps_a_day_neither_stalls_nor_ends_a_retry(
    topic, app, clock, make_sidecar, days
):
    def jump_and_fail_twice(call):
        if call.attempt == 2:
            clock.set_date(days_ahead=days)
        return 200 if call.attempt == 3 else 500

    app.answer = jump_and_fail_twice
    subscription = {"name": "s", "topics": [topic], "push": app.url, "retry": {"delay": "100ms"}}
    sidecar = make_sidecar(env=clock.env, subscriptions=[subscription])
    sidecar.publish(topic, "v").expect(202)

    assert app.wait_for_acks(1)[0].attempt == 3


def test_added_partitions_come_into_use(kafka, topic, clock, make_sidecar):
    sidecar = make_sidecar(env=clock.env)
    assert sidecar.publish(topic, "v", "TT0124", confirm="kafka").expect(200)["partition"] == 0

    kafka.grow_topic(topic, 15)
    clock.expire_timeouts(sidecar)

    wait_until(
        lambda: (
            sidecar.publish(topic, "v", "TT0124", confirm="kafka").json().get("partition") == 10
        ),
        "the key to move as it would with the Java client",
    )
