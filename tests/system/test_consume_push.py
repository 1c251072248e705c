"""Push: what each answer does, order, and a subscription's settings."""

import threading

import pytest

from consuming import (
    QUICK,
    assert_one_at_a_time_in_order,
    numbered,
    numbers,
    state,
    subscription,
    wait_for,
    wait_for_commit,
)
from harness import HANG, RESET, Record, Reply, outrider, wait_until


def test_a_plain_record_arrives_with_its_position_and_a_content_type(
    kafka, topic, make_app, make_sidecar
):
    guessed, told = make_app(lambda _: 204), make_app()
    kafka.produce(topic, [Record('{"a": 1}', "k", timestamp=1700000000000), Record("text", "k")])
    both = subscription(topic, guessed) + subscription(
        topic, told, name="t", content_type="text/csv"
    )
    sidecar = make_sidecar(subscriptions=both)

    first, second = guessed.wait_for_acks(2)
    assert (first.id, first.partition, first.offset, first.attempt) == (f"{topic}-0-0", 0, 0, 1)
    assert first.header("Outrider-Topic") == topic
    assert first.header("Content-Type") == "application/json"
    assert second.header("Content-Type") == "application/octet-stream"
    assert [call.header("Content-Type") for call in told.wait_for_acks(2)] == ["text/csv"] * 2
    wait_for_commit(kafka, sidecar, topic)


def test_every_other_answer_spends_an_attempt_and_is_kept(kafka, topic, app, make_sidecar):
    answers = [Reply(404, "x" * 5000), Reply(307, headers={"Location": app.url}), HANG, RESET, 422]
    app.answer = lambda call: answers[call.attempt - 1]
    kafka.produce(topic, ["bad"])
    retry = {**QUICK, "attempts": 5}
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry=retry, timeout="2s"))

    (letter,) = sidecar.wait_for_dead_letters(1)
    history = sidecar.get(f"/v1/dead-letters/{letter['id']}").expect(200)["history"]
    assert [call.attempt for call in app.calls] == [1, 2, 3, 4, 5]
    assert letter["attempts"] == 5
    assert [entry.get("status") or 0 for entry in history] == [404, 307, 0, 0, 422]
    assert history[0]["body"] == "x" * 1024
    wait_for_commit(kafka, sidecar, topic)


def test_a_rejected_message_is_a_dead_letter_at_once_unless_it_was_acked(
    kafka, topic, app, make_sidecar
):
    app.answer = lambda call: Reply(int(call.body), headers={"outrider-reject": "True"})
    kafka.produce(topic, ["200", "400", "503"])
    sidecar = make_sidecar(subscriptions=subscription(topic, app))

    wait_for_commit(kafka, sidecar, topic)
    assert [letter["attempts"] for letter in sidecar.wait_for_dead_letters(2)] == [1, 1]
    assert len(app.calls) == 3


@pytest.mark.parametrize("status", [429, 503])
def test_not_now_spends_no_attempt_and_honours_retry_after(kafka, topic, app, make_sidecar, status):
    answers = iter([status, Reply(status, headers={"Retry-After": "2"}), 200])
    app.answer = lambda _: next(answers)
    kafka.produce(topic, ["later"])
    make_sidecar(subscriptions=subscription(topic, app, retry={**QUICK, "attempts": 1}))

    app.wait_for_acks(1)
    assert [call.attempt for call in app.calls] == [1, 1, 1]
    assert app.calls[2].started - app.calls[1].started >= 1.99


def test_a_deferred_message_dies_of_age_only_if_others_succeed(kafka, topic, app, make_sidecar):
    app.answer = lambda call: 200 if call.body == b"good" else 503
    kafka.produce(topic, ["deferred"])
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={"max_age": "1ms"}))

    app.wait_for_calls(3)
    assert sidecar.dead_letters() == []
    kafka.produce(topic, ["good"])
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert "503" in letter["error"]


