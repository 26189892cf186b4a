"""Language: an instruction chooses which parts matter, and where one of them should go."""

import torch
from torch import Tensor, nn

from worldsim.grounding.parts import PARTS
from worldsim.grounding.words import make_words, present

GIST = 12
ANCHORS = 3  # The goal is an offset from a mix of the subject, its start and the reference.
TASK_SPLIT = (PARTS, PARTS, ANCHORS, 2, GIST)
WORD_SPLIT = (1, PARTS, 2, GIST)


class Language(nn.Module):
    def __init__(self, encoder: str | None) -> None:
        super().__init__()
        self.words = make_words(sum(WORD_SPLIT), encoder)
        self.order = nn.Parameter(torch.tensor([-0.5, 0.5]))
        self.unnamed = nn.Parameter(torch.zeros(2, PARTS))
        self.sentence = nn.Sequential(
            nn.Linear(GIST + 1, 48), nn.SiLU(), nn.Linear(48, ANCHORS + 1 + GIST)
        )

    def forward(self, tokens: Tensor, usable: Tensor) -> Tensor:
        """The task as one vector, laid out as `TASK_SPLIT`. `usable` marks the parts in use.

        The subject and the reference are each a weighting of the parts. A word names the same
        part in either role, and word order tells the roles apart.
        """
        naming, named, heading, meaning = self.words(tokens).split(WORD_SPLIT, 2)
        places = torch.arange(tokens.shape[1], device=tokens.device)[:, None]
        attention = 2 * naming + places * self.order
        attention = attention.masked_fill(~present(tokens), -1e4).softmax(1)
        roles = (2 * attention.mT @ named + self.unnamed).masked_fill(~usable, -1e4).softmax(2)

        plain = 1 - naming.sigmoid()  # Names say which part, not what to do with it.
        direction = 0.2 * (plain * heading).sum(1)
        summary = torch.cat(
            [0.5 * (plain * meaning).sum(1), direction.square().sum(1, keepdim=True)], 1
        )
        anchors, reach, gist = self.sentence(summary).split((ANCHORS, 1, GIST), 1)
        return torch.cat([roles.flatten(1), anchors, direction * (1 + reach), gist], 1)
