"""The main job: from a publisher to a service that fails at times, through crashes."""

import contextlib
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


def publish_until_accepted(sidecar, topic, numbers):
    messages = [{"topic": topic, "key": f"key-{n % KEYS}", "value": n} for n in numbers]
    once = {"Idempotency-Key": str(numbers[0])}

    def accepted():
        with contextlib.suppress(OSError):
            return sidecar.post("/v1/messages", headers=once, json={"messages": messages})

    wait_until(accepted, "the publishing sidecar").expect(202)


def publish_share(sidecar, topic, share):
    """Publishes all messages of a share of the keys. The first share kills the sidecar midway."""
    numbers = range(share, MESSAGES, PUBLISHERS)
    for start in range(0, len(numbers), BATCH):
        publish_until_accepted(sidecar, topic, numbers[start : start + BATCH])
        if share == 0 and start == len(numbers) // 5:
            sidecar.crash_and_restart()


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
        app.wait_for_calls(MESSAGES // 2, timeout=150)
        consuming.crash_and_restart()
    for share in shares:
        share.result()
    publishing.wait_until_drained()
    wait_until(lambda: kafka.lag(f"{consuming.app}.orders", topic) == 0, "the end", timeout=200)

    assert publishing.log.count("listening on") == 2, "it was never killed"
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
