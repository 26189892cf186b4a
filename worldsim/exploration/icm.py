"""Intrinsic curiosity (Pathak et al. 2017): surprise, in features that tell the action."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.exploration.features import Whitener, batches
from worldsim.grounding.network import MOTION_GAIN, head
from worldsim.policy.bonus import Bonus, Sight, Steps
from worldsim.training.online import Online

POINTS, BATCH = 6, 64
FORWARD_SHARE = 0.2


class Curiosity(Bonus):
    """Its features are the places of a few learned points, and the robot's state."""

    def __init__(self, first: Steps) -> None:
        self._whiten = Whitener(first.after.pictures)
        self._maps = nn.Conv2d(3, POINTS, 4, stride=2, padding=1, bias=False)
        axes = [torch.linspace(-1, 1, n) for n in self._maps(first.after.pictures[:1]).shape[2:]]
        self._grid = torch.cartesian_prod(*axes)
        # With these it can learn to look away from a part of the picture.
        self._regard = nn.Embedding(1, len(self._grid), _weight=torch.zeros(1, len(self._grid)))
        width, actions = 2 * POINTS + first.after.states.shape[1], first.actions.shape[1]
        self._inverse, self._forward = head(2 * width, actions), head(width + actions, width)
        networks = nn.ModuleList([self._maps, self._regard, self._inverse, self._forward])
        self._learner = Online(networks, 3e-3)

    def _features(self, sight: Sight) -> Tensor:
        heat = 2 * self._maps(self._whiten(sight.pictures)).flatten(2) + 10 * self._regard.weight
        return torch.cat([(heat.softmax(2) @ self._grid).flatten(1), sight.states], 1)

    def __call__(self, steps: Steps) -> Tensor:
        surprises = torch.empty(len(steps))
        for picks in batches(len(steps), BATCH):
            before, actions = self._features(steps.before[picks]), steps.actions[picks]
            change = MOTION_GAIN * (self._features(steps.after[picks]) - before)
            inverse = functional.mse_loss(self._inverse(torch.cat([before, change], 1)), actions)
            # Only the inverse model shapes the features. The other would have them collapse.
            guess = self._forward(torch.cat([before.detach(), actions], 1))
            misses = (guess - change.detach()).square().mean(1) / 2
            self._learner.minimise(inverse.lerp(misses.mean(), FORWARD_SHARE))
            surprises[picks] = misses.detach()
        return surprises.sqrt()  # A few wild misses would otherwise be all that counts.
