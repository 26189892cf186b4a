"""worldsim's own dataset format: lossless, appendable, and checked against damage.

`episodes.bin` holds the packed episodes and `index.bin` one fixed-size entry for each. An episode
exists once its entry is whole, and the entry is written last, so a writer may die at any moment.
"""

import os
import struct
import time
import zlib
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, Self

from worldsim.data import packing
from worldsim.data.cameras import chosen_cameras
from worldsim.data.episodes import Cameras, Dataset, DatasetInfo, Episode
from worldsim.data.images import resize
from worldsim.storage.atomic import exclusive, flush
from worldsim.storage.formats import check_output, read_manifest, reading, replacing, write_manifest

FORMAT = "worldsim"
MANIFEST, INDEX, EPISODES = "dataset.json", "index.bin", "episodes.bin"
SEAL_SECONDS = 10  # A power cut loses no more recording than this.
_FIELDS = struct.Struct("<QQQIII")  # An _Entry. Its own CRC-32 follows it.
_ENTRY_BYTES = _FIELDS.size + 4


class _Entry(NamedTuple):
    offset: int
    labels_bytes: int
    frames_bytes: int
    labels_crc: int
    frames_crc: int
    length: int

    @property
    def end(self) -> int:
        return self.offset + self.labels_bytes + self.frames_bytes

    def encode(self) -> bytes:
        fields = _FIELDS.pack(*self)
        return fields + zlib.crc32(fields).to_bytes(4, "little")


class Store(Dataset):
    """The episodes that were finished when it was opened."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.info, promised = _read_manifest(self.path)
        self._entries = _read_index(self.path / INDEX, promised)
        # Only a power cut can spoil those that a writer added after it last flushed.
        self._entries[promised:] = takewhile(self._is_whole, self._entries[promised:])
        self.lengths = [entry.length for entry in self._entries]
        with reading(self.path / EPISODES):
            size = (self.path / EPISODES).stat().st_size
            if cut := sum(entry.end > size for entry in self._entries):
                raise ValueError(f"it is cut short, and {cut} of {len(self)} episodes are lost")

    def episode(self, index: int, cameras: Cameras | None = None) -> Episode:
        cameras = chosen_cameras(self, cameras)
        labels, block = self._read(index)
        if not cameras:
            return labels
        frames = packing.unpack_frames(block, self.info.cameras, self.lengths[index])
        return replace(labels, frames={n: resize(frames[n], shape) for n, shape in cameras.items()})

    def _is_whole(self, entry: _Entry) -> bool:
        with reading(self.path / EPISODES):
            return self._blocks(entry) is not None

    def _blocks(self, entry: _Entry) -> tuple[bytes, bytes] | None:
        with (self.path / EPISODES).open("rb") as file:
            file.seek(entry.offset)
            labels, frames = file.read(entry.labels_bytes), file.read(entry.frames_bytes)
        sums = zlib.crc32(labels), zlib.crc32(frames)
        return (labels, frames) if sums == (entry.labels_crc, entry.frames_crc) else None

    def _read(self, index: int) -> tuple[Episode, bytes]:
        entry = self._entries[index]
        with reading(self.path / EPISODES):
            if not (blocks := self._blocks(entry)):
                raise ValueError(f"episode {index} is damaged (its checksum differs)")
            return packing.unpack_labels(blocks[0], self.info, entry.length), blocks[1]


class StoreWriter:
    """Adds episodes inside a `with` block. `path` is untouched until the first is added."""

    def __init__(
        self, path: str | Path, info: DatasetInfo, append: bool = False, overwrite: bool = False
    ) -> None:
        if append and overwrite:
            raise ValueError("--append and --overwrite contradict each other. Pass only one.")
        self.path = Path(path).expanduser().resolve()
        self.info = replace(info, format=FORMAT)
        self._append, self._overwrite = append, overwrite
        self._started = False  # Whether `path` holds the store that we are adding to.
        self._open: ExitStack | None = None
        self._sealed_at = time.monotonic()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(exclusive(self.path, "record"))
            if self._append and (self.path / MANIFEST).exists():
                stored = Store(self.path)
                _check_match(self.path, stored.info, self.info)
                os.truncate(self.path / INDEX, len(stored) * _ENTRY_BYTES)
                self.info, self._started = stored.info, True
            else:
                check_output(self.path, self._overwrite, "dataset")
            self._open = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._open or ExitStack():
            self._open = None
            if self._started:
                _seal(self.path, self.info)

    @property
    def count(self) -> int:
        """Episodes in the store, including those that were there before an append."""
        return _count(self.path) if self._started else 0

    def add(self, episode: Episode) -> None:
        if not self._open:
            raise ValueError("The writer is not open. Call add() inside `with StoreWriter(...)`.")
        packed = packing.pack(episode, self.info)
        if self._started:
            _write_episode(self.path, *packed)
            if time.monotonic() - self._sealed_at > SEAL_SECONDS:
                _seal(self.path, self.info)
                self._sealed_at = time.monotonic()
            return
        with replacing(self.path, "dataset") as folder:
            (folder / INDEX).touch()
            _write_episode(folder, *packed)
            _seal(folder, self.info)
        self._started = True


def _count(folder: Path) -> int:
    return (folder / INDEX).stat().st_size // _ENTRY_BYTES


def _write_episode(folder: Path, length: int, labels: bytes, frames: bytes) -> None:
    with (folder / EPISODES).open("ab") as file:
        offset = file.tell()
        file.writelines([labels, frames])
    entry = _Entry(offset, len(labels), len(frames), zlib.crc32(labels), zlib.crc32(frames), length)
    with (folder / INDEX).open("r+b") as file:
        file.seek(_count(folder) * _ENTRY_BYTES)  # Over any half entry that a dead writer left.
        file.write(entry.encode())


def _seal(folder: Path, info: DatasetInfo) -> None:
    """Record how many episodes are safely on disk, so that a shorter index shows as damage."""
    for name in (EPISODES, INDEX):
        flush(folder / name)
    write_manifest(folder, "dataset", {**asdict(info), "episodes": _count(folder)})


def _read_manifest(folder: Path) -> tuple[DatasetInfo, int]:
    content = read_manifest(folder, "dataset")
    with reading(folder / MANIFEST):
        promised = content.pop("episodes")
        content["cameras"] = {name: tuple(shape) for name, shape in content["cameras"].items()}
        for bound in ("action_low", "action_high"):
            content[bound] = None if content[bound] is None else tuple(content[bound])
        return DatasetInfo(**content), promised


def _read_index(path: Path, promised: int) -> list[_Entry]:
    with reading(path):
        raw = path.read_bytes()
        entries: list[_Entry] = []
        for start in range(0, len(raw) - _ENTRY_BYTES + 1, _ENTRY_BYTES):
            entry = _Entry._make(_FIELDS.unpack_from(raw, start))
            if not raw.startswith(entry.encode(), start):
                if len(entries) >= promised:
                    break
                raise ValueError(f"the entry of episode {len(entries)} is damaged")
            entries.append(entry)
        if len(entries) < promised:
            raise ValueError(f"it is cut short, and lists {len(entries)} of {promised} episodes")
        return entries


def _check_match(path: Path, stored: DatasetInfo, new: DatasetInfo) -> None:
    for field in ("cameras", "action_dim", "state_dim", "fps", "action_low", "action_high"):
        if getattr(stored, field) != getattr(new, field):
            raise ValueError(
                f"Cannot append to {path}: it has {field} {getattr(stored, field)}, and the new "
                f"episodes have {getattr(new, field)}. Choose another --out."
            )
