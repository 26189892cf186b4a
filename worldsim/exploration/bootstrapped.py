"""Bootstrapped DQN (Osband et al. 2016), with fixed random priors (Osband et al. 2018)."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from worldsim.data.observations import read_cameras
from worldsim.exploration.site import Site
from worldsim.policy.bonus import shrunk
from worldsim.training.online import Online, Replay

HEADS, HIDDEN, PRIOR_SCALE = 10, 64, 3.0
DISCOUNT, SHARED = 0.95, 0.5  # Each head learns from about this share of the steps.
CAPACITY, BATCH, STEPS_AN_UPDATE, UPDATES_A_TARGET = 20_000, 64, 2, 4


class Heads(nn.Module):
    """(n, heads, actions). The priors keep heads apart wherever no data has drawn them together."""

    def __init__(self, inputs: int, heads: int, actions: int, prior_scale: float) -> None:
        super().__init__()
        self._shape, self._prior_scale = (heads, actions), prior_scale
        self.trunk = nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU())
        self.heads = nn.Linear(HIDDEN, heads * actions)
        self.prior = nn.Sequential(
            nn.Linear(inputs, HIDDEN, bias=False), nn.Tanh(), nn.Linear(HIDDEN, heads * actions)
        ).requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        values = self.heads(self.trunk(pixels)) + self._prior_scale * self.prior(pixels)
        return values.unflatten(1, self._shape)


class BootstrappedDQN:
    """With one head, no prior and some `epsilon`, it is ε-greedy DQN."""

    def __init__(
        self, heads: int = HEADS, prior_scale: float = PRIOR_SCALE, epsilon: float = 0.0
    ) -> None:
        self._heads, self._prior_scale, self._epsilon = heads, prior_scale, epsilon

    def explore(self, site: Site) -> None:
        env = site.limited_env()
        if not isinstance(space := env.action_space, spaces.Discrete):
            raise ValueError(f"Bootstrapped DQN needs Discrete actions, not {space}.")
        observation, _ = env.reset(seed=site.seed())
        self._first, self._start = _pixels(observation), int(space.start)
        self._values = Heads(self._first.shape[1], self._heads, int(space.n), self._prior_scale)
        self._target = copy.deepcopy(self._values)
        self._learner, self._replay = Online(self._values, 1e-3), Replay(CAPACITY)
        while True:
            head, over, before = self._draw_head(site), False, _pixels(observation)
            while not over:
                action = int(self._best(before)[head])
                if site.random.random() < self._epsilon:
                    action = int(site.random.integers(space.n))
                observation, reward, terminated, truncated, _ = env.step(self._start + action)
                after, over = _pixels(observation), terminated or truncated
                shown = torch.rand(1, self._heads) < (SHARED if self._heads > 1 else 1)
                outcome = [action], [np.float32(np.clip(float(reward), -1, 1))], [bool(terminated)]
                self._replay.add(before, after, shown, *map(torch.tensor, outcome))
                before = after
                if site.steps % STEPS_AN_UPDATE == 0:
                    self._learn(site.steps // STEPS_AN_UPDATE)
            observation, _ = env.reset()

    def _draw_head(self, site: Site) -> int:
        """Once an episode. Keeping to one opinion is what takes it far."""
        return int(site.random.integers(self._heads))

    def act(self, observation: Any) -> int:
        """What most heads would do."""
        return self._start + int(self._best(_pixels(observation)).mode().values)

    @torch.no_grad()
    def _best(self, pixels: Tensor) -> Tensor:
        return self._values(self._scaled(pixels))[0].argmax(1)

    def _scaled(self, pixels: Tensor) -> Tensor:
        return (pixels.float() - self._first) / 64

    def _learn(self, update: int) -> None:
        before, after, shown, actions, rewards, terminal = self._replay.sample(BATCH)
        with torch.no_grad():
            after = self._scaled(after)
            best = self._values(after).argmax(2, keepdim=True)
            later = self._target(after).gather(2, best)[..., 0]
            wanted = rewards[:, None] + DISCOUNT * later * ~terminal[:, None]
        values = self._values(self._scaled(before))[torch.arange(BATCH), :, actions]
        self._learner.minimise(((values - wanted).square() * shown).mean())
        if update % UPDATES_A_TARGET == 0:
            self._target.load_state_dict(self._values.state_dict())


def _pixels(observation: Any) -> Tensor:
    """(1, pixels): every camera in small, as grey bytes."""
    pictures = (shrunk(torch.tensor(frame)[None]) for frame in read_cameras(observation).values())
    return torch.cat([each.float().mean(1).flatten(1) for each in pictures], 1).round().byte()
