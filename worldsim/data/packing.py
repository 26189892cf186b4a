"""One episode as two blocks of bytes: its labels, which are small, and its frames."""

import json

import numpy as np
import pyarrow as pa

from worldsim.data.episodes import Cameras, DatasetInfo, Episode
from worldsim_client.backend import Pixels

_FLOAT = np.dtype("<f4")
_PLAIN, _DELTA = b"P", b"D"  # The first byte of a block of frames.


def pack(episode: Episode, info: DatasetInfo) -> tuple[int, bytes, bytes]:
    """The number of frames, the labels and the frames. Refuses what `info` does not describe."""
    if episode.frames.keys() != info.cameras.keys():
        raise ValueError(
            f"The episode has the cameras {list(episode.frames)} and the dataset "
            f"{list(info.cameras)}. Record it into another dataset."
        )
    length = max(map(len, episode.frames.values()), default=0)
    if length == 0:
        raise ValueError("The episode has no frames. Record at least one.")
    return length, _pack_labels(episode, info, length), _pack_frames(episode, info, length)


def unpack_labels(block: bytes, info: DatasetInfo, length: int) -> Episode:
    """An episode with everything but frames."""
    header, _, numbers = block.partition(b"\n")
    labels = json.loads(header)
    shapes, start = _array_shapes(info, length), 0
    for name in labels.pop("arrays"):
        values = np.frombuffer(numbers, _FLOAT, int(np.prod(shapes[name])), start)
        labels[name] = values.reshape(shapes[name]).astype(np.float32)
        start += values.nbytes
    return Episode(frames={}, **labels)


def unpack_frames(block: bytes, cameras: Cameras, length: int) -> dict[str, Pixels]:
    widths = [height * width * 3 for height, width in cameras.values()]
    raw = pa.decompress(block[1:], length * sum(widths), codec="zstd")
    rows = np.frombuffer(raw, np.uint8).reshape(length, -1)
    if block.startswith(_DELTA):
        for step in range(1, length):  # Row by row is many times quicker than np.cumsum.
            rows[step] += rows[step - 1]
    columns = np.split(rows, np.cumsum(widths)[:-1], axis=1)
    return {
        name: np.ascontiguousarray(column).reshape(length, *shape, 3)
        for (name, shape), column in zip(cameras.items(), columns, strict=True)
    }


def _array_shapes(info: DatasetInfo, length: int) -> dict[str, tuple[int, ...]]:
    return {
        "actions": (length - 1, info.action_dim),
        "states": (length, info.state_dim),
        "rewards": (length - 1,),
    }


def _pack_labels(episode: Episode, info: DatasetInfo, length: int) -> bytes:
    required = {"actions": info.action_dim, "states": info.state_dim}
    arrays = {}
    for name, shape in _array_shapes(info, length).items():
        values = getattr(episode, name)
        if values is None and not required.get(name):
            continue
        if np.shape(values) != shape:
            found = f"no {name}" if values is None else f"{name} of shape {np.shape(values)}"
            raise ValueError(
                f"The episode has {found}, but {length} frames of this dataset go with {name} "
                f"of shape {shape}. Correct them, or record into another dataset."
            )
        arrays[name] = np.asarray(values, _FLOAT)
        if not np.isfinite(arrays[name]).all():
            raise ValueError(f"The episode's {name} hold NaN or infinity. Record finite numbers.")
    header = {
        "instruction": episode.instruction,
        "success": None if episode.success is None else bool(episode.success),
        "success_step": None if episode.success_step is None else int(episode.success_step),
        "arrays": list(arrays),
    }
    return b"".join([json.dumps(header).encode(), b"\n", *(a.tobytes() for a in arrays.values())])


def _pack_frames(episode: Episode, info: DatasetInfo, length: int) -> bytes:
    for name, shape in info.cameras.items():
        frames, expected = episode.frames[name], (length, *shape, 3)
        if frames.shape != expected or frames.dtype != np.uint8:
            raise ValueError(
                f"Camera {name!r} has {frames.dtype} frames of shape {frames.shape}, but the "
                f"dataset takes uint8 of shape {expected}. Convert them, or record into another."
            )
    rows = np.hstack([episode.frames[name].reshape(length, -1) for name in info.cameras])
    changes = np.diff(rows, axis=0, prepend=np.uint8(0))  # They wrap at 256, so nothing is lost.
    # Drawn frames repeat exactly and pack best as they are; a camera's pack best as changes.
    return min(_PLAIN + _compress(rows), _DELTA + _compress(changes), key=len)


def _compress(rows: Pixels) -> bytes:
    return bytes(pa.compress(np.ascontiguousarray(rows), codec="zstd", asbytes=True))
