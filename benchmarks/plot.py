"""Line plots, as SVG files that stand alone."""

import itertools
import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from worldsim.audit.charts import Axis, round_ticks

WIDTH, HEIGHT = 720, 400
LEFT, RIGHT, TOP, BOTTOM = 60, 550, 24, 346  # Of the axes. The legend is to their right.
COLOURS = ("#555555", "#0072b2", "#009e73", "#e69f00", "#cc79a7")  # Safe for the colour-blind.


class Mark(NamedTuple):
    x: float
    y: float
    label: str


def speed_plot(lines: Mapping[str, Sequence[Mark]], y_label: str) -> str:
    logs = {name: [m._replace(x=math.log10(m.x)) for m in line] for name, line in lines.items()}
    powers = [mark.x for line in logs.values() for mark in line]
    decades = range(math.floor(min(powers)), math.floor(max(powers)) + 2)
    x_label = "Steps a second, in process. Points are marked with their denoising steps."
    return line_plot(logs, {power: f"{10**power:,}" for power in decades}, x_label, y_label)


def line_plot(
    lines: Mapping[str, Sequence[Mark]], x_ticks: Mapping[float, str], x_label: str, y_label: str
) -> str:
    x = Axis(x_ticks, LEFT, RIGHT)
    y = Axis(round_ticks([0, *(mark.y for line in lines.values() for mark in line)]), BOTTOM, TOP)

    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for value, label in x.ticks.items():
        at = x.place(value)
        parts += [_line([(at, TOP), (at, BOTTOM)], "#dddddd"), _text(at, BOTTOM + 18, label)]
    for value, label in y.ticks.items():
        at = y.place(value)
        parts += [
            _line([(LEFT, at), (RIGHT, at)], "#dddddd"),
            _text(LEFT - 8, at + 4, label, "end"),
        ]
    parts += [
        _text((LEFT + RIGHT) / 2, BOTTOM + 42, x_label),
        f'<g transform="rotate(-90)">{_text(-(TOP + BOTTOM) / 2, 18, y_label)}</g>',
    ]
    for number, (name, colour) in enumerate(zip(lines, itertools.cycle(COLOURS))):
        points = [(x.place(mark.x), y.place(mark.y)) for mark in lines[name]]
        parts += [_line(points, colour), f'<g fill="{colour}">']
        for (across, down), mark in zip(points, lines[name], strict=True):
            parts += [_dot(across, down), _text(across, down - 8, mark.label)]
        row = TOP + 8 + 22 * number
        parts += [_dot(RIGHT + 24, row), _text(RIGHT + 34, row + 4, name, "start"), "</g>"]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _line(points: Sequence[tuple[float, float]], colour: str) -> str:
    path = " ".join(f"{x},{y}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}"/>'


def _dot(x: float, y: float) -> str:
    return f'<circle cx="{x}" cy="{y}" r="4"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'
