"""The real binary, run with the settings, arguments, hooks and probes that the chart renders."""

import contextlib
import re

import pytest
import yaml

from consuming import subscription
from deployment import Program, not_under_sanitizers, render
from harness import BINARY, ROOT, Client, Port, outrider, values, wait_until

pytestmark = not_under_sanitizers


class Container:
    """Does a kubelet's part, with a folder for each volume, and loopback for the pod's network."""

    def __init__(self, directory, release, kind, secrets=None):
        pod = release.pod(kind)
        self.spec = (pod.get("initContainers") or pod["containers"])[0]
        self.directory = directory
        self.mounts = {m["mountPath"]: directory / m["name"] for m in self.spec["volumeMounts"]}
        for folder in self.mounts.values():
            folder.mkdir(exist_ok=True)
        config_map = release.one("ConfigMap")
        sources = {config_map["metadata"]["name"]: config_map["data"], **(secrets or {})}
        for volume in pod["volumes"]:
            name = volume.get("configMap", {}).get("name") or volume.get("secret", {}).get(
                "secretName"
            )
            for key, text in sources[name].items() if name else ():
                (directory / volume["name"] / key).write_text(self.placed(text))
        # The first two are what every pod, and the image, add.
        self.env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "OUTRIDER_DEFAULT_EPHEMERAL": "true"}
        self.env |= {each["name"]: self.placed(each["value"]) for each in self.spec["env"]}
        self.arguments = [self.placed(word) for word in self.spec["args"]]

    def placed(self, text):
        text = re.sub("|".join(self.mounts), lambda path: str(self.mounts[path[0]]), text)
        return text.replace("0.0.0.0:", "127.0.0.1:")

    def passes(self, probe):
        request = self.spec[probe]["httpGet"]
        (port,) = (p["containerPort"] for p in self.spec["ports"] if p["name"] == request["port"])
        with contextlib.suppress(OSError):
            return Client(f"127.0.0.1:{port}").get(request["path"]).status == 200

    @contextlib.contextmanager
    def started(self):
        with Program(self.directory, [BINARY, *self.arguments], self.env) as program:
            wait_until(lambda: self.passes("startupProbe"), "the startup probe")
            yield program

    def pre_stop(self):
        name, *arguments = self.spec["lifecycle"]["preStop"]["exec"]["command"]
        assert name == "outrider"
        return outrider(*arguments, env=self.env)


@pytest.fixture
def config(link, app_name):
    api, ops = Port(), Port()
    yield {
        "app": app_name,
        "listen": api.address,
        "ops_listen": f"0.0.0.0:{ops.number}",
        "kafka": {"bootstrap.servers": link.address},
    }
    api.release()
    ops.release()


def api_of(release, kind):
    (variable,) = release.pod(kind)["containers"][0]["env"]
    assert variable["name"] == "OUTRIDER_URL"
    return Client(variable["value"].removeprefix("http://"))


def test_a_pod_starts_delivers_quiesces_and_stops(tmp_path, config, kafka, topic, app):
    config |= {
        "token": "${file:/run/secrets/api/token}",
        "limits": {"request_size": 20_000_000},
        "subscriptions": subscription(topic, app),
    }
    release = render(config=config, secrets=["api"])
    container = Container(tmp_path, release, "StatefulSet", {"api": {"token": "open-sesame"}})
    api = api_of(release, "StatefulSet")
    api.default_headers["Authorization"] = "Bearer open-sesame"

    with container.started() as sidecar:
        api.post(f"/v1/topics/{topic}/messages", "first").expect(202)
        app.wait_for_acks(1)

        assert container.pre_stop().returncode == 0
        assert api.get("/v1/status").expect(200)["state"] == "quiesced"
        assert container.passes("readinessProbe")
        api.post(f"/v1/topics/{topic}/messages", "last").expect(202)
        sidecar.terminate()
        assert sidecar.wait() == 0

    assert values(kafka.read(topic)) == [b"first", b"last"]
    assert len(app.calls) == 1


def test_a_pod_without_a_claim_acks_only_what_kafka_has_even_amid_an_upgrade_to_claims(
    tmp_path, config, kafka, topic
):
    release = render(config=config, workload={"kind": "Deployment"})
    release.one("ConfigMap")["data"] = render(config=config).one("ConfigMap")["data"]
    assert release.settings["journal"]["ephemeral"] is False

    with Container(tmp_path, release, "Deployment").started():
        api_of(release, "Deployment").post(f"/v1/topics/{topic}/messages", "paid").expect(200)

    assert values(kafka.read(topic)) == [b"paid"]


def test_the_drain_job_sends_what_a_removed_pod_left(tmp_path, config, kafka, topic, link):
    release = render(config=config, drain={"ordinals": [1], "timeout": "60s"})
    pod, job = Container(tmp_path, release, "StatefulSet"), Container(tmp_path, release, "Job")
    link.cut()
    with pod.started():
        api_of(release, "StatefulSet").post(f"/v1/topics/{topic}/messages", "left").expect(202)
        assert pod.passes("livenessProbe") and pod.passes("readinessProbe")
        assert outrider(*job.arguments, env=job.env).returncode == 1, "the pod still has it"

    link.heal()

    assert outrider(*job.arguments, env=job.env).returncode == 0
    assert values(kafka.read(topic)) == [b"left"]


@pytest.mark.parametrize(
    ("example", "kind", "secrets"),
    [
        ("billing", "StatefulSet", {"kafka-login": {"password": "p"}}),
        ("outbox", "Deployment", {"database": {"url": "postgresql://shop:p@127.0.0.1/shop"}}),
        ("mirror", "Deployment", {"kafka-west": {"password": "p"}}),
    ],
)
def test_the_examples_of_values_make_valid_settings(tmp_path, example, kind, secrets):
    given = yaml.safe_load((ROOT / f"examples/kubernetes/{example}.yaml").read_text())
    container = Container(tmp_path, render(**given), kind, secrets)
    result = outrider("check", "--requirements", env=container.env)
    assert result.returncode == 0, result.stderr
