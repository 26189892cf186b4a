"""Datasets decoded into flat arrays at one view, ready for training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from worldsim.data.actions import action_bounds, combine_actions, relative_dimensions
from worldsim.data.cache import Shapes, Write, cached
from worldsim.data.cache_decoding import Decoded, decode, joined_frames
from worldsim.data.episodes import Cameras, Dataset, DatasetInfo, Episode
from worldsim.data.formats import open_dataset
from worldsim.data.observations import UNNAMED_CAMERA
from worldsim.data.view import View, rate_ratio, same_proportions, scaled_cameras
from worldsim_client.backend import Floats, Indices, Pixels


@dataclass(frozen=True)
class Track:
    """An episode at the view's rate. Keeping one frame in k gives k tracks, one for each phase."""

    rows: range
    fingerprint: str  # The same for an episode's tracks, wherever its dataset is kept.
    instruction: str
    success: bool | None
    goal_row: int | None  # Where it first succeeds. An episode with no flag is a demonstration.
    phase: int = 0


@dataclass(frozen=True)
class Corpus:
    """The arrays are mapped from the cache, so they may exceed memory. Do not write to them.

    `actions` and `states` have the view's columns first, then those of each other robot.
    """

    view: View
    frames: Pixels  # (rows, height, width, 3) canvases
    actions: Floats  # (rows, columns), leaving each frame; NaN where unknown or at the end
    states: Floats  # (rows, columns); 0 where unknown
    tracks: Sequence[Track]
    sources: NDArray[np.int32]  # (rows,), each row's dataset, numbered in the order given
    main_source: int  # The dataset that the view follows.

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
        """Without task-free play, which has neither words nor a flag where its fellows have one.

        Flags in another dataset say nothing: demonstrations often lack them, and rollouts do not.
        """
        worded = any(track.instruction for track in self.tracks)
        flagged = {self.sources[t.rows.start] for t in self.tracks if t.success is not None}

        def is_play(track: Track) -> bool:
            bare = not track.instruction and track.success is None
            return bare and (worded or self.sources[track.rows.start] in flagged)

        return replace(self, tracks=[track for track in self.tracks if not is_play(track)])

    def worded(self) -> list[Track]:
        """The tracks that show what their instruction means."""
        return [t for t in self.tracks if t.instruction and t.goal_row not in (None, t.rows.start)]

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


class _Robot(NamedTuple):
    """What recordings must share for their actions and states to share columns."""

    cameras: Cameras
    action_dim: int
    state_dim: int

    def recorded(self, info: DatasetInfo) -> bool:
        theirs = info.cameras
        # An env's only camera has no name of its own, so it stands for any other lone camera.
        if len(theirs) == len(self.cameras) == 1 and UNNAMED_CAMERA in {*theirs, *self.cameras}:
            theirs = dict(zip(self.cameras, theirs.values(), strict=True))
        has_cameras = all(
            name in theirs and same_proportions(theirs[name], shape)
            for name, shape in self.cameras.items()
        )
        has_sizes = info.action_dim in (0, self.action_dim) and info.state_dim == self.state_dim
        return has_cameras and has_sizes


