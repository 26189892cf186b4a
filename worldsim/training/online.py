"""Learning beside an env, a batch at a time, where there is no end to plan a schedule by."""

import torch
from torch import Tensor, nn


class Online:
    def __init__(self, model: nn.Module, rate: float) -> None:
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._adam = torch.optim.Adam(weights, rate, betas=(0.9, 0.99), fused=True)

    def minimise(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()
        self._adam.step()


class Replay:
    """The latest `capacity` rows of some columns."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._added = capacity, 0
        self._columns: list[Tensor] = []

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, *columns: Tensor) -> None:
        if not self._columns:
            self._columns = [new.new_empty(self._capacity, *new.shape[1:]) for new in columns]
        rows = (self._added + torch.arange(len(columns[0]))) % self._capacity
        for column, new in zip(self._columns, columns, strict=True):
            column[rows] = new
        self._added += len(rows)

    def sample(self, *shape: int) -> list[Tensor]:
        rows = torch.randint(len(self), shape)
        return [column[rows] for column in self._columns]
