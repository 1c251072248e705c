"""Other products, each set up to be fast, to use acks=all, and to stay on loopback."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from harness import Client, unique

from .contestants import Gateway, PullSource, Server
from .payloads import KEY, post, request
from .programs import Service
from .stage import Shape, Turn

# Each one's name, which is also its option, and the program that the option names.
PEERS = {
    "fluent-bit": "fluent-bit",
    "dapr": "daprd",
    "strimzi": "kafka_bridge_run.sh",
    "mirror-maker": "connect-mirror-maker.sh",
    "dtm": "dtm",
}

JVM_WARM_UP_S = 12.0
STRIMZI_TYPE = "application/vnd.kafka.v2+json"
STRIMZI_RECORDS_TYPE = "application/vnd.kafka.json.v2+json"


def _fluent_bit_request(shape: Shape, _topic: str, values: Sequence[str]) -> str:
    records = ",".join(f'{{"key":"{KEY}",{value[1:]}' for value in values)
    return post("/bench", records if shape.batch == 1 else f"[{records}]")


def fluent_bit_gateway(turn: Turn, topics: Sequence[str]) -> Gateway:
    """It buffers in files, and answers without syncing them."""
    (topic,) = topics
    server = Server(turn.scope, "fluent-bit")
    source = {
        "name": "http",
        "listen": "127.0.0.1",
        "port": server.port,
        "storage.type": "filesystem",
    }
    sink = {
        "name": "kafka",
        "match": "*",
        "brokers": turn.kafka.address,
        "topics": topic,
        "message_key_field": "key",
        "workers": 1,
        "queue_full_retries": 0,  # Which means without end.
        "rdkafka.request.required.acks": "all",
    }
    settings = {
        # By default it flushes once a second, which would count against it at the end of a turn.
        "service": {"flush": 0.05, "log_level": "warn", "storage.path": str(server.directory)},
        "pipeline": {"inputs": [source], "outputs": [sink]},
    }
    config = turn.scope.file("fluent-bit.yaml", yaml.safe_dump(settings, sort_keys=False))
    server.start([turn.peers["fluent-bit"], "--config", config], health="/")
    return Gateway(server, server.port, _fluent_bit_request)


def _dapr_request(shape: Shape, topic: str, values: Sequence[str]) -> str:
    """Raw payloads spare it the CloudEvents envelope."""
    if shape.batch == 1:
        query = f"metadata.rawPayload=true&metadata.partitionKey={KEY}"
        return post(f"/v1.0/publish/kafka/{topic}?{query}", values[0])
    entries = ",".join(
        f'{{"entryId":"{number}","contentType":"application/json",'
        f'"metadata":{{"partitionKey":"{KEY}"}},"event":{value}}}'
        for number, value in enumerate(values)
    )
    return post(f"/v1.0/publish/bulk/kafka/{topic}?metadata.rawPayload=true", f"[{entries}]")


def _dapr_resource(kind: str, name: str, spec: Mapping[str, Any], version: str = "v1alpha1") -> str:
    document = {"apiVersion": f"dapr.io/{version}", "kind": kind, "metadata": {"name": name}}
    return yaml.safe_dump({**document, "spec": spec})


def _start_dapr(turn: Turn, subscribed: Sequence[str], *options: str) -> Gateway:
    server = Server(turn.scope, "dapr")
    resources = server.directory / "resources"
    resources.mkdir()
    kafka = {"brokers": turn.kafka.address, "authType": "none", "initialOffset": "oldest"}
    metadata = [{"name": name, "value": value} for name, value in kafka.items()]
    component = {"type": "pubsub.kafka", "version": "v1", "metadata": metadata}
    (resources / "kafka.yaml").write_text(_dapr_resource("Component", "kafka", component))
    for topic in subscribed:
        route = {"pubsubname": "kafka", "topic": topic, "routes": {"default": "/messages"}}
        text = _dapr_resource("Subscription", topic, route, "v2alpha1")
        (resources / f"{topic}.yaml").write_text(text)
    settings = {
        # The default resolver would announce it to the network by multicast.
        "nameResolution": {"component": "nameformat", "configuration": {"format": "{appid}"}},
        "tracing": {"samplingRate": "0"},
    }
    config = turn.scope.file("dapr.yaml", _dapr_resource("Configuration", "bench", settings))
    arguments = [
        f"--app-id={unique('bench')}",
        f"--config={config}",
        f"--resources-path={resources}",
        "--dapr-listen-addresses=127.0.0.1",
        f"--dapr-http-port={server.port}",
        f"--dapr-grpc-port={server.new_port()}",
        "--dapr-internal-grpc-listen-address=127.0.0.1",
        f"--dapr-internal-grpc-port={server.new_port()}",
        "--enable-metrics=false",
        "--log-level=warn",
        *options,
    ]
    # Without this variable it looks for its address by connecting a socket to an outside one.
    env = {"DAPR_HOST_IP": "127.0.0.1"}
    server.start([turn.peers["dapr"], *arguments], health="/v1.0/healthz", env=env)
    return Gateway(server, server.port, _dapr_request)


def dapr_gateway(turn: Turn, _topics: Sequence[str]) -> Gateway:
    return _start_dapr(turn, [])


def dapr_pusher(turn: Turn, topics: Sequence[str], service: Service) -> Gateway:
    return _start_dapr(turn, topics, f"--app-port={service.port}")


def _strimzi_request(_shape: Shape, topic: str, values: Sequence[str]) -> str:
    records = ",".join(f'{{"key":"{KEY}","value":{value}}}' for value in values)
    return post(f"/topics/{topic}", f'{{"records":[{records}]}}', STRIMZI_RECORDS_TYPE)


def _start_strimzi(turn: Turn) -> Server:
    server = Server(turn.scenario_scope, "strimzi")
    settings = {
        "bridge.id": "bench",
        "http.host": "127.0.0.1",
        "http.port": server.port,
        "http.management.port": server.new_port(),
        "kafka.bootstrap.servers": turn.kafka.address,
        "kafka.producer.acks": "all",
        # It has a producer for each connection, so lingering would only add to each request.
        "kafka.producer.linger.ms": 0,
        "kafka.consumer.auto.offset.reset": "earliest",
        "kafka.consumer.max.poll.records": turn.shape.batch,
    }
    text = "".join(f"{name}={value}\n" for name, value in settings.items())
    config = turn.scenario_scope.file("strimzi.properties", text)
    # Given no settings for its log, it logs errors only.
    env = {"KAFKA_BRIDGE_LOG4J_OPTS": "-Dlog4j2.level=ERROR"}
    server.start([turn.peers["strimzi"], f"--config-file={config}"], health="/", env=env)
    return server


def _strimzi(turn: Turn) -> tuple[Server, bool]:
    """One JVM serves all of a scenario's rounds. Also says whether this is its first."""
    is_cold = "strimzi" not in turn.scenario_scope.kept
    return turn.scenario_scope.once("strimzi", lambda: _start_strimzi(turn)), is_cold


