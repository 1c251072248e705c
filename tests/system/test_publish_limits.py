"""The limits on a message, a request, a batch and nesting."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SANITIZED, unique, values, wait_until

MIB = 1 << 20


def head(path, framing):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n".encode()


def nested(topic, depth):
    return f'{{"messages": [{{"topic": "{topic}", "value": {"[" * depth}{"]" * depth}}}]}}'


def test_a_message_of_one_megabyte_reaches_a_default_topic(topic, sidecar, stored):
    largest = random.Random(1).randbytes(1_000_000)
    sidecar.publish(topic, largest).expect(202)

    assert "limits.message_size" in sidecar.publish(topic, largest + b"!").problem(413)
    assert values(stored(sidecar)) == [largest]


def test_a_raised_message_size_reaches_a_topic_that_allows_it(kafka, make_sidecar):
    topic = kafka.create_topic(config={"max.message.bytes": 6 * MIB})
    value = random.Random(2).randbytes(5 * MIB)
    make_sidecar(limits={"message_size": "5MiB"}).publish(topic, value).expect(202)

    assert values(kafka.read(topic, 1)) == [value]


def test_the_message_size_counts_decoded_bytes_in_a_batch(topic, make_sidecar, stored):
    sidecar = make_sidecar(limits={"message_size": "1KiB"})
    fits, too_large = (
        {"topic": topic, "base64": base64.b64encode(bytes(size)).decode()} for size in (1000, 1025)
    )

    detail = sidecar.publish_batch([fits, too_large]).problem(413)
    assert "limits.message_size" in detail and "messages[1]" in detail
    sidecar.publish_batch([fits]).expect(202)
    assert values(stored(sidecar)) == [bytes(1000)]


def test_a_huge_key_or_header_cannot_dodge_the_message_size(topic, make_sidecar, stored):
    sidecar = make_sidecar(limits={"message_size": "1KiB"})

    for part in {"key": "k" * 100_000}, {"headers": {"h": "v" * 100_000}}:
        assert sidecar.publish_batch([{"topic": topic, "text": "", **part}]).problem(413)
    assert stored(sidecar) == []


def test_a_declared_excess_is_refused_before_the_body_is_sent(topic, sidecar):
    batch = head("/v1/messages", f"Content-Length: {16 * MIB + 1}")
    single = head(f"/v1/topics/{topic}/messages", f"Content-Length: {2 * MIB}")

    assert "limits.request_size" in sidecar.raw(batch).problem(413)
    assert "limits.message_size" in sidecar.raw(single).problem(413)


def test_an_excess_in_chunks_is_refused_without_being_kept(topic, sidecar, stored):
    request = head(f"/v1/topics/{topic}/messages", "Transfer-Encoding: chunked")
    chunk = b"%x\r\n%s\r\n" % (MIB, bytes(MIB))

    assert sidecar.raw(request + chunk * 80 + b"0\r\n\r\n").problem(413)
    assert stored(sidecar) == []
    assert SANITIZED or sidecar.peak_rss_mib() < 64


def test_a_request_just_under_the_limit_is_accepted(kafka, topic, sidecar):
    text = "x" * 980_000
    sidecar.publish_batch([{"topic": topic, "text": text}] * 17).expect(202)

    assert values(kafka.read(topic, 17)) == [text.encode()] * 17


def test_a_batch_holds_ten_thousand_messages_and_no_more(topic, sidecar, stored):
    batch = [{"topic": topic, "key": "k", "value": n} for n in range(10_001)]

    assert "limits.batch_messages" in sidecar.publish_batch(batch).problem(413)
    sidecar.publish_batch(batch[:-1]).expect(202)
    assert values(stored(sidecar)) == [b"%d" % n for n in range(10_000)]


def test_nesting_past_the_limit_is_refused_at_any_depth(topic, sidecar, stored):
    for depth in 129, 400_000:
        detail = sidecar.post("/v1/messages", nested(topic, depth)).problem(413)
        assert "limits.json_depth" in detail
    sidecar.post("/v1/messages", nested(topic, 125)).expect(202)

    assert values(stored(sidecar)) == [b"[" * 125 + b"]" * 125]


def test_each_limit_is_a_setting(topic, make_sidecar, stored):
    sidecar = make_sidecar(limits={"request_size": "2MiB", "batch_messages": 3, "json_depth": 10})
    small = {"topic": topic, "text": ""}

    too_long = head("/v1/messages", f"Content-Length: {2 * MIB + 1}")
    assert "limits.request_size" in sidecar.raw(too_long).problem(413)
    assert "limits.batch_messages" in sidecar.publish_batch([small] * 4).problem(413)
    assert "limits.json_depth" in sidecar.post("/v1/messages", nested(topic, 11)).problem(413)
    sidecar.publish_batch([small] * 3).expect(202)
    assert len(stored(sidecar)) == 3


@pytest.mark.skipif(SANITIZED, reason="measures memory")
def test_many_large_requests_at_once_do_not_multiply_memory(kafka, topic, sidecar):
    clients = 16
    body = f'{{"topic": "{topic}", "text": "{"x" * 100_000}"}}\n'.encode() * 100

    def publish(_):
        wait_until(lambda: sidecar.post("/v1/messages", body).status == 202, "room for a request")

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(publish, range(clients)))
    sidecar.wait_until_drained()

    assert kafka.count(topic) == clients * 100
    assert sidecar.peak_rss_mib() < clients * len(body) / MIB


@pytest.mark.skipif(SANITIZED, reason="measures memory")
def test_the_largest_requests_cost_at_most_four_times_their_size(topic, sidecar):
    at_rest = sidecar.peak_rss_mib()
    batch = [{"topic": topic, "text": random.Random(3).randbytes(490_000).hex()}] * 17

    for _ in range(3):
        sidecar.publish_batch(batch).expect(202)
        sidecar.wait_until_drained()

    assert sidecar.peak_rss_mib() < at_rest + 4 * 16


def test_the_largest_requests_survive_a_kill(kafka, topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(brokers=link.address)
    texts = [random.Random(seed).randbytes(490_000).hex() for seed in range(2)]
    for text in texts:
        sidecar.publish_batch([{"topic": topic, "key": "k", "text": text}] * 10).expect(202)

    sidecar.kill()
    link.heal()
    sidecar.start().wait_until_drained()

    assert [record.value.decode() for record in kafka.read(topic)[::10]] == texts
    assert kafka.count(topic) == 20 and "damaged" not in sidecar.log


def test_a_topic_past_the_limit_is_refused_while_known_ones_flow(topic, make_sidecar):
    sidecar = make_sidecar(publish={"max_topics": 2})
    sidecar.publish(topic, "first").expect(202)
    sidecar.publish(unique("missing")).expect(202)

    assert "publish.max_topics" in sidecar.publish(unique("third")).problem(503)
    sidecar.publish(topic, "second", confirm="kafka").expect(200)
    sidecar.kill()
