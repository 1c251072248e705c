"""The table of scenarios.

To add one, add a row. A new kind of work is a function from a Turn to a Sample, which checks its
own counts; a new figure needs a line in report.MEASURES, and a new peer one in peers.PEERS.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from . import consuming, contestants, mirroring, outbox, peers, publishing, transacting
from .payloads import UNIQUE
from .stage import Shape, Workload

OUTRIDER = "outrider"
KIB = 1024


@dataclass(frozen=True)
class Scenario:
    name: str
    about: str
    contestants: Mapping[str, Workload]
    shape: Shape
    seconds: float = 1.0
    rounds: int = 3


PUBLISHERS: Mapping[str, Workload] = {
    OUTRIDER: partial(publishing.publish, contestants.outrider_gateway),
    "no-journal": partial(publishing.publish, contestants.no_journal_gateway),
    "producer": publishing.produce_directly,
    "fdatasync": publishing.sync_a_file,
    "fluent-bit": partial(publishing.publish, peers.fluent_bit_gateway),
    "dapr": partial(publishing.publish, peers.dapr_gateway),
    "strimzi": partial(publishing.publish, peers.strimzi_gateway),
}
PUSHERS: Mapping[str, Workload] = {
    OUTRIDER: partial(consuming.push, contestants.outrider_pusher),
    "curl-loop": consuming.post_directly,
    "dapr": partial(consuming.push, peers.dapr_pusher),
}
PULLERS: Mapping[str, Workload] = {
    OUTRIDER: partial(consuming.pull, contestants.outrider_pull_source),
    "consumer": consuming.consume_directly,
    "strimzi": partial(consuming.pull, peers.strimzi_pull_source),
}
CARRIERS: Mapping[str, Workload] = {
    OUTRIDER: partial(consuming.end_to_end, contestants.outrider_pusher),
    "dapr": partial(consuming.end_to_end, peers.dapr_pusher),
}
COPIERS: Mapping[str, Workload] = {
    OUTRIDER: partial(mirroring.copy_backlog, mirroring.outrider_copier),
    "producer": publishing.produce_directly,
    "mirror-maker": partial(mirroring.copy_backlog, mirroring.mirror_maker_copier),
}
STEADY_COPIERS: Mapping[str, Workload] = {
    OUTRIDER: partial(mirroring.copy_steadily, mirroring.outrider_copier),
    "one-cluster": mirroring.carry_directly,
    "mirror-maker": partial(mirroring.copy_steadily, mirroring.mirror_maker_copier),
}
COORDINATORS: Mapping[str, Workload] = {
    OUTRIDER: partial(transacting.run_sagas, transacting.outrider_coordinator),
    "curl-loop": consuming.post_directly,
    "dtm": partial(transacting.run_sagas, transacting.dtm_coordinator),
}


def among(field: Mapping[str, Workload], *rivals: str) -> Mapping[str, Workload]:
    return {name: field[name] for name in (OUTRIDER, *rivals)}


def alone(workload: Workload) -> Mapping[str, Workload]:
    return {OUTRIDER: workload}


def outbox_scenarios(database: str) -> list[Scenario]:
    drainers = {
        OUTRIDER: partial(outbox.drain, database),
        "bulk-insert": partial(outbox.bulk_insert, database),
    }
    backlog, trickle = Shape(size=256, messages=1_000_000), Shape(size=256, rate=200)
    relay = alone(partial(outbox.commit_to_kafka, database))
    return [
        Scenario(f"outbox-{database}", "1,000,000 rows of 256 B", drainers, backlog),
        Scenario(f"outbox-{database}-latency", "200 commits a second", relay, trickle, seconds=3),
    ]


PUBLISH = among(PUBLISHERS)
PUSH = among(PUSHERS)
PULL = among(PULLERS)
QUICK_RETRY = {"retry": {"delay": "100ms"}}
IDEMPOTENT = {"Idempotency-Key": f"bench-{UNIQUE}"}
CLOUD_EVENT = {
    "ce-specversion": "1.0",
    "ce-id": UNIQUE,
    "ce-source": "/bench",
    "ce-type": "com.example.order.placed",
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
}

# fmt: off
SCENARIOS = [
    Scenario("publish", "1 KiB, 64 connections",
             among(PUBLISHERS, "no-journal", "fluent-bit", "dapr", "strimzi"), Shape(),
             seconds=3, rounds=5),
    Scenario("publish-1-connection", "one client",
             among(PUBLISHERS, "fdatasync"), Shape(connections=1), rounds=5),
    Scenario("publish-512-connections", "512 connections",
             among(PUBLISHERS, "fluent-bit"), Shape(connections=512)),
    Scenario("publish-100B", "100 B", among(PUBLISHERS, "fluent-bit"), Shape(size=100)),
    Scenario("publish-100KiB", "100 KiB", among(PUBLISHERS, "fluent-bit"), Shape(size=100 * KIB)),
    Scenario("publish-10-keys", "10 keys", PUBLISH, Shape(keys=10)),
    Scenario("publish-100000-keys", "100,000 keys", PUBLISH, Shape(keys=100_000)),
    Scenario("publish-80-partitions", "80 partitions", PUBLISH, Shape(partitions=80)),
    Scenario("publish-100-topics", "100 topics", PUBLISH, Shape(topics=100, partitions=1)),
    Scenario("batch", "100 messages of 256 B a request",
             among(PUBLISHERS, "producer", "fluent-bit", "dapr"),
             Shape(size=256, batch=100, connections=16), seconds=2, rounds=5),
    Scenario("batch-5000", "5,000 messages of 256 B a request",
             PUBLISH, Shape(size=256, batch=5000, connections=4)),
    Scenario("ndjson", "100 lines of 256 B a request",
             PUBLISH, Shape(size=256, batch=100, connections=16, ndjson=True)),
    Scenario("ndjson-5000", "5,000 lines of 256 B a request",
             PUBLISH, Shape(size=256, batch=5000, connections=4, ndjson=True)),
    Scenario("confirm", "confirm=kafka, 64 connections",
             among(PUBLISHERS, "dapr"), Shape(confirm=True)),
    Scenario("confirm-1-connection", "confirm=kafka, one client",
             among(PUBLISHERS, "dapr"), Shape(confirm=True, connections=1)),
    Scenario("idempotent", "a new Idempotency-Key each, 1 KiB", PUBLISH, Shape(headers=IDEMPOTENT)),
    Scenario("idempotent-100KiB", "a new Idempotency-Key each, 100 KiB",
             PUBLISH, Shape(headers=IDEMPOTENT, size=100 * KIB)),
    Scenario("cloudevents", "binary CloudEvents with a trace, 1 KiB",
             PUBLISH, Shape(headers=CLOUD_EVENT)),
    Scenario("cloudevents-100KiB", "binary CloudEvents with a trace, 100 KiB",
             PUBLISH, Shape(headers=CLOUD_EVENT, size=100 * KIB)),
    Scenario("delay", "20,000 messages through a short delay", alone(publishing.release_delays),
             Shape(size=256, batch=100, connections=16, messages=20_000)),
    Scenario("delay-million", "1,000,000 messages left waiting", alone(publishing.hold_delays),
             Shape(size=256, batch=100, connections=16, messages=1_000_000), rounds=1),
    Scenario("state", "look-ups among 1,000 messages", alone(publishing.look_up_states),
             Shape(size=100, connections=16, messages=1000)),
    Scenario("state-200000", "look-ups among 200,000 messages", alone(publishing.look_up_states),
             Shape(size=100, connections=16, messages=200_000), rounds=1),
    Scenario("backlog", "draining 512 MiB after a crash", alone(publishing.drain_backlog),
             Shape(batch=128, connections=16, messages=512 * KIB), rounds=1),
    Scenario("backlog-5GiB", "draining 5 GiB after a crash", alone(publishing.drain_backlog),
             Shape(batch=128, connections=16, messages=5 * KIB * KIB), rounds=1),

    # Dapr makes one call at a time for each partition, so 32 of them give all the same concurrency.
    Scenario("push", "1 KiB to a trivial service, 32 partitions",
             PUSHERS, Shape(partitions=32), seconds=2, rounds=5),
    Scenario("push-100B", "100 B", PUSH, Shape(size=100)),
    Scenario("push-100KiB", "100 KiB", PUSH, Shape(size=100 * KIB, supply=3000)),
    Scenario("push-10-keys", "10 keys", PUSH, Shape(keys=10)),
    Scenario("push-100000-keys", "100,000 keys", PUSH, Shape(keys=100_000)),
    Scenario("push-100-topics", "100 topics", PUSH, Shape(topics=100, partitions=1)),
    Scenario("push-10ms", "a service that takes 10 ms, one partition, concurrency 256", PUSHERS,
             Shape(partitions=1, service_ms=10, supply=25_000, subscription={"concurrency": 256}),
             seconds=2),
    Scenario("order-none", "order: none, one partition",
             PUSH, Shape(partitions=1, subscription={"order": "none"})),
    Scenario("order-none-80-partitions", "order: none, 80 partitions",
             PUSH, Shape(partitions=80, subscription={"order": "none"})),
    Scenario("order-partition", "order: partition, one partition",
             PUSH, Shape(partitions=1, subscription={"order": "partition"})),
    Scenario("order-partition-80-partitions", "order: partition, 80 partitions",
             PUSH, Shape(partitions=80, subscription={"order": "partition"})),
    Scenario("retry", "1 in 20 fails once, and waits 100 ms", PUSH,
             Shape(size=100, keys=10**6, fail_one_in=20, subscription=QUICK_RETRY)),
    Scenario("retry-half", "every other one fails once, and waits 100 ms", PUSH,
             Shape(size=100, keys=10**6, fail_one_in=2, subscription=QUICK_RETRY)),
    Scenario("pull", "1 KiB, 500 at a time",
             PULLERS, Shape(batch=500, supply=200_000), seconds=2, rounds=5),
    Scenario("pull-10", "1 KiB, 10 at a time", PULL, Shape(batch=10)),
    Scenario("pull-100KiB", "100 KiB, 50 at a time",
             PULL, Shape(size=100 * KIB, batch=50, supply=3000)),
    Scenario("end-to-end", "POST to delivery at 1,000 a second",
             CARRIERS, Shape(rate=1000), seconds=3),

    Scenario("letter-pages", "pages of 100 among 1,000 dead letters",
             alone(consuming.page_dead_letters), Shape(size=100, connections=1, messages=1000)),
    Scenario("letter-pages-million", "pages of 100 among 1,000,000 dead letters",
             alone(consuming.page_dead_letters),
             Shape(size=100, connections=1, messages=1_000_000), seconds=2, rounds=1),
    Scenario("replay", "bulk replay of 1,000 dead letters",
             alone(consuming.replay_dead_letters), Shape(messages=1000)),
    Scenario("replay-50000", "bulk replay of 50,000 dead letters",
             alone(consuming.replay_dead_letters), Shape(messages=50_000), rounds=1),

    Scenario("mirror", "copying a backlog of 1 KiB to a second cluster",
             COPIERS, Shape(supply=150_000), seconds=2, rounds=5),
    Scenario("mirror-100B", "copying a backlog of 100 B",
             COPIERS, Shape(size=100, supply=300_000), seconds=2),
    Scenario("mirror-latency", "one cluster's producer to another's consumer at 10,000 a second",
             STEADY_COPIERS, Shape(rate=10_000), seconds=5),

    Scenario("saga", "two-step sagas, 64 connections; a call counts as a message",
             COORDINATORS, Shape(size=100), seconds=3),
    Scenario("saga-100000-open", "100,000 sagas whose participant is down",
             alone(transacting.hold_sagas), Shape(size=100, messages=100_000), rounds=1),
    *outbox_scenarios("postgresql"),
    *outbox_scenarios("mariadb"),

    Scenario("idle", "nothing to do", alone(publishing.idle), Shape(), seconds=2),
    Scenario("idle-subscribed", "nothing to do, with a subscription",
             alone(publishing.idle), Shape(subscription={"order": "key"}), seconds=2),
]
# fmt: on