def strimzi_gateway(turn: Turn, _topics: Sequence[str]) -> Gateway:
    server, is_cold = _strimzi(turn)
    return Gateway(server, server.port, _strimzi_request, JVM_WARM_UP_S if is_cold else 1.0)


def _strimzi_consumer(turn: Turn, server: Server, topics: Sequence[str]) -> PullSource:
    client = Client(f"127.0.0.1:{server.port}")
    name = unique("bench")
    base = f"/consumers/{name}/instances/{name}"
    settings = {"name": name, "format": "json", "enable.auto.commit": False}
    headers = {"Content-Type": STRIMZI_TYPE}
    client.post(f"/consumers/{name}", headers=headers, json=settings).expect(200)
    client.post(f"{base}/subscription", headers=headers, json={"topics": topics}).expect(204)
    turn.scope.callback(client.disconnect)
    turn.scope.callback(client.delete, base)
    pull = request("GET", f"{base}/records?timeout=1000", {"Accept": STRIMZI_RECORDS_TYPE})
    return PullSource(server, server.port, pull, f"{base}/offsets")


def strimzi_pull_source(turn: Turn, topics: Sequence[str]) -> PullSource:
    server, is_cold = _strimzi(turn)
    if is_cold:
        _strimzi_consumer(turn, server, topics).pull(turn, turn.duration(JVM_WARM_UP_S))
    return _strimzi_consumer(turn, server, topics)
