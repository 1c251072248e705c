"""A subscription as a member of its group, while Kafka changes around it."""

import contextlib
import threading

import confluent_kafka
import pytest

from consuming import subscription
from harness import Commit, Record, unique, wait_until


def bodies(calls):
    return [call.body.decode() for call in calls]


@contextlib.contextmanager
def plain_member(kafka, group, topic, properties):
    """A consumer that holds its share of the group's partitions, and commits nothing."""
    common = {"bootstrap.servers": kafka.address, "group.id": group, "enable.auto.commit": False}
    consumer = confluent_kafka.Consumer(common | {"heartbeat.interval.ms": 200} | properties)
    consumer.subscribe([topic])
    finished = threading.Event()

    def poll():
        while not finished.is_set():
            consumer.poll(0.05)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        wait_until(lambda: kafka.assignments(group), "the plain consumer to join")
        yield
    finally:
        finished.set()
        thread.join()
        consumer.close()


@pytest.mark.parametrize("strategy", ["range,roundrobin", "cooperative-sticky"])
def test_it_shares_and_then_takes_over_a_plain_group(kafka, app, make_sidecar, strategy):
    topic, group = kafka.create_topic(partitions=2), unique("group")
    with plain_member(kafka, group, topic, {"partition.assignment.strategy": strategy}):
        kafka.produce(topic, [Record(str(number), partition=number) for number in range(2)])
        make_sidecar(subscriptions=subscription(topic, app, group=group))
        assert len(app.wait_for_acks(1)) == 1
        wait_until(lambda: list(map(len, kafka.assignments(group))) == [1, 1], "equal shares")
    assert sorted(bodies(app.wait_for_acks(2))) == ["0", "1"]


@pytest.mark.parametrize("start", ["earliest", "latest"])
def test_a_topic_made_later_is_read_from_its_start(kafka, app, make_sidecar, start):
    topic = unique("topic")
    sidecar = make_sidecar(subscriptions=subscription(topic, app, start=start))
    sidecar.wait_for_log(f'topic "{topic}" does not exist')
    sidecar.freeze()
    kafka.produce(kafka.create_topic(topic), ["first"])
    sidecar.resume()
    assert bodies(app.wait_for_acks(1)) == ["first"]
    wait_until(lambda: "not exist" not in sidecar.get("/v1/subscriptions").text, "the error to end")


def test_latest_is_pinned_for_partitions_that_other_members_own(kafka, app, make_sidecar):
    topic, group = kafka.create_topic(partitions=2), unique("group")
    kafka.produce(topic, [Record("old", partition=number) for number in range(2)])
    with plain_member(kafka, group, topic, {}):
        make_sidecar(subscriptions=subscription(topic, app, group=group, start="latest"))
        wait_until(lambda: len(kafka.committed(group, topic)) == 2, "both ends to be committed")
        kafka.produce(topic, [Record("new", partition=number) for number in range(2)])
    assert bodies(app.wait_for_acks(2)) == ["new", "new"]


def test_a_commit_past_the_end_does_not_skip_records(kafka, topic, app, make_sidecar):
    group = unique("group")
    kafka.produce(topic, ["a", "b"])
    kafka.commit(group, topic, {0: Commit(1000)})
    sidecar = make_sidecar(subscriptions=subscription(topic, app, group=group, order="partition"))
    assert bodies(app.wait_for_acks(2)) == ["a", "b"]
    sidecar.wait_for_log("no longer reaches offset 1000")
    wait_until(lambda: kafka.committed(group, topic)[0].offset == 2, "the commit")


def test_a_topic_made_anew_is_read_from_its_start(kafka, topic, app, make_sidecar):
    kafka.produce(topic, ["old"] * 5)
    sidecar = make_sidecar(subscriptions=subscription(topic, app))
    wait_until(lambda: kafka.lag(f"{sidecar.app}.s", topic) == 0, "the commit")
    sidecar.freeze()
    kafka.delete_topics(topic)
    wait_until(lambda: not kafka.partitions(topic), "the topic to go")
    kafka.produce(kafka.create_topic(topic), ["new"])
    sidecar.resume()
    assert bodies(app.wait_for_acks(6))[5:] == ["new"]


def test_the_backlog_keeps_growing_while_nothing_is_fetched(kafka, topic, app, make_sidecar):
    sidecar = make_sidecar(
        kafka={"queued.min.messages": 1}, subscriptions=subscription(topic, app, paused=True)
    )
    for backlog in [10, 20, 30]:
        kafka.produce(topic, ["waiting"] * 10)
        wait_until(
            lambda backlog=backlog: sidecar.metric("outrider_subscription_backlog") == backlog,
            f"a backlog of {backlog}",
        )


def test_a_member_that_the_group_dropped_joins_again(kafka, topic, app, make_sidecar):
    sidecar = make_sidecar(
        kafka={"session.timeout.ms": 1500}, subscriptions=subscription(topic, app)
    )
    group = f"{sidecar.app}.s"
    wait_until(lambda: kafka.assignments(group), "the sidecar to join")
    sidecar.freeze()
    wait_until(lambda: not kafka.assignments(group), "the group to drop it")
    kafka.produce(topic, ["after"])
    sidecar.resume()
    wait_until(lambda: kafka.lag(group, topic) == 0, "the commit")
    assert set(bodies(app.acked)) == {"after"}


def test_a_fatal_client_error_is_recovered_from(kafka, topic, app, make_sidecar):
    """A second static member with the same id fences the first for good."""
    identity, group = {"group.instance.id": "only-one"}, unique("group")
    sidecar = make_sidecar(kafka=identity, subscriptions=subscription(topic, app, group=group))
    wait_until(lambda: kafka.assignments(group), "the sidecar to join")
    with plain_member(kafka, group, topic, identity):
        sidecar.wait_for_log("(?i)fenced")
    kafka.produce(topic, ["after"])
    assert app.wait_for_acks(1)[0].body == b"after"


def test_a_cooperative_member_keeps_its_partitions_while_it_commits_through_a_rebalance(
    kafka, app, make_sidecar
):
    topic, group = kafka.create_topic(partitions=3), unique("group")
    cooperative = {"partition.assignment.strategy": "cooperative-sticky"}
    sidecar = make_sidecar(kafka=cooperative, subscriptions=subscription(topic, app, group=group))
    wait_until(lambda: kafka.assignments(group), "the sidecar to join")

    def members_while_acking():
        kafka.produce(topic, [Record(unique("m"), partition=number) for number in range(3)])
        return len(kafka.assignments(group))

    # Each join lasts until the slow member's next heartbeat, so commits fall due meanwhile.
    with plain_member(kafka, group, topic, cooperative | {"heartbeat.interval.ms": 1000}):
        wait_until(lambda: members_while_acking() == 2, "two members")
        with plain_member(kafka, group, topic, cooperative):
            wait_until(lambda: members_while_acking() == 3, "three members")
    wait_until(lambda: kafka.lag(group, topic) == 0, "the commits")
    assert len(app.calls) == kafka.count(topic)
    assert "without this member" not in sidecar.log
