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
    """Its memory is the task as read, the first frame as seen, and `recall` more numbers."""

    kind = "reward"
    takes_sides = False
    on_host = False
    recall = 1

    def __init__(self, view: View, senses: Senses) -> None:
        super().__init__(view, senses)
        grounding = self.grounding
        self._widths = (grounding.task_width, math.prod(grounding.parts.shape), self.recall)
        self.memory_width = sum(self._widths)
        self._judge: Network = self.judged

    @property
    def seen(self) -> set[str]:
        """The fingerprints of the labelled episodes that it learned from."""
        return {name for stage in self.history for name in stage.get("seen", "").split()}

    @abstractmethod
    def pay(self, before: Tensor, situation: Situation) -> tuple[Tensor, Tensor, Tensor]:
        """Rewards, successes, and the next frame's `before`, (n, recall). That begins as zeros."""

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
        nothing = tasks.new_zeros(len(tasks), self.recall)
        memories = [tasks, grounding.parts(first).flatten(1), nothing]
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
        parts, states = grounding.parts(frames)[rows], states[rows, : self.view.state_dim]
        situation = grounding.relate(tasks, parts, at_first, states)
        rewards, success, recalled = self.pay(before, situation)
        first = parts.flatten(1) if grounding.by_motion else first
        memories = torch.cat([tasks, first, recalled], 1)
        return rewards[:count], success[:count], memories[:count]


class _Step(nn.Module):
    def __init__(self, reward: LearnedReward) -> None:
        super().__init__()
        self.reward = reward

    def forward(self, memories: Tensor, frames: Tensor, states: Tensor) -> Sequence[Tensor]:
        return self.reward.judged(memories, frames, states)
