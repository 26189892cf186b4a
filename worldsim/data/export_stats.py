"""The statistics that LeRobot's policies normalise by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldsim_client.backend import Pixels

Stats = dict[str, NDArray[Any]]
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_SAMPLED = 32  # Frames of an episode, and pixels along each side.


def column_stats(column: NDArray[Any]) -> Stats:
    values = column.reshape(len(column), -1).astype(np.float64)
    stats = {name: getattr(values, name)(0) for name in ("min", "max", "mean", "std")}
    stats |= zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values()), axis=0), strict=True)
    return stats | {"count": np.array([len(values)])}


def frame_stats(frames: Pixels) -> Stats:
    """Of each channel, from 0 to 1 and shaped (3, 1, 1)."""
    sample = frames[tuple(slice(None, None, -(-n // _SAMPLED)) for n in frames.shape[:3])]
    stats = column_stats(sample.reshape(-1, 3) / 255)
    shaped = {name: value.reshape(-1, 1, 1) for name, value in stats.items()}
    return shaped | {"count": np.array([len(frames)])}


def merged(a: Stats, b: Stats) -> Stats:
    """Of both samples together. Quantiles are averaged by count, so they are estimates."""
    count = a["count"] + b["count"]
    share = b["count"] / count
    stats = {name: (1 - share) * a[name] + share * b[name] for name in ("mean", *_QUANTILES)}
    between = share * (1 - share) * (a["mean"] - b["mean"]) ** 2
    return stats | {
        "min": np.minimum(a["min"], b["min"]),
        "max": np.maximum(a["max"], b["max"]),
        "std": np.sqrt((1 - share) * a["std"] ** 2 + share * b["std"] ** 2 + between),
        "count": count,
    }
