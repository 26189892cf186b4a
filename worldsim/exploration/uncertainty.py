"""The world's own uncertainty as a bonus."""

from torch import Tensor

from worldsim.exploration.ensemble import Ensemble
from worldsim.policy.bonus import Bonus, Steps

STEPS_AN_UPDATE = 48


class Uncertainty(Bonus):
    """An imagined env reports it. For a true one, a small world is learned along the way."""

    def __init__(self, first: Steps) -> None:
        self._world = Ensemble(first) if first.uncertainty is None else None

    def __call__(self, steps: Steps) -> Tensor:
        if not (world := self._world):
            assert steps.uncertainty is not None
            return steps.uncertainty
        _, doubt = world.imagine(world.encode(steps.before), steps.actions)
        world.learn(steps, 1 + len(steps) // STEPS_AN_UPDATE)
        return doubt
