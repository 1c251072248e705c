"""The rates of the main scenarios as an SVG bar chart."""

from html import escape

from .peers import PEERS
from .results import Results
from .scenarios import OUTRIDER, SCENARIOS

CHARTED = ("publish", "batch", "push", "push-10ms", "pull")
WIDTH, MARGIN, BARS_LEFT, BAR_MAX, LINE = 720, 16, 110, 500, 22
COLOURS = {"Outrider": "#1f6feb", "peer": "#d9822b", "baseline": "#adb5bd"}


def _text(x: float, y: float, text: str, weight: str = "normal") -> str:
    return f'<text x="{x:.0f}" y="{y + 13:.0f}" font-weight="{weight}">{escape(text)}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return (
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{max(width, 1):.0f}" height="17" fill="{colour}"/>'
    )


def _colour(contestant: str) -> str:
    kind = "Outrider" if contestant == OUTRIDER else "peer" if contestant in PEERS else "baseline"
    return COLOURS[kind]


def chart(results: Results) -> str:
    shapes = [_text(MARGIN, MARGIN, "Messages a second; each group has its own scale")]
    for position, (kind, colour) in enumerate(COLOURS.items()):
        x = 430 + 95 * position
        shapes += [_bar(x, MARGIN, 17, colour), _text(x + 22, MARGIN, kind)]
    y = MARGIN + LINE
    for scenario in SCENARIOS:
        rates = {
            name: f["rate"] for name, f in results.medians(scenario.name).items() if "rate" in f
        }
        if scenario.name not in CHARTED or not rates:
            continue
        y += LINE // 2
        shapes.append(_text(MARGIN, y, f"{scenario.name}: {scenario.about}", "bold"))
        for contestant, rate in rates.items():
            y += LINE
            width = BAR_MAX * rate / max(rates.values())
            shapes += [
                _text(MARGIN, y, contestant),
                _bar(BARS_LEFT, y, width, _colour(contestant)),
                _text(BARS_LEFT + width + 6, y, f"{rate:,.0f}"),
            ]
        y += LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}" '
            'font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
