"""Settings from a file, from the environment and from arguments."""

import json
import re

import pytest

from consuming import subscription
from harness import outrider

NO_BROKER = "kafka.invalid:9092"  # Only for starts that are refused.
VALID = f"app: shop\nkafka:\n  bootstrap.servers: {NO_BROKER}\n"
SUBSCRIPTION = "subscriptions:\n  - name: orders\n    topics: [orders]\n"


def refusal(tmp_path, text, *arguments, env=None):
    path = tmp_path / "outrider.yaml"
    path.write_text(text)
    result = outrider("run", "--config", path, *arguments, env=env, cwd=tmp_path)
    assert result.returncode == 2, result
    assert not (tmp_path / "outrider-data").exists()
    return result.stdout + result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_works(kafka, topic, app, make_sidecar, encoding):
    sidecar = make_sidecar(start=False, subscriptions=subscription(topic, app))
    text = sidecar.config_path.read_text()
    sidecar.config_path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    sidecar.launch()
    sidecar.wait_until_ready().publish(topic, "hello").expect(202)
    assert app.wait_for_acks(1)[0].body == b"hello"


def test_two_variables_suffice_and_unknown_ones_are_ignored(kafka, topic, app_name, make_sidecar):
    env = {
        "OUTRIDER_APP": app_name,
        "OUTRIDER_BROKERS": kafka.address,
        "OUTRIDER_PORT": "tcp://127.0.0.1:7600",
        "OUTRIDER_SERVICE_HOST": "127.0.0.1",
    }
    sidecar = make_sidecar(app=None, kafka=None, env=env)
    sidecar.publish(topic, "hello", confirm="kafka").expect(200)
    assert sidecar.status()["app"] == app_name


def test_arguments_outrank_variables_which_outrank_the_file(tmp_path):
    path = tmp_path / "outrider.yaml"
    path.write_text("app: from-file\n")

    def dead_letter_topic(*arguments, **env):
        env["OUTRIDER_CONFIG"] = str(path)
        printed = outrider("check", "--requirements", *arguments, env=env).stdout
        return re.search(r"(\S+)\.dead-letters", printed)[1]

    assert dead_letter_topic() == "from-file"
    assert dead_letter_topic(OUTRIDER_APP="") == "from-file"
    assert dead_letter_topic(OUTRIDER_APP="from-variable") == "from-variable"
    assert dead_letter_topic("--set=app=from-set", OUTRIDER_APP="from-variable") == "from-set"


def test_a_subscription_can_be_changed_by_an_argument(kafka, topic, app, make_sidecar):
    make_sidecar(
        command=[
            "run",
            "--set",
            f"subscriptions.s.push={app.url}",
            "--set",
            f"subscriptions[0].topics={topic}",
        ],
        subscriptions=subscription("other"),
    )
    kafka.produce(topic, ["hello"])
    assert app.wait_for_acks(1)[0].body == b"hello"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("jornal:\n  path: x\n", 'line 4: unknown setting "jornal": the nearest is "journal"'),
        ("journal:\n  max_size: lots\n", 'line 5: journal.max_size: "lots" is not a size'),
        (SUBSCRIPTION + "    concurency: 2\n", 'line 7: .*"subscriptions.orders.concurrency"'),
        (SUBSCRIPTION + "    order: random\n", "line 7: .*one of key, partition, none"),
        (SUBSCRIPTION + "    push: orders\n", "line 7: subscriptions.orders.push: "),
        (SUBSCRIPTION + "  - {name: orders, topics: [other]}\n", "orders"),
        ("  sasl.usernme: me\n", "line 4: kafka.sasl.usernme: .*sasl.username"),
        ("  acks: 1\n", "line 4: kafka.acks: "),
        ("listen: nowhere\n", "line 4: listen: "),
        ("listen: 0.0.0.0:0\n", "needs a token"),
        ("shutdown: {timeout: 5s, linger: 5s}\n", "line 4: shutdown: linger .* shorter"),
        ("app: other\n", "line 4: app is set twice"),
        ("token: ${NOT_SET}\n", "line 4: token: .*NOT_SET is not set"),
    ],
)
def test_a_wrong_setting_stops_the_start_with_its_line_and_cause(tmp_path, text, expected):
    assert re.search(expected, refusal(tmp_path, VALID + text))


