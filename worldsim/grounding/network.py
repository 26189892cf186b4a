"""The network under policies and rewards: frames, state and words in, a few numbers out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.grounding.keypoints import Keypoints
from worldsim.grounding.parts import Places
from worldsim.training.scaling import Scaler

WIDTH = 128
MOTION_GAIN = 8.0  # Brings a step across the picture to about one.

# Only policies have the last three: a frozen backbone, one with adapters, and a user's module.
Vision = Literal["parts", "poses", "keypoints", "motion", "backbone", "lora", "own"]


@dataclass(frozen=True)
class Percepts:
    parts: Tensor  # (n, *Grounding.parts.shape)
    first: Tensor  # The same of each episode's first frame.
    states: Tensor  # (n, state_dim)
    tokens: Tensor  # (n, words, ...)

    def __getitem__(self, rows: Tensor | slice) -> "Percepts":
        return Percepts(self.parts[rows], self.first[rows], self.states[rows], self.tokens[rows])


def joined(batches: list[Percepts]) -> Percepts:
    words = max(batch.tokens.shape[1] for batch in batches)
    return Percepts(
        torch.cat([batch.parts for batch in batches]),
        torch.cat([batch.first for batch in batches]),
        torch.cat([batch.states for batch in batches]),
        torch.cat(
            [functional.pad(b.tokens, (0, 0, 0, words - b.tokens.shape[1])) for b in batches]
        ),
    )


@dataclass(frozen=True)
class Aim:
    """Which part is to go where."""

    axes: Tensor  # (n, 2, 2): the subject's forward and sideways directions, in the picture
    subject: Tensor  # (n, PARTS) weights
    goal: Tensor  # (n, 2)


@dataclass(frozen=True)
class Situation:
    features: Tensor  # (n, Grounding.width), ending with the robot's scaled state
    aim: Aim | None = None
    actions: Tensor | None = None  # (n, chunk, action_dim), from a model that chooses its own
    step: Tensor | None = None  # (n, 2, height, width): two grey frames, from one that sees motion


class Eyes(nn.Module):
    """Vision that learns nothing, and gives something other than places."""

    shape: tuple[int, int]
    slow = False  # Then each frame is looked at once, before training.


class Grounding(nn.Module, ABC):
    parts: Places | Keypoints | Eyes  # The vision, from uint8 canvases.
    language: nn.Module
    states: Scaler
    width: int
    task_width: int
    by_goal = False  # Whether its task is a picture, which then stands in `Percepts.first`.
    by_motion = False  # Whether the frame before stands there instead.
    pace = 1.0  # A multiple of cloning's learning rate.

    def perceive(self, canvases: Tensor, texts: Sequence[str]) -> Tensor:
        """`Percepts.parts`. Most vision takes no notice of the words."""
        return self.parts(canvases)

    @abstractmethod
    def tokenise(self, texts: Sequence[str]) -> Tensor:
        """The part of reading that nothing learns."""

    @abstractmethod
    def read(self, tokens: Tensor) -> Tensor:
        """The task, (n, task_width)."""

    @abstractmethod
    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation: ...

    def forward(self, percepts: Percepts) -> Situation:
        return self.relate(
            self.read(percepts.tokens), percepts.parts, percepts.first, percepts.states
        )


def head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, WIDTH),
        nn.SiLU(),
        nn.Linear(WIDTH, WIDTH),
        nn.SiLU(),
        nn.Linear(WIDTH, outputs),
    )
