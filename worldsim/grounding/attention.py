"""The grounding for any cameras: keypoints, of which the instruction picks some out."""

from collections.abc import Sequence

import torch
from torch import Tensor

from worldsim.data.view import View
from worldsim.grounding.keypoints import Keypoints
from worldsim.grounding.network import Grounding, Situation
from worldsim.grounding.words import EncodedWords, HashedWords, make_words, present
from worldsim.training.scaling import Scaler

QUERIES, GIST = 4, 16
PLACE_SCALE = 2.0  # Brings places to about the spread of the scaled state.


class KeypointGrounding(Grounding):
    """It ignores the first frame, by which a few real episodes could be told apart and recited."""

    language: HashedWords | EncodedWords

    def __init__(self, view: View, text_encoder: str | None, by_goal: bool) -> None:
        super().__init__()
        self.by_goal = by_goal
        self.parts = Keypoints(view.cameras)
        points = self.parts.shape[0]
        self.task_width = QUERIES * points + GIST
        self.language = make_words(self.task_width, text_encoder)
        self.states = Scaler(view.state_dim)
        # Queries that began alike would stay alike.
        self.queries = torch.nn.Parameter(torch.randn(QUERIES, points))
        self.width = 2 * ((1 + by_goal) * points + QUERIES) + GIST + view.state_dim

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        return self.language.tokenise(texts)

    def read(self, tokens: Tensor) -> Tensor:
        return self.language(tokens).sum(1) / present(tokens).sum(1).clamp(min=1)

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        asked, gist = task.tensor_split([-GIST], 1)
        chosen = (self.queries + 4 * asked.unflatten(1, self.queries.shape)).softmax(2) @ parts
        ways = [first - parts] if self.by_goal else []
        places = PLACE_SCALE * torch.cat([parts, chosen, *ways], 1).flatten(1)
        return Situation(torch.cat([places, gist, self.states(states)], 1))
