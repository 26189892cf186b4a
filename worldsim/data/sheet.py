"""A contact sheet: a few episodes from start to end, as a model will be shown them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from worldsim.data.episodes import Dataset

ROWS, COLUMNS = 8, 8
_SIDE, _GAP, _CAPTION = 160, 4, 20  # In pixels.


def contact_sheet(dataset: Dataset, indices: Sequence[int]) -> Image.Image:
    """A row for each camera of some episodes, spread evenly over `indices`."""
    cameras = {
        name: (
            max(1, _SIDE * height // max(height, width)),
            max(1, _SIDE * width // max(height, width)),
        )
        for name, (height, width) in dataset.info.cameras.items()
    }
    shown = [indices[at] for at in _spread(len(indices), max(2, ROWS // len(cameras)))]
    pitch = _GAP + max(width for _, width in cameras.values())
    block = sum(height + _CAPTION + _GAP for height, _ in cameras.values())
    sheet = Image.new("RGB", (_GAP + COLUMNS * pitch, len(shown) * block), "white")
    draw, top = ImageDraw.Draw(sheet), 0
    for index in shown:
        episode = dataset.episode(index, cameras)
        outcome = {True: "success", False: "failure", None: ""}[episode.success]
        for name, frames in episode.frames.items():
            words = [f"episode {dataset.name(index)}", name, outcome, episode.instruction]
            caption = "  |  ".join(" ".join(word.split()) for word in words if word)
            draw.text((_GAP, top + _GAP), caption, "black", font_size=13)
            top += _CAPTION
            for column, step in enumerate(_spread(len(frames), COLUMNS)):
                left = _GAP + column * pitch
                sheet.paste(Image.fromarray(frames[step]), (left, top))
                draw.text(
                    (left + 3, top + 2), str(step), "white", stroke_width=1, stroke_fill="black"
                )
            top += frames.shape[1] + _GAP
    return sheet


def _spread(count: int, most: int) -> list[int]:
    return [round(at) for at in np.linspace(0, count - 1, min(count, most))]
