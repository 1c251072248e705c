"""Reads Kafka from the start, and holds it against the history."""

import contextlib
import itertools
import time
from array import array
from collections.abc import Iterator
from typing import Any

import confluent_kafka
from kafka.partitioner import murmur2

from harness import wait_until

from ..pod import Pod
from ..world import Sabotage, World, clock_text
from .commits import Commits
from .history import NEVER, History, Outcome, Stream
from .publisher import HEADER

HALF_A_DAY_MS = 12 * 3600 * 1000


def scan(world: World, topic: str) -> Iterator[Any]:
    """As Kafka.scan, but several times faster, which millions of records need."""
    left = {number: end for number, end in world.kafka.end_offsets(topic).items() if end > 0}
    properties = {"bootstrap.servers": world.kafka.address, "group.id": "checker", "log_level": 0}
    tuning = {"enable.auto.commit": False, "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10}
    with contextlib.closing(confluent_kafka.Consumer({**properties, **tuning})) as consumer:
        beginning = confluent_kafka.OFFSET_BEGINNING
        consumer.assign([confluent_kafka.TopicPartition(topic, n, beginning) for n in left])
        deadline = time.monotonic() + world.options.patience_s
        while left:
            assert time.monotonic() < deadline, f"could not read {topic} to its end"
            records = [each for each in consumer.consume(10_000, 0.1) if not each.error()]
            for record in records:
                if left.get(record.partition()) == record.offset() + 1:
                    del left[record.partition()]
            yield from records
            if records:
                deadline = time.monotonic() + world.options.patience_s


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="replace")


