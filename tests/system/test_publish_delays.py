"""Messages that the journal holds until their time."""

import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import SANITIZED, first_appearances, values


@pytest.fixture
def topic(kafka):
    """Its timestamps say when a record arrived."""
    return kafka.create_topic(config={"message.timestamp.type": "LogAppendTime"})


def delayed(duration):
    return {"Outrider-Delay": duration}


def test_a_delayed_message_does_not_arrive_early(kafka, topic, sidecar):
    sent_ms = int(time.time() * 1000)
    answer = sidecar.publish(topic, "v", "k", delayed("1500ms") | {"Outrider-Headers": "a=1"})

    (record,) = kafka.read(topic, 1)
    assert record.timestamp >= sent_ms + 1500
    assert record.id == answer.expect(202)["id"]
    assert (record.key, record.value, record.user_headers) == (b"k", b"v", [("a", b"1")])


def test_deliver_at_honours_the_zone_and_fractions(kafka, topic, sidecar):
    due = datetime.now(timezone.utc) + timedelta(seconds=1.5)
    for hours in 0, 5.5, -8:
        written = (
            due.astimezone(timezone(timedelta(hours=hours))).isoformat().replace("+00:00", "Z")
        )
        sidecar.publish(topic, written, headers={"Outrider-Deliver-At": written}).expect(202)

    assert min(record.timestamp for record in kafka.read(topic, 3)) >= int(due.timestamp() * 1000)


def test_a_time_that_has_passed_means_now(kafka, topic, sidecar):
    sidecar.publish(topic, "a", headers={"Outrider-Deliver-At": "2001-01-01T00:00:00Z"}).expect(202)
    sidecar.publish(topic, "b", headers=delayed("0s")).expect(202)

    assert sorted(values(kafka.read(topic, 2))) == [b"a", b"b"]


def test_a_held_message_holds_up_nothing_and_is_ordered_from_its_time(kafka, topic, sidecar):
    held = sidecar.publish(topic, "in an hour", "k", delayed("1h")).expect(202)
    sidecar.publish(topic, "now", "k").expect(202)
    sidecar.publish(topic, "soon", "k", delayed("100ms")).expect(202)

    assert values(kafka.read(topic, 2)) == [b"now", b"soon"]
    assert sidecar.message(held["id"])["state"] == "scheduled"


def test_messages_due_at_one_moment_keep_their_order(kafka, topic, sidecar):
    due = {"Outrider-Deliver-At": (datetime.now(timezone.utc) + timedelta(seconds=2)).isoformat()}
    for number in range(100):
        sidecar.publish(topic, str(number), "k", due).expect(202)

    assert values(kafka.read(topic, 100)) == [b"%d" % number for number in range(100)]


def test_a_delay_survives_a_kill_and_runs_on_while_stopped(kafka, topic, clock, make_sidecar):
    clock.set_date(days_ahead=-1)
    sidecar = make_sidecar(env=clock.env)
    sidecar.publish(topic, "due by today", "k", delayed("12h")).expect(202)
    not_yet = sidecar.publish(topic, "not yet", "k", delayed("36h")).expect(202)
    sidecar.kill()
    clock.set_date(days_ahead=0)
    sidecar.start()

    assert first_appearances(kafka.read(topic, 1)) == {b"k": [b"due by today"]}
    assert sidecar.message(not_yet["id"])["state"] == "scheduled"


def test_a_repeat_of_a_delayed_message_is_held_once(kafka, topic, sidecar, stored):
    headers = delayed("500ms") | {"Idempotency-Key": "reminder"}
    answers = [sidecar.publish(topic, "v", "k", headers).expect(202) for _ in range(3)]
    kafka.read(topic, 1)

    assert answers == [{"id": record.id} for record in stored(sidecar)] * 3


def test_two_times_for_one_message_are_refused(topic, sidecar):
    both = delayed("1s") | {"Outrider-Deliver-At": "2099-01-01T00:00:00Z"}

    assert "not both" in sidecar.publish(topic, "v", headers=both).problem(400)


@pytest.mark.long
@pytest.mark.skipif(SANITIZED, reason="measures memory")
def test_a_million_waiting_messages_cost_no_memory(kafka, topic, sidecar):
    batch = f'{{"topic": "{topic}", "text": "reminder", "delay": "1h"}}\n' * 2000
    for _ in range(500):
        sidecar.post("/v1/messages", batch, {"Content-Type": "application/x-ndjson"}).expect(202)
    assert sidecar.peak_rss_mib() < 64

    sidecar.crash_and_restart()
    sidecar.publish(topic, "soon", headers=delayed("10ms")).expect(202)

    assert values(kafka.read(topic, 1)) == [b"soon"]
    assert sidecar.peak_rss_mib() < 64
