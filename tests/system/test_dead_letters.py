"""One dead letter's life: parked, shown, replayed or discarded."""

import base64
import json
import random
import threading

import pytest

from dead_letter_support import (
    COMPACTED,
    PATH,
    answered,
    discard,
    ids,
    letter_id,
    letter_record,
    live_keys,
    page,
    reject,
    replay,
    show,
    subscription,
    wait_until_none_left,
    wait_until_replays_end,
)
from harness import HANG, Record, Reply, wait_until
from harness.cluster import Commit


@pytest.fixture
def parked(kafka, topic, app, make_sidecar):
    """A sidecar, and the letter of one message that failed twice."""
    app.answer = lambda _: Reply(500, "no such\ncustomer\n")
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    kafka.produce(topic, [Record('{"total": 1.10}', "o-17", [("tenant", "acme")])])
    (letter,) = sidecar.wait_for_dead_letters(1)
    return sidecar, letter


def test_a_letter_shows_its_message_and_history_on_every_pod(parked, make_sidecar, topic):
    sidecar, letter = parked
    expected = {
        "source": "deliver",
        "subscription": "s",
        "topic": topic,
        "partition": 0,
        "offset": 0,
        "key": "o-17",
        "attempts": 2,
        "error": "HTTP 500: no such customer",
    }
    assert expected.items() <= letter.items()

    other = make_sidecar()
    assert page(other)["dead_letters"] == [letter]
    whole = show(other, letter)
    assert whole["message"]["headers"] == [{"name": "tenant", "value": "acme"}]
    assert '"value":{"total": 1.10}' in other.get(f"{PATH}/{letter['id']}").text
    history = [(each["attempt"], each["status"], each["body"]) for each in whole["history"]]
    assert history == [(1, 500, "no such\ncustomer\n"), (2, 500, "no such\ncustomer\n")]

    discard(other, letter).expect(204)
    assert ids(sidecar) == []
    sidecar.get(f"{PATH}/{letter['id']}").problem(404)
    discard(sidecar, letter).problem(404)
    replay(sidecar, letter).problem(404)


def test_the_record_can_be_read_with_a_plain_client(parked, kafka, topic):
    sidecar, letter = parked
    assert kafka.topic_config(f"{sidecar.app}.dead-letters")["cleanup.policy"] == "compact"
    (record,) = kafka.read(f"{sidecar.app}.dead-letters")
    assert (record.key, record.value) == (letter["id"].encode(), b'{"total": 1.10}')
    assert {
        "outrider-letter": b"1",
        "outrider-subscription": b"s",
        "outrider-topic": topic.encode(),
        "outrider-offset": b"0",
        "outrider-key": b"o-17",
        "outrider-attempts": b"2",
        "outrider-header-tenant": b"acme",
    }.items() <= dict(record.headers).items()
    assert len(json.loads(record.header("outrider-history"))) == 2


def test_a_browser_never_runs_the_value(kafka, make_sidecar, app_name):
    name = kafka.create_topic(f"{app_name}.dead-letters", config=COMPACTED)
    fields = {"header-content-type": "text/html"}
    kafka.produce(name, [letter_record(1, app_name, value="<b>bold</b>", **fields)])
    sidecar = make_sidecar()
    value = answered(lambda: sidecar.get(f"{PATH}/{letter_id(1)}/value"))
    assert value.body == b"<b>bold</b>"
    assert value.headers["Content-Type"] == "application/octet-stream"
    assert value.headers["Content-Disposition"] == "attachment"
    assert value.headers["X-Content-Type-Options"] == "nosniff"


def test_every_byte_and_every_null_survives_a_letter_and_its_replay(
    kafka, topic, app, make_sidecar
):
    awkward = [("a", b"\x02"), ("a", b"2"), ("b c", b"%41"), ("Content-Length", b"1")]
    awkward += [("content-type", b"a\r\nb"), ("ce_type", b"a\r\nb"), ("outrider-key", b"not it")]
    records = [Record(data, data, [("h", data)]) for data in (None, b"", b"null")]
    records.append(Record(b"\xff\x00", b"\x00\xff\r\n", awkward))
    app.answer = lambda _: reject()
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    kafka.produce(topic, records)
    letters = sorted(sidecar.wait_for_dead_letters(4), key=lambda letter: letter["offset"])

    def data(form, text, binary):
        if binary in form:
            return base64.b64decode(form[binary])
        return None if form.get(text) is None else form[text].encode()

    for record, letter in zip(records, letters, strict=True):
        message = show(sidecar, letter, encoding="base64")["message"]
        assert data(letter, "key", "key_base64") == record.key
        assert data(message, "key", "key_base64") == record.key
        assert data(message, "text", "base64") == record.value
        assert message.get("tombstone", False) == (record.value is None)
        headers = [(each["name"], data(each, "value", "base64")) for each in message["headers"]]
        assert headers == record.headers
        raw = sidecar.get(f"{PATH}/{letter['id']}/value")
        assert raw.body == (record.value or b"")
        assert ("Outrider-Tombstone" in raw.headers) == (record.value is None)
    assert ids(sidecar, key="") == [letters[1]["id"]]
    assert ids(sidecar, key_base64="AP8NCg==") == [letters[3]["id"]]

    app.answer = lambda _: 200
    for letter in letters:
        replay(sidecar, letter).expect(202)
    wait_until_none_left(sidecar)
    first = {call.offset: call for call in app.calls if not call.acked}
    assert len(app.acked) == 4
    for call in app.acked:
        assert call.body == first[call.offset].body
        assert set(call.headers) == {*first[call.offset].headers, ("Outrider-Replay", "true")}


