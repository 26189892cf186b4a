"""Training the mover and the mender, on glimpses alone. No frame is drawn, so it is cheap."""

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.dynamics import Dynamics
from worldsim.model.things.glimpses import centres, offsets, resample, turning
from worldsim.model.things.networks import STILL, Things
from worldsim.model.things.sightings import DAMPING, PRECISION, Sightings, inputs
from worldsim.model.transitions import Transitions, cumulative, draw
from worldsim.training.loop import Losses

CPU_BATCH, GPU_BATCH = 256, 4096
MEND_ROUNDS = 4
FREE_SHARE = 2.0
TETHER_SAMPLE = 512
ACTION_DROPOUT = 0.02  # For guidance.


class ThingsObjective:
    def __init__(self, model: Dynamics, things: Things, data: Transitions, minutes: float) -> None:
        self._model, self._things, self._data = model, things, data
        self._batch = GPU_BATCH if data.weights.is_cuda else CPU_BATCH
        rows = data.weights.nonzero()[:, 0]
        if things.pose:
            things.fit_tether(*inputs(model, data, rows[:: 1 + len(rows) // TETHER_SAMPLE]))
        self._sightings = Sightings(model, things, data, rows, minutes)
        self._rows, self._seen = self._sightings.rows, self._sightings.seen

        # Contact is the hard part, and shows as several things moving at once.
        moving = (self._seen.shifts.norm(dim=2) > STILL).sum(1)
        contacts = (moving - 1).clamp(min=0).float()
        # Where it is common, near misses must keep their share, or things creep when passed.
        floor = (FREE_SHARE * contacts.mean()).clamp(min=0.2)
        self._by_interest = cumulative(data.weights[self._rows] * (floor + contacts))
        self.memory = {"whole": (whole := self._some_glimpses()), "mended": whole.clone()}

    def __call__(self) -> Losses:
        with torch.autocast(self._rows.device.type, enabled=False):
            return {"move": self._move(), "mend": self._mend()}

    def _move(self) -> Tensor:
        picks = draw(self._by_interest, self._batch)
        context = self._data.training_context(self._rows[picks], frames=False)
        dropped = torch.rand(self._batch, 1, device=picks.device) < ACTION_DROPOUT
        context.actions[:, -1].masked_fill_(dropped, torch.nan)
        return self._sightings.error(picks, self._model.control(context))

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
