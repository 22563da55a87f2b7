"""The results as an SVG bar chart, with a panel for each thread count."""

from html import escape

from comparison.race import LINNET, Row
from comparison.table import TITLES

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = dict(zip(TITLES, ["#d55e00", "#0072b2", "#56b4e9", "#009e73", "#999999"], strict=True))

MARGIN = 16
NAME_WIDTH = 150
BAR_WIDTH = 250
PANEL_WIDTH = BAR_WIDTH + 70
BAR_HEIGHT = 12
LEGEND_STEP = 120
TOP = 88


def text(x: float, y: float, content: str, size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}">{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def bars(row: Row, runtimes: list[str], left: int, top: int) -> list[str]:
    shapes = []
    for index, runtime in enumerate(runtimes):
        y = top + index * BAR_HEIGHT
        width = 0.0
        if runtime in row.times:
            width = BAR_WIDTH * row.times[runtime] / max(row.times.values())
            label = f"{row.times[runtime]:.2f}"
        else:
            label = f"{TITLES[runtime]}: {row.failures[runtime]}"
        shapes.append(box(left, y, width, BAR_HEIGHT - 2, COLOURS[runtime]))
        shapes.append(text(left + width + 4, y + BAR_HEIGHT - 3, label, size=10))
    return shapes


def svg(rows: list[Row]) -> str:
    models = list(dict.fromkeys(row.model for row in rows))
    thread_counts = list(dict.fromkeys(row.threads for row in rows))
    runtimes = [name for name in TITLES if name in (LINNET, *rows[0].times, *rows[0].failures)]
    group_height = (len(runtimes) + 1) * BAR_HEIGHT
    lefts = {count: NAME_WIDTH + index * PANEL_WIDTH for index, count in enumerate(thread_counts)}
    tops = {model: TOP + index * group_height for index, model in enumerate(models)}
    width = max(NAME_WIDTH + len(lefts) * PANEL_WIDTH, MARGIN + len(TITLES) * LEGEND_STEP)
    height = TOP + len(tops) * group_height

    title = "Milliseconds per inference; shorter is better. Each group has its own scale."
    shapes = [box(0, 0, width, height, "white"), text(MARGIN, 24, title, size=14)]
    for index, runtime in enumerate(runtimes):
        x = MARGIN + index * LEGEND_STEP
        shapes += [box(x, 40, 10, 10, COLOURS[runtime]), text(x + 14, 49, TITLES[runtime])]
    for count, left in lefts.items():
        shapes.append(text(left, TOP - 10, "1 thread" if count == 1 else f"{count} threads"))
    for model, top in tops.items():
        shapes.append(text(MARGIN, top + group_height / 2, model))
    for row in rows:
        shapes += bars(row, runtimes, lefts[row.threads], tops[row.model])
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, *shapes, "</svg>\n"])
