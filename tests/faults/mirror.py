"""Two sites that both write to one topic, and mirror it to each other.

East is the run's cluster, whose two pods share one mirror and get all the faults. West is a broker
and a sidecar of this workload's own.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from http.client import HTTPException
from typing import Any

from harness import Broker, Client, Kafka, Link, Port, Record, Sidecar, unique

from .kinds import lose_replies_on
from .nemesis import Kind, Strike
from .pod import Role
from .workload import Workload
from .world import ANY_TIME, SESSION_TIMEOUT_S, World

PARTITIONS = {"east": 4, "west": 3}
KEYS = 20
BATCH = 10
PAUSE_S = 0.05


def _cut_far_link(strike: Strike) -> None:
    mirror = strike.world.workload(Mirror)
    link = strike.random.choice(mirror.links)
    with mirror.links_lock:
        link.cut()
        strike.lasts(0.2, SESSION_TIMEOUT_S + 1)
        link.heal()


def _lose_far_replies(strike: Strike) -> None:
    mirror = strike.world.workload(Mirror)
    with mirror.links_lock:
        lose_replies_on(mirror.links, strike)


def _kill_west(strike: Strike) -> None:
    mirror = strike.world.workload(Mirror)
    with mirror.west_life:
        mirror.west.kill()
        strike.lasts(0, 1)
        mirror.west.start()


def _by_key(records: Iterable[Record], site: str) -> dict[object, list[object]]:
    """The values that were written on `site`."""
    keys: dict[object, list[object]] = defaultdict(list)
    for record in records:
        if isinstance(record.value, bytes) and record.value.startswith(site.encode()):
            keys[record.key].append(record.value)
    return keys


class Mirror(Workload):
    faults = (
        Kind("far-link-cut", 8, _cut_far_link),
        Kind("far-reply-lost", 5, _lose_far_replies),
        Kind("far-sidecar-kill", 3, _kill_west),
    )

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._app = unique("sites")
        self._acknowledged: list[bytes] = []
        self._enough = threading.Event()
        self._writers: list[threading.Thread] = []
        self._broker = Broker(world.directory / "west-broker").start()
        self._sites = {"east": world.kafka, "west": Kafka(self._broker.address)}
        for name, kafka in self._sites.items():
            kafka.create_topic(self._app, partitions=PARTITIONS[name], config=ANY_TIME)

        self.links = [Link(self._broker.address) for _ in range(2)]
        self.links_lock = threading.Lock()
        self._pods = [
            world.add_pod(f"east-{n}", Role(durable=n == 0), self._settings("east", link.address))
            for n, link in enumerate(self.links)
        ]
        self._west_port = Port()
        near = {
            **self._pods[0].sidecar.settings["kafka"],
            "bootstrap.servers": self._broker.address,
        }
        placement = {"listen": self._west_port.address, "kafka": near}
        settings = self._settings("west", world.kafka.address) | placement
        self.west = Sidecar(world.directory / "west", settings)
        self.west_life = threading.Lock()

    def start(self) -> None:
        self.west.start()
        clients: dict[str, Callable[[], Client]] = {pod.name: pod.client for pod in self._pods}
        clients["west"] = partial(Client, self._west_port.address)
        self._writers = [self.world.spawn(partial(self._write, *each)) for each in clients.items()]

    def progress(self) -> str:
        return f"{len(self._acknowledged):,} written on two sites"

    def finish(self) -> None:
        self._enough.set()
        for writer in self._writers:
            writer.join()

    def remaining(self) -> int:
        sidecars = [self.west, *(pod.sidecar for pod in self._pods)]
        held = sum(sidecar.metric("outrider_journal_messages") for sidecar in sidecars)
        # East comes twice, since west's copies must pass east's mirror too.
        sites = (self._sites[name] for name in ("east", "west", "east"))
        return int(held) + sum(kafka.lag(f"{self._app}.out", self._app) for kafka in sites)

    def check(self) -> None:
        report = self.world.report
        report.count("mirror", "acknowledged", len(self._acknowledged))
        held = {name: kafka.read(self._app) for name, kafka in self._sites.items()}
        for name, records in held.items():
            for value in set(self._acknowledged) - {record.value for record in records}:
                report.violation("mirror: lost", f"{value!r} is not on {name}")
            for record in records:
                if ("outrider-origin", name.encode()) in record.headers:
                    report.violation("mirror: loop", f"{record.value!r} came back to {name}")
            if self._sites[name].count(f"{self._app}.dead-letters") > 0:
                report.violation("mirror: dead letters", f"on {name}")
        for origin, far in (("east", "west"), ("west", "east")):
            copies = _by_key(held[far], origin)
            for key, originals in _by_key(held[origin], origin).items():
                self._check_key(f"{key!r} from {origin}", originals, copies[key])

    def save_history(self) -> None:
        (self.world.directory / "acknowledged.txt").write_bytes(b"\n".join(self._acknowledged))

    def close(self) -> None:
        self._enough.set()
        with self.west_life:
            if self.west.running:
                self.west.kill()
        self._west_port.release()
        for link in self.links:
            link.close()
        self._broker.close()
        if not self.world.cluster.nodes and not self.world.report.violations:
            self.world.kafka.delete_topics(self._app, f"{self._app}.dead-letters")

    def _settings(self, site: str, far_brokers: str) -> dict[str, Any]:
        far = {"kafka": {"bootstrap.servers": far_brokers, "reconnect.backoff.max.ms": 500}}
        out = {"name": "out", "topics": [self._app], "handover_timeout": self.world.timeout(1)}
        return {"app": self._app, "site": site, "subscriptions": [{**out, "mirror": far}]}

    def _write(self, name: str, connect: Callable[[], Client]) -> None:
        """A batch without a good answer may be stored or not, and is not sent again."""
        random, serial = self.world.random(name), 0
        while not self._enough.wait(PAUSE_S):
            texts = [f"{name} {serial + n}" for n in range(BATCH)]
            serial += BATCH
            batch = [
                {"topic": self._app, "key": f"k{random.randrange(KEYS)}", "text": text}
                for text in texts
            ]
            with contextlib.suppress(OSError, HTTPException), contextlib.ExitStack() as stack:
                client = connect()
                stack.callback(client.disconnect)
                if client.post("/v1/messages", json={"messages": batch}).status in (200, 202):
                    self._acknowledged += [text.encode() for text in texts]

    def _check_key(self, what: str, originals: list[object], copies: list[object]) -> None:
        report = self.world.report
        firsts = [*dict.fromkeys(copies)]
        report.count("mirror", "copies", len(copies))
        report.count("mirror", "repeated copies", len(copies) - len(firsts))
        if firsts != [*dict.fromkeys(originals)]:
            report.violation("mirror: order", what)
        if self.world.calm and copies != firsts:
            report.violation("mirror: duplicates in a calm run", what)
        # A pod that wakes from a pause sends what it holds before it learns that it was replaced.
        if copies[-1:] != originals[-1:] and not report.figures("faults")["pause"]:
            report.violation("mirror: a key ends on a stale value", what)
