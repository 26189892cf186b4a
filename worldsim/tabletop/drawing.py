"""Anti-aliased drawing, by looking each pixel up in a finely sampled picture of the piece."""

import cmath
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from worldsim.tabletop.physics import Scene
from worldsim.tabletop.shapes import (
    BLOCKS,
    PUSHER_RADIUS,
    PUSHER_RGB,
    TABLE,
    TABLE_RGB,
    Polygon,
    ring,
)
from worldsim_client.backend import Floats, Pixels

REACH = 7  # A piece is drawn within this many pixels of its centre.
FINENESS = 32
_CENTRE = 2 * REACH * FINENESS
_OFFSETS = np.arange(-REACH, REACH + 1)
PATCH = _OFFSETS[None, :] + 1j * _OFFSETS[:, None]

_OUTLINES = [*(block.parts for block in BLOCKS), (ring(64, PUSHER_RADIUS),)]
CONTRASTS = np.array([*(block.rgb for block in BLOCKS), PUSHER_RGB], np.float32) - TABLE_RGB
_EMPTY = np.full((TABLE + 2 * REACH, TABLE + 2 * REACH, 3), TABLE_RGB, np.float32) + 0.5


@cache
def _coverage_table(parts: tuple[Polygon, ...]) -> Floats:
    picture = Image.new("L", (2 * _CENTRE, 2 * _CENTRE))
    for part in parts:
        corners = [(_CENTRE + c.real * FINENESS, _CENTRE + c.imag * FINENESS) for c in part]
        ImageDraw.Draw(picture).polygon(corners, fill=255)
    blurred = picture.filter(ImageFilter.BoxBlur((FINENESS - 1) / 2))
    return np.asarray(blurred, np.float32) / np.float32(255)


def coverage(piece: int, points: NDArray[np.complex128]) -> Floats:
    """How much of a pixel at each point, in the piece's own frame, the piece covers."""
    fine = points * FINENESS + complex(_CENTRE + 0.5, _CENTRE + 0.5)
    return _coverage_table(_OUTLINES[piece])[fine.imag.astype(np.intp), fine.real.astype(np.intp)]


@lru_cache(maxsize=2048)  # Most pieces are where they were a step ago.
def _sprite(piece: int, within_pixel: complex, angle: float) -> Floats:
    points = (PATCH + (0.5 + 0.5j - within_pixel)) * cmath.rect(1.0, -angle)
    return (coverage(piece, points)[..., None] * CONTRASTS[piece]).astype(np.float32)


def draw(scene: Scene) -> Pixels:
    canvas = _EMPTY.copy()
    poses = zip([*scene.blocks, scene.pusher], [*scene.angles, 0.0], strict=True)
    for piece, (place, angle) in enumerate(poses):
        x, y = int(place.real), int(place.imag)
        # Pieces never overlap, so their shares of a pixel add.
        canvas[y : y + len(PATCH), x : x + len(PATCH)] += _sprite(
            piece, place - complex(x, y), angle
        )
    return canvas[REACH:-REACH, REACH:-REACH].clip(0, 255).astype(np.uint8)
