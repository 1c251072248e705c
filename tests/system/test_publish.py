"""Publishing one message: what a request becomes in Kafka, and what is refused."""

import shutil
import socket
import time
from collections import Counter

import pytest
from kafka.partitioner import murmur2

from harness import first_appearances, publish_series, values


def head(topic, *fields, version="1.1"):
    lines = [f"POST /v1/topics/{topic}/messages HTTP/{version}", *fields, "", ""]
    return "\r\n".join(lines).encode()


def test_a_message_reaches_kafka_with_its_id_and_the_time_of_acceptance(kafka, topic, sidecar):
    before_ms = int(time.time() * 1000)
    answer = sidecar.publish(topic, b"hello", "order-17").expect(202)
    after_ms = time.time() * 1000

    (record,) = kafka.read(topic, 1)
    assert (record.key, record.value) == (b"order-17", b"hello")
    assert record.headers == [("outrider-id", answer["id"].encode())]
    assert before_ms <= record.timestamp <= after_ms


def test_a_calm_run_keeps_each_keys_order_and_repeats_nothing(kafka, sidecar):
    topic = kafka.create_topic(partitions=4)
    published = publish_series(sidecar, topic, keys=20, each=50)
    sidecar.wait_until_drained()
    sidecar.restart()
    sidecar.wait_until_drained()

    records = kafka.read(topic)
    assert first_appearances(records) == published
    assert len(records) == 1000


def test_the_key_is_percent_decoded_and_a_plus_stays_a_plus(topic, sidecar, stored):
    keys = {"a+b": b"a+b", "a%20b": b"a b", "%c3%A9%25": "é%".encode(), "a,b=c": b"a,b=c"}
    for written in keys:
        sidecar.publish(topic, written, headers={"Outrider-Key": written}).expect(202)

    assert {record.value.decode(): record.key for record in stored(sidecar)} == keys


def test_headers_keep_their_case_order_repeats_and_nulls(kafka, topic, sidecar):
    written = "Tenant=acme,flag, empty=,Tenant=b%2Cc%3Dd+,bin=%00%ff"
    sidecar.publish(topic, headers={"Outrider-Headers": written}).expect(202)

    assert kafka.read(topic, 1)[0].user_headers == [
        ("Tenant", b"acme"),
        ("flag", None),
        ("empty", b""),
        ("Tenant", b"b,c=d+"),
        ("bin", b"\x00\xff"),
    ]


def test_content_type_and_trace_context_travel_and_other_http_headers_do_not(kafka, topic, sidecar):
    travelling = {
        "Content-Type": "application/json; charset=UTF-8",
        "TraceParent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        "tracestate": "congo=t61rcWkgMzE,rojo=00f067aa0ba902b7",
        "BAGGAGE": "user=Am%C3%A9lie",
    }
    private = {"Cookie": "session=1", "User-Agent": "test", "X-Request-Id": "7"}
    sidecar.publish(topic, "{}", headers=travelling | private).expect(202)

    expected = [(name.lower(), value.encode()) for name, value in travelling.items()]
    assert sorted(kafka.read(topic, 1)[0].user_headers) == sorted(expected)


def test_request_header_names_may_come_in_any_case(kafka, topic, sidecar):
    headers = {"outrider-key": "k", "OUTRIDER-TOMBSTONE": "True", "outrider-headers": "a=1"}
    sidecar.publish(topic, headers=headers).expect(202)

    (record,) = kafka.read(topic, 1)
    assert (record.key, record.value, record.user_headers) == (b"k", None, [("a", b"1")])


@pytest.mark.parametrize(("key", "partitions", "expected"), [("TT0124", 15, 10), ("wu", 10, 0)])
def test_a_key_goes_to_the_partition_that_java_chooses(kafka, sidecar, key, partitions, expected):
    topic = kafka.create_topic(partitions=partitions)
    sidecar.publish(topic, "value", key).expect(202)

    assert kafka.read(topic, 1)[0].partition == expected


def test_keys_of_every_length_are_partitioned_by_murmur2(kafka, sidecar):
    topic = kafka.create_topic(partitions=7)
    keys = [bytes(range(200, 200 + length)) for length in range(40)]
    for key in keys:
        sidecar.publish(topic, "value", key).expect(202)

    found = {record.key: record.partition for record in kafka.read(topic, len(keys))}
    assert found == {key: (murmur2(key) & 0x7FFFFFFF) % 7 for key in keys}


def test_a_fixed_partition_overrides_the_key(kafka, sidecar):
    topic = kafka.create_topic(partitions=3)
    for partition in "012":
        sidecar.publish(topic, partition, "key", {"Outrider-Partition": partition}).expect(202)

    found = [(record.partition, record.value) for record in kafka.read(topic, 3)]
    assert found == [(0, b"0"), (1, b"1"), (2, b"2")]


def test_messages_without_a_key_spread_over_the_partitions(kafka, sidecar):
    topic = kafka.create_topic(partitions=4)
    for _ in range(400):
        sidecar.publish(topic, "value").expect(202)

    records = kafka.read(topic, 400)
    counts = Counter(record.partition for record in records)
    assert min(counts[partition] for partition in range(4)) > 40
    assert {record.key for record in records} == {None}