class Checker:
    def __init__(self, world: World, history: History) -> None:
        self._world = world
        self._history = history
        self._report = world.report
        self._dead_at: dict[tuple[Stream, int], float] = {}
        self._innocents: dict[tuple[Stream, int], str] = {}
        # Of each message's first record; 0 while there is none.
        self._timestamps = {
            stream: array("q", itertools.repeat(0, len(stream.outcomes)))
            for stream in history.streams.values()
        }
        self._dropped = None
        if world.options.sabotage is Sabotage.DROP_MESSAGE:
            stream = next(iter(history.streams.values()))
            self._dropped = stream, stream.outcomes.index(Outcome.ACKNOWLEDGED)
        self._latest_published: dict[str, int] = {}
        self._latest_in_kafka: dict[str, int] = {}
        self._partitions: dict[str, int] = {}

    def read_dead_letters(self, topic: str, pods: list[Pod]) -> None:
        """Call this first. The topic must have the broker's timestamps."""
        letters = set()
        for record in scan(self._world, topic):
            headers = {name: _text(value) for name, value in record.headers() or ()}
            value = _text(record.value()) or ""
            found = self._history.identify(value, headers.get("outrider-key"))
            if found is None or not found[0].has_id(found[1], headers["outrider-message-id"] or ""):
                self._report.violation("altered", f"dead letter {record.key()}: {value!r}")
            elif headers["outrider-source"] == "publish":
                self._report.violation("needless dead letters", f"{value}: {headers}")
            else:
                self._dead_at.setdefault(found, record.timestamp()[1] / 1000)
                if not found[0].is_poison(found[1]):
                    self._innocents[found] = f"{value} after {headers['outrider-history']}"
            letters.add(_text(record.key()))
        for pod in pods:
            self._check_listing(pod, letters)

    def check_dead_letters(self, innocents_allowed: int) -> None:
        innocents = list(self._innocents.values())
        self._report.count("dead letters", "always failing", len(self._dead_at) - len(innocents))
        self._report.count("dead letters", "others", len(innocents))
        if len(innocents) > innocents_allowed:
            example = f"{len(innocents)} where {innocents_allowed} may be, such as {innocents[0]}"
            self._report.violation("needless dead letters", example)

    def read_topic(self, commits: Commits, *, keeps_timestamps: bool) -> None:
        partitions = len(self._world.kafka.partitions(commits.topic))
        for record in scan(self._world, commits.topic):
            key = _text(record.key())
            found = self._history.identify(_text(record.value()) or "", key)
            if found is None or found[0].topic != commits.topic:
                self._report.violation("altered", f"{_place(record)} has {record.value()!r}")
                continue
            stream, number = found
            if found == self._dropped:
                continue
            self._check_record(stream, number, record)
            if key is not None:
                self._check_partition(key, record, partitions)
            timestamps, timestamp = self._timestamps[stream], record.timestamp()[1] or -1
            if timestamps[number] == 0:
                timestamps[number] = timestamp
                self._check_publishing(stream, number, key, record)
                self._check_consuming(stream, number, key, record, commits)
                continue
            self._report.count("duplicates", "in Kafka")
            if keeps_timestamps and timestamp != timestamps[number] and _stamped_once(stream):
                self._report.violation("altered", f"the resend at {_place(record)}: its timestamp")

    def check_outcomes(self) -> None:
        """Call this last."""
        for stream, timestamps in self._timestamps.items():
            for number, (outcome, found) in enumerate(
                zip(stream.outcomes, timestamps, strict=True)
            ):
                if found and outcome == Outcome.REFUSED:
                    self._report.violation("refused yet present", f"{stream.name}:{number}")
                elif not found and outcome == Outcome.ACKNOWLEDGED:
                    self._report.violation("lost", f"{stream.name}:{number}")
            for number, place in stream.confirmed_at.items():
                self._report.violation(
                    "wrong position", f"{stream.name}:{number} is not at {place}"
                )
            for numbers in stream.unknown_requests:
                present = sum(timestamps[number] != 0 for number in numbers)
                self._report.count("messages", "unknown and present", present)
                if stream.pod.role.durable and 0 < present < len(numbers):
                    self._report.violation("part of a batch", f"{stream.name} {numbers}")

    def _check_listing(self, pod: Pod, letters: set[str | None]) -> None:
        def answers() -> bool:
            return pod.sidecar.get("/v1/dead-letters", limit=1).status == 200

        wait_until(answers, f"{pod.name} to list dead letters")
        listed = {letter["id"] for letter in pod.sidecar.dead_letters(limit=1000)}
        if wrong := listed ^ letters:
            example = (
                f"{pod.name} lists {len(listed)} of {len(letters)}, and differs on {wrong.pop()}"
            )
            self._report.violation("dead letter missing", example)

    def _check_record(self, stream: Stream, number: int, record: Any) -> None:
        headers = dict(record.headers() or ())
        if not stream.has_id(number, _text(headers.pop("outrider-id", None)) or ""):
            self._report.violation("another id", f"{stream.name}:{number} at {_place(record)}")
        if headers != {HEADER: b"%d" % number}:
            self._report.violation("altered", f"{_place(record)} has the headers {headers}")
        if stream.confirmed_at.get(number) == (record.partition(), record.offset()):
            del stream.confirmed_at[number]

    def _check_partition(self, key: str, record: Any, partitions: int) -> None:
        if key not in self._partitions:
            self._partitions[key] = (murmur2(key.encode()) & 0x7FFFFFFF) % partitions
        if record.partition() != self._partitions[key]:
            self._report.violation("wrong partition", f"{key} at {_place(record)}")

    def _check_publishing(self, stream: Stream, number: int, key: str | None, record: Any) -> None:
        if stream.delayed:
            # A timestamp that is a day off comes from a clock jump, not from an early release.
            if 0 < stream.due_ms[number] - record.timestamp()[1] < HALF_A_DAY_MS:
                self._report.violation("too early", f"{stream.name}:{number} at {_place(record)}")
        elif key is not None and number not in stream.overtaken:
            if (latest := self._latest_published.get(key, -1)) > number:
                example = f"{stream.name}:{number} at {_place(record)} follows {latest}"
                self._report.violation("out of order in Kafka", example)
            self._latest_published[key] = number

    def _check_consuming(
        self, stream: Stream, number: int, key: str | None, record: Any, commits: Commits
    ) -> None:
        finished = self._finished(stream, number)
        passed = commits.passed(record.partition(), record.offset())
        if finished == NEVER:
            check = "dead letter missing" if stream.is_poison(number) else "never delivered"
            self._report.violation(check, f"{stream.name}:{number} at {_place(record)}")
        elif passed < finished:
            times = f"passed by {clock_text(passed)}, finished at {clock_text(finished)}"
            example = f"{stream.name}:{number} at {_place(record)} {times}"
            self._report.violation("committed past unfinished work", example)
        if key is not None:
            before = self._latest_in_kafka.get(key)
            if before is not None and stream.first_seen[number] < self._finished(stream, before):
                example = f"{stream.name}:{number} at {_place(record)} did not wait for {before}"
                self._report.violation("delivered out of order", example)
            self._latest_in_kafka[key] = number

    def _finished(self, stream: Stream, number: int) -> float:
        return min(stream.first_acked[number], self._dead_at.get((stream, number), NEVER))


def _stamped_once(stream: Stream) -> bool:
    """A retry after a lost volume is a new record with the same id."""
    return stream.pod.role.durable


def _place(record: Any) -> str:
    return f"{record.topic()}/{record.partition()}/{record.offset()}"
