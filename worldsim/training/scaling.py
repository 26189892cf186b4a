"""Standardising vectors by statistics that are saved with a model."""

import torch
from torch import Tensor, nn

CLIP = 10.0
MOST_DAMPING = 10.0


class Scaler(nn.Module):
    statistics: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        # Rows: mean, spread, lowest, highest.
        self.register_buffer("statistics", torch.tensor([[0.0], [1], [0], [0]]).repeat(1, dim))

    def fit(self, values: Tensor) -> None:
        """NaN is left out."""
        columns = [column[~column.isnan()] for column in values.T]
        columns = [column if len(column) else torch.zeros(1) for column in columns]
        if columns:
            found = [[c.mean(), c.std(correction=0), c.amin(), c.amax()] for c in columns]
            mean, spread, lowest, highest = torch.tensor(found).T
            # The jitter of a joint that hardly moves must not be blown up, or it is used to tell
            # episodes apart. It may only be in smaller units, though, so it is not hidden either.
            floor = (0.5 * spread.quantile(0.75)).minimum(MOST_DAMPING * spread)
            floor = floor.maximum(0.01 * spread.median()).clamp(min=1e-6)
            self.statistics.copy_(torch.stack([mean, spread.maximum(floor), lowest, highest]))

    def widen(self, values: Tensor) -> None:
        """Take these values of the first columns into the range, and keep the scale."""
        ends = self.statistics[2:, : values.shape[1]]
        ends.copy_(torch.stack(torch.cat([ends, values]).aminmax(dim=0)))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.statistics[0]) / self.statistics[1]).clamp(-CLIP, CLIP)

    def restore(self, scaled: Tensor) -> Tensor:
        return scaled * self.statistics[1] + self.statistics[0]

    def within_range(self, values: Tensor) -> Tensor:
        return values.clamp(self.statistics[2], self.statistics[3])


def ridge(inputs: Tensor, targets: Tensor, strength: float) -> Tensor:
    """The slopes of a least-squares fit, shrunk so that inputs which move together share them."""
    gram = inputs.mT @ inputs + strength * len(inputs) * torch.eye(inputs.shape[1]).to(inputs)
    return torch.linalg.solve(gram, inputs.mT @ targets)
