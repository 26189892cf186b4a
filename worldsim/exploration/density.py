"""Pseudo-counts from a density model of the picture (Bellemare et al. 2016)."""

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.policy.bonus import Bonus, Steps

LEVELS = 8
PRIOR = 1 / LEVELS  # What each level has been seen, before any picture.


def pseudo_count(log_before: Tensor, log_after: Tensor) -> Tensor:
    """From a picture's log density before and after the model learns it once more."""
    gain = (log_after - log_before).clamp(min=0)
    return -log_after.expm1() / gain.expm1()


class Density(Bonus):
    """Each pixel's grey level is modelled by its place and by its left and upper neighbours."""

    def __init__(self, first: Steps) -> None:
        pixels = first.after.pictures[0, 0].numel()
        self._seen = torch.full((pixels * LEVELS**3,), PRIOR)
        self._totals = torch.full((pixels * LEVELS**2,), LEVELS * PRIOR)

    def __call__(self, steps: Steps) -> Tensor:
        levels = (LEVELS * steps.after.pictures.mean(1)).long().clamp(max=LEVELS - 1)
        padded = functional.pad(levels, (1, 0, 1, 0))
        places = torch.arange(levels[0].numel()).view_as(levels[0])
        contexts = (places * LEVELS + padded[:, 1:, :-1]) * LEVELS + padded[:, :-1, 1:]
        events = contexts * LEVELS + levels
        seen, totals = self._seen[events].double(), self._totals[contexts].double()
        before, after = (((seen + k) / (totals + k)).log().sum((1, 2)) for k in (0, 1))
        for table, rows in ((self._seen, events), (self._totals, contexts)):
            table += torch.bincount(rows.flatten(), minlength=len(table))
        return (pseudo_count(before, after) + 0.01).rsqrt().float()
