"""GET /v1/messages/{id} follows a message from the journal to its consumer's ack."""

import json
import random

from harness import Commit, Reply, unique, wait_until


def wait_for_consumer(sidecar, message_id, group, state):
    def reached():
        return sidecar.message(message_id, group=group).get("consumer", {}).get("state") == state

    wait_until(reached, f"group {group} to have the message as {state}")


def test_a_message_is_journaled_with_kafkas_error_and_then_published(kafka, sidecar):
    topic = unique("later")
    message_id = sidecar.publish(topic, "v", "TT0124").expect(202)["id"]

    assert sidecar.message(message_id)["state"] == "journaled"
    error = wait_until(lambda: sidecar.message(message_id).get("error"), "Kafka's error")
    assert "topic" in json.dumps(error).lower()

    kafka.create_topic(topic, partitions=15)
    published = sidecar.wait_for_state(message_id, "published")
    assert (published["topic"], published["partition"], published["offset"]) == (topic, 10, 0)


def test_every_message_of_a_batch_has_its_own_position(kafka, sidecar):
    topic = kafka.create_topic(partitions=3)
    batch = [{"topic": topic, "key": f"key-{n}", "value": n} for n in range(50)]
    sidecar.publish_batch(batch).expect(202)

    for record in kafka.read(topic, 50):
        published = sidecar.wait_for_state(record.id, "published")
        assert (published["partition"], published["offset"]) == (record.partition, record.offset)


def test_a_scheduled_message_becomes_published(topic, sidecar):
    message_id = sidecar.publish(topic, headers={"Outrider-Delay": "100ms"}).expect(202)["id"]

    assert sidecar.wait_for_state(message_id, "published")["offset"] == 0


def test_a_message_with_an_idempotency_key_can_be_followed(topic, sidecar):
    message_id = sidecar.publish(topic, headers={"Idempotency-Key": "once"}).expect(202)["id"]

    assert sidecar.wait_for_state(message_id, "published")["offset"] == 0


def test_a_journaled_message_is_still_known_after_a_kill(topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(brokers=link.address)
    message_id = sidecar.publish(topic).expect(202)["id"]
    sidecar.crash_and_restart()

    assert sidecar.message(message_id)["state"] == "journaled"
    link.heal()
    assert sidecar.wait_for_state(message_id, "published")["offset"] == 0


def test_a_message_that_kafka_refuses_is_dead(kafka, sidecar):
    topic = kafka.create_topic(config={"max.message.bytes": 10_000})
    message_id = sidecar.publish(topic, random.Random(1).randbytes(50_000)).expect(202)["id"]

    sidecar.wait_for_state(message_id, "dead")


def test_an_id_from_elsewhere_is_not_found(topic, make_sidecar):
    here, elsewhere = make_sidecar(), make_sidecar()
    here.publish(topic).expect(202)
    foreign = elsewhere.publish(topic).expect(202)["id"]

    for message_id in foreign, "nonsense", "0" * 500:
        assert here.get(f"/v1/messages/{message_id}").problem(404)


def test_a_plain_consumers_commit_marks_messages_done(kafka, topic, sidecar):
    group = unique("group")
    first, second = (sidecar.publish(topic, confirm="kafka").expect(200)["id"] for _ in range(2))
    assert sidecar.message(first, group=group)["consumer"]["state"] == "pending"

    kafka.commit(group, topic, {0: Commit(1)})

    wait_for_consumer(sidecar, first, group, "done")
    assert sidecar.message(second, group=group)["consumer"]["state"] == "pending"


def test_a_publisher_sees_each_state_at_another_applications_consumer(topic, app, make_sidecar):
    app.answer = lambda call: 500 if call.key == b"failing" else 200
    subscription = {"name": "s", "topics": [topic], "push": app.url, "retry": {"delay": "1m"}}
    publisher = make_sidecar()
    consumer = make_sidecar(app=unique("consumer"), subscriptions=[subscription])

    failing, behind_it, acked = (
        publisher.publish(topic, "v", key).expect(202)["id"] for key in ("failing", "failing", "ok")
    )

    group = f"{consumer.app}.s"
    wait_for_consumer(publisher, acked, group, "done")
    wait_for_consumer(publisher, failing, group, "retrying")
    wait_for_consumer(publisher, behind_it, group, "pending")


def test_an_application_sees_its_own_dead_letter(topic, app, make_sidecar):
    reject = Reply(422, headers={"Outrider-Reject": "true"})
    app.answer = lambda call: reject if call.body == b"bad" else 200
    sidecar = make_sidecar(subscriptions=[{"name": "s", "topics": [topic], "push": app.url}])

    bad, good = (sidecar.publish(topic, value).expect(202)["id"] for value in ("bad", "good"))

    wait_for_consumer(sidecar, bad, f"{sidecar.app}.s", "dead")
    wait_for_consumer(sidecar, good, f"{sidecar.app}.s", "done")


def test_old_outcomes_give_way_to_new_ones(topic, make_sidecar):
    sidecar = make_sidecar(publish={"tracking_size": "64KiB"})
    oldest = sidecar.publish(topic, confirm="kafka").expect(200)["id"]

    def forgotten_after_more():
        sidecar.publish_batch([{"topic": topic, "text": ""}] * 5000, confirm="kafka").expect(200)
        return sidecar.get(f"/v1/messages/{oldest}").status == 404

    wait_until(forgotten_after_more, "the oldest to be forgotten")
    newest = sidecar.publish(topic, confirm="kafka").expect(200)
    assert sidecar.wait_for_state(newest["id"], "published")["offset"] == newest["offset"]


def test_topics_whose_ids_end_alike_are_told_apart(sidecar):
    ids = {
        topic: sidecar.publish(topic).expect(202)["id"]
        for topic in ["missing-54388", "missing-72277"]
    }
    assert len({message_id[-8:] for message_id in ids.values()}) == 1

    for topic, message_id in ids.items():
        found = sidecar.get(f"/v1/messages/{message_id}").expect(200)
        assert (found["state"], found["topic"]) == ("journaled", topic)
    sidecar.kill()
