"""The state of every open episode, as tensors on the model's device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from worldsim.data.view import View
from worldsim.model.context import Context
from worldsim_client.backend import HISTORY


@dataclass(frozen=True)
class Slots:
    frames: Tensor
    actions: Tensor
    states: Tensor
    keys: Tensor  # Each seeds its episode's next step.
    memories: Tensor  # What the reward keeps of each episode.

    @classmethod
    def empty(
        cls, view: View, frame: Sequence[int], memory_width: int, count: int, device: torch.device
    ) -> "Slots":
        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(count, *shape, dtype=dtype, device=device)

        return cls(
            zeros(HISTORY, *frame, dtype=torch.uint8),
            zeros(HISTORY, len(view.action_low)),
            zeros(HISTORY, view.state_dim),
            zeros(dtype=torch.long),
            zeros(memory_width),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def doubled(self) -> "Slots":
        return Slots(
            *(torch.cat([tensor, torch.zeros_like(tensor)]) for tensor in vars(self).values())
        )

    def saved(self, slots: Tensor) -> "Slots":
        return Slots(*(tensor[slots] for tensor in vars(self).values()))

    def restore(self, slots: Tensor, saved: "Slots") -> None:
        for name, tensor in vars(self).items():
            tensor[slots] = getattr(saved, name)

    def row_bytes(self) -> int:
        return sum(tensor[0].nbytes for tensor in vars(self).values())

    def to_bytes(self) -> list[bytes]:
        """One string for each slot."""
        arrays = [tensor.cpu().numpy() for tensor in vars(self).values()]
        return [b"".join(array[row].tobytes() for array in arrays) for row in range(len(self))]

    def from_bytes(self, rows: Sequence[bytes]) -> "Slots":
        """Slots laid out like these, from what `to_bytes` gave."""
        tensors, offset = [], 0
        for like in vars(self).values():
            sample = like[:1].cpu().numpy()
            values = [np.frombuffer(row, sample.dtype, sample.size, offset) for row in rows]
            tensors.append(torch.from_numpy(np.stack(values)).view(len(rows), *like.shape[1:]))
            offset += sample.nbytes
        return Slots(*(tensor.to(self.keys.device) for tensor in tensors))

    def context(self, slots: Tensor) -> Context:
        return Context(
            *(past.index_select(0, slots) for past in (self.frames, self.actions, self.states))
        )

    def remember(self, slots: Tensor, context: Context) -> None:
        self.frames.index_copy_(0, slots, context.frames)
        self.actions.index_copy_(0, slots, context.actions)
        self.states.index_copy_(0, slots, context.states)
