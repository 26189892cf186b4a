"""What a Gymnasium env needs from whatever runs its episodes, and the values they exchange."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Indices = NDArray[np.int64]

HISTORY = 4  # The most past frames that a world looks at.


@dataclass(frozen=True)
class Spec:
    """The interface that a world shares with the environment that its data came from."""

    cameras: Mapping[str, tuple[int, int]]  # name -> (height, width)
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    state_dim: int  # 0 without robot state
    fps: float
    max_episode_steps: int


@dataclass(frozen=True)
class Start:
    """How one episode begins. The world draws whatever is left out, from `seed`."""

    seed: int  # in [0, 2**63)
    instruction: str | None = None
    pixels: Mapping[str, Pixels] | None = None  # (k, height, width, 3), oldest first, k <= HISTORY
    agent_pos: Floats | None = None  # (k, state_dim); given with `pixels` if the world has state
    actions: Floats | None = None  # (k - 1, action_dim), the actions between those frames
    first_frame: Mapping[str, Pixels] | None = None  # (height, width, 3); else the oldest frame


@dataclass(frozen=True)
class Observations:
    pixels: Mapping[str, Pixels]  # (n, height, width, 3) for each camera
    agent_pos: Floats | None  # (n, state_dim)


@dataclass(frozen=True)
class ResetResult:
    observations: Observations
    instructions: Sequence[str]


@dataclass(frozen=True)
class RestoreResult(ResetResult):
    steps: Indices  # (n,), since each episode's reset
    success: NDArray[np.bool_]  # (n,), at its last step


@dataclass(frozen=True)
class StepResult:
    observations: Observations
    reward: Floats  # (n,)
    success: NDArray[np.bool_]  # (n,)
    uncertainty: Floats  # (n,)
    last: NDArray[np.bool_] | None = None  # (n,), in a clip: whether this frame ends it


class Backend(Protocol):
    """A fixed number of episode slots, numbered from 0. Results follow the order of `envs`.

    A refused call raises `ValueError` and changes no episode.
    """

    @property
    def spec(self) -> Spec: ...

    @property
    def takes_words(self) -> bool: ...

    def reset(self, envs: Indices, starts: Sequence[Start]) -> ResetResult: ...

    def step(self, envs: Indices, actions: Floats) -> StepResult: ...

    def step_many(self, envs: Indices, plan: Floats) -> Sequence[StepResult]:
        """`plan` is (steps, n, action_dim)."""

    def say(self, envs: Indices, commands: Sequence[str]) -> Sequence[StepResult]:
        """The frames of each command's clip. An env has no row after its `last`."""

    def snapshot(self, envs: Indices) -> Sequence[bytes]: ...

    def restore(self, envs: Indices, snapshots: Sequence[bytes]) -> RestoreResult:
        """Takes a snapshot for each env, or one for all."""

    def close(self) -> None: ...
