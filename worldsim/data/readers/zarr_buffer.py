"""diffusion-policy's replay buffers: all episodes joined along the first axis of zarr arrays."""

import itertools
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.errors import UnknownCodecError

from worldsim.data.files import DataError, natural_order, reading_download
from worldsim.data.readers.columns import (
    Columns,
    Rows,
    action_keys,
    camera_keys,
    read_recording,
    state_keys,
)
from worldsim.data.readers.source import Entry, Recording, Source
from worldsim.data.readers.video import index_video


def read(path: Path) -> Source:
    with reading_download(path):
        arrays = _arrays(path)
        if "meta/episode_ends" not in arrays:
            raise DataError(
                f"{path} has no meta/episode_ends. Name a diffusion-policy replay buffer."
            )
        ends = arrays["meta/episode_ends"][:].tolist()
        columns = {k.removeprefix("data/"): v for k, v in arrays.items() if k.startswith("data/")}
        spans = list(itertools.pairwise([0, *ends]))
        if any(start >= stop for start, stop in spans):
            raise ValueError("its episode_ends do not rise, as when a chunk of them is missing")
        cameras = camera_keys(columns)
        needed = [*cameras, *action_keys(columns), *state_keys(columns)]
        stored = np.ones(max(ends, default=0), bool)
        for key in needed:
            if (rows := columns[key].shape[0]) < len(stored):
                raise ValueError(f"its episodes end at row {len(stored)}, but {key} has {rows}")
            stored &= _stored_rows(path, columns[key])[: len(stored)]
        fps = _rate(columns)
    # Real robots keep their pictures in videos/<episode>/<camera>.mp4, beside the buffer.
    videos = path.parent / "videos"
    filmed = set() if cameras else {file.name for file in videos.glob("*/*.mp4")}
    entries, missing = [], []
    for number, (start, stop) in enumerate(spans):
        files = [videos / str(number) / name for name in sorted(filmed, key=natural_order)]
        if stored[start:stop].all() and all(file.exists() for file in files):
            rows_of = {key: Rows(column, start, stop) for key, column in columns.items()}
            load = partial(_recording, path, rows_of, files)
            entries.append(Entry(str(number), stop - start, path, load))
        else:
            missing.append(str(number))
    if missing and not entries:
        raise ValueError(
            f"Every episode of {path} lacks a video, or chunks of {', '.join(needed)}. Finish "
            "downloading it or, if an array is all zeros, save it with write_empty_chunks."
        )
    return Source("zarr", entries, fps=fps, missing=missing)


def _arrays(path: Path) -> dict[str, Any]:
    if find_spec("imagecodecs"):
        from imagecodecs.numcodecs import register_codecs

        register_codecs(verbose=False)
    try:
        store = zarr.storage.ZipStore(path, mode="r") if path.is_file() else path
        members = zarr.open_group(store, mode="r").members(max_depth=None)
    except UnknownCodecError as error:
        codec = str(error).split("'")[1]  # Only its message names the codec.
        package = '"worldsim[codecs]"' if "imagecodecs" in codec else "the package that wrote it"
        raise DataError(
            f"{path} is compressed with {codec}, which is not installed. `pip install` {package}."
        ) from error
    arrays = {name: member for name, member in members if isinstance(member, zarr.Array)}
    for name, array in arrays.items():
        if "pickle" in repr((array.filters, array.compressors, array.serializer)).lower():
            raise DataError(
                f"{path} holds {name} as a pickle, which could run any code. Save it as numbers."
            )
    return arrays


def _stored_rows(path: Path, array: Any) -> Any:
    """For each row, whether its chunks are there. zarr reads an absent one as zeros."""
    root = zipfile.Path(path) if path.is_file() else path
    chunks = array.shards or array.chunks
    grid = [range(-(-size // chunk)) for size, chunk in zip(array.shape, chunks, strict=True)]
    present = [
        all(
            (root / array.path / array.metadata.encode_chunk_key((first, *rest))).exists()
            for rest in itertools.product(*grid[1:])
        )
        for first in grid[0]
    ]
    return np.repeat(np.array(present, bool), chunks[0])


def _rate(columns: Columns) -> float | None:
    times = np.ravel(columns["timestamp"][:1000] if "timestamp" in columns else [])
    step = float(np.median(np.diff(times))) if len(times) > 1 else 0
    return round(1 / step, 2) if step > 0 else None


def _recording(path: Path, columns: Mapping[str, Rows], videos: list[Path]) -> Recording:
    recording = read_recording(path, columns)
    if recording.states is not None and {"keypoint", "n_contacts"} <= columns.keys():
        # Push-T's state goes on to the block's pose, which its agent cannot observe.
        recording = replace(recording, states=recording.states[:, :2])
    if not videos:
        return recording
    times = np.ravel(columns["timestamp"][:])
    if (np.diff(times) < 0).any():
        raise ValueError("its timestamps run backwards within an episode")
    cameras = {}
    for video in map(index_video, videos):
        frames = [video.nearest(time) for time in times - times[0]]
        cameras[video.path.stem] = video.part([frame for frame in frames if frame < len(video)])
    return replace(recording, cameras=cameras)
