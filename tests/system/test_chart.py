"""What the chart derives from its values, and what it refuses."""

import json
import re

import pytest
import yaml

from deployment import (
    CHART,
    Release,
    attempt,
    not_under_sanitizers,
    parent_chart,
    render,
    run,
    with_an_app,
)
from harness import ROOT, outrider

pytestmark = not_under_sanitizers

MIB = 1 << 20
DEPLOYMENT = {"workload": {"kind": "Deployment"}}


def journal_volume(pod):
    return next((each for each in pod["volumes"] if each["name"] == "outrider-journal"), None)


def test_the_chart_passes_lint_and_has_the_version_of_the_binary():
    run("helm", "lint", "--strict", CHART, "-f", ROOT / "examples/kubernetes/billing.yaml")
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert version in outrider("--version").stdout.split()


def test_by_default_each_pod_has_a_claim_that_is_never_deleted():
    release = render()
    spec = release.one("StatefulSet")["spec"]
    assert spec["volumeClaimTemplates"][0]["metadata"]["name"] == "outrider-journal"
    assert set(spec["persistentVolumeClaimRetentionPolicy"].values()) == {"Retain"}
    assert journal_volume(release.pod()) is None
    assert release.settings["journal"]["ephemeral"] is False


@pytest.mark.parametrize(
    ("kind", "persistent"), [("Deployment", None), ("Job", None), ("StatefulSet", False)]
)
def test_a_volume_that_dies_with_the_pod_makes_the_journal_ephemeral(kind, persistent):
    release = render(workload={"kind": kind}, journal={"persistent": persistent, "size": "1Gi"})
    assert journal_volume(release.pod(kind))["emptyDir"] == {"sizeLimit": "1Gi"}
    assert release.settings["journal"]["ephemeral"] is True


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({**DEPLOYMENT, "config": {"journal": {"ephemeral": False}}}, "dies with the pod"),
        ({**DEPLOYMENT, "config": {"journal.ephemeral": "off"}}, "dies with the pod"),
        ({**DEPLOYMENT, "journal": {"persistent": True}}, "no claim for each pod"),
        ({"config": {"journal": {"path": "/tmp"}}}, "follows from the volume"),
        ({"config": {"journal.max_size": "9GiB"}}, "follows from the volume"),
        ({"journal": {"size": "256Mi"}}, "too little room"),
        ({"pod": {"volumes": [{"name": "outrider-journal"}]}}, "the chart's own"),
        ({"sidecar": {"volumeMounts": [{"mountPath": "/var/lib//outrider/journal"}]}}, "cover"),
        ({"pod": {"terminationGracePeriodSeconds": 1}}, "appStopSeconds"),
        ({"config": {"shutdown.timeout": "${TIMEOUT}"}}, "write it as a duration"),
        ({"config": {"ops_listen": "127.0.0.1:7601"}}, "probes cannot reach"),
        ({"drain": {"ordinals": [0]}}, "sends its own journal"),
        ({**DEPLOYMENT, "drain": {"ordinals": [3]}}, "this chart's StatefulSet"),
        (
            {"config": {"subscriptions": [{"mirror": {"kafka": {"sasl.password": "hunter2"}}}]}},
            "subscriptions.0.mirror.kafka.sasl.password would put a secret",
        ),
        ({"app": {"image": ""}}, "name your application's image"),
        ({"app": {"enabled": False}, "workload": {"kind": "Job"}}, "would never end"),
        ({"workload": {"kind": "DaemonSet"}}, "kind"),
        ({"journal": {"sise": "1Gi"}}, "sise"),
    ],
)
def test_values_that_would_lose_or_leak_something_are_refused(values, words):
    result = attempt("helm", "template", "billing", CHART, "-f-", input=with_an_app(values))
    assert result.returncode != 0
    assert words in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kafka.sasl.password", "hunter2"),
        ("kafka.sasl.password", "${PASSWORD:-hunter2}"),
        ("kafka.sasl.password", "hunter2$${x}"),
        ("kafka.sasl.jaas.config", "PlainLoginModule required password=hunter2;"),
        ("kafka.sasl.oauthbearer.config", "key=hunter2"),
        ("outbox.url", "mysql://a:hunter2@db/a"),
        ("outbox.url", "mysql://a:hunter2@${HOST}/a"),
        ("outbox.url", "mysql://a@server:hunter2@db/a"),
        ("outbox.url", "postgresql://${HOST}/a?password=hunter2"),
        ("outbox.url", "postgresql://db/a?sslpassword=hunter2"),
    ],
)
def test_a_secret_that_is_written_out_is_refused_even_beside_a_reference(name, value):
    values = with_an_app({"config": {name: value}})
    result = attempt("helm", "template", "billing", CHART, "-f-", input=values)
    assert result.returncode != 0
    assert f"config.{name} would put a secret in a ConfigMap" in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("token", "${TOKEN}"),
        ("outbox.url", "postgresql://${LOGIN:-a}:${file:/run/secrets/db/password}@db:5432/a"),
        ("outbox.url", "postgresql://a@db:5432/a?password=${PASSWORD}&sslmode=require"),
    ],
)
def test_a_reference_to_a_secret_is_left_for_the_sidecar(name, value):
    assert render(config={name: value}).settings[name] == value


