"""Language: an instruction chooses which parts matter, and where one of them should go."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from worldsim.grounding.parts import PARTS

BUCKETS = 2048  # Words are hashed twice, so any text has a meaning and few words share one.
GIST = 12
ANCHORS = 3  # The goal is an offset from a mix of the subject, its start and the reference.
TASK_SPLIT = (PARTS, PARTS, ANCHORS, 2, GIST)
WORD_SPLIT = (1, PARTS, 2, GIST)
PACE = 6.0  # A word is in few sentences, so it must learn faster than the layers that all share.


@lru_cache(maxsize=65536)
def _hashes(text: str) -> Tensor:
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
    checks = [zlib.crc32(word.encode()) for word in words]
    pairs = [(1 + check % (BUCKETS - 1), 1 + (check >> 16) % (BUCKETS - 1)) for check in checks]
    return torch.tensor(pairs or [(0, 0)])


def tokenise(texts: Sequence[str]) -> Tensor:
    """(n, words, 2) bucket numbers, padded with zeros."""
    return pad_sequence([_hashes(text) for text in texts], batch_first=True)


class Language(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Words start at zero, so one never seen in training changes next to nothing.
        self.words = nn.Embedding(BUCKETS, sum(WORD_SPLIT), padding_idx=0)
        nn.init.zeros_(self.words.weight)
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
        naming, named, heading, meaning = (PACE * self.words(tokens).sum(2)).split(WORD_SPLIT, 2)
        present = tokens[..., :1] > 0
        places = torch.arange(tokens.shape[1], device=tokens.device)[:, None]
        attention = (2 * naming + places * self.order).masked_fill(~present, -1e4).softmax(1)
        roles = (2 * attention.mT @ named + self.unnamed).masked_fill(~usable, -1e4).softmax(2)

        plain = 1 - naming.sigmoid()  # Names say which part, not what to do with it.
        direction = 0.2 * (plain * heading).sum(1)
        summary = torch.cat(
            [0.5 * (plain * meaning).sum(1), direction.square().sum(1, keepdim=True)], 1
        )
        anchors, reach, gist = self.sentence(summary).split((ANCHORS, 1, GIST), 1)
        return torch.cat([roles.flatten(1), anchors, direction * (1 + reach), gist], 1)
