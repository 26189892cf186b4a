"""Text as one vector a word: learned from nothing, or read by a pretrained sentence encoder."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from worldsim.grounding.pretrained import loading

BUCKETS = 2048  # Words are hashed twice, so any text has a meaning and few words share one.
PACE = 6.0  # A word is in few sentences, so it must learn faster than the layers that all share.
KEPT_SENTENCES = 8192  # A server's clients can send any number.


class HashedWords(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        # Words start at zero, so one never seen in training changes next to nothing.
        self.weight = nn.init.zeros_(nn.Embedding(BUCKETS, width).weight)

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        """(n, words, 2) bucket numbers, padded with zeros."""
        return pad_sequence([_hashes(text) for text in texts], batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return PACE * functional.embedding(tokens, self.weight, padding_idx=0).sum(2)


class EncodedWords(nn.Module):
    """The encoder stays fixed and is not stored. Only a projection of its output is learned."""

    def __init__(self, width: int, encoder: str) -> None:
        super().__init__()
        self._encoder = encoder
        self.weight = nn.Parameter(torch.zeros(_encoded(encoder, "").shape[1], width))

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        """(n, words, the encoder's width), padded with zeros."""
        return pad_sequence([_encoded(self._encoder, text) for text in texts], batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.to(self.weight) @ self.weight


def make_words(width: int, encoder: str | None) -> HashedWords | EncodedWords:
    return HashedWords(width) if encoder is None else EncodedWords(width, encoder)


def present(tokens: Tensor) -> Tensor:
    """(n, words, 1): false for padding."""
    return tokens[..., :1] != 0


@lru_cache(maxsize=65536)
def _hashes(text: str) -> Tensor:
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())
    checks = [zlib.crc32(word.encode()) for word in words]
    pairs = [(1 + check % (BUCKETS - 1), 1 + (check >> 16) % (BUCKETS - 1)) for check in checks]
    return torch.tensor(pairs or [(0, 0)])


@lru_cache(maxsize=KEPT_SENTENCES)
def _encoded(encoder: str, text: str) -> Tensor:
    """Each word in its context. Pooled into one vector, "A to B" is much like "B to A"."""
    words = load_encoder(encoder).encode(
        text, output_value="token_embeddings", show_progress_bar=False
    )
    return functional.normalize(words.float(), dim=1)


@cache
def load_encoder(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.base.modules import Transformer
    except ImportError as error:
        raise ValueError(
            f"The text encoder {name} needs sentence-transformers. Install worldsim[text]."
        ) from error
    # The transformer alone: a model's list of further modules can name code and pickles.
    no_code = {"trust_remote_code": False}
    with loading("text encoder", name, "sentence"):
        transformer = Transformer(
            name,
            model_kwargs={**no_code, "use_safetensors": True},
            processor_kwargs={**no_code},
            config_kwargs={**no_code},
        )
    return SentenceTransformer(modules=[transformer], device="cpu")
