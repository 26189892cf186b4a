"""What the `meta` folder of a LeRobot v2.0 or v2.1 dataset says, and where its files lie."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worldsim import storage
from worldsim.data.files import inside, reading_download

VERSIONS = ("v2.0", "v2.1")


@dataclass(frozen=True)
class Camera:
    key: str  # Its name among the features.
    is_video: bool  # Otherwise the table holds one encoded picture in each row.


@dataclass(frozen=True)
class Listing:
    """One line of episodes.jsonl."""

    number: int
    length: int
    task: str
    table: Path
    videos: Mapping[str, Path]  # By feature key.


@dataclass(frozen=True)
class Metadata:
    version: str
    fps: float
    cameras: Mapping[str, Camera]
    action_columns: list[str]
    state_columns: list[str]
    tasks: Mapping[int, str]
    episodes: list[Listing]


def read_metadata(folder: Path) -> Metadata:
    info_path = folder / "meta/info.json"
    with reading_download(info_path):
        info = json.loads(info_path.read_bytes())
        version = _field(info, "codebase_version")
    if version not in VERSIONS:
        raise ValueError(
            f"{folder} is a LeRobot {version} dataset, and worldsim reads only "
            f"{' and '.join(VERSIONS)}. Use a v2.1 copy of it."
        )
    with storage.reading(info_path):
        fps, features = float(_field(info, "fps")), _field(info, "features")
        if not 0 < fps < math.inf:
            raise ValueError(f"its fps, {fps:g}, is not a positive number")
        cameras = _cameras(features)
        action_columns = _columns(features, "action", "actions")
        state_columns = _columns(features, "observation.state", "state")
    if not cameras:
        raise ValueError(f"{folder} has no video or image feature. Name a dataset with a camera.")
    episodes = _listings(folder, info, [c.key for c in cameras.values() if c.is_video])
    return Metadata(version, fps, cameras, action_columns, state_columns, _tasks(folder), episodes)


def _field(record: Mapping[str, Any], name: str) -> Any:
    if record.get(name) is None:
        raise ValueError(f"the field {name!r} is missing")
    return record[name]


def _cameras(features: Mapping[str, Any]) -> dict[str, Camera]:
    cameras = [
        Camera(key, feature["dtype"] == "video")
        for key, feature in features.items()
        if _field(feature, "dtype") in ("video", "image")
        and not (feature.get("info") or feature.get("video_info") or {}).get("video.is_depth_map")
    ]
    short = {c.key.removeprefix("observation.").removeprefix("images."): c for c in cameras}
    return short if len(short) == len(cameras) else {c.key: c for c in cameras}


def _columns(features: Mapping[str, Any], usual: str, other: str) -> list[str]:
    """The one column by either name or, failing that, its parts in the order of info.json."""
    numeric = [
        key
        for key, feature in features.items()
        if feature["dtype"].startswith(("float", "int", "uint", "bool"))
    ]
    whole = [name for name in (usual, other) if name in numeric]
    return whole[:1] or [key for key in numeric if key.startswith(f"{usual}.")]


def _json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _tasks(folder: Path) -> dict[int, str]:
    path = folder / "meta/tasks.jsonl"
    if not path.exists():  # episodes.jsonl names each episode's tasks too.
        return {}
    with reading_download(path):
        return {_field(row, "task_index"): str(_field(row, "task")) for row in _json_lines(path)}


def _listings(folder: Path, info: Mapping[str, Any], video_keys: list[str]) -> list[Listing]:
    def locate(template: str, number: int, video_key: str = "") -> Path:
        with storage.reading(folder / "meta/info.json"):
            chunk, pattern = number // _field(info, "chunks_size"), _field(info, template)
            try:
                name = pattern.format(
                    episode_chunk=chunk, episode_index=number, video_key=video_key
                )
            except KeyError as error:
                raise ValueError(f"its {template} has the unknown field {error}") from None
        return inside(folder, name)

    path = folder / "meta/episodes.jsonl"
    with reading_download(path):
        rows = sorted(
            (int(_field(row, "episode_index")), int(_field(row, "length")), _first_task(row))
            for row in _json_lines(path)
        )
        if len({number for number, _, _ in rows}) < len(rows):
            raise ValueError("it lists an episode twice")
    return [
        Listing(
            number,
            length,
            task,
            table=locate("data_path", number),
            videos={key: locate("video_path", number, key) for key in video_keys},
        )
        for number, length, task in rows
    ]


def _first_task(row: Mapping[str, Any]) -> str:
    tasks = row.get("tasks") or ""
    return tasks if isinstance(tasks, str) else str(tasks[0])
