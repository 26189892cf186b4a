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

LANES = 16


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
        # Reading stays in torch, whose small layers round by batch size. float64 hides that.
        self.to(device).grounding.language.double()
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
        # Rows that do not fill the processor's vectors are rounded differently, so all must.
        count = memories.shape[0]
        rows = torch.arange((count + LANES - 1) // LANES * LANES, device=memories.device) % count
        tasks, first, before = memories[rows].split(self._widths, 1)
        at_first = first.reshape(-1, *grounding.parts.shape)
        situation = grounding.relate(tasks, grounding.parts(frames)[rows], at_first, states[rows])
        rewards, success, level = self.pay(before[:, 0], situation)
        memories = torch.cat([tasks, first, level[:, None]], 1)
        return rewards[:count], success[:count], memories[:count]


class _Step(nn.Module):
    def __init__(self, reward: LearnedReward) -> None:
        super().__init__()
        self.reward = reward

    def forward(self, memories: Tensor, frames: Tensor, states: Tensor) -> Sequence[Tensor]:
        return self.reward.judged(memories, frames, states)
