"""Write any dataset in LeRobot v3.0 format, an episode at a time.

Row t holds frame t and the action sent after it. Nothing follows an episode's last frame, so its
row repeats the action before, with no reward.
"""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from tqdm import tqdm

from worldsim.data import success
from worldsim.data.episodes import Dataset, Episode
from worldsim.data.export_stats import Stats, column_stats, frame_stats, merged
from worldsim.data.export_video import VideoFile, video_feature
from worldsim.data.readers import settings
from worldsim.storage.atomic import atomic_folder
from worldsim.storage.formats import check_output

FILES_IN_CHUNK, DATA_MB, VIDEO_MB = 1000, 100, 200
# LeRobot matches frames to 0.1 ms in float32, which is too coarse for that beyond 1024 s.
FILE_SECONDS = 300
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _LISTING = f"data/{_FILE}.parquet", f"meta/episodes/{_FILE}.parquet"
_VIDEO = f"videos/{{video_key}}/{_FILE}.mp4"

_OUTDATED = ("meta", "data", "videos", "images", success.NAME, settings.NAME)

Columns = dict[str, NDArray[Any]]
_log = logging.getLogger(__name__)


def export_lerobot(dataset: Dataset, out: Path, overwrite: bool = False) -> None:
    _check_output(out, dataset.path, overwrite)
    with atomic_folder(out, _OUTDATED) as folder:
        writer = _Writer(dataset, folder)
        with tqdm(desc="export", total=len(dataset), unit="episode", delay=1) as bar:
            while writer.episodes < len(dataset):
                writer.write_files(bar)
        writer.write_metadata()


def _check_output(out: Path, source: Path, overwrite: bool) -> None:
    new, old = out.resolve(), source.resolve()
    if new.is_relative_to(old) or old.is_relative_to(new):
        raise ValueError(f"{out} overlaps {source}, which is being read. Choose another --out.")
    check_output(out, overwrite, "LeRobot dataset", mark="meta/info.json")


class _Writer:
    """The table, the listing and every camera's video move on to their next file together."""

    def __init__(self, dataset: Dataset, folder: Path) -> None:
        self.episodes = self._rows = self._files = 0
        self._dataset, self._folder, self._fps = dataset, folder, float(dataset.info.fps)
        self._cameras = _camera_keys(dataset)
        self._labels, self._flags = _recorded_labels(dataset)
        self._features: dict[str, Any] = {}
        self._tasks: dict[str, int] = {}
        self._stats: dict[str, Stats] = {}

    def write_files(self, bar: "tqdm[Any]") -> None:
        """The next file of each kind, with as many of the remaining episodes as fit."""
        place = {
            "chunk_index": self._files // FILES_IN_CHUNK,
            "file_index": self._files % FILES_IN_CHUNK,
        }
        tables, listing, first_row = [], [], self._rows
        with ExitStack() as stack:
            videos = {}
            for key, name in self._cameras.items():
                path = self._path(_VIDEO.format(video_key=key, **place))
                video = VideoFile(path, self._dataset.info.cameras[name], self._fps)
                videos[key] = stack.enter_context(closing(video))
            while (
                self.episodes < len(self._dataset)
                and self._rows - first_row < FILE_SECONDS * self._fps
                and all(video.bytes < VIDEO_MB * 2**20 for video in videos.values())
            ):
                table, entry = self._add_episode(videos, self._rows - first_row)
                for owner in ("data", "meta/episodes", *(f"videos/{key}" for key in videos)):
                    entry |= {f"{owner}/{name}": number for name, number in place.items()}
                tables.append(table)
                listing.append(entry)
                bar.update()
        with pq.ParquetWriter(self._path(_DATA.format(**place)), tables[0].schema) as file:
            for table in tables:  # A row group each, so that one episode can be read alone.
                file.write_table(table)
        pq.write_table(pa.Table.from_pylist(listing), self._path(_LISTING.format(**place)))
        self._files += 1

    def _add_episode(
        self, videos: Mapping[str, VideoFile], first_frame: int
    ) -> tuple[pa.Table, dict[str, Any]]:
        """Encode the next episode, and return its rows and its entry in the listing."""
        dataset, index = self._dataset, self.episodes
        length, stats, entry = int(dataset.lengths[index]), {}, dict[str, Any]()
        for key, name in self._cameras.items():  # One at a time, because full frames are large.
            episode = dataset.episode(index, {name: dataset.info.cameras[name]})
            videos[key].add(episode.frames[name])
            stats[key] = frame_stats(episode.frames[name])
            entry[f"videos/{key}/from_timestamp"] = first_frame / self._fps
            entry[f"videos/{key}/to_timestamp"] = (first_frame + length) / self._fps
        columns, steps = _label_columns(episode, length, self._labels), np.arange(length)
        task = self._tasks.setdefault(episode.instruction, len(self._tasks))
        columns |= {
            "timestamp": (steps / self._fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full(length, index),
            "index": self._rows + steps,
            "task_index": np.full(length, task),
        }
        for key, column in columns.items():
            stats[key] = column_stats(column)
            shape = [column[0].size]
            self._features[key] = {"dtype": column.dtype.name, "shape": shape, "names": None}
        for key, found in stats.items():
            self._stats[key] = merged(self._stats[key], found) if index else found
            entry |= {f"stats/{key}/{name}": value.tolist() for name, value in found.items()}
        heading = {"episode_index": index, "tasks": [episode.instruction], "length": length}
        bounds = {"dataset_from_index": self._rows, "dataset_to_index": self._rows + length}
        self.episodes, self._rows = index + 1, self._rows + length
        return pa.table({key: _array(c) for key, c in columns.items()}), heading | bounds | entry

    def write_metadata(self) -> None:
        fps = int(self._fps) if self._fps.is_integer() else self._fps
        shapes = self._dataset.info.cameras
        cameras = {key: video_feature(shapes[name], fps) for key, name in self._cameras.items()}
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": self.episodes,
            "total_frames": self._rows,
            "total_tasks": len(self._tasks),
            "chunks_size": FILES_IN_CHUNK,
            "data_files_size_in_mb": DATA_MB,
            "video_files_size_in_mb": VIDEO_MB,
            "fps": fps,
            "splits": {"train": f"0:{self.episodes}"},
            "data_path": _DATA,
            "video_path": _VIDEO,
            "features": cameras | self._features,
        }
        for name, content in (("info", info), ("stats", self._stats)):
            text = json.dumps(content, indent=1, default=np.ndarray.tolist)
            self._path(f"meta/{name}.json").write_text(text + "\n", encoding="utf-8")
        pq.write_table(_task_table(list(self._tasks)), self._path("meta/tasks.parquet"))
        if self._flags and "success" not in self._labels:
            lines = (f"{index},{int(flag)}\n" for index, flag in self._flags.items())
            self._path(success.NAME).write_text("episode,success\n" + "".join(lines))

    def _path(self, name: str) -> Path:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _camera_keys(dataset: Dataset) -> dict[str, str]:
    """Camera names by feature key. A key is also a folder's name, so it holds no slash."""
    names = dataset.info.cameras
    keys = {"observation.images." + re.sub(r"[^\w.-]", "_", name): name for name in names}
    if len(keys) < len(names):
        raise ValueError(
            f"The cameras of {dataset.path}, {', '.join(names)}, differ only in characters that "
            "LeRobot forbids. Rename one."
        )
    return keys


