"""LeRobot v2.0 and v2.1 datasets.

Row t holds frame t and the action sent after it, so N rows give N frames and N - 1 actions. Rows
and video frames pair by position: real recordings hold timestamps that are seconds off.
"""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from worldsim.data.cameras import chosen_cameras
from worldsim.data.episodes import Cameras, Dataset, DatasetInfo, Episode
from worldsim.data.files import inside, reading_download
from worldsim.data.images import resize
from worldsim.data.lerobot_meta import Camera, Listing, read_metadata
from worldsim.data.video import count_frames, decode_video
from worldsim_client.backend import Floats, Pixels

# Each with how many frames after its row the success shows.
_SUCCESS_COLUMNS = {"next.success": 1, "next.is_success": 1, "success": 0, "is_success": 0}
_REWARD_COLUMN = "next.reward"

_log = logging.getLogger(__name__)


class LeRobotDataset(Dataset):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._meta = read_metadata(path)
        self._listings = _downloaded(path, self._meta.episodes)
        self.lengths = [listing.length for listing in self._listings]
        # Sizes come from the data: declared shapes may be channel-first, or wrong.
        first = self._listings[0]
        labels = self._labels(first)
        self.info = DatasetInfo(
            format=f"lerobot-{self._meta.version}",
            cameras={name: self._size(first, cam) for name, cam in self._meta.cameras.items()},
            fps=self._meta.fps,
            action_dim=_width(labels.actions),
            state_dim=_width(labels.states),
        )

    def episode(self, index: int, cameras: Cameras | None = None) -> Episode:
        listing, cameras = self._listings[index], chosen_cameras(self, cameras)
        labels = self._labels(listing)
        found = _width(labels.actions), _width(labels.states)
        if found != (expected := (self.info.action_dim, self.info.state_dim)):
            raise ValueError(
                f"{listing.table} has actions and states of sizes {found}, but the first episode "
                f"has {expected}. Keep each robot's episodes in a dataset of their own."
            )
        frames = {}
        for name, shape in cameras.items():
            pictures = self._pictures(listing, self._meta.cameras[name])
            frames[name] = np.stack([resize(picture, shape) for picture in pictures])
        return replace(labels, frames=frames)

    def skim(self, index: int) -> Episode:
        listing = self._listings[index]
        for video in listing.videos.values():
            _check_count(listing, video, count_frames(video))
        return super().skim(index)

    def _labels(self, listing: Listing) -> Episode:
        meta = self._meta
        required = [*meta.action_columns, *meta.state_columns]
        with _opened_table(listing.table) as file:
            present = file.schema_arrow.names
            for name in [*required, *(c.key for c in meta.cameras.values() if not c.is_video)]:
                if name not in present:
                    raise ValueError(f"it lacks the column {name!r}, which info.json declares")
            wanted = [*required, *_SUCCESS_COLUMNS, _REWARD_COLUMN, "task_index", "frame_index"]
            table = file.read([name for name in wanted if name in present], use_threads=False)
            _check_rows(table, listing)
            steps = len(table) - 1  # No frame shows what the last action did.
            rewards = _floats(table, [_REWARD_COLUMN] if _REWARD_COLUMN in present else [], steps)
            success, success_step = _success(table)
            task = table["task_index"][0].as_py() if "task_index" in present else -1
            return Episode(
                frames={},
                actions=_floats(table, meta.action_columns, steps),
                states=_floats(table, meta.state_columns, len(table)),
                instruction=meta.tasks.get(task, listing.task),
                success=success,
                success_step=success_step,
                rewards=None if rewards is None else rewards[:, 0],
            )

    def _size(self, listing: Listing, camera: Camera) -> tuple[int, int]:
        height, width, _ = next(self._pictures(listing, camera)).shape
        return height, width

    def _pictures(self, listing: Listing, camera: Camera) -> Iterator[Pixels]:
        if camera.is_video:
            video, count = listing.videos[camera.key], 0
            for picture in decode_video(video):
                count += 1
                yield picture
            _check_count(listing, video, count)
            return
        with _opened_table(listing.table) as file:
            for batch in file.iter_batches(16, columns=[camera.key], use_threads=False):
                for cell in batch[camera.key].to_pylist():
                    encoded = cell["bytes"] or inside(self.path, cell["path"]).read_bytes()
                    yield np.asarray(Image.open(io.BytesIO(encoded)).convert("RGB"))


def _downloaded(folder: Path, listed: list[Listing]) -> list[Listing]:
    """LeRobot can fetch chosen episodes, and then the metadata still lists them all."""
    if not listed:
        raise ValueError(f"{folder} lists no episodes. Record some, or name another dataset.")
    here = [e for e in listed if any(file.exists() for file in (e.table, *e.videos.values()))]
    if not here:
        raise ValueError(
            f"{folder} has metadata but no data: {listed[0].table} and every other episode's "
            "files are missing. Download its data and videos folders too."
        )
    if missing := len(listed) - len(here):
        _log.warning("%s lacks %d of %d episodes; using the rest.", folder, missing, len(listed))
    return here


@contextmanager
def _opened_table(path: Path) -> Iterator[pq.ParquetFile]:
    with reading_download(path):
        try:
            file = pq.ParquetFile(path)
        except pa.ArrowInvalid as error:
            cause = "it has no parquet footer, as when a recording or download is interrupted"
            raise ValueError(cause) from error
        with file:
            yield file


def _check_rows(table: pa.Table, listing: Listing) -> None:
    if len(table) != listing.length:
        raise ValueError(f"it has {len(table)} rows, but episodes.jsonl says {listing.length}")
    if len(table) == 0:
        raise ValueError("it has no rows")
    if "frame_index" in table.column_names:
        order = _numbers(table, "frame_index", len(table))
        if (np.diff(order, axis=0) <= 0).any():
            raise ValueError("its rows are not in the order of their frame_index")


def _check_count(listing: Listing, video: Path, frames: int) -> None:
    if frames != listing.length:
        raise ValueError(
            f"Episode {listing.number} has {listing.length} rows, but {video} has {frames} frames, "
            "so they cannot be paired. Restore the video, or take the episode out of "
            "meta/episodes.jsonl."
        )


def _numbers(table: pa.Table, column: str, rows: int) -> Floats:
    """The first rows of a column of scalars or lists, as (rows, width)."""
    values = np.array(table[column].to_pylist(), np.float32).reshape(len(table), -1)[:rows]
    if not np.isfinite(values).all():
        raise ValueError(f"its column {column!r} holds NaN, infinity or gaps")
    return values


def _floats(table: pa.Table, columns: list[str], rows: int) -> Floats | None:
    return np.hstack([_numbers(table, name, rows) for name in columns]) if columns else None


def _width(values: Floats | None) -> int:
    return 0 if values is None else values.shape[1]


def _success(table: pa.Table) -> tuple[bool | None, int | None]:
    for column, delay in _SUCCESS_COLUMNS.items():
        if column in table.column_names:
            rows = np.flatnonzero(_numbers(table, column, len(table)).any(axis=1))
            if len(rows) == 0:
                return False, None
            # A flag on every row labels the episode, and says nothing of when.
            is_timed = len(rows) < len(table)
            return True, min(int(rows[0]) + delay, len(table) - 1) if is_timed else None
    return None, None
