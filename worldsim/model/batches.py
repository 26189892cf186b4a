"""Drawing the denoiser's batches, at a cost that does not grow with the data.

A batch has three parts:
- *fresh* transitions, drawn by their change and then by their error, from pure noise;
- *continued* ones, whose past is the model's own output, also from pure noise;
- *noisy* ones, drawn evenly, since the sampler is right only if they give the true mean.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldsim.model.context import Context
from worldsim.model.dynamics import NOISE_SHIFT
from worldsim.model.regimes import Regime
from worldsim.model.transitions import Transitions, changed_cells, cumulative, difference, draw

ACTION_DROPOUT = 0.12  # Of the noisy part, for guidance.
CANDIDATES = 16  # For each transition that is drawn by interest.
GPU_BATCH = 256


@dataclass(frozen=True)
class Batch:
    rows: Tensor
    context: Context
    target: Tensor  # (n, height, width, channels) uint8
    changed: Tensor  # The cells that the true transition changes.
    level: Tensor  # (n, 1), of noise
    viewpoint: Tensor  # (n, 2, 3)


class Batches:
    def __init__(self, data: Transitions, regime: Regime) -> None:
        self._data, self._regime = data, regime
        self.size = size = GPU_BATCH if data.frames.is_cuda else regime.cpu_batch
        self.clean = size - int(size * regime.noisy_share)
        self.fresh = self.clean - int(size * regime.continued_share)
        change = data.energy / data.mean(data.energy).clamp(min=1)
        self.interest = 1 + regime.focus * (change - 1)
        self._usual_error = data.mean(data.energy.sqrt()) / 127.5

        self._rows = draw(cumulative(data.weights * self.interest), max(512, 8 * size))
        self._pool, self._viewpoints = data.training_context(self._rows), self._shakes(self._rows)
        self._alive = torch.zeros_like(self._rows, dtype=torch.bool)
        self._cursor = torch.arange(self.clean, device=self._rows.device)
        names = ("interest", "_usual_error", "_rows", "_viewpoints", "_alive", "_cursor")
        self.memory = {name: getattr(self, name) for name in names} | vars(self._pool)

    def draw(self, fits: Tensor, evenly: Tensor) -> Batch:
        """From the transitions in the mask `fits`, whose cumulative weights are `evenly`."""
        data, fresh, clean = self._data, self.fresh, self.clean
        candidates = draw(evenly, CANDIDATES * clean)
        interesting = candidates[draw(cumulative(self.interest[candidates]), clean)]
        rows = torch.cat([interesting, draw(evenly, self.size - clean)])
        ready = self._alive & fits[self._rows]
        picks = draw(cumulative(ready * self.interest[self._rows]), clean - fresh)

        def continued(drawn: Tensor, pooled: Tensor) -> Tensor:
            """With no rollout ready, these stay fresh transitions."""
            use = ready[picks].view(-1, *[1] * (drawn.dim() - 1))
            drawn[fresh:clean] = torch.where(use, pooled[picks], drawn[fresh:clean])
            return drawn

        # Each goes on only once, or a few rollouts and their copies would fill the pool.
        self._alive.index_fill_(0, picks, False)
        rows = continued(rows, self._rows)
        viewpoint = continued(self._shakes(rows), self._viewpoints)
        true = data.training_context(rows)
        frames = torch.cat([true.frames, data.frames[rows + 1, None]], 1)
        frames = _seen_from(frames, viewpoint) if self._regime.shake else frames
        changed = changed_cells(difference(frames[:, -1], frames[:, -2]))
        parts = (frames[:, :-1].contiguous(), true.actions, true.states)
        context = Context(*map(continued, parts, vars(self._pool).values()))

        chance = torch.rand(2, self.size - clean, 1, device=rows.device)
        context.actions[clean:, -1].masked_fill_(chance[0] < ACTION_DROPOUT, torch.nan)
        level = torch.ones(len(rows), 1, device=rows.device)
        even = (0.05 + 1.05 * chance[1]).clamp(max=1)
        level[clean:] = NOISE_SHIFT * even / (1 + (NOISE_SHIFT - 1) * even)
        return Batch(rows, context, frames[:, -1], changed, level.clamp(max=1), viewpoint)

    def learn_from(self, batch: Batch, frames: Tensor, squared_errors: Tensor) -> None:
        """Keep the model's `frames` to go on from, and draw what it gets wrong more often."""
        data, fresh, clean, slots = self._data, self.fresh, self.clean, self._cursor
        errors, rows = squared_errors[:fresh].sqrt(), batch.rows[:fresh]
        self._usual_error.lerp_(errors.mean(), 0.02)
        interest = (2 * errors / (self._usual_error + 1e-6)).clamp(0.25, 5)
        interest = self.interest[rows].lerp(interest, 2 / 3 * self._regime.focus)
        self.interest.scatter_reduce_(0, rows, interest, "amax", include_self=False)

        rows = batch.rows[:clean] + 1
        after = batch.context[:clean].after(frames[:clean], data.states[rows])
        self._pool[slots] = after.acting(data.actions[rows])
        close = squared_errors[:clean] < self._regime.diverged * squared_errors[:fresh].mean()
        self._rows[slots], self._viewpoints[slots] = rows, batch.viewpoint[:clean]
        self._alive[slots] = close & (data.weights[rows] > 0)
        slots.add_(len(slots)).remainder_(len(self._rows))

    def _shakes(self, rows: Tensor) -> Tensor:
        """Slightly other viewpoints, as affine maps less the identity."""
        shakes = self._regime.shake * torch.randn(len(rows), 2, 3, device=rows.device)
        shakes[:, :, :2] *= 0.6
        return shakes


def _seen_from(clips: Tensor, viewpoint: Tensor) -> Tensor:
    """Clips (n, frames, height, width, channels), each moved by whole pixels so as not to blur."""
    count, length, height, width, channels = clips.shape
    ys, xs = (torch.linspace(-1, 1, n, device=clips.device) for n in (height, width))
    ys, xs = ys[:, None], xs[None, :]

    def source(axis: int, own: Tensor, size: int) -> Tensor:
        by_y, by_x, shift = viewpoint[:, axis, :, None, None].unbind(1)
        moved = own + by_y * ys + by_x * xs + shift
        return ((moved + 1) * ((size - 1) / 2)).round().clamp(0, size - 1).long()

    pixels = (source(0, ys, height) * width + source(1, xs, width)).view(count, 1, -1)
    starts = height * width * torch.arange(count * length, device=clips.device)
    index = pixels + starts.view(count, length, 1)
    return clips.view(-1, channels).index_select(0, index.flatten()).view(clips.shape)
