"""Dead letters on a broker that creates topics by itself and can hide their settings."""

import pytest
from confluent_kafka import admin

from dead_letter_support import (
    COMPACTED,
    PATH,
    discard,
    live_keys,
    reject,
    subscription,
)
from harness import Broker, Kafka, wait_until

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("dead-letter-broker")]


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    properties = {
        "auto.create.topics.enable": "true",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with Broker(tmp_path_factory.mktemp("dead-letter-broker"), properties) as broker:
        clients = Kafka(broker.address)
        clients.wait_until_ready()
        yield clients


def hide_settings(kafka, topic):
    for operation, permission in [("ALL", "ALLOW"), ("DESCRIBE_CONFIGS", "DENY")]:
        binding = ("TOPIC", topic, "LITERAL", "User:*", "*", operation, permission)
        for creation in kafka.admin.create_acls([admin.AclBinding(*binding)]).values():
            creation.result()
    wanted = admin.AclBindingFilter(*binding)
    wait_until(lambda: kafka.admin.describe_acls(wanted).result(), "the ACL")


def test_the_broker_never_gets_to_create_the_topic(kafka, topic, app, make_sidecar, app_name):
    name = f"{app_name}.dead-letters"
    app.answer = lambda _: reject()
    kafka.produce(topic, ["first"])
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    sidecar.wait_for_dead_letters(1)
    assert kafka.topic_config(name)["cleanup.policy"] == "compact"

    kafka.delete_topics(name)
    wait_until(lambda: sidecar.get(PATH).json().get("total") == 0, "the letter to be gone")
    kafka.produce(topic, ["second"])
    sidecar.wait_for_dead_letters(1)
    assert kafka.topic_config(name)["cleanup.policy"] == "compact"


def test_a_letter_is_cut_to_a_limit_that_is_hidden(kafka, topic, app, make_sidecar, app_name):
    name = f"{app_name}.dead-letters"
    kafka.create_topic(name, config={**COMPACTED, "max.message.bytes": 20_000})
    hide_settings(kafka, name)
    value = bytes(range(256)) * 400
    app.answer = lambda _: reject()
    sidecar = make_sidecar(subscriptions=[subscription(topic, app)])
    sidecar.wait_for_log("cannot be checked")
    kafka.produce(topic, [value])
    (letter,) = sidecar.wait_for_dead_letters(1)
    assert sidecar.get(f"{PATH}/{letter['id']}/value").body == value
    assert len(live_keys(kafka, name)) > 5
    discard(sidecar, letter).expect(204)
    assert live_keys(kafka, name) == []
