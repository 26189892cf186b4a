"""The `Dataset` that every outside format is read through."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from worldsim.data.cameras import chosen_cameras
from worldsim.data.episodes import Cameras, Dataset, DatasetInfo, Episode
from worldsim.data.files import DataError, reading_download
from worldsim.data.images import resize
from worldsim.data.readers.pairing import Pairing, looks_ahead
from worldsim.data.readers.settings import NAME, Settings
from worldsim.data.readers.source import Array, Entry, Footage, Recording, Source
from worldsim_client.backend import Floats, Pixels

MOST_CHOICES = 64  # Integers that range wider are a quantity, such as a servo's position.
_STRETCH = 0.05  # How far an episode's proportions may be from the first's.


class RecordedDataset(Dataset):
    def __init__(self, path: Path, source: Source, settings: Settings) -> None:
        if not source.entries:
            raise ValueError(f"{path} has no episodes. Record some, or name another dataset.")
        self.path, self.missing = path, source.missing
        self._entries, self._swap = source.entries, settings.swap_red_blue
        self.lengths = [entry.length for entry in source.entries]
        first = source.entries[0]
        recording = _load(first)
        if not recording.cameras:
            raise ValueError(
                f"{first.file} holds no pictures. Name a dataset that was recorded with a camera."
            )
        for footage in recording.cameras.values():
            _check_count(first, footage.file, footage.count)
        follows = settings.action_follows_frame
        if follows is None and (follows := source.action_follows_frame) is None:
            raise ValueError(
                f"{first.file} begins with a zero action, as Dreamer's files do, where a row's "
                f"action produced its frame. In {NAME}, set action_follows_frame = false if that "
                "is so here, and true if not."
            )
        self._pairing = pairing = Pairing(
            follows_frame=follows,
            per_frame=settings.actions_per_frame,
            chunked=self._is_chunked(recording.actions),
            choices=self._choices(recording.actions),
        )
        with reading_download(first.file):
            labels = pairing.labels(first, recording)
        low, high, width = source.action_low, source.action_high, _width(labels.actions)
        if pairing.choices:
            low, high = (0.0,) * width, (1.0,) * width
        self.info = DatasetInfo(
            format=source.format,
            # Sizes come from the pictures: declared shapes may be channel-first, or wrong.
            cameras={name: _size(footage) for name, footage in recording.cameras.items()},
            fps=float(settings.fps or source.fps or source.usual_fps),
            action_dim=width,
            state_dim=_width(labels.states),
            action_low=low if low and len(low) == width else None,
            action_high=high if high and len(high) == width else None,
            max_episode_steps=source.max_episode_steps,
        )
        self.problems = problems = list(source.problems)
        if lacking := len(source.missing):
            problems.append(
                f"It lacks {lacking} of {lacking + len(self)} episodes, whose files are missing "
                f"(the first is {source.missing[0]}). The rest are used."
            )
        if not (settings.fps or source.fps):
            problems.append(
                f"It records no rate, so {self.info.fps:g} Hz is assumed. Set fps in {NAME}."
            )
        if pairing.chunked:
            problems.append("Its actions are overlapping chunks. The first of each is used.")

    def name(self, index: int) -> str:
        return self._entries[index].name

    def episode(self, index: int, cameras: Cameras | None = None) -> Episode:
        entry, cameras = self._entries[index], chosen_cameras(self, cameras)
        recording = _load(entry)
        for name in self.info.cameras:
            if name not in recording.cameras:
                raise ValueError(
                    f"Episode {entry.name} of {entry.file} lacks the camera {name!r}, which the "
                    "first episode has. Keep each set of cameras in a dataset of its own."
                )
            _check_count(entry, recording.cameras[name].file, recording.cameras[name].count)
        with reading_download(entry.file):
            labels = self._pairing.labels(entry, recording)
        found = _width(labels.actions), _width(labels.states)
        if found != (expected := (self.info.action_dim, self.info.state_dim)):
            raise ValueError(
                f"{entry.file} has actions and states of sizes {found} in episode {entry.name}, "
                f"but the first episode has {expected}. Keep each robot's episodes in a dataset "
                "of their own."
            )
        frames = {
            name: self._frames(entry, recording.cameras[name], self.info.cameras[name], shape)
            for name, shape in cameras.items()
        }
        return replace(labels, frames=frames)

    def _frames(
        self, entry: Entry, footage: Footage, full: tuple[int, int], shape: tuple[int, int]
    ) -> Pixels:
        frames, count = np.empty((entry.length, *shape, 3), np.uint8), 0
        with reading_download(footage.file):
            for count, picture in enumerate(footage.pictures, 1):
                height, width, _ = picture.shape
                if abs(height * full[1] / (width * full[0]) - 1) > _STRETCH:
                    raise DataError(
                        f"{footage.file} is {width}×{height} in episode {entry.name}, but the "
                        f"first episode is {full[1]}×{full[0]}. Crop them to one shape."
                    )
                if count <= entry.length:
                    frames[count - 1] = resize(picture, shape)[..., :: -1 if self._swap else 1]
        _check_count(entry, footage.file, count)
        return frames

    def _is_chunked(self, first: Array | None) -> bool:
        if first is None or first.ndim < 3:
            return False
        # Several episodes, in case the robot stands still in one.
        samples = (_load(entry).actions for entry in self._entries[:4])
        return any(actions is not None and looks_ahead(actions) for actions in samples)

    def _choices(self, first: Array | None) -> range | None:
        """One small integer a step is a discrete action. No format but Minari says how many."""
        if not _is_one_integer(first):
            return None
        least = most = 0
        for entry in self._entries:
            actions = _load(entry).actions
            if actions is None or not _is_one_integer(actions):
                return None
            least, most = int(actions.min(initial=least)), int(actions.max(initial=most))
            if most - least >= MOST_CHOICES:
                return None
        return range(least, most + 1)


def _load(entry: Entry) -> Recording:
    if entry.length < 1:
        raise ValueError(f"Episode {entry.name} of {entry.file} has no frames. Remove it.")
    with reading_download(entry.file):
        return entry.load()


def _is_one_integer(actions: Array | None) -> bool:
    return actions is not None and actions.dtype.kind in "iu" and actions.size == len(actions)


def _width(values: Floats | None) -> int:
    return 0 if values is None else values.shape[1]


def _size(footage: Footage) -> tuple[int, int]:
    with reading_download(footage.file):
        for picture in footage.pictures:
            return picture.shape[0], picture.shape[1]
        raise ValueError("it holds no frames")


def _check_count(entry: Entry, file: Path, frames: int) -> None:
    if frames != entry.length:
        raise ValueError(
            f"Episode {entry.name} has {entry.length} rows, but {file} has {frames} frames for "
            "it, so they cannot be paired. Restore the file, or take the episode out."
        )
