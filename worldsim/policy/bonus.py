"""The interface of a bonus for exploring, and what one may see of a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.grounding.network import Grounding, Percepts
from worldsim.grounding.parts import PART_FEATURES, Places

SIDE = 32  # A bonus's pictures are at most this wide and high.


@dataclass(frozen=True)
class Sight:
    small: Tensor  # (n, 3, height, width), in bytes, which are four times quicker to gather
    parts: Tensor  # (n, parts, PART_FEATURES), the most mobile first. None in a textured scene.
    states: Tensor  # (n, state_dim), scaled

    @property
    def pictures(self) -> Tensor:
        """In [0, 1]."""
        return self.small / 255

    @classmethod
    def of(cls, grounding: Grounding, canvases: Tensor, percepts: Percepts) -> "Sight":
        parts = torch.zeros(len(canvases), 0, PART_FEATURES)
        if isinstance(vision := grounding.parts, Places):
            order = vision.mobility.argsort(descending=True)
            parts = percepts.parts[:, order[vision.mobility[order] > 0]]
        return cls(shrunk(canvases), parts, grounding.states(percepts.states))

    @classmethod
    def joined(cls, sights: Sequence["Sight"]) -> "Sight":
        return cls(*map(torch.cat, zip(*(vars(each).values() for each in sights), strict=True)))

    def __getitem__(self, rows: Any) -> "Sight":
        return Sight(self.small[rows], self.parts[rows], self.states[rows])


@dataclass(frozen=True)
class Steps:
    before: Sight
    actions: Tensor  # (n, action_dim) in [-1, 1]. A discrete one is 1 among -1s.
    after: Sight
    uncertainty: Tensor | None = None  # As an imagined env reports it.

    def __len__(self) -> int:
        return len(self.actions)


class Bonus(ABC):
    """It is made from the first steps, which give it shapes and statistics."""

    @abstractmethod
    def __call__(self, steps: Steps) -> Tensor:
        """How new each step is, in any unit. From then on, these steps are less so."""


MakeBonus = Callable[[Steps], Bonus]


def shrunk(canvases: Tensor) -> Tensor:
    """`Sight.small`, from uint8 (n, height, width, 3)."""
    planes = canvases.permute(0, 3, 1, 2)
    size = [min(SIDE, side) for side in planes.shape[2:]]
    # On bytes in this layout, torch resizes with integer vector code.
    return functional.interpolate(planes, size, mode="bilinear", antialias=True)


class Wages:
    """Turns a bonus into rewards whose discounted sum has a spread of about one."""

    def __init__(self, make_bonus: MakeBonus, discount: float) -> None:
        self._make_bonus, self._discount = make_bonus, discount
        self._bonus: Bonus | None = None
        self._sums, self._variance = torch.zeros(()), torch.zeros(())

    def pay(self, steps: Steps, real: Tensor) -> Tensor:
        """(steps, envs), of which `real` marks those given."""
        self._bonus = self._bonus or self._make_bonus(steps)
        with torch.enable_grad():
            earned = self._bonus(steps).detach()
        # Its return outlives every episode, so a shift favours no action. It spares the critic.
        wages = torch.zeros(real.shape).masked_scatter(real, earned - earned.mean())
        sums = []
        for wage in wages:
            self._sums = self._discount * self._sums + wage
            sums.append(self._sums)
        variance = torch.stack(sums).square().mean()
        self._variance = self._variance.lerp(variance, 0.2) if self._variance else variance
        return wages / (self._variance.sqrt() + 1e-12)
