"""Apache Kafka as a child process."""

import base64
import fcntl
import hashlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from .ports import Port
from .process import Process
from .support import CACHE, wait_until

HERE = Path(__file__).parent

# Unlike any count or partition number, so that a Link can find it in a reply.
NODE_ID = 1001

# Starts fast and leaves the processor to the sidecar. A benchmark passes other options.
FRUGAL_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m", "-Xmx1g")

PROPERTIES: Mapping[str, object] = {
    "process.roles": "broker,controller",
    "node.id": NODE_ID,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "log.cleaner.backoff.ms": 250,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.initial.task.delay.ms": 1000,
    "log.retention.check.interval.ms": 1000,
    "log.segment.delete.delay.ms": 1000,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
}


def new_cluster_id() -> str:
    """Its first letter is never a hyphen, which would make it an option."""
    return base64.urlsafe_b64encode(b"o" + os.urandom(15)).decode().rstrip("=")


def kafka_jars() -> Path:
    """The folder of the jars that pom.xml names, fetched on first use."""
    pom = HERE / "pom.xml"
    jars = CACHE / f"kafka-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            print(f"Fetching Apache Kafka with Maven into {jars}", flush=True)
            partial = jars.with_suffix(".partial")
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
            options = ["-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
            command = ["mvn", "-q", "-B", "-f", str(pom), goal, *options]
            maven = subprocess.run(command, capture_output=True, text=True, check=False)
            assert maven.returncode == 0, f"Maven failed:\n{maven.stdout}{maven.stderr}"
            partial.rename(jars)
    return jars


class Broker(Process):
    """A one-node cluster that keeps its ports and its data over restarts.

    `listeners` adds to the plain one, as in {"SECURE": "SASL_SSL"}; `address_of` finds them.
    `format_options` go to the storage tool, as in ["--add-scram", "SCRAM-SHA-256=[...]"].
    """

    def __init__(
        self,
        directory: Path,
        properties: Mapping[str, object] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        format_options: Sequence[str] = (),
        jvm_options: Sequence[str] = FRUGAL_JVM,
    ) -> None:
        super().__init__(directory)
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._ports = {name: Port() for name in self._protocols}
        self._format_options = format_options
        self._jvm_options = jvm_options
        self.address = self.address_of("PLAINTEXT")
        self.properties = {**PROPERTIES, **self._placement(), **(properties or {})}

    def address_of(self, listener: str) -> str:
        return self._ports[listener].address

    def launch(self) -> None:
        """Starts it without waiting until it serves."""
        file = self.directory / "server.properties"
        file.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        if not (self.directory / "data").exists():
            options = [
                "--standalone",
                "-t",
                new_cluster_id(),
                "-c",
                str(file),
                *self._format_options,
            ]
            self._spawn(self._java("kafka.tools.StorageTool", "format", *options))
            assert self.wait() == 0, f"Kafka could not format its storage:\n{self.log}"
        self._spawn(self._java("kafka.Kafka", str(file)))

    def start(self) -> "Broker":
        self.launch()
        wait_until(self._serving, "Kafka to start", timeout=180)
        return self

    def stop(self) -> None:
        self.terminate()
        self.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        if self.running:
            self.kill()
        for port in self._ports.values():
            port.release()

    def __enter__(self) -> "Broker":
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serving(self) -> bool:
        assert self.running, f"Kafka exited:\n{self.log_of_this_run}"
        return "Kafka Server started" in self.log_of_this_run

    def _placement(self) -> dict[str, object]:
        endpoints = ",".join(f"{name}://{port.address}" for name, port in self._ports.items())
        return {
            "log.dirs": self.directory / "data",
            "listeners": endpoints,
            "advertised.listeners": endpoints,
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "controller.quorum.bootstrap.servers": self.address_of("CONTROLLER"),
        }

    def _java(self, *arguments: str) -> list[str]:
        logging = f"-Dlog4j2.configurationFile={HERE / 'log4j2.properties'}"
        return ["java", *self._jvm_options, logging, "-cp", f"{kafka_jars()}/*", *arguments]