def _recorded_labels(dataset: Dataset) -> tuple[dict[str, int], dict[int, bool]]:
    """The width of each `Episode` field that gets a column, and the success flags by episode."""
    widths = {"actions": dataset.info.action_dim, "states": dataset.info.state_dim, "rewards": 1}
    counts, flags = dict.fromkeys(widths, 0), {}
    for index in range(len(dataset)):
        episode = dataset.episode(index, {})
        for field in counts:
            counts[field] += getattr(episode, field) is not None
        if episode.success is not None:
            flags[index] = episode.success
    for field, count in counts.items():
        if 0 < count < len(dataset):
            lacking = len(dataset) - count
            _log.warning("%d episodes record no %s, and are written with zeros.", lacking, field)
    widths = {field: width for field, width in widths.items() if counts[field]}
    # A column cannot say "unknown", and would call an episode without a flag a failure.
    return widths | ({"success": 1} if len(flags) == len(dataset) else {}), flags


def _label_columns(episode: Episode, length: int, widths: Mapping[str, int]) -> Columns:
    def padded(field: str) -> NDArray[np.float32]:
        column, values = np.zeros((length, widths[field]), np.float32), getattr(episode, field)
        if values is not None:
            column[: len(values)] = values.reshape(len(values), widths[field])
        return column

    columns: Columns = {}
    if "states" in widths:
        columns["observation.state"] = padded("states")
    if "actions" in widths:
        columns["action"] = actions = padded("actions")
        actions[-1] = actions[max(length - 2, 0)]
    if "rewards" in widths:
        columns["next.reward"] = padded("rewards")
    if "success" in widths:
        columns["next.success"] = _success_flags(episode, length)
    return columns | {"next.done": np.arange(length) >= length - 2}


def _success_flags(episode: Episode, length: int) -> NDArray[np.bool_]:
    """True from the row whose action first succeeds, or in all where that is not recorded."""
    flags = np.full(length, bool(episode.success))
    if episode.success and episode.success_step is not None and length > 1:
        flags[: max(episode.success_step - 1, 0)] = False
        flags[-1] = not flags[0]  # With every row flagged, a first step's success would be untimed.
    return flags


def _array(column: NDArray[Any]) -> pa.Array:
    """LeRobot stores a feature of one value as a scalar."""
    values, width = pa.array(column.ravel()), column[0].size
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)


def _task_table(tasks: Sequence[str]) -> pa.Table:
    """LeRobot reads it with pandas, and expects the text to be the index."""
    kinds = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype}
        | {"metadata": None}
        for name, (kind, dtype) in kinds.items()
    ]
    layout = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    table = {"task_index": list(range(len(tasks))), "task": tasks}
    return pa.table(table, metadata={"pandas": json.dumps(layout)})