def test_a_replay_reaches_only_the_subscription_that_failed(kafka, topic, make_app, make_sidecar):
    failing, healthy = make_app(lambda _: reject()), make_app()
    sidecar = make_sidecar(
        subscriptions=[subscription(topic, failing), subscription(topic, healthy, "other")]
    )
    kafka.produce(topic, ["order"])
    (letter,) = sidecar.wait_for_dead_letters(1)
    healthy.wait_for_acks(1)

    stranger = make_sidecar()
    assert "a pod that has its subscription" in replay(stranger, letter).problem(409)

    failing.answer = lambda _: 200
    replay(sidecar, letter).expect(202)
    wait_until_none_left(sidecar)
    assert (len(failing.acked), len(healthy.calls), kafka.count(topic)) == (1, 1, 1)


def test_a_failed_replay_keeps_its_id_and_gains_a_bounded_history(parked, app):
    sidecar, letter = parked
    app.answer = lambda _: Reply(502, "still broken")
    for _ in range(11):
        replay(sidecar, letter).expect(202)
        wait_until_replays_end(sidecar)
    assert ids(sidecar) == [letter["id"]]
    whole = show(sidecar, letter)
    assert (whole["attempts"], whole["replays"]) == (24, 11)
    assert whole["error"] == "HTTP 502: still broken"
    assert len(whole["history"]) == 20
    assert [whole["history"][at]["replay"] for at in (0, -1)] == [0, 11]


def hold(app, answer):
    """Makes the application wait with `answer` until the returned event is set."""
    released = threading.Event()
    app.answer = lambda _: answer if released.wait(60) else HANG
    return released


def test_replaying_twice_delivers_once(parked, app):
    sidecar, letter = parked
    released = hold(app, 200)
    replay(sidecar, letter).expect(202)
    assert "already" in replay(sidecar, letter).problem(409)
    assert page(sidecar)["dead_letters"][0]["replaying"]
    released.set()
    wait_until(lambda: replay(sidecar, letter).status == 404, "the letter to be resolved")
    assert len(app.calls) == 3


@pytest.mark.parametrize("through", ["the same pod", "another pod"])
def test_a_letter_discarded_during_its_replay_stays_gone(parked, app, make_sidecar, through):
    sidecar, letter = parked
    released = hold(app, reject())
    replay(sidecar, letter).expect(202)
    app.wait_for_calls(3)
    discard(sidecar if through == "the same pod" else make_sidecar(), letter).expect(204)
    released.set()
    wait_until_replays_end(sidecar)
    assert ids(sidecar) == []


def test_a_crash_during_a_replay_loses_nothing(parked, app, kafka, topic):
    sidecar, letter = parked
    wait_until(lambda: kafka.lag(f"{sidecar.app}.s", topic) == 0, "the commit")
    app.answer = lambda _: HANG
    replay(sidecar, letter).expect(202)
    app.wait_for_calls(3)
    sidecar.crash_and_restart()
    assert page(sidecar)["dead_letters"] == [letter]
    app.answer = lambda _: 200
    replay(sidecar, letter).expect(202)
    wait_until_none_left(sidecar)


def test_a_replay_that_is_acked_during_a_stop_is_resolved(parked, app, kafka):
    sidecar, letter = parked
    released = hold(app, 200)
    replay(sidecar, letter).expect(202)
    app.wait_for_calls(3)
    sidecar.terminate()
    sidecar.wait_for_log("stopping")
    released.set()
    assert sidecar.wait() == 0
    assert live_keys(kafka, f"{sidecar.app}.dead-letters") == []


def test_parking_twice_makes_one_letter(parked, kafka, topic):
    sidecar, letter = parked
    sidecar.stop()
    kafka.commit(f"{sidecar.app}.s", topic, {0: Commit(0)})
    sidecar.start()
    kafka.read(f"{sidecar.app}.dead-letters", at_least=2)
    assert ids(sidecar) == [letter["id"]]


