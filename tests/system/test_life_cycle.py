"""Probes, status and metrics; quiesce; and the stop."""

import contextlib
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from consuming import subscription
from harness import HANG, Port, Record, outrider, wait_until

# Far beyond the tests' patience, so a stop that waits it out fails without any timing.
NEVER = {"timeout": "1h"}


def quiesce(sidecar, *arguments):
    return outrider("quiesce", *sidecar.client_options, *arguments)


@pytest.fixture
def release(app):
    """The application holds each call until this is set."""
    event = threading.Event()
    app.answer = lambda call: event.wait() and 200
    yield event
    event.set()


def test_the_ops_port_serves_probes_and_metrics_and_nothing_else(topic, sidecar):
    for path in ["/healthz", "/readyz", "/metrics"]:
        assert sidecar.ops.get(path, {"Host": "pod.example:7601"}).status == 200
    for path in ["/v1/status", "/v1/dead-letters", "/v1/subscriptions", "/"]:
        sidecar.ops.get(path).problem(404)
    for path in ["/v1/quiesce", f"/v1/topics/{topic}/messages"]:
        sidecar.ops.post(path).problem(404)
    assert sidecar.get("/healthz").status == sidecar.get("/readyz").status == 200


@pytest.mark.parametrize("fault", ["cut", "freeze"])
def test_it_starts_ready_and_stops_whatever_kafka_does(topic, app, link, make_sidecar, fault):
    getattr(link, fault)()
    sidecar = make_sidecar(
        brokers=link.address, subscriptions=subscription(topic, app), shutdown=NEVER
    )
    assert sidecar.ops.get("/healthz").status == 200
    assert sidecar.status()["state"] == "running"
    sidecar.stop()


def test_status_covers_every_part(topic, app, make_sidecar):
    sidecar = make_sidecar(subscriptions=subscription(topic, app))
    status = sidecar.status()
    assert (status["app"], status["state"]) == (sidecar.app, "running")
    assert all(status[part] for part in ["journal", "publish", "kafka", "dead_letters", "http"])
    assert [subscription["name"] for subscription in status["subscriptions"]] == ["s"]


def test_quiesce_finishes_calls_commits_and_leaves_but_still_publishes(
    kafka, topic, app, release, make_sidecar
):
    sidecar = make_sidecar(subscriptions=subscription(topic, app), shutdown=NEVER)
    group = f"{sidecar.app}.s"
    kafka.produce(topic, [Record("in flight", key="k"), Record("waiting", key="k")])
    app.wait_for_calls(1)

    with ThreadPoolExecutor() as pool:
        command = pool.submit(quiesce, sidecar)
        wait_until(lambda: sidecar.status()["state"] == "quiescing", "the quiesce to start")
        assert not command.done()
        release.set()
        assert command.result().returncode == 0
    assert kafka.committed(group, topic)[0].offset == 1
    wait_until(lambda: kafka.assignments(group) == [], "the group to be empty", timeout=5)

    sidecar.publish(topic, "after", confirm="kafka").expect(200)
    assert sidecar.ops.get("/readyz").status == 200
    assert sidecar.status()["state"] == "quiesced"
    assert quiesce(sidecar).returncode == 0
    sidecar.stop()
    assert [call.body for call in app.calls] == [b"in flight"]


def test_quiesce_cuts_a_call_that_outlasts_its_timeout(kafka, topic, app, make_sidecar):
    app.answer = lambda call: HANG
    sidecar = make_sidecar(subscriptions=subscription(topic, app, timeout="10m"), shutdown=NEVER)
    kafka.produce(topic, ["stuck"])
    app.wait_for_calls(1)
    assert quiesce(sidecar, "--timeout", "1s").returncode == 0
    assert kafka.lag(f"{sidecar.app}.s", topic) == 1


def test_quiesce_reaches_a_unix_socket_with_the_token(tmp_path_factory, make_sidecar):
    sidecar = make_sidecar(listen=f"unix:{tmp_path_factory.mktemp('s')}/api", token="hunter2")
    refused = quiesce(sidecar, "--set", "token=wrong")
    assert refused.returncode == 1
    assert "401" in refused.stderr
    assert outrider("quiesce", "--config", sidecar.config_path).returncode == 0


def test_quiesce_exits_with_2_for_a_timeout_that_the_sidecar_refuses(sidecar):
    assert quiesce(sidecar, "--timeout", "2d").returncode == 2
    assert sidecar.status()["state"] == "running"


