"""The grounding for games: a small convolutional network on a frame and its last change."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from worldsim.data.view import View, canvas_shape
from worldsim.grounding.network import WIDTH, Eyes, Grounding, Situation
from worldsim.grounding.words import EncodedWords, HashedWords, make_words, present
from worldsim.training.scaling import Scaler

GIST = 8
GAIN = 8.0  # A small thing changes few pixels, and those by little.


class Greys(Eyes):
    """How a frame differs from the usual one, which would otherwise drown all that moves."""

    background: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.shape = (height, width)
        self.register_buffer("background", torch.zeros(height, width))

    def forward(self, frames: Tensor) -> Tensor:
        weights = self.background.new_full((3,), GAIN / (3 * 255))
        return frames.float() @ weights - self.background

    def learn(self, frames: Tensor) -> None:
        self.background += self(frames[:: len(frames) // 256 + 1]).median(0).values


class MotionGrounding(Grounding):
    """All that it learns comes after `parts`, so RL can teach it to see."""

    language: HashedWords | EncodedWords
    task_width, by_motion = GIST, True

    def __init__(self, view: View, text_encoder: str | None) -> None:
        super().__init__()
        height, width = canvas_shape(view.cameras)
        self.parts = Greys(height, width)
        self.language = make_words(GIST, text_encoder)
        self.states = Scaler(view.state_dim)
        self.maps = nn.Sequential(
            nn.Conv2d(2, 16, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * (height // 8) * (width // 8), WIDTH),
            nn.LayerNorm(WIDTH, elementwise_affine=False),
        )
        self.width = WIDTH + GIST + view.state_dim

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return self.language.tokenise(texts)

    def read(self, tokens: Tensor) -> Tensor:
        return self.language(tokens).sum(1) / present(tokens).sum(1).clamp(min=1)

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        pictures = torch.stack([parts, parts - first], 1)
        features = torch.cat([self.maps(pictures), task, self.states(states)], 1)
        return Situation(features, step=torch.stack([first, parts], 1))