@pytest.mark.parametrize(
    ("size", "volume", "tracking_mib"),
    [
        ("512Mi", 512 * MIB, 32),
        ("1.5G", 1.5e9, 32),
        ("2Gi", 2048 * MIB, 1024),
        ("1Ti", 1 << 40, 32),
    ],
)
def test_the_quota_fits_the_volume(size, volume, tracking_mib):
    config = {"publish": {"tracking_size": tracking_mib * MIB}}
    quota = render(journal={"size": size}, config=config).settings["journal"]["max_size"]
    needed = (int(quota.removesuffix("MiB")) * 9 / 8 + 48 + 16 + tracking_mib) * MIB
    assert 0.7 * volume < needed < 0.9 * volume


@pytest.mark.parametrize(
    ("timeout", "app_seconds", "grace"), [(None, 30, 60), ("1m30s", 30, 185), ("1500ms", 100, 107)]
)
def test_the_grace_period_leaves_the_sidecar_its_time_after_the_app(timeout, app_seconds, grace):
    release = render(config={"shutdown.timeout": timeout}, workload={"appStopSeconds": app_seconds})
    assert release.pod()["terminationGracePeriodSeconds"] == grace


def test_changed_settings_replace_the_pods_and_a_changed_number_of_them_does_not():
    before = render().pod()
    assert render(config={"log": {"level": "debug"}}).pod() != before
    assert render(workload={"replicas": 5}).pod() == before


def test_only_the_sidecar_sees_the_secrets():
    pod = render(secrets=["kafka-login"]).pod()
    assert "/run/secrets/kafka-login" in json.dumps(pod["initContainers"][0]["volumeMounts"])
    assert "volumeMounts" not in pod["containers"][0]


def test_a_drain_job_is_no_member_of_the_workload():
    release = render(drain={"ordinals": [1]})
    selector = release.one("StatefulSet")["spec"]["selector"]["matchLabels"]
    assert (
        not selector.items() <= release.one("Job")["spec"]["template"]["metadata"]["labels"].items()
    )


def test_a_parent_chart_has_an_ephemeral_journal_until_it_asks_for_claims(tmp_path):
    shop = parent_chart(tmp_path)
    asked = Release(run("helm", "template", shop))
    assert asked.one("StatefulSet")["spec"]["volumeClaimTemplates"]
    assert asked.settings["journal"]["ephemeral"] is False

    values = shop / "values.yaml"
    values.write_text(re.sub(r"  journal:\n.*\n", "", values.read_text()))
    silent = Release(run("helm", "template", shop))
    assert "emptyDir" in journal_volume(silent.pod())
    assert silent.settings["journal"]["ephemeral"] is True


def test_the_pod_monitor_finds_the_sidecar():
    release = render(podMonitor={"enabled": True, "labels": {"release": "prometheus"}})
    monitor = release.one("PodMonitor")
    labels = release.one("StatefulSet")["spec"]["template"]["metadata"]["labels"]
    (port,) = release.pod()["initContainers"][0]["ports"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] == port["name"]
