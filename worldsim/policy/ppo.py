"""PPO (Schulman et al. 2017) on any Gymnasium vector env with next-step autoreset.

The policy explores as it will act: it draws a mode, and plays that mode's chunk out with noise.
"""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor, nn
from torch.distributions import Categorical, Normal
from torch.nn import functional

from worldsim.grounding.network import Percepts, Situation, head
from worldsim.grounding.watcher import Watcher
from worldsim.policy.network import PolicyNetwork
from worldsim.training.loop import Checkpoint, Losses, Plan, fit

RECENT_EPISODES = 300
WIDEST = 0.5
LOG_RATIO_LIMIT = 0.7  # PPO's own clip leaves a bad action's ratio unbounded.
ADVANTAGE_LIMIT = 2.0  # Standard deviations. A learned reward's rare jumps are mostly its errors.


@dataclass(frozen=True)
class Settings:
    segment: int = 24  # Steps of each env between rounds of updates.
    epochs: int = 6
    minibatches: int = 3
    discount: float = 0.85  # Low, since a steps-to-success reward already looks ahead.
    trace: float = 0.8
    clip: float = 0.2
    rate: float = 3e-4
    language_pace: float = 2.0
    critic_pace: float = 6.0  # The critic starts from nothing.
    critic_rounds: int = 2  # Rounds in which only the critic learns.
    exploration: float = 3.5  # Times the spread that cloning left, and at most WIDEST.


@dataclass(frozen=True)
class Moments:
    percepts: Percepts
    planned: Percepts | None  # As seen when the chunk began. None if each action is its own chunk.
    offsets: Tensor  # Into the chunk.

    def __getitem__(self, rows: Tensor) -> "Moments":
        return Moments(self.percepts[rows], self.planned and self.planned[rows], self.offsets[rows])


@dataclass(frozen=True)
class Experience:
    moments: Moments
    modes: Tensor
    actions: Tensor
    log_densities: Tensor
    advantages: Tensor
    returns: Tensor


@dataclass
class Curves:
    """Over the latest episodes, by env steps. Success is as the env reports it."""

    steps: int = 0
    success: list[tuple[int, float]] = field(default_factory=list)
    total_reward: list[tuple[int, float]] = field(default_factory=list)


def advantages(
    rewards: Tensor,
    values: Tensor,
    terminated: Tensor,
    ended: Tensor,
    discount: float,
    trace: float,
) -> Tensor:
    """Generalised advantages, (steps, envs). `values` has one more step than the rest.

    The observation after an ending is that episode's last, so a time limit bootstraps from it.
    """
    surprises = rewards + discount * values[1:] * ~terminated - values[:-1]
    for step in reversed(range(len(rewards) - 1)):
        surprises[step] += discount * trace * ~ended[step] * surprises[step + 1]
    return surprises


