"""The grounding for a single task in which it matters how a thing is turned.

It looks at the scene from the subject, facing the way that the subject points. What is learned
about touching it at one spot then holds wherever it lies.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from worldsim.data.view import View, canvas_shape
from worldsim.grounding.geometry import NEAR, length
from worldsim.grounding.network import Aim, Grounding, Situation
from worldsim.grounding.parts import PARTS
from worldsim.grounding.poses import Poses
from worldsim.training.scaling import Scaler

WAVES = (2.0, 4.0, 8.0)  # Radians in a `NEAR`. They let a small network draw sharp outlines.


class HeadingsGrounding(Grounding):
    parts: Poses
    task_width = 2

    def __init__(self, view: View) -> None:
        super().__init__()
        self.parts = Poses(*canvas_shape(view.cameras))
        self.language = nn.Embedding(1, 2)  # The one task is where its subject ends.
        nn.init.zeros_(self.language.weight)
        self.states = Scaler(view.state_dim)
        self.width = 14 + 4 * len(WAVES) + 2 * PARTS + view.state_dim

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return torch.zeros(len(texts), 1, 1, dtype=torch.long)

    def read(self, tokens: Tensor) -> Tensor:
        return self.language(tokens[:, 0, 0])

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        robots, places = self.parts.robot().to(parts), parts[..., :2]
        # The subject is the largest thing that points.
        standing = (parts[..., 2] * length(parts[..., 3:])[..., 0] - robots) * 50
        subjects = standing.softmax(1)
        subject, forward = (subjects[:, None] @ parts[..., [0, 1, 3, 4]])[:, 0].chunk(2, 1)
        axes = torch.stack([forward, torch.stack([-forward[:, 1], forward[:, 0]], 1)], 1)

        ends = torch.stack([robots @ places, task.detach()], 1)
        relations = (ends - subject[:, None]) @ axes.transpose(1, 2) / NEAR
        lengths = length(relations)
        phases = torch.cat([wave * relations[:, 0] for wave in WAVES], 1)
        outline = torch.cat([phases.sin(), phases.cos()], 1) * (-lengths[:, 0].square() / 4).exp()
        bystander = (1 - subjects - robots).clamp(min=0) * (self.parts.mobility > 0)
        others = bystander[..., None] * ((places - subject[:, None]) @ axes.transpose(1, 2))
        features = [
            torch.cat([relations / 2, relations / (0.2 + lengths), lengths / 2], 2).flatten(1),
            2 * forward,
            subject,
            outline / 2,
            others.flatten(1),
            self.states(states),
        ]
        return Situation(torch.cat(features, 1), Aim(axes, subjects, task))
