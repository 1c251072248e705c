"""Bytes come out as they went in, whichever way they travel."""

import base64
import json
import random
from urllib.parse import quote, unquote, unquote_to_bytes

import pytest

from harness import Record, Reply, values, wait_until

NOTHINGS = None, b"", b"null"
NULLS = [Record(value, key, [("h", h)]) for value in NOTHINGS for key in NOTHINGS for h in NOTHINGS]

AWKWARD = [
    Record(
        b"\x00\xff\r\n\r\n",
        b"\x00\xff\r\n",
        [
            ("control", b"a\x02b"),
            ("twice", b"1"),
            ("with space", b" padded "),
            ("twice", b"2"),
            ("Content-Length", b"1"),
            ("Host", b"elsewhere"),
            ("Transfer-Encoding", b"chunked"),
            ("a,b=c%", b"d,e=f%41+"),
            ("é", b"\xff\x00"),
        ],
    ),
    Record(b"content type", b" k ", [("content-type", b"text/plain\r\nInjected: 1")]),
    Record(b"event type", b"k", [("ce_type", b"a\r\nInjected: 1")]),
    Record(b"trace", b"k", [("traceparent", b"\x00"), ("baggage", None)]),
    Record(bytes(range(256)) * 100, bytes(range(256))),
]

EXACT_JSON = [
    "590518626939830271",
    "18446744073709551616",
    "1.10",
    "1e400",
    "-0",
    r'"\u0000"',
    r'"\u00e9 é \/"',
    '{"b": 1,  "a": [19.99, 1E+2], "b": 2}',
]

REJECT = Reply(422, headers={"Outrider-Reject": "true"})
samples = pytest.mark.parametrize("records", [NULLS, AWKWARD], ids=["nulls", "awkward"])


def contents(records):
    """In an order that does not depend on the order of arrival."""
    return sorted(((record.key, record.value, record.user_headers) for record in records), key=repr)


def as_request_headers(record):
    pairs = (
        quote(name, safe="") + ("" if value is None else "=" + quote(value, safe=""))
        for name, value in record.headers
    )
    headers = {"Outrider-Headers": ",".join(pairs)} if record.headers else {}
    return headers | ({"Outrider-Tombstone": "true"} if record.value is None else {})


def from_call(call):
    """What an application can recover from a push."""
    assert call.header("Injected") is None
    pairs = (pair.partition("=") for pair in (call.header("Outrider-Headers") or "").split(","))
    headers = [
        (unquote(name), unquote_to_bytes(value) if equals else None)
        for name, equals, value in pairs
        if name
    ]
    if (event_type := call.header("ce-type")) and "ce_type" not in dict(headers):
        headers.append(("ce_type", unquote_to_bytes(event_type)))
    tombstone = call.header("Outrider-Tombstone") == "true"
    return Record(None if tombstone else call.body, call.key, headers)


def from_json(message):
    def data(holder, text_field, base64_field):
        if base64_field in holder:
            return base64.b64decode(holder[base64_field], validate=True)
        return None if holder.get(text_field) is None else holder[text_field].encode()

    (form,) = {"value", "text", "base64", "tombstone"} & message.keys()
    payload = json.dumps(message[form]).encode() if form == "value" else None
    headers = [(h["name"], data(h, "value", "base64")) for h in message.get("headers", [])]
    key = data(message, "key", "key_base64")
    return Record(payload or data(message, "text", "base64"), key, headers)


def pull(sidecar, count, **query):
    """Pulls and acks `count` messages, and returns the responses."""
    responses, pulled = [], []

    def enough():
        responses.append(sidecar.post("/v1/subscriptions/s/pull", wait="1s", **query))
        receipts = [message["receipt"] for message in responses[-1].expect(200)["messages"]]
        if receipts:
            sidecar.post("/v1/subscriptions/s/ack", json={"receipts": receipts}).expect(200)
        pulled.extend(receipts)
        return len(pulled) >= count

    wait_until(enough, f"{count} messages")
    return responses


def messages_in(responses):
    return [message for response in responses for message in response.json()["messages"]]


@samples
def test_publishing_keeps_every_byte(topic, sidecar, stored, records):
    for record in records:
        headers = as_request_headers(record)
        sidecar.publish(topic, record.value or b"", record.key, headers).expect(202)

    assert contents(stored(sidecar)) == contents(records)


