"""Osband's chain: a small reward close by on the left, and a large one far to the right."""

from argparse import Namespace
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from benchmarks.table import Table
from worldsim.exploration.bootstrapped import BootstrappedDQN
from worldsim.exploration.site import Budget, Site

STATES, EPISODES, DECOY = 20, 300, 0.001


class Chain(gymnasium.Env):
    """Its picture is a row of pixels, of which the agent's is lit.

    Which action goes right differs from state to state, so no bias of a network can solve it.
    """

    metadata = {"render_fps": 10}  # noqa: RUF012
    action_space = spaces.Discrete(2)

    def __init__(self, states: int = STATES) -> None:
        self.observation_space = spaces.Box(0, 255, (1, states, 3), np.uint8)
        self._states, self._steps = states, states + 9
        self._rightwards = np.random.default_rng(0).integers(2, size=states)
        self.best_return = self._steps - (states - 2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._place, self._age = 1, 0
        return self._picture(), {}

    def step(self, action: int) -> Any:
        before, last = self._place, self._states - 1
        move = 1 if action == self._rightwards[before] else -1
        self._place, self._age = min(max(before + move, 0), last), self._age + 1
        reward = {0: DECOY, last: 1.0}[before] if self._place == before else 0.0
        return self._picture(), reward, False, self._age == self._steps, {}

    def _picture(self) -> np.ndarray:
        picture = np.zeros((1, self._states, 3), np.uint8)
        picture[0, self._place] = 255
        return picture


class Dithering(BootstrappedDQN):
    """The same heads, but another one at each step."""

    def _best(self, pixels: torch.Tensor) -> torch.Tensor:
        return super()._best(pixels)[torch.randperm(self._heads)]


METHODS = {
    "bootstrapped": BootstrappedDQN,
    "a head a step": Dithering,
    "ε-greedy": lambda: BootstrappedDQN(heads=1, prior_scale=0, epsilon=0.1),
}


def final_return(name: str, seed: int, states: int = STATES, episodes: int = EPISODES) -> float:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    learner, env = METHODS[name](), Chain(states)
    Site(lambda: Chain(states), Budget(episodes=episodes), seed).run(learner)
    observation, total, over = env.reset()[0], 0.0, False
    while not over:
        observation, reward, _, over, _ = env.step(learner.act(observation))
        total += reward
    return total


def table(args: Namespace) -> Table:
    rows = [
        [name, ", ".join(f"{final_return(name, seed):.3g}" for seed in args.seeds)]
        for name in args.methods or METHODS
    ]
    title = f"A chain of {STATES}, after {EPISODES} episodes"
    return Table(title, ["Method", f"Return by seed, of at most {Chain().best_return}"], rows)
