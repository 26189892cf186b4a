"""Random network distillation (Burda et al. 2019). Its second value head is in PPO."""

import torch
from torch import Tensor, nn

from worldsim.exploration.features import Whitener, batches
from worldsim.policy.bonus import Bonus, Steps
from worldsim.training.online import Online

HIDDEN, OUTPUTS, BATCH = 64, 64, 128


class Distillation(Bonus):
    def __init__(self, first: Steps) -> None:
        self._whiten = Whitener(first.after.pictures)
        inputs = first.after.pictures[0].numel() + first.after.states.shape[1]
        self._target, self._predictor = (
            nn.Sequential(nn.Linear(inputs, HIDDEN), nn.LeakyReLU(), nn.Linear(HIDDEN, OUTPUTS))
            for _ in range(2)
        )
        self._target.requires_grad_(False)
        self._learner = Online(self._predictor, 3e-4)

    def __call__(self, steps: Steps) -> Tensor:
        seen = torch.cat([self._whiten(steps.after.pictures).flatten(1), steps.after.states], 1)
        errors = torch.empty(len(steps))
        for picks in batches(len(steps), BATCH):
            batch = seen[picks]
            misses = (self._predictor(batch) - self._target(batch)).square().mean(1)
            self._learner.minimise(misses.mean())
            errors[picks] = misses.detach()
        return errors
