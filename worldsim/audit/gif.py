"""Clips as a small GIF whose colours hold still."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from worldsim.audit.storyboard import (
    BACKGROUND,
    INK,
    MUTED,
    SUCCESS,
    TRACK,
    Clip,
    Panel,
    Storyboard,
)
from worldsim_client.backend import Pixels

GIF_TRANSPARENT = 255  # The palette index that stands for "as in the frame before".
GIF_FLICKER = 4  # Smaller changes are invisible, yet would make up most of the file.
GIF_PALETTE_SAMPLES = 1 << 16


def write_gif(path: Path, clips: Sequence[Clip], fps: float) -> None:
    storyboard = Storyboard(
        [replace(clip, panels=[*map(_without_flicker, clip.panels)]) for clip in clips]
    )
    palette = _gif_palette(clips)
    indexed = (
        image.quantize(palette=palette, dither=Image.Dither.NONE)
        for image in storyboard.images(fps)
    )
    next(indexed).save(
        path,
        "GIF",
        save_all=True,
        append_images=indexed,
        palette=palette.getpalette(),
        transparency=GIF_TRANSPARENT,
        optimize=True,
        # GIF counts in hundredths of a second, and browsers slow down anything under two.
        duration=10 * max(2, round(100 / fps)),
        loop=0,
    )


def _without_flicker(panel: Panel) -> Panel:
    """Each pixel keeps its colour until the true one moves visibly away, or comes to rest."""
    shown = panel.frames.copy()
    for step in range(1, len(shown)):
        frame = panel.frames[step]
        close = np.abs(frame.astype(np.int16) - shown[step - 1]).max(axis=-1) <= GIF_FLICKER
        flickering = close & (frame != panel.frames[step - 1]).any(axis=-1)
        shown[step, flickering] = shown[step - 1, flickering]
    return replace(panel, frames=shown)


def _gif_palette(clips: Sequence[Clip]) -> Image.Image:
    """One palette for the whole video, so that no colour shifts from frame to frame."""
    ramps = [np.linspace(BACKGROUND, ink, 8).round() for ink in (INK, MUTED, SUCCESS)]
    captions = np.concatenate([*ramps, [TRACK]]).astype(np.uint8)
    sample = _sample_colours([panel for clip in clips for panel in clip.panels])
    # Seeded by coverage, or a small bright block loses out to the table behind it. K-means then
    # centres the colours, and stops once fewer than this many samples change theirs.
    scene = Image.fromarray(sample[None]).quantize(
        GIF_TRANSPARENT - len(captions), Image.Quantize.MAXCOVERAGE, kmeans=len(sample) // 20
    )
    colours = np.concatenate([captions, np.asarray(scene.convert("RGB"))[0]])
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.unique(colours, axis=0).tobytes())
    return palette


def _sample_colours(panels: Sequence[Panel]) -> Pixels:
    """Pixels at random, and one from each cell of colour space in use, however rare it is."""
    generator = np.random.default_rng(0)
    cells = np.full((32, 32, 32, 3), BACKGROUND, np.uint8)
    common = []
    for panel in panels:
        pixels = panel.frames.reshape(-1, 3)
        cells[tuple(pixels.T // 8)] = pixels
        common.append(generator.choice(pixels, GIF_PALETTE_SAMPLES // len(panels)))
    return np.concatenate([*common, np.unique(cells.reshape(-1, 3), axis=0)])
