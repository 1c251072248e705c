"""What Outrider sets out to reach, each judged within one run."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .peers import PEERS
from .results import Results
from .scenarios import OUTRIDER

# Raises KeyError if the run lacks what it needs.
Figure = Callable[[Results], float]

COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}
FASTEST_PEER = "the fastest peer"
WINDOW_MIB = 32
IDEAL_10MS_RATE = 25_600


@dataclass(frozen=True)
class Target:
    about: str
    figure: Figure
    comparison: str
    bound: float
    unit: str


def of(scenario: str, measure: str, contestant: str = OUTRIDER) -> Figure:
    def figure(results: Results) -> float:
        medians = results.medians(scenario)
        if contestant != FASTEST_PEER:
            return medians[contestant][measure]
        rates = {name: medians[name]["rate"] for name in PEERS if name in medians}
        return medians[max(rates, key=rates.__getitem__, default=FASTEST_PEER)][measure]

    return figure


def ratio(scenario: str, measure: str, rival: str) -> Figure:
    return lambda results: of(scenario, measure)(results) / of(scenario, measure, rival)(results)


def excess(figure: Figure, base: Figure, factor: float = 1) -> Figure:
    return lambda results: (figure(results) - base(results)) * factor


def percent(figure: Figure, whole: float) -> Figure:
    return lambda results: 100 * figure(results) / whole


# fmt: off
TARGETS = [
    Target("Synced publishes/s, against the fastest peer",
           ratio("publish", "rate", FASTEST_PEER), "≥", 2, "x"),
    Target("CPU a publish, against that peer",
           ratio("publish", "cpu_us", FASTEST_PEER), "≤", 0.5, "x"),
    Target("p99 of a publish, against that peer",
           ratio("publish", "p99_ms", FASTEST_PEER), "<", 1, "x"),
    Target("Synced publishes/s, against no journal",
           ratio("publish", "rate", "no-journal"), "≥", 0.6, "x"),
    Target("One client's p50, beyond one fdatasync",
           excess(of("publish-1-connection", "p50_ms"),
                  of("publish-1-connection", "p50_ms", "fdatasync"), 1000), "≤", 150, " µs"),
    Target("Batch publish, against a direct producer",
           ratio("batch", "rate", "producer"), "≥", 0.5, "x"),
    Target("Push, against Dapr", ratio("push", "rate", "dapr"), "≥", 2, "x"),
    Target("Push, against a bare libcurl loop", ratio("push", "rate", "curl-loop"), "≥", 0.7, "x"),
    Target("Push to a 10 ms service, of the ideal rate",
           percent(of("push-10ms", "rate"), IDEAL_10MS_RATE), "≥", 80, "%"),
    Target("Pull and ack, against a direct consumer",
           ratio("pull", "rate", "consumer"), "≥", 0.4, "x"),
    Target("p99 from POST to delivery", of("end-to-end", "p99_ms"), "<", 10, " ms"),
    Target("p99 of a page among a million dead letters",
           of("letter-pages-million", "p99_ms"), "<", 100, " ms"),
    Target("Mirroring, against MirrorMaker 2",
           ratio("mirror", "rate", "mirror-maker"), "≥", 2, "x"),
    Target("A mirror's memory, against MirrorMaker 2",
           ratio("mirror", "peak_mib", "mirror-maker"), "≤", 0.1, "x"),
    Target("p99 that a mirror adds at 10,000 a second",
           excess(of("mirror-latency", "p99_ms"),
                  of("mirror-latency", "p99_ms", "one-cluster")), "<", 20, " ms"),
    Target("Sagas, against dtm", ratio("saga", "rate", "dtm"), "≥", 2, "x"),
    Target("Calls of sagas, against a bare libcurl loop",
           ratio("saga", "rate", "curl-loop"), "≥", 0.25, "x"),
    Target("Memory with 100,000 open sagas", of("saga-100000-open", "peak_mib"), "<", 96, " MiB"),
    Target("Draining a PostgreSQL outbox, against a bulk insert",
           ratio("outbox-postgresql", "rate", "bulk-insert"), "≥", 0.5, "x"),
    Target("Draining a MariaDB outbox, against a bulk insert",
           ratio("outbox-mariadb", "rate", "bulk-insert"), "≥", 0.5, "x"),
    Target("p99 from a PostgreSQL commit to Kafka",
           of("outbox-postgresql-latency", "p99_ms"), "<", 20, " ms"),
    Target("p99 from a MariaDB commit to Kafka",
           of("outbox-mariadb-latency", "p99_ms"), "<", 100, " ms"),
    Target("Memory draining an outbox", of("outbox-postgresql", "peak_mib"), "<", 64, " MiB"),
    Target("Memory when idle", of("idle", "peak_mib"), "≤", 32, " MiB"),
    Target("Memory publishing flat out", of("publish", "peak_mib"), "≤", 64, " MiB"),
    Target("Memory publishing batches flat out", of("batch", "peak_mib"), "≤", 64, " MiB"),
    Target("Memory publishing 100 KiB flat out", of("publish-100KiB", "peak_mib"), "≤", 64, " MiB"),
    Target("Memory on a 5 GiB backlog", of("backlog-5GiB", "peak_mib"), "≤", 64, " MiB"),
    Target("Memory that a busy subscription adds",
           excess(of("push", "peak_mib"), of("idle", "peak_mib")), "≤", WINDOW_MIB + 16, " MiB"),
    Target("CPU when idle, of a core", of("idle", "cpu_percent"), "<", 0.5, "%"),
    Target("CPU when idle with a subscription",
           of("idle-subscribed", "cpu_percent"), "<", 0.5, "%"),
    Target("Time until ready", of("idle", "ready_ms"), "≤", 200, " ms"),
    Target("Time until ready on a 5 GiB backlog", of("backlog-5GiB", "ready_ms"), "≤", 2000, " ms"),
]
# fmt: on


def verdicts(results: Results) -> Iterator[tuple[Target, float, bool]]:
    """Each target that this run measured, with its figure and whether it is met."""
    for target in TARGETS:
        try:
            figure = target.figure(results)
        except KeyError:
            continue
        yield target, figure, COMPARISONS[target.comparison](figure, target.bound)
