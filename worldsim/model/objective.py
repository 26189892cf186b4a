"""What the world model is trained to do, as updates of fixed shape with no work on the host.

A batch has three parts:
- *fresh* transitions, drawn by their change and then by their error, from pure noise;
- *continued* ones, whose past is the model's own output, also from pure noise;
- *noisy* ones, drawn evenly and scored by squared error, since the sampler is right only if
  these give the true conditional mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.context import Context, stacked
from worldsim.model.damage import damage
from worldsim.model.dynamics import CHANGE_LOGIT, NOISE_SHIFT, Dynamics
from worldsim.model.layers import to_picture, to_pixels
from worldsim.model.networks import CELL
from worldsim.model.transitions import Transitions, cumulative, draw
from worldsim.model.windows import cells_to_pixels
from worldsim.training.loop import Losses

ACTION_DROPOUT = 0.12  # Of the noisy part, for guidance.
HEAL_SIZE, HEAL_BORDER, HEAL_ROUNDS = 24, 4, 7
# The redraw stage must answer mostly to healing. The frame's loss would have it keep the mover's
# blur, as a hedge, and shapes would melt.
HEAL_WEIGHT = 6.0
CYCLE = 12
WINDOW_SIZES = (16, 24, 32, 40, 56, 80, 112)
GPU_BATCH = 256


@dataclass(frozen=True)
class Regime:
    cpu_batch: int
    noisy_share: float
    continued_share: float
    diverged: float  # A rollout ends at this many times the usual squared error.
    reweigh: float  # How quickly a transition's error takes over its chance of being drawn.
    dropout: float  # Of the action and state values.
    crisp: bool  # Whether to train healing, and to press small errors down to nothing.


# Where a few things move, errors come from chaotic contact. The truth soon stops being a fair
# target for a rollout, and what matters is that shapes hold.
SPARSE = Regime(32, 1 / 4, 5 / 16, diverged=5, reweigh=0.5, dropout=0, crisp=True)
# Where most of the picture changes, as with real cameras, errors build up smoothly. Long rollouts
# teach recovery, and the hardest transitions could only be learned by heart.
DENSE = Regime(16, 1 / 8, 5 / 8, diverged=30, reweigh=0, dropout=0.1, crisp=False)
DENSE_SHARE = 0.4  # Of the cells, in an average transition.


def regime_of(data: Transitions) -> Regime:
    changed = data.changed[data.usable]
    return DENSE if changed.count_nonzero() > DENSE_SHARE * changed.numel() else SPARSE


class WorldObjective:
    def __init__(self, model: Dynamics, data: Transitions) -> None:
        self._model, self._data = model, data
        self._regime = regime = regime_of(data)
        self.batch = batch = GPU_BATCH if data.frames.is_cuda else regime.cpu_batch
        self._noisy = int(batch * regime.noisy_share)
        self._continued = int(batch * regime.continued_share)
        self._fresh = batch - self._noisy - self._continued
        energy = data.energy * data.usable
        self._interest = data.usable * (
            0.25 + 0.75 * energy / energy[data.usable].mean().clamp(min=1)
        )
        self._by_interest = cumulative(self._interest)
        self._usual_error = energy[data.usable].sqrt().mean() / 127.5

        self._pool_rows = draw(self._by_interest, max(512, 8 * batch))
        self._pool = data.training_context(self._pool_rows)
        self._pool_alive = torch.ones_like(self._pool_rows, dtype=torch.bool)
        self._pool_cursor = torch.arange(batch - self._noisy, device=energy.device)

        self._heal_shape = self._window(HEAL_SIZE)
        self._whole = self._draw_crops(3 * batch)
        self._healed = self._whole.clone()

    def cycle(self) -> list[Callable[[], Losses]]:
        """One update for each window shape, repeated as the data's changes call for that shape."""
        shapes = list(dict.fromkeys([*map(self._window, WINDOW_SIZES), self._data.canvas]))
        fits = [self._data.fitting(shape) for shape in shapes]
        shares = torch.stack([(self._interest * fit).sum() for fit in fits]) / self._interest.sum()
        # Rare large changes are the hard ones, so they get more than their share of the turns.
        wanted = [0.995 * (1 - (1 - turn / (CYCLE - 1)) ** 2.5) for turn in range(1, CYCLE)]
        picks = [*(int((shares < share).sum()) for share in wanted), len(shapes) - 1]
        updates = {
            pick: partial(self._losses, shapes[pick], fits[pick], cumulative(fits[pick]))
            for pick in set(picks)
        }
        return [updates[picks[turn * 5 % CYCLE]] for turn in range(CYCLE)]

    def _window(self, size: int) -> tuple[int, int]:
        return min(size, self._data.canvas[0]), min(size, self._data.canvas[1])

    def _losses(self, shape: tuple[int, int], fits: Tensor, evenly: Tensor) -> Losses:
        model, data, clean = self._model, self._data, self._fresh + self._continued
        rows, context, level = self._draw_batch(fits, evenly)
        control = functional.dropout(model.control(context), self._regime.dropout)
        logits, state_step = model.scout(to_picture(stacked(context.frames[:, -2:])), control)
        changed = data.changed[rows]

        windows = data.windows(rows, shape)
        history = to_picture(stacked(windows.cut_each(context.frames)))
        target = to_picture(windows.cut(data.frames, rows + 1))
        noisy = target.lerp(torch.randn_like(target), level[:, :, None, None])
        place = windows.cut_shared(model.place).permute(0, 3, 1, 2)
        frame, moved, doubt = model.denoiser(history, place, control, noisy, level)

        # Only the marked cells are ever written, so only they are scored.
        marked = cells_to_pixels(changed | (logits > CHANGE_LOGIT))
        marked = windows.cut(marked[..., None]).permute(0, 3, 1, 2)
        error = (frame - target) * marked
        squared = error.square().sum((1, 2, 3))
        scale = (3 * shape[0] * shape[1]) ** -0.5
        noisy_squared = squared[clean:].mean()
        cell_errors = functional.avg_pool2d(error[:clean].detach().square().mean(1), CELL)
        score = _crisp if self._regime.crisp else _root
        losses = {
            "frame": score(error[:clean]) + 0.2 * score(((moved - target) * marked)[:clean]),
            "noisy": 0.3 * scale * noisy_squared / (noisy_squared.detach() + 1e-6).sqrt(),
            "scout": 0.2
            * functional.binary_cross_entropy_with_logits(logits.float(), changed.float()),
            "doubt": 0.01 * _rate_loss(doubt[:clean], cell_errors),
        }
        if self._regime.crisp:
            losses["heal"] = HEAL_WEIGHT * self._heal()
        if data.states.shape[1]:
            true_step = model.state_steps(data.states[rows + 1] - data.states[rows])
            losses["state"] = 0.05 * functional.smooth_l1_loss(state_step.float(), true_step)

        with torch.no_grad():
            frames = context.frames[:, -1].clone()
            windows.paste(frames, to_pixels(torch.where(marked, frame, history[:, -3:])))
            self._reweigh(rows[: self._fresh], squared[: self._fresh].sqrt())
            close = squared[:clean] < self._regime.diverged * squared[: self._fresh].mean()
            self._remember(rows[:clean] + 1, context[:clean], frames[:clean], close)
        return losses

    def _draw_batch(self, fits: Tensor, evenly: Tensor) -> tuple[Tensor, Context, Tensor]:
        data, fresh, clean = self._data, self._fresh, self._fresh + self._continued
        ready = self._pool_alive & fits[self._pool_rows]
        picks = draw(cumulative(ready * self._interest[self._pool_rows]), self._continued)
        rows = torch.cat(
            [draw(cumulative(self._interest * fits), clean), draw(evenly, self._noisy)]
        )
        # With no rollout ready, these stay fresh transitions.
        rows[fresh:clean] = torch.where(ready[picks], self._pool_rows[picks], rows[fresh:clean])
        context = data.training_context(rows)
        for drawn, pooled in zip(
            vars(context).values(), vars(self._pool[picks]).values(), strict=True
        ):
            use = ready[picks].view(-1, *[1] * (drawn.dim() - 1))
            drawn[fresh:clean] = torch.where(use, pooled, drawn[fresh:clean])

        chance = torch.rand(2, self._noisy, 1, device=rows.device)
        context.actions[clean:, -1].masked_fill_(chance[0] < ACTION_DROPOUT, torch.nan)
        level = torch.ones(len(rows), 1, device=rows.device)
        even = (0.05 + 1.05 * chance[1]).clamp(max=1)
        level[clean:] = NOISE_SHIFT * even / (1 + (NOISE_SHIFT - 1) * even)
        return rows, context, level.clamp(max=1)

    def _reweigh(self, rows: Tensor, errors: Tensor) -> None:
        """Transitions that the model gets wrong come up more often, within limits."""
        self._usual_error.lerp_(errors.mean(), 0.02)
        interest = (2 * errors / (self._usual_error + 1e-6)).clamp(0.25, 5)
        self._interest[rows] = self._interest[rows].lerp(interest, self._regime.reweigh)

    def _remember(self, rows: Tensor, context: Context, frames: Tensor, close: Tensor) -> None:
        slots, data = self._pool_cursor, self._data
        self._pool[slots] = context.after(frames, data.states[rows]).acting(data.actions[rows])
        self._pool_rows[slots], self._pool_alive[slots] = rows, close
        slots.add_(len(slots)).remainder_(len(self._pool_rows))

    def _draw_crops(self, count: int) -> Tensor:
        rows = draw(self._by_interest, count)
        return to_picture(self._data.windows(rows, self._heal_shape).cut(self._data.frames, rows))

    def _heal(self) -> Tensor:
        """The redraw stage alone restores true frames, damaged again between its tries."""
        whole, healed = self._whole, self._healed
        restart = torch.rand(len(whole), 1, 1, 1, device=whole.device) < 1 / HEAL_ROUNDS
        whole.copy_(torch.where(restart, self._draw_crops(len(whole)), whole))
        spoiled = damage(torch.where(restart, whole, healed))
        restored = self._model.denoiser.redraw(spoiled, torch.zeros_like(spoiled))
        # An object that the crop cuts cannot be restored, so the border is neither scored nor kept.
        border = min(HEAL_BORDER, min(self._heal_shape) // 4)
        inner = (..., slice(border, -border), slice(border, -border))
        healed.copy_(whole)
        healed[inner] = restored.detach()[inner].clamp(-1, 1)
        return _crisp(restored[inner] - whole[inner])


def _root(error: Tensor) -> Tensor:
    """The root of each sample's squared error, so that chaotic moments do not drown the rest."""
    return 2 * (error.square().mean((1, 2, 3)) + 1e-6).sqrt().mean()


def _crisp(error: Tensor) -> Tensor:
    """With a smooth absolute error too, which leaves no faint haze."""
    return _root(error) / 2 + (error.square() + 1e-4).sqrt().mean() - 1e-2


def _rate_loss(log_prediction: Tensor, observed: Tensor) -> Tensor:
    """Poisson deviance, least when the prediction is the mean, however skewed the values."""
    observed = observed + 1e-8
    deviance = log_prediction.exp() - observed + observed * (observed.log() - log_prediction)
    return deviance.mean() / observed.mean()
