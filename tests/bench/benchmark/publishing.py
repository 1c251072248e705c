"""Workloads that end in Kafka or in the journal."""

import time
from functools import partial

from harness import Port, Sidecar, unique

from .contestants import StartGateway, new_sidecar, outrider_request, port_of
from .payloads import KEY, publications, request, stencil, values
from .programs import UNLIMITED, Load, Report, baseline, milliseconds
from .stage import Meter, Sample, Topics, Turn, check_count, latencies, poll

SYNCS = "outrider_journal_syncs_total"
SCHEDULED = "outrider_journal_scheduled_messages"
IDLE_SETTLING_S = 1.0


def publish(start: StartGateway, turn: Turn) -> Sample:
    """Publishes flat out. The clock runs until Kafka holds every accepted message."""
    shape = turn.shape
    topics = turn.new_topics()
    gateway = start(turn, topics.names)
    sidecar = gateway.process if isinstance(gateway.process, Sidecar) else None
    requests = publications(shape, gateway.request, topics.names)
    load = Load(turn, gateway.port, requests, shape.connections)
    limit = max(2, turn.amount(UNLIMITED) // shape.batch)
    load.run(turn.duration(gateway.warm_up_s), limit)
    topics.wait_for(load.accepted * shape.batch)

    syncs = sidecar.metric(SYNCS) if sidecar else 0
    meter = Meter(gateway.process)
    report = load.run(turn.seconds, limit)
    ended = topics.wait_for(load.accepted * shape.batch)
    messages = report["accepted"] * shape.batch
    sample = meter.sample(messages, ended - report["started"]) | latencies(report)
    if sidecar:
        sample["per_sync"] = messages / (sidecar.metric(SYNCS) - syncs)
    return sample | ({"refused": report["refused"]} if report["refused"] else {})


def producer_arguments(turn: Turn, topics: Topics) -> dict[str, object]:
    """The keys are JSON strings, since Strimzi would refuse to hand out others."""
    records = stencil(turn, (f'"{KEY}" {value}' for value in values(turn.shape)))
    return {"brokers": turn.kafka.address, "topics": ",".join(topics.names), **records}


def produce_directly(turn: Turn) -> Sample:
    topics = turn.new_topics()
    warm_up = turn.amount(10_000)
    limits = {"count": turn.amount(UNLIMITED), "duration_ms": milliseconds(turn.seconds)}
    sample = baseline("producer", warm_up=warm_up, **limits, **producer_arguments(turn, topics))
    topics.wait_for(warm_up + int(sample["messages"]))
    return sample


def sync_a_file(turn: Turn) -> Sample:
    limits = {"size": turn.shape.size, "duration_ms": milliseconds(turn.seconds)}
    return baseline("fdatasync", path=turn.scope.path("synced"), **limits)


def _publish_all(
    turn: Turn, sidecar: Sidecar, topics: Topics, delay: str = ""
) -> tuple[int, Report]:
    """Publishes the shape's `messages` in its batches. Returns how many that made."""
    shape = turn.shape
    requests = publications(shape, partial(outrider_request, delay=delay), topics.names)
    wanted = max(1, turn.amount(shape.messages) // shape.batch)
    report = Load(turn, port_of(sidecar), requests, shape.connections).run(requests=wanted)
    check_count("accepted requests", report["accepted"], wanted)
    return wanted * shape.batch, report


def hold_delays(turn: Turn) -> Sample:
    """Accepts messages that stay waiting."""
    topics = turn.new_topics()
    sidecar = new_sidecar(turn).start()
    meter = Meter(sidecar)
    messages, report = _publish_all(turn, sidecar, topics, delay="24h")
    sample = meter.sample(messages, report["ended"] - report["started"]) | latencies(report)
    check_count("scheduled messages", sidecar.metric(SCHEDULED), messages)
    check_count("records in Kafka", topics.count(), 0)
    sidecar.kill()
    return sample | _start_timed(sidecar)


def release_delays(turn: Turn) -> Sample:
    """Takes messages through a short delay into Kafka. The delay itself is not counted."""
    delay_s = 0.2
    topics = turn.new_topics()
    sidecar = new_sidecar(turn).start()
    meter = Meter(sidecar)
    messages, report = _publish_all(turn, sidecar, topics, delay=f"{milliseconds(delay_s)}ms")
    ended = topics.wait_for(messages)
    return meter.sample(messages, ended - report["started"] - delay_s) | latencies(report)


def look_up_states(turn: Turn) -> Sample:
    """Asks what became of messages, evenly spread over those published."""
    (topic,) = turn.new_topics().names
    sidecar = new_sidecar(turn).start()
    batch = [{"topic": topic, "text": "x" * turn.shape.size}] * turn.amount(1000)
    ids: list[str] = []
    while len(ids) < turn.amount(turn.shape.messages):
        ids += sidecar.publish_batch(batch).expect(202)["ids"]
    sidecar.wait_until_drained()
    sidecar.wait_for_state(ids[0], "published")
    asked = ids[:: max(1, len(ids) // 1000)]
    return measure_gets(turn, sidecar, [f"/v1/messages/{message_id}" for message_id in asked])


def measure_gets(turn: Turn, sidecar: Sidecar, targets: list[str]) -> Sample:
    """Here a request counts as a message."""
    requests = (request("GET", target, {}) for target in targets)
    load = Load(turn, port_of(sidecar), requests, turn.shape.connections)
    meter = Meter(sidecar)
    report = load.run(turn.seconds)
    check_count("refusals", report["refused"], 0)
    return meter.sample(report["accepted"], report["ended"] - report["started"]) | latencies(report)


def drain_backlog(turn: Turn) -> Sample:
    """Fills the journal while Kafka is away, crashes, and starts again with Kafka back."""
    topics = turn.new_topics()
    nowhere = Port()
    turn.scope.callback(nowhere.release)
    quota = f"{4 * turn.shape.messages * turn.shape.size >> 20}MiB"
    settings = {"kafka": {"bootstrap.servers": nowhere.address}, "journal": {"max_size": quota}}
    sidecar = new_sidecar(turn, **settings).start()
    try:
        messages, _ = _publish_all(turn, sidecar, topics)
        filling_mib = sidecar.peak_rss_mib()
    finally:
        sidecar.kill()

    sidecar.configure(kafka={"bootstrap.servers": turn.kafka.address})
    started = time.monotonic()
    readiness = _start_timed(sidecar)
    meter = Meter(sidecar)
    sample = meter.sample(messages, topics.wait_for(messages) - started)
    return sample | readiness | {"peak_mib": max(filling_mib, sample["peak_mib"])}


def idle(turn: Turn) -> Sample:
    """Starts, carries one message, and then has nothing to do."""
    topics = turn.new_topics()
    subscription = {"name": unique("idle"), "topics": topics.names, **turn.shape.subscription}
    sidecar = new_sidecar(turn, subscriptions=[subscription] if turn.shape.subscription else None)
    readiness = _start_timed(sidecar)
    sidecar.publish(topics.names[0], "x").expect(202)
    topics.wait_for(1)
    time.sleep(turn.duration(IDLE_SETTLING_S))
    meter = Meter(sidecar)
    time.sleep(turn.seconds)
    cpu_percent = 100 * meter.cpu_seconds() / turn.seconds
    return readiness | {"cpu_percent": cpu_percent, "peak_mib": sidecar.peak_rss_mib()}


def _start_timed(sidecar: Sidecar) -> Sample:
    def listens() -> bool:
        log = sidecar.log_of_this_run
        return ("listening on" in log and "health and metrics on" in log) or not sidecar.running

    started = time.monotonic()
    sidecar.launch()
    poll(listens, "the sidecar to listen", pause=0.001)
    sidecar.wait_until_ready()
    return {"ready_ms": (time.monotonic() - started) * 1000}
