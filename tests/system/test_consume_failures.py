"""An application that is down, fails as a whole, or crashes does not empty its topic."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from consuming import QUICK, numbered, numbers, state, subscription, wait_for, wait_for_commit
from harness import HANG, RESET, SANITIZED, wait_until


@pytest.mark.parametrize("breaker", [True, False])
def test_an_application_that_is_down_costs_no_attempts_and_is_not_hammered(
    kafka, topic, app, make_sidecar, breaker
):
    app.stop()
    kafka.produce(topic, numbered(1000))
    retry = {"attempts": 1, "delay": "0s"}
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry=retry, breaker=breaker))

    wait_until(lambda: state(sidecar)["deferred"] >= 23, "some probes")
    assert state(sidecar)["deferred"] < 100
    sidecar.stop()
    app.start()
    sidecar.start()
    wait_for_commit(kafka, sidecar, topic)
    assert sorted(numbers(app.calls)) == list(range(1000))
    assert {call.attempt for call in app.calls} == {1}


@pytest.mark.parametrize(
    ("status", "keys", "order"),
    [(500, 0, "key"), (404, 5, "key"), (422, 1000, "none"), (307, 1000, "partition")],
)
def test_an_application_that_fails_everything_keeps_its_topic(
    kafka, topic, app, make_sidecar, status, keys, order
):
    count = 10_000 if status == 500 else 500
    app.answer = lambda _: status
    kafka.produce(topic, numbered(count, keys))
    retry = {**QUICK, "attempts": 3}
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry=retry, order=order))

    wait_for(sidecar, breaker_open=True, in_flight=0)
    app.wait_for_calls(len(app.calls) + 3)  # Three probes outlast the whole retry schedule.
    assert sidecar.metric("outrider_subscription_breaker_open") == 1
    assert len(app.calls) < 150
    app.answer = lambda _: 200
    wait_for_commit(kafka, sidecar, topic)
    dead = len(sidecar.dead_letters())
    assert dead < 20 and len(app.acked) == count - dead
    assert not state(sidecar)["breaker_open"]


def test_500_bad_messages_in_a_row_do_not_block_the_good(kafka, topic, app, make_sidecar):
    app.answer = lambda call: 500 if call.offset < 500 else 200
    kafka.produce(topic, numbered(1000, keys=1000))
    make_sidecar(subscriptions=subscription(topic, app))
    app.wait_for_acks(500)


def test_one_always_failing_key_ends_in_the_dead_letters(kafka, topic, app, make_sidecar):
    app.answer = lambda call: 500 if call.key == b"k0" else 200
    kafka.produce(topic, numbered(250, keys=5))
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={**QUICK, "attempts": 2}))

    wait_for_commit(kafka, sidecar, topic)
    assert {letter["key"] for letter in sidecar.wait_for_dead_letters(50)} == {"k0"}
    assert len(app.calls) == 200 + 2 * 50


def test_without_the_breaker_every_failure_counts(kafka, topic, app, make_sidecar):
    app.answer = lambda _: 500
    kafka.produce(topic, numbered(100))
    settings = subscription(topic, app, retry={**QUICK, "attempts": 2}, breaker=False)
    make_sidecar(subscriptions=settings).wait_for_dead_letters(100)
    assert len(app.calls) == 200


def test_resume_closes_the_breaker(kafka, topic, app, make_sidecar):
    app.answer = lambda call: 500 if call.offset < 30 else 200
    kafka.produce(topic, numbered(40, keys=1))
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={"attempts": 1}))

    wait_for(sidecar, breaker_open=True, dead_lettered=19)
    sidecar.post("/v1/subscriptions/s/resume").expect(200)
    wait_for(sidecar, acked=10, dead_lettered=30)


def test_a_message_that_crashes_the_application_dies_alone(kafka, topic, app, make_sidecar):
    """Neighbours are slow, so each crash takes with it all those that are in flight."""
    crashed = threading.Condition()

    def answer(call):
        with crashed:
            if call.body == b"3":
                crashed.wait(0.05)
                crashed.notify_all()
                return RESET
            return RESET if crashed.wait(0.15) else 200

    app.answer = answer
    kafka.produce(topic, numbered(8))
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={**QUICK, "attempts": 2}))

    wait_for_commit(kafka, sidecar, topic)
    assert sorted(numbers(app.acked)) == [0, 1, 2, 4, 5, 6, 7]
    assert len(sidecar.dead_letters()) == 1
    last = [call for call in app.calls if call.body == b"3"][-1]
    assert all(c.ended <= last.started or c.started >= last.ended for c in app.calls if c != last)


def test_a_message_that_takes_the_application_down_dies_alone(kafka, topic, app, make_sidecar):
    def answer(call):
        if call.body == b"50":
            app.stop()
            restart.submit(lambda: (time.sleep(0.1), app.start()))
            return RESET
        return 200

    app.answer = answer
    kafka.produce(topic, numbered(300))
    with ThreadPoolExecutor(1) as restart:
        retry = {**QUICK, "attempts": 3}
        sidecar = make_sidecar(subscriptions=subscription(topic, app, retry=retry))
        wait_for_commit(kafka, sidecar, topic)
    assert set(numbers(app.acked)) == set(range(300)) - {50}
    assert len(sidecar.dead_letters()) == 1


def test_an_application_that_hangs_opens_the_breaker(kafka, topic, app, make_sidecar):
    app.answer = lambda _: HANG
    kafka.produce(topic, numbered(200))
    settings = subscription(topic, app, timeout="1s", retry={**QUICK, "attempts": 5})
    sidecar = make_sidecar(subscriptions=settings)

    wait_for(sidecar, breaker_open=True)
    app.answer = lambda _: 200
    wait_for(sidecar, acked=200, dead_lettered=0)


@pytest.mark.long
def test_memory_levels_off_while_a_random_half_fails(kafka, topic, make_sidecar):
    count, chance, acks, window_sizes = 200_000, random.Random(1), Counter(), []
    kafka.produce(topic, numbered(count, keys=50_000))
    settings = subscription(topic, window="4MiB", retry={**QUICK, "attempts": 100})
    sidecar = make_sidecar(subscriptions=settings)

    while len(acks) < count:
        pulled = sidecar.post("/v1/subscriptions/s/pull", max=5000, wait="50s").expect(200)
        assert pulled["messages"]
        good, bad = [], []
        for message in pulled["messages"]:
            (good if chance.random() < 0.5 else bad).append(message)
        for action, messages in [("ack", good), ("nack", bad)]:
            receipts = {"receipts": [message["receipt"] for message in messages]}
            answer = sidecar.post(f"/v1/subscriptions/s/{action}", json=receipts).expect(200)
            assert answer == {"stale": []}
        acks.update(message["offset"] for message in good)
        window_sizes.append(state(sidecar)["window_bytes"])

    wait_for_commit(kafka, sidecar, topic)
    assert set(acks.values()) == {1}
    assert max(window_sizes) < 4.6 * 2**20
    assert sidecar.metric("outrider_subscription_failed_commits_total") == 0
    assert SANITIZED or sidecar.peak_rss_mib() < 64
