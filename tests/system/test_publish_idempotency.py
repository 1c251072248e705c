"""Idempotency-Key makes a retry safe."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from harness import first_appearances, unique, values, wait_until

ONCE = {"Idempotency-Key": "payment-17"}


def test_a_repeat_gets_the_first_id_and_makes_no_message(topic, sidecar, stored):
    first = sidecar.publish(topic, "v", "k", ONCE).expect(202)
    sidecar.wait_until_drained()

    assert sidecar.publish(topic, "v", "k", ONCE).expect(202) == first
    quoted = {"Idempotency-Key": '"payment-17"'}
    assert sidecar.publish(topic, "v", "k", quoted).expect(202) == first
    assert [record.id for record in stored(sidecar)] == [first["id"]]


def test_a_retry_under_a_new_trace_is_still_a_repeat(topic, sidecar, stored):
    for span in "b7ad6b7169203331", "00f067aa0ba902b7":
        trace = {"traceparent": f"00-0af7651916cd43dd8448eb211c80319c-{span}-01"}
        sidecar.publish(topic, "v", "k", ONCE | trace).expect(202)

    assert len(stored(sidecar)) == 1


def test_the_same_key_with_other_content_is_refused(topic, sidecar, stored):
    sidecar.publish(topic, "ab", "c", ONCE).expect(202)

    for value, key, headers in (
        ("other", "c", {}),
        ("ab", "other", {}),
        ("a", "bc", {}),
        ("b", "ca", {}),
        ("ab", None, {}),
        ("ab", "c", {"Outrider-Headers": "tenant=acme"}),
    ):
        assert "Idempotency-Key" in sidecar.publish(topic, value, key, ONCE | headers).problem(422)
    assert values(stored(sidecar)) == [b"ab"]


def test_requests_at_the_same_moment_make_one_message(topic, sidecar, stored):
    clients, rounds = 16, 25
    together = threading.Barrier(clients, timeout=60)

    def publish_all(_):
        ids = []
        for number in range(rounds):
            together.wait()
            headers = {"Idempotency-Key": f"round-{number}"}
            ids.append(sidecar.publish(topic, str(number), "k", headers).expect(202)["id"])
        return ids

    with ThreadPoolExecutor(clients) as pool:
        answers = list(pool.map(publish_all, range(clients)))

    assert answers == [[record.id for record in stored(sidecar)]] * clients


def test_requests_either_side_of_a_kill_make_one_message(topic, link, make_sidecar, kafka, stored):
    link.cut()
    sidecar = make_sidecar(brokers=link.address)
    first = sidecar.publish(topic, "v", "k", ONCE).expect(202)
    sidecar.kill()
    sidecar.configure(kafka={"bootstrap.servers": kafka.address})
    sidecar.start()

    assert sidecar.publish(topic, "v", "k", ONCE).expect(202) == first
    assert sidecar.publish(topic, "other", "k", ONCE).problem(422)
    assert values(stored(sidecar)) == [b"v"]


def test_a_retry_through_another_pod_has_the_same_id_and_partition(kafka, make_sidecar):
    topic = kafka.create_topic(partitions=12)
    for pod in make_sidecar(), make_sidecar():
        for number in range(5):
            pod.publish(topic, "v", headers={"Idempotency-Key": f"key-{number}"}).expect(202)

    assert len({(record.id, record.partition) for record in kafka.read(topic, 10)}) == 5


def test_a_key_belongs_to_its_application_and_topic(kafka, topic, make_sidecar, app_name):
    ours, theirs = make_sidecar(), make_sidecar(app=f"{app_name}-other")
    other_topic = kafka.create_topic()

    targets = (ours, topic), (ours, other_topic), (theirs, topic)
    ids = {pod.publish(to, "v", headers=ONCE).expect(202)["id"] for pod, to in targets}

    assert {record.id for record in kafka.read(topic, 2) + kafka.read(other_topic, 1)} == ids
    assert len(ids) == 3


def test_a_repeated_batch_gets_the_first_ids(topic, sidecar, stored):
    batch = [{"topic": topic, "key": "k", "value": number} for number in range(3)]
    first = sidecar.post("/v1/messages", headers=ONCE, json={"messages": batch}).expect(202)

    assert sidecar.post("/v1/messages", headers=ONCE, json={"messages": batch}).expect(202) == first
    assert sidecar.post("/v1/messages", headers=ONCE, json={"messages": batch[:2]}).problem(422)
    records = stored(sidecar)
    assert [record.id for record in records] == first["ids"]
    assert first_appearances(records) == {b"k": [b"0", b"1", b"2"]}


def test_a_repeat_that_asks_for_confirmation_gets_the_first_position(topic, sidecar, stored):
    first = sidecar.publish(topic, "v", "k", ONCE, confirm="kafka").expect(200)

    assert sidecar.publish(topic, "v", "k", ONCE, confirm="kafka").expect(200) == first
    assert len(stored(sidecar)) == 1


def test_a_refused_request_does_not_use_up_its_key(topic, sidecar, stored):
    sidecar.publish(topic, "bad", "k", ONCE | {"Outrider-Partition": "x"}).problem(400)
    sidecar.publish(topic, "good", "k", ONCE).expect(202)

    assert values(stored(sidecar)) == [b"good"]


def test_an_empty_key_is_refused_rather_than_shared(topic, sidecar, stored):
    for empty in "", '""':
        detail = sidecar.publish(topic, "v", headers={"Idempotency-Key": empty}).problem(400)
        assert "Idempotency-Key" in detail
    assert stored(sidecar) == []


def test_a_key_is_forgotten_after_its_window_and_not_before(topic, make_sidecar, stored):
    sidecar = make_sidecar(publish={"idempotency_window": "1s"})
    began = time.monotonic()
    sidecar.publish(topic, "first", "k", ONCE).expect(202)

    wait_until(lambda: sidecar.publish(topic, "second", "k", ONCE).status == 202, "it to forget")

    assert time.monotonic() - began >= 1
    assert values(stored(sidecar)) == [b"first", b"second"]


@pytest.mark.parametrize("days", [-1, 1])
def test_a_key_outlasts_a_clock_that_jumps(topic, clock, make_sidecar, stored, days):
    sidecar = make_sidecar(env=clock.env)
    first = sidecar.publish(topic, "v", "k", ONCE).expect(202)
    sidecar.wait_until_drained()
    clock.set_date(days_ahead=days)
    sidecar.restart()

    assert sidecar.publish(topic, "v", "k", ONCE).expect(202) == first
    assert len(stored(sidecar)) == 1


def test_a_repeat_of_a_delayed_message_is_confirmed_only_once_kafka_has_it(kafka, sidecar):
    missing = unique("missing")
    due = datetime.now(UTC) + timedelta(seconds=1)
    headers = ONCE | {"Outrider-Deliver-At": due.isoformat()}
    first = sidecar.publish(missing, "v", "k", headers).expect(202)
    sidecar.wait_for_state(first["id"], "journaled")

    assert sidecar.publish(missing, "v", "k", headers, confirm="kafka", wait="300ms").problem(504)
    kafka.create_topic(missing)
    assert sidecar.publish(missing, "v", "k", headers, confirm="kafka").expect(200)["offset"] == 0
