"""All that one run consists of."""

import threading
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from harness import Kafka
from harness.sidecar import merged

from .brokers import Cluster
from .pod import Pod, Role
from .report import Report

SESSION_TIMEOUT_S = 2.5
CALM_TIMEOUT_S = 45
ANY_TIME = {"message.timestamp.after.max.ms": 2**63 - 1}  # For a topic that must bear clock jumps.

T = TypeVar("T")


class Sabotage(Enum):
    """Ways to make a run go red on purpose."""

    SKIP_SYNCS = "skip-syncs"
    DROP_MESSAGE = "drop-message"
    DUD_FAULT = "dud-fault"
    IGNORE_KEYS = "ignore-keys"


@dataclass(frozen=True)
class Options:
    seed: int
    seconds: float
    messages: int
    faults: int
    kinds: tuple[str, ...] = ()  # Empty for all.
    workloads: tuple[str, ...] = ("messages",)
    sabotage: Sabotage | None = None
    patience_s: float = 90  # For progress after healing.
    fuse_s: float = 120  # For a fault to fire, which may have to wait for others to heal.


class World:
    """`calm` says that no fault of this run may cause a duplicate."""

    def __init__(self, directory: Path, cluster: Cluster, options: Options, *, calm: bool) -> None:
        directory.mkdir(parents=True)
        self.directory = directory
        self.cluster = cluster
        self.kafka = Kafka(cluster.kafka.address)
        self.options = options
        self.calm = calm
        self.report = Report(self.note)
        self.pods: list[Pod] = []
        self.workloads: list[object] = []
        self.began = time.time()
        self.ended = threading.Event()

    def workload(self, kind: type[T]) -> T:
        """For the faults that are a workload's own."""
        return next(each for each in self.workloads if isinstance(each, kind))

    def random(self, purpose: str) -> Random:
        """A generator of its own for each purpose, so that threads do not disturb each other's."""
        return Random(f"{self.options.seed} {purpose}")

    def timeout(self, seconds: float) -> str:
        """A setting short enough for faults to outlast. In a calm run it must never expire."""
        return f"{CALM_TIMEOUT_S if self.calm else seconds}s"

    def add_pod(self, name: str, role: Role, settings: Mapping[str, Any]) -> Pod:
        """The run starts it, and aims faults at it. `settings` must name the `app`."""
        session_s = CALM_TIMEOUT_S if self.calm else SESSION_TIMEOUT_S
        quick = {
            "shutdown": {"timeout": self.timeout(3)},
            "kafka": {
                "session.timeout.ms": int(session_s * 1000),
                "heartbeat.interval.ms": 200,
                "reconnect.backoff.max.ms": 500,
            },
        }
        pod = Pod(self.directory / name, self.cluster, role, merged(quick, settings))
        self.pods.append(pod)
        return pod

    def spawn(self, work: Callable[[], None]) -> threading.Thread:
        """Runs `work` in a thread. If it raises before the run has ended, the run is red."""

        def guarded() -> None:
            try:
                work()
            except Exception:
                if not self.ended.is_set():
                    self.report.violation("unexpected error", traceback.format_exc())

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def note(self, event: str) -> None:
        """Adds to the timeline, which has the time as the sidecars' logs do."""
        with (self.directory / "timeline.log").open("a") as timeline:
            timeline.write(f"{clock_text(time.time())} {event}\n")


def clock_text(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(moment)) + f".{int(moment % 1 * 1000):03}"
