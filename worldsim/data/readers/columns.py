"""Tell cameras, actions, state and labels apart in a tree of arrays named like `obs/wrist`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from worldsim.data.readers.pictures import is_camera, read_pictures
from worldsim.data.readers.source import Array, Footage, Recording

Columns = Mapping[str, Any]  # Arrays, or lazy ones with `shape`, `dtype` and slicing.

ACTIONS = ("action", "actions")
STATES = ("agent_pos", "state", "robot_state", "proprio", "qpos", "states")
REWARDS = ("reward", "rewards")
SUCCESSES = ("success", "is_success")
INSTRUCTIONS = (
    "instruction",
    "language_instruction",
    "natural_language_instruction",
    "task",
    "text",
    "texts",
    "mission",
)
_BODY_PART = re.compile(r"joint|gripper|eef|effector|tcp|tool|(^|_)ee_")
_NOT_A_POSE = re.compile(r"vel|torque|_cos|_sin|target|command|action|demo")
_CAMERA_PREFIX = re.compile(r"^((obs|observations?|images?|pixels)[./])+")


@dataclass(frozen=True)
class Rows:
    """One episode's part of a column that holds many, still unread."""

    column: Any
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.stop - self.start, *self.column.shape[1:])

    @property
    def dtype(self) -> Any:
        return self.column.dtype

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.stop - self.start)
        return np.asarray(self.column[self.start + start : self.start + stop])


def read_recording(file: Path, columns: Columns) -> Recording:
    cameras = camera_names(camera_keys(columns))
    return Recording(
        cameras={
            name: Footage(file, columns[key].shape[0], read_pictures(columns[key]))
            for name, key in cameras.items()
        },
        actions=join(columns, action_keys(columns)),
        states=join(columns, state_keys(columns)),
        rewards=join(columns, named(columns, REWARDS)),
        instruction=as_text(join(columns, named(columns, INSTRUCTIONS))),
        success=join(columns, named(columns, SUCCESSES)),
    )


def camera_keys(columns: Columns) -> list[str]:
    return [key for key in sorted(columns) if is_camera(key, columns[key])]


def camera_names(keys: Sequence[str]) -> dict[str, str]:
    """Each key by its short name: `observation.images.top` is `top`, unless two would clash."""
    short = {_CAMERA_PREFIX.sub("", key).replace("/", "."): key for key in keys}
    return short if len(short) == len(keys) else {key.replace("/", "."): key for key in keys}


def action_keys(columns: Columns) -> list[str]:
    """The one array of actions or, failing that, its parts in alphabetical order."""
    whole = [key for key in ACTIONS if key in columns][:1]
    parts = [
        key
        for key in sorted(columns)
        if re.match(r"actions?[./]", key) and "terminate" not in key and _is_vector(columns[key])
    ]
    return (whole or parts) + [key for key in ["base_action"] if key in columns]


def state_keys(columns: Columns) -> list[str]:
    """The one array of robot state or, failing that, the poses of its parts, alphabetically."""
    vectors = [key for key in sorted(columns) if _is_vector(columns[key])]
    parts = [
        key
        for key in vectors
        if not _NOT_A_POSE.search(key) and (_BODY_PART.search(key) or "state/" in key)
    ]
    return named(vectors, STATES) or parts


def named(keys: Iterable[str], names: Sequence[str]) -> list[str]:
    """The key, if any, that ends in the earliest of these names."""
    by_name = {re.split("[./]", key)[-1]: key for key in sorted(keys, key=len, reverse=True)}
    return [by_name[name] for name in names if name in by_name][:1]


def join(columns: Columns, keys: Sequence[str]) -> Array | None:
    """Side by side. A lone array keeps its shape, and so do chunks that come in parts."""
    parts = [
        np.asarray(columns[key][:] if columns[key].shape else columns[key][()]) for key in keys
    ]
    if len(parts) < 2:
        return parts[0] if parts else None
    if all(part.ndim == 3 and part.shape[:2] == parts[0].shape[:2] for part in parts):
        return np.concatenate(parts, axis=2)
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def as_text(values: Array | None) -> str:
    """The first of a column of strings, or of rows of zero-padded UTF-8."""
    if values is None or not values.size:
        return ""
    if values.dtype.kind in "iu" and values.ndim == 2:
        first = values[0].astype(np.uint8).tobytes()
    else:
        first = values.flat[0]
    if isinstance(first, bytes | memoryview):
        first = bytes(first).decode(errors="replace")
    return first.rstrip("\0").strip() if isinstance(first, str) else ""


def _is_vector(column: Any) -> bool:
    return column.dtype.kind in "biuf" and 1 <= len(column.shape) <= 3
