"""Chooses a run's faults from its seed, and sets them off."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from harness import wait_until

from .pod import Pod
from .world import World


class NeverFiredError(Exception):
    """A fault that the product never met has tested nothing."""


@dataclass
class Strike:
    """One occurrence of a fault."""

    world: World
    name: str
    random: Random

    def pod(self, weight: Callable[[Pod], int] = lambda _: 1) -> Pod:
        weights = [weight(pod) for pod in self.world.pods]
        if not any(weights):
            raise NeverFiredError("no pod is fit for it")
        (pod,) = self.random.choices(self.world.pods, weights)
        self.name += f" of {pod.name}"
        return pod

    def note(self, event: str) -> None:
        self.world.note(f"{self.name}: {event}")

    def lasts(self, shortest_s: float, longest_s: float) -> None:
        self.note("in force")
        time.sleep(self.random.uniform(shortest_s, longest_s))

    def fires(self, evidence: Callable[[], bool]) -> None:
        """Waits for the sign that the product has met the fault."""
        try:
            wait_until(evidence, "a sign of it", self.world.options.fuse_s)
        except AssertionError as error:
            raise NeverFiredError(error) from error


@dataclass(frozen=True)
class Kind:
    """`inflict` runs in a thread of its own, and returns once the fault has healed.

    `weight` is its share of about a hundred. A `gentle` one may cause no duplicate.
    """

    name: str
    weight: int
    inflict: Callable[[Strike], None]
    gentle: bool = False


def plan(kinds: Sequence[Kind], count: int, random: Random) -> list[Kind]:
    """Each kind once, as far as `count` goes, and then in proportion to its weight."""
    turns = [(turn / kind.weight, kind) for kind in kinds for turn in range(count)]
    chosen = [kind for _, kind in sorted(turns, key=lambda turn: turn[0])[:count]]
    random.shuffle(chosen)
    return chosen


def torment(world: World, kinds: Sequence[Kind]) -> None:
    """Spreads the faults over the run's time, so that they overlap. Returns once all are healed."""
    random = world.random("plan")
    chosen = plan(kinds, world.options.faults, random)
    slot_s = world.options.seconds / (len(chosen) + 1)
    began = time.monotonic()
    threads = []
    for number, kind in enumerate(chosen, 1):
        due = began + (number + random.uniform(-0.5, 0.5)) * slot_s
        if world.ended.wait(max(0, due - time.monotonic())):
            return
        strike = Strike(world, f"#{number} {kind.name}", world.random(f"fault {number}"))
        threads.append(world.spawn(partial(_inflict, kind, strike)))
    for thread in threads:
        thread.join()
    world.ended.wait(max(0, began + world.options.seconds - time.monotonic()))


def _inflict(kind: Kind, strike: Strike) -> None:
    try:
        kind.inflict(strike)
    except NeverFiredError as error:
        strike.world.report.violation("fault never fired", f"{strike.name}: {error}")
    else:
        strike.world.report.count("faults", kind.name)
        strike.note("healed")
