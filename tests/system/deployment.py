"""What the tests of the chart, the alerts, the packages and the examples share."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from harness import ROOT, SANITIZED
from harness.process import Process
from harness.sidecar import merged
from harness.support import CACHE

CHART = ROOT / "chart"

not_under_sanitizers = pytest.mark.skipif(SANITIZED, reason="the optimised build runs these")


def tool(name):
    """The program's path. Without it the test is skipped."""
    path = shutil.which(name, path=f"{CACHE}/tools/bin:{os.environ['PATH']}")
    return path or pytest.skip(f"there is no {name}; see docs/development.md")


def attempt(name, *arguments, **options):
    command = [tool(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def run(name, *arguments, **options):
    """Runs a program that must succeed, and returns what it prints."""
    result = attempt(name, *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Program(Process):
    """A running program, for a `with` block."""

    def __init__(self, directory, command, env=None):
        super().__init__(directory)
        self._spawn([str(word) for word in command], {**os.environ, **(env or {})})

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if self.running:
            self.kill()
        if failure:
            print(self.log[-4000:])


def with_an_app(values):
    least = {"app": {"image": "billing:1"}, "config": {"kafka": {"bootstrap.servers": "k:9092"}}}
    return json.dumps(merged(least, values))


class Release:
    """The objects of a rendered chart."""

    def __init__(self, manifests):
        self.objects = [document for document in yaml.safe_load_all(manifests) if document]

    def one(self, kind):
        (found,) = (item for item in self.objects if item["kind"] == kind)
        return found

    def pod(self, kind="StatefulSet"):
        return self.one(kind)["spec"]["template"]["spec"]

    @property
    def settings(self):
        return yaml.safe_load(self.one("ConfigMap")["data"]["outrider.yaml"])


def render(**values):
    return Release(run("helm", "template", "billing", CHART, "-f-", input=with_an_app(values)))


def parent_chart(directory):
    """A copy of the example that depends on the chart."""
    copy = shutil.copytree(ROOT / "examples/kubernetes/shop", directory / "shop")
    shutil.copytree(CHART, copy / "charts/outrider")
    return copy
