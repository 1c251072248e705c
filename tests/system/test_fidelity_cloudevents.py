"""The official CloudEvents SDK at either end, over its HTTP or its Kafka binding."""

from datetime import datetime, timezone

import pytest
from cloudevents.core.bindings import http as over_http
from cloudevents.core.bindings import kafka as over_kafka
from cloudevents.core.v1.event import CloudEvent

from harness import Record

modes = pytest.mark.parametrize("encode", ["to_binary_event", "to_structured_event"])


@pytest.fixture
def event():
    attributes = {
        "id": "event-1",
        "source": "https://shop.example/orders?region=eu%20west",
        "type": "com.example.order.placed",
        "time": datetime(2026, 1, 2, 3, 4, 5, tzinfo=timezone.utc),
        "datacontenttype": "application/json",
        "tenant": "acme",
    }
    return CloudEvent(attributes, {"total": 19.99, "note": "café"})


def assert_same(received, event):
    assert received.get_attributes() == event.get_attributes()
    assert received.get_data() == event.get_data()


def publish(sidecar, topic, message):
    sidecar.publish(topic, message.body, headers=message.headers).expect(202)


def received_by(app):
    (call,) = app.wait_for_acks(1)
    return over_http.from_http_event(over_http.HTTPMessage(dict(call.headers), call.body))


def subscribe(make_sidecar, topic, app):
    return make_sidecar(subscriptions=[{"name": "s", "topics": [topic], "push": app.url}])


@modes
def test_an_event_travels_from_http_to_http(topic, app, make_sidecar, event, encode):
    event.get_attributes()["subject"] = 'Euro € 😀 "100%"'

    publish(subscribe(make_sidecar, topic, app), topic, getattr(over_http, encode)(event))

    assert_same(received_by(app), event)


@modes
def test_an_event_travels_from_http_to_kafka(kafka, topic, sidecar, event, encode):
    publish(sidecar, topic, getattr(over_http, encode)(event))

    (record,) = kafka.read(topic, 1)
    message = over_kafka.KafkaMessage(dict(record.headers), record.key, record.value)
    assert_same(over_kafka.from_kafka_event(message), event)


@modes
def test_an_event_travels_from_kafka_to_http(kafka, topic, app, make_sidecar, event, encode):
    message = getattr(over_kafka, encode)(event)
    kafka.produce(topic, [Record(message.value, message.key, list(message.headers.items()))])

    subscribe(make_sidecar, topic, app)

    assert_same(received_by(app), event)


def test_attributes_are_percent_encoded_in_http_and_plain_in_kafka(kafka, topic, sidecar):
    headers = {"CE-Subject": "Euro%20%E2%82%AC%20100%25+", "Content-Type": "text/plain"}
    sidecar.publish(topic, "v", headers=headers).expect(202)

    assert dict(kafka.read(topic, 1)[0].user_headers) == {
        "ce_subject": "Euro € 100%+".encode(),
        "content-type": b"text/plain",
    }


def test_a_structured_event_passes_untouched(kafka, topic, sidecar, event):
    message = over_http.to_structured_event(event)
    publish(sidecar, topic, message)

    (record,) = kafka.read(topic, 1)
    assert record.value == message.body
    assert record.user_headers == [("content-type", b"application/cloudevents+json")]
