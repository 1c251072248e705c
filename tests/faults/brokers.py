"""A Kafka cluster, and each pod's own network to it."""

import contextlib
import struct
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import confluent_kafka

from harness import Broker, Kafka, Link, wait_until
from harness.broker import NODE_ID, new_cluster_id

# A dead broker is noticed within seconds, and its partitions go back to it soon after it returns.
QUICK_FAILOVER = {
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "replica.lag.time.max.ms": 4000,
    "leader.imbalance.check.interval.seconds": 10,
    "log.cleaner.backoff.ms": 5000,
    "log.retention.check.interval.ms": 300_000,
    "offsets.topic.num.partitions": 3,
}


class Node(Broker):
    """A broker that is also one of the cluster's controllers."""

    def join(self, nodes: Sequence["Node"], cluster_id: str) -> None:
        """Formats its storage as one of `nodes`, and starts it."""
        voters = (f"{n.properties['node.id']}@{n.address_of('CONTROLLER')}" for n in nodes)
        del self.properties["controller.quorum.bootstrap.servers"]
        self.properties["controller.quorum.voters"] = ",".join(voters)
        file = self.directory / "server.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        options = ["-t", cluster_id, "-c", str(file)]
        self._spawn(self._java("kafka.tools.StorageTool", "format", *options))
        assert self.wait() == 0, f"Kafka could not format its storage:\n{self.log}"
        self.start()


class Cluster:
    """Every partition is on every node. Hold `lock` to disturb one."""

    def __init__(self, directory: Path, size: int, borrowed: str | None = None) -> None:
        """With `borrowed`, the address of a running broker, it has no nodes of its own."""
        properties = {
            **QUICK_FAILOVER,
            "default.replication.factor": size,
            "offsets.topic.replication.factor": size,
            "min.insync.replicas": size // 2 + 1,
        }
        self.nodes = [
            Node(directory / f"broker-{number}", {**properties, "node.id": NODE_ID + number})
            for number in range(0 if borrowed else size)
        ]
        self.addresses = [borrowed] if borrowed else [node.address for node in self.nodes]
        self.kafka = Kafka(",".join(self.addresses))
        self.lock = threading.Lock()

    def start(self) -> None:
        cluster_id = new_cluster_id()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.join(self.nodes, cluster_id), self.nodes))
        self.kafka.wait_until_ready()

    def wait_until_whole(self) -> None:
        """Returns once every replica is in sync again."""

        def whole() -> bool:
            with contextlib.suppress(confluent_kafka.KafkaException):
                topics = self.kafka.admin.list_topics(timeout=2).topics.values()
                partitions = [each for topic in topics for each in topic.partitions.values()]
                return all(p.leader >= 0 and len(p.isrs) == len(p.replicas) for p in partitions)
            return False

        wait_until(whole, "Kafka's replicas to catch up", timeout=180)

    def close(self) -> None:
        for node in self.nodes:
            node.close()


def _on_the_wire(address: str) -> bytes:
    host, _, port = address.rpartition(":")
    return host.encode() + struct.pack(">i", int(port))


class _ClusterLink(Link):
    """A link to one broker, whose replies name the links to all of them."""

    def __init__(self, broker_address: str, detours: dict[bytes, bytes]) -> None:
        self._detours = detours
        super().__init__(broker_address)
        detours[_on_the_wire(broker_address)] = _on_the_wire(self.address)

    def _rewrite(self, reply: bytes, kind: int | None) -> bytes:
        for theirs, ours in self._detours.items():
            reply = reply.replace(theirs, ours)
        return reply


class Network:
    """One link to each broker. Hold `lock` to disturb them."""

    def __init__(self, cluster: Cluster) -> None:
        detours: dict[bytes, bytes] = {}
        self.links = [_ClusterLink(address, detours) for address in cluster.addresses]
        self.brokers = ",".join(link.address for link in self.links)
        self.lock = threading.Lock()

    def heal(self) -> None:
        for link in self.links:
            link.heal()

    def close(self) -> None:
        for link in self.links:
            link.close()
