"""What the learned rewards share: they judge each frame by a grounding network."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from worldsim.data.view import View
from worldsim.grounding.network import Situation
from worldsim.grounding.stored import GroundedModel, Senses
from worldsim.rewards.reward import Reward
from worldsim.training.exporting import Exported, Network


class LearnedReward(GroundedModel, Reward):
    """Its memory is the task as read, the first frame as seen, and the last frame's level."""

    kind = "reward"
    takes_sides = False
    on_host = False

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(view, senses)
        self._widths = (self.grounding.task_width, math.prod(self.grounding.parts.shape), 1)
        self.memory_width = sum(self._widths)
        self._judge: Network = self.judged

    @abstractmethod
    def pay(self, before: Tensor, situation: Situation) -> tuple[Tensor, Tensor, Tensor]:
        """Rewards, successes, and this frame's level, which is the next frame's `before`."""

    def serve_on(self, device: torch.device) -> None:
        self.to(device)
        self._judge = Exported(_Step(self).eval()) if device.type == "cpu" else self.judged

    @torch.no_grad()
    def begin(
        self, instructions: Sequence[str], first: Tensor, frames: Tensor, states: Tensor
    ) -> Tensor:
        grounding = self.grounding
        tasks = grounding.read(grounding.tokenise(instructions).to(frames.device)).float()
        memories = [tasks, grounding.parts(first).flatten(1), tasks.new_zeros(len(tasks), 1)]
        return self.step(torch.cat(memories, 1), frames, states)[2]

    @torch.no_grad()
    def step(
        self, memories: Tensor, frames: Tensor, states: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        rewards, success, memories = self._judge(memories, frames, states)
        return rewards, success, memories

    def judged(self, memories: Tensor, frames: Tensor, states: Tensor) -> Sequence[Tensor]:
        """`step`, as torch computes it."""
        grounding = self.grounding
        tasks, first, before = memories.split(self._widths, 1)
        at_first = first.reshape(-1, *grounding.parts.shape)
        situation = grounding.relate(tasks, grounding.parts(frames), at_first, states)
        rewards, success, level = self.pay(before[:, 0], situation)
        return rewards, success, torch.cat([tasks, first, level[:, None]], 1)


class _Step(nn.Module):
    def __init__(self, reward: LearnedReward) -> None:
        super().__init__()
        self.reward = reward

    def forward(self, memories: Tensor, frames: Tensor, states: Tensor) -> Sequence[Tensor]:
        return self.reward.judged(memories, frames, states)
