"""The consuming application, which records what it is given and misbehaves when told to."""

import select
import socket
import threading
import time
from collections import defaultdict
from enum import Enum
from typing import Any

from harness import App, Call, Reply
from harness.ports import reset_on_close

from ..pod import Pod
from ..world import World
from .history import NEVER, History, Stream

LEASE_S = 2
PULL = "/v1/subscriptions/pull"
PULL_MAX = 1000

# Work takes long enough for a second delivery of the key to show.
PUSH_WORK_S = 0.003
PULL_WORK_S = 0.05


class Mood(Enum):
    WELL = "well"
    HANGS = "hangs"
    RESETS = "resets"
    FAILS = "fails"


class Application:
    """What all pods' applications share. Hold `mood_lock` to change the mood."""

    def __init__(self, world: World, history: History) -> None:
        self.world = world
        self.mood = Mood.WELL
        self.mood_lock = threading.Lock()
        self.misdeeds = 0
        self._history = history

    def present_mood(self) -> Mood:
        mood = self.mood
        self.misdeeds += mood is not Mood.WELL
        return mood

    def see(
        self, value: str, key: str | None, message_id: str, now: float
    ) -> tuple[Stream, int] | None:
        found = self._history.identify(value, key)
        if found is None:
            self.world.report.violation("altered", f"delivered with key {key!r}: {value!r}")
            return None
        stream, number = found
        if not stream.has_id(number, message_id):
            self.world.report.violation("another id", f"{stream.name}:{number} in a delivery")
        if now < stream.first_seen[number]:
            stream.first_seen[number] = now
        return found

    def ack(self, messages: list[tuple[Stream, int]]) -> None:
        """Call this before the sidecar can learn of the ack."""
        now = time.time()
        repeated = 0
        for stream, number in messages:
            if stream.first_acked[number] == NEVER:
                stream.first_acked[number] = now
            else:
                repeated += 1
        self.world.report.count("deliveries", "acked", len(messages) - repeated)
        self.world.report.count("duplicates", "acked again", repeated)

    def overlap(self, key: str, *, same_pod: bool) -> None:
        """Two calls or leases for `key` were alive at once."""
        if same_pod or self.world.calm:
            self.world.report.violation("two in flight", f"{key} at {time.strftime('%X')}")
        else:
            self.world.report.count("deliveries", "beside one of a pod that lost the partition")


def _caller_waits(connection: socket.socket) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return not poller.poll(0)


class PushService(App):
    """Each pod adds its name to `url`."""

    def __init__(self, application: Application) -> None:
        super().__init__()
        self._application = application
        self._working: dict[str | None, dict[socket.socket, str]] = defaultdict(dict)

    def _handle(self, call: Call, connection: socket.socket) -> Reply | None:
        key = None if call.key is None else call.key.decode(errors="replace")
        value = call.body.decode(errors="replace")
        found = self._application.see(value, key, call.id or "", time.time())
        mood = self._application.present_mood()
        self._enter(key, connection, call.path)
        try:
            time.sleep(PUSH_WORK_S)
            if mood is Mood.HANGS:
                connection.recv(1)
        finally:
            with self._lock:
                del self._working[key][connection]
        if mood in (Mood.HANGS, Mood.RESETS):
            reset_on_close(connection)
            return None
        if mood is Mood.FAILS or found is None or found[0].fails(found[1], call.attempt):
            return Reply(500)
        self._application.ack([found])
        return Reply(200)

    def _enter(self, key: str | None, connection: socket.socket, path: str) -> None:
        """A call that the sidecar has hung up on, as after a timeout, is not in flight."""
        with self._lock:
            for other, other_path in self._working[key].items():
                if key is not None and _caller_waits(other) and _caller_waits(connection):
                    self._application.overlap(key, same_pod=other_path == path)
            self._working[key][connection] = path


class Leases:
    """Finds leases of one key that overlapped. A lease was alive if its receipt was honoured."""

    def __init__(self, application: Application) -> None:
        self._application = application
        self._held: dict[str, tuple[str, Pod]] = {}
        self._suspects: list[tuple[str, set[str], bool]] = []
        self._stale: set[str] = set()
        self._lock = threading.Lock()

    def take(self, pod: Pod, messages: list[Any]) -> None:
        with self._lock:
            for message in messages:
                if (key := message.get("key")) is not None:
                    if held := self._held.get(key):
                        self._suspects.append((key, {held[0], message["receipt"]}, held[1] is pod))
                    self._held[key] = message["receipt"], pod

    def release(self, messages: list[Any]) -> None:
        """Call this before the sidecar can learn that they are settled."""
        with self._lock:
            for message in messages:
                held = self._held.get(message.get("key"))
                if held and held[0] == message["receipt"]:
                    del self._held[message["key"]]

    def not_honoured(self, receipts: list[str]) -> None:
        with self._lock:
            self._stale.update(receipts)

    def check(self) -> None:
        with self._lock:
            for key, receipts, same_pod in self._suspects:
                if receipts.isdisjoint(self._stale):
                    self._application.overlap(key, same_pod=same_pod)


class Puller:
    """One of a pod's pulling threads."""

    def __init__(self, application: Application, leases: Leases, pod: Pod) -> None:
        self._application = application
        self._leases = leases
        self._pod = pod
        self._client = pod.client()

    def run(self) -> None:
        ended = self._application.world.ended
        while not ended.is_set():
            try:
                response = self._client.post(f"{PULL}/pull", max=PULL_MAX, wait="1s")
            except OSError:
                response = None
            if response is None or response.status == 503:
                ended.wait(0.1)
            elif messages := response.expect(200)["messages"]:
                self._work(messages)
            else:
                ended.wait(0.02)
        self._client.disconnect()

    def _work(self, messages: list[Any]) -> None:
        mood = self._application.present_mood()
        if mood is Mood.RESETS:
            time.sleep(0.5)
            return
        self._leases.take(self._pod, messages)
        now = time.time()
        done, acks, nacks = [], [], []
        for message in messages:
            text, key = message.get("text", ""), message.get("key")
            found = self._application.see(text, key, message["id"], now)
            if mood is Mood.FAILS or found is None or found[0].fails(found[1], message["attempt"]):
                nacks.append(message["receipt"])
            else:
                acks.append(message["receipt"])
                done.append(found)
        time.sleep(LEASE_S + 0.5 if mood is Mood.HANGS else PULL_WORK_S)
        self._leases.release(messages)
        self._application.ack(done)
        self._settle("ack", acks)
        self._settle("nack", nacks)

    def _settle(self, verb: str, receipts: list[str]) -> None:
        if not receipts:
            return
        try:
            response = self._client.post(f"{PULL}/{verb}", json={"receipts": receipts})
        except OSError:
            response = None
        unheard = response is None or response.status == 503
        self._leases.not_honoured(
            receipts if response is None or unheard else response.expect(200)["stale"]
        )
