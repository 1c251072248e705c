"""Workloads of sagas. Each has two steps, and each step's call counts as a message."""

import json
import os
import shutil
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness import Port, wait_until
from harness.process import Process

from .contestants import Server, new_sidecar, port_of
from .payloads import UNIQUE, post, request, value
from .programs import UNLIMITED, Load, Service
from .stage import Meter, Sample, Turn, check_count, latencies, poll

STEPS = 2
WARM_UP_S = 0.5
OPEN = "outrider_transactions_open"
CALLS = "outrider_transaction_calls_total"


@dataclass(frozen=True)
class Coordinator:
    """`request` runs one saga, and is answered at its end."""

    process: Process
    port: int
    request: str


StartCoordinator = Callable[[Turn, str], Coordinator]


def _bodies(turn: Turn) -> Sequence[str]:
    return [value(turn.shape.size, step) for step in range(STEPS)]


def _outrider_saga(turn: Turn, url: str, query: str = "") -> str:
    calls = ({"url": url, "body": json.loads(body)} for body in _bodies(turn))
    saga = {"type": "saga", "steps": [{"action": call, "compensate": url} for call in calls]}
    target = f"/v1/transactions/saga-{UNIQUE}{query}"
    return request("PUT", target, {}, json.dumps(saga, separators=(",", ":")))


def outrider_coordinator(turn: Turn, url: str) -> Coordinator:
    sidecar = new_sidecar(turn).start()
    return Coordinator(sidecar, port_of(sidecar), _outrider_saga(turn, url, "?wait=1m"))


class _Redis(Process):
    """It syncs before it answers, once for all the commands of a turn of its loop."""

    def __init__(self, turn: Turn, port: int) -> None:
        super().__init__(turn.scope.path("redis"))
        program = shutil.which("redis-server")
        assert program, "dtm needs redis-server on the PATH, or BENCH_DTM_STORE=boltdb"
        settings = {"bind": "127.0.0.1", "port": port, "dir": self.directory, "save": ""}
        settings |= {"appendonly": "yes", "appendfsync": "always", "auto-aof-rewrite-percentage": 0}
        self._spawn([program, *(w for n, v in settings.items() for w in (f"--{n}", str(v)))], {})
        turn.scope.callback(self.kill)
        wait_until(lambda: "Ready to accept" in self.log, "Redis")


def dtm_coordinator(turn: Turn, url: str) -> Coordinator:
    assert [name for _, name in socket.if_nameindex()] == ["lo"], (
        "dtm listens on every address: run this under `unshare -n`, with loopback up"
    )
    server = Server(turn.scope, "dtm")
    store: dict[str, object] = {"Driver": os.environ.get("BENCH_DTM_STORE", "redis")}
    if store["Driver"] == "redis":
        port = server.new_port()
        _Redis(turn, port)
        store |= {"Host": "127.0.0.1", "Port": port}
    ports = {"HttpPort": server.port, "GrpcPort": server.new_port()}
    config = turn.scope.file("dtm.yaml", json.dumps({"Store": store, "LogLevel": "warn", **ports}))
    # Its embedded store is a file in the working folder.
    command = ["env", "-C", str(server.directory), str(turn.peers["dtm"]), "-c", str(config)]
    server.start(command, health="/api/dtmsvr/newGid", env={"GIN_MODE": "release"})
    saga = {
        "gid": f"saga-{UNIQUE}",
        "trans_type": "saga",
        "wait_result": True,
        "steps": [{"action": url, "compensate": url}] * STEPS,
        "payloads": _bodies(turn),
    }
    return Coordinator(server, server.port, post("/api/dtmsvr/submit", json.dumps(saga)))


def run_sagas(start: StartCoordinator, turn: Turn) -> Sample:
    """Runs sagas flat out. The latency is that of a whole saga."""
    service = Service(turn)
    coordinator = start(turn, service.url)
    load = Load(turn, coordinator.port, [coordinator.request], turn.shape.connections)
    load.run(turn.duration(WARM_UP_S), turn.amount(UNLIMITED))
    meter = Meter(coordinator.process)
    report = load.run(turn.seconds, turn.amount(UNLIMITED))
    sample = meter.sample(STEPS * report["accepted"], report["ended"] - report["started"])
    check_count("refusals", report["refused"], 0)
    check_count("calls", service.acked(), STEPS * load.accepted)
    check_count("repeated calls", service.report()["repeats"], 0)
    return sample | latencies(report)


def hold_sagas(turn: Turn) -> Sample:
    """Begins sagas that stay open and are retried, crashes, and lets each be retried again. Here a
    saga counts as a message, and it is ready once it has counted them all."""
    nowhere = Port()
    turn.scope.callback(nowhere.release)
    sidecar = new_sidecar(turn).start()
    saga = _outrider_saga(turn, f"http://{nowhere.address}/")
    meter = Meter(sidecar)
    load = Load(turn, port_of(sidecar), [saga], turn.shape.connections)
    report = load.run(requests=turn.supply)
    sample = meter.sample(report["accepted"], report["ended"] - report["started"])
    check_count("open sagas", sidecar.metric(OPEN), turn.supply)
    sidecar.kill()

    started = time.monotonic()
    sidecar.start().get("/v1/transactions/none").problem(404)
    ready_ms = (time.monotonic() - started) * 1000
    check_count("open sagas after a crash", sidecar.metric(OPEN), turn.supply)
    poll(lambda: sidecar.metric(CALLS) >= turn.supply, "the retries")
    peak_mib = max(sample["peak_mib"], sidecar.peak_rss_mib())
    sidecar.kill()
    return sample | latencies(report) | {"peak_mib": peak_mib, "ready_ms": ready_ms}
