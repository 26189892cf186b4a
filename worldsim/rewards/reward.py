"""The one interface of every reward."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from worldsim.data.view import View


class Reward(ABC):
    """Judges a batch of episodes from uint8 canvases at `view`, and robot states.

    What it must recall of an episode is one float32 row, a memory, which the caller keeps.
    """

    on_host: ClassVar[bool]  # Whether `step` runs Python for each episode, and returns on the CPU.
    view: View
    memory_width: int

    @abstractmethod
    def begin(
        self, instructions: Sequence[str], first: Tensor, frames: Tensor, states: Tensor
    ) -> Tensor:
        """Memories of episodes that start at `frames`, in tasks that were set at `first`."""

    @abstractmethod
    def step(
        self, memories: Tensor, frames: Tensor, states: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The rewards for reaching `frames`, whether each is a success, and the next memories."""

    @abstractmethod
    def serve_on(self, device: torch.device) -> None:
        """Get ready for a simulator on `device`, where batches are of any size."""
