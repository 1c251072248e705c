"""What a test does to Kafka behind the sidecar's back.

Records and commits are read with kafka-python, which shares no code with the sidecar's
librdkafka. confluent-kafka writes and administers: it is fast, and sends every kind of null.
"""

import contextlib
import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import confluent_kafka
import kafka
from confluent_kafka import admin

from .support import PATIENCE_S, unique, wait_until

_QUIET = logging.getLogger("harness.kafka")
_QUIET.disabled = True
logging.getLogger("kafka").setLevel(logging.CRITICAL)

Data = bytes | str | None


@dataclass(frozen=True)
class Record:
    """A Kafka record. When producing, text stands for its UTF-8, and -1 for any partition."""

    value: Data
    key: Data = None
    headers: Sequence[tuple[str, Data]] = ()
    partition: int = -1
    offset: int = -1
    timestamp: int = 0

    def header(self, name: str) -> Data:
        """The value of the one header of this name."""
        (value,) = (value for found, value in self.headers if found == name)
        return value

    @property
    def id(self) -> str:
        value = self.header("outrider-id")
        assert isinstance(value, bytes)
        return value.decode()

    @property
    def user_headers(self) -> list[tuple[str, Data]]:
        return [header for header in self.headers if not header[0].startswith("outrider-")]


@dataclass(frozen=True)
class Commit:
    offset: int
    metadata: str = ""


