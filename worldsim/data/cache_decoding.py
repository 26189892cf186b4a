"""Datasets decoded once into the cache, and again when their files change."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from worldsim.data import success
from worldsim.data.cache import Entry, Shapes, Write, cache_folder, cached
from worldsim.data.episodes import Cameras, Dataset, Episode
from worldsim.data.readers import settings
from worldsim.data.view import canvas_shape, fit_canvas, matched_cameras
from worldsim_client.backend import Pixels

_COPY_BYTES = 2**24


@dataclass(frozen=True)
class Decoded:
    """One row for each recorded frame. An episode's canvases lie phase after phase."""

    dataset: Dataset
    stride: int
    entry: Entry

    @property
    def frames(self) -> Pixels:
        return self.entry.arrays["frames"]

    def episodes(self) -> Iterator[tuple[range, str, Episode]]:
        """Each episode's rows, its fingerprint, and its labels at the recorded rate."""
        info, labels, stop = self.dataset.info, self.entry.arrays["labels"], 0
        for length, notes in zip(self.dataset.lengths, self.entry.notes, strict=True):
            start, stop = stop, stop + length
            fingerprint, has_actions, has_states, *outcome = notes
            actions = labels[start : stop - 1, : info.action_dim] if has_actions else None
            states = labels[start:stop, info.action_dim :] if has_states else None
            yield range(start, stop), fingerprint, Episode({}, actions, states, *outcome)


def decode(dataset: Dataset, cameras: Cameras, stride: int) -> Decoded:
    info, lengths = dataset.info, [int(length) for length in dataset.lengths]
    starts, width = [0, *accumulate(lengths)], info.action_dim + info.state_dim
    matches = matched_cameras(info.cameras, cameras)

    def store(write: Write, index: int) -> list[Any]:
        episode = dataset.episode(index, dict(matches.values()))
        canvases = fit_canvas({n: episode.frames[own] for n, (own, _) in matches.items()}, cameras)
        _check(episode, len(canvases), dataset, index)
        row = starts[index]
        for phase in range(min(stride, len(canvases))):
            write("frames", row, canvases[phase::stride])
            row += len(canvases[phase::stride])
        labels = np.zeros((len(canvases), width), np.float32)
        if episode.actions is not None:
            labels[:-1, : info.action_dim] = episode.actions
        if episode.states is not None:
            labels[:, info.action_dim :] = episode.states
        write("labels", starts[index], labels)
        return [
            _fingerprint(episode, canvases),
            episode.actions is not None,
            episode.states is not None,
            episode.instruction,
            None if episode.success is None else bool(episode.success),
            None if episode.success_step is None else int(episode.success_step),
        ]

    def fill(write: Write) -> list[Any]:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            jobs = pool.map(lambda index: store(write, index), range(len(lengths)))
            return list(tqdm(jobs, "Reading", len(lengths), unit="episode", delay=1))

    shapes: Shapes = {
        "frames": ((starts[-1], *canvas_shape(cameras), 3), np.uint8),
        "labels": ((starts[-1], width), np.float32),
    }
    recipe = (_stamp(dataset.path), info, lengths, list(cameras.items()), stride)
    return Decoded(dataset, stride, cached(recipe, shapes, fill))


def joined_frames(parts: Sequence[Decoded]) -> Pixels:
    """The parts' frames as one array. Copying lets each part be decoded once for any mixture."""
    if len(parts) == 1:
        return parts[0].frames
    starts = [0, *accumulate(len(part.frames) for part in parts)]

    def fill(write: Write) -> None:
        for part, start in zip(parts, starts, strict=False):
            count = max(1, _COPY_BYTES // part.frames.strides[0])
            for row in range(0, len(part.frames), count):
                write("frames", start + row, part.frames[row : row + count])

    shapes = {"frames": ((starts[-1], *parts[0].frames.shape[1:]), np.uint8)}
    return cached([part.entry.key for part in parts], shapes, fill).arrays["frames"]


def _check(episode: Episode, length: int, dataset: Dataset, index: int) -> None:
    if length != dataset.lengths[index]:
        raise ValueError(
            f"Episode {index} of {dataset.path} has {length} frames, but is listed with "
            f"{dataset.lengths[index]}. Repair or remove it."
        )
    if any(v is not None and not np.isfinite(v).all() for v in (episode.actions, episode.states)):
        raise ValueError(
            f"Episode {index} of {dataset.path} has NaN or infinity in its actions or state. "
            "Repair or remove it."
        )


def _fingerprint(episode: Episode, canvases: Pixels) -> str:
    # State tells episodes apart without depending on how a video decoder rounds.
    parts = (episode.actions, canvases[[0, -1]] if episode.states is None else episode.states)
    content = b"".join(part.tobytes() for part in parts if part is not None)
    return hashlib.blake2b(content, digest_size=6).hexdigest()


def _stamp(path: Path) -> str:
    """Changes when any of a dataset's files does, even if its size and date are put back."""
    digest = hashlib.blake2b()
    for file in chain(_files(path.resolve(), {cache_folder()}), _companions(path)):
        with suppress(OSError):  # A broken link holds no data.
            status = file.stat()
            facts = (str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            digest.update(ascii(facts).encode())
    return digest.hexdigest()


def _companions(path: Path) -> list[Path]:
    """What is read from beside a single file or zarr store: its flags, settings and actions."""
    if path.is_dir() and path.suffix != ".zarr":
        return []
    return sorted(
        file
        for file in path.parent.resolve().iterdir()
        if file.is_file()
        and (file.stem == path.stem or file.name.casefold() in (success.NAME, settings.NAME))
    )


def _files(path: Path, visited: set[Path]) -> Iterator[Path]:
    """Through links, but not into hidden folders such as .git, which change by themselves."""
    if path.is_file():
        yield path
    for folder, children, names in os.walk(path, followlinks=True):
        visited.add(Path(folder).resolve())
        fresh = (child for child in children if Path(folder, child).resolve() not in visited)
        children[:] = sorted(child for child in fresh if not child.startswith("."))
        yield from (Path(folder, name) for name in sorted(names))
