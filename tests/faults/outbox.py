"""Two relays on each kind of database, and transactions that commit late or not at all."""

import contextlib
import threading
import time
from collections import defaultdict
from functools import partial
from typing import Any

from harness import Record, unique
from harness.database import DATABASE_ERRORS, SERVERS, DatabaseServer, Outbox, run

from .nemesis import Kind, Strike
from .pod import Pod, Role
from .workload import Workload
from .world import Sabotage, World

WRITERS = 3
KEYS = 7
ROWS_MAX = 20

# These can hold back records that a relay has already sent, until after its successor's.
DELAYING_FAULTS = ("pause", "frozen-network", "broker-pause")


class Site:
    """One database, and what became of each row that was written to it."""

    def __init__(self, world: World, server: DatabaseServer) -> None:
        self.server = server
        self.outbox = Outbox(server)
        self.app = unique(server.dialect)
        self.topic = world.kafka.create_topic(self.app, partitions=3)
        self.lock = threading.Lock()  # Held by a fault of the server.
        self.outcomes: dict[bytes, str] = {}


def _crash_database(strike: Strike) -> None:
    site = strike.random.choice(strike.world.workload(Outboxes).sites)
    with site.lock:
        site.server.stop()
        strike.lasts(0, 1)
        site.server.start()


def _drop_connections(strike: Strike) -> None:
    site = strike.random.choice(strike.world.workload(Outboxes).sites)
    with site.lock:
        site.server.drop_connections(site.outbox.user)


def _key_of(value: bytes) -> bytes:
    writer, number = value.split()
    return b"%s %d" % (writer, int(number) % KEYS)


class Outboxes(Workload):
    faults = (Kind("database-crash", 3, _crash_database), Kind("lost-lock", 4, _drop_connections))

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._servers = contextlib.ExitStack()
        self._enough = threading.Event()
        self._writers: list[threading.Thread] = []
        self._pods: list[Pod] = []
        self._noise = world.kafka.create_topic()
        self.sites = [
            Site(world, self._servers.enter_context(contextlib.closing(kind())).start())
            for kind in SERVERS.values()
        ]
        for site in self.sites:
            settings = {
                "app": site.app,
                "outbox": site.outbox.settings(lock_timeout=world.timeout(1)),
                # Only the members of a group are asked to leave and join.
                "subscriptions": [{"name": "idle", "topics": [self._noise], "paused": True}],
            }
            for name, role in ("durable", Role()), ("diskless", Role(durable=False)):
                self._pods.append(world.add_pod(f"{site.server.dialect}-{name}", role, settings))

    def start(self) -> None:
        self._writers = [
            self.world.spawn(partial(self._write, site, writer))
            for site in self.sites
            for writer in range(WRITERS)
        ]
        for pod in self._pods:
            self.world.spawn(partial(self._make_noise, pod))

    def progress(self) -> str:
        return f"{sum(len(site.outcomes) for site in self.sites):,} outbox rows"

    def finish(self) -> None:
        self._enough.set()
        for writer in self._writers:
            writer.join()

    def remaining(self) -> int:
        return sum(site.outbox.count() for site in self.sites)

    def check(self) -> None:
        for site in self.sites:
            records = self.world.kafka.read(site.topic)
            if self.world.options.sabotage is Sabotage.DROP_MESSAGE:
                records = [record for record in records if record.value != records[0].value]
            self._check_outcomes(site, records)
            self._check_order(records)

    def save_history(self) -> None:
        for site in self.sites:
            lines = (f"{value.decode()} {outcome}\n" for value, outcome in site.outcomes.items())
            (self.world.directory / f"{site.app}.txt").write_text("".join(lines))

    def close(self) -> None:
        self.finish()
        self._servers.close()
        if not self.world.cluster.nodes and not self.world.report.violations:
            letters = [f"{site.app}.dead-letters" for site in self.sites]
            self.world.kafka.delete_topics(self._noise, *letters, *(s.topic for s in self.sites))

    def _make_noise(self, pod: Pod) -> None:
        """Faults of a pod's disk and replies wait until it has met them."""
        client = pod.client()
        while not self._enough.wait(0.2):
            with contextlib.suppress(OSError):
                client.post(
                    f"/v1/topics/{self._noise}/messages", b"noise", wait="1s", confirm="kafka"
                )
        client.disconnect()

    def _write(self, site: Site, writer: int) -> None:
        random = self.world.random(f"outbox {site.server.dialect} {writer}")
        written = 0
        while not self._enough.wait(random.uniform(0, 0.05)):
            numbers = range(written, written + random.randint(2, ROWS_MAX))
            written = numbers.stop
            values = [b"%d %d" % (writer, number) for number in numbers]
            stall_s = random.uniform(0, 3) if random.random() < 0.01 else 0
            outcome = "rolled back"
            with (
                contextlib.suppress(*DATABASE_ERRORS),
                contextlib.closing(site.outbox.connect()) as connection,
            ):
                self._insert(site, connection, values, stall_s)
                if random.random() < 0.9:
                    outcome = "unknown"
                    run(connection, "COMMIT")
                    outcome = "committed"
            site.outcomes.update(dict.fromkeys(values, outcome))

    def _insert(self, site: Site, connection: Any, values: list[bytes], stall_s: float) -> None:
        rows = [(site.topic, _key_of(value).decode(), value) for value in values]
        run(connection, "BEGIN")
        site.outbox.insert(rows[:1], connection)
        time.sleep(stall_s)
        site.outbox.insert(rows[1:], connection)

    def _check_outcomes(self, site: Site, records: list[Record]) -> None:
        report = self.world.report
        copies = defaultdict(list)
        for record in records:
            copies[record.value].append(record)
        for value, outcome in site.outcomes.items():
            found, name = copies.pop(value, []), f"{site.app} {value!r}"
            report.count("outbox rows", outcome)
            report.count("outbox duplicates", "in Kafka", len(found[1:]))
            if outcome == "committed" and not found:
                report.violation("lost", name)
            if outcome == "rolled back" and found:
                report.violation("refused yet present", name)
            if any(record.key != _key_of(value) for record in found):
                report.violation("altered", name)
            if len({(record.id, record.timestamp) for record in found}) > 1:
                report.violation("another id", name)
            if len(found) > 1 and self.world.calm:
                report.violation("duplicates in a calm run", name)
        for stranger in copies:
            report.violation("altered", f"{site.app} {stranger!r} was never written")

    def _check_order(self, records: list[Record]) -> None:
        report = self.world.report
        series = defaultdict(list)
        for record in records:
            assert isinstance(record.value, bytes)
            series[record.key].append(int(record.value.split()[1]))
        may_be_stale = any(report.figures("faults")[name] for name in DELAYING_FAULTS)
        for key, numbers in series.items():
            firsts = list(dict.fromkeys(numbers))
            if firsts != sorted(firsts):
                report.violation("out of order in Kafka", f"outbox key {key!r}")
            if numbers[-1] != max(numbers) and not may_be_stale:
                report.violation("stale value", f"outbox key {key!r} ends on {numbers[-1]}")
