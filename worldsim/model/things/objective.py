"""Training the mover and the mender, on glimpses alone. No frame is drawn, so it is cheap."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.dynamics import Dynamics
from worldsim.model.layers import to_picture
from worldsim.model.things.glimpses import centred, centres, offsets, posed, resample, turning
from worldsim.model.things.networks import STILL, Things
from worldsim.model.transitions import Transitions, cumulative, draw
from worldsim.training.loop import Losses

CPU_BATCH, GPU_BATCH = 256, 4096
MEND_ROUNDS = 4
ACTION_DROPOUT = 0.02  # For guidance.
PRECISION = 0.02  # Pixels. Smaller errors are not pressed on.
TURN_STEPS, DAMPING = 4, 3.0


class _Seen(NamedTuple):
    """What some transitions show of each thing."""

    glimpses: Tensor  # In bytes,
    centred: Tensor  # as are these.
    places: Tensor
    shifts: Tensor
    turns: Tensor
    firmness: Tensor  # The squared error that a turn wrong by a radian adds. A disc has none.
    mismatch: Tensor  # The squared error that is left at the right turn.
    visible: Tensor


class ThingsObjective:
    def __init__(self, model: Dynamics, things: Things, data: Transitions, pixels: float) -> None:
        """Glimpses of about this many pixels at most are taken once and kept."""
        self._model, self._things, self._data = model, things, data
        self._batch = GPU_BATCH if data.weights.is_cuda else CPU_BATCH
        most = int(pixels / (len(things.looks) * things.side**2))
        self._rows = _some_runs(data.weights.nonzero()[:, 0], most)
        parts = [_observe(things, data, rows) for rows in self._rows.split(self._batch // 4)]
        self._seen = _Seen(*map(torch.cat, zip(*parts, strict=True)))
        if things.pose:
            control = model.control(data.context(self._rows, frames=False))
            things.fit_tether(control, self._seen.places)

        # Contact is the hard part, and shows as several things moving at once.
        moving = (self._seen.shifts.norm(dim=2) > STILL).sum(1)
        self._by_interest = cumulative(data.weights[self._rows] * (0.2 + (moving - 1).clamp(min=0)))
        self.memory = {"whole": (whole := self._some_glimpses()), "mended": whole.clone()}

    def __call__(self) -> Losses:
        with torch.autocast(self._rows.device.type, enabled=False):
            return {"move": self._move(), "mend": self._mend()}

    def _move(self) -> Tensor:
        picks = draw(self._by_interest, self._batch)
        seen = _Seen(*(each[picks] for each in self._seen))
        context = self._data.training_context(self._rows[picks], frames=False)
        dropped = torch.rand_like(seen.turns[:, :1]) < ACTION_DROPOUT
        context.actions[:, -1].masked_fill_(dropped, torch.nan)

        control, things = self._model.control(context), self._things
        shift, turn = things.mover(seen.centred / 255, seen.places, control, things.size)
        misplaced = (shift - seen.shifts).square().sum(2)
        mismatched = seen.mismatch + seen.firmness * (turn - seen.turns).square()
        errors = torch.stack([misplaced, mismatched / things.side])
        return ((errors + PRECISION**2).sqrt() * seen.visible).sum(0).mean()

    def _some_glimpses(self) -> Tensor:
        numbers = torch.randint(len(self._rows), (self._batch // 8,), device=self._rows.device)
        return self._seen.glimpses[numbers] / 255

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


def _observe(things: Things, data: Transitions, rows: Tensor) -> _Seen:
    kept, numbers = torch.cat([rows, rows + 1]).unique(return_inverse=True)
    now, then = numbers.chunk(2)
    glimpses, middles = things.take(to_picture(data.frames[kept]))
    within = centres(glimpses)
    places, shapes = middles + within, centred(glimpses, within)
    visible = glimpses.sum((2, 3)) > 1
    in_bytes, centred_in_bytes = ((255 * each[now]).round().byte() for each in (glimpses, shapes))
    return _Seen(
        in_bytes,
        centred_in_bytes,
        places[now],
        places[then] - places[now],
        *_turns(glimpses[now], within[now], shapes[then]),
        visible[now] & visible[then],
    )


def _turns(glimpses: Tensor, within: Tensor, later: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The turn has no label, but the right one makes a glimpse match the later, centred one."""
    middle, turn = torch.zeros_like(within), torch.zeros_like(within[..., 0])
    change, _ = turning(later, middle)
    firmness = change.square().sum((2, 3))
    for _ in range(TURN_STEPS):  # Gauss-Newton steps.
        error = posed(glimpses, within, middle, turn, "bilinear") - later
        turn = turn + (error * change).sum((2, 3)) / (firmness + DAMPING)
    return turn, firmness, error.square().sum((2, 3))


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
    change, round_about = turning(whole, centres(whole))
    for _ in range(2):  # Gauss-Newton steps.
        bent = resample(glimpses, places)
        turn = ((bent - whole) * change).sum((2, 3)) / (change.square().sum((2, 3)) + DAMPING)
        shift = centres(bent) - centres(whole)
        places = places + shift[:, :, None, None] - turn[..., None, None, None] * round_about
    bent = resample(glimpses, places, "bicubic")
    blurred = functional.avg_pool2d(bent, 3, 1, 1)
    bent = bent.lerp(blurred, strength(3)[..., 0]) * (1 - 0.2 * strength(4)[..., 0])
    return bent + 0.04 * strength(3)[..., 0] * torch.randn_like(bent)
