"""Two kinds of data that are best learned in different ways."""

import math
from dataclasses import dataclass

from worldsim.model.transitions import Transitions


@dataclass(frozen=True)
class Regime:
    cpu_batch: int
    noisy_share: float
    continued_share: float
    diverged: float  # A rollout ends at this many times the usual squared error.
    focus: float  # How far a transition's change, and then its error, set its chance to be drawn.
    weight_decay: float
    shake: float  # Of the viewpoint, as a share of half the frame.
    crisp: bool  # Whether to train healing, and to press small errors down to nothing.


# Where a few things move, errors come from chaotic contact. The truth soon stops being a fair
# target for a rollout, and what matters is that shapes hold.
SPARSE = Regime(32, 1 / 4, 5 / 16, diverged=5, focus=0.75, weight_decay=0.05, shake=0, crisp=True)
# Where most of the picture changes, as with real cameras, errors build up smoothly. Long rollouts
# teach recovery, and the hardest transitions could only be learned by heart.
DENSE = Regime(
    16, 1 / 8, 3 / 4, diverged=math.inf, focus=0, weight_decay=0.2, shake=0.1, crisp=False
)
DENSE_SHARE = 0.4  # Of the cells, in an average transition.


def regime_of(data: Transitions) -> Regime:
    return DENSE if data.changing_share > DENSE_SHARE else SPARSE
