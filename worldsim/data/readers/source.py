"""What each format's reader reports. `RecordedDataset` pairs and checks it, once for them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from worldsim_client.backend import Pixels

Array = NDArray[Any]


@dataclass(frozen=True)
class Footage:
    """One camera's part of an episode."""

    file: Path
    count: int
    pictures: Iterable[Pixels]  # Lazy, so that a camera nobody asks for costs nothing.


@dataclass(frozen=True)
class Recording:
    """An episode's rows as they are stored, with time on the first axis."""

    cameras: Mapping[str, Footage]
    actions: Array | None = None
    states: Array | None = None
    rewards: Array | None = None  # One for each action.
    instruction: str = ""
    success: Array | None = None  # One flag, or one for each row.
    success_delay: int = 0  # 1 where a row's flag speaks of the frame after it.


@dataclass(frozen=True)
class Entry:
    name: str
    length: int  # In frames.
    file: Path  # Where its actions are, for messages.
    load: Callable[[], Recording]


@dataclass(frozen=True)
class Source:
    format: str
    entries: Sequence[Entry]
    fps: float | None = None  # Where the files say.
    usual_fps: float = 10.0
    missing: Sequence[str] = ()  # The names of episodes that are listed, but not on disk.
    problems: Sequence[str] = ()
    # Otherwise a row's action produced that row's frame. None if the files could mean either.
    action_follows_frame: bool | None = True
    action_low: tuple[float, ...] | None = None
    action_high: tuple[float, ...] | None = None
    max_episode_steps: int | None = None
