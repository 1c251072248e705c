"""The reference tables in docs/ say what the program says.

After adding a setting or a metric, run these with OUTRIDER_TEST_UPDATE_DOCS=1 to rewrite them.
"""

import os
import re

from harness import ROOT, outrider, wait_until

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


def test_the_table_of_metrics_is_current(tmp_path, topic, app, make_sidecar):
    sidecar = make_sidecar(
        subscriptions=[{"name": "s", "topics": [topic], "push": app.url}],
        outbox={"url": f"postgresql:///shop?host={tmp_path}"},
    )
    sidecar.publish(topic, "hello").expect(202)
    app.wait_for_acks(1)
    wait_until(lambda: "\noutrider_dead_letters " in sidecar.ops.get("/metrics").text, "a count")

    scrape = sidecar.ops.get("/metrics").text
    table = "| Metric | Type | Meaning |\n|---|---|---|\n"
    for name, meaning, kind in re.findall(r"^# HELP (\w+) (.+)\n# TYPE \1 (\w+)$", scrape, re.M):
        labelled = re.search(rf"^{name}\{{(?!subscription=)(\w+)=", scrape, re.M)
        by = f", by `{labelled[1]}`" if labelled else ""
        table += f"| `{name}` | {kind}{by} | {meaning} |\n"
    assert "`outrider_subscription_backlog`" in table
    assert_ends_with_table(DOCS / "operating.md", table)


def test_the_example_of_settings_is_valid(tmp_path):
    path = tmp_path / "outrider.yaml"
    path.write_text(re.search(r"```yaml\n(.*?)```", (DOCS / "settings.md").read_text(), re.S)[1])
    result = outrider("check", "--requirements", "--config", path)
    assert result.returncode == 0, result.stderr
    assert "group billing.orders" in result.stdout
