"""What the explorers' small networks share."""

import torch
from torch import Tensor

CLIP = 5.0
LEAST_SPREAD = 0.05  # A pixel that has hardly changed must not blow a codec's noise up.


class Whitener:
    """Standardises each pixel by its statistics in some first pictures."""

    def __init__(self, pictures: Tensor) -> None:
        self._mean = pictures.mean(0)
        self._spread = pictures.std(0, correction=0).clamp(min=LEAST_SPREAD)

    def __call__(self, pictures: Tensor) -> Tensor:
        return (pictures - self._mean).div_(self._spread).clamp_(-CLIP, CLIP)


def batches(count: int, size: int) -> tuple[Tensor, ...]:
    """One shuffled pass over `count` rows."""
    return torch.randperm(count).tensor_split(max(1, count // size))
