"""Folders of videos, each with or without a table of its actions."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from worldsim.data.action_table import read_action_table
from worldsim.data.files import DataError, reading_download
from worldsim.data.readers import npz
from worldsim.data.readers.columns import (
    ACTIONS,
    INSTRUCTIONS,
    REWARDS,
    STATES,
    SUCCESSES,
    action_keys,
    read_recording,
)
from worldsim.data.readers.source import Entry, Recording, Source
from worldsim.data.readers.video import index_video
from worldsim.data.tables import check_size

_TABLES = (".csv", ".tsv", ".npy", ".npz")
_SIDE_FILES = (*_TABLES, ".json", ".txt")  # These two may hold only words.
_KIND = re.compile(r"^(actions?|videos?)([._ -]|$)|[._ -](actions?|video)$")
_RATE_TOLERANCE = 0.05


def read(folder: Path, videos: Sequence[Path], others: Sequence[Path]) -> Source:
    sides = _side_files(folder, videos, [p for p in others if p.suffix.lower() in _SIDE_FILES])
    # Videos that share a table are the cameras of one episode.
    episodes: dict[Path, list[Path]] = defaultdict(list)
    tables = {side for side in {s for found in sides.values() for s in found} if _has_actions(side)}
    for video in videos:
        own = [side for side in sides[video] if side in tables]
        if len(own) > 1:
            raise ValueError(f"Both {own[0]} and {own[1]} hold actions for {video}. Keep one.")
        episodes[own[0] if own else video].append(video)
    headings = next((_headings(_columns(file)) for file in episodes if file in tables), [])
    entries, missing, rates = [], [], {}
    for file, views in episodes.items():
        name = _name(folder, file, views)
        if tables and file not in tables:
            missing.append(name)
            continue
        first = index_video(views[0])
        rates[first.fps] = views[0]
        load = partial(_recording, file, _cameras(views), sides[views[0]], headings)
        entries.append(Entry(name, len(first), file, load))
    slow, fast = min(rates), max(rates)
    if fast > slow * (1 + _RATE_TOLERANCE):
        raise ValueError(
            f"{rates[slow]} runs at {slow:.4g} Hz and {rates[fast]} at {fast:.4g} Hz. Keep each "
            "rate in a folder of its own."
        )
    stray = [p for p in others if p.suffix.lower() in (*_TABLES, ".parquet") and p not in tables]
    problems = []
    if stray:
        problems.append(
            f"No video has its actions from {stray[0]} (unused tables: {len(stray)}). Name each "
            "table after its video."
        )
    if missing:
        problems.append(
            "Videos without a table are left out. In a folder of their own they are read."
        )
    return Source(
        "videos", entries, round(next(iter(rates)), 2), missing=missing, problems=problems
    )


def _stem(path: Path) -> str:
    """The episode that a file is named after. Plain `actions.csv` goes by its folder."""
    return _KIND.sub("", path.stem.casefold()) or path.parent.name.casefold()


def _side_files(
    folder: Path, videos: Sequence[Path], files: Sequence[Path]
) -> Mapping[Path, list[Path]]:
    # By stem, and then by each folder on their way. None stands for any folder.
    exact, loose = (defaultdict[tuple[str, str | None], list[Path]](list) for _ in range(2))
    for video in videos:
        # run_3/wrist.mp4 and run_3_wrist.mp4 are views of run_3.
        stems = {video.parent.name.casefold(), re.sub(r"(?<=\d)[._-][a-z]\w*$", "", _stem(video))}
        for place in (None, *_folders(folder, video)):
            exact[_stem(video), place].append(video)
            for stem in stems:
                loose[stem, place].append(video)
    sides: dict[Path, list[Path]] = {video: [] for video in videos}
    for file in files:
        stem = _stem(file)
        named = exact if (stem, None) in exact else loose
        # Thousands of episodes may use one name, each in a folder of its own.
        groups = (named.get((stem, place)) for place in (None, *sorted(_folders(folder, file))))
        candidates = min(filter(None, groups), key=len, default=[])
        nearness = {video: _nearness(folder, file, video) for video in candidates}
        nearest = max(nearness.values(), default=-1)
        for video in nearness:
            if nearness[video] == nearest >= 0:
                sides[video].append(file)
    return sides


def _folders(root: Path, path: Path) -> set[str]:
    return set(path.relative_to(root).parent.parts)


def _nearness(folder: Path, file: Path, video: Path) -> int:
    """Higher for nearer. annotation/test is near videos/test, and apart (-1) from videos/train."""
    ours, theirs = _folders(folder, file), _folders(folder, video)
    if min(len(ours - theirs), len(theirs - ours)) > 1:
        return -1
    return 2 * len(ours & theirs) + (ours == theirs)


def _name(folder: Path, table: Path, views: Sequence[Path]) -> str:
    path = views[0] if len(views) == 1 else table
    is_folder = path.parent != folder and (
        _stem(table) == path.parent.name.casefold() != path.stem.casefold()
    )
    return (path.parent if is_folder else path.with_suffix("")).relative_to(folder).as_posix()


def _cameras(views: Sequence[Path]) -> dict[str, Path]:
    """Each view by the words in its path that the others lack."""
    if len(views) == 1:
        return {"pixels": views[0]}
    words = [re.split(r"[/._-]", view.with_suffix("").as_posix()) for view in views]
    same = [len(set(column)) == 1 for column in zip(*words, strict=False)]
    start = same.index(False) if False in same else len(same)
    ends = [len({w[-i] for w in words}) == 1 for i in range(1, len(same) - start)]
    cut = ends.index(False) if False in ends else len(ends)
    cameras = {"_".join(w[start : len(w) - cut]): v for w, v in zip(words, views, strict=True)}
    if len(cameras) < len(views) or "" in cameras:
        raise ValueError(f"{views[0]} and {views[1]} share a table. Name each after its camera.")
    return cameras


def _has_actions(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".npy") or bool(action_keys(_columns(path)))


def _columns(path: Path) -> Mapping[str, Any]:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return npz.open_archive(path)
    if suffix == ".json":
        return _json_columns(path)
    if suffix == ".txt":
        check_size(path)
        text = path.read_text("utf-8-sig", errors="replace").strip()
        if "\n" not in text and re.search(r"[^\W\d]{2}", text):
            return {"instruction": np.array(text)}
    if not (columns := read_action_table(path)) and suffix != ".txt":
        raise DataError(f"{path} holds no rows of numbers. Write one action a line, or remove it.")
    return columns


def _json_columns(path: Path) -> Mapping[str, Any]:
    check_size(path)
    with reading_download(path):
        content = json.loads(path.read_bytes())
        if isinstance(content, list) and content and isinstance(content[0], dict):
            content = {key: [step[key] for step in content] for key in content[0]}
        fields = content if isinstance(content, dict) else {"actions": content}
        known = (*ACTIONS, *STATES, *REWARDS, *SUCCESSES, *INSTRUCTIONS)
        return {
            key.casefold(): np.array(value)
            for key, value in fields.items()
            if key.casefold() in known and value is not None
        }


def _headings(columns: Mapping[str, Any]) -> list[str]:
    return list(map(str, columns.get("action_names", [])))


def _recording(
    file: Path, cameras: Mapping[str, Path], sides: Sequence[Path], headings: list[str]
) -> Recording:
    columns = {key: value for side in sides for key, value in _columns(side).items()}
    if (own := _headings(columns)) != headings and sorted(own) == sorted(headings):
        raise DataError(
            f"{file} has its columns in the order {own}, and the first table {headings}. Use one "
            "order throughout."
        )
    footage = {name: index_video(video).whole() for name, video in cameras.items()}
    recording = replace(read_recording(file, columns), cameras=footage)
    # A table with a row for each action has no state for the last frame, so it gives none.
    frames = next(iter(footage.values())).count
    lacks_one = recording.states is not None and len(recording.states) == frames - 1
    return replace(recording, states=None) if lacks_one else recording
