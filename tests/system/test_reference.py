"""The reference tables in docs/ say what the program says.

After adding a setting or a metric, run these with OUTRIDER_TEST_UPDATE_DOCS=1 to rewrite them.
"""

import os
import re

from harness import ROOT, outrider

DOCS = ROOT / "docs"


def assert_ends_with_table(page, table):
    text, heading = page.read_text(), table.splitlines()[0]
    if os.environ.get("OUTRIDER_TEST_UPDATE_DOCS"):
        text = text[: text.index(heading)] + table
        page.write_text(text)
    assert text[text.index(heading) :] == table, "OUTRIDER_TEST_UPDATE_DOCS=1 rewrites the table"


def test_the_table_of_settings_is_current():
    table = outrider("settings").stdout
    assert "| `subscriptions.NAME.retry.attempts` | `8` |" in table
    assert_ends_with_table(DOCS / "settings.md", table)


def defined_metrics():
    folders = ["base", "http", "sidecar", "store"]
    sources = "".join(path.read_text() for name in folders for path in (ROOT / name).rglob("*.c"))
    names = re.findall(r'"(\w+)",\s+METRIC_[A-Z]+\b', sources)
    assert len(names) == len(re.findall(r"\bMETRIC_[A-Z]+\b", sources)), "one is named another way"
    return set(names)


def test_the_table_of_metrics_is_current_and_has_every_one_that_the_code_defines(scrape):
    shown = set(re.findall(r"^# TYPE (\w+)", scrape, re.M))
    assert shown == defined_metrics(), "the fixture `scrape` must turn on every feature"
    table = "| Metric | Type | Meaning |\n|---|---|---|\n"
    for name, meaning, kind in re.findall(r"^# HELP (\w+) (.+)\n# TYPE \1 (\w+)$", scrape, re.M):
        labelled = re.search(rf"^{name}\{{(?!subscription=)(\w+)=", scrape, re.M)
        by = f", by `{labelled[1]}`" if labelled else ""
        table += f"| `{name}` | {kind}{by} | {meaning} |\n"
    assert_ends_with_table(DOCS / "operating.md", table)


def test_the_example_of_settings_is_valid(tmp_path):
    path = tmp_path / "outrider.yaml"
    path.write_text(re.search(r"```yaml\n(.*?)```", (DOCS / "settings.md").read_text(), re.S)[1])
    result = outrider("check", "--requirements", "--config", path)
    assert result.returncode == 0, result.stderr
    assert "group billing.orders" in result.stdout
