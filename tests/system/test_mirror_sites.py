"""Sites that all take writes: no loops, no namesakes, and readers that agree."""

import contextlib
import subprocess
import sys
import time

import pytest
import yaml

from harness import ROOT, Broker, Link, Record, outrider, wait_until
from mirroring import Site, mirror, mirror_status, wait_for_mirror


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("north")) as broker:
        yield Site.on("north", broker)


def wait_until_quiet(sidecars, topic):
    """Returns once no subscription has anything left to read."""

    def counts():
        return [site.kafka.count(topic) for site, _ in sidecars]

    def is_quiet():
        before = counts()
        for site, sidecar in sidecars:
            site.wait_until_mirrored(sidecar, topic)
        return counts() == before

    wait_until(is_quiet, "the mirrors to fall quiet")


def settled_values(sidecars, topic):
    wait_until_quiet(sidecars, topic)
    return [sorted(record.value for record in site.kafka.read(topic)) for site, _ in sidecars]


def test_two_sites_that_write_one_message_each_end_with_two(
    east, west, shared_topic, make_site_sidecar
):
    sidecars = [
        (near, make_site_sidecar(near, mirror(shared_topic, far.kafka.address)))
        for near, far in ((east, west), (west, east))
    ]
    for site, sidecar in sidecars:
        sidecar.publish(shared_topic, site.name, key="k", confirm="kafka").expect(200)

    assert settled_values(sidecars, shared_topic) == [[b"east", b"west"]] * 2
    assert [mirror_status(sidecar)["skipped"] for _, sidecar in sidecars] == [1, 1]


@pytest.mark.parametrize("steps", [[1], [1, 2]], ids=["ring", "full mesh"])
def test_three_sites_each_end_with_each_message_once(
    steps, east, west, north, shared_topic, make_site_sidecar
):
    sites = [east, west, north]
    north.kafka.create_topic(shared_topic)
    for site in sites:
        site.kafka.produce(shared_topic, [Record(site.name, "k")])
    sidecars = []
    for place, site in enumerate(sites):
        fars = [sites[(place + step) % 3] for step in steps]
        mirrors = [mirror(shared_topic, far.kafka.address, name=far.name) for far in fars]
        sidecars.append((site, make_site_sidecar(site, *mirrors)))

    assert settled_values(sidecars, shared_topic) == [[b"east", b"north", b"west"]] * 3
    assert all(r.header("outrider-origin") == r.value for r in north.kafka.read(shared_topic)[1:])


def test_a_new_record_with_the_headers_of_a_copy_is_mirrored(
    east, west, shared_topic, make_site_sidecar
):
    east.kafka.produce(shared_topic, ["order"])
    make_site_sidecar(east, mirror(shared_topic, west.kafka.address))
    (copy,) = west.kafka.read(shared_topic, 1)
    west.kafka.produce(shared_topic, [Record("invoice", headers=copy.headers)])
    make_site_sidecar(west, mirror(shared_topic, east.kafka.address))

    _, invoice = east.kafka.read(shared_topic, 2)
    assert (invoice.value, invoice.header("outrider-origin")) == (b"invoice", b"west")


def test_two_sites_with_one_name_are_refused_until_one_is_renamed(
    east, west, shared_topic, make_site_sidecar
):
    east.kafka.produce(shared_topic, ["first"])
    make_site_sidecar(east, mirror(shared_topic, west.kafka.address))
    west.kafka.read(shared_topic, 1)
    west.kafka.produce(shared_topic, ["second"])
    namesake = make_site_sidecar(west, mirror(shared_topic, east.kafka.address), site="east")

    assert "the same name" in wait_for_mirror(namesake, "refused")["error"]
    assert namesake.metric("outrider_mirror_refused") == 1
    namesake.stop()
    assert east.kafka.count(shared_topic) == 1

    namesake.configure(site="west")
    west.wait_until_mirrored(namesake.start(), shared_topic)
    assert [record.value for record in east.kafka.read(shared_topic)] == [b"first", b"second"]


