"""How close two batches of frames are, and how sure a success rate is."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from worldsim_client.backend import Pixels

PEAK = 255
MAX_PSNR = 100.0
SSIM_WINDOW = 7
GMSD_STABILISER = 170  # The paper's, for levels from 0 to 255.
LUMA = (0.299, 0.587, 0.114)
CHUNK_VALUES = 1 << 18  # Bounds the float copies, whatever the size of the batch.


def psnr(a: Pixels, b: Pixels) -> float:
    """Decibels, from the squared error pooled over the batch. Identical input scores 100, the cap.

    Pooled, because a mean of per-frame scores is swamped by frames in which nothing moves.
    """
    _check_pair(a, b)
    return decibels(float(np.square(np.subtract(a, b, dtype=np.int32)).mean()))


def decibels(error: float) -> float:
    """The PSNR of a mean squared error."""
    return min(MAX_PSNR, 10 * math.log10(PEAK**2 / error)) if error else MAX_PSNR


def ssim(a: Pixels, b: Pixels) -> float:
    """Mean structural similarity (Wang et al. 2004) of (N, height, width, 3) batches.

    The window is a uniform 7×7, cut down to the frame where that is smaller.
    """
    return float(_by_frame(_frame_ssims, a, b).mean())


def gmsd(a: Pixels, b: Pixels) -> float:
    """Mean gradient magnitude similarity deviation (Xue et al. 2014). Identical input scores 0.

    The paper first halves its photographs. These frames are small already, so they stay whole.
    """
    return float(_by_frame(_frame_gmsds, a, b).mean())


def squared_errors(a: Pixels, b: Pixels) -> NDArray[np.float64]:
    """The mean squared error of each frame."""
    return _by_frame(
        lambda x, y: np.square(np.subtract(x, y, dtype=np.int32)).mean(axis=(1, 2, 3)), a, b
    )


def gradient_energy(frames: Pixels) -> int:
    """The sum of squared differences between neighbouring pixels. Blur lowers it."""
    steps = (np.diff(frame.astype(np.int32), axis=axis) for frame in frames for axis in (0, 1))
    return sum(int(np.square(step).sum(dtype=np.int64)) for step in steps)


def _check_pair(a: Pixels, b: Pixels) -> None:
    if a.dtype != np.uint8 or b.dtype != np.uint8:
        raise ValueError(f"Frames to compare must be uint8, not {a.dtype} and {b.dtype}.")
    if a.shape != b.shape or not a.size:
        raise ValueError(f"Frames to compare need one non-empty shape: got {a.shape}, {b.shape}.")


def _by_frame(
    measure: Callable[[Pixels, Pixels], NDArray[np.float64]], a: Pixels, b: Pixels
) -> NDArray[np.float64]:
    _check_pair(a, b)
    if a.ndim != 4:
        raise ValueError(f"This needs batches of shape (N, height, width, 3), not {a.shape}.")
    chunk = max(1, CHUNK_VALUES // a[0].size)
    return np.concatenate(
        [measure(a[k : k + chunk], b[k : k + chunk]) for k in range(0, len(a), chunk)]
    )


def _frame_gmsds(a: Pixels, b: Pixels) -> NDArray[np.float64]:
    x, y = _prewitt_magnitudes(a), _prewitt_magnitudes(b)
    similarity = (2 * x * y + GMSD_STABILISER) / (x**2 + y**2 + GMSD_STABILISER)
    return similarity.std(axis=(1, 2))


def _prewitt_magnitudes(frames: Pixels) -> NDArray[np.float64]:
    luma = np.pad(frames @ np.array(LUMA), ((0, 0), (1, 1), (1, 1)), "edge")
    down, across = luma[:, 2:] - luma[:, :-2], luma[:, :, 2:] - luma[:, :, :-2]
    down = down[:, :, :-2] + down[:, :, 1:-1] + down[:, :, 2:]
    across = across[:, :-2] + across[:, 1:-1] + across[:, 2:]
    return np.sqrt(down**2 + across**2) / 3


def _frame_ssims(a: Pixels, b: Pixels) -> NDArray[np.float64]:
    rows, columns = (min(SSIM_WINDOW, side) for side in a.shape[1:3])
    count = rows * columns

    def local_mean(values: NDArray[np.float64]) -> NDArray[np.float64]:
        sums = np.pad(values, ((0, 0), (1, 0), (1, 0), (0, 0))).cumsum(1).cumsum(2)
        bands = sums[:, rows:] - sums[:, :-rows]
        return (bands[:, :, columns:] - bands[:, :, :-columns]) / count

    x, y = a.astype(np.float64), b.astype(np.float64)
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    unbiased = count / max(1, count - 1)
    covariance = unbiased * (local_mean(x * y) - product)
    variances = unbiased * (local_mean(x**2 + y**2) - squares)
    c1, c2 = (0.01 * PEAK) ** 2, (0.03 * PEAK) ** 2
    similarity = (2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))
    return similarity.mean(axis=(1, 2, 3))