@samples
def test_a_push_its_dead_letter_and_its_replay_keep_every_byte(
    kafka, topic, app, make_sidecar, records
):
    app.answer = lambda call: 200 if call.header("Outrider-Replay") else REJECT
    kafka.produce(topic, records)
    subscription = {"name": "s", "topics": [topic], "push": app.url, "breaker": False}
    sidecar = make_sidecar(subscriptions=[subscription])

    paths = [f"/v1/dead-letters/{it['id']}" for it in sidecar.wait_for_dead_letters(len(records))]
    assert contents(map(from_call, app.calls)) == contents(records)

    shown = [from_json(sidecar.get(path).expect(200)["message"]) for path in paths]
    assert contents(shown) == contents(records)
    raw = [sidecar.get(f"{path}/value").body for path in paths]
    assert raw == [record.value or b"" for record in shown]

    for path in paths:
        sidecar.post(f"{path}/replay").expect(202)
    assert contents(map(from_call, app.wait_for_acks(len(records)))) == contents(records)


@samples
@pytest.mark.parametrize("query", [{}, {"encoding": "base64"}], ids=["first-fit", "base64"])
def test_a_pull_keeps_every_byte_and_can_be_published_again(
    kafka, topic, make_sidecar, stored, records, query
):
    source = kafka.create_topic()
    kafka.produce(source, records)
    sidecar = make_sidecar(subscriptions=[{"name": "s", "topics": [source]}])

    messages = messages_in(pull(sidecar, len(records), **query))
    assert contents(map(from_json, messages)) == contents(records)

    fields = {"key", "key_base64", "value", "text", "base64", "tombstone", "headers"}
    copies = [{name: it[name] for name in fields & it.keys()} | {"topic": topic} for it in messages]
    sidecar.publish_batch(copies).expect(202)
    assert contents(stored(sidecar)) == contents(records)


def test_json_keeps_its_source_text_in_batches_and_pulls(topic, make_sidecar, stored):
    sidecar = make_sidecar(subscriptions=[{"name": "s", "topics": [topic]}])
    lines = [f'{{"topic": "{topic}", "key": "k", "value":  {text} }}' for text in EXACT_JSON]
    sidecar.post("/v1/messages", f'{{"messages": [{",".join(lines)}]}}').expect(202)
    ndjson = {"Content-Type": "application/x-ndjson"}
    sidecar.post("/v1/messages", "\n".join(lines), ndjson).expect(202)

    responses = pull(sidecar, 2 * len(EXACT_JSON), max=1)

    assert values(stored(sidecar)) == [text.encode() for text in EXACT_JSON] * 2
    bodies = [response.text for response in responses if response.json()["messages"]]
    for body, text in zip(bodies, EXACT_JSON * 2, strict=True):
        assert any(f'"value":{text}{end}' in body for end in ",}"), body


def test_json_with_space_around_it_is_pulled_with_that_space(kafka, topic, make_sidecar):
    records = [Record(b"1\n"), Record(b" {}"), Record(b"\xef\xbb\xbf1")]
    kafka.produce(topic, records)
    sidecar = make_sidecar(subscriptions=[{"name": "s", "topics": [topic]}])

    assert contents(map(from_json, messages_in(pull(sidecar, 3)))) == contents(records)


def test_random_bytes_survive_from_publisher_to_application(topic, app, make_sidecar):
    rng = random.Random(1)

    def noise(most):
        return rng.randbytes(rng.randrange(most))

    records = [
        Record(noise(3000), noise(30), [(f"h{n}", noise(30)) for n in range(rng.randrange(4))])
        for _ in range(200)
    ]
    sidecar = make_sidecar(subscriptions=[{"name": "s", "topics": [topic], "push": app.url}])
    for record in records:
        sidecar.publish(topic, record.value, record.key, as_request_headers(record)).expect(202)

    assert contents(map(from_call, app.wait_for_acks(200))) == contents(records)


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_plain_producers_compression_is_undone(kafka, topic, app, make_sidecar, codec):
    producer = kafka.producer({"compression.type": codec})
    producer.produce(topic, b"compressible " * 1000)
    assert producer.flush(60) == 0

    make_sidecar(subscriptions=[{"name": "s", "topics": [topic], "push": app.url}])

    assert app.wait_for_acks(1)[0].body == b"compressible " * 1000
