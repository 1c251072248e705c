"""Workloads that copy a topic to a second cluster, and the programs that do it."""

from collections.abc import Callable
from dataclasses import dataclass

from harness import unique
from harness.process import Process

from .contestants import Server, new_sidecar, subscription
from .payloads import KEY, stencil, value
from .peers import JVM_WARM_UP_S
from .programs import Report, milliseconds, run
from .publishing import producer_arguments
from .stage import PATIENCE_S, Meter, Sample, Topics, Turn, latencies, poll


@dataclass(frozen=True)
class Copier:
    process: Process
    warm_up_s: float


StartCopier = Callable[[Turn, str], Copier]


def outrider_copier(turn: Turn, topic: str) -> Copier:
    far = {"kafka": {"bootstrap.servers": turn.far_kafka().address}}
    subscriptions = [subscription(turn, [topic], mirror=far)]
    return Copier(new_sidecar(turn, site="near", subscriptions=subscriptions).start(), 1)


def mirror_maker_copier(turn: Turn, topic: str) -> Copier:
    """In its dedicated mode, which opens no port, and with nothing to do but copy."""
    near, far = unique("bench-near"), unique("bench-far")
    own_topics = ["offset.storage", "status.storage", "config.storage"]
    own_topics += ["offset-syncs.topic", "heartbeats.topic", "checkpoints.topic"]
    settings = {
        "clusters": f"{near}, {far}",
        f"{near}.bootstrap.servers": turn.kafka.address,
        f"{far}.bootstrap.servers": turn.far_kafka().address,
        f"{near}->{far}.enabled": "true",
        f"{near}->{far}.topics": topic,
        "replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
        "dedicated.mode.enable.internal.rest": "false",
        "emit.heartbeats.enabled": "false",
        "emit.checkpoints.enabled": "false",
        "sync.topic.acls.enabled": "false",
        "sync.topic.configs.enabled": "false",
        "offset-syncs.topic.location": "target",
        "tasks.max": 2,
        "replication.factor": 1,
        f"{far}.session.timeout.ms": 50_000,
        f"{far}.offset.storage.partitions": 1,
        f"{far}.status.storage.partitions": 1,
        f"{far}.producer.acks": "all",
        f"{far}.producer.enable.idempotence": "true",
        f"{far}.producer.batch.size": 512 << 10,  # Its default of 16 KiB would hold it back.
        **{f"{name}.replication.factor": 1 for name in own_topics},
    }
    text = "".join(f"{name}={setting}\n" for name, setting in settings.items())
    server = Server(turn.scope, "mirror-maker")
    server.launch([turn.peers["mirror-maker"], turn.scope.file("mm2.properties", text)])
    return Copier(server, JVM_WARM_UP_S)


def _topics_on_both(turn: Turn) -> tuple[Topics, Topics]:
    near = turn.new_topics()
    return near, Topics(turn.far_kafka(), turn.shape, turn.scope, near.names)


def copy_backlog(start: StartCopier, turn: Turn) -> Sample:
    """After copying one backlog to warm up, the copier is held still while the timed one grows."""
    near, far = _topics_on_both(turn)
    limits = {"warm_up": 0, "count": turn.supply, "duration_ms": milliseconds(PATIENCE_S)}
    arguments = producer_arguments(turn, near) | limits
    run("producer", **arguments)
    copier = start(turn, near.names[0]).process
    far.wait_for(turn.supply)

    copier.freeze()
    run("producer", **arguments)
    meter = Meter(copier)
    copier.resume()
    started = poll(lambda: far.count() > turn.supply, "the first copy")
    early = far.count() - turn.supply
    ended = far.wait_for(2 * turn.supply)
    sample = meter.sample(turn.supply, ended - started)
    return sample | {"rate": (turn.supply - early) / (ended - started)}


def _carry(turn: Turn, topics: Topics, far_brokers: str, warm_up_s: float) -> Report:
    shape = turn.shape
    records = stencil(turn, (f"{KEY} {value(shape.size, seed, timed=True)}" for seed in range(256)))
    way = {"brokers": turn.kafka.address, "far_brokers": far_brokers, "topic": topics.names[0]}
    counts = {
        "warm_up": turn.amount(shape.rate * warm_up_s),
        "count": turn.amount(shape.rate * turn.seconds),
    }
    return run("courier", partitions=shape.partitions, rate=shape.rate, **way, **counts, **records)


def _paced(report: Report) -> Sample:
    rate = report["count"] / report["seconds"]
    return {"messages": report["count"], "rate": rate, **latencies(report)}


def copy_steadily(start: StartCopier, turn: Turn) -> Sample:
    """Latency from a producer on the near cluster to a consumer on the far one."""
    near, far = _topics_on_both(turn)
    copier = start(turn, near.names[0])
    report = _carry(turn, near, turn.far_kafka().address, copier.warm_up_s)
    far.wait_for(near.count())
    return _paced(report) | {"peak_mib": copier.process.peak_rss_mib()}


def carry_directly(turn: Turn) -> Sample:
    """The same producer and consumer on one cluster."""
    return _paced(_carry(turn, turn.new_topics(), turn.kafka.address, warm_up_s=1))
