"""Getting a policy that has cloned nothing out of a standstill.

A network that always gives its likeliest action has fixed points, and nothing would ever move it
off one. The noise of RL hides them, so training does not remove them.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

STILL = 0.02  # The most that any feature, on a scale of about one, changes in a standstill.
PATIENCE, SHAKEN = 4, 16  # Looks: before a standstill counts, and for which it is then shaken.
DRAWS = 1021


class Stalls:
    """Follows a batch of episodes. Its noise depends on an episode's own past alone."""

    def __init__(self, action_dim: int) -> None:
        self._draws = np.random.default_rng(0).standard_normal((DRAWS, action_dim), np.float32)
        self._features = np.full((1, 1), np.inf, np.float32)
        self._still = self._shaken_for = np.zeros(1, np.int64)

    def shake(self, features: Tensor, ticks: NDArray[np.int64], due: NDArray[np.bool_]) -> Tensor:
        """Unit noise for the episodes that have stalled, else zero. Those `due` are looking now."""
        seen, going_on = features.numpy(), ticks > 0
        unchanged = np.abs(seen - self._features).max(1, initial=0) < STILL
        still = (self._still + 1) * unchanged * going_on
        shaken_for = np.where(still >= PATIENCE, SHAKEN, (self._shaken_for - 1).clip(0) * going_on)
        self._features = np.where(due[:, None], seen, self._features)
        self._still = np.where(due, still, self._still)
        self._shaken_for = np.where(due, shaken_for, self._shaken_for)
        return torch.from_numpy(self._draws[ticks % DRAWS] * (self._shaken_for > 0)[:, None])
