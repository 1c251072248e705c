"""POST /v1/messages, as JSON and as NDJSON."""

import json

from harness import values

JSON = {"Content-Type": "application/json"}
NDJSON = {"Content-Type": "application/x-ndjson"}


def test_a_batch_spans_topics_and_answers_its_ids_in_order(kafka, sidecar):
    topics = [kafka.create_topic(), kafka.create_topic()]
    batch = [{"topic": topics[n % 2], "key": "k", "text": str(n)} for n in range(200)]

    ids = sidecar.publish_batch(batch).expect(202)["ids"]

    assert len(set(ids)) == 200
    for first, topic in enumerate(topics):
        found = [(record.id, record.value) for record in kafka.read(topic, 100)]
        assert found == [(ids[n], b"%d" % n) for n in range(first, 200, 2)]


def test_each_form_of_payload_gives_its_bytes(topic, sidecar, stored):
    forms = [
        ({"value": {"total": 19.99}}, b'{"total": 19.99}'),
        ({"value": "quoted"}, b'"quoted"'),
        ({"value": None}, b"null"),
        ({"text": 'é 😀 "\\\n\0'}, 'é 😀 "\\\n\0'.encode()),
        ({"text": ""}, b""),
        ({"base64": "AP8NCg=="}, b"\x00\xff\r\n"),
        ({"base64": ""}, b""),
        ({"tombstone": True}, None),
    ]
    sidecar.publish_batch({"topic": topic, "key": "k", **form} for form, _ in forms).expect(202)

    assert values(stored(sidecar)) == [expected for _, expected in forms]


def test_each_form_of_key_gives_its_bytes(topic, sidecar, stored):
    forms = [
        ({}, None),
        ({"key": None}, None),
        ({"key": ""}, b""),
        ({"key": "100% é"}, "100% é".encode()),
        ({"key_base64": "AP8NCg=="}, b"\x00\xff\r\n"),
    ]
    batch = [{"topic": topic, "value": n, **form} for n, (form, _) in enumerate(forms)]
    sidecar.publish_batch(batch).expect(202)

    found = {int(record.value): record.key for record in stored(sidecar)}
    assert found == {n: expected for n, (_, expected) in enumerate(forms)}


def test_headers_may_be_a_list_or_an_object(topic, sidecar, stored):
    as_list = [
        {"name": "B", "value": "1"},
        {"name": "a", "base64": "AP8="},
        {"name": "B", "value": None},
    ]
    as_object = {"z": "last?", "a": "", "n": None}
    batch = [{"topic": topic, "key": "k", "text": "", "headers": h} for h in (as_list, as_object)]
    sidecar.publish_batch(batch).expect(202)

    assert [record.user_headers for record in stored(sidecar)] == [
        [("B", b"1"), ("a", b"\x00\xff"), ("B", None)],
        [("z", b"last?"), ("a", b""), ("n", None)],
    ]


def test_ndjson_works_however_it_was_saved(topic, sidecar, stored):
    one, two = (json.dumps({"topic": topic, "key": "k", "value": n}) for n in (1, 2))
    bodies = [
        f"{one}\n{two}\n",
        f"{one}\n{two}",
        f"{one}\r\n{two}\r\n",
        f"\n{one}\n\n  \r\n{two}\n\n",
        f"\ufeff{one}\r\n{two}",
    ]
    for body in bodies:
        assert len(sidecar.post("/v1/messages", body, NDJSON).expect(202)["ids"]) == 2

    assert values(stored(sidecar)) == [b"1", b"2"] * len(bodies)


def test_json_works_however_it_was_saved_or_labelled(topic, sidecar, stored):
    document = {"messages": [{"topic": topic, "key": "k", "value": 1}]}
    requests = [
        ("\ufeff" + json.dumps(document), JSON),
        (json.dumps(document, indent=2).replace("\n", "\r\n") + "\r\n", JSON),
        (json.dumps(document), {"Content-Type": "Application/JSON; charset=utf-8"}),
        (json.dumps(document), {}),
    ]
    for body, headers in requests:
        sidecar.post("/v1/messages", body, headers).expect(202)

    assert values(stored(sidecar)) == [b"1"] * len(requests)


def test_an_empty_batch_is_accepted(sidecar):
    assert sidecar.publish_batch([]).expect(202) == {"ids": []}


def bad_messages(topic):
    """Each with the field that its error must name."""
    good = {"topic": topic, "text": "v"}
    return [
        ("topic", {"text": "v"}),
        ("topic", good | {"topic": "no spaces"}),
        ("topic", good | {"topic": 7}),
        ("topic", good | {"topic": topic + "\0x"}),
        ("value", {"topic": topic}),
        ("text", good | {"value": 1}),
        ("text", good | {"text": 7}),
        ("text", good | {"text": "\ud800"}),
        ("tombstone", good | {"tombstone": True}),
        ("base64", {"topic": topic, "base64": "not base64!"}),
        ("key", good | {"key": ["k"]}),
        ("key_base64", good | {"key": "k", "key_base64": "aw=="}),
        ("headers", good | {"headers": "a=1"}),
        ("name", good | {"headers": [{"value": "1"}]}),
        ("outrider-", good | {"headers": {"outrider-id": "mine"}}),
        ("hedaers", good | {"hedaers": {}}),
    ]


def test_one_bad_message_refuses_the_batch_and_is_named(topic, sidecar, stored, subtests):
    good = [{"topic": topic, "text": "v"}] * 41
    for field, message in bad_messages(topic):
        with subtests.test(ascii(message).replace(topic, "T")):
            detail = sidecar.publish_batch([*good, message, *good]).problem(400)
            assert field in detail
            assert "messages[41]" in detail

    assert stored(sidecar) == []


def test_a_bad_ndjson_line_refuses_the_batch_and_is_named(topic, sidecar, stored):
    good = json.dumps({"topic": topic, "value": 1})
    for bad in good[:-1], '{"value": 1}', "[]", good + " x":
        body = "\n".join([good, "", good, bad, good])
        assert "line 4" in sidecar.post("/v1/messages", body, NDJSON).problem(400)

    assert stored(sidecar) == []


def test_a_malformed_document_stores_nothing(topic, sidecar, stored, subtests):
    good = b'{"topic": "%s", "value": 1}' % topic.encode()
    bodies = [
        b"",
        b"not json",
        b"{}",
        b'{"messages": {}}',
        b'{"messages": [%s' % good,
        b'{"messages": [%s,]}' % good,
        b'{"messages": [%s]} trailing' % good,
        b'{"messages": [%s, 7]}' % good,
        b'{"messages": [%s], "messages": [%s]}' % (good, good),
        *(
            b'{"messages": [%s]}' % good.replace(b": 1", b": " + value)
            for value in (b"01", b"NaN", b'"\xff"', b'"\n"', b"{1: 2}", b'1, "value": 2')
        ),
    ]
    for body in bodies:
        with subtests.test(ascii(body).replace(topic, "T")):
            assert sidecar.post("/v1/messages", body, JSON).problem(400)

    assert stored(sidecar) == []
