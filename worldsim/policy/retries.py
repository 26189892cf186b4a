"""Choosing the seeds of RL's episodes. A good policy has little to learn where it succeeds."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from worldsim.data.collect import FIRST_SEED

WAITING = 512
RETRIES = (4, 2, 1)  # That a failure earns: at the first try, in a retry, and in one of those.


class Retries:
    def __init__(self, envs: int, share: float, seed: int) -> None:
        """At most `share` of the episodes start as one that failed did."""
        self._share, self._rng = share, np.random.default_rng(seed)
        self._failed: deque[tuple[int, int]] = deque(maxlen=WAITING)
        self._seeds = [0] * envs
        self.depths = np.zeros(envs, np.int64)  # Zero at an episode's first try.

    def note(self, failed: NDArray[np.bool_]) -> None:
        for env in np.flatnonzero(failed & (self.depths < len(RETRIES))):
            depth = int(self.depths[env])
            self._failed.extend([(self._seeds[env], depth + 1)] * RETRIES[depth])

    def seeds(self, starting: NDArray[np.bool_]) -> list[int]:
        """One for each env. Scoring has the seeds below these, so it never meets them."""
        for env in np.flatnonzero(starting):
            if self._failed and self._rng.random() < self._share:
                self._failed.rotate(int(self._rng.integers(len(self._failed))))
                self._seeds[env], self.depths[env] = self._failed.pop()
            else:
                self._seeds[env], self.depths[env] = int(self._rng.integers(FIRST_SEED, 2**32)), 0
        return list(self._seeds)
