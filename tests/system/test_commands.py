"""The command line: help, dev, check and drain. test_life_cycle.py has quiesce."""

import re

import pytest

from consuming import subscription
from harness import Kafka, outrider, unique

COMMANDS = ["run", "dev", "check", "drain", "quiesce", "settings"]


def test_help_lists_every_command_and_each_has_its_own():
    overview = outrider("--help")
    assert overview.returncode == 0
    for command in COMMANDS:
        assert re.search(rf"^  {command} ", overview.stdout, re.M)
        own = outrider(command, "--help")
        assert own.returncode == 0
        assert own.stdout.startswith(f"Usage: outrider {command} ")
        assert outrider("help", command).stdout == own.stdout


def test_the_version_is_printed():
    result = outrider("--version")
    assert result.returncode == 0
    assert re.match(r"outrider \d+\.\d+\.\d+ ", result.stdout)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "Usage: outrider COMMAND"),
        (["drian"], 'the nearest is "drain"'),
        (["\x1b[2J"], r'"\x1b[2J"'),
        (["--config", "f", "run"], "the command comes first"),
        (["run", "--confg", "f"], "the nearest is --config"),
        (["run", "--config"], "--config needs a value"),
        (["run", "--config", "f", "--config", "g"], "--config once"),
        (["run", "outrider.yaml"], "--config FILE"),
        (["run", "--set", "app"], "NAME=VALUE"),
        (["check", "--requirements=yes"], "takes no value"),
        (["check", "--requirements", "--set", "app=a", "--topic", "a b"], "--topic: "),
        (["check", "--requirements", "--set", "app=a", "--set", "kafka.acks=0"], "kafka.acks: "),
        (["quiesce", "--timeout", "5"], "not a duration"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, expected):
    result = outrider(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert expected in result.stderr


def test_a_port_that_is_taken_stops_the_start(sidecar, make_sidecar):
    second = make_sidecar(start=False, ops_listen=sidecar.ops.address)
    second.launch()
    assert second.wait() == 1
    assert re.search(f"cannot start: ops_listen: .*{sidecar.ops.address}", second.log)


def test_dev_delivers_without_kafka_and_leaves_nothing_behind(tmp_path, app, link, make_sidecar):
    link.cut()
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    sidecar = make_sidecar(
        command=["dev"],
        brokers=link.address,
        kafka={"security.protocol": "SASL_SSL", "sasl.password": "${NOT_SET}"},
        subscriptions=subscription("orders", app),
        env={"TMPDIR": str(scratch), "KUBERNETES_SERVICE_HOST": "127.0.0.1"},
        app=None,
    )
    sidecar.publish("orders", "hello").expect(202)
    assert app.wait_for_acks(1)[0].body == b"hello"
    assert "nothing lasts" in sidecar.log
    broker = Kafka(sidecar.wait_for_log(r"broker at (\S+)")[1])
    assert "orders" in broker.admin.list_topics(timeout=30).topics
    assert any(scratch.iterdir())
    sidecar.stop()
    assert not any(scratch.iterdir())
    assert not sidecar.journal_path.exists()


def test_requirements_are_printed_without_kafka_or_its_secrets(make_sidecar):
    sidecar = make_sidecar(
        start=False,
        app="shop",
        kafka={"bootstrap.servers": None, "sasl.password": "${NOT_SET}"},
        subscriptions=[
            {"name": "a", "topics": ["orders", "refunds"]},
            {"name": "b", "topics": ["orders"], "group": "old"},
        ],
    )
    result = outrider(
        "check", "--requirements", "--topic", "bills", "--config", sidecar.config_path
    )
    assert result.returncode == 0, result.stderr
    assert re.findall(r"^  (\w+) +on (\w+) (\S+)$", result.stdout, re.M) == [
        ("Write", "topic", "bills"),
        ("Read", "topic", "orders"),
        ("Read", "topic", "refunds"),
        ("Read", "topic", "shop.dead-letters"),
        ("Write", "topic", "shop.dead-letters"),
        ("DescribeConfigs", "topic", "shop.dead-letters"),
        ("Create", "topic", "shop.dead-letters"),
        ("Read", "group", "shop.a"),
        ("Read", "group", "old"),
    ]


def test_check_passes_a_sound_set_up_and_changes_nothing(kafka, topic, make_sidecar):
    sidecar = make_sidecar(start=False, subscriptions=subscription(topic))
    result = outrider("check", "--config", sidecar.config_path, "--timeout", "1m")
    assert result.returncode == 0, result
    assert re.search(rf"ok +topic {topic}: 1 partition$", result.stdout, re.M)
    assert re.search(rf"ok +group {sidecar.app}.s", result.stdout)
    assert kafka.partitions(f"{sidecar.app}.dead-letters") == []
    assert not sidecar.journal_path.exists()


def test_check_names_every_fault_in_kafka(kafka, topic, make_sidecar):
    consumed, published = unique("missing"), unique("missing")
    sidecar = make_sidecar(
        start=False,
        subscriptions=subscription(consumed),
        dead_letters={"topic": topic},
    )
    arguments = ["--config", sidecar.config_path, "--topic", published, "--timeout", "1m"]
    result = outrider("check", *arguments)
    assert result.returncode == 1
    assert re.findall(r"FAILED +topic (\S+):", result.stdout) == [published, consumed, topic]
    assert "dead letters would expire" in result.stdout


def test_check_fails_when_kafka_cannot_be_reached(link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(start=False, brokers=link.address)
    result = outrider("check", "--config", sidecar.config_path, "--timeout", "500ms")
    assert result.returncode == 1
    assert f"FAILED  Kafka at {link.address}: " in result.stdout


def drain(sidecar, timeout="1m"):
    return outrider("drain", "--config", sidecar.config_path, "--timeout", timeout)


def test_drain_succeeds_only_once_kafka_has_everything(kafka, topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(brokers=link.address)
    sidecar.publish_batch({"topic": topic, "key": "k", "value": n} for n in range(500)).expect(202)
    sidecar.kill()

    result = drain(sidecar, "300ms")
    assert result.returncode == 3
    assert "0 of 500 sent; 500 unsent" in result.stdout

    link.heal()
    result = drain(sidecar)
    assert result.returncode == 0, result
    assert result.stdout.endswith("500 sent; nothing is left\n")
    assert drain(sidecar).stdout == "0 sent; nothing is left\n"
    assert [int(record.value) for record in kafka.read(topic)] == list(range(500))


def test_drain_counts_a_delayed_message_as_left(kafka, topic, sidecar):
    sidecar.publish(topic, "later", headers={"Outrider-Delay": "1h"}).expect(202)
    sidecar.stop()
    result = drain(sidecar, "300ms")
    assert result.returncode == 3
    assert "0 unsent and 1 delayed" in result.stdout
    assert kafka.count(topic) == 0


def test_drain_sends_a_delayed_message_that_falls_due(kafka, topic, link, make_sidecar):
    link.cut()
    sidecar = make_sidecar(brokers=link.address)
    sidecar.publish(topic, "soon", headers={"Outrider-Delay": "1s"}).expect(202)
    sidecar.kill()
    link.heal()
    assert drain(sidecar).returncode == 0
    assert [record.value for record in kafka.read(topic)] == [b"soon"]


def test_drain_refuses_a_journal_that_is_in_use(sidecar):
    result = drain(sidecar)
    assert result.returncode == 1
    assert str(sidecar.journal_path) in result.stderr


def test_a_mistyped_path_does_not_pass_as_drained(make_sidecar):
    sidecar = make_sidecar(start=False)
    result = drain(sidecar)
    assert result.returncode == 1
    assert "there is no journal" in result.stderr
    assert not sidecar.journal_path.exists()


def test_a_mount_point_without_its_volume_does_not_pass_as_drained(make_sidecar):
    sidecar = make_sidecar(start=False)
    sidecar.journal_path.mkdir(parents=True)
    result = drain(sidecar)
    assert result.returncode == 1
    assert "there is no journal" in result.stderr
    assert not any(sidecar.journal_path.iterdir())