def test_a_cluster_is_not_mirrored_into_itself_by_another_address(
    east, topic, link, make_site_sidecar
):
    east.kafka.produce(topic, ["once"])
    for brokers in (f"{east.kafka.address},", link.address):
        sidecar = make_site_sidecar(east, mirror(topic, brokers))
        assert "the cluster that it reads from" in wait_for_mirror(sidecar, "refused")["error"]
        sidecar.stop()
    assert east.kafka.count(topic) == 1


def test_two_clusters_with_one_cluster_id_are_told_apart(
    east, west, shared_topic, make_site_sidecar
):
    near_id, far_id = (site.kafka.admin.list_topics().cluster_id.encode() for site in (east, west))

    class Twin(Link):
        def _rewrite(self, reply, kind):
            return super()._rewrite(reply, kind).replace(far_id, near_id)

    east.kafka.produce(shared_topic, ["copied"])
    with contextlib.closing(Twin(west.kafka.address)) as twin:
        sidecar = make_site_sidecar(east, mirror(shared_topic, twin.address))
        east.wait_until_mirrored(sidecar, shared_topic)
    assert "one cluster id" in sidecar.log
    assert west.kafka.count(shared_topic) == 1


def test_a_message_looks_the_same_to_readers_on_both_sites(
    east, west, topic, app, make_site_sidecar
):
    west.kafka.create_topic(topic, config={"message.timestamp.type": "LogAppendTime"})
    east.kafka.produce(topic, [Record("plain", "k", [("h", "1")])])
    readers = [{"name": "pull", "topics": [topic]}, {"name": "push", "topics": [topic]}]
    readers[1]["push"] = app.url
    sidecars = [
        make_site_sidecar(east, mirror(topic, west.kafka.address), *readers),
        make_site_sidecar(west, *readers),
    ]

    def pull(sidecar):
        (message,) = sidecar.post("/v1/subscriptions/pull/pull", wait="50s").expect(200)["messages"]
        receipts = {"receipts": [message.pop("receipt")]}
        sidecar.post("/v1/subscriptions/pull/ack", json=receipts).expect(200)
        return message

    original, copy = map(pull, sidecars)
    assert original == copy
    assert (copy["site"], copy["headers"]) == ("east", [{"name": "h", "value": "1"}])
    app.wait_for_acks(2)
    for call in app.calls:
        seen = [call.header(f"Outrider-{name}") for name in ("Id", "Site", "Timestamp", "Headers")]
        assert seen == [copy["id"], "east", str(copy["timestamp"]), "h=1"]


def test_the_examples_readers_agree_after_writes_to_one_key_on_both_sites(
    east, west, shared_topic, make_site_sidecar, tmp_path
):
    now = int(time.time() * 1000)
    writes = {
        "east": [("tea", "1", 0), ("tea", "3", 2), ("jam", "1", 5), ("oil", None, 9)],
        "west": [("tea", "2", 1), ("jam", "2", 5), ("oil", "1", 8), ("rum", "not JSON", 3)],
    }
    settings = yaml.safe_load((ROOT / "examples" / "two_sites.yaml").read_text())
    subscriptions = [{**each, "topics": [shared_topic]} for each in settings["subscriptions"]]
    for site in (east, west):
        records = [Record(value, key, timestamp=now + at) for key, value, at in writes[site.name]]
        site.kafka.produce(shared_topic, records)

    with contextlib.ExitStack() as stack:
        sidecars = []
        for near, far in ((east, west), (west, east)):
            env = {"SITE": near.name, "NEAR": near.kafka.address, "FAR": far.kafka.address}
            placed = {"site": settings["site"], "kafka": settings["kafka"], "env": env}
            sidecars.append((near, make_site_sidecar(near, *subscriptions, **placed)))
            command = [sys.executable, ROOT / "examples" / "two_sites.py", sidecars[-1][1].url]
            output = stack.enter_context((tmp_path / near.name).open("w"))
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=output)).kill)
        wait_until_quiet(sidecars, shared_topic)

    for site in (east, west):
        lines = (tmp_path / site.name).read_text().splitlines()
        last = dict(line.split(" = ") for line in lines)
        assert last == {
            "tea": "3, from east",
            "jam": "2, from west",
            "oil": "deleted, from east",
            "rum": "'not JSON', from west",
        }


