"""The commands that a simulator's slots are in the middle of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from worldsim.words.network import Words
from worldsim_client.backend import Floats, Indices

SURE = 2.0  # The logit that ends a clip. Ending short is worse than a frame too many.


class _Clip(NamedTuple):
    task: Tensor
    first: Tensor
    steer: Tensor  # For the next frame.
    frames: int


class Narration:
    """A command ends within its request, so none of this belongs in a snapshot."""

    def __init__(self, words: Words) -> None:
        # Small layers round by batch size, and contact would amplify that. float64 hides it.
        self.words = words.double()
        words.grounding.parts.float()
        self._clips: dict[int, _Clip] = {}

    @torch.inference_mode()
    def begin(
        self, slots: Indices, commands: Sequence[str], frames: Tensor, states: Tensor
    ) -> None:
        grounding = self.words.grounding
        tasks, parts = (
            grounding.read(grounding.tokenise(commands)),
            grounding.parts(frames).double(),
        )
        steers, _ = self.words(grounding.relate(tasks, parts, parts, states.double()))
        for slot, *rows in zip(slots.tolist(), tasks, parts, steers, strict=True):
            self._clips[slot] = _Clip._make([*rows, 0])

    def steers(self, slots: Indices) -> Floats:
        return np.float32([self._clips[slot].steer.numpy() for slot in slots.tolist()])

    @torch.inference_mode()
    def see(self, slots: Indices, frames: Tensor, states: Tensor) -> NDArray[np.bool_]:
        """Whether each of these new frames is its clip's last."""
        clips, grounding = [self._clips[slot] for slot in slots.tolist()], self.words.grounding
        tasks, first, _, counts = zip(*clips, strict=True)
        parts = grounding.parts(frames).double()
        situation = grounding.relate(torch.stack(tasks), parts, torch.stack(first), states.double())
        steers, over = self.words(situation)
        for slot, clip, steer in zip(slots.tolist(), clips, steers, strict=True):
            self._clips[slot] = clip._replace(steer=steer, frames=clip.frames + 1)
        return (over > SURE).numpy() | (np.array(counts) + 1 >= self.words.longest)
