"""How a policy in RL learns what its words mean: from its own successes.

A success shows which thing was meant and where it belongs, which a reward only hints at.
"""

from dataclasses import replace

import torch
from torch import Tensor

from worldsim.grounding.geometry import PartsGrounding
from worldsim.grounding.lessons import hindsight_misses
from worldsim.grounding.network import Percepts, joined

KEPT, BATCH = 500, 32
FEWEST = 4  # One may be a fluke, and a wrong subject would confirm itself.


class Triumphs:
    """The last moments of the latest successes."""

    def __init__(self, grounding: PartsGrounding) -> None:
        self._grounding = grounding
        self._ends: Percepts | None = None

    def add(self, ends: list[Percepts]) -> None:
        if ends:
            self._ends = joined([self._ends, *ends] if self._ends else ends)[-KEPT:]

    def loss(self) -> Tensor:
        if not self._ends or len(self._ends.parts) < FEWEST:
            return torch.zeros(())
        ends = self._ends[torch.randint(len(self._ends.parts), (BATCH,))]
        midway = replace(ends, parts=ends.first.lerp(ends.parts, torch.rand(BATCH, 1, 1)))
        aim = self._grounding(midway).aim
        return hindsight_misses(aim, ends.first, ends.parts, self._grounding.parts).mean()
