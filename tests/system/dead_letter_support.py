"""What the dead-letter tests share."""

from datetime import UTC, datetime

from harness import Record, Reply, wait_until

PATH = "/v1/dead-letters"
COMPACTED = {"cleanup.policy": "compact"}


def reject(reason=""):
    return Reply(400, reason, {"Outrider-Reject": "true"})


def subscription(topic, app, name="s", **settings):
    retry = {"attempts": 2, "delay": "5ms"}
    return {"name": name, "topics": [topic], "push": app.url, "retry": retry, **settings}


def letter_id(number):
    return f"{number:032x}"


def letter_record(number, app_name, *, value=None, key=None, at=None, **fields):
    """A letter as docs/dead-letters.md describes it, written without the sidecar's code."""
    seconds = 1_700_000_000 + number if at is None else at
    headers = {
        "letter": "1",
        "app": app_name,
        "source": "deliver",
        "subscription": "s",
        "topic": "orders",
        "partition": "0",
        "offset": str(number),
        "timestamp": str(seconds * 1000),
        "attempts": "1",
        "replays": "0",
        "error": "HTTP 500",
        "dead-at": time_text(seconds),
        "message-id": f"m-{number}",
        "key": key,
        "history": "[]",
        **fields,
    }
    return Record(
        str(number) if value is None else value,
        key=letter_id(number),
        headers=[(f"outrider-{name}", text) for name, text in headers.items() if text is not None],
    )


def time_text(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def answered(request):
    """Asks again while the index is catching up, which on a busy machine can take a while."""
    return wait_until(lambda: (r := request()).status != 503 and r, "the index to catch up")


def page(sidecar, **filters):
    return answered(lambda: sidecar.get(PATH, **filters)).expect(200)


def ids(sidecar, **filters):
    return [letter["id"] for letter in page(sidecar, limit=1000, **filters)["dead_letters"]]


def show(sidecar, letter, **options):
    return answered(lambda: sidecar.get(f"{PATH}/{letter['id']}", **options)).expect(200)


def replay(sidecar, letter):
    return answered(lambda: sidecar.post(f"{PATH}/{letter['id']}/replay"))


def discard(sidecar, letter):
    return answered(lambda: sidecar.delete(f"{PATH}/{letter['id']}"))


def wait_until_none_left(sidecar):
    wait_until(lambda: page(sidecar)["total"] == 0, "the letters to be resolved")


def wait_until_replays_end(sidecar):
    wait_until(lambda: sidecar.status()["dead_letters"]["replaying"] == 0, "the replays to end")


def live_keys(kafka, topic):
    """What compaction would leave."""
    last = {(record.partition, record.key): record.value for record in kafka.read(topic)}
    return [key for (_, key), value in last.items() if value is not None]
