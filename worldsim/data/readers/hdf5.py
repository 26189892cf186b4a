"""robomimic and LIBERO files, which hold many episodes, and ALOHA files, which hold one."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from worldsim.data.files import natural_order, reading_download
from worldsim.data.readers import settings
from worldsim.data.readers.columns import (
    Columns,
    action_keys,
    camera_keys,
    named,
    read_recording,
)
from worldsim.data.readers.source import Entry, Recording, Source

_ALOHA_FPS = 50.0


def read(folder: Path, files: Sequence[Path]) -> Source:
    sources = {}
    for path in files:
        with reading_download(path), h5py.File(path) as file:
            name = path.relative_to(folder).with_suffix("").as_posix()
            if isinstance(file.get("data"), h5py.Group):
                sources[path] = _demonstrations(path, file, f"{name}/" if len(files) > 1 else "")
            else:
                sources[path] = _aloha(path, file, name)
    # robomimic's downloads put files without pictures beside the one that has them.
    seen = [source for source in sources.values() if source.entries]
    if not seen:
        raise ValueError(
            f"{files[0]} holds no pictures. Name a file that was recorded with a camera; "
            "robomimic renders one with dataset_states_to_obs.py."
        )
    if len({(source.format, source.fps) for source in seen}) > 1:
        raise ValueError(
            f"{folder} holds HDF5 files of different formats or rates. Give each its own folder."
        )
    blind = [
        f"{path} holds no pictures, and is left out."
        for path, s in sources.items()
        if not s.entries
    ]
    entries = [entry for source in seen for entry in source.entries]
    return replace(seen[0], entries=entries, problems=[*seen[0].problems, *blind])


def datasets_in(group: h5py.Group, prefix: str = "") -> dict[str, Any]:
    """Every array below a group, unread. They keep the file open for as long as they live."""
    found: dict[str, Any] = {}
    for name, member in group.items():
        if isinstance(member, h5py.Group):
            found |= datasets_in(member, f"{prefix}{name}/")
        else:
            found[prefix + name] = member
    return found


def _rows(columns: Columns) -> int:
    """0 without a camera."""
    cameras = camera_keys(columns)
    return int(columns[cameras[0]].shape[0]) if cameras else 0


def _aloha(path: Path, file: h5py.File, name: str) -> Source:
    def load() -> Recording:
        return read_recording(path, datasets_in(h5py.File(path)))

    columns = datasets_in(file)
    length = _rows(columns)
    is_aloha = bool(named(columns, ["qpos"]))
    problems = []
    if file.attrs.get("compress"):
        problems.append(
            "ALOHA recorders differ in colour order. Look at `worldsim inspect --sheet`, and if "
            f"red shows as blue, set swap_red_blue in {settings.NAME}."
        )
    if not action_keys(columns):
        problems.append(f"{path} has no array called action or actions, so it is read as video.")
    source = Source("hdf5", [Entry(name, length, path, load)] if length else [], problems=problems)
    return replace(source, format="aloha", usual_fps=_ALOHA_FPS) if is_aloha else source


def _demonstrations(path: Path, file: h5py.File, prefix: str) -> Source:
    data = file["data"]
    env = json.loads(data.attrs.get("env_args", "{}")).get("env_kwargs", {})
    names = sorted(data, key=natural_order)
    first = datasets_in(data[names[0]].get("obs", {})) if names else {}
    cameras = camera_keys(first)
    is_libero = "problem_info" in data.attrs or "agentview_rgb" in first
    # A sparse reward is 1 exactly where the task is solved.
    load = partial(_demonstration, path, is_libero, env.get("reward_shaping") is False)
    entries = [
        Entry(
            prefix + name,
            len(data[name].get("actions", data[name]["obs"][cameras[0]]))
            + ("next_obs" in data[name]),
            path,
            partial(load, name),
        )
        for name in (names if cameras else [])
    ]
    return Source(
        "libero" if is_libero else "robomimic",
        entries,
        fps=env.get("control_freq"),
        usual_fps=20.0,
        action_follows_frame=not is_libero,
    )


def _demonstration(path: Path, is_libero: bool, is_sparse: bool, name: str) -> Recording:
    data = h5py.File(path)["data"]
    demo = data[name]
    # The other arrays hold the simulator's whole state, which a robot cannot observe.
    labels = {key: demo[key] for key in ("actions", "rewards", "success") if key in demo}
    observed = datasets_in(demo["obs"], "obs/")
    if "next_obs" in demo:
        after = datasets_in(demo["next_obs"], "obs/")
        observed = {key: _Extended(column, after[key]) for key, column in observed.items()}
    recording = read_recording(path, observed | labels)
    if recording.success is None and is_sparse and recording.rewards is not None:
        recording = replace(recording, success=recording.rewards >= 1, success_delay=1)
    if is_libero and data.attrs.get("macros_image_convention") != "opencv":
        upright = {
            camera: replace(footage, pictures=map(np.flipud, footage.pictures))
            for camera, footage in recording.cameras.items()
        }
        recording = replace(recording, cameras=upright)
    said = json.loads(data.attrs.get("problem_info", "{}")).get("language_instruction")
    said = said or json.loads(demo.attrs.get("ep_meta", "{}")).get("lang")
    return replace(recording, instruction="".join(said or recording.instruction).strip('"'))


class _Extended:
    """`obs`, and then the last row of `next_obs`."""

    def __init__(self, column: h5py.Dataset, after: h5py.Dataset) -> None:
        self._column, self._after = column, after
        self.shape, self.dtype = (len(column) + 1, *column.shape[1:]), column.dtype

    def __getitem__(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(self.shape[0])
        head = self._column[start:stop]
        return np.concatenate([head, self._after[-1:]]) if stop == self.shape[0] else head
