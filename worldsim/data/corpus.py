"""Datasets decoded into flat arrays at one view, ready for training."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil
from tqdm import tqdm

from worldsim.data.actions import action_bounds, combine_actions, relative_dimensions
from worldsim.data.episodes import Cameras, Dataset, Episode
from worldsim.data.formats import open_dataset
from worldsim.data.view import (
    View,
    canvas_shape,
    join_canvas,
    rate_ratio,
    same_proportions,
    scaled_cameras,
)
from worldsim_client.backend import Floats, Indices, Pixels


@dataclass(frozen=True)
class Track:
    """An episode at the view's rate. Keeping one frame in k gives k tracks, one for each phase."""

    rows: range
    fingerprint: str  # The same for an episode's tracks, wherever its dataset is kept.
    instruction: str
    success: bool | None
    goal_row: int | None  # Where it first succeeds. An episode with no flag is a demonstration.


@dataclass(frozen=True)
class Corpus:
    view: View
    frames: Pixels  # (rows, height, width, 3) canvases
    actions: Floats  # (rows, action_dim), leaving each frame; NaN where unknown or at the end
    states: Floats  # (rows, state_dim)
    tracks: Sequence[Track]

    def split(self, seen: frozenset[str] = frozenset()) -> tuple[list[Track], list[Track]]:
        """Tracks to train on, and those of a tenth of the episodes, none of them in `seen`."""
        episodes = {track.fingerprint for track in self.tracks}
        count = max(len(episodes) // 10, min(2, len(episodes) // 2))
        held_out = set(sorted(episodes - seen)[:count])
        return (
            [track for track in self.tracks if track.fingerprint not in held_out],
            [track for track in self.tracks if track.fingerprint in held_out],
        )

    def labelled(self) -> "Corpus":
        """Without task-free play, which has neither words nor a flag, unless that is all it has."""
        tracks = [track for track in self.tracks if track.instruction or track.success is not None]
        return replace(self, tracks=tracks or self.tracks)

    def first_rows(self) -> Indices:
        """For each row, the first row of its track."""
        first = np.zeros(len(self.frames), np.int64)
        for track in self.tracks:
            first[track.rows.start : track.rows.stop] = track.rows.start
        return first


def window_rows(tracks: Sequence[Track], steps: int = 1) -> Indices:
    """The rows that at least `steps` more follow in their track."""
    ranges = [np.arange(track.rows.start, track.rows.stop - steps) for track in tracks]
    return np.concatenate([np.empty(0, np.int64), *ranges])


def load_corpus(
    paths: Sequence[Path],
    view: View | None = None,
    *,
    size: int | None = None,
    fps: float | None = None,
) -> Corpus:
    """Decode datasets at `view`, or at one that follows the first dataset, `size` and `fps`."""
    datasets = [open_dataset(path) for path in paths]
    info = next((d.info for d in datasets if d.info.action_dim), datasets[0].info)
    if view and (size is not None or fps is not None):
        raise ValueError("The size and rate come from the model given. Leave out --size and --fps.")
    cameras = view.cameras if view else scaled_cameras(info.cameras, size)
    rate = view.fps if view else info.fps / rate_ratio(info.fps, info.fps if fps is None else fps)
    dims = (len(view.relative), view.state_dim) if view else (info.action_dim, info.state_dim)
    for dataset in datasets:
        _check_fit(dataset, cameras, *dims)

    frames = _allocate(sum(sum(dataset.lengths) for dataset in datasets), cameras)
    strides = [rate_ratio(d.info.fps, rate) for d in datasets for _ in d.lengths]
    episodes, tracks = _decode(datasets, strides, cameras, frames)
    relative = view.relative if view else relative_dimensions(episodes, dims[0])

    actions = np.full((len(frames), dims[0]), np.nan, np.float32)
    states = np.zeros((len(frames), dims[1]), np.float32)
    for episode, stride, phases in zip(episodes, strides, tracks, strict=True):
        for phase, track in enumerate(phases):
            rows = track.rows
            if episode.actions is not None:
                combined = combine_actions(episode.actions[phase:], stride, relative)
                actions[rows.start : rows.stop - 1] = combined
            if episode.states is not None:
                states[rows.start : rows.stop] = episode.states[phase::stride]

    flat = [track for phases in tracks for track in phases]
    if not len(window_rows(flat)):
        raise ValueError(f"No episode has two frames at {rate:g} Hz. Record longer episodes.")
    if view is None:
        stride = rate_ratio(info.fps, rate)
        longest = max(len(track.rows) for track in flat) - 1
        limit = -(-info.max_episode_steps // stride) if info.max_episode_steps else longest
        low, high = action_bounds(info, actions, stride, relative)
        view = View(cameras, low, high, dims[1], rate, limit, relative)
    return Corpus(view, frames, actions, states, flat)


def _check_fit(dataset: Dataset, cameras: Cameras, action_dim: int, state_dim: int) -> None:
    info = dataset.info
    has_cameras = all(
        name in info.cameras and same_proportions(info.cameras[name], shape)
        for name, shape in cameras.items()
    )
    if not has_cameras or info.action_dim not in (0, action_dim) or info.state_dim != state_dim:
        raise ValueError(
            f"{dataset.path} has cameras {dict(info.cameras)}, {info.action_dim} action values "
            f"and {info.state_dim} state values, where {dict(cameras)}, {action_dim} and "
            f"{state_dim} are needed. Use recordings of the same robot."
        )


def _allocate(rows: int, cameras: Cameras) -> Pixels:
    shape = (rows, *canvas_shape(cameras), 3)
    needed, free = int(np.prod(shape)), psutil.virtual_memory().available
    if needed > free:
        raise ValueError(
            f"These {rows} frames need {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is "
            "free. Use a smaller --size or fewer episodes."
        )
    return np.empty(shape, np.uint8)


def _decode(
    datasets: Sequence[Dataset], strides: Sequence[int], cameras: Cameras, frames: Pixels
) -> tuple[list[Episode], list[list[Track]]]:
    """Fill `frames`, and return the episodes without their pictures, and each one's tracks."""
    sources = [(dataset, index) for dataset in datasets for index in range(len(dataset))]
    offsets = np.cumsum([0, *(length for d in datasets for length in d.lengths)]).tolist()

    def decode(number: int) -> tuple[Episode, list[Track]]:
        dataset, index = sources[number]
        episode = dataset.episode(index, cameras)
        if any(
            v is not None and not np.isfinite(v).all() for v in (episode.actions, episode.states)
        ):
            raise ValueError(
                f"Episode {index} of {dataset.path} has NaN or infinity in its actions or state. "
                "Repair or remove it."
            )
        canvases = join_canvas(episode.frames, cameras)
        fingerprint, stride, row = _fingerprint(episode, canvases), strides[number], offsets[number]
        tracks = []
        for phase in range(min(stride, len(canvases))):
            rows = range(row, row := row + len(canvases[phase::stride]))
            frames[rows.start : rows.stop] = canvases[phase::stride]
            step = len(canvases) if episode.success_step is None else episode.success_step
            goal = rows[min(max(0, -((phase - step) // stride)), len(rows) - 1)]
            goal_row = None if episode.success is False else goal
            tracks.append(Track(rows, fingerprint, episode.instruction, episode.success, goal_row))
        return replace(episode, frames={}), tracks

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        jobs = pool.map(decode, range(len(sources)))
        decoded = list(tqdm(jobs, "Reading", len(sources), unit="episode", delay=1))
    return [episode for episode, _ in decoded], [tracks for _, tracks in decoded]


def _fingerprint(episode: Episode, canvases: Pixels) -> str:
    # State tells episodes apart without depending on how a video decoder rounds.
    parts = (episode.actions, canvases[[0, -1]] if episode.states is None else episode.states)
    content = b"".join(part.tobytes() for part in parts if part is not None)
    return hashlib.blake2b(content, digest_size=6).hexdigest()
