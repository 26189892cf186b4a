"""What the `meta` folder of a LeRobot dataset says, and where its files lie."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from worldsim.data.files import inside, reading_download

VERSIONS = ("v2.0", "v2.1", "v3.0")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Clip:
    file: Path
    span: tuple[float, float] | None  # In seconds, where episodes share the file.


@dataclass(frozen=True)
class Listing:
    number: int
    length: int
    task: str
    table: Path
    clips: Mapping[str, Clip]  # By feature key.


@dataclass(frozen=True)
class Metadata:
    version: str
    fps: float
    dtypes: Mapping[str, str]  # Of every feature but depth maps, in the order of info.json.
    tasks: Mapping[int, str]
    episodes: list[Listing]

    @property
    def shares_files(self) -> bool:
        return self.version == "v3.0"


def read_metadata(folder: Path) -> Metadata:
    info_path = folder / "meta/info.json"
    with reading_download(info_path):
        info = json.loads(info_path.read_bytes())
        version = _field(info, "codebase_version")
    if version not in VERSIONS:
        raise ValueError(
            f"{folder} is a LeRobot {version} dataset, and worldsim reads "
            f"{', '.join(VERSIONS)}. Convert it with LeRobot's scripts."
        )
    with reading_download(info_path):
        fps = float(_field(info, "fps"))
        if not 0 < fps < math.inf:
            raise ValueError(f"its fps, {fps:g}, is not a positive number")
        features = _field(info, "features").items()
        dtypes = {key: _field(f, "dtype") for key, f in features if not _is_depth(f)}
    videos = [key for key, dtype in dtypes.items() if dtype == "video"]
    is_v3 = version == "v3.0"
    listed = folder / ("meta/episodes" if is_v3 else "meta/episodes.jsonl")
    with reading_download(listed):
        rows = sorted(_rows(listed), key=lambda row: int(_field(row, "episode_index")))
        if len({row["episode_index"] for row in rows}) < len(rows):
            raise ValueError("it lists an episode twice")
        tasks = _tasks(folder / ("meta/tasks.parquet" if is_v3 else "meta/tasks.jsonl"))
        episodes = _listings(folder, info, rows, videos, is_v3)
    return Metadata(version, fps, dtypes, tasks, episodes)


def open_table(path: Path) -> pq.ParquetFile:
    with reading_download(path):
        try:
            return pq.ParquetFile(path)
        except pa.ArrowInvalid as error:
            cause = "it has no parquet footer, as when a recording or download is interrupted"
            raise ValueError(cause) from error


def _field(record: Row, name: str) -> Any:
    if record.get(name) is None:
        raise ValueError(f"the field {name!r} is missing")
    return record[name]


def _is_depth(feature: Row) -> bool:
    details = feature.get("info") or feature.get("video_info") or {}
    return bool(details.get("video.is_depth_map") or details.get("is_depth_map"))


def _rows(path: Path) -> list[Row]:
    """Of a JSON lines file, a parquet file or a folder of those."""
    if path.is_dir():
        return [row for file in sorted(path.glob("*/*.parquet")) for row in _rows(file)]
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    with open_table(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        return list(file.read(names, use_threads=False).to_pylist())


def _tasks(path: Path) -> dict[int, str]:
    if not path.exists():  # The list of episodes names their tasks too.
        return {}
    with reading_download(path):
        return {
            _field(row, "task_index"): str(row.get("task", row.get("__index_level_0__", "")))
            for row in _rows(path)
        }


def _listings(
    folder: Path, info: Row, rows: list[Row], videos: list[str], is_v3: bool
) -> list[Listing]:
    def locate(template: str, row: Row, prefix: str, key: str = "") -> Path:
        with reading_download(folder / "meta/info.json"):
            number = row["episode_index"]
            fields = {"episode_index": number, "video_key": key}
            if is_v3:  # Some writers name no files, and use other names for these fields.
                chunk, file = (row.get(f"{prefix}/{part}_index", 0) for part in ("chunk", "file"))
                fields |= {"chunk_index": chunk, "episode_chunk": chunk}
                fields |= {"file_index": file, "episode_file": file}
            else:
                fields["episode_chunk"] = number // _field(info, "chunks_size")
            try:
                return inside(folder, _field(info, template).format(**fields))
            except KeyError as error:
                raise ValueError(f"its {template} has the unknown field {error}") from None

    frames_before: Counter[Path] = Counter()

    def clip(row: Row, key: str) -> Clip:
        file = locate("video_path", row, f"videos/{key}", key)
        if not is_v3:
            return Clip(file, None)
        fps = float(info["fps"])
        start = row.get(f"videos/{key}/from_timestamp", frames_before[file] / fps)
        frames_before[file] += row["length"]
        # With no stated end the last episode takes the rest, so that spare frames are noticed.
        end = math.inf if row is rows[-1] else start + row["length"] / fps
        return Clip(file, (start, row.get(f"videos/{key}/to_timestamp", end)))

    return [
        Listing(
            int(row["episode_index"]),
            int(_field(row, "length")),
            _first_task(row),
            locate("data_path", row, "data"),
            {key: clip(row, key) for key in videos},
        )
        for row in rows
    ]


def _first_task(row: Row) -> str:
    tasks = row.get("tasks") or ""
    return tasks if isinstance(tasks, str) else str(tasks[0])
