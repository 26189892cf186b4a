"""Frames a second that the playground paints in Chromium, while blocks are being pushed."""

import argparse
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import Page

from benchmarks.browser import chromium
from benchmarks.commands import COMMAND
from benchmarks.table import Table
from worldsim.cli.arguments.common import POSITIVE
from worldsim.tabletop.shapes import BLOCKS, PUSHER_RGB

RATES = (30, 60)

# Runs in the page. It steers with the keys at each block in turn, and then starts a new episode.
# A frame counts if, at one of the browser's animation frames, the page shows another step.
PUSH_BLOCKS = """async ({ seconds, pusher, blocks }) => {
  const STEPS_FOR_A_BLOCK = 25;
  const find = (pixels, colour) => {
    let [x, y, count] = [0, 0, 0];
    for (let at = 0; at < pixels.data.length / 4; at++) {
      if (colour.some((value, k) => Math.abs(pixels.data[4 * at + k] - value) > 40)) continue;
      [x, y, count] = [x + (at % pixels.width), y + Math.floor(at / pixels.width), count + 1];
    }
    return [x / count, y / count];
  };
  const hold = (code, down) => document.body.dispatchEvent(
    new KeyboardEvent(down ? "keydown" : "keyup", { code, bubbles: true }));
  const steer = ([dx, dy]) => {
    const least = Math.max(Math.abs(dx), Math.abs(dy)) / 2;
    hold("ArrowLeft", dx < -least), hold("ArrowRight", dx > least || Number.isNaN(least));
    hold("ArrowUp", dy < -least), hold("ArrowDown", dy > least);
  };
  const canvas = document.getElementById("imagined");
  const frames = [];
  let [shown, before] = [null, null];
  const start = await new Promise(requestAnimationFrame);
  for (let time = 0; time < 1000 * seconds; ) {
    time = (await new Promise(requestAnimationFrame)) - start;
    const step = Number(document.getElementById("step").textContent);
    if (step === shown) continue;
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const places = blocks.map((colour) => find(pixels, colour));
    const moved = (place, k) => Math.hypot(place[0] - before[k][0], place[1] - before[k][1]) > 0.3;
    if (before) frames.push([time, Number(step > 0 && places.some(moved))]);
    [shown, before] = [step, places];
    const target = places[Math.floor(step / STEPS_FOR_A_BLOCK)];
    if (target) steer(find(pixels, pusher).map((at, k) => target[k] - at));
    else document.getElementById("new").click();
  }
  steer([0, 0]);
  return frames;
}"""


@contextmanager
def playing(*words: str) -> Iterator[str]:
    """`worldsim play`, and its URL."""
    command = [*COMMAND, "play", "--port", "0", "--no-browser", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (announcement := process.stdout and process.stdout.readline()):
                raise RuntimeError("`worldsim play` did not start.")
            yield announcement.split()[-1]
        finally:
            process.terminate()


def measure(page: Page, rate: int, seconds: float) -> list[str]:
    colours = {"pusher": list(PUSHER_RGB), "blocks": [list(block.rgb) for block in BLOCKS]}
    page.click(f"#rates [value='{rate}']")
    times, pushing = np.array(page.evaluate(PUSH_BLOCKS, {"seconds": seconds, **colours})).T
    gaps = np.diff(times, prepend=0, append=1000 * seconds)
    return [
        str(rate),
        f"{len(times) / seconds:.1f}",
        f"{np.percentile(gaps, 99):.0f} ms",
        f"{gaps.max():.0f} ms",
        f"{pushing.mean():.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.playground", description=__doc__)
    parser.add_argument("--seconds", type=POSITIVE, default=20, help="at each rate (default: 20)")
    seconds = parser.parse_args().seconds
    with playing() as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(url)
        page.wait_for_selector("#imagined")
        rows = [measure(page, rate, seconds) for rate in RATES]
        note = f"Chromium {browser.version} without a GPU, with the true env beside the world."
    header = ["Steps asked for", "Frames painted", "Gap, 99%", "Longest gap", "With a block moving"]
    print(Table("The playground, each second", header, rows, note).markdown())


if __name__ == "__main__":
    main()
