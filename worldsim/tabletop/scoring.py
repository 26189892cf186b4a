"""Reading the blocks back from pixels, to score imagined frames. No model uses this."""

import math

import numpy as np
from numpy.typing import NDArray

from worldsim.tabletop.drawing import CONTRASTS, PATCH, REACH, coverage
from worldsim.tabletop.physics import Scene
from worldsim.tabletop.shapes import BLOCKS, PUSHER_RGB, TABLE, TABLE_RGB
from worldsim_client.backend import Floats, Pixels

INTACT = 0.25  # The share of its area by which a block's mask may differ from its shape.
_GRID = np.arange(TABLE)[None, :] + 1j * np.arange(TABLE)[:, None] + (0.5 + 0.5j)
_TURNS = np.exp(-1j * np.linspace(0, math.tau, 72, endpoint=False))
_SHIFTS = np.array([complex(x, y) for x in (-0.25, 0, 0.25) for y in (-0.25, 0, 0.25)])


def _shares(frame: Pixels) -> Floats:
    """(blocks, height, width): how much of each pixel has the block's colour, and no other."""
    contrast = frame.astype(np.float32) - np.array(TABLE_RGB, np.float32)
    lengths = np.linalg.norm(CONTRASTS, axis=1)
    along = np.moveaxis(contrast @ (CONTRASTS / lengths[:, None]).T, -1, 0)
    shares = along / lengths[:, None, None] * (along == along.max(0))
    return shares[: len(BLOCKS)].clip(0, 1)


def block_positions(frame: Pixels) -> NDArray[np.complex128]:
    """Each block's centre. A block that has vanished is put far off the table."""
    return np.array([_centre(share) for share in _shares(frame)])


def read_scene(frame: Pixels) -> Scene:
    """Without the blocks' angles, which no task looks at."""
    # Only the pusher is brighter than the table in every colour.
    white = (frame.astype(np.float32) - TABLE_RGB) / np.subtract(PUSHER_RGB, TABLE_RGB)
    return Scene(_centre(white.min(2).clip(0, 1)), block_positions(frame).tolist(), [])


def _centre(share: Floats) -> complex:
    solid = share > 0.5
    if not solid.any():
        return complex(10 * TABLE)
    # Where two other colours touch they can mix into this one, so look only near the bulk.
    rough = complex(np.median(_GRID.real[solid]), np.median(_GRID.imag[solid]))
    weights = share * (np.abs(_GRID - rough) < REACH) * (share > 0.05) + 1e-9 * solid
    return complex((weights * _GRID).sum() / weights.sum())


def shape_errors(frame: Pixels) -> list[float]:
    """How far each block's mask is from its shape at the best pose, as a share of its area."""
    errors = []
    for block, share in enumerate(_shares(frame)):
        mask, centre = np.pad(share > 0.5, REACH), _centre(share)
        if not mask.any():
            errors.append(1.0)
            continue
        x, y = int(centre.real), int(centre.imag)
        patch = mask[y : y + len(PATCH), x : x + len(PATCH)]
        points = PATCH + (complex(x + 0.5, y + 0.5) - centre) + _SHIFTS[:, None, None]
        shapes = coverage(block, points * _TURNS[:, None, None, None])
        wrong = np.abs(shapes - patch).sum((2, 3)).min() + mask.sum() - patch.sum()
        errors.append(float(wrong / shapes[0, 0].sum()))
    return errors


def intact(frame: Pixels) -> bool:
    return max(shape_errors(frame)) < INTACT