def test_another_message_at_the_same_position_gets_its_own_letter(parked, kafka, topic):
    sidecar, _ = parked
    sidecar.stop()
    kafka.delete_topics(topic)
    kafka.create_topic(topic)
    kafka.produce(topic, ["another order"])
    kafka.commit(f"{sidecar.app}.s", topic, {0: Commit(0)})
    sidecar.start()
    assert [letter["offset"] for letter in sidecar.wait_for_dead_letters(2)] == [0, 0]


def test_a_refused_publish_is_published_again_under_its_id(kafka, make_sidecar):
    topic = kafka.create_topic(config={"max.message.bytes": 1000})
    sidecar = make_sidecar()
    value = b"x" * 900_000
    message_id = sidecar.publish(topic, value, key="k").expect(202)["id"]
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert (letter["source"], letter["subscription"]) == ("publish", None)
    assert letter["message_id"] == message_id

    replay(sidecar, letter).expect(202)
    wait_until_replays_end(sidecar)
    assert [(each["id"], each["replays"]) for each in sidecar.dead_letters()] == [(letter["id"], 1)]

    kafka.configure_topic(topic, {"max.message.bytes": 1_000_000})
    replay(sidecar, letter).expect(202)
    wait_until_none_left(sidecar)
    (record,) = kafka.read(topic)
    assert (record.id, record.key, record.value) == (message_id, b"k", value)


def test_a_pull_subscription_gets_its_replay_by_pulling(kafka, topic, make_sidecar):
    sidecar = make_sidecar(subscriptions=[{"name": "s", "topics": [topic]}])
    kafka.produce(topic, ["order"])

    def pull():
        return sidecar.post("/v1/subscriptions/s/pull", wait="1s").expect(200)["messages"]

    (message,) = wait_until(pull)
    nack = {"receipts": [message["receipt"]], "reject": True, "error": "no stock"}
    sidecar.post("/v1/subscriptions/s/nack", json=nack).expect(200)
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert "no stock" in letter["error"]
    replay(sidecar, letter).expect(202)
    (again,) = wait_until(pull)
    assert (again["id"], again["text"]) == (message["id"], "order")
    sidecar.post("/v1/subscriptions/s/ack", json={"receipts": [again["receipt"]]}).expect(200)
    wait_until_none_left(sidecar)


def test_a_record_of_five_megabytes_replays_whole(kafka, app, make_sidecar):
    topic = kafka.create_topic(config={"max.message.bytes": 8 << 20})
    value = random.Random(1).randbytes(5_000_000)
    app.answer = lambda _: reject()
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    kafka.produce(topic, [value])
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert sidecar.get(f"{PATH}/{letter['id']}/value").body == value

    replay(sidecar, letter).expect(202)
    wait_until_replays_end(sidecar)
    app.answer = lambda _: 200
    replay(sidecar, letter).expect(202)
    wait_until_none_left(sidecar)
    wait_until_replays_end(sidecar)
    assert app.acked[0].body == value
    assert live_keys(kafka, f"{sidecar.app}.dead-letters") == []


def test_a_large_key_or_header_is_split_to_suit_a_small_topic(
    kafka, topic, app, make_sidecar, app_name
):
    small = {**COMPACTED, "max.message.bytes": 2048}
    letters_topic = kafka.create_topic(f"{app_name}.dead-letters", partitions=3, config=small)
    key, header = "k" * 20_000, "h" * 20_000
    app.answer = lambda _: reject("r" * 1000)
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    kafka.produce(topic, [Record(None, key), Record("", None, [("h", header)])])
    by_key, by_header = sorted(sidecar.wait_for_dead_letters(2), key=lambda each: each["offset"])

    assert by_key["key_truncated"] and key.startswith(by_key["key"])
    assert ids(sidecar, key=key) == [by_key["id"]]
    assert ids(sidecar, key=by_key["key"]) == []
    assert {"key": key, "tombstone": True}.items() <= show(sidecar, by_key)["message"].items()
    assert show(sidecar, by_header)["message"]["headers"] == [{"name": "h", "value": header}]

    kafka.grow_topic(letters_topic, 7)
    for letter in (by_key, by_header):
        discard(sidecar, letter).expect(204)
    assert live_keys(kafka, letters_topic) == []


def test_a_letter_without_its_parts_says_so_and_can_be_discarded(kafka, make_sidecar, app_name):
    name = kafka.create_topic(f"{app_name}.dead-letters", config=COMPACTED)
    kafka.produce(name, [letter_record(1, app_name, value="", parts="2", size="9", checksum="1")])
    sidecar = make_sidecar()
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert "parts are missing" in sidecar.get(f"{PATH}/{letter['id']}").problem(422)
    discard(sidecar, letter).expect(204)


def test_another_application_s_letter_is_not_replayed(kafka, topic, app, make_sidecar, app_name):
    name = kafka.create_topic(f"{app_name}.dead-letters", config=COMPACTED)
    kafka.produce(name, [letter_record(1, "shipping")])
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert "shipping" in replay(sidecar, letter).problem(409)