class PPO(nn.Module):
    def __init__(
        self, network: PolicyNetwork, envs: VectorEnv[Any, Any, Any], settings: Settings, seed: int
    ) -> None:
        super().__init__()
        if envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP) != AutoresetMode.NEXT_STEP:
            raise ValueError("PPO needs a vector env with next-step autoreset, the default.")
        self.network, self.critic = network, head(network.grounding.width, 1)
        self.curves = Curves()
        self._envs, self._settings = envs, settings
        self._watcher = Watcher(network.grounding, network.view)
        network.grounding.parts.requires_grad_(False)
        self._ended = np.zeros(envs.num_envs, np.bool_)
        percepts = self._watcher.see(envs.reset(seed=seed)[0], ~self._ended)
        self._modes = torch.zeros(envs.num_envs, dtype=torch.long)
        planned = percepts if network.chunk > 1 else None
        self._now = Moments(percepts, planned, torch.zeros_like(self._modes))
        self._totals, self._succeeded = np.zeros(envs.num_envs), self._ended.copy()
        self._recent: deque[tuple[bool, float]] = deque(maxlen=RECENT_EPISODES)

    def improve(
        self, deadline: float, updates: int | None = None, checkpoint: Checkpoint | None = None
    ) -> Curves:
        """Train the policy in place, until `deadline` on the monotonic clock at the latest."""
        settings, losses = self._settings, self._updates()
        paces = {
            self.network.grounding.language: settings.language_pace,
            self.critic: settings.critic_pace,
        }
        plan = Plan(
            "PPO",
            deadline - time.monotonic(),
            updates,
            settings.rate,
            weight_decay=0,
            paces=paces,
            muon=False,  # It would amplify the noise in these gradients.
        )
        fit(self, [lambda: next(losses)], plan, checkpoint)
        self.network.history.append({"stage": "ppo", "steps": self.curves.steps})
        return self.curves

    def _judge(self, moments: Moments) -> tuple[Situation, Tensor]:
        """The situation that each action is planned from, and the value of the present one."""
        situation = self.network.grounding(moments.percepts)
        value = self.critic(situation.features.detach())[:, 0]
        return self.network.grounding(moments.planned) if moments.planned else situation, value

    def _normal(self, chunks: Tensor, modes: Tensor, offsets: Tensor) -> Normal:
        spread = (self._settings.exploration * self.network.log_spread.exp()).clamp(max=WIDEST)
        means = chunks[torch.arange(len(chunks)), modes, offsets]
        return Normal(means, spread, validate_args=False)

    def _choice_density(self, logits: Tensor, modes: Tensor, offsets: Tensor) -> Tensor | float:
        """A mode is chosen once, with its chunk's first action."""
        if self.network.modes == 1:
            return 0.0
        return -functional.cross_entropy(logits, modes, reduction="none") * (offsets == 0)

    def _updates(self) -> Iterator[Losses]:
        self.eval()  # Dropout would make the policy that learns differ from the one that acted.
        settings, rounds = self._settings, 0
        while True:
            experience, rounds = self._gather(), rounds + 1
            count = len(experience.actions)
            for _ in range(settings.epochs):
                for picks in torch.randperm(count).chunk(settings.minibatches):
                    moments, modes = experience.moments[picks], experience.modes[picks]
                    situation, values = self._judge(moments)
                    chunks, logits = self.network(situation)
                    policy = self._normal(chunks, modes, moments.offsets)
                    densities = policy.log_prob(experience.actions[picks]).sum(1)
                    densities = densities + self._choice_density(logits, modes, moments.offsets)
                    ratio = (
                        (densities - experience.log_densities[picks])
                        .clamp(max=LOG_RATIO_LIMIT)
                        .exp()
                    )
                    gain = experience.advantages[picks]
                    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                    policy_loss = -torch.minimum(ratio * gain, clipped * gain).mean()
                    yield {
                        "policy": policy_loss * (rounds > settings.critic_rounds),
                        "value": functional.mse_loss(values, experience.returns[picks]),
                    }

    def _gather(self) -> Experience:
        seen, steps = [], []
        with torch.no_grad():
            for _ in range(self._settings.segment):
                seen.append(self._now)
                modes, actions, densities, values = self._decide()
                steps.append((modes, actions, densities, values, *self._step(actions)))
            modes, actions, densities, values, rewards, terminated, ended, real = map(
                torch.stack, zip(*steps, strict=True)
            )
            values = torch.cat([values, self._judge(self._now)[1][None]])
        gains = advantages(
            rewards, values, terminated, ended, self._settings.discount, self._settings.trace
        )
        returns, gains = (gains + values[:-1])[real], gains[real]
        self.curves.steps += len(gains)
        if self._recent:
            success, total = np.mean(self._recent, 0).tolist()
            self.curves.success.append((self.curves.steps, success))
            self.curves.total_reward.append((self.curves.steps, total))
        gains = ((gains - gains.mean()) / (gains.std() + 1e-6)).clamp(
            -ADVANTAGE_LIMIT, ADVANTAGE_LIMIT
        )
        moments = Moments(
            _joined([each.percepts for each in seen]),
            self._now.planned and _joined([each.planned for each in seen if each.planned]),
            torch.cat([each.offsets for each in seen]),
        )
        return Experience(
            moments[real.flatten()], modes[real], actions[real], densities[real], gains, returns
        )

    def _decide(self) -> tuple[Tensor, ...]:
        """Modes, actions, their log densities, and values."""
        (situation, values), offsets = self._judge(self._now), self._now.offsets
        chunks, logits = self.network(situation)
        if self.network.modes > 1:
            self._modes = Categorical(logits=logits).sample().where(offsets == 0, self._modes)
        policy = self._normal(chunks, self._modes, offsets)
        actions = policy.sample()
        choice = self._choice_density(logits, self._modes, offsets)
        return self._modes, actions, policy.log_prob(actions).sum(1) + choice, values

    def _move_on(self, percepts: Percepts, restarted: Tensor) -> None:
        planned, offsets = self._now.planned, self._now.offsets
        if planned:
            offsets = (offsets + 1) % self.network.chunk * ~restarted
            due = offsets == 0
            planned = replace(
                percepts,
                parts=percepts.parts.where(due[:, None, None], planned.parts),
                states=percepts.states.where(due[:, None], planned.states),
            )
        self._now = Moments(percepts, planned, offsets)

    def _step(self, actions: Tensor) -> tuple[Tensor, ...]:
        """Rewards, terminations, endings, and which envs really stepped rather than restarted."""
        observations, rewards, terminated, truncated, infos = self._envs.step(
            self.network.command(actions)
        )
        restarted, self._ended = self._ended, terminated | truncated
        self._move_on(self._watcher.see(observations, restarted), torch.from_numpy(restarted))
        self._totals = (self._totals + rewards) * ~restarted
        self._succeeded = (
            self._succeeded | np.asarray(infos.get("is_success", False), bool)
        ) & ~restarted
        self._recent.extend(
            zip(self._succeeded[self._ended], self._totals[self._ended], strict=True)
        )
        flags = map(torch.tensor, (terminated, self._ended, ~restarted))
        return torch.tensor(rewards, dtype=torch.float32), *flags


def _joined(batches: list[Percepts]) -> Percepts:
    words = max(batch.tokens.shape[1] for batch in batches)
    return Percepts(
        torch.cat([batch.parts for batch in batches]),
        torch.cat([batch.first for batch in batches]),
        torch.cat([batch.states for batch in batches]),
        torch.cat(
            [functional.pad(b.tokens, (0, 0, 0, words - b.tokens.shape[1])) for b in batches]
        ),
    )
