"""The main workload: publishing in every way, and consuming by push and by pull."""

import threading
from functools import partial
from typing import Any

from harness import unique, wait_until

from ..nemesis import Kind, Strike
from ..pod import Pod, Role
from ..workload import Workload
from ..world import ANY_TIME, Sabotage, World
from .application import LEASE_S, Application, Leases, Mood, Puller, PushService
from .checker import Checker
from .commits import Commits
from .history import History, Outcome, Stream
from .publisher import Publisher

# Each pod's role, whether it consumes, and its share of the batches. Every death of a consumer
# stalls its group, so most deaths go to pods that only publish.
PODS = {
    "north": (Role(mortality=4), False, 0.3),
    "south": (Role(mortality=4), False, 0.3),
    "both": (Role(mortality=2), True, 0.15),
    "steady": (Role(mortality=0), True, 0.22),
    "diskless": (Role(mortality=2, durable=False), True, 0.03),
}
PARTITIONS = 6
SINGLES_A_SECOND = 25
DELAYED_A_SECOND = 10
BREAKER_ALLOWANCE = 19


def _misbehave(mood: Mood, strike: Strike) -> None:
    application = strike.world.workload(Messages).application
    with application.mood_lock:
        before = application.misdeeds
        application.mood = mood
        try:
            strike.fires(lambda: application.misdeeds > before)
            strike.lasts(0.2, 2)
        finally:
            application.mood = Mood.WELL


class Messages(Workload):
    faults = tuple(
        Kind(f"application-{mood.value}", 2, partial(_misbehave, mood))
        for mood in (Mood.HANGS, Mood.RESETS, Mood.FAILS)
    )

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._app = unique("shop")
        self._history = History()
        self.application = Application(world, self._history)
        self._leases = Leases(self.application)
        self._service = PushService(self.application)
        self._enough = threading.Event()
        self._publishers: list[threading.Thread] = []
        # Only the pulled topic takes any timestamp, so a clock jump gets the other's refused.
        self._pulled = self._create_topic("pull", ANY_TIME)
        self._pushed = self._create_topic("push", {})
        self._letters = world.kafka.create_topic(
            f"{self._app}.dead-letters",
            config={"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"},
        )
        self._pods = [
            world.add_pod(name, role, self._settings(name, consumes=consumes))
            for name, (role, consumes, _) in PODS.items()
        ]
        self._consumers = [pod for pod in self._pods if PODS[pod.name][1]]

    def start(self) -> None:
        self._service.start()
        publishers = [publisher for pod in self._pods for publisher in self._publishers_of(pod)]
        self._publishers = [self.world.spawn(partial(p.run, self._enough)) for p in publishers]
        for pod in self._consumers * 2:
            self.world.spawn(Puller(self.application, self._leases, pod).run)
        for commits in (self._pulled, self._pushed):
            self.world.spawn(commits.run)

    def progress(self) -> str:
        counts = (f"{self._history.count(outcome):,} {outcome.name.lower()}" for outcome in Outcome)
        return ", ".join(
            [*counts, f"{self.world.report.figures('deliveries')['acked']:,} consumed"]
        )

    def finish(self) -> None:
        options = self.world.options

        def caught_up() -> bool:
            return self._history.count(Outcome.ACKNOWLEDGED) >= options.messages

        wait_until(caught_up, "the publishers to catch up", options.seconds + options.patience_s)
        self._enough.set()
        for publisher in self._publishers:
            publisher.join(self.world.options.patience_s)
            assert not publisher.is_alive(), "a request is not answered even after healing"

    def remaining(self) -> int:
        # Along the messages' way, so that none slips past unseen.
        gauges = ("outrider_journal_scheduled_messages", "outrider_journal_messages")
        held = sum(pod.sidecar.metric(gauge) for pod in self._pods for gauge in gauges)
        return int(held) + self._pulled.lag() + self._pushed.lag()

    def check(self) -> None:
        report = self.world.report
        for outcome in Outcome:
            report.count("messages", outcome.name.lower(), self._history.count(outcome))
        report.count("duplicates", "in Kafka", 0)
        checker = Checker(self.world, self._history)
        checker.read_dead_letters(self._letters, self._pods)
        checker.check_dead_letters(self._innocents_allowed())
        checker.read_topic(self._pulled, keeps_timestamps=True)
        checker.read_topic(self._pushed, keeps_timestamps=False)
        checker.check_outcomes()
        self._leases.check()
        if self.world.calm and report.figures("duplicates").total() > 0:
            report.violation("duplicates in a calm run", report.line("duplicates"))

    def save_history(self) -> None:
        directory = self.world.directory / "history"
        directory.mkdir()
        for stream in self._history.streams.values():
            stream.save(directory)

    def close(self) -> None:
        self._enough.set()
        self._service.close()
        if not self.world.cluster.nodes and not self.world.report.violations:
            self.world.kafka.delete_topics(self._pulled.topic, self._pushed.topic, self._letters)

    def _create_topic(self, subscription: str, config: dict[str, int]) -> Commits:
        name = f"{self._app}.{subscription}"
        self.world.kafka.create_topic(name, partitions=PARTITIONS, config=config)
        return Commits(self.world, group=name, topic=name)

    def _settings(self, pod: str, *, consumes: bool) -> dict[str, Any]:
        common = {
            "order": "none" if self.world.options.sabotage is Sabotage.IGNORE_KEYS else "key",
            "window": "8MiB",
            "handover_timeout": self.world.timeout(1),
            "retry": {"attempts": 4, "delay": "20ms", "max_delay": "200ms"},
        }
        pull = {"topics": [self._pulled.topic], "timeout": self.world.timeout(LEASE_S)}
        push = {"topics": [self._pushed.topic], "timeout": self.world.timeout(1)}
        subscriptions = [
            {"name": "pull", **pull, **common},
            {"name": "push", "push": f"{self._service.url}/{pod}", **push, **common},
        ]
        return {"app": self._app, "subscriptions": subscriptions if consumes else None}

    def _publishers_of(self, pod: Pod) -> list[Publisher]:
        def stream(kind: str, topic: Commits, **shape: Any) -> Stream:
            name = f"{pod.name}-{kind}"
            self._history.streams[name] = Stream(name, pod, topic.topic, **shape)
            return self._history.streams[name]

        rate = self.world.options.messages / self.world.options.seconds * PODS[pod.name][2]
        batches = stream("batches", self._pulled, keys=1000, poison_every=2003)
        singles = stream("singles", self._pushed, keys=8, poison_every=101)
        publishers = [
            Publisher(self.world, batches, rate, largest_batch=max(2, round(rate / 5))),
            Publisher(self.world, singles, SINGLES_A_SECOND),
        ]
        if pod.role.durable:
            delayed = stream("delayed", self._pulled, keys=20, poison_every=101, delayed=True)
            largest = 4 if pod in self._consumers else 0
            publishers.append(Publisher(self.world, delayed, DELAYED_A_SECOND, largest))
        return publishers

    def _innocents_allowed(self) -> int:
        """What the breakers of all pods may let through while the application is unwell."""
        fired = self.world.report.figures("faults")
        outages = sum(fired[kind.name] for kind in self.faults) + fired["pause"]
        return BREAKER_ALLOWANCE * 2 * len(self._consumers) * outages
