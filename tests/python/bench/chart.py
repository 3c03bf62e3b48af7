"""The eight workloads as bars on a logarithmic scale, in SVG."""

import math
from collections.abc import Sequence

from .report import times
from .results import DELTA, DUCKDB, FLOOR, OURS, Case

COLOURS = {OURS: "#0b6bcb", DUCKDB: "#e3a008", DELTA: "#9aa3ad"}
INK, GRID = "#1f2328", "#d8dee4"
WIDTH, LEFT, RIGHT, TOP = 820, 100, 700, 76
BAR, GAP = 13, 14


def draw(cases: Sequence[Case]) -> str:
    """A group of bars for each case, with a tick at its floor and our gain over DuckDB beside it."""
    longest = max(summary.seconds for case in cases for summary in case.engines.values())
    # The axis starts at 1 ms: one that started near the shortest bar would magnify our lead.
    decades = math.log10(longest * 1000) + 0.3

    def x(seconds: float) -> float:
        return round(LEFT + math.log10(max(seconds * 1000, 1)) / decades * (RIGHT - LEFT), 1)

    pitch = BAR * len(COLOURS) + GAP
    bottom = TOP + pitch * len(cases) - GAP // 2
    shapes = [f'<rect width="{WIDTH}" height="{bottom + 30}" fill="#fff"/>', *_legend()]
    for power in range(math.floor(decades) + 1):
        at = x(10.0**power / 1000)
        shapes += [_line(at, TOP - 6, bottom, GRID), _text(at, bottom + 16, f"{10**power:,g} ms", "middle")]
    for index, case in enumerate(cases):
        top = TOP + index * pitch
        middle = top + BAR * len(COLOURS) // 2 + 4
        shapes += [_text(LEFT - 10, middle, case.name, "end", 13)]
        shapes += [_text(WIDTH - 20, middle, times(case.speedup(DUCKDB)), "end", 15)]
        floor = x(case.engines[FLOOR].seconds)
        for row, (engine, colour) in enumerate(COLOURS.items()):
            y, seconds = top + row * BAR, case.engines[engine].seconds
            width = round(x(seconds) - LEFT, 1)
            shapes.append(f'<rect x="{LEFT}" y="{y}" width="{width}" height="{BAR - 2}" fill="{colour}"/>')
            crowded = engine == OURS and 0 < floor - x(seconds) < 30
            shapes.append(_text((floor if crowded else x(seconds)) + 5, y + BAR - 4, f"{seconds * 1000:,.0f}", size=10))
        shapes.append(_line(floor, top - 3, top + BAR, INK, 2))
    size = f'width="{WIDTH}" viewBox="0 0 {WIDTH} {bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="{INK}">'
    return "\n".join([head, *shapes, "</svg>\n"])


def _legend() -> list[str]:
    shapes = [_text(20, 26, "Time to delete from TPC-H lineitem (logarithmic; shorter is better)", size=15)]
    for index, (engine, colour) in enumerate(COLOURS.items()):
        left = LEFT + index * 100
        shapes += [f'<rect x="{left}" y="44" width="11" height="11" fill="{colour}"/>', _text(left + 16, 54, engine)]
    left = LEFT + len(COLOURS) * 100
    shapes += [_line(left, 42, 57, INK, 2), _text(left + 8, 54, "decoding the whole column, and no more")]
    return [*shapes, _text(WIDTH - 20, 54, "gain over DuckDB", "end")]


def _text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def _line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<line x1="{x}" x2="{x}" y1="{top}" y2="{bottom}" stroke="{colour}" stroke-width="{width}"/>'
