"""The grounding of a controller, which knows no task: only a picture of a moment later."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from worldsim.data.view import View, canvas_shape
from worldsim.grounding.keypoints import Keypoints
from worldsim.grounding.lessons import Lessons
from worldsim.grounding.network import MOTION_GAIN, Grounding, Situation, Vision
from worldsim.grounding.parts import Parts
from worldsim.training.scaling import Scaler


class FollowingGrounding(Grounding):
    task_width, by_goal = 0, True

    def __init__(self, view: View, vision: Vision, ahead: int) -> None:
        super().__init__()
        self.ahead = ahead
        flat = vision == "parts"
        self.parts = Parts(*canvas_shape(view.cameras)) if flat else Keypoints(view.cameras)
        self.language, self.states = nn.Identity(), Scaler(view.state_dim)
        self.width = 4 * self.parts.shape[0] + view.state_dim

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return torch.zeros(len(texts), 1, 0)

    def read(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        ways = MOTION_GAIN / self.ahead * (first - parts)[..., :2]
        features = [parts[..., :2].flatten(1), ways.flatten(1), self.states(states)]
        return Situation(torch.cat(features, 1))


class FollowingLessons(Lessons):
    def references(self, picks: Tensor) -> Tensor:
        assert isinstance(self._grounding, FollowingGrounding)
        return (picks + self._grounding.ahead).minimum(self.last[picks])
