"""LeRobot v2.0, v2.1 and v3.0 datasets.

Row t holds frame t and the action sent after it. Rows and video frames pair by position, because
real recordings hold timestamps that are seconds off.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from worldsim.data.files import DataError, inside
from worldsim.data.readers.columns import camera_names, join
from worldsim.data.readers.lerobot_meta import Clip, Listing, Metadata, open_table, read_metadata
from worldsim.data.readers.pictures import decode_picture
from worldsim.data.readers.source import Array, Entry, Footage, Recording, Source
from worldsim.data.readers.video import index_video
from worldsim_client.backend import Pixels

_SUCCESSES = ("next.success", "next.is_success", "success", "is_success")
_REWARDS = ("next.reward", "reward")
_INDICES = ("episode_index", "frame_index", "task_index")


def read(folder: Path) -> Source:
    meta = read_metadata(folder)
    declared = [key for key, dtype in meta.dtypes.items() if dtype in ("video", "image")]
    if not declared:
        raise ValueError(f"{folder} has no video or image feature. Name a dataset with a camera.")
    # LeRobot can fetch chosen episodes or cameras, and then the metadata still lists them all.
    cameras = [
        key
        for key in declared
        if meta.dtypes[key] == "image" or any(e.clips[key].file.exists() for e in meta.episodes)
    ] or declared
    reader = _Reader(folder, meta, cameras)
    entries, missing, lost = [], [], []
    for listing in meta.episodes:
        files = [listing.table, *(c.file for key, c in listing.clips.items() if key in cameras)]
        if absent := [file for file in files if not file.exists()]:
            missing.append(str(listing.number))
            lost += absent
        else:
            load = partial(reader.recording, listing)
            entries.append(Entry(str(listing.number), listing.length, listing.table, load))
    if missing and not entries:
        raise ValueError(
            f"{folder} has metadata but no data: {lost[0]} is missing, and every other episode "
            "lacks a file too. Download its data and videos folders."
        )
    problems = [
        f"The camera {k} has no files, and is left out." for k in declared if k not in cameras
    ]
    return Source(f"lerobot-{meta.version}", entries, meta.fps, missing=missing, problems=problems)


class _Reader:
    def __init__(self, folder: Path, meta: Metadata, cameras: list[str]) -> None:
        self._folder, self._meta, self._cameras = folder, meta, camera_names(cameras)
        self._actions = self._columns("action", "actions")
        self._states = self._columns("observation.state", "state")
        # In v3.0 hundreds of episodes share a file, which is then read once for them all.
        self._table = lru_cache(2)(self._read_table)
        self._video = lru_cache(2 * len(cameras))(index_video)

    def recording(self, listing: Listing) -> Recording:
        table = self._table(listing.table)
        rows = np.arange(len(table))
        if self._meta.shares_files:
            rows = np.flatnonzero(table["episode_index"].to_numpy() == listing.number)
        if len(rows) != listing.length:
            raise ValueError(
                f"it has {len(rows)} rows of episode {listing.number}, but the metadata says "
                f"{listing.length}"
            )
        table = table.take(rows)
        columns = {name: self._numbers(table, name) for name in table.column_names}
        if (np.diff(columns.get("frame_index", rows), axis=0) <= 0).any():
            raise ValueError("its rows are not in the order of their frame_index")
        success = [name for name in _SUCCESSES if name in columns][:1]
        task = int(columns["task_index"].flat[0]) if "task_index" in columns else -1
        return Recording(
            cameras={
                name: self._clip(listing, listing.clips[key])
                if key in listing.clips
                else Footage(listing.table, len(rows), self._images(listing.table, key, rows))
                for name, key in self._cameras.items()
            },
            actions=join(columns, self._actions),
            states=join(columns, self._states),
            rewards=join(columns, [name for name in _REWARDS if name in columns][:1]),
            instruction=self._meta.tasks.get(task) or listing.task,
            success=join(columns, success),
            success_delay=sum(name.startswith("next.") for name in success),
        )

    def _columns(self, usual: str, other: str) -> list[str]:
        """The one column by either name or, failing that, its parts in the order of info.json."""
        kinds = ("float", "int", "uint", "bool")
        numeric = [key for key, dtype in self._meta.dtypes.items() if dtype.startswith(kinds)]
        whole = [name for name in (usual, other) if name in numeric]
        return whole[:1] or [key for key in numeric if key.startswith((f"{usual}.", f"{other}."))]

    def _read_table(self, path: Path) -> pa.Table:
        required = [*self._actions, *self._states]
        images = [key for key in self._cameras.values() if self._meta.dtypes[key] == "image"]
        with open_table(path) as file:
            present = file.schema_arrow.names
            for name in [*required, *images]:
                if name not in present:
                    raise ValueError(f"it lacks the column {name!r}, which info.json declares")
            wanted = [*required, *_SUCCESSES, *_REWARDS, *_INDICES]
            return file.read([name for name in wanted if name in present], use_threads=False)

    def _numbers(self, table: pa.Table, name: str) -> Array:
        values = np.array(table[name].to_pylist(), float)  # A gap becomes NaN.
        is_integer = "int" in self._meta.dtypes.get(name, "") and np.isfinite(values).all()
        return values.astype(int) if is_integer else values

    def _clip(self, listing: Listing, clip: Clip) -> Footage:
        video = self._video(clip.file)
        if clip.span is None:
            return video.whole()
        first, stop = map(video.nearest, clip.span)
        if first == len(video):
            raise DataError(
                f"Episode {listing.number} starts at {clip.span[0]:g} s of {clip.file}, which "
                f"lasts {len(video) / video.fps:g} s. Restore the video from a good copy."
            )
        return video.part(range(first, stop))

    def _images(self, path: Path, key: str, rows: Array) -> Iterator[Pixels]:
        with open_table(path) as file:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            starts = np.cumsum([0, *sizes])
            first, last = np.searchsorted(starts, rows[[0, -1]], "right") - 1
            groups, at = range(first, last + 1), starts[first]
            for batch in file.iter_batches(16, groups, [key], use_threads=False):
                here = rows[(at <= rows) & (rows < at + len(batch))] - at
                for cell in batch[key].take(here).to_pylist():
                    encoded = cell["bytes"] or inside(self._folder, cell["path"]).read_bytes()
                    yield decode_picture(encoded)
                if (at := at + len(batch)) > rows[-1]:
                    return
