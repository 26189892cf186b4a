"""How things moved in recorded transitions, and how far a mover is from predicting that."""

from typing import NamedTuple

import torch
from torch import Tensor

from worldsim.model.dynamics import Dynamics
from worldsim.model.layers import to_picture
from worldsim.model.things.glimpses import centred, centres, posed, turning
from worldsim.model.things.networks import Things
from worldsim.model.transitions import Recordings

GLIMPSED_A_MINUTE, MOST_GLIMPSED = 25e6, 6e8  # Pixels.
CPU_BATCH, GPU_BATCH = 64, 1024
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


class Sightings:
    def __init__(
        self, model: Dynamics, things: Things, data: Recordings, rows: Tensor, minutes: float
    ) -> None:
        """Of as many of `rows` as training of this length is worth. `kept` marks those."""
        pixels = min(GLIMPSED_A_MINUTE * max(minutes, 0.1), MOST_GLIMPSED)
        self._model, self._things, self._data = model, things, data
        self.kept = _some_runs(rows, int(pixels / (len(things.looks) * things.side**2)))
        self.rows = rows[self.kept]
        parts = map(self._observe, self.rows.split(GPU_BATCH if rows.is_cuda else CPU_BATCH))
        self.seen = _Seen(*map(torch.cat, zip(*parts, strict=True)))

    def error(self, picks: Tensor, control: Tensor) -> Tensor:
        seen, things = _Seen(*(each[picks] for each in self.seen)), self._things
        shift, turn = things.mover(seen.centred / 255, seen.places, control, things.size)
        misplaced = (shift - seen.shifts).square().sum(2)
        mismatched = seen.mismatch + seen.firmness * (turn - seen.turns).square()
        errors = torch.stack([misplaced, mismatched / things.side])
        return ((errors + PRECISION**2).sqrt() * seen.visible).sum(0).mean()

    def _observe(self, rows: Tensor) -> _Seen:
        kept, numbers = torch.cat([rows, rows + 1]).unique(return_inverse=True)
        now, then = numbers.chunk(2)
        glimpses, middles = self._things.take(*inputs(self._model, self._data, kept))
        within = centres(glimpses)
        places, shapes = middles + within, centred(glimpses, within)
        visible = glimpses.sum((2, 3)) > 1
        in_bytes, centred_in_bytes = (
            (255 * each[now]).round().byte() for each in (glimpses, shapes)
        )
        return _Seen(
            in_bytes,
            centred_in_bytes,
            places[now],
            places[then] - places[now],
            *_turns(glimpses[now], within[now], shapes[then]),
            visible[now] & visible[then],
        )


def inputs(model: Dynamics, data: Recordings, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The pictures and controls that things are taken from."""
    return to_picture(data.frames[rows]), model.control(data.context(rows, frames=False))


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
    """Marks runs of neighbouring rows from all through `rows`: neighbours share their glimpses."""
    runs = torch.arange(len(rows), device=rows.device) // 16
    share = most / len(rows)
    return (runs * share).floor() != ((runs - 1) * share).floor()
