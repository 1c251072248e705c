"""Workloads that start in an outbox table. The database syncs its commits, as by default."""

import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import confluent_kafka

from harness import Sidecar, wait_until
from harness.database import SERVERS, Outbox

from .contestants import new_sidecar
from .stage import STALL_S, Meter, Sample, Turn, check_count, poll, wait_for_count


def _new_outbox(database: str, turn: Turn) -> Outbox:
    def start() -> Outbox:
        server = SERVERS[database](durable=not turn.smoke)
        turn.scenario_scope.callback(server.close)
        return Outbox(server.start())

    outbox = turn.scenario_scope.once(database, start)
    outbox.execute(f"TRUNCATE {outbox.table}")
    return outbox


def _start_relay(turn: Turn, outbox: Outbox) -> Sidecar:
    sidecar = new_sidecar(turn, outbox=outbox.settings()).start()
    wait_until(lambda: sidecar.metric("outrider_outbox_relaying"), "the lock")
    return sidecar


def bulk_insert(database: str, turn: Turn) -> Sample:
    """One INSERT … SELECT within the server, which no client could outrun."""
    outbox = _new_outbox(database, turn)
    started = time.monotonic()
    outbox.fill("unread", turn.supply, turn.shape.size, turn.shape.keys)
    seconds = time.monotonic() - started
    check_count("rows", outbox.count(), turn.supply)
    return {"messages": turn.supply, "rate": turn.supply / seconds}


def drain(database: str, turn: Turn) -> Sample:
    """The clock runs from the sidecar's start until the last row is deleted."""
    outbox, topics = _new_outbox(database, turn), turn.new_topics()
    outbox.fill(topics.names[0], turn.supply, turn.shape.size, turn.shape.keys)
    ((last,),) = outbox.execute(f"SELECT max(id) FROM {outbox.table}")
    started = time.monotonic()
    sidecar = _start_relay(turn, outbox)
    meter = Meter(sidecar)
    wait_for_count("rows sent", lambda: sidecar.metric("outrider_outbox_rows_total"), turn.supply)
    left = f"SELECT id FROM {outbox.table} WHERE id = {last}"
    sample = meter.sample(turn.supply, poll(lambda: not outbox.execute(left), "deletes") - started)
    topics.wait_for(turn.supply)
    check_count("rows left", outbox.count(), 0)
    return sample


def _arrivals(consumer: confluent_kafka.Consumer, count: int) -> dict[int, float]:
    arrivals: dict[int, float] = {}
    while len(arrivals) < count:
        record = consumer.poll(STALL_S)
        assert record is not None, "a row did not arrive"
        arrivals[int(record.value())] = time.monotonic()
    return arrivals


def commit_to_kafka(database: str, turn: Turn) -> Sample:
    """From the return of each commit until a consumer has its record, at random moments."""
    shape, outbox, (topic,) = turn.shape, _new_outbox(database, turn), turn.new_topics().names
    count = turn.amount(shape.rate * turn.seconds)
    sidecar = _start_relay(turn, outbox)
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": turn.kafka.address, "group.id": topic, "enable.auto.commit": False}
    )
    turn.scope.callback(consumer.close)
    consumer.assign([confluent_kafka.TopicPartition(topic, n, 0) for n in range(shape.partitions)])
    outbox.insert([(topic, str(number), b"-%d" % number) for number in range(1, 51)])
    _arrivals(consumer, 50)

    meter, random, commits = Meter(sidecar), Random(1), []
    with ThreadPoolExecutor(1) as pool, contextlib.closing(outbox.connect()) as connection:
        receiving = pool.submit(_arrivals, consumer, count)
        due = time.monotonic()
        for number in range(count):
            due += random.expovariate(shape.rate)
            time.sleep(max(0, due - time.monotonic()))
            outbox.insert([(topic, str(number), b"%*d" % (shape.size, number))], connection)
            commits.append(time.monotonic())
        delays_ms = [(moment - commits[n]) * 1000 for n, moment in receiving.result().items()]
    percentiles = statistics.quantiles(delays_ms, n=100, method="inclusive")
    return meter.sample(count, 0) | {"p50_ms": percentiles[49], "p99_ms": percentiles[98]}
