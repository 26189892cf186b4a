"""The arrow of time, judged in each small patch of a picture on its own.

Traffic alone can tell a whole picture's time. Patch by patch, the player must count too.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 16


class Arrow(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(2, WIDTH, 6, stride=2, padding=2)
        self.places = nn.Parameter(torch.zeros(WIDTH, height // 2, width // 2))
        self.verdict = nn.Sequential(
            nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 1), nn.ReLU(), nn.Conv2d(WIDTH, 1, 1, bias=False)
        )

    def forward(self, steps: Tensor) -> Tensor:
        """For each patch of (n, 2, height, width), the logit that its two frames are in order."""
        forwards, backwards = (
            self.verdict(self.patches(each) + self.places) for each in (steps, steps.flip(1))
        )
        return (forwards - backwards).flatten(1)  # So what stands still scores exactly zero.

    def loss(self, steps: Tensor) -> Tensor:
        return functional.softplus(-self(steps)).sum(1).mean()

    def progress(self, steps: Tensor) -> Tensor:
        """The patches that change as in the videos, less those that change the other way."""
        return (self(steps) / 2).tanh().sum(1)