def test_retries_back_off(kafka, topic, app, make_sidecar):
    app.answer = lambda _: 500
    kafka.produce(topic, ["bad"])
    retry = {"attempts": 4, "delay": "100ms", "multiplier": 3, "max_delay": "500ms"}
    make_sidecar(subscriptions=subscription(topic, app, retry=retry)).wait_for_dead_letters(1)

    for index, delay in enumerate([0.1, 0.3, 0.5]):
        assert app.calls[index + 1].started - app.calls[index].started >= 0.79 * delay


def test_a_failing_key_delays_no_other_in_its_partition(kafka, topic, app, make_sidecar):
    app.answer = lambda call: 500 if call.key == b"k0" else 200
    kafka.produce(topic, numbered(10_000, keys=5))
    sidecar = make_sidecar(subscriptions=subscription(topic, app, retry={"delay": "5m"}))

    wait_for(sidecar, acked=8000, backlog=2000, retrying=1, in_flight=0)
    assert_one_at_a_time_in_order(app.calls, lambda call: call.key)
    assert state(sidecar)["oldest_unacked"]["offset"] == 0
    assert sidecar.metric("outrider_subscription_backlog", subscription="s") == 2000
    assert sidecar.metric("outrider_subscription_oldest_unacked_seconds") > 0
    assert sidecar.metric("outrider_subscription_delivery_seconds_count") == 8001

    sidecar.restart()
    kafka.produce(topic, numbered(1, keys=5, start=10_001))
    wait_for(sidecar, acked=1, backlog=2000)
    assert len(app.calls) == 8002


@pytest.mark.parametrize(
    ("order", "keys", "width"), [("key", 3, 3), ("key", 0, 6), ("partition", 9, 2), ("none", 1, 6)]
)
def test_order_and_concurrency_decide_what_runs_together(
    kafka, app, make_sidecar, order, keys, width
):
    topic = kafka.create_topic(partitions=2)
    full = threading.Event()
    app.answer = lambda _: 200 if full.wait(60) else 500
    kafka.produce(topic, numbered(100, keys, partition=0))
    if order == "partition":
        kafka.produce(topic, numbered(100, keys, partition=1))
    sidecar = make_sidecar(subscriptions=subscription(topic, app, order=order, concurrency=6))

    app.wait_for_calls(width)
    assert state(sidecar)["in_flight"] == width
    full.set()
    wait_for_commit(kafka, sidecar, topic)
    assert app.most_in_flight == width
    if width < 6:
        lane = {"key": lambda call: call.key, "partition": lambda call: call.partition}[order]
        assert_one_at_a_time_in_order(app.calls, lane)


def test_a_stuck_partition_fills_only_its_part_of_the_window(kafka, app, make_sidecar):
    topic = kafka.create_topic(partitions=2)
    app.answer = lambda call: 500 if call.partition == 0 else 200
    kafka.produce(topic, [Record("x" * 1000, "stuck", partition=0)] * 5000)
    settings = subscription(topic, app, window="256KiB", retry={"delay": "5m"})
    sidecar = make_sidecar(subscriptions=settings)

    wait_until(lambda: state(sidecar)["window_bytes"] > 200_000, "a full window")
    kafka.produce(topic, numbered(500, keys=50, partition=1))
    wait_for(sidecar, acked=500, backlog=5000)
    assert state(sidecar)["window_bytes"] <= 256 * 1024


def test_a_message_larger_than_the_window_is_delivered(kafka, topic, app, make_sidecar):
    kafka.produce(topic, ["x" * 100_000] * 3)
    make_sidecar(subscriptions=subscription(topic, app, window="1KiB"))
    app.wait_for_acks(3)


def test_pause_and_resume_stop_and_start_deliveries(kafka, topic, app, make_sidecar):
    kafka.produce(topic, numbered(3, keys=1))
    sidecar = make_sidecar(subscriptions=subscription(topic, app, paused=True))

    wait_until(lambda: state(sidecar)["oldest_unacked"], "a fetch")
    wait_for(sidecar, backlog=3, in_flight=0, acked=0, paused=True)
    assert sidecar.post("/v1/subscriptions/s/resume").expect(200)["state"] == "running"
    wait_for(sidecar, acked=3, oldest_unacked=None)

    sidecar.post("/v1/subscriptions/s/pause").expect(200)
    kafka.produce(topic, ["3"])
    wait_until(lambda: state(sidecar)["oldest_unacked"], "a fetch")
    (listed,) = sidecar.get("/v1/subscriptions").expect(200)["subscriptions"]
    assert (listed["state"], listed["in_flight"], listed["backlog"]) == ("paused", 0, 1)
    assert numbers(app.calls) == [0, 1, 2]


