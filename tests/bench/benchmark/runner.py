"""Runs scenarios: in each round, every contestant takes one turn."""

import contextlib
import os
import shutil
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import Broker, Kafka, unique
from harness.broker import FRUGAL_JVM

from .consuming import consume_directly
from .peers import PEERS
from .results import Results
from .scenarios import Scenario
from .stage import Sample, Scope, Shape, Turn, Workload

BROKER_JVM = ("-XX:+UseParallelGC", "-Xms1g", "-Xmx1g")
BROKER_PROPERTIES = {"log.cleaner.backoff.ms": 15_000, "log.retention.check.interval.ms": 300_000}
SMOKE_SECONDS = 0.1
LOG_LINES_SHOWN = 20


@contextlib.contextmanager
def new_scope(parent: Path) -> Iterator[Scope]:
    """Prints the end of its processes' logs if it ends with a failure."""
    scope = Scope(parent / unique("scope"))
    scope.directory.mkdir(parents=True)
    try:
        with scope:
            yield scope
    except Exception:
        for process in scope.processes:
            print(*process.log.splitlines()[-LOG_LINES_SHOWN:], sep="\n", file=sys.stderr)
        raise
    finally:
        shutil.rmtree(scope.directory)


def start_broker(scope: Scope, smoke: bool) -> str:
    jvm_options = FRUGAL_JVM if smoke else BROKER_JVM
    broker = Broker(scope.path("kafka"), BROKER_PROPERTIES, jvm_options=jvm_options)
    return scope.enter_context(broker).address


def broker_on_demand(scope: Scope, smoke: bool) -> Callable[[], Kafka]:
    lock = threading.Lock()

    def start() -> Kafka:
        kafka = Kafka(start_broker(scope, smoke))
        kafka.wait_until_ready()
        return kafka

    def obtain() -> Kafka:
        with lock:
            return scope.once("far cluster", start)

    return obtain


@dataclass(frozen=True)
class Runner:
    kafka: Kafka
    far_kafka: Callable[[], Kafka]
    directory: Path
    peers: Mapping[str, Path]
    results: Results
    smoke: bool
    only: Sequence[str]  # The contestants to run; all if empty.
    rounds: int | None
    seconds: float | None

    def warm_up_broker(self) -> None:
        """So that its compiler does not run in the first contestant's turn."""
        with new_scope(self.directory) as scope:
            shape = Shape(size=256, partitions=32, messages=1_000_000)
            consume_directly(
                Turn(self.kafka, self.far_kafka, shape, 0, self.smoke, {}, scope, scope)
            )

    def run(self, scenario: Scenario) -> None:
        """A contestant that fails is noted, and sits out the scenario's other rounds."""
        entries = [entry for entry in scenario.contestants.items() if self._takes_part(entry[0])]
        with new_scope(self.directory) as shared:
            for number in range(1 if self.smoke else self.rounds or scenario.rounds):
                for name, workload in entries[:: -1 if number % 2 else 1]:
                    try:
                        sample = self._take_turn(scenario, workload, shared)
                        self.results.add(scenario.name, name, sample)
                    except Exception as error:
                        traceback.print_exc(limit=-3)
                        self.results.failures.append(f"{scenario.name}, {name}: {error}")
                        entries.remove((name, workload))

    def _takes_part(self, name: str) -> bool:
        is_installed = name in self.peers or name not in PEERS
        return is_installed and (not self.only or name in self.only)

    def _take_turn(self, scenario: Scenario, workload: Workload, shared: Scope) -> Sample:
        seconds = SMOKE_SECONDS if self.smoke else self.seconds or scenario.seconds
        if not self.smoke:
            os.sync()  # What earlier turns left unwritten must not slow this one's syncs.
        with new_scope(self.directory) as scope:
            turn = Turn(
                self.kafka,
                self.far_kafka,
                scenario.shape,
                seconds,
                self.smoke,
                self.peers,
                scope,
                shared,
            )
            return workload(turn)
