"""Tasks that are given as a picture of how things should end. It takes the first frame's place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.data.view import View
from worldsim.grounding.geometry import NEAR, WordlessGrounding, decided, errand, length
from worldsim.grounding.lessons import MOVED, Lessons
from worldsim.grounding.network import Situation

AHEAD = 6  # Steps over which a part's motion is judged.
PURPOSEFUL = 0.5  # The share of that motion which must bring it nearer to its goal.


class GoalGrounding(WordlessGrounding):
    """It chooses one part at a time, and treats that part's goal as if words had named it."""

    task_width, by_goal = 0, True

    def __init__(self, view: View) -> None:
        super().__init__(view, takes_sides=True)
        self.chooser = nn.Sequential(nn.Linear(6, 32), nn.SiLU(), nn.Linear(32, 1))

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return torch.zeros(len(texts), 1, 0)

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        places, goals = parts[..., :2], first[..., :2]
        way = (goals - places) / NEAR
        reach = (places - (self.parts.robot() @ places)[:, None]) / NEAR
        lengths = torch.cat([length(way), length(reach)], 2)
        behind = (way * reach).sum(2, keepdim=True) / (lengths + 0.3).prod(2, keepdim=True)
        signs = [lengths / 2, (-lengths).exp(), behind, behind * (-lengths[..., 1:]).exp()]
        scores = 3 * self.chooser(torch.cat(signs, 2))[..., 0]
        likely = scores.masked_fill(~self.parts.movable(), -1e4).softmax(1)
        situation = super().relate(errand(decided(likely), goals), parts, parts, states)
        assert situation.aim
        return replace(situation, aim=replace(situation.aim, subject=likely))


class GoalLessons(Lessons):
    """Each track's goal is its last frame."""

    def references(self, picks: Tensor) -> Tensor:
        return self.last[picks]

    def hindsight_loss(self, situation: Situation, picks: Tensor) -> Tensor:
        """The subject is the part that goes towards its goal next."""
        if situation.aim is None:
            return torch.zeros(())
        subjects = self._subjects[picks]
        return -(subjects * (situation.aim.subject + 1e-4).log()).sum(1).mean()

    def relevance(self, situation: Situation, picks: Tensor) -> Tensor:
        """What was done about one part says nothing of what to do about another."""
        if situation.aim is None:
            return super().relevance(situation, picks)
        return (self._subjects[picks] * decided(situation.aim.subject)).sum(1)

    @cached_property
    def _subjects(self) -> Tensor:
        """(frames, PARTS), one-hot. All zero where the next motion is not towards the goal."""
        frames, places = torch.arange(len(self.rows)), self._parts[..., :2]
        later, goals = places[(frames + AHEAD).minimum(self.last)], places[self.last]
        moves, movers = ((later - places).norm(dim=2) * self._movable).max(1)
        gains = ((goals - places).norm(dim=2) - (goals - later).norm(dim=2))[frames, movers]
        telling = (moves > MOVED) | (self.steps_left <= 1)
        following = frames.where(telling, len(frames)).flip(0).cummin(0).values.flip(0)
        subjects = (
            functional.one_hot(movers, places.shape[1]) * (gains > PURPOSEFUL * moves)[:, None]
        )
        return subjects[following].float()
