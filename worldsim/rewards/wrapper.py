"""A reward in place of an env's own."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorWrapper

from worldsim.grounding.watcher import read_batch
from worldsim.rewards.reward import Reward


class Rewarded(VectorWrapper):
    """For a vector env with next-step autoreset. Its episodes still end when it says so."""

    def __init__(self, env: VectorEnv[Any, Any, Any], reward: Reward) -> None:
        super().__init__(env)
        self._reward = reward

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        frames, states, instructions = read_batch(observations, self._reward.view, self.num_envs)
        self._memories = self._reward.begin(instructions, frames, frames, states)
        self._ended = np.zeros(self.num_envs, np.bool_)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, _, terminated, truncated, infos = self.env.step(actions)
        frames, states, instructions = read_batch(observations, self._reward.view, self.num_envs)
        rewards, _, self._memories = self._reward.step(self._memories, frames, states)
        restarted, self._ended = self._ended, terminated | truncated
        if restarted.any():
            new = torch.from_numpy(np.flatnonzero(restarted))
            texts, first = [instructions[env] for env in new.tolist()], frames[new]
            self._memories[new] = self._reward.begin(texts, first, first, states[new])
        return observations, rewards.numpy() * ~restarted, terminated, truncated, infos
