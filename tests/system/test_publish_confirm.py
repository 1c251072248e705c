"""confirm=kafka, and the ephemeral journal that implies it."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import first_appearances, unique, values, wait_until

INCOMPRESSIBLE = random.Random(1).randbytes(50_000)


@pytest.fixture(params=["asked", "ephemeral"])
def confirming(request, make_sidecar):
    """Makes a sidecar, and a publish that waits for Kafka for one reason or the other."""

    def make(**settings):
        ephemeral = request.param == "ephemeral"
        sidecar = make_sidecar(journal={"ephemeral": ephemeral}, **settings)
        query = {} if ephemeral else {"confirm": "kafka"}
        return sidecar, lambda *message, **more: sidecar.publish(*message, **query, **more)

    return make


def test_the_answer_is_the_records_position(kafka, confirming):
    topic = kafka.create_topic(partitions=3)
    _, publish = confirming()

    answers = [publish(topic, "v", f"key-{number}").expect(200) for number in range(10)]

    assert sorted(answers, key=lambda answer: (answer["partition"], answer["offset"])) == [
        {"id": record.id, "topic": topic, "partition": record.partition, "offset": record.offset}
        for record in kafka.read(topic)
    ]


def test_a_record_that_kafka_refuses_gets_422_and_is_not_kept(kafka, topic, confirming, stored):
    kafka.configure_topic(topic, {"max.message.bytes": 10_000})
    sidecar, publish = confirming()

    assert "large" in publish(topic, INCOMPRESSIBLE).problem(422)

    sidecar.crash_and_restart()
    assert stored(sidecar) == []
    assert sidecar.dead_letters() == []


def test_a_wait_that_runs_out_gets_504_and_the_id(kafka, topic, link, confirming):
    _, publish = confirming(brokers=link.address)
    publish(topic, "first", "k").expect(200)
    link.freeze()

    response = publish(topic, "second", "k", wait="200ms")

    assert response.problem(504)
    link.heal()
    assert kafka.read(topic, 2)[1].id == response.json()["id"]


def test_while_kafka_is_down_the_answer_is_503_and_nothing_is_stored(
    topic, link, confirming, stored
):
    sidecar, publish = confirming(brokers=link.address)
    publish(topic, "probe").expect(200)
    link.cut()
    wait_until(lambda: publish(topic, "probe", wait="100ms").status == 503, "Kafka to be missed")

    response = publish(topic, "refused", wait="5m")

    assert "Kafka" in response.problem(503)
    assert int(response.headers["Retry-After"]) > 0
    link.heal()
    wait_until(lambda: publish(topic, "probe").status == 200, "Kafka to be found again")
    assert set(values(stored(sidecar))) == {b"probe"}


def test_a_repeat_is_never_told_that_nothing_was_stored(topic, link, confirming):
    sidecar, publish = confirming(brokers=link.address)
    sent, waiting = ({"Idempotency-Key": key} for key in ["sent", "waiting"])
    missing = unique("missing")
    first = publish(topic, "v", headers=sent).expect(200)
    publish(missing, "v", headers=waiting, wait="10ms").problem(504)
    link.cut()
    wait_until(lambda: publish(topic, "probe", wait="100ms").status == 503, "Kafka to be missed")

    assert publish(topic, "v", headers=sent).expect(200) == first
    publish(missing, "v", headers=waiting, wait="10ms").problem(504)
    publish(topic, "v", headers={"Idempotency-Key": "new"}).problem(503)
    sidecar.kill()


def test_a_confirmed_message_does_not_overtake_its_key(kafka, topic, sidecar):
    backlog = [{"topic": topic, "key": "k", "value": number} for number in range(5000)]
    sidecar.publish_batch(backlog).expect(202)

    assert sidecar.publish(topic, "5000", "k", confirm="kafka").expect(200)["offset"] == 5000
    assert values(kafka.read(topic)) == [b"%d" % number for number in range(5001)]


def test_a_client_that_leaves_while_it_waits_harms_nothing(kafka, sidecar):
    topic = unique("later")
    with sidecar.connect() as connection:
        head = f"POST /v1/topics/{topic}/messages?confirm=kafka HTTP/1.1\r\nHost: localhost\r\n"
        connection.sendall(f"{head}Outrider-Key: k\r\nContent-Length: 4\r\n\r\nleft".encode())
        wait_until(lambda: sidecar.metric("outrider_journal_messages") == 1, "the message")
    kafka.create_topic(topic)

    sidecar.publish(topic, "stayed", "k", confirm="kafka", wait="50s").expect(200)

    assert first_appearances(kafka.read(topic)) == {b"k": [b"left", b"stayed"]}


@pytest.mark.parametrize(("ephemeral", "query"), [(True, {}), (False, {"confirm": "kafka"})])
def test_a_confirmed_batch_is_in_kafka_when_answered(kafka, topic, make_sidecar, ephemeral, query):
    sidecar = make_sidecar(journal={"ephemeral": ephemeral})
    batch = [{"topic": topic, "key": "k", "value": number} for number in range(500)]

    ids = sidecar.publish_batch(batch, **query).expect(200)["ids"]

    sidecar.kill()
    assert [record.id for record in kafka.read(topic)] == ids


def test_a_confirmed_batch_reports_the_message_that_kafka_refuses(kafka, topic, sidecar):
    kafka.configure_topic(topic, {"max.message.bytes": 10_000})
    batch = [{"topic": topic, "key": "k", "text": it} for it in ("a", INCOMPRESSIBLE.hex(), "b")]

    first, refused, last = sidecar.publish_batch(batch, confirm="kafka").expect(200)["messages"]

    records = kafka.read(topic)
    assert (records[first["offset"]].value, records[last["offset"]].value) == (b"a", b"b")
    assert refused["state"] == "dead" and "large" in refused["error"]
    assert [letter["message_id"] for letter in sidecar.wait_for_dead_letters(1)] == [refused["id"]]


def test_an_ephemeral_journal_refuses_delays_with_the_reason(topic, make_sidecar, stored):
    sidecar = make_sidecar(journal={"ephemeral": True})

    for headers in {"Outrider-Delay": "1s"}, {"Outrider-Deliver-At": "2099-01-01T00:00:00Z"}:
        response = sidecar.publish(topic, "v", headers=headers)
        assert response.status in (400, 409, 422)
        assert "ephemeral" in response.problem(response.status)
    assert stored(sidecar) == []


def test_under_kubernetes_a_journal_is_ephemeral_unless_declared_lasting(topic, make_sidecar):
    in_a_pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}

    make_sidecar(env=in_a_pod).publish(topic).expect(200)
    make_sidecar(env=in_a_pod, journal={"ephemeral": False}).publish(topic).expect(202)


def test_a_request_that_waits_through_a_shutdown_is_answered(kafka, make_sidecar):
    topic = unique("later")
    sidecar = make_sidecar(shutdown={"timeout": "1s"})
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(sidecar.publish, topic, "v", confirm="kafka", wait="5m")
        wait_until(lambda: sidecar.metric("outrider_journal_messages") == 1, "the message")
        sidecar.terminate()
        sidecar.wait()

    assert waiting.result().problem(504), "a 503 would say that nothing was stored"
    kafka.create_topic(topic)
    sidecar.start()
    assert kafka.read(topic, 1)[0].id == waiting.result().json()["id"]
