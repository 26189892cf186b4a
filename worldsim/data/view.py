"""How a model sees a dataset: which cameras at what size, and at what rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from worldsim.data.episodes import Cameras
from worldsim_client.backend import Pixels, Spec

ALIGNMENT = 8  # The networks' coarsest stride.
DEFAULT_SIZE = 64
LARGEST_KEPT_SIZE = 128
SIZES = range(8, 1025)


@dataclass(frozen=True)
class View(Spec):
    """A spec, and for each action dimension whether it is a motion (true) or a target."""

    relative: tuple[bool, ...]

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "View":
        cameras = {name: tuple(shape) for name, shape in fields["cameras"].items()}
        lists = {key: tuple(fields[key]) for key in ("action_low", "action_high", "relative")}
        return cls(**{**fields, **lists, "cameras": cameras})


def scaled_cameras(cameras: Cameras, size: int | None) -> Cameras:
    """Each camera with its longer side at `size`. By default small frames stay as they are."""
    if size is not None and size not in SIZES:
        raise ValueError(f"--size must be from {SIZES[0]} to {SIZES[-1]} pixels, not {size}.")
    scaled = {}
    for name, (height, width) in cameras.items():
        longer = max(height, width)
        scale = (size or (longer if longer <= LARGEST_KEPT_SIZE else DEFAULT_SIZE)) / longer
        scaled[name] = (max(1, round(height * scale)), max(1, round(width * scale)))
    return scaled


def same_proportions(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether one frame shape is the other resized, give or take rounding."""
    return abs(shape[0] * other[1] - shape[1] * other[0]) <= max(*shape, *other)


def rate_ratio(fast: float, slow: float) -> int:
    ratio = round(fast / slow) if slow > 0 else 0
    if ratio < 1 or abs(fast / ratio - slow) > 0.02 * slow:
        raise ValueError(
            f"{fast:g} Hz is not a whole multiple of {slow:g} Hz. The second rate must divide the "
            f"first, as {fast / max(ratio, 1):g} Hz does."
        )
    return ratio


def canvas_shape(cameras: Cameras) -> tuple[int, int]:
    heights, widths = zip(*cameras.values(), strict=True)
    return max(heights) + -max(heights) % ALIGNMENT, sum(widths) + -sum(widths) % ALIGNMENT


def split_canvas(canvas: Pixels, cameras: Cameras) -> dict[str, Pixels]:
    """Each camera's part of a canvas, without copying."""
    parts, left = {}, 0
    for name, (height, width) in cameras.items():
        parts[name] = canvas[..., :height, left : left + width, :]
        left += width
    return parts


def join_canvas(pixels: Mapping[str, Pixels], cameras: Cameras) -> Pixels:
    """All cameras side by side in one padded picture, so that models need know of only one."""
    batch = next(iter(pixels.values())).shape[:-3]
    canvas = np.zeros((*batch, *canvas_shape(cameras), 3), np.uint8)
    for name, part in split_canvas(canvas, cameras).items():
        part[...] = pixels[name]
    return canvas


def matched_cameras(own: Cameras, cameras: Cameras) -> dict[str, tuple[str, tuple[int, int]]]:
    """For each of `cameras`, the one of `own` that stands in for it, and the shape that fits.

    They pair by name, and the rest in order. Any that are left over go unmatched.
    """
    wanted = (name for name in cameras if name not in own)
    spare = (name for name in own if name not in cameras)
    pairs = {name: name for name in cameras if name in own} | dict(zip(wanted, spare, strict=False))
    return {name: (other, _fitted(own[other], cameras[name])) for name, other in pairs.items()}


def _fitted(shape: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    if same_proportions(shape, room):
        return room
    scale = min(room[0] / shape[0], room[1] / shape[1])
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def fit_canvas(pixels: Mapping[str, Pixels], cameras: Cameras) -> Pixels:
    """`join_canvas` for frames that may be absent or smaller. Each is centred on black."""
    batch = next(iter(pixels.values())).shape[:-3]
    canvas = np.zeros((*batch, *canvas_shape(cameras), 3), np.uint8)
    parts = split_canvas(canvas, cameras)
    for name, frames in pixels.items():
        height, width = frames.shape[-3:-1]
        top, left = (cameras[name][0] - height) // 2, (cameras[name][1] - width) // 2
        parts[name][..., top : top + height, left : left + width, :] = frames
    return canvas
