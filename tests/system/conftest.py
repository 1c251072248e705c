"""Fixtures over the harness. docs/development.md lists them."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from harness import App, Broker, Clock, Kafka, Link, Port, Sidecar, unique, wait_until
from harness.sidecar import merged
from mirroring import Site

BROKERS = "OUTRIDER_TEST_BROKERS"
SIDECARS = pytest.StashKey[list[Sidecar]]()
LOG_LINES_SHOWN = 60


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    """Launches the shared broker before the parallel workers, which inherit its address."""
    if os.environ.get(BROKERS) or session.config.option.collectonly:
        return
    directory = tempfile.TemporaryDirectory(prefix="outrider-kafka-")
    broker = Broker(Path(directory.name))
    session.config.add_cleanup(directory.cleanup)
    session.config.add_cleanup(broker.close)
    broker.launch()
    os.environ[BROKERS] = broker.address


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the users of `spare_broker` on one worker, and starts long tests first."""
    for item in items:
        if "spare_broker" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spare_broker"))
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    # By the end of a teardown the logs are gone, so Sidecar.close quotes them itself.
    if report.failed and report.when != "teardown":
        for sidecar in item.stash.get(SIDECARS, []):
            if not sidecar.directory.exists():  # A fixture failed after it was cleaned up.
                continue
            tail = "\n".join(sidecar.log.splitlines()[-LOG_LINES_SHOWN:])
            report.sections.append((f"log of {sidecar.directory}", tail))
    return report


@pytest.fixture(scope="session")
def _shared_kafka():
    kafka = Kafka(os.environ[BROKERS])
    kafka.wait_until_ready()
    return kafka


@pytest.fixture
def app_name():
    return unique("app")


@pytest.fixture
def kafka(_shared_kafka, app_name):
    """Clients of the shared broker, which a test must not disturb."""
    yield _shared_kafka
    _shared_kafka.delete_topics(f"{app_name}.dead-letters", *_shared_kafka.created_topics)
    _shared_kafka.created_topics.clear()


@pytest.fixture
def topic(kafka):
    """A new topic with one partition."""
    return kafka.create_topic()


@pytest.fixture
def stored(kafka, topic):
    """Gives all that a sidecar has put, or was about to put, in `topic`."""

    def read(sidecar):
        last = unique("last").encode()
        sidecar.publish(topic, last, confirm="kafka", wait="50s").expect(200)
        sidecar.wait_until_drained()
        return [record for record in kafka.read(topic) if record.value != last]

    return read


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path)


@pytest.fixture
def link(kafka):
    """A way to the shared broker that the test may cut or freeze."""
    with contextlib.closing(Link(kafka.address)) as link:
        yield link


@pytest.fixture(scope="session")
def _spare_broker(tmp_path_factory):
    with contextlib.closing(Broker(tmp_path_factory.mktemp("spare-broker"))) as broker:
        yield broker


@pytest.fixture
def spare_broker(_spare_broker):
    """A running broker that the test may freeze, stop or kill. A `link` is far cheaper."""
    if _spare_broker.running:
        _spare_broker.resume()
    else:
        _spare_broker.start()
    return _spare_broker


@pytest.fixture
def make_app():
    with contextlib.ExitStack() as stack:
        yield lambda answer=None: stack.enter_context(contextlib.closing(App(answer))).start()


@pytest.fixture
def app(make_app):
    """A running application that acks everything until its `answer` is replaced."""
    return make_app()


@pytest.fixture
def make_sidecar(request, tmp_path, kafka, app_name):
    """Starts a pod of this test's application. Other keywords are top-level settings."""
    sidecars = request.node.stash.setdefault(SIDECARS, [])
    # Set up first, these are torn down last, so that the sidecars stop in a working world.
    for name in {"link", "far_link", "make_app", "spare_broker"} & set(request.fixturenames):
        request.getfixturevalue(name)

    def make(*, brokers=None, start=True, command=("run",), env=None, wrapper=(), **settings):
        defaults = {
            "app": app_name,
            "kafka": {"bootstrap.servers": brokers or kafka.address},
            "shutdown": {"timeout": "10s"},
        }
        if settings.get("subscriptions"):
            # A group notices a killed or a new member in these times, not in 45 s and 3 s.
            defaults["kafka"] |= {"session.timeout.ms": 6000, "heartbeat.interval.ms": 200}
        directory = tmp_path / f"sidecar-{len(sidecars) + 1}"
        settings = merged(defaults, settings)
        sidecar = Sidecar(directory, settings, command=command, env=env, wrapper=wrapper)
        sidecars.append(sidecar)
        stack.callback(sidecar.close)
        return sidecar.start() if start else sidecar

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def sidecar(make_sidecar):
    """A running sidecar without subscriptions."""
    return make_sidecar()


@pytest.fixture
def east(kafka):
    return Site("east", kafka)


@pytest.fixture
def west(spare_broker):
    return Site.on("west", spare_broker)


@pytest.fixture
def shared_topic(east, west, topic):
    """A topic of one partition on both sites."""
    return west.kafka.create_topic(topic)


@pytest.fixture
def far_link(west):
    with contextlib.closing(Link(west.kafka.address)) as link:
        yield link


@pytest.fixture
def make_site_sidecar(make_sidecar):
    def make(near, *subscriptions, **settings):
        defaults = {"site": near.name, "brokers": near.kafka.address}
        return make_sidecar(subscriptions=[*subscriptions], **defaults | settings)

    return make


@pytest.fixture
def scrape(topic, app, make_sidecar):
    """The metrics of a sidecar with every feature on. Its database and far cluster are down."""
    down = Port()
    far = {"kafka": {"bootstrap.servers": down.address}}
    sidecar = make_sidecar(
        site="east",
        outbox={"url": f"postgresql://{down.address}/shop"},
        shutdown={"timeout": "1s"},
        subscriptions=[
            {"name": "s", "topics": [topic], "push": app.url},
            {"name": "m", "topics": [topic], "mirror": far},
        ],
    )
    sidecar.publish(topic, "hello", key="a-key").expect(202)
    app.wait_for_acks(1)
    wait_until(lambda: "\noutrider_dead_letters " in sidecar.ops.get("/metrics").text, "a count")
    yield sidecar.ops.get("/metrics").text
    sidecar.stop()
    down.release()
