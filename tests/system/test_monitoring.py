"""The alert rules and the dashboard, held against Prometheus's tool and a real scrape."""

import json
import re

import pytest
import yaml

from deployment import not_under_sanitizers, render, run
from harness import ROOT

pytestmark = not_under_sanitizers

MONITORING = ROOT / "monitoring"
(GROUP,) = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
TARGETS = [target for panel in PANELS for target in panel.get("targets", [])]
METRIC = r"\b(?:outrider|process)_\w+"
ADDED_BY_PROMETHEUS = {"namespace", "job", "instance"}


def check_rules(directory, rules):
    path = directory / "rules.yaml"
    path.write_text(yaml.safe_dump({"groups": [{"name": "outrider", "rules": rules}]}))
    run("promtool", "check", "rules", path)


def test_the_alerts_fire_when_they_should():
    run("promtool", "test", "rules", MONITORING / "alerts_test.yaml")


@pytest.mark.parametrize("page", ["monitoring/alerts_test.yaml", "docs/runbook.md"])
def test_every_alert_has_a_test_and_a_remedy(page):
    named = set(re.findall(r"\bOutrider[A-Z]\w+", (ROOT / page).read_text()))
    assert named == {rule["alert"] for rule in GROUP["rules"]}


def test_the_chart_has_the_same_alerts_for_its_own_pods_alone(tmp_path):
    release = render(podMonitor={"enabled": True}, prometheusRule={"enabled": True})
    rules = release.one("PrometheusRule")["spec"]["groups"][0]["rules"]
    check_rules(tmp_path, rules)
    scope = r'\{job="[^"/]+/' + release.one("PodMonitor")["metadata"]["name"] + r'"\}'
    for rule, original in zip(rules, GROUP["rules"], strict=True):
        bare, scoped = re.subn(scope, "", rule["expr"])
        assert {**rule, "expr": bare} == original
        assert scoped == len(re.findall(METRIC, bare)) > 0


def test_the_queries_of_the_dashboard_parse(tmp_path):
    queries = [target["expr"].replace("$__rate_interval", "1m") for target in TARGETS]
    check_rules(tmp_path, [{"record": f"q{n}", "expr": each} for n, each in enumerate(queries)])


def test_the_metrics_follow_the_conventions_of_prometheus(scrape):
    run("promtool", "check", "metrics", input=scrape)


def test_no_label_grows_with_topics_or_keys(scrape, topic):
    assert topic not in scrape and "a-key" not in scrape


def test_alerts_and_dashboard_use_only_metrics_and_labels_that_exist(scrape):
    samples = re.findall(rf"^({METRIC})(\{{.*\}})? ", scrape, re.M)
    labels_of = {name: set(re.findall(r'(\w+)="', labels)) for name, labels in samples}
    for query in [*GROUP["rules"], *TARGETS]:
        metrics = re.findall(METRIC, query["expr"])
        grouped = re.findall(r"\w+", " ".join(re.findall(r" by \((.*?)\)", query["expr"])))
        shown = re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", json.dumps(query))
        assert metrics and set(metrics) <= labels_of.keys(), query
        for metric in metrics:
            assert {*grouped, *shown} <= labels_of[metric] | ADDED_BY_PROMETHEUS, query
