"""Recorded transitions on the training device, and where each one changes the picture."""

import torch
from torch import Tensor

from worldsim.data.corpus import Corpus
from worldsim.model.context import Context, recall
from worldsim.model.networks import CELL
from worldsim.model.windows import Windows, bounds
from worldsim_client.backend import HISTORY, Floats

STILL = 2  # Grey levels that a pixel may change by and count as unchanged.
SHORT_PAST_SHARE = 0.25


class Recordings:
    """A corpus's arrays as tensors. Its states end with a tag for each dataset but the main one."""

    def __init__(self, corpus: Corpus, device: torch.device, tagged: bool = True) -> None:
        if device.type == "cuda" and corpus.frames.nbytes > 0.7 * torch.cuda.mem_get_info()[0]:
            raise ValueError(
                f"These frames take {corpus.frames.nbytes / 1e9:.0f} GB, too much for this GPU. "
                "Use a smaller --size or fewer episodes."
            )
        arrays = (corpus.frames, corpus.actions, corpus.states, corpus.first_rows(), corpus.sources)
        self.frames, self.actions, self.states, self._first, sources = (
            torch.from_numpy(array).to(device) for array in arrays
        )
        self.canvas = self.frames.shape[1], self.frames.shape[2]
        others = [n for n in range(corpus.sources[-1] + 1) if n != corpus.main_source]
        if others and tagged:
            tags = sources[:, None] == torch.tensor(others, device=device)
            self.states = torch.cat([self.states, tags], 1)

    def context(
        self, rows: Tensor, reach: Tensor | int = HISTORY - 1, frames: bool = True
    ) -> Context:
        oldest = self._first[rows].maximum(rows - reach)
        pictures = self.frames if frames else self.frames[:, :0]
        return recall(pictures, self.actions, self.states, rows, oldest)

    def training_context(self, rows: Tensor, frames: bool = True) -> Context:
        """Sometimes with less of the past than was recorded, as after a reset."""
        shortened = torch.rand(len(rows), device=rows.device) < SHORT_PAST_SHARE
        reach = torch.where(shortened, torch.randint_like(rows, 3), HISTORY - 1)
        return self.context(rows, reach, frames)

    def steps(self, rows: Tensor) -> Tensor:
        """How the state changes on leaving these rows."""
        return self.states[rows + 1] - self.states[rows]


class Transitions(Recordings):
    def __init__(
        self, corpus: Corpus, weights: Floats, device: torch.device, tagged: bool = True
    ) -> None:
        """`weights` gives each row's part in training, and is zero for rows that have none."""
        super().__init__(corpus, device, tagged)
        count = len(self.frames)
        self.weights = torch.from_numpy(weights).to(device)
        self.energy, cells = torch.zeros(2, count, device=device)
        self._corners, self._sizes = torch.zeros(2, count, 2, dtype=torch.int16, device=device)
        chunk = max(1, (2**27 if device.type == "cuda" else 2**20) // self.frames[0].numel())
        for start in range(0, count - 1, chunk):
            run = self.frames[start : start + chunk + 1]
            change, done = difference(run[1:], run[:-1]), slice(start, start + len(run) - 1)
            self.energy[done] = change.flatten(1).float().norm(dim=1).square()
            changed = changed_cells(change)
            cells[done] = changed.float().mean((1, 2))
            self._corners[done], self._sizes[done] = bounds(changed)
        self.changing_share = self.mean(cells)  # Of the cells, in an average transition.

    def mean(self, values: Tensor) -> Tensor:
        return (self.weights * values).sum() / self.weights.sum()

    def fitting(self, shape: tuple[int, int]) -> Tensor:
        """Which transitions change nothing outside some window of this shape."""
        return (self._sizes[:, 0] <= shape[0]) & (self._sizes[:, 1] <= shape[1])

    def windows(self, rows: Tensor, shape: tuple[int, int]) -> Windows:
        """Placed at random round the change, so that a window's place does not give it away."""
        corners = []
        for axis in range(2):
            start, size = self._corners[rows, axis].long(), self._sizes[rows, axis].long()
            room = self.canvas[axis] - shape[axis]
            flush = torch.where(size > 0, start + size - shape[axis], 0)
            low = torch.minimum(flush, start).clamp(0, room)
            high = torch.where(size > 0, torch.maximum(flush, start), room).clamp(0, room)
            choices = (high - low) // CELL + 1
            corners.append(low + CELL * (torch.rand_like(low, dtype=torch.float) * choices).long())
        return Windows(torch.stack(corners, 1), shape, self.canvas)


def difference(frames: Tensor, others: Tensor) -> Tensor:
    return frames.maximum(others) - frames.minimum(others)


def changed_cells(change: Tensor, tolerance: Tensor | int = STILL) -> Tensor:
    count, rows, columns = len(change), change.shape[1] // CELL, change.shape[2] // CELL
    strips = change.reshape(count, rows, CELL, -1).amax(2)
    return strips.view(count, rows, columns, -1).amax(3) > tolerance


def cumulative(weights: Tensor) -> Tensor:
    return weights.double().cumsum(0)


def draw(cumulative_weights: Tensor, count: int) -> Tensor:
    """Indices drawn by weight, without the wait for the device that `multinomial` needs."""
    points = torch.rand(count, dtype=torch.double, device=cumulative_weights.device)
    found = torch.searchsorted(cumulative_weights, points * cumulative_weights[-1], right=True)
    return found.clamp(max=len(cumulative_weights) - 1)