def check(tmp_path, *options, site="east", brokers="127.0.0.1:1", subscription):
    settings = {"app": "a", "site": site, "kafka": {"bootstrap.servers": brokers}}
    path = tmp_path / "outrider.yaml"
    path.write_text(yaml.safe_dump({**settings, "subscriptions": [subscription]}))
    return outrider("check", "--config", path, *options)


@pytest.mark.parametrize(
    ("site", "subscription", "words"),
    [
        (None, mirror("t", "127.0.0.1:2"), '"site" must name this site'),
        ("East 1", mirror("t", "127.0.0.1:2"), "lower-case letters"),
        ("east", mirror("t", "127.0.0.1:2", far_site="east"), "a site with the same name"),
        ("east", mirror("t", "127.0.0.1:1"), "a cluster into itself"),
        ("east", mirror("t", "127.0.0.1:2", push="http://127.0.0.1:3"), "in place of `push`"),
        ("east", mirror("t", None), "mirror.kafka.bootstrap.servers"),
        ("east", mirror("t", "", mirror={"kafka": {"bootstrap.servers": None}}), "far cluster's"),
        ("east", mirror("t", "", mirror={"kafka": {"acks": 1}}), "acks can only be all"),
    ],
)
def test_a_mirror_with_wrong_settings_does_not_start(site, subscription, words, tmp_path):
    result = check(tmp_path, site=site, subscription=subscription)
    assert result.returncode == 2
    assert words in result.stderr


def test_check_asks_the_far_cluster(east, west, topic, tmp_path):
    def ask(brokers):
        return check(tmp_path, brokers=east.kafka.address, subscription=mirror(topic, brokers))

    missing = ask(west.kafka.address)
    assert missing.returncode == 1
    assert f"FAILED  topic {topic} in the far cluster of out" in missing.stdout
    west.kafka.create_topic(topic)
    assert ask(west.kafka.address).returncode == 0
    itself = ask(f"{east.kafka.address},")
    assert itself.returncode == 1
    assert "it is the cluster that the mirror reads from" in itself.stdout


def test_requirements_cover_the_far_cluster_without_its_secrets(tmp_path):
    far = {"kafka": {"bootstrap.servers": "${UNSET}", "sasl.password": "${file:missing}"}}
    result = check(tmp_path, "--requirements", subscription=mirror("t", "", mirror=far))
    assert result.returncode == 0, result.stderr
    assert "Write on topic t in the far cluster of out" in " ".join(result.stdout.split())


def test_the_far_clusters_password_is_never_shown(east, west, topic, make_site_sidecar):
    settings = mirror(topic, west.kafka.address)
    login = {"sasl.mechanism": "PLAIN", "sasl.username": "east", "sasl.password": "far-secret"}
    settings["mirror"]["kafka"] |= {"security.protocol": "sasl_plaintext", **login}
    sidecar = make_site_sidecar(east, settings, log={"level": "debug"})

    wait_for_mirror(sidecar, "waiting")
    checked = outrider("check", "--config", sidecar.config_path, "--timeout", "2s")
    assert "FAILED  far cluster of out" in checked.stdout
    shown = [sidecar.log, sidecar.get("/v1/status").text, checked.stdout, checked.stderr]
    assert not any("far-secret" in text for text in shown)


def test_dev_mode_copies_nothing_to_a_real_cluster(east, west, shared_topic, make_site_sidecar):
    sidecar = make_site_sidecar(east, mirror(shared_topic, west.kafka.address), command=["dev"])
    sidecar.publish(shared_topic, "tried out").expect(202)
    wait_until(lambda: mirror_status(sidecar)["copied"] == 1, "a copy")
    assert west.kafka.count(shared_topic) == 0
