"""The grounding on a pretrained vision-language model, which a few learned queries read.

They read its language layers' states, and the vision tower's patches too, since a small frame
reaches the language model as very few tokens.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from worldsim.data.view import View, split_canvas
from worldsim.grounding.network import Eyes, Grounding, Situation
from worldsim.grounding.vlm import VLM, load_vlm, word_states
from worldsim.grounding.words import present
from worldsim.training.scaling import Scaler

LAYERS = 8  # Of the language model, by default.
WIDTH, QUERIES, HEADS, DEPTH = 64, 4, 4, 2


class Patches(Eyes):
    """The vision tower. Each camera is enlarged to the next square that makes whole tokens."""

    slow = True

    def __init__(self, view: View, name: str, layers: int) -> None:
        super().__init__()
        self._cameras, self._backbone = view.cameras, (name, layers)
        vlm = self.vlm
        unit = vlm.patch * vlm.shuffle
        self._sides = [
            min(vlm.largest, unit * math.ceil(max(shape) / unit)) for shape in view.cameras.values()
        ]
        self.counts = [(side // vlm.patch) ** 2 for side in self._sides]
        self.shape = (sum(self.counts), vlm.patch_width)

    @property
    def vlm(self) -> VLM:
        return load_vlm(*self._backbone)

    def forward(self, canvases: Tensor) -> Tensor:
        cameras = split_canvas(canvases.numpy(), self._cameras).values()
        sized = zip(map(torch.from_numpy, cameras), self._sides, strict=True)
        return torch.cat([self.vlm.see(frames, side) for frames, side in sized], 1)


class BackboneGrounding(Grounding):
    """Whatever is frozen is done in `tokenise` and `perceive`, so training does it only once."""

    parts: Patches
    fingerprint: Tensor
    task_width = 0

    def __init__(self, view: View, name: str, layers: int, lora: bool) -> None:
        super().__init__()
        self.parts = Patches(view, name, layers)
        vlm, self._patches = self.parts.vlm, self.parts.shape[0]
        self.register_buffer("fingerprint", vlm.fingerprint())
        self.adapters = vlm.new_adapters() if lora else nn.ModuleList()
        self.language, self.pictures = _inlet(vlm.width), _inlet(vlm.width)
        self.patches = _inlet(vlm.patch_width)
        self.places = nn.Parameter(
            torch.randn(self._patches + self._patches // vlm.shuffle**2, WIDTH)
        )
        self.queries = nn.Parameter(torch.randn(QUERIES, WIDTH))
        self.readers = nn.ModuleList(
            nn.TransformerDecoderLayer(
                WIDTH, HEADS, 2 * WIDTH, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(DEPTH)
        )
        self.states = Scaler(view.state_dim)
        self.width = QUERIES * WIDTH + view.state_dim

    def fits(self) -> bool:
        """Whether the backbone is the one that these weights were learned on."""
        return self.fingerprint.equal(self.parts.vlm.fingerprint())

    def tokenise(self, texts: Sequence[str]) -> Tensor:
        vlm = self.parts.vlm
        read = [vlm.tokenise(text) if self.adapters else word_states(vlm, text) for text in texts]
        return pad_sequence(read, batch_first=True)

    def perceive(self, canvases: Tensor, texts: Sequence[str]) -> Tensor:
        """The patches, then the pictures' tokens: as they leave the language model if it is frozen,
        and otherwise as they enter it. In half precision, since training keeps every frame's.
        """
        vlm, patches = self.parts.vlm, self.parts(canvases)
        pictures = torch.cat([vlm.connect(each) for each in patches.split(self.parts.counts, 1)], 1)
        if not self.adapters:
            tokens = pad_sequence([vlm.tokenise(text) for text in texts], batch_first=True)
            pictures = vlm.think(tokens, pictures)[1]
        widest = max(vlm.width, vlm.patch_width)
        padded = [functional.pad(x, (0, widest - x.shape[2])) for x in (patches, pictures)]
        return torch.cat(padded, 1).half()

    def read(self, tokens: Tensor) -> Tensor:
        return tokens

    def relate(self, task: Tensor, parts: Tensor, first: Tensor, states: Tensor) -> Situation:
        vlm, count, said = self.parts.vlm, len(task), present(task)[..., 0]
        patches = parts[:, : self._patches, : vlm.patch_width].float()
        words, pictures = task, parts[:, self._patches :, : vlm.width].float()
        if self.adapters:
            words, pictures = vlm.think(task, pictures, self.adapters)
        seen = [
            inlet(x.flatten(0, 1)).unflatten(0, (count, -1))
            for inlet, x in ((self.patches, patches), (self.pictures, pictures))
        ]
        heard = words.new_zeros(*said.shape, WIDTH).index_put((said,), self.language(words[said]))
        memory = torch.cat([torch.cat(seen, 1) + self.places, heard], 1)
        padding = functional.pad(~said, (len(self.places), 0))
        found = self.queries.expand(count, -1, -1)
        for reader in self.readers:
            found = reader(found, memory, memory_key_padding_mask=padding)
        found = functional.layer_norm(found, (WIDTH,))
        return Situation(torch.cat([found.flatten(1), self.states(states)], 1))


def _inlet(width: int) -> nn.Sequential:
    """A few channels of a pretrained model are huge and hardly vary, so each is standardised."""
    return nn.Sequential(
        nn.BatchNorm1d(width, affine=False), nn.Linear(width, WIDTH), nn.LayerNorm(WIDTH)
    )
