"""Pull: long polls, leases and receipts."""

import time
from concurrent.futures import ThreadPoolExecutor

from consuming import (
    QUICK,
    numbered,
    state,
    subscription,
    wait_for,
    wait_for_commit,
    wait_for_partitions,
)
from harness import Record, wait_until

PATH = "/v1/subscriptions/s"


def pull(sidecar, **params):
    return sidecar.post(f"{PATH}/pull", **{"wait": "50s", **params}).expect(200)["messages"]


def pull_exactly(sidecar, count, **params):
    messages = []
    while len(messages) < count:
        more = pull(sidecar, max=count - len(messages), **params)
        assert more
        messages += more
    return messages


def settle(sidecar, action, messages, **members):
    """Returns the stale receipts."""
    body = {"receipts": [message["receipt"] for message in messages], **members}
    return sidecar.post(f"{PATH}/{action}", json=body).expect(200)["stale"]


def test_a_waiting_pull_gets_a_message_as_it_arrives(kafka, topic, make_sidecar):
    sidecar = make_sidecar(subscriptions=subscription(topic))
    assert pull(sidecar, wait="0s") == pull(sidecar, wait="50ms") == []

    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(pull, sidecar, max=1) for _ in range(2)]
        kafka.produce(topic, [Record('{"n":1}', "k", timestamp=1700000000000), "other"])
        first, second = sorted((w.result()[0] for w in waiting), key=lambda m: m["offset"])
    assert first.items() >= {
        ("id", f"{topic}-0-0"),
        ("topic", topic),
        ("key", "k"),
        ("partition", 0),
        ("timestamp", 1700000000000),
        ("attempt", 1),
    }
    assert first["value"] == {"n": 1}
    assert settle(sidecar, "ack", [first, second, first]) == [first["receipt"]]
    wait_for_commit(kafka, sidecar, topic)


def test_a_backlog_that_never_ends_keeps_no_other_partition_waiting(kafka, make_sidecar):
    topic = kafka.create_topic(partitions=5)
    one_batch_at_a_time = {"fetch.max.bytes": 1000, "queued.max.messages.kbytes": 1}

    def add_to_the_backlog():
        for partition in range(4):
            kafka.produce(topic, numbered(500, partition=partition))

    for _ in range(10):
        add_to_the_backlog()
    sidecar = make_sidecar(subscriptions=subscription(topic), kafka=one_batch_at_a_time)
    settle(sidecar, "ack", pull(sidecar, max=1))
    kafka.produce(topic, [Record("late", partition=4)])

    def pulls_the_late_one():
        add_to_the_backlog()
        messages = pull(sidecar, max=300)
        settle(sidecar, "ack", messages)
        return any(message["partition"] == 4 for message in messages)

    wait_until(pulls_the_late_one, "the last partition's turn")


def test_null_empty_and_broken_json_can_all_be_pulled(kafka, topic, make_sidecar):
    values = [None, "", "null", '{"a":', b"\xff", "[1]"]
    kafka.produce(topic, [Record(value, headers=[("outrider-id", b"\xff")]) for value in values])
    sidecar = make_sidecar(subscriptions=subscription(topic))

    forms = ("tombstone", "text", "value", "base64")
    assert [{f: m[f] for f in forms if f in m} for m in pull_exactly(sidecar, 6)] == [
        {"tombstone": True},
        {"text": ""},
        {"value": None},
        {"text": '{"a":'},
        {"base64": "/w=="},
        {"value": [1]},
    ]
    sidecar.kill()


def test_a_record_over_the_size_cap_comes_alone(kafka, topic, make_sidecar):
    kafka.produce(topic, ["a", "b", "x" * 5000, "c", "d"])
    sidecar = make_sidecar(subscriptions=subscription(topic, handover_timeout="0s"))
    wait_until(lambda: state(sidecar)["window_bytes"] > 7000, "the fetch")

    pulls = [[m["offset"] for m in pull(sidecar, max_bytes=1000)] for _ in range(3)]
    assert pulls == [[0, 1], [2], [3, 4]]


def test_a_key_has_one_lease_at_a_time(kafka, topic, make_sidecar):
    kafka.produce(topic, numbered(6, keys=2))
    sidecar = make_sidecar(subscriptions=subscription(topic))

    for expected in ([0, 1], [2, 3], [4, 5]):
        messages = pull_exactly(sidecar, 2)
        assert [message["value"] for message in messages] == expected
        assert pull(sidecar, wait="0s") == []
        assert settle(sidecar, "ack", messages) == []


