"""Minari datasets in HDF5, Arrow or parquet: T + 1 observations and T actions.

They are read directly, because Minari's own loader may import the env that a dataset names.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.dataset

from worldsim.data.files import DataError, reading_download
from worldsim.data.readers.columns import INSTRUCTIONS, SUCCESSES, join, named, read_recording
from worldsim.data.readers.hdf5 import datasets_in
from worldsim.data.readers.source import Array, Entry, Recording, Source

Spaces = Mapping[str, Mapping[str, Any]]  # Each leaf space by its array's name.

_SMALLEST_SIDE = 32  # Minari's own rule, which keeps out MiniGrid's grids of symbols.


def read(folder: Path) -> Source:
    described, main = folder / "metadata.json", folder / "main_data.hdf5"
    with reading_download(described if described.exists() else main):
        if described.exists():
            meta = json.loads(described.read_bytes())
        else:  # Older releases kept it in the file.
            with h5py.File(main) as file:
                meta = dict(file.attrs)
        observed = _leaves(json.loads(meta["observation_space"]), "observations")
        acted = _leaves(json.loads(meta["action_space"]), "actions")
        limit = json.loads(meta.get("env_spec") or "{}").get("max_episode_steps")
        listed, layout = range(int(meta["total_episodes"])), meta.get("data_format", "hdf5")
        low, high = np.hstack([_bounds(folder, space) for space in acted.values()])
    if layout == "hdf5":
        found = _hdf5_episodes(main, listed)
    else:
        found = _arrow_episodes(folder, listed, layout, {**observed, **acted})
    if listed and not found:
        raise ValueError(f"{folder} has metadata but no episodes. Download the rest of it.")
    is_bounded = np.isfinite([low, high]).all()
    return Source(
        "minari",
        [
            Entry(str(number), steps + 1, file, partial(_recording, file, load, observed, acted))
            for number, (steps, file, load) in found.items()
        ],
        missing=[str(number) for number in listed if number not in found],
        action_low=tuple(low.tolist()) if is_bounded else None,
        action_high=tuple(high.tolist()) if is_bounded else None,
        max_episode_steps=limit,
    )


def _leaves(space: Mapping[str, Any], name: str) -> Spaces:
    members = space.get("subspaces")
    if members is None:
        return {name: space}
    if isinstance(members, list):
        members = {f"_index_{index}": member for index, member in enumerate(members)}
    return {k: v for key, sub in members.items() for k, v in _leaves(sub, f"{name}/{key}").items()}


def _choices(space: Mapping[str, Any]) -> list[Array]:
    """The values of each discrete part of an action. Other spaces have none."""
    if space["type"] not in ("Discrete", "MultiDiscrete"):
        return []
    counts = np.ravel(space.get("nvec", space.get("n")))
    starts = np.ravel(space.get("start", 0)) + np.zeros_like(counts)
    return [start + np.arange(count) for start, count in zip(starts, counts, strict=True)]


def _bounds(folder: Path, space: Mapping[str, Any]) -> Array:
    if space["type"] == "Box":
        return np.array([np.ravel(space["low"]), np.ravel(space["high"])], float)
    if space["type"] == "Text":
        raise DataError(f"{folder} has text for actions. Name a dataset whose actions are numbers.")
    width = sum(map(len, _choices(space))) or int(np.prod(space["n"]))
    return np.array([np.zeros(width), np.ones(width)])


def _recording(file: Path, load: Any, observed: Spaces, acted: Spaces) -> Recording:
    columns = load()
    parts: list[Array] = []
    for key, space in acted.items():
        rows = np.asarray(columns[key][:], np.float32).reshape(len(columns[key]), -1)
        parts += [rows[:, [i]] == values for i, values in enumerate(_choices(space))] or [rows]
    shapes = {key: space.get("shape", []) for key, space in observed.items()}
    kept = [key for key, shape in shapes.items() if len(shape) < 2 or _is_large(shape)]
    kept += ["rewards", *named([key for key in columns if key.startswith("infos/")], SUCCESSES)]
    recording = read_recording(file, {key: columns[key] for key in kept})
    cameras = {"pixels" if k == "observations" else k: v for k, v in recording.cameras.items()}
    states, said = recording.states, named(observed, INSTRUCTIONS)
    if states is None:  # Whatever else the agent observed.
        states = join(
            columns, [k for k, shape in shapes.items() if len(shape) == 1 and k not in said]
        )
    actions = np.hstack(parts).astype(np.float32)
    return replace(recording, cameras=cameras, actions=actions, states=states)


def _is_large(shape: list[int]) -> bool:
    return sorted(shape)[-2] >= _SMALLEST_SIDE


def _hdf5_episodes(path: Path, listed: range) -> dict[int, tuple[int, Path, Any]]:
    def load(number: int) -> dict[str, Any]:
        return datasets_in(h5py.File(path)[f"episode_{number}"])

    with reading_download(path), h5py.File(path) as file:
        return {
            number: (len(file[f"episode_{number}/rewards"]), path, partial(load, number))
            for number in listed
            if f"episode_{number}" in file
        }


def _arrow_episodes(
    folder: Path, listed: range, layout: str, spaces: Spaces
) -> dict[int, tuple[int, Path, Any]]:
    def load(table: pyarrow.dataset.Dataset) -> dict[str, Array]:
        rows = table.to_table(use_threads=False)
        columns: dict[str, Array] = {}
        for name in rows.column_names:
            columns |= _arrays(rows[name].combine_chunks(), name, spaces)
        # Every column has T + 1 rows, so the last action and reward are padding.
        return {
            k: v[:-1] if k.startswith(("actions", "rewards")) else v for k, v in columns.items()
        }

    found = {}
    for number in listed:
        if files := sorted((folder / str(number)).glob(f"*.{layout}")):
            with reading_download(files[0]):
                table = pyarrow.dataset.dataset(files, format=layout)
                found[number] = (table.count_rows() - 1, files[0], partial(load, table))
    return found


def _arrays(values: pa.Array, name: str, spaces: Spaces) -> dict[str, Array]:
    if pa.types.is_struct(values.type):
        found: dict[str, Array] = {}
        for field in values.type:
            is_tuple = any(key.startswith(f"{name}/_index_") for key in spaces)
            key = f"{name}/{'_index_' * is_tuple}{field.name}"
            found |= _arrays(values.field(field.name), key, spaces)
        return found
    if pa.types.is_fixed_size_list(values.type):
        shape = spaces.get(name, {}).get("shape", [-1])
        return {name: values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), *shape)}
    return {name: values.to_numpy(zero_copy_only=False)}