class Kafka:
    """Clients of the plain listener at `address`. `admin` is confluent-kafka's AdminClient."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.created_topics: list[str] = []
        self._common: dict[str, Any] = {
            "bootstrap.servers": address,
            "logger": _QUIET,
            "reconnect.backoff.max.ms": 200,
        }

    @cached_property
    def admin(self) -> Any:
        return admin.AdminClient(self._common)

    @cached_property
    def _commit_client(self) -> Any:
        """confluent-kafka garbles a commit's metadata, and crashes without a coordinator."""
        return kafka.KafkaAdminClient(bootstrap_servers=self.address, reconnect_backoff_max_ms=200)

    def producer(self, properties: Mapping[str, object] | None = None) -> Any:
        """A new confluent-kafka producer that keeps order and partitions as Java's does."""
        defaults = {
            "max.in.flight": 1,
            "partitioner": "murmur2_random",
            "message.max.bytes": 64 << 20,
            "queue.buffering.max.messages": 0,
        }
        return confluent_kafka.Producer({**self._common, **defaults, **(properties or {})})

    def create_topic(
        self,
        name: str | None = None,
        *,
        partitions: int = 1,
        config: Mapping[str, object] | None = None,
    ) -> str:
        """Returns the topic's name, a unique one by default, once every partition serves."""
        name = name or unique("topic")
        settings = {setting: str(value) for setting, value in (config or {}).items()}
        topic = admin.NewTopic(name, partitions, config=settings)
        self.admin.create_topics([topic])[name].result()
        self.created_topics.append(name)
        self._wait_for_partitions(name, partitions)
        return name

    def delete_topics(self, *names: str) -> None:
        """Deletes those of the topics that exist."""
        for deletion in self.admin.delete_topics(list(set(names))).values():
            with contextlib.suppress(confluent_kafka.KafkaException):
                deletion.result()

    def grow_topic(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([admin.NewPartitions(topic, partitions)])[topic].result()
        self._wait_for_partitions(topic, partitions)

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = admin.ConfigResource("topic", topic)
        entries = self.admin.describe_configs([resource])[resource].result()
        return {name: entry.value for name, entry in entries.items()}

    def configure_topic(self, topic: str, config: Mapping[str, object]) -> None:
        settings = {name: str(value) for name, value in config.items()}
        entries = [
            admin.ConfigEntry(name, value, incremental_operation=admin.AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = admin.ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()
        wait_until(lambda: settings.items() <= self.topic_config(topic).items(), "new settings")

    def partitions(self, topic: str) -> list[int]:
        """Empty if the topic does not exist."""
        return sorted(self.admin.list_topics(topic, PATIENCE_S).topics[topic].partitions)

    def end_offsets(self, topic: str) -> dict[int, int]:
        """A partition that was just created or recovered refuses queries for a moment."""

        def ask() -> list[dict[int, int]]:
            with contextlib.suppress(confluent_kafka.KafkaException):
                return [self._ask_end_offsets(topic)]
            return []

        return wait_until(ask, f"the leaders of {topic}")[0]

    def count(self, topic: str) -> int:
        """How many offsets the topic has used: cheaper than reading it."""
        return sum(self.end_offsets(topic).values())

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        where = confluent_kafka.TopicPartition(topic, partition, before)
        for deletion in self.admin.delete_records([where]).values():
            deletion.result()

    def produce(self, topic: str, records: Iterable[Record | bytes | str]) -> None:
        """Writes records, or bare values, as a plain producer, and waits for Kafka's answer."""
        errors: list[object] = []
        producer = self.producer(
            {"delivery.report.only.error": True, "on_delivery": lambda why, _: errors.append(why)}
        )
        producer.list_topics(topic, PATIENCE_S)
        for item in records:
            record = item if isinstance(item, Record) else Record(item)
            producer.produce(
                topic,
                record.value,
                record.key,
                partition=record.partition,
                timestamp=record.timestamp,
                headers=list(record.headers),
            )
        assert producer.flush(PATIENCE_S) == 0, "Kafka did not answer"
        assert not errors, f"Kafka refused {len(errors)} records: {errors[0]}"

    def read(self, topic: str, at_least: int = 0, timeout: float = PATIENCE_S) -> list[Record]:
        """All that the topic holds once it has used `at_least` offsets, partition by partition."""
        if at_least:
            wait_until(lambda: self.count(topic) >= at_least, f"{at_least} in {topic}", timeout)
        return sorted(self.scan(topic), key=lambda record: (record.partition, record.offset))

    def scan(self, topic: str) -> Iterator[Record]:
        """Yields what the topic holds now, without keeping it in memory."""
        ends = {
            kafka.TopicPartition(topic, partition): end
            for partition, end in self.end_offsets(topic).items()
            if end > 0
        }
        if not ends:
            return
        consumer = kafka.KafkaConsumer(
            bootstrap_servers=self.address,
            auto_offset_reset="earliest",
            check_crcs=False,
            fetch_max_wait_ms=20,
            max_poll_records=10_000,
        )
        with contextlib.closing(consumer):
            consumer.assign(list(ends))
            deadline = time.monotonic() + 3 * PATIENCE_S
            while any(consumer.position(where) < end for where, end in ends.items()):
                assert time.monotonic() < deadline, f"could not read {topic} to its end"
                for batch in consumer.poll(50).values():
                    for r in batch:
                        yield Record(r.value, r.key, r.headers, r.partition, r.offset, r.timestamp)

    def committed(self, group: str, topic: str) -> dict[int, Commit]:
        """The group's commits by partition; those without one are left out."""
        commits = self._commit_client.list_group_offsets(group)[group]
        return {
            where.partition: Commit(commit.offset, commit.metadata or "")
            for where, commit in commits.items()
            if where.topic == topic and commit.offset >= 0
        }

    def commit(self, group: str, topic: str, commits: Mapping[int, Commit]) -> None:
        """Sets the offsets of a group that has no members, as an operator would."""
        offsets = {
            kafka.TopicPartition(topic, partition): kafka.OffsetAndMetadata(
                c.offset, c.metadata, -1
            )
            for partition, c in commits.items()
        }
        answers = self._commit_client.alter_group_offsets(group, offsets)
        errors = [error for error in answers.values() if error is not kafka.errors.NoError]
        assert not errors, f"Kafka refused the commit: {errors[0]}"

    def lag(self, group: str, topic: str) -> int:
        commits = self.committed(group, topic)
        ends = self.end_offsets(topic)
        return sum(end - commits.get(number, Commit(0)).offset for number, end in ends.items())

    def assignments(self, group: str) -> list[list[tuple[str, int]]]:
        """Each member's topics and partitions; empty while the group is rebalancing."""
        described = self.admin.describe_consumer_groups([group])[group].result()
        if described.state != confluent_kafka.ConsumerGroupState.STABLE:
            return []
        return [
            [(where.topic, where.partition) for where in member.assignment.topic_partitions]
            for member in described.members
        ]

    def wait_until_ready(self) -> None:
        """Returns once the broker coordinates groups, which is the last thing it learns to do."""

        def coordinates() -> bool:
            with contextlib.suppress(kafka.errors.KafkaError):
                self.committed("readiness", "")
                return True
            return False

        wait_until(coordinates, f"Kafka at {self.address}", timeout=180)

    def _ask_end_offsets(self, topic: str) -> dict[int, int]:
        wanted = {
            confluent_kafka.TopicPartition(topic, partition): admin.OffsetSpec.latest()
            for partition in self.partitions(topic)
        }
        answers = self.admin.list_offsets(wanted) if wanted else {}
        return {where.partition: answer.result().offset for where, answer in answers.items()}

    def _wait_for_partitions(self, topic: str, count: int) -> None:
        wait_until(lambda: len(self.end_offsets(topic)) == count, f"topic {topic}")
