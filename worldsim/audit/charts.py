"""Charts, and where their marks go. `templates/charts.html` turns these layouts into SVG."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

Point = tuple[float, float]

WIDTH, LINE_CHART_HEIGHT = 460, 280
TOP, RIGHT, BOTTOM = 10, 24, 44
CHARACTER_WIDTH, LINE_HEIGHT = 7, 14  # Estimates: the reader's browser chooses the font.
MAX_TICK_GAPS = 6
MAX_DOTTED_POINTS = 24
BAR_PITCH, GROUP_GAP, CATEGORY_CHARACTERS = 16, 12, 24


@dataclass(frozen=True)
class LineChart:
    """A point that is not finite leaves a gap in its line."""

    title: str
    x_label: str
    y_label: str
    series: Mapping[str, Sequence[Point]]


@dataclass(frozen=True)
class BarChart:
    """Bars grouped by category. They lie on their side, so that long category names fit."""

    title: str
    y_label: str  # What the values measure.
    series: Mapping[str, Mapping[str, float]]  # series name -> category -> value


@dataclass(frozen=True)
class Axis:
    """Maps values from the first tick to the last onto positions from `start` to `end`."""

    ticks: Mapping[float, str]
    start: float
    end: float

    def place(self, value: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return round(self.start + (self.end - self.start) * (float(value) - low) / (high - low), 1)


@dataclass(frozen=True)
class Stroke:
    series: int
    points: Sequence[Point]
    dotted: bool


@dataclass(frozen=True)
class LineLayout:
    x: Axis
    y: Axis
    strokes: Sequence[Stroke]
    width: float = WIDTH
    height: float = LINE_CHART_HEIGHT


@dataclass(frozen=True)
class Bar:
    series: int
    left: float
    right: float
    middle: float
    label: str


@dataclass(frozen=True)
class BarLayout:
    x: Axis
    category_lines: Sequence[tuple[float, str]]  # The middle of each line, and its text.
    bars: Sequence[Bar]
    top: float
    bottom: float
    height: float
    width: float = WIDTH


def lay_out_lines(chart: LineChart) -> LineLayout:
    runs = [
        (index, list(run))
        for index, points in enumerate(chart.series.values())
        for finite, run in groupby(points, lambda point: all(map(math.isfinite, point)))
        if finite
    ]
    xs, ys = ([float(point[k]) for _, run in runs for point in run] for k in (0, 1))
    y_ticks = round_ticks(ys)
    left = 2 * LINE_HEIGHT + CHARACTER_WIDTH * max(map(len, y_ticks.values()))
    x = Axis(round_ticks(xs, whole=all(map(float.is_integer, xs))), left, WIDTH - RIGHT)
    y = Axis(y_ticks, LINE_CHART_HEIGHT - BOTTOM, TOP)
    strokes = [
        Stroke(index, [(x.place(a), y.place(b)) for a, b in run], len(run) <= MAX_DOTTED_POINTS)
        for index, run in runs
    ]
    return LineLayout(x, y, strokes)


def lay_out_bars(chart: BarChart) -> BarLayout:
    series = list(chart.series.values())
    names = {name: textwrap.wrap(name, CATEGORY_CHARACTERS) for bars in series for name in bars}
    longest = max((len(line) for lines in names.values() for line in lines), default=0)
    values = [float(value) for bars in series for value in bars.values() if math.isfinite(value)]
    # Twice the margin, since a value is written past the end of its bar.
    x = Axis(round_ticks([0, *values]), RIGHT + CHARACTER_WIDTH * longest, WIDTH - 2 * RIGHT)
    number = _value_format(max(map(abs, values), default=0))

    category_lines: list[tuple[float, str]] = []
    placed = []
    bottom: float = TOP
    for name, lines in names.items():
        height = max(BAR_PITCH * len(series), LINE_HEIGHT * len(lines)) + GROUP_GAP
        middle, bottom = bottom + height / 2, bottom + height
        category_lines += zip(_stack(len(lines), LINE_HEIGHT, middle), lines, strict=True)
        for index, row in enumerate(_stack(len(series), BAR_PITCH, middle)):
            value = series[index].get(name, math.nan)
            length, label = (value, f"{value:{number}}") if math.isfinite(value) else (0, "n/a")
            placed.append(Bar(index, x.place(min(0, length)), x.place(max(0, length)), row, label))
    bottom = bottom if placed else LINE_CHART_HEIGHT - BOTTOM
    return BarLayout(x, category_lines, placed, TOP, bottom, bottom + BOTTOM)


def round_ticks(values: Sequence[float], whole: bool = False) -> dict[float, str]:
    """Labelled ticks that span the values, 1, 2 or 5 times a power of ten apart."""
    low, high = min(values, default=0), max(values, default=1)
    if math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-30):
        low, high = (low - abs(low) / 10, high + abs(low) / 10) if abs(low) > 1e-30 else (0, 1)
    least = max((high - low) / MAX_TICK_GAPS, float(whole))
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if round(factor * power / least, 6) >= 1)
    # Rounded first, or float32's 0.6 would earn a tick at 0.7.
    first, last = math.floor(round(low / step, 4)), math.ceil(round(high / step, 4))
    return {k * step: _tick_label(k * step, step) for k in range(first, last + 1)}


def _tick_label(value: float, step: float) -> str:
    if not value or not 1e-5 < step < 1e9:
        return f"{value:.8g}"
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if step >= unit:
            return f"{value / unit:,.0f}{suffix}"
    return f"{value:,.{max(0, math.ceil(round(-math.log10(step), 6)))}f}"


def _value_format(largest: float) -> str:
    """One format for all of a chart's bars, so that their values compare at a glance."""
    if not 0.1 <= largest < 1e5:
        return ".3g"
    return ".2f" if largest < 10 else ".1f" if largest < 100 else ",.0f"


def _stack(count: int, pitch: float, middle: float) -> list[float]:
    return [middle + pitch * (k - (count - 1) / 2) for k in range(count)]
