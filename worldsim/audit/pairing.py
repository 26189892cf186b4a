"""The same episodes in truth and in imagination: one start, one instruction, one time limit."""

import copy
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from gymnasium.vector import VectorEnv, VectorWrapper
from torch import Tensor

from worldsim.data.view import View, rate_ratio, split_canvas
from worldsim.grounding.watcher import read_batch
from worldsim.policy.evaluation import Options, Outcome, play
from worldsim.policy.policy import Policy
from worldsim.policy.ppo import PPO, Settings
from worldsim.rewards.reward import Reward
from worldsim.simulator.session import Session
from worldsim.simulator.simulator import Simulator
from worldsim_client.vector import BackendVectorEnv

Envs = VectorEnv[Any, Any, Any]
ENVS, PROBE_ENVS = 32, 64


@dataclass(frozen=True)
class Paired:
    true: Sequence[Outcome]
    judged: Sequence[Outcome]  # The true episodes again, as the world's reward sees their frames.
    imagined: Sequence[Outcome]


@dataclass(frozen=True)
class Imagination:
    simulator: Simulator
    reward: Reward  # The one that the simulator runs.

    @classmethod
    def of(cls, simulator: Simulator) -> Self | None:
        """None for a world without a reward."""
        return cls(simulator, simulator.reward) if simulator.reward else None

    def envs(self, count: int, limit: int) -> "closing[BackendVectorEnv]":
        return closing(
            BackendVectorEnv(lambda n: Session(self.simulator, n), count, max_episode_steps=limit)
        )

    def begin(self, instructions: Sequence[str], frames: Tensor, states: Tensor) -> Tensor:
        """The reward's memories of episodes that start here."""
        frames, states = frames.to(self._device), states.to(self._device)
        return self.reward.begin(instructions, frames, frames, states).cpu()

    def judge(self, memories: Tensor, frames: Tensor, states: Tensor) -> Sequence[Tensor]:
        """The reward's step, for tensors on the CPU."""
        inputs = (tensor.to(self._device) for tensor in (memories, frames, states))
        return [tensor.cpu() for tensor in self.reward.step(*inputs)]

    @property
    def _device(self) -> torch.device:
        return self.simulator.world.sampler.dynamics.device


def pair_policy(
    policy: Policy, world: Imagination, truth: Envs, starts: Sequence[Options], seed: int
) -> Paired:
    """The policy plays the true env, and then plays again in the world from each first frame."""
    witness = _Witness(truth, world)
    true = play(policy, witness, starts, seed)
    seeds = range(seed, seed + len(starts))
    with world.envs(min(ENVS, len(starts)), witness.time_limit) as envs:
        imagined = play(policy, envs, [witness.beginnings[each] for each in seeds], seed)
    # A reward that was learned at a lower rate pays for several of the env's steps at once.
    judged, imagined = (
        [replace(outcome, best_reward=outcome.best_reward / witness.stride) for outcome in run]
        for run in ([witness.judged[each] for each in seeds], imagined)
    )
    return Paired(true, judged, imagined)


def probe(policy: Policy, world: Imagination, updates: int, seed: int) -> Policy:
    """A copy of the policy, after a short run of RL against the world's reward."""
    torch.manual_seed(seed)
    network = copy.deepcopy(policy.network)
    with world.envs(PROBE_ENVS, network.patience()) as envs:
        PPO(network, envs, Settings(), seed).improve(math.inf, updates)
    return Policy(network)


def beginning(view: View, canvas: Tensor, state: Tensor, instruction: str) -> Options:
    """The reset options that start an imagined episode here."""
    return {
        "pixels": split_canvas(canvas.numpy(), view.cameras),
        "agent_pos": state.numpy() if view.state_dim else None,
        "instruction": instruction,
    }


class _Witness(VectorWrapper):
    """Keeps, by seed, how each episode that `play` starts began, and the reward's view of it."""

    def __init__(self, env: Any, world: Imagination) -> None:
        super().__init__(env)
        self._world, self._view = world, world.simulator.world.view
        self.stride = rate_ratio(env.metadata.get("render_fps") or self._view.fps, self._view.fps)
        self.beginnings: dict[int, Options] = {}
        self.judged: dict[int, Outcome] = {}
        self._watched: dict[int, Outcome] = {}
        self._memories = torch.zeros(self.num_envs, world.reward.memory_width)
        self._ages = np.zeros(self.num_envs, np.int64)
        self._cut_at: list[int] = []

    @property
    def time_limit(self) -> int:
        """In the world's steps. It is seen rather than read, as many envs keep their own time."""
        if self._cut_at:
            return math.ceil(max(self._cut_at) / self.stride)
        return max(self._view.max_episode_steps, *(each.steps for each in self.judged.values()))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        envs = np.flatnonzero((options or {}).get("reset_mask", []))
        observations, infos = self.env.reset(seed=seed, options=options)
        frames, states, texts = read_batch(observations, self._view, self.num_envs)
        if len(envs):
            texts, rows = [texts[env] for env in envs], envs.tolist()
            self._memories[rows] = self._world.begin(texts, frames[rows], states[rows])
            self._ages[envs] = 0
        for env, text in zip(envs.tolist(), texts, strict=False):
            first = frames[env].clone(), states[env].clone()
            self.beginnings[seed[env]] = beginning(self._view, *first, text)
            self._watched[env] = self.judged[seed[env]] = Outcome()
        return observations, infos

    def step(self, actions: Any) -> Any:
        result = observations, _, terminated, truncated, _ = self.env.step(actions)
        self._ages += 1
        ended = terminated | truncated
        if due := [env for env in self._watched if ended[env] or not self._ages[env] % self.stride]:
            frames, states, _ = read_batch(observations, self._view, self.num_envs)
            rewards, success, self._memories[due] = self._world.judge(
                self._memories[due], frames[due], states[due]
            )
            for env, reward, solved in zip(due, rewards.tolist(), success.tolist(), strict=True):
                self._watched[env].add(reward, solved)
                if truncated[env]:
                    self._cut_at.append(int(self._ages[env]))
                if ended[env]:
                    del self._watched[env]
        return result
