"""Counting visits in fixed memory, and the UCB bonus on those counts (Auer et al. 2002)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.policy.bonus import Bonus, Sight, Steps

SLOTS, TABLES = 2**21, 2  # 16 MB of counters, however many cells there are.
CELL_SHAPE, CELL_LEVELS = (8, 11), 8
PLACE_CELLS, STATE_CELL = 12, 0.5  # Across the picture, and in standard deviations.
ROBOT_SHARE = 0.1  # Its own moves are soon known, and would drown what it does to things.
_MODULUS = 2**31 - 1


class Counts:
    """A count-min sketch. A count is too high only if its cell shares a slot in every table."""

    def __init__(self) -> None:
        self._tables = torch.zeros(TABLES, SLOTS, dtype=torch.int32)

    def visit(self, cells: Tensor) -> Tensor:
        """Count these rows of whole numbers, and give each one's count with them."""
        generator = torch.Generator().manual_seed(0)
        factors = torch.randint(_MODULUS, (cells.shape[-1], TABLES), generator=generator)
        slots = (cells.long() @ factors % _MODULUS % SLOTS).reshape(-1, TABLES).T
        self._tables.scatter_add_(1, slots, torch.ones_like(slots, dtype=torch.int32))
        return self._tables.gather(1, slots).amin(0).view(cells.shape[:-1])


def upper_confidence(counts: Tensor, total: int) -> Tensor:
    """UCB1's margin for rewards in [0, 1]. It is infinite for what is untried."""
    return (2 * math.log(max(total, 2)) / counts).sqrt()


def picture_cells(pictures: Tensor) -> Tensor:
    """Go-Explore's cells: a few shades of grey, on a coarse grid."""
    greys = functional.adaptive_avg_pool2d(pictures, CELL_SHAPE).mean(1)
    return (CELL_LEVELS * greys).flatten(1).long()


class UpperConfidence(Bonus):
    """Where a scene has parts, each one's moves are counted apart.

    Whole arrangements hardly ever recur, so their counts would all be one.
    """

    def __init__(self, first: Steps) -> None:
        self._counts, self._total = Counts(), 0

    def __call__(self, steps: Steps) -> Tensor:
        self._total += len(steps)
        if steps.after.parts.shape[1]:
            moves = torch.cat([_places(steps.before), _places(steps.after)], 2)
            names = torch.arange(moves.shape[1])[:, None].expand(len(moves), -1, -1)
            cells = torch.cat([moves, names], 2)
        else:
            states = (steps.after.states / STATE_CELL).floor().long()
            cells = torch.cat([picture_cells(steps.after.pictures), states], 1)[:, None]
        margins = upper_confidence(self._counts.visit(cells), self._total)
        return ROBOT_SHARE * margins[:, 0] + margins[:, 1:].sum(1)


def _places(sight: Sight) -> Tensor:
    return (sight.parts[..., :2] * PLACE_CELLS / 2).floor().long()