def load_corpus(
    paths: Sequence[Path],
    view: View | None = None,
    *,
    size: int | None = None,
    fps: float | None = None,
    mixed: bool = False,
) -> Corpus:
    """Decode datasets at `view`, or at one that follows the first with actions, `size` and `fps`.

    With `mixed`, all but one of them may show other robots.
    """
    datasets = [open_dataset(path) for path in paths]
    if view and (size is not None or fps is not None):
        raise ValueError("The size and rate come from the model given. Leave out --size and --fps.")
    info = next((d.info for d in datasets if d.info.action_dim), datasets[0].info)
    rate = view.fps if view else info.fps / rate_ratio(info.fps, info.fps if fps is None else fps)
    if view:
        robot = _Robot(view.cameras, len(view.relative), view.state_dim)
    else:
        robot = _Robot(scaled_cameras(info.cameras, size), info.action_dim, info.state_dim)
    robots, owners = _robots(datasets, robot, mixed)
    own = [source for source, owner in enumerate(owners) if owner == 0]
    main = next((source for source in own if datasets[source].info.action_dim), own[0])

    # Only the view's own actions must span its step exactly. Others take the nearest rate.
    strides = [
        max(1, round(dataset.info.fps / rate))
        if mixed and (owner or not dataset.info.action_dim)
        else rate_ratio(dataset.info.fps, rate)
        for dataset, owner in zip(datasets, owners, strict=True)
    ]
    parts = [decode(d, robot.cameras, stride) for d, stride in zip(datasets, strides, strict=True)]
    starts = [0, *accumulate(len(part.frames) for part in parts)]
    tracks = [t for part, start in zip(parts, starts, strict=False) for t in _tracks(part, start)]
    if not any(len(track.rows) > 1 for track in tracks):
        raise ValueError(f"No episode has two frames at {rate:g} Hz. Record longer episodes.")

    def relative(number: int) -> tuple[bool, ...]:
        theirs = (part for part, owner in zip(parts, owners, strict=True) if owner == number)
        episodes = (episode for part in theirs for _, _, episode in part.episodes())
        return relative_dimensions(episodes, robots[number].action_dim)

    relatives = [view.relative if view else relative(0), *map(relative, range(1, len(robots)))]
    labels = _labels(parts, owners, relatives, [robot.state_dim for robot in robots])
    actions, states, sources = labels["actions"], labels["states"], labels["sources"]
    if view is None:
        longest = max(len(t.rows) for t in tracks if owners[sources[t.rows.start]] == 0) - 1
        limit = -(-info.max_episode_steps // strides[main]) if info.max_episode_steps else longest
        low, high = action_bounds(info, actions[:, : info.action_dim], strides[main], relatives[0])
        view = View(robot.cameras, low, high, robot.state_dim, rate, limit, relatives[0])
    return Corpus(view, joined_frames(parts), actions, states, tracks, sources, main)


def _robots(
    datasets: Sequence[Dataset], main: _Robot, mixed: bool
) -> tuple[list[_Robot], list[int]]:
    """The robots that the datasets show, `main` first, and which one each dataset shows."""
    strangers = [dataset for dataset in datasets if not main.recorded(dataset.info)]
    if strangers and (not mixed or len(strangers) == len(datasets)):
        path, info = strangers[0].path, strangers[0].info
        raise ValueError(
            f"{path} has cameras {dict(info.cameras)}, {info.action_dim} action values and "
            f"{info.state_dim} state values, where {dict(main.cameras)}, {main.action_dim} and "
            f"{main.state_dim} are needed. Use recordings of the same robot."
        )
    robots = [main]
    for info in (dataset.info for dataset in strangers):
        if not any(robot.recorded(info) for robot in robots):
            robots.append(_Robot(info.cameras, info.action_dim, info.state_dim))
    return robots, [[r.recorded(d.info) for r in robots].index(True) for d in datasets]


def _phases(part: Decoded, start: int) -> Iterator[tuple[range, int, str, Episode]]:
    """Each track's rows and phase, with its episode's fingerprint and labels."""
    for recorded, fingerprint, episode in part.episodes():
        row = start + recorded.start
        for phase in range(min(part.stride, len(recorded))):
            rows = range(row, row := row + len(recorded[phase :: part.stride]))
            yield rows, phase, fingerprint, episode


def _tracks(part: Decoded, start: int) -> Iterator[Track]:
    for rows, phase, fingerprint, episode in _phases(part, start):
        goal, step = rows[-1], episode.success_step
        if step is not None:
            goal = rows[min(max(0, -((phase - step) // part.stride)), len(rows) - 1)]
        goal_row = None if episode.success is False else goal
        yield Track(rows, fingerprint, episode.instruction, episode.success, goal_row, phase)


def _labels(
    parts: Sequence[Decoded],
    owners: Sequence[int],
    relatives: Sequence[tuple[bool, ...]],
    state_dims: Sequence[int],
) -> Mapping[str, NDArray[Any]]:
    """The actions, states and sources of every row. Part k shows the robot `owners[k]`."""
    starts = [0, *accumulate(len(part.frames) for part in parts)]
    action_edges, state_edges = [0, *accumulate(map(len, relatives))], [0, *accumulate(state_dims)]

    def fill(write: Write) -> None:
        for source, (part, owner) in enumerate(zip(parts, owners, strict=True)):
            for rows, phase, _, episode in _phases(part, starts[source]):
                actions = np.full((len(rows), action_edges[-1]), np.nan, np.float32)
                states = np.zeros((len(rows), state_edges[-1]), np.float32)
                if episode.actions is not None:
                    actions[:-1, action_edges[owner] : action_edges[owner + 1]] = combine_actions(
                        episode.actions[phase:], part.stride, relatives[owner]
                    )
                if episode.states is not None:
                    columns = slice(state_edges[owner], state_edges[owner + 1])
                    states[:, columns] = episode.states[phase :: part.stride]
                write("actions", rows.start, actions)
                write("states", rows.start, states)
                write("sources", rows.start, np.full(len(rows), source))

    shapes: Shapes = {
        "actions": ((starts[-1], action_edges[-1]), np.float32),
        "states": ((starts[-1], state_edges[-1]), np.float32),
        "sources": ((starts[-1],), np.int32),
    }
    recipe = ([part.entry.key for part in parts], owners, relatives, state_dims)
    return cached(recipe, shapes, fill).arrays
