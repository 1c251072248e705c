"""What a contestant is given for its turn, and what it hands back."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from confluent_kafka import KafkaException, TopicPartition, admin

from harness import Kafka, unique, wait_until
from harness.process import Process

T = TypeVar("T")

# One turn's figures, by the names in report.MEASURES.
Sample = dict[str, float]

SMOKE_MESSAGES = 200

# The largest scenarios need minutes for one step on a slow machine.
PATIENCE_S = 600.0
STALL_S = 60.0


@dataclass(frozen=True)
class Shape:
    """The traffic of a scenario. Each workload reads the fields that concern it."""

    size: int = 1024
    keys: int = 10_000
    partitions: int = 8
    topics: int = 1
    connections: int = 64
    batch: int = 1  # Messages in a request or a pull.
    ndjson: bool = False
    confirm: bool = False
    headers: Mapping[str, str] = field(default_factory=dict)
    rate: int = 0  # Requests a second; 0 is flat out.
    messages: int = 0  # How many, in a workload of a fixed size.
    supply: int = 50_000  # Messages that wait in Kafka for each second of a consumer's turn.
    service_ms: int = 0
    fail_one_in: int = 0
    subscription: Mapping[str, Any] = field(default_factory=dict)


class Topics:
    """New topics, which are deleted when `scope` ends."""

    def __init__(
        self, kafka: Kafka, shape: Shape, scope: contextlib.ExitStack, names: Sequence[str] = ()
    ) -> None:
        self._kafka = kafka
        self.names = [*names] or [unique("bench") for _ in range(shape.topics)]
        self._ends = {
            TopicPartition(name, partition): admin.OffsetSpec.latest()
            for name in self.names
            for partition in range(shape.partitions)
        }
        scope.callback(kafka.delete_topics, *self.names)
        new = [admin.NewTopic(name, shape.partitions) for name in self.names]
        for creation in kafka.admin.create_topics(new).values():
            creation.result()
        wait_until(self._are_led, "the new topics")

    def count(self) -> int:
        """One request for all of them, so that it can be asked often."""
        return sum(e.result().offset for e in self._kafka.admin.list_offsets(self._ends).values())

    def wait_for(self, count: int) -> float:
        """Returns the moment at which Kafka was seen to hold exactly `count` records."""
        return wait_for_count("records in Kafka", self.count, count)

    def _are_led(self) -> bool:
        with contextlib.suppress(KafkaException):
            # This also makes the client forget that it once found a topic missing.
            if all(self._kafka.partitions(name) for name in self.names):
                return self.count() == 0
        return False


class Scope(contextlib.ExitStack):
    """A folder, and the things to clean up with it."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory
        self.processes: list[Process] = []
        self.kept: dict[str, object] = {}

    def path(self, name: str) -> Path:
        return self.directory / unique(name)

    def file(self, name: str, text: str) -> Path:
        path = self.path(name).with_suffix(Path(name).suffix)
        path.write_text(text)
        return path

    def once(self, name: str, make: Callable[[], T]) -> T:
        if name not in self.kept:
            self.kept[name] = make()
        return cast(T, self.kept[name])


@dataclass(frozen=True)
class Turn:
    """One contestant's round of one scenario."""

    kafka: Kafka
    far_kafka: Callable[[], Kafka]  # A second cluster, which starts when it is first asked for.
    shape: Shape
    seconds: float
    smoke: bool
    peers: Mapping[str, Path]
    scope: Scope  # Ends with this turn.
    scenario_scope: Scope  # Shared by all turns of the scenario.

    def amount(self, messages: float) -> int:
        return min(int(messages), SMOKE_MESSAGES) if self.smoke else int(messages)

    @property
    def supply(self) -> int:
        return self.amount(self.shape.messages or self.shape.supply * self.seconds)

    def duration(self, seconds: float) -> float:
        return min(seconds, self.seconds) if self.smoke else seconds

    def new_topics(self, scope: Scope | None = None) -> Topics:
        return Topics(self.kafka, self.shape, scope or self.scope)


Workload = Callable[[Turn], Sample]


def poll(condition: Callable[[], object], what: str, pause: float = 0.005) -> float:
    """Returns the moment at which `condition` held, within 2% of the wait or one `pause`."""
    started = time.monotonic()
    while not condition():
        waited = time.monotonic() - started
        assert waited < PATIENCE_S, f"waited {PATIENCE_S:g} s for {what}"
        time.sleep(max(pause, waited / 50))
    return time.monotonic()


def check_count(what: str, found: float, expected: float) -> None:
    assert found == expected, f"there are {found:.0f} {what}, not {expected:.0f}"


def wait_for_count(what: str, count: Callable[[], float], expected: float) -> float:
    """Returns the moment at which the count got there. Fails if it stalls, or overshoots."""
    latest, changed = -1.0, 0.0

    def is_reached() -> bool:
        nonlocal latest, changed
        if (found := count()) != latest:
            latest, changed = found, time.monotonic()
        return found >= expected or time.monotonic() - changed > STALL_S

    moment = poll(is_reached, f"{expected} {what}")
    check_count(what, count(), expected)
    return moment


def throughput(messages: float, seconds: float, cpu_seconds: float) -> Sample:
    assert messages > 0, "no message got through"
    rate = {"rate": messages / seconds} if seconds > 0 else {}
    return {"messages": messages, **rate, "cpu_us": cpu_seconds * 1e6 / messages}


def latencies(report: Mapping[str, float]) -> Sample:
    return {name: report[name] for name in ("p50_ms", "p99_ms") if name in report}


class Meter:
    """Measures what a process costs from now on."""

    def __init__(self, process: Process) -> None:
        self._process = process
        # Linux's id for a process's CPU clock, which counts nanoseconds where /proc counts ticks.
        self._clock = (~process.pid << 3) | 2
        self._started = time.clock_gettime(self._clock)

    def cpu_seconds(self) -> float:
        return time.clock_gettime(self._clock) - self._started

    def sample(self, messages: float, seconds: float) -> Sample:
        figures = throughput(messages, seconds, self.cpu_seconds())
        return {**figures, "peak_mib": self._process.peak_rss_mib()}
