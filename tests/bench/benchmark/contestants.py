"""What a workload needs of a contestant, and how Outrider and the no-journal baseline give it."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Client, Port, Sidecar, unique, wait_until
from harness.process import Process
from harness.sidecar import merged

from .payloads import KEY, RequestMaker, post, request, stencil
from .programs import Report, Service, command, milliseconds, run
from .stage import Scope, Shape, Turn

SUBSCRIPTION = "bench"


@dataclass(frozen=True)
class Gateway:
    """A running contestant. It takes `request` on `port`, and may push as well."""

    process: Process
    port: int
    request: RequestMaker
    warm_up_s: float = 0.3


@dataclass(frozen=True)
class PullSource:
    process: Process
    port: int
    pull_request: str
    ack_path: str

    def pull(self, turn: Turn, seconds: float) -> Report:
        """Pulls and acks the turn's supply, or as much of it as `seconds` allow."""
        limits = {"count": turn.supply, "duration_ms": milliseconds(seconds)}
        requests = stencil(turn, [self.pull_request])
        return run("puller", port=self.port, ack=self.ack_path, **limits, **requests)


StartGateway = Callable[[Turn, Sequence[str]], Gateway]
StartPusher = Callable[[Turn, Sequence[str], Service], Gateway]
StartPullSource = Callable[[Turn, Sequence[str]], PullSource]


class Server(Process):
    """Another program than Outrider, which is killed when its scope ends."""

    def __init__(self, scope: Scope, name: str) -> None:
        super().__init__(scope.path(name))
        self._scope = scope
        scope.processes.append(self)
        self.port = self.new_port()

    def new_port(self) -> int:
        """A free loopback port. Not every peer could bind one that is being held for it."""
        port = Port()
        port.release()
        return port.number

    def launch(self, arguments: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        # Tracing and proxy variables would send a peer to other hosts.
        inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        self._spawn(arguments, {**inherited, **(env or {})})
        self._scope.callback(self._close)

    def start(
        self, arguments: Sequence[str | Path], health: str, env: Mapping[str, str] | None = None
    ) -> None:
        """Returns once a GET of `health` gets any answer but 5xx."""
        self.launch(arguments, env)
        client = Client(f"127.0.0.1:{self.port}")

        def serves() -> bool:
            assert self.running, f"{arguments[0]} exited"
            with contextlib.suppress(OSError):
                return client.get(health).status < 500
            return False

        wait_until(serves, f"{arguments[0]} to serve")
        client.disconnect()

    def _close(self) -> None:
        if self.running:
            self.kill()


def port_of(client: Client) -> int:
    return int(client.address.rpartition(":")[2])


def new_sidecar(turn: Turn, **settings: Any) -> Sidecar:
    """Not started yet. Whatever `settings` leaves out has its default."""
    app = unique("bench")
    defaults = {"app": app, "kafka": {"bootstrap.servers": turn.kafka.address}}
    sidecar = Sidecar(turn.scope.path("outrider"), merged(defaults, settings))
    turn.scope.processes.append(sidecar)
    turn.scope.callback(turn.kafka.delete_topics, f"{app}.dead-letters")
    turn.scope.callback(sidecar.close)
    return sidecar


def subscription(turn: Turn, topics: Sequence[str], **settings: Any) -> dict[str, Any]:
    return {"name": SUBSCRIPTION, "topics": [*topics], **settings, **turn.shape.subscription}


def outrider_request(shape: Shape, topic: str, values: Sequence[str], delay: str = "") -> str:
    query = "?confirm=kafka" if shape.confirm else ""
    if shape.batch == 1:
        headers = {"Outrider-Key": KEY, **shape.headers}
        return post(f"/v1/topics/{topic}/messages{query}", values[0], **headers)
    members = f'"topic":"{topic}","key":"{KEY}"' + (f',"delay":"{delay}"' if delay else "")
    messages = [f'{{{members},"value":{value}}}' for value in values]
    if shape.ndjson:
        body, content_type = "\n".join(messages), "application/x-ndjson"
    else:
        body, content_type = f'{{"messages":[{",".join(messages)}]}}', "application/json"
    return post(f"/v1/messages{query}", body, content_type, **shape.headers)


def outrider_gateway(turn: Turn, _topics: Sequence[str]) -> Gateway:
    sidecar = new_sidecar(turn).start()
    return Gateway(sidecar, port_of(sidecar), outrider_request)


def outrider_pusher(turn: Turn, topics: Sequence[str], service: Service) -> Gateway:
    subscriptions = [subscription(turn, topics, push=service.url)]
    sidecar = new_sidecar(turn, subscriptions=subscriptions).start()
    return Gateway(sidecar, port_of(sidecar), outrider_request)


def outrider_pull_source(turn: Turn, topics: Sequence[str]) -> PullSource:
    sidecar = new_sidecar(turn, subscriptions=[subscription(turn, topics)]).start()
    base = f"/v1/subscriptions/{SUBSCRIPTION}"
    pull = request("POST", f"{base}/pull?max={turn.shape.batch}&wait=1s", {})
    return PullSource(sidecar, port_of(sidecar), pull, f"{base}/ack")


def no_journal_gateway(turn: Turn, topics: Sequence[str]) -> Gateway:
    (topic,) = topics
    server = Server(turn.scope, "no-journal")
    arguments = command("no_journal", brokers=turn.kafka.address, topic=topic, port=server.port)
    server.start(arguments, health="/")
    return Gateway(server, server.port, outrider_request)
