"""Tasks that a video shows: to take the part that moved in it to where it ended."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.data.view import View
from worldsim.grounding.geometry import WordlessGrounding, errand
from worldsim.grounding.lessons import Lessons
from worldsim.grounding.network import Percepts, Situation


class ShownGrounding(WordlessGrounding):
    """Its one task is stored with it, and stands in for the words."""

    task: Tensor

    def __init__(self, view: View, takes_sides: bool) -> None:
        super().__init__(view, takes_sides)
        self.register_buffer("task", torch.zeros(self.task_width))

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return self.task.expand(len(texts), 1, -1)

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        return super().relate(task, parts, parts, states)  # Where it began is no part of the task.

    def task_between(self, first: Tensor, last: Tensor) -> Tensor:
        """From the parts of videos' first and last frames."""
        moves = (last - first)[..., :2].norm(dim=2).masked_fill(~self.parts.movable(), -1)
        subject = functional.one_hot(moves.argmax(1), moves.shape[1]).to(moves)
        return errand(subject, last[..., :2])


class ShownLessons(Lessons):
    """Each track's task is the one that it shows."""

    def percepts(self, picks: Tensor, jitter: float = 0.0) -> Percepts:
        assert isinstance(self._grounding, ShownGrounding)
        ends = (self._parts[index[picks]] for index in (self.first, self.last))
        tasks = self._grounding.task_between(*ends)
        return replace(super().percepts(picks, jitter), tokens=tasks[:, None])
