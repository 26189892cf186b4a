"""Training the redraw stage alone: it restores true frames, damaged again between its tries."""

import torch
from torch import Tensor

from worldsim.model.damage import damage
from worldsim.model.layers import to_picture
from worldsim.model.losses import crisp
from worldsim.model.networks import Redraw
from worldsim.model.transitions import Transitions, draw

SIZE, BORDER, ROUNDS = 24, 4, 7
# The stage must answer mostly to this. The frame's loss would have it keep the mover's blur, as a
# hedge, and shapes would melt.
WEIGHT = 6.0


class Healing:
    def __init__(self, redraw: Redraw, data: Transitions, chances: Tensor, batch: int) -> None:
        self._redraw, self._data, self._chances, self._batch = redraw, data, chances, batch
        self._shape = min(SIZE, data.canvas[0]), min(SIZE, data.canvas[1])
        self.memory = {"whole": (whole := self._crops()), "healed": whole.clone()}

    def __call__(self) -> Tensor:
        whole, healed = self.memory.values()
        restart = torch.rand(len(whole), 1, 1, 1, device=whole.device) < 1 / ROUNDS
        whole.copy_(torch.where(restart, self._crops(), whole))
        spoiled = damage(torch.where(restart, whole, healed))
        restored = self._redraw(spoiled, torch.zeros_like(spoiled))
        # An object that the crop cuts cannot be restored, so the border is neither scored nor kept.
        border = min(BORDER, min(self._shape) // 4)
        inner = (..., slice(border, -border), slice(border, -border))
        healed.copy_(whole)
        healed[inner] = restored.detach()[inner].clamp(-1, 1)
        return WEIGHT * crisp(restored[inner] - whole[inner])

    def _crops(self) -> Tensor:
        rows = draw(self._chances, self._batch)
        return to_picture(self._data.windows(rows, self._shape).cut(self._data.frames, rows))
