"""The world model's text conditioning."""

from typing import Any

import torch
from torch import Tensor, nn

from worldsim.data.view import View
from worldsim.grounding.network import Situation, head
from worldsim.grounding.stored import GroundedModel, Senses

GIST = 8  # What it can say besides a motion in the picture.


class Words(GroundedModel):
    """Reads a command against a frame. It neither sees nor gives an action."""

    kind = "words"
    method = "steering"
    takes_sides = True

    def __init__(self, view: View, senses: Senses, controls: int) -> None:
        """`controls` is the width of the world model's conditioning."""
        super().__init__(view, senses)
        self.controls = controls
        self.meaning = head(self.grounding.width, 2 + GIST)
        self.steering = nn.Linear(2 + GIST, controls)
        self.ending = head(self.grounding.width, 1)

    def layout(self) -> dict[str, Any]:
        return {"controls": self.controls}

    @property
    def longest(self) -> int:
        """The most frames in a clip."""
        return int(self.history[-1]["longest"])

    @property
    def examples(self) -> list[str]:
        """Some of the commands that it learned from."""
        return list(self.history[-1]["examples"])

    def forward(self, situation: Situation) -> tuple[Tensor, Tensor]:
        """What to add to the next frame's conditioning, and the logit that the clip is over."""
        motion, gist = self.meaning(situation.features).tensor_split([2], 1)
        if situation.aim:  # The motion, seen from the subject, should do most of the work.
            motion, gist = (motion[:, None] @ situation.aim.axes)[:, 0], 0.3 * gist
        steer = self.steering(torch.cat([3 * motion, gist], 1))
        return steer, 4 * self.ending(situation.features)[:, 0]
