"""NumPy archives: an episode in each, or several joined end to end, or stacked."""

import itertools
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from worldsim.data.files import DataError, reading_download
from worldsim.data.readers.columns import Columns, Rows, action_keys, camera_keys, read_recording
from worldsim.data.readers.source import Array, Entry, Recording, Source

_FIRST_ROW = ("is_first", "episode_starts")
_LAST_ROW = ("done", "dones", "terminals", "timeouts", "terminations", "truncations")


@dataclass(frozen=True)
class _Member:
    """An array in an archive, known by its header until it is sliced."""

    shape: tuple[int, ...]
    dtype: Any
    load: Callable[[], Array]

    def __getitem__(self, rows: Any) -> Any:
        return self.load()[rows]


def _load(path: Path, key: str) -> Array:
    with np.load(path, allow_pickle=False) as archive:
        return archive[key]


def open_archive(path: Path, load: Callable[[Path, str], Array] = _load) -> Columns:
    columns = {}
    with reading_download(path), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                is_first_version = npy.read_magic(file) == (1, 0)
                header = (
                    npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
                )
                shape, _, dtype = header(file)
            key = name.removesuffix(".npy")
            if not dtype.hasobject:
                columns[key] = _Member(shape, dtype, partial(load, path, key))
            elif key.startswith(("action", "obs", "image", "frame")):
                raise DataError(
                    f"{path} holds {key} as a pickle, which could run any code. Save plain "
                    "arrays of numbers, one file for each episode."
                )
    return columns


def has_pictures(path: Path) -> bool:
    columns = open_archive(path)
    with reading_download(path):
        return any(len(c.shape) == 5 for c in columns.values()) or bool(camera_keys(columns))


def read(folder: Path, files: Sequence[Path]) -> Source:
    shared = lru_cache(8)(_load)  # Episodes that share a file must not each unpack all of it.
    entries: list[Entry] = []
    for path in files:
        name = path.relative_to(folder).with_suffix("").as_posix()
        with reading_download(path):
            archive = open_archive(path, shared)
            episodes = list(_episodes(archive))
            for number, columns in enumerate(episodes):
                if not (cameras := camera_keys(columns)):
                    raise DataError(
                        f"{path} holds no pictures, only {', '.join(columns)}. Save frames of "
                        "shape (time, height, width, 3) in it, or move it away."
                    )
                label = name if len(episodes) == 1 else f"{name}/" * (len(files) > 1) + str(number)
                load: Callable[[], Recording] = partial(read_recording, path, columns)
                if episodes[0] is archive:
                    load = partial(_whole, path)
                entries.append(Entry(label, columns[cameras[0]].shape[0], path, load))
    first = open_archive(files[0])
    with reading_download(files[0]):
        fps = float(np.ravel(first["fps"][()])[0]) if "fps" in first else 0
        source = Source("npz", entries, fps if 0 < fps < np.inf else None)
        if action_keys(first):
            return replace(source, action_follows_frame=_follows_frame(first))
    problem = "It has no array called action or actions, so it is read as video."
    return replace(source, problems=[problem])


def _whole(path: Path) -> Recording:
    """A file that is one episode, whose pictures stay unpacked only while it is read."""
    return read_recording(path, open_archive(path, lru_cache(1)(_load)))


def _follows_frame(columns: Columns) -> bool | None:
    """Dreamer's files begin with a zero action, but so may a robot that starts at rest."""
    is_like = "is_first" in columns and not columns[action_keys(columns)[0]][:1].any()
    return None if is_like else True


def _episodes(columns: Columns) -> Iterator[Columns]:
    if stacked := [c.shape[0] for c in columns.values() if len(c.shape) == 5]:
        for number in range(stacked[0]):
            yield {
                key: _Member(c.shape[1:], c.dtype, partial(c.__getitem__, (number, ...)))
                for key, c in columns.items()
                if c.shape[:1] == (stacked[0],)
            }
        return
    cameras = camera_keys(columns)
    rows = columns[cameras[0]].shape[0] if cameras else 0
    ends = _ends(columns, rows) if cameras else []
    if len(ends) < 2:
        yield columns
        return
    for key in action_keys(columns):
        if columns[key].shape[0] != rows:
            raise ValueError(
                f"its joined episodes have {rows} frames but {columns[key].shape[0]} actions"
            )
    for number, (start, stop) in enumerate(itertools.pairwise([0, *ends])):
        episode: dict[str, Any] = {}
        for key, column in columns.items():
            if column.shape[:1] == (rows,):
                episode[key] = Rows(column, start, stop)
            elif column.shape == (len(ends),):  # One value for each episode.
                episode[key] = Rows(column, number, number + 1)
            elif not column.shape:
                episode[key] = column
        yield episode


def _ends(columns: Columns, rows: int) -> list[int]:
    if "episode_ends" in columns:
        ends = columns["episode_ends"][:].tolist()
        if ends != sorted(set(ends)) or ends[-1] != rows:
            raise ValueError(f"its episode_ends do not rise to its {rows} frames")
        return list(ends)
    if "episode_index" in columns:
        is_last = np.diff(np.ravel(columns["episode_index"][()])) != 0
    elif starts := [key for key in _FIRST_ROW if key in columns]:
        is_last = np.ravel(columns[starts[0]][:])[1:]
    else:
        flags = [np.ravel(columns[key][()]) for key in _LAST_ROW if key in columns]
        done = np.any([np.zeros(rows), *(f for f in flags if len(f) == rows)], axis=0)
        is_last = done[:-1] & ~done[1:]  # Some recorders keep the flag up for several steps.
    return [*(np.flatnonzero(is_last) + 1).tolist(), rows]
