"""What the world model is trained to do, as updates of fixed shape with no work on the host."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.batches import Batch, Batches
from worldsim.model.context import stacked
from worldsim.model.dynamics import CHANGE_LOGIT, Dynamics
from worldsim.model.healing import Healing
from worldsim.model.layers import to_picture, to_pixels
from worldsim.model.losses import crisp, rate_loss, root
from worldsim.model.networks import CELL
from worldsim.model.regimes import regime_of
from worldsim.model.things.objective import ThingsObjective
from worldsim.model.transitions import STILL, Transitions, changed_cells, cumulative, difference
from worldsim.model.windows import cells_to_pixels, cut_history
from worldsim.training.loop import Losses

Update = Callable[[], Losses]
CYCLE, THING_TURNS = 12, 8
GROSS_ERROR = 96  # Grey levels.
WINDOW_SIZES = (16, 24, 32, 40, 56, 80, 112)


class WorldObjective:
    def __init__(self, model: Dynamics, data: Transitions, minutes: float) -> None:
        self._model, self._data, self._regime = model, data, regime_of(data)
        self._batches = batches = Batches(data, self._regime)
        self._interest = data.weights * batches.interest
        things = model.survey.things
        self._things = things and ThingsObjective(model, things, data, minutes)
        self._healing = None
        if self._regime.crisp:
            count = batches.size // 2 if things else 3 * batches.size
            self._healing = Healing(model.denoiser.redraw, data, cumulative(self._interest), count)
        self.memory = {
            f"{type(part).__name__}.{name}": tensor
            for part in (batches, self._things, self._healing)
            if part
            for name, tensor in part.memory.items()
        }

    def cycle(self) -> list[Update]:
        """One update for each window shape, repeated as the data's changes call for that shape."""
        data = self._data
        shapes = [(min(n, data.canvas[0]), min(n, data.canvas[1])) for n in WINDOW_SIZES]
        shapes = list(dict.fromkeys([*shapes, data.canvas]))
        fits = [data.fitting(shape) for shape in shapes]
        shares = torch.stack([(self._interest * fit).sum() for fit in fits]) / self._interest.sum()
        # Rare large changes are the hard ones, so they get more than their share of the turns.
        wanted = [0.995 * (1 - (1 - turn / (CYCLE - 1)) ** 2.5) for turn in range(1, CYCLE)]
        picks = [*(int((shares < share).sum()) for share in wanted), len(shapes) - 1]
        updates = {
            n: partial(self._losses, shapes[n], fits[n], cumulative(fits[n] * data.weights))
            for n in set(picks)
        }
        # Contact between things takes the longest to learn, so it gets updates of its own.
        between = (
            [self._things] * THING_TURNS * (self._model.config.things > 1) if self._things else []
        )
        return [u for turn in range(CYCLE) for u in (updates[picks[turn * 5 % CYCLE]], *between)]

    def _losses(self, shape: tuple[int, int], fits: Tensor, evenly: Tensor) -> Losses:
        model, data = self._model, self._data
        fresh, clean = self._batches.fresh, self._batches.clean
        batch = self._batches.draw(fits, evenly)
        context, rows = batch.context, batch.rows
        control = model.control(context)
        recent = to_picture(stacked(context.frames[:, -2:]))
        logits, doubt, state_step, *guess = model.survey(recent, control)
        frames = (to_pixels(*guess) if guess else context.frames[:, -1]).clone(
            memory_format=torch.contiguous_format
        )

        windows = data.windows(rows, shape)
        history = to_picture(cut_history(windows, context.frames, frames if guess else None))
        target = to_picture(windows.cut(batch.target))
        noisy = torch.zeros_like(target)  # Pure noise is ignored, so none is drawn for it.
        noise = torch.randn(target[clean:].shape, device=target.device)
        noisy[clean:] = target[clean:].lerp(noise, batch.level[clean:, :, None, None])
        place = windows.cut_shared(model.place).permute(0, 3, 1, 2)
        frame, moved, _ = model.denoiser(history, place, control, noisy, batch.level)

        # Cells that neither change nor are marked are never written, so they are not scored.
        marked = logits > CHANGE_LOGIT
        scored = windows.cut(cells_to_pixels(batch.changed | marked)[..., None]).permute(0, 3, 1, 2)
        error = (frame - target) * scored
        squared = error.square().sum((1, 2, 3))
        noisy_squared = squared[clean:].mean() / error[0].numel()
        score = crisp if self._regime.crisp else root
        needy = _needy_cells(batch, frames) if guess else batch.changed
        # Once a rollout has drifted, its guess is wrong for reasons that no frame shows.
        judged = fresh if guess else len(rows)
        missed = functional.binary_cross_entropy_with_logits(
            logits[:judged], needy[:judged].float()
        )
        losses = {
            "frame": score(error[:clean]) + 0.2 * score(((moved - target) * scored)[:clean]),
            "noisy": 0.3 * noisy_squared / (noisy_squared.detach() + 1e-9).sqrt(),
            "scout": 0.2 * missed,
        }
        if self._healing:
            losses["heal"] = self._healing()
        if model.config.state_dim:
            losses["state"] = 0.05 * model.state_error(data.steps(rows), control, state_step)

        with torch.no_grad():
            windows.overpaint(frames, to_pixels(frame), cells_to_pixels(needy | marked))
            self._batches.learn_from(batch, frames, squared)
            left = (to_picture(frames[:fresh]) - to_picture(batch.target[:fresh])).square().mean(1)
        losses["doubt"] = 0.01 * rate_loss(doubt[:fresh], functional.avg_pool2d(left, CELL))
        return losses | (self._things() if self._things else {})


def _needy_cells(batch: Batch, guess: Tensor) -> Tensor:
    """Where things have been redrawn, only a gross error is worth the denoiser's blur."""
    redrawn = changed_cells(difference(guess, batch.context.frames[:, -1]))
    tolerance = torch.where(redrawn, GROSS_ERROR, STILL)
    return batch.changed & changed_cells(difference(guess, batch.target), tolerance)
