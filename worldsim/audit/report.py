"""A report as one HTML page that fetches nothing and runs no script."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import jinja2

from worldsim.audit.charts import BarChart, LineChart, lay_out_bars, lay_out_lines
from worldsim.audit.video import MEDIA_TYPES, check_video_path
from worldsim.storage.atomic import atomic_file
from worldsim.storage.formats import reading


@dataclass(frozen=True)
class Figure:
    """A headline number."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Table:
    """The first column names each row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Video:
    path: Path  # An MP4 or a GIF, which is copied into the page.
    caption: str


Item = Figure | Table | Video | LineChart | BarChart
_KINDS = {Figure: "figure", Table: "table", Video: "video", LineChart: "chart", BarChart: "chart"}


@dataclass(frozen=True)
class Section:
    """Items appear in order, and neighbours of one kind share a row."""

    title: str
    text: str = ""
    items: Sequence[Item] = ()


def write_report(path: Path, title: str, summary: str, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("worldsim.audit"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        by_kind=lambda items: groupby(items, lambda item: _KINDS[type(item)]),
        data_uri=_data_uri,
        lay_out_lines=lay_out_lines,
        lay_out_bars=lay_out_bars,
    )
    environment.tests["line_chart"] = lambda item: isinstance(item, LineChart)
    template = environment.get_template("report.html")
    page = template.render(title=title, summary=summary, sections=sections)
    with atomic_file(path) as staged:
        # A file name that is not valid UTF-8 may reach the text, and should not cost the report.
        staged.write_text(page, encoding="utf-8", errors="replace")


def _data_uri(path: Path) -> str:
    check_video_path(path)
    with reading(path):
        content = base64.b64encode(path.read_bytes()).decode("ascii")
    return f"data:{MEDIA_TYPES[path.suffix.lower()]};base64,{content}"
