"""Clips, and the captioned pictures that show them."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import repeat

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from tqdm import tqdm

from worldsim_client.backend import Pixels

HOLD_SECONDS = 0.8
PICTURE_SIDE = 280  # Frames are enlarged by the whole factor that comes nearest to this.
MIN_COLUMN_WIDTH = 256  # Room for the captions under a narrow picture.
MARGIN, LINE_HEIGHT, PROGRESS_HEIGHT, CAPTION_HEIGHT = 16, 24, 4, 52
MAX_INSTRUCTION_LINES = 3
INSTRUCTION_FONT, LABEL_FONT, NUMBER_FONT = 18, 16, 13

BACKGROUND, TRACK = (20, 23, 30), (52, 58, 72)
INK, MUTED, SUCCESS = (240, 242, 246), (160, 169, 185), (74, 222, 128)


@dataclass(frozen=True)
class Panel:
    label: str
    frames: Pixels  # (T, height, width, 3)
    rewards: Sequence[float] | None = None  # T - 1: `rewards[t]` is earned on reaching frame t + 1.
    success_step: int | None = None  # The first frame that shows success.

    def __post_init__(self) -> None:
        frames = self.frames
        if frames.dtype != np.uint8 or frames.shape[3:] != (3,) or not frames.size:
            raise ValueError(
                f"Panel {self.label!r} needs uint8 frames of shape (T, height, width, 3), "
                f"not {frames.dtype} {frames.shape}."
            )
        if self.rewards is not None and len(self.rewards) != len(frames) - 1:
            raise ValueError(
                f"Panel {self.label!r} has {len(frames)} frames, so it needs "
                f"{len(frames) - 1} rewards, not {len(self.rewards)}."
            )


@dataclass(frozen=True)
class Clip:
    """Panels that play side by side. A shorter one holds its last frame."""

    instruction: str
    panels: Sequence[Panel]


class Storyboard:
    """One layout that fits every clip, since a video cannot change its size."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self.clips = clips
        sizes = [_enlarged_size(panel) for clip in clips for panel in clip.panels]
        self.column_width = _even(max(MIN_COLUMN_WIDTH, *(width for width, _ in sizes)))
        self.picture_height = _even(max(height for _, height in sizes))
        columns = max(len(clip.panels) for clip in clips)
        self.text_width = columns * (self.column_width + MARGIN) - MARGIN
        lines = max(len(self._instruction_lines(clip)) for clip in clips)
        self.picture_top = MARGIN + (lines * LINE_HEIGHT + MARGIN // 2 if lines else 0)
        self.caption_top = self.picture_top + self.picture_height + PROGRESS_HEIGHT
        self.size = (self.text_width + 2 * MARGIN, self.caption_top + CAPTION_HEIGHT + MARGIN // 2)

    def images(self, fps: float) -> Iterator[Image.Image]:
        for clip in tqdm(self.clips, "Filming", unit="clip", delay=2):
            yield from self._play(clip, round(HOLD_SECONDS * fps))

    def _play(self, clip: Clip, held_frames: int) -> Iterator[Image.Image]:
        pitch = self.column_width + MARGIN
        first = (self.size[0] + MARGIN - len(clip.panels) * pitch) // 2
        columns = [(first + k * pitch, panel) for k, panel in enumerate(clip.panels)]
        backdrop = self._backdrop(clip, columns)
        last_step = max(len(panel.frames) for panel in clip.panels) - 1
        for step in range(last_step + 1):
            image = backdrop.copy()
            for left, panel in columns:
                self._draw_panel(image, left, panel, min(step, len(panel.frames) - 1), last_step)
            yield image
        yield from repeat(image, held_frames)

    def _instruction_lines(self, clip: Clip) -> list[str]:
        return _wrap(clip.instruction, INSTRUCTION_FONT, self.text_width, MAX_INSTRUCTION_LINES)

    def _backdrop(self, clip: Clip, columns: Sequence[tuple[int, Panel]]) -> Image.Image:
        image = Image.new("RGB", self.size, BACKGROUND)
        draw = ImageDraw.Draw(image)
        for row, line in enumerate(self._instruction_lines(clip)):
            draw.text((MARGIN, MARGIN - 2 + row * LINE_HEIGHT), line, INK, _font(INSTRUCTION_FONT))
        for left, panel in columns:
            room = self.column_width - (0 if panel.success_step is None else _badge().width + 4)
            for line in _wrap(panel.label, LABEL_FONT, room, max_lines=1):
                draw.text((left, self.caption_top + 7), line, INK, _font(LABEL_FONT))
        return image

    def _draw_panel(
        self, image: Image.Image, left: int, panel: Panel, step: int, last_step: int
    ) -> None:
        width, height = _enlarged_size(panel)
        picture = Image.fromarray(panel.frames[step])
        corner = (
            left + (self.column_width - width) // 2,
            self.picture_top + (self.picture_height - height) // 2,
        )
        image.paste(picture.resize((width, height), Image.Resampling.NEAREST), corner)

        succeeded = panel.success_step is not None and step >= panel.success_step
        right, bar_top = left + self.column_width, self.caption_top - PROGRESS_HEIGHT
        reached = left + (self.column_width * step // last_step if last_step else self.column_width)
        image.paste(TRACK, (left, bar_top, right, self.caption_top))
        image.paste(SUCCESS if succeeded else MUTED, (left, bar_top, reached, self.caption_top))
        if succeeded:
            image.paste(_badge(), (right - _badge().width, self.caption_top + 8))

        # Each number has a place of its own, so that none jitters as its neighbour changes.
        numbers = {left: f"step {step}"}
        if panel.rewards is not None:
            earned = panel.rewards[:step]
            numbers[right - 188] = f"reward {_signed(earned[-1] if step else 0)}"
            numbers[right - 88] = f"return {_signed(sum(earned))}"
        for x, text in numbers.items():
            for word in map(_caption_word, text.split()):
                image.paste(word, (x, self.caption_top + 31))
                x += word.width


def _enlarged_size(panel: Panel) -> tuple[int, int]:
    height, width = panel.frames.shape[1:3]
    factor = max(1, round(PICTURE_SIDE / max(height, width)))
    return width * factor, height * factor


def _even(length: int) -> int:
    """H.264 stores colour for each 2×2 block, and so refuses odd sizes."""
    return length + length % 2


def _signed(value: float) -> str:
    """At most six characters, which is the room a caption has."""
    if abs(value) < 99.995:
        return f"{value:+z.2f}"
    return f"{value:+.0f}" if abs(value) < 99_999.5 else f"{value:+.0e}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(maxsize=2048)
def _caption_word(word: str) -> Image.Image:
    """A word and the space after it. Cached, as text costs more to draw than all else."""
    font = _font(NUMBER_FONT)
    image = Image.new("RGB", (math.ceil(font.getlength(word + " ")), LINE_HEIGHT), BACKGROUND)
    ImageDraw.Draw(image).text((0, 0), word, MUTED, font)
    return image


@cache
def _badge() -> Image.Image:
    # Drawn large and reduced, because Pillow does not anti-alias shapes.
    image = Image.new("RGB", (320, 80), BACKGROUND)
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((0, 0, 319, 79), 40, SUCCESS)
    draw.line([(30, 42), (44, 56), (70, 24)], BACKGROUND, 8, "curve")
    draw.text((86, 56), "success", BACKGROUND, _font(56), "ls", stroke_width=1)
    return image.reduce(4)


def _wrap(text: str, font_size: int, width: int, max_lines: int) -> list[str]:
    """Lines no wider than `width`, ending in an ellipsis where the text is cut short."""
    font, rest = _font(font_size), _printable(text)
    lines: list[str] = []
    while rest and len(lines) < max_lines:
        count = 1
        while count < len(rest) and font.getlength(rest[: count + 1] + "…") <= width:
            count += 1
        if count < len(rest) and " " in rest[: count + 1]:
            count = rest.rindex(" ", 0, count + 1)
        lines.append(rest[:count])
        rest = rest[count:].lstrip()
    if rest:
        lines[-1] += "…"
    return lines


def _printable(text: str) -> str:
    """The bundled font has little beyond ASCII: spare accented letters and dashes its empty box."""
    stand_ins = {"Mn": "", "Pd": "-"}
    letters = unicodedata.normalize("NFKD", " ".join(text.split()))
    return "".join(stand_ins.get(unicodedata.category(letter), letter) for letter in letters)
