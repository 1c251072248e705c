"""Results as tables for a terminal, and as the figures of docs/performance.md."""

import re
from collections.abc import Iterable

from harness import ROOT

from .chart import chart
from .results import Results
from .scenarios import OUTRIDER, SCENARIOS
from .targets import verdicts

PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.S)

MEASURES = {
    "rate": "Messages/s",
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms",
    "cpu_us": "CPU µs",
    "peak_mib": "Peak MiB",
    "per_sync": "A sync",
    "ready_ms": "Ready ms",
    "cpu_percent": "CPU %",
    "refused": "503s",
}
RATIO = "Outrider's lead"
SPREAD = "Spread"
COLUMNS = [*MEASURES.values(), RATIO, SPREAD]
TEXT_COLUMNS = {"Scenario", "Traffic", "Contestant", "Measure", "Verdict"}

Row = dict[str, str]


def number(value: float) -> str:
    """About three significant digits."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def scenario_rows(results: Results, scenario: str) -> list[Row]:
    medians = results.medians(scenario)
    own_rate = medians.get(OUTRIDER, {}).get("rate")
    rows = []
    for contestant, figures in medians.items():
        row = {MEASURES[name]: number(figures[name]) for name in MEASURES if name in figures}
        rates = [s["rate"] for s in results.samples[scenario][contestant] if "rate" in s]
        if own_rate and rates and contestant != OUTRIDER:
            row[RATIO] = f"{number(own_rate / figures['rate'])}x"
        if len(rates) > 1:
            row[SPREAD] = f"{(max(rates) - min(rates)) / figures['rate']:.0%}"
        rows.append({"Contestant": contestant, **row})
    return rows


def target_rows(results: Results) -> list[Row]:
    return [
        {
            "Measure": target.about,
            "Target": f"{target.comparison} {target.bound:,g}{target.unit}",
            "Measured": f"{number(figure)}{target.unit}",
            "Verdict": "met" if met else "missed",
        }
        for target, figure, met in verdicts(results)
    ]


def _columns(rows: list[Row]) -> list[str]:
    used = dict.fromkeys(column for row in rows for column in row)
    return [c for c in used if c not in COLUMNS] + [c for c in COLUMNS if c in used]


def text_table(rows: list[Row]) -> str:
    columns = _columns(rows)
    lines = [{column: column for column in columns}, *rows]
    widths = {c: max(len(line.get(c, "")) for line in lines) for c in columns}

    def cell(line: Row, column: str) -> str:
        return f"{line.get(column, ''):{'<' if column in TEXT_COLUMNS else '>'}{widths[column]}}"

    return "\n".join("".join(f"  {cell(line, c)}" for c in columns).rstrip() for line in lines)


def markdown_table(rows: list[Row]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    columns = _columns(rows)
    rule = ("---" if column in TEXT_COLUMNS else "--:" for column in columns)
    body = (line(row.get(column, "") for column in columns) for row in rows)
    return "\n".join([line(columns), line(rule), *body])


def markdown(results: Results) -> str:
    rows = []
    for scenario in SCENARIOS:
        for position, row in enumerate(scenario_rows(results, scenario.name)):
            heading = {"Scenario": f"`{scenario.name}`", "Traffic": scenario.about}
            rows.append({**heading, **row} if position == 0 else row)
    parts = [
        f"![Messages a second, by contestant]({CHART.name})",
        "## Targets",
        markdown_table(target_rows(results)),
        "## All scenarios",
        markdown_table(rows),
        "## Hardware and versions",
        "\n".join(f"- {name}: {text}" for name, text in results.environment.items()),
    ]
    return "\n" + "\n\n".join(parts) + "\n\n"


def write_docs(results: Results) -> None:
    page, found = FIGURES.subn(lambda _: markdown(results), PAGE.read_text())
    assert found, f"{PAGE} has lost the comments that mark its figures"
    PAGE.write_text(page)
    CHART.write_text(chart(results))
