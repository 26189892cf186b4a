"""What the world model is conditioned on."""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldsim_client.backend import HISTORY


@dataclass(frozen=True)
class Context:
    """The recent past of n episodes, oldest first. A short past repeats its oldest frame."""

    frames: Tensor  # (n, HISTORY, height, width, channels) uint8: canvases, or their latents
    actions: Tensor  # (n, HISTORY, action_dim), leaving each frame; NaN marks a missing action
    states: Tensor  # (n, HISTORY, state_dim)

    def __getitem__(self, rows: Tensor | slice) -> "Context":
        return Context(self.frames[rows], self.actions[rows], self.states[rows])

    def __setitem__(self, rows: Tensor | slice, other: "Context") -> None:
        self.frames[rows], self.actions[rows] = other.frames, other.actions
        self.states[rows] = other.states

    def to(self, device: torch.device) -> "Context":
        return Context(self.frames.to(device), self.actions.to(device), self.states.to(device))

    def acting(self, actions: Tensor) -> "Context":
        """This past, with `actions` as what happens next."""
        return Context(
            self.frames, torch.cat([self.actions[:, :-1], actions[:, None]], 1), self.states
        )

    def without_actions(self) -> "Context":
        return Context(self.frames, torch.full_like(self.actions, torch.nan), self.states)

    def after(self, frames: Tensor, states: Tensor) -> "Context":
        """The past one step later."""
        unknown = torch.full_like(self.actions[:, 0], torch.nan)
        pairs = ((self.frames, frames), (self.actions, unknown), (self.states, states))
        return Context(*(torch.cat([past[:, 1:], new[:, None]], 1) for past, new in pairs))


def recall(
    frames: Tensor, actions: Tensor, states: Tensor, rows: Tensor, oldest: Tensor
) -> Context:
    """The contexts at `rows` of flat arrays, reaching back no further than the rows `oldest`."""
    wanted = rows[:, None] + torch.arange(1 - HISTORY, 1, device=rows.device)
    known = wanted.maximum(oldest[:, None])
    past_actions = actions[known].masked_fill((known != wanted)[..., None], torch.nan)
    past_frames = frames.index_select(0, known.flatten()).unflatten(0, known.shape)
    return Context(past_frames, past_actions, states[known])


def stacked(frames: Tensor, planar: bool = False) -> Tensor:
    """(n, frames, height, width, channels) with the frames joined along the channels.

    `planar` lays the memory out as ONNX Runtime needs it, which is far cheaper in bytes than later.
    """
    if planar:
        return frames.permute(0, 1, 4, 2, 3).flatten(1, 2).permute(0, 2, 3, 1)
    return frames.permute(0, 2, 3, 1, 4).flatten(3)
