"""Workloads that end at the application, or in the dead letters."""

import time
from urllib.parse import quote

from harness import Sidecar, unique

from .contestants import StartPullSource, StartPusher, new_sidecar, subscription
from .payloads import publications, stencil, values
from .programs import Load, Report, Service, baseline, milliseconds, run
from .publishing import measure_gets, producer_arguments
from .stage import (
    PATIENCE_S,
    STALL_S,
    Meter,
    Sample,
    Topics,
    Turn,
    check_count,
    latencies,
    poll,
    wait_for_count,
)

DEFAULT_CONCURRENCY = 32
PAGE = 100


def filled_topics(turn: Turn) -> Topics:
    """The same records for every turn of the scenario, each of which reads with a new group."""

    def fill() -> Topics:
        topics = turn.new_topics(turn.scenario_scope)
        limits = {"count": turn.supply, "duration_ms": milliseconds(PATIENCE_S)}
        run("producer", warm_up=0, **limits, **producer_arguments(turn, topics))
        topics.wait_for(turn.supply)
        return topics

    return turn.scenario_scope.once("filled topics", fill)


def _time_limit(turn: Turn) -> float:
    """A slow contestant need not finish the supply, except to show that it counts right."""
    return PATIENCE_S if turn.smoke or turn.shape.fail_one_in else 1.5 * turn.seconds


def _delivered(meter: Meter, report: Report) -> Sample:
    check_count("repeated deliveries", report["repeats"], 0)
    return meter.sample(report["count"], report["last"] - report["first"])


def push(start: StartPusher, turn: Turn) -> Sample:
    """Pushes a backlog. The clock runs from the first ack to the last."""
    topics = filled_topics(turn)
    service = Service(turn)
    meter = Meter(start(turn, topics.names, service).process)
    started = time.monotonic()
    early = service.acked()

    def is_over() -> bool:
        report = service.report()
        now = time.monotonic()
        assert now - max(started, report["last"]) < STALL_S, f"stalled at {report['count']} acks"
        is_late = report["count"] > 0 and now - report["first"] > _time_limit(turn)
        return report["count"] >= turn.supply or is_late

    poll(is_over, "deliveries", pause=0.02)
    report = service.report()
    sample = _delivered(meter, report)
    # The meter missed the work for what was acked before the contestant was seen to be ready.
    sample["cpu_us"] *= report["count"] / max(1, report["count"] - early)
    if turn.shape.fail_one_in:
        check_count("failed calls", report["failed"], -(-turn.supply // turn.shape.fail_one_in))
    return sample


def post_directly(turn: Turn) -> Sample:
    service = Service(turn)
    concurrency = turn.shape.subscription.get("concurrency", DEFAULT_CONCURRENCY)
    arguments = {"port": service.port, "count": turn.supply, "concurrency": concurrency}
    sample = baseline("curl_loop", **arguments, **stencil(turn, values(turn.shape)))
    check_count("acks", service.acked(), turn.supply)
    return sample


def pull(start: StartPullSource, turn: Turn) -> Sample:
    """One client pulls and acks a backlog. The clock runs from first message to last ack."""
    source = start(turn, filled_topics(turn).names)
    meter = Meter(source.process)
    report = source.pull(turn, _time_limit(turn))
    return _delivered(meter, report) | latencies(report)


def consume_directly(turn: Turn) -> Sample:
    names = ",".join(filled_topics(turn).names)
    arguments = {"brokers": turn.kafka.address, "group": unique("bench"), "topics": names}
    return baseline("consumer", count=turn.supply, **arguments)


def end_to_end(start: StartPusher, turn: Turn) -> Sample:
    """Latency from the moment a POST is due to its arrival at the service, at a steady rate."""
    topics = turn.new_topics()
    service = Service(turn)
    gateway = start(turn, topics.names, service)
    requests = publications(turn.shape, gateway.request, topics.names)
    load = Load(turn, gateway.port, requests, turn.shape.connections)

    def carry(seconds: float) -> Report:
        report = load.run(seconds)
        wait_for_count("deliveries", service.acked, load.accepted)
        return report

    carry(turn.duration(gateway.warm_up_s))
    service.report_latencies()
    meter = Meter(gateway.process)
    sent = carry(turn.seconds)
    arrived = service.report_latencies()
    check_count("repeated deliveries", arrived["repeats"], 0)
    return meter.sample(sent["accepted"], arrived["last"] - sent["started"]) | latencies(arrived)


def _dead_letter_count(sidecar: Sidecar) -> int | None:
    response = sidecar.get("/v1/dead-letters", limit=1)
    return None if response.status == 503 else int(response.expect(200)["total"])


def _reject_all(turn: Turn) -> tuple[Sidecar, Service]:
    """Returns once the supply is in the dead letters, and indexed."""
    service = Service(turn, reject=True)
    settings = subscription(turn, filled_topics(turn).names, push=service.url, breaker=False)
    sidecar = new_sidecar(turn, subscriptions=[settings]).start()
    wait_for_count("rejections", lambda: service.report()["failed"], turn.supply)
    wait_for_count("dead letters", lambda: _dead_letter_count(sidecar) or 0, turn.supply)
    return sidecar, service


def page_dead_letters(turn: Turn) -> Sample:
    """Gets the first pages, and a page by key. Peak memory includes making the letters."""
    sidecar, _ = _reject_all(turn)
    first = f"/v1/dead-letters?limit={PAGE}"
    page = sidecar.get(first).expect(200)
    check_count("letters on a page", len(page["dead_letters"]), PAGE)
    by_key = f"{first}&key={quote(page['dead_letters'][0]['key'])}"
    return measure_gets(turn, sidecar, [first, f"{first}&cursor={page['next']}", by_key])


def replay_dead_letters(turn: Turn) -> Sample:
    """Replays all at once. The clock runs until none is listed."""
    sidecar, service = _reject_all(turn)
    meter = Meter(sidecar)
    started = time.monotonic()
    sidecar.post("/v1/dead-letters/replay", json={"all": True}).expect(202)
    wait_for_count("replays", service.acked, turn.supply)
    ended = poll(lambda: _dead_letter_count(sidecar) == 0, "the last tombstone")
    check_count("repeated replays", service.report()["repeats"], 0)
    return meter.sample(turn.supply, ended - started)
