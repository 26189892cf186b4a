"""Episodes, and the interface that every dataset format is read through."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from worldsim_client.backend import Floats, Pixels

Cameras = Mapping[str, tuple[int, int]]  # name -> (height, width)


@dataclass(frozen=True)
class Episode:
    """T steps. `actions[t]` takes frame t to frame t + 1, whatever the source's convention."""

    frames: Mapping[str, Pixels]  # (T + 1, height, width, 3) for each camera
    actions: Floats | None = None  # (T, action_dim)
    states: Floats | None = None  # (T + 1, state_dim)
    instruction: str = ""
    success: bool | None = None
    success_step: int | None = None  # The first frame that showed success, where that is recorded.
    rewards: Floats | None = None  # (T,)


@dataclass(frozen=True)
class DatasetInfo:
    format: str
    cameras: Cameras
    fps: float
    action_dim: int  # 0 without actions
    state_dim: int  # 0 without robot state
    action_low: tuple[float, ...] | None = None  # Bounds, where the source declares them.
    action_high: tuple[float, ...] | None = None
    max_episode_steps: int | None = None


class Dataset(ABC):
    """Episodes by position, in any order. Unreadable data raises `ValueError` naming the file."""

    path: Path
    info: DatasetInfo
    lengths: Sequence[int]  # Frames in each episode, known without decoding any.
    missing: Sequence[str] = ()  # The names of episodes that are listed, but not on disk.
    problems: Sequence[str] = ()  # What was left out or assumed, which its user should know.

    def __len__(self) -> int:
        return len(self.lengths)

    def name(self, index: int) -> str:
        """What the source calls this episode: a number, or a file's or a group's name."""
        return str(index)

    @abstractmethod
    def episode(self, index: int, cameras: Cameras | None = None) -> Episode:
        """One episode, from all cameras at full size or from these, resized to these shapes.

        Safe to call from several threads.
        """

    def skim(self, index: int) -> Episode:
        """One episode without its frames, whose files are checked as far as is cheap."""
        return self.episode(index, cameras={})
