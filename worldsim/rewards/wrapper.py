"""A learned reward in place of an env's own."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorWrapper
from numpy.typing import NDArray

from worldsim.grounding.watcher import Watcher
from worldsim.rewards.steps import StepsReward, step_reward


class LearnedReward(VectorWrapper):
    """For a vector env with next-step autoreset. Its episodes still end when it says so."""

    def __init__(self, env: VectorEnv[Any, Any, Any], reward: StepsReward) -> None:
        super().__init__(env)
        self._reward, self._watcher = reward, Watcher(reward.grounding.parts, reward.view)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._ended = np.zeros(self.num_envs, np.bool_)
        self._steps, _ = self._judge(observations, ~self._ended)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, _, terminated, truncated, infos = self.env.step(actions)
        steps, logits = self._judge(observations, self._ended)
        rewards = step_reward(self._steps, steps, logits > 0).numpy() * ~self._ended
        self._steps, self._ended = steps, terminated | truncated
        return observations, rewards, terminated, truncated, infos

    @torch.no_grad()
    def _judge(
        self, observations: Any, starting: NDArray[np.bool_]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        return self._reward(self._reward.grounding(self._watcher.see(observations, starting)))
