"""The main job: from a publisher to a service that fails at times, through crashes."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SANITIZED, Reply, unique, wait_until

MESSAGES = 100_000
KEYS = 1000
PUBLISHERS = 4
BATCH = 50


def always_fails(number):
    return number % 997 == 0


def fails_at_first(number):
    return number % 53 == 0


def answer(call):
    number = int(call.body)
    failing = always_fails(number) or (fails_at_first(number) and call.attempt == 1)
    return Reply(500, f"cannot handle {number}") if failing else 200


def publish_share(sidecar, topic, share):
    """Publishes all messages of a share of the keys. It retries as a careful client would."""
    numbers = range(share, MESSAGES, PUBLISHERS)
    for start in range(0, len(numbers), BATCH):
        batch = numbers[start : start + BATCH]
        messages = [{"topic": topic, "key": f"key-{n % KEYS}", "value": n} for n in batch]
        body = json.dumps({"messages": messages})

        def accepted(body=body, first=batch[0]):
            try:
                return sidecar.post("/v1/messages", body, {"Idempotency-Key": str(first)}).expect(
                    202
                )
            except OSError:
                return None

        wait_until(accepted, "the publishing sidecar")


@pytest.mark.long
def test_every_message_ends_acked_or_dead_through_a_kill_of_each_sidecar(kafka, app, make_sidecar):
    topic = kafka.create_topic(partitions=6)
    app.answer = answer
    retry = {"attempts": 3, "delay": "20ms"}
    subscription = {"name": "orders", "topics": [topic], "push": app.url, "retry": retry}
    publishing = make_sidecar(app=unique("shop"))
    consuming = make_sidecar(subscriptions=[subscription])

    with ThreadPoolExecutor(PUBLISHERS) as pool:
        shares = [pool.submit(publish_share, publishing, topic, n) for n in range(PUBLISHERS)]
        wait_until(lambda: kafka.count(topic) >= MESSAGES // 5, "a fifth to be published")
        assert not all(share.done() for share in shares), "the kill would come too late"
        publishing.crash_and_restart()
    for share in shares:
        share.result()
    app.wait_for_calls(MESSAGES // 2, timeout=150)
    consuming.crash_and_restart()
    publishing.wait_until_drained()
    wait_until(lambda: kafka.lag(f"{consuming.app}.orders", topic) == 0, "the end", timeout=200)

    doomed = {number for number in range(MESSAGES) if always_fails(number)}
    acked = list(dict.fromkeys(int(call.body) for call in app.acked))
    assert set(acked) == set(range(MESSAGES)) - doomed
    letters = consuming.wait_for_dead_letters(len(doomed))
    dead = {int(consuming.get(f"/v1/dead-letters/{it['id']}/value").body) for it in letters}
    assert dead == doomed

    by_key = {}
    for number in acked:
        by_key.setdefault(number % KEYS, []).append(number)
    assert [key for key, numbers in by_key.items() if numbers != sorted(numbers)] == []
    assert len({call.id for call in app.calls}) == MESSAGES, "a repeat must keep its id"
    assert SANITIZED or publishing.peak_rss_mib() < 64
