"""The one resize that training data and deployed policies share, so both see the same pixels."""

import numpy as np
from PIL import Image

from worldsim_client.backend import Pixels


def resize(frames: Pixels, shape: tuple[int, int]) -> Pixels:
    """Area-average (..., H, W, 3) to `shape`, (height, width). At that size already, no copy."""
    if frames.dtype != np.uint8 or frames.ndim < 3 or frames.shape[-1] != 3:
        raise ValueError(
            f"Frames are uint8 of shape (..., height, width, 3), not {frames.dtype} of shape "
            f"{frames.shape}. Convert them to 8-bit RGB."
        )
    height, width = shape
    if frames.shape[-3:-1] == (height, width):
        return frames
    resized = np.empty((*frames.shape[:-3], height, width, 3), np.uint8)
    for at in np.ndindex(frames.shape[:-3]):
        image = Image.fromarray(frames[at]).resize((width, height), Image.Resampling.BOX)
        resized[at] = np.asarray(image)
    return resized
