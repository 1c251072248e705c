"""Samples a group's committed offsets, to be compared with what was finished at the time."""

import bisect
import contextlib
import time
from collections import defaultdict

import kafka

from ..world import World
from .history import NEVER

INTERVAL_S = 0.2


class Commits:
    def __init__(self, world: World, group: str, topic: str) -> None:
        self.group = group
        self.topic = topic
        self._world = world
        self._offsets: dict[int, list[int]] = defaultdict(list)
        self._times: dict[int, list[float]] = defaultdict(list)

    def run(self) -> None:
        while not self._world.ended.wait(INTERVAL_S):
            # A client does not follow the group to another broker, so each error gets a new one.
            with contextlib.suppress(kafka.errors.KafkaError, OSError):
                self._sample_until_error()

    def lag(self) -> int:
        ends = self._world.kafka.end_offsets(self.topic)
        return sum(end - max(self._offsets[number][-1:], default=0) for number, end in ends.items())

    def passed(self, partition: int, offset: int) -> float:
        """A time by which the commit had moved past `offset`."""
        offsets = self._offsets[partition]
        index = bisect.bisect_right(offsets, offset)
        return self._times[partition][index] if index < len(offsets) else NEVER

    def _sample_until_error(self) -> None:
        client = kafka.KafkaAdminClient(
            bootstrap_servers=self._world.kafka.address, request_timeout_ms=5000
        )
        with contextlib.closing(client):
            while not self._world.ended.wait(INTERVAL_S):
                commits = client.list_group_offsets(self.group)[self.group]
                now = time.time()
                for where, commit in commits.items():
                    offsets = self._offsets[where.partition]
                    if not offsets or commit.offset > offsets[-1]:
                        self._times[where.partition].append(now)
                        offsets.append(commit.offset)
