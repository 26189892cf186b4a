"""Training the mover and the mender, on glimpses alone. No frame is drawn, so it is cheap."""

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.dynamics import Dynamics
from worldsim.model.layers import to_picture
from worldsim.model.things.glimpses import centres, offsets, resample
from worldsim.model.things.networks import STILL, Things, centred
from worldsim.model.transitions import Transitions, cumulative, draw
from worldsim.training.loop import Losses

CPU_BATCH, GPU_BATCH = 256, 4096
MEND_ROUNDS = 4
ACTION_DROPOUT = 0.02  # For guidance.
PRECISION = 0.02  # Pixels. Smaller errors are not pressed on.


class ThingsObjective:
    def __init__(self, model: Dynamics, things: Things, data: Transitions, most: int) -> None:
        """The glimpses of at most `most` transitions are taken once and kept."""
        self._model, self._things, self._data = model, things, data
        self._batch = GPU_BATCH if data.weights.is_cuda else CPU_BATCH
        self._rows = _some_runs(data.weights.nonzero()[:, 0], most)
        kept, numbers = torch.cat([self._rows, self._rows + 1]).unique(return_inverse=True)
        self._numbers = numbers[: len(self._rows)]
        parts = []
        for rows in kept.split(self._batch // 4):
            glimpses, middles = things.take(to_picture(data.frames[rows]))
            parts.append(((255 * glimpses).round().byte(), middles, centres(glimpses)))
        self._glimpses, self._middles, self._centres = map(torch.cat, zip(*parts, strict=True))

        # Contact is the hard part, and shows as several things moving at once.
        places = self._middles + self._centres
        moving = (places.diff(dim=0)[self._numbers].norm(dim=2) > STILL).sum(1)
        self._by_interest = cumulative(data.weights[self._rows] * (0.2 + (moving - 1).clamp(min=0)))
        self.memory = {"whole": (whole := self._some_glimpses()), "mended": whole.clone()}

    def __call__(self) -> Losses:
        with torch.autocast(self._rows.device.type, enabled=False):
            return {"move": self._move(), "mend": self._mend()}

    def _move(self) -> Tensor:
        picks = draw(self._by_interest, self._batch)
        numbers = self._numbers[picks]
        now, then = self._glimpses[numbers] / 255, self._glimpses[numbers + 1] / 255
        old, new = self._centres[numbers], self._centres[numbers + 1]
        place, next_place = self._middles[numbers] + old, self._middles[numbers + 1] + new
        context = self._data.training_context(self._rows[picks], frames=False)
        dropped = torch.rand_like(place[:, :1, 0]) < ACTION_DROPOUT
        context.actions[:, -1].masked_fill_(dropped, torch.nan)

        control, things = self._model.control(context), self._things
        shift, turn = things.mover(centred(now, old), place, control, things.size)
        misplaced = (place + shift - next_place).square().sum(2)
        # The turn has no label, but the right one makes the two glimpses match.
        mismatched = (centred(now, old, turn) - centred(then, new)).square().sum((2, 3))
        errors = torch.stack([misplaced, mismatched / now.shape[2]])
        seen = now.sum((2, 3)).minimum(then.sum((2, 3))) > 1
        return ((errors + PRECISION**2).sqrt() * seen).sum(0).mean()

    def _some_glimpses(self) -> Tensor:
        numbers = torch.randint(len(self._glimpses), (self._batch // 8,), device=self._rows.device)
        return self._glimpses[numbers] / 255

    def _mend(self) -> Tensor:
        """The mender gets its own output back, spoiled again, as it will in a long rollout."""
        whole, last_try = self.memory.values()
        restart = torch.rand_like(whole[..., :1, :1]) < 1 / MEND_ROUNDS
        whole.copy_(torch.where(restart, self._some_glimpses(), whole))
        spoiled = _spoiled(torch.where(restart, whole, last_try), whole)
        mended = self._things.mender(spoiled)
        last_try.copy_(mended.detach().clamp(0, 1))
        # Beyond the range that is drawn, any value is right.
        clipped = mended.clamp(0, 1).detach() == whole
        error = torch.where(clipped, 0, mended - whole)
        drift = (centres(mended.clamp(0, 1)) - centres(whole)).square().sum(2)
        errors = torch.stack([error.square().sum((2, 3)) / error.shape[2], drift])
        return (errors + (PRECISION / 4) ** 2).sqrt().sum(0).mean()


def _some_runs(rows: Tensor, most: int) -> Tensor:
    """Runs of neighbouring rows from all through `rows`: neighbours share their glimpses."""
    runs = torch.arange(len(rows), device=rows.device) // 16
    share = most / len(rows)
    return rows[(runs * share).floor() != ((runs - 1) * share).floor()]


def _spoiled(glimpses: Tensor, whole: Tensor) -> Tensor:
    """Bent and blurred, but still posed as `whole`: a lost pose could only be hedged, by blur."""
    count, things, side, _ = whole.shape
    within = offsets(side, whole.device)

    def strength(power: int) -> Tensor:
        return torch.rand(count, things, 1, 1, 1, device=whole.device) ** power

    def ripples(knots: int) -> Tensor:
        coarse = torch.randn(count * things, 2, knots, knots, device=whole.device)
        fine = functional.interpolate(coarse, (side, side), mode="bilinear")
        return strength(1) * fine.permute(0, 2, 3, 1).unflatten(0, (count, things))

    places = within + strength(2) * (1.8 * ripples(3) + 1.2 * ripples(5) + 0.6 * ripples(9))
    slopes = torch.stack(torch.gradient(whole, dim=(3, 2)), 4)
    round_about = (within - centres(whole)[:, :, None, None]).flip(4)
    round_about[..., 0] *= -1
    turning = (slopes * round_about).sum(4)
    for _ in range(2):  # Gauss-Newton steps.
        bent = resample(glimpses, places)
        turn = ((bent - whole) * turning).sum((2, 3)) / (turning.square().sum((2, 3)) + 3)
        shift = centres(bent) - centres(whole)
        places = places + shift[:, :, None, None] - turn[..., None, None, None] * round_about
    bent = resample(glimpses, places, "bicubic")
    blurred = functional.avg_pool2d(bent, 3, 1, 1)
    bent = bent.lerp(blurred, strength(3)[..., 0]) * (1 - 0.2 * strength(4)[..., 0])
    return bent + 0.04 * strength(3)[..., 0] * torch.randn_like(bent)