def test_quiesce_fails_when_no_sidecar_runs():
    port = Port()
    result = outrider("quiesce", "--set", f"listen={port.address}")
    port.release()
    assert result.returncode == 1
    assert f"no answer from a sidecar at {port.address}" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_with_nothing_to_do_it_stops_without_waiting(kafka, topic, app, make_sidecar, number):
    sidecar = make_sidecar(subscriptions=subscription(topic, app), shutdown=NEVER)
    sidecar.publish(topic, "hello").expect(202)
    app.wait_for_acks(1)
    sidecar.signal(number)
    assert sidecar.wait() == 0
    assert "nothing is left" in sidecar.log
    assert kafka.lag(f"{sidecar.app}.s", topic) == 0


def test_within_linger_a_publish_is_accepted_and_no_delivery_starts(
    kafka, topic, app, make_sidecar
):
    sidecar = make_sidecar(
        subscriptions=subscription(topic, app), shutdown={**NEVER, "linger": "30m"}
    )
    sidecar.publish(topic, "before").expect(202)
    app.wait_for_acks(1)
    sidecar.terminate()
    wait_until(lambda: kafka.assignments(f"{sidecar.app}.s") == [], "the group to be empty")

    sidecar.publish(topic, "lingering").expect(202)
    kafka.read(topic, at_least=2)
    assert sidecar.status()["state"] == "stopping"
    assert sidecar.ops.get("/readyz").status == 200
    sidecar.stop()
    assert [call.body for call in app.calls] == [b"before"]


def test_linger_ends_by_itself(make_sidecar):
    make_sidecar(shutdown={**NEVER, "linger": "200ms"}).stop()


def test_a_call_in_flight_at_sigterm_can_still_publish(kafka, topic, app, release, make_sidecar):
    results = kafka.create_topic()
    sidecar = make_sidecar(subscriptions=subscription(topic, app), shutdown=NEVER)
    kafka.produce(topic, ["order"])
    app.wait_for_calls(1)
    sidecar.terminate()
    sidecar.wait_for_log("stopping within")
    sidecar.publish(results, "invoice").expect(202)
    release.set()
    assert sidecar.wait() == 0
    assert kafka.count(results) == 1
    assert kafka.lag(f"{sidecar.app}.s", topic) == 0


def test_a_stop_waits_for_kafka_to_take_the_backlog(kafka, topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(brokers=link.address, shutdown=NEVER)
    sidecar.publish_batch({"topic": topic, "value": n} for n in range(100)).expect(202)
    sidecar.terminate()
    wait_until(lambda: sidecar.ops.get("/readyz").status == 503, "the API to close")
    assert sidecar.ops.get("/healthz").status == 200
    link.heal()
    assert sidecar.wait() == 0
    assert kafka.count(topic) == 100


def test_a_stop_under_load_leaves_nothing_accepted_behind(kafka, topic, make_sidecar):
    sidecar = make_sidecar(shutdown=NEVER)
    accepted = []

    def publish_until_refused():
        with contextlib.suppress(OSError):
            for n in itertools.count():
                response = sidecar.publish(topic, str(n))
                if response.status != 202:
                    response.problem(503)
                    return
                accepted.append(response.json()["id"])

    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(publish_until_refused) for _ in range(8)]
        wait_until(lambda: len(accepted) > 500, "a load")
        sidecar.stop()
    for client in clients:
        client.result()
    assert sorted(record.id for record in kafka.read(topic)) == sorted(accepted)


def test_at_its_timeout_a_stop_says_what_is_left_and_loses_none(kafka, topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(brokers=link.address, shutdown={"timeout": "500ms"})
    sidecar.publish_batch({"topic": topic, "value": n} for n in range(3)).expect(202)
    sidecar.publish(topic, "later", headers={"Outrider-Delay": "1h"}).expect(202)
    sidecar.stop()
    assert "3 unsent and 1 delayed messages are left" in sidecar.log
    link.heal()
    sidecar.start()
    assert len(kafka.read(topic, at_least=3)) == 3


@pytest.mark.parametrize("waiting_for", ["a call", "kafka"])
def test_a_second_signal_hurries(kafka, topic, app, link, make_sidecar, waiting_for):
    app.answer = lambda call: HANG if waiting_for == "a call" else 200
    subscriptions = subscription(topic, app, timeout="10m")
    sidecar = make_sidecar(brokers=link.address, subscriptions=subscriptions, shutdown=NEVER)
    kafka.produce(topic, ["hello"])
    app.wait_for_calls(1)
    link.freeze()
    sidecar.publish(topic, "unsent").expect(202)
    sidecar.terminate()
    sidecar.wait_for_log("stopping within")
    sidecar.stop()
    assert "1 unsent" in sidecar.log


def test_a_broken_pipe_does_not_end_it(sidecar):
    sidecar.signal(signal.SIGPIPE)
    assert sidecar.ops.get("/healthz").status == 200
