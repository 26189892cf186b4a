import base64
import math
from dataclasses import dataclass
from html.parser import HTMLParser

import numpy as np
import pytest

from worldsim.audit.charts import BarChart, LineChart, round_ticks
from worldsim.audit.report import Figure, Section, Table, Video, write_report
from worldsim.audit.storyboard import Clip, Panel
from worldsim.audit.video import write_video

NAN = math.nan


@dataclass
class Element:
    tag: str
    attributes: dict
    text: str = ""

    def __getitem__(self, name):
        return float(self.attributes[name])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = [Element("", {})]
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append(Element(tag, dict(attributes)))

    def handle_data(self, data):
        self.elements[-1].text += data.strip()

    def find(self, tag_or_class):
        return [e for e in self.elements if tag_or_class in (e.tag, e.attributes.get("class"))]

    def texts(self, tag_or_class):
        return [element.text for element in self.find(tag_or_class)]


@pytest.fixture
def render(tmp_path):
    def write_and_parse(*items, text="text"):
        write_report(tmp_path / "report.html", text, text, [Section(text, text, items)])
        return Page(tmp_path / "report.html")

    return write_and_parse


def test_items_appear_in_order_and_neighbours_share_a_row(render):
    table = Table(["policy", "success"], [["BC", "0.4"], ["RL", "0.6"]])
    page = render(Figure("a", "1"), Figure("b", "2", "±1"), table, Figure("c", "3"))
    texts = [element.text for element in page.elements if element.tag in ("div", "th", "td")]
    assert " ".join(filter(None, texts)) == "worldsim a 1 b 2 ±1 policy success BC 0.4 RL 0.6 c 3"
    assert len(page.find("row figures")) == 2


def test_text_stays_text(render):
    text = '"><script>{{ é }}&lt;'
    page = render(
        Figure(text, text, text),
        Table([text], [[text]]),
        LineChart(text, text, text, {text: [(0, 1)]}),
        BarChart(text, text, {text: {text: 1}}),
        text=text,
    )
    assert not page.find("script")
    for place in ("title", "h1", "h2", "p", "value", "th", "td", "axis-label", "category", "span"):
        assert set(page.texts(place)) == {text}
    assert page.find("svg")[0].attributes["aria-label"] == text


def test_videos_are_embedded_and_nothing_is_fetched(render, tmp_path):
    mp4, gif = tmp_path / "a.MP4", tmp_path / "a.gif"
    for path in (mp4, gif):
        write_video(path, [Clip("", [Panel("", np.zeros((1, 8, 8, 3), np.uint8))])], 1)
    page = render(Video(mp4, "first"), Video(gif, "second"))
    for tag, media, path in (("video", "video/mp4", mp4), ("img", "image/gif", gif)):
        header, content = page.find(tag)[0].attributes["src"].split(",")
        assert header == f"data:{media};base64" and base64.b64decode(content) == path.read_bytes()
    links = [e.attributes.get(name, "data:") for e in page.elements for name in ("src", "href")]
    assert all(link.startswith("data:") for link in links)
    assert "url(" not in page.texts("style")[0] and "@import" not in page.texts("style")[0]


def test_a_missing_video_is_named_and_the_earlier_report_stays(render, tmp_path):
    render(text="earlier")
    with pytest.raises(ValueError, match=r"absent\.mp4"):
        render(Video(tmp_path / "absent.mp4", ""))
    assert Page(tmp_path / "report.html").texts("h1") == ["earlier"]


def test_points_lie_at_their_ticks_and_nan_breaks_the_line(render):
    series = {"RL": [(0, 0), (1, 0.4), (2, NAN), (3, np.float32(1))], "BC": []}
    page = render(LineChart("", "round", "success", series))
    x = {tick.text: tick["x"] for tick in page.find("x-tick")}
    y = {tick.text: tick["y"] for tick in page.find("y-tick")}
    assert list(x) == ["0", "1", "2", "3"] and y["1.0"] < y["0"]
    assert [line.attributes["points"] for line in page.find("polyline")] == [
        f"{x['0']},{y['0']} {x['1']},{y['0.4']}",
        f"{x['3']},{y['1.0']}",
    ]
    assert page.texts("span") == ["RL", "BC"]


def test_bars_run_from_zero_to_their_values_beside_their_category(render):
    page = render(BarChart("", "", {"BC": {"block_beside_block": 0.8}, "RL": {"point": -0.4}}))
    x = {tick.text: tick["x"] for tick in page.find("x-tick")}
    first, _, _, last = page.find("rect")
    assert (first["x"], first["x"] + first["width"]) == pytest.approx((x["0"], x["0.8"]))
    assert (last["x"], last["x"] + last["width"]) == pytest.approx((x["-0.4"], x["0"]))
    assert page.texts("bar-value") == ["0.80", "n/a", "n/a", "-0.40"]
    long_name, short_name = page.find("category")
    assert first["y"] < long_name["y"] < short_name["y"] < last["y"]
    assert long_name.text == "block_beside_block" and long_name["x"] > 7 * len(long_name.text)


@pytest.mark.parametrize(
    "values", [[], [3], [0, 0], [-7, -7], [NAN, math.inf], [1, 1 + 1e-15], [1e-12, 1e30]], ids=str
)
def test_degenerate_values_stay_inside_the_chart(render, values):
    page = render(
        LineChart("", "", "", {"a": list(enumerate(values))}),
        BarChart("", "", {"a": {str(k): value for k, value in enumerate(values)}}),
    )
    finite = sum(map(math.isfinite, values))
    assert len(page.find("circle")) == finite
    assert all(0 < dot["cx"] < 460 and 0 < dot["cy"] < 280 for dot in page.find("circle"))
    assert all(0 < bar["x"] <= bar["x"] + bar["width"] < 460 for bar in page.find("rect"))
    assert ("No data" in page.texts("axis-label")) == (not finite)


@pytest.mark.parametrize(
    "values, labels",
    [
        ([0.03, 0.97], "0 0.2 0.4 0.6 0.8 1.0"),
        ([0.1, float(np.float32(0.6))], "0.1 0.2 0.3 0.4 0.5 0.6"),
        ([0, 236_000], "0 50k 100k 150k 200k 250k"),
        ([-13, 22], "-20 -10 0 10 20 30"),
        ([30, 30], "27 28 29 30 31 32 33"),
    ],
)
def test_ticks_are_round(values, labels):
    assert " ".join(round_ticks(values).values()) == labels