def test_only_true_repeats_are_dropped(kafka, topic, app, make_sidecar):
    other = kafka.create_topic()
    sidecar = make_sidecar(subscriptions=subscription(topic, app, topics=[topic, other]))
    sidecar.publish(topic, "1", key="k").expect(202)
    (original,) = kafka.read(topic, at_least=1)
    copy = Record("1", "k", original.headers, timestamp=original.timestamp)

    kafka.produce(topic, [copy, Record("2", "k", original.headers), "3"])
    kafka.produce(other, [copy, copy])
    wait_for_commit(kafka, sidecar, topic)
    wait_for_commit(kafka, sidecar, other)
    assert sorted(numbers(app.calls)) == [1, 1, 1, 2, 3]
    assert state(sidecar)["repeats_dropped"] == 1


def test_a_batch_retried_through_another_pod_is_delivered_once(kafka, topic, app, make_sidecar):
    pods = [make_sidecar(subscriptions=subscription(topic, app)), make_sidecar()]
    batch = {"messages": [{"topic": topic, "key": "k", "value": n} for n in range(3)]}
    for pod in pods:
        pod.post("/v1/messages", headers={"Idempotency-Key": "one"}, json=batch).expect(202)
        pod.wait_until_drained()

    wait_for_commit(kafka, pods[0], topic)
    assert kafka.count(topic) == 6
    assert numbers(app.calls) == [0, 1, 2]


def test_a_stop_lets_calls_finish_and_a_cut_call_spends_no_attempt(kafka, topic, app, make_sidecar):
    stopping = threading.Event()
    app.answer = lambda call: 200 if call.body == b"slow" and stopping.wait(60) else HANG
    kafka.produce(topic, ["hangs", "slow"])
    sidecar = make_sidecar(subscriptions=subscription(topic, app), shutdown={"timeout": "5s"})
    app.wait_for_calls(2)
    sidecar.terminate()
    wait_for(sidecar, state="quiescing")
    stopping.set()
    assert sidecar.wait() == 0

    app.answer = lambda _: 200
    sidecar.start()
    wait_for_commit(kafka, sidecar, topic)
    assert [(call.body, call.attempt) for call in app.calls[2:]] == [(b"hangs", 1)]


def test_a_stop_cuts_a_replay_short_and_keeps_its_letter(kafka, topic, app, make_sidecar):
    app.answer = lambda call: HANG if call.header("Outrider-Replay") else 500
    kafka.produce(topic, ["bad"])
    settings = subscription(topic, app, retry={"attempts": 1})
    sidecar = make_sidecar(subscriptions=settings, shutdown={"timeout": "3s"})
    (letter,) = sidecar.wait_for_dead_letters(1)

    sidecar.post(f"/v1/dead-letters/{letter['id']}/replay").expect(202)
    app.wait_for_calls(2)
    sidecar.restart()
    assert sidecar.wait_for_dead_letters(1)[0]["attempts"] == 1


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"name": "s"}, "two subscriptions are named s"),
        ({"name": "t", "group": "g"}, "share the group g"),
        ({"name": "a/b"}, "letters, digits"),
        ({"name": "t", "topics": []}, "topic"),
        ({"name": "t", "topics": ["a", "a"]}, "twice"),
        ({"name": "t", "push": "localhost:80"}, "http"),
    ],
)
def test_a_wrong_subscription_stops_the_start(make_sidecar, second, words):
    both = subscription("a", group="g") + subscription("a", **second)
    result = outrider("run", "--config", make_sidecar(start=False, subscriptions=both).config_path)
    assert result.returncode != 0 and words in result.stderr
