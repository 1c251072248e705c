"""Topics that Kafka turns away share one budget of memory, and wait in line for it."""

import pytest

from harness import values, wait_until
from harness.link import METADATA

WHOLE_BUDGET = "x" * (4 << 20)
FINE, FAULTY = ({"Outrider-Partition": number} for number in "01")


@pytest.fixture
def make_topic(kafka):
    return lambda: kafka.create_topic(partitions=2, config={"max.message.bytes": 8 << 20})


@pytest.fixture
def sidecar(kafka, link, clock, make_sidecar):
    """One that cannot write its dead letters, so that what is abandoned stays in the journal."""
    sidecar = make_sidecar(
        brokers=link.address,
        env=clock.env,
        limits={"message_size": "8MiB"},
        dead_letters={"topic": kafka.create_topic(config={"max.message.bytes": 70})},
    )
    yield sidecar
    sidecar.kill()


def wait_for_error(sidecar, message_id, words):
    wait_until(lambda: words in (sidecar.message(message_id).get("error") or ""), repr(words))


def publish_denied(sidecar, topic, value):
    message_id = sidecar.publish(topic, value, headers=FAULTY).expect(202)["id"]
    wait_for_error(sidecar, message_id, "denied")
    return message_id


def deny_and_abandon(sidecar, topic, value):
    """Leaves a topic that holds no memory, and must wait in line for its next message."""
    message_id = publish_denied(sidecar, topic, value)
    sidecar.post(f"/v1/topics/{topic}/abandon").expect(202)
    wait_for_error(sidecar, message_id, "abandoned")


def test_what_kafka_has_taken_of_a_denied_topic_is_not_sent_again(kafka, link, make_topic, sidecar):
    topic = make_topic()
    link.stall_partition(1)
    sidecar.publish(topic, "held up", headers=FAULTY).expect(202)
    sidecar.publish(topic, "taken", headers=FINE, confirm="kafka", wait="50s").expect(200)
    sidecar.publish(topic, WHOLE_BUDGET, headers=FAULTY).expect(202)

    link.deny_partition(1)
    sidecar.wait_for_log(f"{topic}: its messages wait.*denied")
    link.heal()
    sidecar.wait_until_drained()

    assert values(kafka.read(topic)).count(b"taken") == 1


def test_a_topic_that_is_abandoned_in_line_holds_up_none_behind_it(link, make_topic, sidecar):
    holder, abandoned, behind = make_topic(), make_topic(), make_topic()
    link.deny_partition(1)
    deny_and_abandon(sidecar, abandoned, WHOLE_BUDGET)  # No more follows until that is parked.
    deny_and_abandon(sidecar, behind, "small")
    publish_denied(sidecar, holder, WHOLE_BUDGET)
    link.freeze()  # So that the holder's turn does not end.
    sidecar.publish(abandoned, "first in line").expect(202)
    waiting = sidecar.publish(behind, "second in line").expect(202)["id"]

    sidecar.post(f"/v1/topics/{abandoned}/abandon").expect(202)
    link.heal()

    sidecar.wait_for_state(waiting, "published")


def test_a_denied_topic_that_loses_its_leader_gives_up_its_turn(link, clock, make_topic, sidecar):
    holder, behind = make_topic(), make_topic()
    link.deny_partition(1)
    deny_and_abandon(sidecar, behind, "small")
    stalled = publish_denied(sidecar, holder, WHOLE_BUDGET)
    link.stall_partition(1)
    lookups = link.requests[METADATA]
    wait_until(lambda: link.requests[METADATA] > lookups + 3, "the leader to be missed")

    waiting = sidecar.publish(behind, "in line", headers=FINE).expect(202)["id"]
    clock.expire_timeouts(sidecar)

    sidecar.wait_for_state(waiting, "published")
    wait_for_error(sidecar, stalled, "lack a leader")
