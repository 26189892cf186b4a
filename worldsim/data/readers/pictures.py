"""Pictures that are kept in arrays: raw in any common layout, or encoded one to a row."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from worldsim_client.backend import Pixels

_SMALLEST_SIDE = 8
_SMALLEST_GREY_SIDE = 32  # Smaller matrices are seldom pictures.
_BLOCK = 64  # Frames read at once.
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_NOT_A_VIEW = re.compile(r"depth|segm|(^|[_/])(seg|mask|goal)", re.I)


def is_camera(name: str, column: Any) -> bool:
    """Of anything with `shape`, `dtype` and slicing, which is read only if it may be encoded."""
    shape, dtype = column.shape, column.dtype
    if not shape or not shape[0] or _NOT_A_VIEW.search(name):
        return False
    if len(shape) == 4:
        *sides, channels = shape[1:] if shape[3] <= 4 else (*shape[2:], shape[1])
        is_colour = dtype == np.uint8 or dtype.kind == "f"
        return is_colour and channels in (1, 3, 4) and min(sides) >= _SMALLEST_SIDE
    if len(shape) == 3:
        return bool(dtype == np.uint8 and min(shape[1:]) >= _SMALLEST_GREY_SIDE)
    if dtype.kind not in "OSV" and (dtype, len(shape)) != (np.uint8, 2):
        return False
    first = column[:1][0]
    return not isinstance(first, str) and bytes(first).startswith(_SIGNATURES)


def decode_picture(encoded: Any) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(encoded), formats=("JPEG", "PNG")).convert("RGB"))


def read_pictures(column: Any) -> Iterator[Pixels]:
    count = column.shape[0]
    # Floats are read whole, because a dark stretch would hide their scale.
    step = count if column.dtype.kind == "f" else _BLOCK
    for start in range(0, count, step):
        block = np.asarray(column[start : start + step])
        yield from map(decode_picture, block) if block.ndim < 3 else _as_rgb(block)


def _as_rgb(block: Any) -> Pixels:
    if block.dtype.kind == "f":
        if not 0 <= block.min() <= block.max() <= 255:
            raise ValueError("its pictures are floats outside both 0 to 1 and 0 to 255")
        block = np.rint(block * (255 if block.max() <= 1 else 1)).astype(np.uint8)
    if block.ndim == 3:
        block = block[..., None]
    if block.shape[3] > 4:
        block = np.moveaxis(block, 1, 3)
    return block.repeat(3, axis=3) if block.shape[3] == 1 else block[..., :3]