def test_run_refuses_to_start_without_an_app_or_brokers(tmp_path):
    assert "OUTRIDER_APP" in refusal(tmp_path, "")
    assert "OUTRIDER_BROKERS" in refusal(tmp_path, "app: shop\n")
    assert "not a name" in refusal(tmp_path, VALID, "--set", "app=my shop")


@pytest.mark.parametrize("name", ["absent.yaml", "."])
def test_a_file_that_cannot_be_read_is_named(tmp_path, name):
    result = outrider("run", "--config", tmp_path / name)
    assert result.returncode == 2
    assert f"cannot read {tmp_path / name}" in result.stderr


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("  sasl.pasword: hunter2\n", []),
        ("  sasl.password hunter2\n", []),
        ("  socket.timeout.ms: ${SECRET}\n", []),
        ('token: "hunter2\\n2"\n', []),
        (SUBSCRIPTION + "    push: ftp://me:${SECRET}@localhost/\n", []),
        ("", ["--set", "token", "hunter2"]),
        ("", ["--token=hunter2"]),
    ],
)
def test_a_refusal_repeats_no_secret(tmp_path, text, arguments):
    assert "hunter2" not in refusal(tmp_path, VALID + text, *arguments, env={"SECRET": "hunter2"})


def test_a_secret_from_a_file_works_and_is_never_shown(tmp_path, make_sidecar):
    secret = "hunter2: #{not-yaml"
    (tmp_path / "token").write_text(f"{secret}\n")
    sidecar = make_sidecar(token=f"${{file:{tmp_path}/token}}", log={"level": "debug"})
    sidecar.get("/v1/status").problem(401)
    sidecar.default_headers["Authorization"] = f"Bearer {secret}"
    shown = json.dumps(sidecar.status()) + sidecar.ops.get("/metrics").text + sidecar.log
    assert "hunter2" not in shown


@pytest.mark.parametrize(
    ("env", "journal", "status"),
    [
        ({}, {}, 202),
        ({"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, {}, 200),
        ({"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, {"ephemeral": False}, 202),
        ({"OUTRIDER_DEFAULT_EPHEMERAL": "true"}, {}, 200),
        ({"OUTRIDER_DEFAULT_EPHEMERAL": "true"}, {"ephemeral": False}, 202),
    ],
)
def test_a_containers_disk_is_not_trusted_by_default(topic, make_sidecar, env, journal, status):
    make_sidecar(env=env, journal=journal).publish(topic, "hello").expect(status)


@pytest.mark.parametrize(
    ("line", "command"),
    [("journal.ephemeral:\n", ["run"]), ("", ["run", "--set", "journal.ephemeral="])],
    ids=["file", "argument"],
)
@pytest.mark.parametrize(
    "env",
    [{"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, {"OUTRIDER_DEFAULT_EPHEMERAL": "true"}],
    ids=["pod", "image"],
)
def test_a_blank_setting_does_not_make_a_containers_disk_trusted(
    topic, make_sidecar, env, line, command
):
    sidecar = make_sidecar(start=False, command=command, env=env)
    sidecar.config_path.write_text(sidecar.config_path.read_text() + line)
    sidecar.launch()
    sidecar.wait_until_ready().publish(topic, "hello").expect(200)


def test_json_logs_are_one_object_a_line(make_sidecar):
    sidecar = make_sidecar(log={"format": "json"})
    sidecar.stop()
    events = [json.loads(line) for line in sidecar.log.splitlines()]
    assert all(event.keys() == {"time", "level", "message"} for event in events)
    assert "stopped" in [event["message"] for event in events]
