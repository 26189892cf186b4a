"""RLDS and Open X-Embodiment datasets, as TensorFlow Datasets writes them: a record an episode."""

import json
import zlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from worldsim.data.files import inside, reading_download
from worldsim.data.readers import tfrecord
from worldsim.data.readers.columns import SUCCESSES, named, read_recording
from worldsim.data.readers.pictures import decode_picture
from worldsim.data.readers.source import Array, Entry, Recording, Source

Features = Mapping[str, Mapping[str, Any]]  # Each leaf of features.json by its name in a record.


def read(folder: Path) -> Source:
    with reading_download(folder / "features.json"):
        declared = _leaves(json.loads((folder / "features.json").read_bytes()))
    steps = {key: feature for key, feature in declared.items() if key.startswith("steps/")}
    if not steps:
        raise ValueError(f"{folder} has no steps, so it is not RLDS. Name a dataset of episodes.")
    shards, problems = _shards(folder)
    counter = "steps/is_first" if "steps/is_first" in steps else next(iter(steps))
    flagged = {key for key in steps if "image" in steps[key] and _flag(key) in declared}
    fillers: set[str] = set()  # Complete by the time that any episode is loaded.
    kept = {**steps, **{key: declared[key] for key in named(declared, SUCCESSES)}}
    entries: list[Entry] = []
    missing: list[str] = []
    for path, promised in shards.items():
        first = number = len(entries) + len(missing)
        if path.exists():
            with reading_download(path):
                for offset, payload in tfrecord.records(path):
                    found = tfrecord.features(payload)
                    fillers |= {key for key in flagged - fillers if _is_filler(found, key)}
                    length = len(_array(found[counter], steps[counter]))
                    load = partial(_recording, path, offset, kept, fillers)
                    entries.append(Entry(str(number), length, path, load))
                    number += 1
        missing += map(str, range(number, first + promised))
    if missing and not entries:
        raise ValueError(
            f"{folder} has metadata but no data: {next(iter(shards))} and every other shard is "
            "missing or cut short. Download them too."
        )
    if fillers:
        names = ", ".join(sorted(key.rpartition("/")[2] for key in fillers))
        problems.append(f"Cameras that hold filler in some episodes are left out: {names}.")
    return Source("rlds", entries, missing=missing, problems=problems)


def _flag(camera: str) -> str:
    return f"episode_metadata/has_{camera.rpartition('/')[2]}"


def _is_filler(found: Mapping[str, memoryview], camera: str) -> bool:
    """The flag alone will not do: some copies of Bridge clear it for real pictures too."""
    if tfrecord.values(found[_flag(camera)]).all():
        return False
    return not any(np.ptp(decode_picture(first)) for first in tfrecord.values(found[camera])[:1])


def _shards(folder: Path) -> tuple[dict[Path, int], list[str]]:
    """The files of the training split, or of all if there is none, and their episode counts."""
    with reading_download(folder / "dataset_info.json"):
        info = json.loads((folder / "dataset_info.json").read_bytes())
        if (layout := info.get("fileFormat", "tfrecord")) != "tfrecord":
            raise ValueError(f"it is stored as {layout}, and only tfrecord is read")
        splits = {split["name"]: split["shardLengths"] for split in info["splits"]}
        used = ["train"] if "train" in splits else list(splits)
        shards = {
            inside(
                folder, f"{info['name']}-{name}.tfrecord-{i:05d}-of-{len(splits[name]):05d}"
            ): int(n)
            for name in used
            for i, n in enumerate(splits[name])
        }
    others = ", ".join(name for name in splits if name not in used)
    return shards, [f"Only the train split is read, not {others}."] if others else []


def _leaves(feature: Mapping[str, Any], name: str = "") -> Features:
    if "sequence" in feature and name == "steps":
        return _leaves(feature["sequence"]["feature"], name)
    if "featuresDict" not in feature:
        return {name: feature} if feature.keys() & {"tensor", "image", "text"} else {}
    members = feature["featuresDict"]["features"].items()
    return {
        k: v for key, sub in members for k, v in _leaves(sub, f"{name}/{key}".lstrip("/")).items()
    }


def _array(stored: memoryview, feature: Mapping[str, Any]) -> Array:
    """With time as its first axis. The declared shape counts, never the description."""
    flat, tensor = tfrecord.values(stored), feature.get("tensor")
    if tensor is None or tensor["dtype"] == "string":
        return flat
    encoding = tensor.get("encoding", "none").lower()
    if encoding != "none":
        raw = b"".join(map(zlib.decompress, flat) if encoding == "zlib" else flat)
        flat = np.frombuffer(raw, tensor["dtype"])
    shape = [int(size) for size in tensor.get("shape", {}).get("dimensions", [])]
    return flat.astype(tensor["dtype"]).reshape(-1, *shape)


def _recording(path: Path, offset: int, features: Features, fillers: set[str]) -> Recording:
    found = tfrecord.features(tfrecord.read_record(path, offset))
    columns = {
        key.removeprefix("steps/"): _array(found[key], feature)
        for key, feature in features.items()
        if key not in fillers and not _is_ragged(feature)
    }
    return read_recording(path, columns)


def _is_ragged(feature: Mapping[str, Any]) -> bool:
    return "-1" in map(str, feature.get("tensor", {}).get("shape", {}).get("dimensions", []))