def test_a_nack_retries_when_told_or_rejects(kafka, topic, make_sidecar):
    kafka.produce(topic, ["bad"])
    sidecar = make_sidecar(subscriptions=subscription(topic, retry={"delay": "5m"}))

    messages = pull(sidecar)
    for attempt, delay, seconds in [(2, "300ms", 0.3), (3, 0.2, 0.2), (4, 0, 0)]:
        asked = time.monotonic()
        assert settle(sidecar, "nack", messages, error="no stock", retry_after=delay) == []
        messages = pull(sidecar)
        assert messages[0]["attempt"] == attempt and time.monotonic() - asked >= seconds - 0.01
    settle(sidecar, "nack", messages, error='a "bad" order', reject=True)
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert (letter["attempts"], letter["error"]) == (4, 'a "bad" order')

    sidecar.post(f"/v1/dead-letters/{letter['id']}/replay").expect(202)
    (replayed,) = pull(sidecar)
    assert (replayed["replay"], replayed["offset"], replayed["attempt"]) == (True, 0, 1)
    settle(sidecar, "ack", [replayed])
    wait_until(lambda: sidecar.dead_letters() == [], "the letter to be resolved")


def test_a_lease_that_runs_out_spends_an_attempt_unless_it_is_extended(kafka, topic, make_sidecar):
    kafka.produce(topic, numbered(2))
    sidecar = make_sidecar(subscriptions=subscription(topic, timeout="2s", retry=QUICK))

    (kept,) = pull(sidecar, max=1)
    assert settle(sidecar, "extend", [kept], timeout="10m") == []
    (lapsed,) = pull(sidecar)
    (again,) = pull(sidecar)
    assert (again["offset"], again["attempt"]) == (1, 2)
    for action in ("ack", "nack", "extend"):
        assert settle(sidecar, action, [lapsed]) == [lapsed["receipt"]]
    assert settle(sidecar, "ack", [kept, again]) == []


def test_the_messages_of_a_reply_dropped_unread_return(kafka, topic, make_sidecar):
    kafka.produce(topic, numbered(50))
    sidecar = make_sidecar(subscriptions=subscription(topic, timeout="2s", retry=QUICK))
    wait_until(lambda: state(sidecar)["oldest_unacked"], "the fetch")
    with sidecar.connect() as connection:
        connection.sendall(f"POST {PATH}/pull HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        connection.recv(1)

    attempts = {}
    while len(attempts) < 50:
        messages = pull(sidecar)
        assert messages
        attempts |= {message["value"]: message["attempt"] for message in messages}
        settle(sidecar, "ack", messages)
    assert attempts[0] == 2
    wait_for_commit(kafka, sidecar, topic)


def test_a_receipt_from_before_a_rebalance_acks_nothing(kafka, make_sidecar):
    topic = kafka.create_topic(partitions=2)
    kafka.produce(topic, [Record("0", partition=0), Record("1", partition=1)])
    settings = subscription(topic, timeout="10m", handover_timeout="100ms")
    first = make_sidecar(subscriptions=settings)
    old = pull_exactly(first, 2)

    second = make_sidecar(subscriptions=settings)
    wait_for_partitions(second, 1)
    new = pull(first) + pull(second)
    for pod in (first, second):
        assert settle(pod, "ack", old) == [message["receipt"] for message in old]
        wait_for(pod, in_flight=1, acked=0)
    assert sorted((m["value"], m["attempt"]) for m in new) == [(0, 1), (1, 1)]


def test_a_bad_request_is_explained_and_settles_nothing(kafka, topic, app, make_sidecar):
    kafka.produce(topic, ["one"])
    sidecar = make_sidecar(subscriptions=subscription(topic) + subscription(topic, app, name="p"))
    (message,) = pull(sidecar)
    receipts = f'"receipts":["{message["receipt"]}"'

    for action, body, words in [
        ("ack", "", "must be JSON"),
        ("ack", "{}", "missing"),
        ("ack", f"{{{receipts},7]}}", "string"),
        ("ack", f"{{{receipts}]", "body"),
        ("ack", f"{{{receipts}]}} x", "must end"),
        ("ack", f'{{{receipts}],"reject":true}}', "takes only"),
        ("nack", f'{{{receipts}],"retry_after":"soon"}}', "duration"),
        ("nack", f'{{{receipts}],"retry_after":-1}}', "duration"),
        ("nack", f'{{{receipts}],"reject":"yes"}}', "true or false"),
    ]:
        assert words in sidecar.post(f"{PATH}/{action}", body).problem(400)
    for query in [{"max": 0}, {"max": "many"}, {"wait": "1d"}, {"encoding": "hex"}]:
        assert next(iter(query)) in sidecar.post(f"{PATH}/pull", **query).problem(400)
    assert "s, p" in sidecar.post("/v1/subscriptions/x/pull").problem(404)
    assert "pushed" in sidecar.post("/v1/subscriptions/p/pull").problem(409)
    answer = sidecar.post(f"{PATH}/ack", f'\ufeff{{\r\n{receipts},"junk"]}}\r\n').expect(200)
    assert answer == {"stale": ["junk"]}
