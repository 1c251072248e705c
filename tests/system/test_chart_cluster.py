"""The chart against a real kube-apiserver, in namespaces that enforce the restricted level.

There is no kubelet and there are no controllers, so the tests make each workload's pod themselves.
"""

import json
import os
import secrets

import pytest

from deployment import (
    CHART,
    Program,
    Release,
    attempt,
    not_under_sanitizers,
    parent_chart,
    run,
    tool,
    with_an_app,
)
from harness import ROOT, Port, unique, wait_until

pytestmark = [not_under_sanitizers, pytest.mark.xdist_group("kubernetes")]


def etcd_command(clients, peers):
    return [
        tool("etcd"),
        "--data-dir=data",
        f"--listen-client-urls=http://{clients.address}",
        f"--advertise-client-urls=http://{clients.address}",
        f"--listen-peer-urls=http://{peers.address}",
    ]


def server_command(directory, etcd, port, token):
    key = directory / "accounts.key"
    run("openssl", "genpkey", "-algorithm", "RSA", "-out", key)
    (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    return [
        tool("kube-apiserver"),
        f"--etcd-servers=http://{etcd.address}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port.number}",
        f"--cert-dir={directory}",
        f"--token-auth-file={directory}/tokens.csv",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-account-issuer=https://127.0.0.1",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--disable-admission-plugins=ServiceAccount",
    ]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Variables that lead helm and kubectl to this test's server, and to no other."""
    directory = tmp_path_factory.mktemp("kubernetes")
    clients, peers, port, token = Port(), Port(), Port(), secrets.token_hex()
    authority = f"{directory}/apiserver.crt"
    cluster = {"server": f"https://{port.address}", "certificate-authority": authority}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (directory / "config").write_text(json.dumps(config))
    env = {"PATH": os.environ["PATH"], "HOME": str(directory), "KUBECONFIG": f"{directory}/config"}
    with (
        Program(directory / "etcd", etcd_command(clients, peers)),
        Program(directory / "server", server_command(directory, clients, port, token)) as server,
    ):

        def ready():
            assert server.running, "kube-apiserver has ended"
            return (
                "Serving securely" in server.log
                and attempt("kubectl", "get", "--raw=/readyz", env=env).returncode == 0
            )

        wait_until(ready, "kube-apiserver", timeout=240)
        yield env


class Namespace:
    def __init__(self, env):
        self.env, self.name = env, unique("team")
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": self.name, "labels": labels}
        result = self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        assert result.returncode == 0, result.stderr

    def create(self, manifest):
        return attempt(
            "kubectl", "create", "-n", self.name, "-f-", input=json.dumps(manifest), env=self.env
        )

    def apply(self, chart, values, *options):
        """Installs or upgrades, and returns what the release then has."""
        command = ["upgrade", "--install", "billing", chart, "-n", self.name, "-f-", "-o", "json"]
        printed = run("helm", *command, *options, input=values, env=self.env)
        return Release(json.loads(printed)["manifest"])

    def start_pod(self, workload, ordinal=0):
        """Makes the pod that the workload's controller would."""
        name, spec = f"{workload['metadata']['name']}-{ordinal}", workload["spec"]
        pod = {"apiVersion": "v1", "kind": "Pod", **spec["template"]}
        pod["metadata"]["name"] = name
        for template in spec.get("volumeClaimTemplates", []):
            volume = template["metadata"]["name"]
            claim = {"claimName": f"{volume}-{name}"}
            pod["spec"]["volumes"].append({"name": volume, "persistentVolumeClaim": claim})
        return self.create(pod)


@pytest.fixture
def namespace(environment):
    return Namespace(environment)


def claims_of(workload):
    volumes = workload["spec"]["template"]["spec"]["volumes"]
    return [each["persistentVolumeClaim"] for each in volumes if "persistentVolumeClaim" in each]


def assert_admitted(result):
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.long
def test_a_stateful_set_is_installed_scaled_down_and_drained(namespace):
    example = (ROOT / "examples/kubernetes/billing.yaml").read_text()
    workload = namespace.apply(CHART, example).one("StatefulSet")
    assert_admitted(namespace.start_pod(workload, ordinal=2))

    def change(setting):
        return namespace.apply(CHART, "{}", "--reuse-values", setting)

    change("--set=workload.replicas=2,drain.ordinals={2}")
    job = change("--set=config.log.format=text").one("Job")
    assert_admitted(namespace.start_pod(job))
    assert claims_of(job) == claims_of(workload) != []

    assert "Job" not in [each["kind"] for each in change("--set-json=drain.ordinals=[]").objects]


@pytest.mark.parametrize(
    ("kind", "with_app"), [("Deployment", True), ("Deployment", False), ("Job", True)]
)
def test_the_other_workloads_are_admitted(namespace, kind, with_app):
    values = with_an_app({"workload": {"kind": kind}, "app": {"enabled": with_app}})
    release = namespace.apply(CHART, values)
    assert_admitted(namespace.start_pod(release.one(kind)))


def test_the_pod_of_a_parent_chart_is_admitted(namespace, tmp_path):
    release = namespace.apply(parent_chart(tmp_path), "{}")
    assert_admitted(namespace.start_pod(release.one("StatefulSet")))


def test_this_server_does_refuse_a_pod_that_is_not_restricted(namespace):
    values = with_an_app({"sidecar": {"securityContext": {"allowPrivilegeEscalation": True}}})
    result = namespace.start_pod(namespace.apply(CHART, values).one("StatefulSet"))
    assert result.returncode != 0
    assert 'violates PodSecurity "restricted' in result.stderr
