"""Recorded transitions on the training device, and where each one changes the picture."""

import torch
from torch import Tensor

from worldsim.data.corpus import Corpus
from worldsim.model.context import Context, recall
from worldsim.model.networks import CELL
from worldsim.model.windows import Windows, bounds
from worldsim_client.backend import HISTORY, Indices

STILL = 2  # Grey levels that a pixel may change by and count as unchanged.
SHORT_PAST_SHARE = 0.25


class Recordings:
    """A corpus's arrays as tensors."""

    def __init__(self, corpus: Corpus, device: torch.device) -> None:
        arrays = (corpus.frames, corpus.actions, corpus.states, corpus.first_rows())
        self.frames, self.actions, self.states, self._first = (
            torch.from_numpy(array).to(device) for array in arrays
        )

    def context(self, rows: Tensor, reach: Tensor | int = HISTORY - 1) -> Context:
        oldest = self._first[rows].maximum(rows - reach)
        return recall(self.frames, self.actions, self.states, rows, oldest)


class Transitions(Recordings):
    def __init__(self, corpus: Corpus, rows: Indices, device: torch.device) -> None:
        super().__init__(corpus, device)
        count, height, width, _ = self.frames.shape
        self.canvas = (height, width)
        self.usable = torch.zeros(count, dtype=torch.bool, device=device)
        self.usable[torch.from_numpy(rows).to(device)] = True
        self.energy = torch.zeros(count, device=device)
        shape = (count, height // CELL, width // CELL)
        self.changed = torch.zeros(shape, dtype=torch.bool, device=device)
        chunk = max(1, (2**27 if device.type == "cuda" else 2**20) // self.frames[0].numel())
        for start in range(0, count - 1, chunk):
            run = self.frames[start : start + chunk + 1]
            change = run[1:].maximum(run[:-1]) - run[1:].minimum(run[:-1])
            done = slice(start, start + len(change))
            self.energy[done] = change.flatten(1).float().norm(dim=1).square()
            strips = change.view(len(change), shape[1], CELL, -1).amax(2)
            self.changed[done] = strips.view(len(change), *shape[1:], -1).amax(3) > STILL
        self._corners, self._sizes = bounds(self.changed)

    def fitting(self, shape: tuple[int, int]) -> Tensor:
        """Which usable transitions change nothing outside some window of this shape."""
        return self.usable & (self._sizes[:, 0] <= shape[0]) & (self._sizes[:, 1] <= shape[1])

    def training_context(self, rows: Tensor) -> Context:
        """Sometimes with less of the past than was recorded, as after a reset."""
        shortened = torch.rand(len(rows), device=rows.device) < SHORT_PAST_SHARE
        return self.context(rows, torch.where(shortened, torch.randint_like(rows, 3), HISTORY - 1))

    def windows(self, rows: Tensor, shape: tuple[int, int]) -> Windows:
        """Placed at random round the change, so that a window's place does not give it away."""
        corners = []
        for axis in range(2):
            start, size = self._corners[rows, axis], self._sizes[rows, axis]
            room = self.canvas[axis] - shape[axis]
            flush = torch.where(size > 0, start + size - shape[axis], 0)
            low = torch.minimum(flush, start).clamp(0, room)
            high = torch.where(size > 0, torch.maximum(flush, start), room).clamp(0, room)
            choices = (high - low) // CELL + 1
            corners.append(low + CELL * (torch.rand_like(low, dtype=torch.float) * choices).long())
        return Windows(torch.stack(corners, 1), shape, self.canvas)


def cumulative(weights: Tensor) -> Tensor:
    return weights.double().cumsum(0)


def draw(cumulative_weights: Tensor, count: int) -> Tensor:
    """Indices drawn by weight, without the wait for the device that `multinomial` needs."""
    points = torch.rand(count, dtype=torch.double, device=cumulative_weights.device)
    found = torch.searchsorted(cumulative_weights, points * cumulative_weights[-1], right=True)
    return found.clamp(max=len(cumulative_weights) - 1)
