"""A reward in place of an env's own."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorWrapper
from numpy.typing import NDArray
from torch import Tensor

from worldsim.grounding.watcher import read_batch
from worldsim.rewards.reward import Reward


class Rewarded(VectorWrapper):
    """For a vector env with next-step autoreset. Its episodes still end when it says so."""

    def __init__(self, env: VectorEnv[Any, Any, Any], reward: Reward, judges: bool = False) -> None:
        """If it `judges`, `is_success` is the reward's opinion too."""
        super().__init__(env)
        self._reward, self._judges = reward, judges
        self._memories = torch.zeros(self.num_envs, reward.memory_width)
        self._ended = np.zeros(self.num_envs, np.bool_)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        everyone = np.ones(self.num_envs, np.bool_)
        starting = (options or {}).get("reset_mask", everyone)
        observations, infos = self.env.reset(seed=seed, options=options)
        self._begin(starting, *read_batch(observations, self._reward.view, self.num_envs))
        self._ended &= ~starting
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, _, terminated, truncated, infos = self.env.step(actions)
        frames, states, instructions = read_batch(observations, self._reward.view, self.num_envs)
        rewards, success, self._memories = self._reward.step(self._memories, frames, states)
        restarted, self._ended = self._ended, terminated | truncated
        if restarted.any():
            self._begin(restarted, frames, states, instructions)
        if self._judges:
            infos["is_success"] = success.numpy() & ~restarted
        return observations, rewards.numpy() * ~restarted, terminated, truncated, infos

    def _begin(
        self, starting: NDArray[np.bool_], frames: Tensor, states: Tensor, instructions: list[str]
    ) -> None:
        new = torch.from_numpy(np.flatnonzero(starting))
        texts, first = [instructions[env] for env in new.tolist()], frames[new]
        self._memories[new] = self._reward.begin(texts, first, first, states[new])
