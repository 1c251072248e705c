"""What was sent and what was seen, in about 30 bytes a message.

A message is a stream and a number. Its key, value and fate all follow from those two.
"""

import itertools
import math
from array import array
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from ..pod import Pod
from ..world import clock_text

NEVER = math.inf
FILLER = "".join(map(chr, range(ord("a"), ord("z") + 1))) * 5


class Outcome(IntEnum):
    UNKNOWN = 0
    ACKNOWLEDGED = 1
    REFUSED = 2


@dataclass(eq=False)
class Stream:
    """The messages of one client, which makes one request at a time to one pod."""

    name: str
    pod: Pod
    topic: str
    keys: int
    poison_every: int
    delayed: bool = False

    outcomes: bytearray = field(default_factory=bytearray)
    id_hashes: "array[int]" = field(default_factory=lambda: array("q"))
    first_seen: "array[float]" = field(default_factory=lambda: array("d"))
    first_acked: "array[float]" = field(default_factory=lambda: array("d"))
    unknown_requests: list[range] = field(default_factory=list)
    # A request that may still have been on its way when the next one was made.
    overtaken: set[int] = field(default_factory=set)
    confirmed_at: dict[int, tuple[int, int]] = field(default_factory=dict)
    due_ms: dict[int, int] = field(default_factory=dict)

    def extend(self, count: int) -> range:
        """Makes room for the next messages, whose outcome is unknown until it is set."""
        start = len(self.outcomes)
        self.id_hashes.extend(itertools.repeat(0, count))
        self.first_seen.extend(itertools.repeat(NEVER, count))
        self.first_acked.extend(itertools.repeat(NEVER, count))
        self.outcomes.extend(bytes(count))
        return range(start, start + count)

    def key(self, number: int) -> str | None:
        """Neighbours share a key, so that order is at stake within a batch too."""
        return None if number % 50 == 49 else f"{self.name}-{number // 2 % self.keys}"

    def value(self, number: int) -> str:
        return f"{self.name}:{number}:{FILLER[number % 26 : number % 101]}"

    def is_poison(self, number: int) -> bool:
        """The application fails it every time."""
        return number % self.poison_every == 17

    def fails(self, number: int, attempt: int) -> bool:
        return self.is_poison(number) or (attempt == 1 and number % 211 == 5)

    def has_id(self, number: int, message_id: str) -> bool:
        """Whoever learns a message's id first records it, and all others must agree."""
        if self.id_hashes[number] == 0:
            self.id_hashes[number] = hash(message_id)
        return self.id_hashes[number] == hash(message_id)

    def save(self, directory: Path) -> None:
        def when(moment: float) -> str:
            return "never" if moment == NEVER else clock_text(moment)

        with (directory / f"{self.name}.tsv").open("w") as file:
            file.write("number\tkey\toutcome\tfirst seen\tfirst acked\n")
            for number, outcome in enumerate(bytes(self.outcomes)):
                times = f"{when(self.first_seen[number])}\t{when(self.first_acked[number])}"
                file.write(f"{number}\t{self.key(number)}\t{Outcome(outcome).name}\t{times}\n")


class History:
    def __init__(self) -> None:
        self.streams: dict[str, Stream] = {}

    def identify(self, value: str, key: str | None) -> tuple[Stream, int] | None:
        """None unless a client sent this very value with this very key."""
        try:
            name, digits, _ = value.split(":")
            stream, number = self.streams[name], int(digits)
        except (KeyError, ValueError):
            return None
        sent = 0 <= number < len(stream.outcomes)
        if sent and value == stream.value(number) and key == stream.key(number):
            return stream, number
        return None

    def count(self, outcome: Outcome) -> int:
        return sum(stream.outcomes.count(outcome) for stream in self.streams.values())