def test_ids_are_unique_even_among_copies_of_one_volume(topic, make_sidecar):
    original, copy = make_sidecar(), make_sidecar(start=False)
    ids = [original.publish(topic).expect(202)["id"]]
    original.stop()
    shutil.copytree(original.journal_path, copy.journal_path)

    for sidecar in original.start(), copy.start():
        ids += [sidecar.publish(topic).expect(202)["id"] for _ in range(20)]

    assert len(set(ids)) == 41


def test_a_chunked_body_is_joined(kafka, topic, sidecar):
    chunks = b"5\r\nhello\r\n1;note=x\r\n \r\n186a0\r\n" + b"w" * 100_000 + b"\r\n0\r\n\r\n"
    sidecar.raw(head(topic, "Host: localhost", "Transfer-Encoding: chunked") + chunks).expect(202)

    assert values(kafka.read(topic, 1)) == [b"hello " + b"w" * 100_000]


def test_a_client_that_expects_100_continue_gets_it(kafka, topic, sidecar):
    with sidecar.connect() as connection, connection.makefile("rb") as answers:
        fields = "Host: localhost", "Content-Length: 5", "Expect: 100-continue"
        connection.sendall(head(topic, *fields))
        assert answers.readline().startswith(b"HTTP/1.1 100")
        assert answers.readline() == b"\r\n"
        connection.sendall(b"hello")
        assert answers.readline().startswith(b"HTTP/1.1 202")

    assert values(kafka.read(topic, 1)) == [b"hello"]


def test_http_1_0_needs_no_host(kafka, topic, sidecar):
    sidecar.raw(head(topic, "Content-Length: 5", version="1.0") + b"hello").expect(202)

    assert values(kafka.read(topic, 1)) == [b"hello"]


def test_a_form_content_type_leaves_the_body_alone(kafka, topic, sidecar):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    sidecar.publish(topic, "a=1+2&b=%20", headers=as_curl_sends_it).expect(202)

    assert values(kafka.read(topic, 1)) == [b"a=1+2&b=%20"]


def test_a_body_cut_short_stores_nothing(topic, sidecar, stored):
    for framing, part in (
        ("Content-Length: 100", b"only this"),
        ("Transfer-Encoding: chunked", b"4\r\nonly\r\n"),
    ):
        with sidecar.connect() as connection:
            connection.sendall(head(topic, "Host: localhost", framing) + part)
            connection.shutdown(socket.SHUT_WR)
            assert not connection.recv(100).startswith(b"HTTP/1.1 2")

    assert stored(sidecar) == []


def test_a_bad_topic_name_is_refused(sidecar, subtests):
    for name in "a%20b", "a%2Fb", "orders%00x", "caf%C3%A9", "%2E", "%2E%2E", "x" * 250, "a%zz":
        with subtests.test(name[:20]):
            assert sidecar.publish(name, "value").problem(400)
    assert "topic" in sidecar.publish("a%20b", "value").problem(400)
    assert sidecar.metric("outrider_journal_messages") == 0


BAD_HEADERS = [
    ("Outrider-Key", "100%"),
    ("Outrider-Key", "%zz"),
    ("Outrider-Headers", "a=%f"),
    ("Outrider-Partition", "-1"),
    ("Outrider-Partition", "one"),
    ("Outrider-Partition", "1.5"),
    ("Outrider-Partition", "4294967296"),
    ("Outrider-Tombstone", "maybe"),
    ("Outrider-Tombstone", "true"),  # With a body, which would be lost.
    ("Outrider-Delay", "soon"),
    ("Outrider-Delay", "-5s"),
    ("Outrider-Delay", "30"),
    ("Outrider-Delay", "9" * 30 + "s"),
    ("Outrider-Deliver-At", "tomorrow"),
    ("Outrider-Deliver-At", "2030-02-30T00:00:00Z"),
    ("Outrider-Deliver-At", "2030-01-01T00:00:00"),
    ("ce-type", "%zz"),
]


def test_a_bad_header_is_refused_by_name_and_stores_nothing(topic, sidecar, stored, subtests):
    for name, value in BAD_HEADERS:
        with subtests.test(f"{name}: {value}"):
            detail = sidecar.publish(topic, "value", headers={name: value}).problem(400)
            assert name.lower() in detail.lower()

    assert stored(sidecar) == []


def test_a_client_cannot_set_outriders_own_headers(topic, sidecar, stored):
    for written in "outrider-id=mine", "a=1,Outrider-Anything", "%6Futrider-id=mine":
        detail = sidecar.publish(topic, headers={"Outrider-Headers": written}).problem(400)
        assert '"outrider-" are reserved' in detail

    assert stored(sidecar) == []


def test_two_different_keys_in_one_request_are_refused(topic, sidecar, stored):
    keys = [("Outrider-Key", "a"), ("Outrider-Key", "b")]

    assert "Outrider-Key" in sidecar.post(f"/v1/topics/{topic}/messages", "v", keys).problem(400)
    assert stored(sidecar) == []


def test_a_bad_query_is_refused_by_name_and_stores_nothing(topic, sidecar, stored):
    assert "confirm" in sidecar.publish(topic, "value", confirm="kafak").problem(400)
    assert "wait" in sidecar.publish(topic, "value", confirm="kafka", wait="long").problem(400)
    assert stored(sidecar) == []


def test_a_wrong_method_is_told_the_right_one(topic, sidecar, stored):
    for method in "GET", "PUT", "DELETE":
        response = sidecar.request(method, f"/v1/topics/{topic}/messages", "value")
        assert response.problem(405)
        assert "POST" in response.headers["Allow"]

    assert stored(sidecar) == []
