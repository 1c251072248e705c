"""Samples a group's committed offsets, to be compared with what was finished at the time."""

import bisect
import contextlib
import time
from collections import defaultdict

import confluent_kafka

from ..world import World
from .history import NEVER

INTERVAL_S = 0.1


class Commits:
    def __init__(self, world: World, group: str, topic: str) -> None:
        self.group = group
        self.topic = topic
        self._world = world
        self._offsets: dict[int, list[int]] = defaultdict(list)
        self._times: dict[int, list[float]] = defaultdict(list)

    def run(self) -> None:
        while not self._world.ended.wait(INTERVAL_S):
            with contextlib.suppress(confluent_kafka.KafkaException):
                commits = self._world.kafka.committed(self.group, self.topic)
                now = time.time()
                for partition, commit in commits.items():
                    offsets = self._offsets[partition]
                    if not offsets or commit.offset > offsets[-1]:
                        self._times[partition].append(now)
                        offsets.append(commit.offset)

    def passed(self, partition: int, offset: int) -> float:
        """A time by which the commit had moved past `offset`."""
        offsets = self._offsets[partition]
        index = bisect.bisect_right(offsets, offset)
        return self._times[partition][index] if index < len(offsets) else NEVER
