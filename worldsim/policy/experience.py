"""A policy exploring a vector env as it will act: it draws a mode, and plays that chunk out."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor
from torch.distributions import Categorical, Normal
from torch.nn import functional

from worldsim.data.collect import FIRST_SEED
from worldsim.grounding.network import Percepts, Situation, joined
from worldsim.grounding.watcher import Watcher
from worldsim.policy.bonus import Sight, Steps
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.policy import as_taken, gumbel

RECENT_EPISODES = 300
WIDEST = 0.5
RESTART_SECONDS = 120  # How long a lost server is waited for.

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Moments:
    percepts: Percepts
    planned: Percepts | None  # As seen when the chunk began. None if each action is its own chunk.
    offsets: Tensor  # Into the chunk.

    def __getitem__(self, rows: Tensor) -> "Moments":
        return Moments(self.percepts[rows], self.planned and self.planned[rows], self.offsets[rows])


@dataclass(frozen=True)
class Segment:
    """Some steps of every env, as (steps, envs). `moments` is that, flattened."""

    moments: Moments
    features: Tensor  # For a critic. It has one more step than the rest.
    triumphs: list[Percepts]  # The moments at which episodes first succeeded.
    sights: Sight | None  # For a bonus. Flattened, with one more step than the rest.
    modes: Tensor
    actions: Tensor
    log_densities: Tensor
    rewards: Tensor
    uncertainty: Tensor  # Zero on a true env.
    terminated: Tensor
    ended: Tensor
    succeeded: Tensor
    real: Tensor  # Whether the env stepped, rather than restarted.

    def for_bonus(self) -> Steps:
        """The real steps."""
        assert self.sights is not None
        rows = self.real.flatten().nonzero()[:, 0]
        before, after = self.sights[rows], self.sights[rows + self.real.shape[1]]
        doubt = self.uncertainty[self.real] if self.uncertainty.any() else None
        return Steps(before, self.actions[self.real].clamp(-1, 1), after, doubt)


@dataclass
class Curves:
    """Over the latest episodes, by env steps. Success is as the env reports it."""

    steps: int = 0
    success: list[tuple[int, float]] = field(default_factory=list)
    total_reward: list[tuple[int, float]] = field(default_factory=list)

    def after(self, steps: int) -> "Curves":
        """Without the points before then, but for the last."""
        early = sum(step < steps for step, _ in self.success[:-1])
        return Curves(self.steps, self.success[early:], self.total_reward[early:])


@dataclass(frozen=True)
class Options:
    """What a policy might do at some moments."""

    situation: Situation  # The present one, even in the middle of a chunk.
    means: Tensor  # (n, modes, action_dim)
    logits: Tensor
    choosing: Tensor  # A mode is chosen once, with its chunk's first action.

    @classmethod
    def of(cls, network: PolicyNetwork, moments: Moments) -> "Options":
        situation = network.grounding(moments.percepts)
        chunks, logits = network(
            network.grounding(moments.planned) if moments.planned else situation
        )
        means = chunks[torch.arange(len(chunks)), :, moments.offsets]
        return cls(situation, means, logits, moments.offsets == 0)

    def mean(self, modes: Tensor) -> Tensor:
        return self.means[torch.arange(len(modes)), modes]

    def entropy(self) -> Tensor:
        return Categorical(logits=self.logits, validate_args=False).entropy().mean()

    def log_density(self, modes: Tensor, actions: Tensor, spread: Tensor) -> Tensor:
        density = Normal(self.mean(modes), spread, validate_args=False).log_prob(actions).sum(1)
        choice = functional.cross_entropy(self.logits, modes, reduction="none")
        return density - choice * self.choosing


def exploring_spread(network: PolicyNetwork, exploration: float) -> Tensor:
    return (exploration * network.log_spread.detach().exp()).clamp(max=WIDEST)


class Gatherer:
    def __init__(
        self, network: PolicyNetwork, envs: VectorEnv[Any, Any, Any], seed: int, looks: bool = False
    ) -> None:
        """If it `looks`, its segments have sights."""
        if envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP) != AutoresetMode.NEXT_STEP:
            raise ValueError("RL needs a vector env with next-step autoreset, the default.")
        self._network, self._envs, self._random = network, envs, np.random.default_rng(seed)
        self.curves, self._looks = Curves(), looks
        self._recent: deque[tuple[bool, float]] = deque(maxlen=RECENT_EPISODES)
        self._begin()

    def _begin(self) -> None:
        network, count = self._network, self._envs.num_envs
        self._watcher = Watcher(network.grounding, network.view)
        self._ended = np.zeros(count, np.bool_)
        # Scoring has the seeds below these, so it never meets them.
        seeds: Any = self._random.integers(FIRST_SEED, 2**32, count).tolist()
        observations, _ = self._envs.reset(seed=seeds)
        percepts = self._watcher.see(observations, ~self._ended)
        self._modes = torch.zeros(count, dtype=torch.long)
        self._luck = gumbel(torch.Size([count, network.modes]))
        planned = percepts if network.chunk > 1 else None
        self._now = Moments(percepts, planned, torch.zeros_like(self._modes))
        self._totals, self._succeeded = np.zeros(count), self._ended.copy()

    def gather(self, steps: int, spread: Tensor, persistence: float = 0) -> Segment:
        """If the server is lost, so are its episodes: none of them is learned from as if ended."""
        lost_at = None
        while True:
            try:
                if lost_at:
                    self._begin()
                return self._gather(steps, spread, persistence)
            except (ConnectionError, TimeoutError):
                if not lost_at:
                    lost_at = time.monotonic()
                    _log.warning("The server is lost. Waiting %d s for it.", RESTART_SECONDS)
                if time.monotonic() - lost_at > RESTART_SECONDS:
                    raise
                time.sleep(1)

    @torch.no_grad()
    def _gather(self, count: int, spread: Tensor, persistence: float) -> Segment:
        seen, features, steps, sights = [], [], [], self._sights()
        self._triumphs: list[Percepts] = []
        for _ in range(count):
            seen.append(self._now)
            options = Options.of(self._network, self._now)
            if self._network.modes > 1:
                # Luck that lasts goes further than luck drawn anew, at the same odds.
                lasts = torch.rand(len(self._luck), 1) < persistence
                self._luck = self._luck.where(lasts, gumbel(self._luck.shape))
                drawn = (options.logits + self._luck).argmax(1)
                self._modes = drawn.where(options.choosing, self._modes)
            means = options.mean(self._modes)
            actions = means + spread * torch.randn_like(means)
            densities = options.log_density(self._modes, actions, spread)
            features.append(options.situation.features)
            steps.append((self._modes, actions, densities, *self._step(actions)))
            sights += self._sights()
        features.append(self._network.grounding(self._now.percepts).features)
        moments = Moments(
            joined([each.percepts for each in seen]),
            self._now.planned and joined([each.planned for each in seen if each.planned]),
            torch.cat([each.offsets for each in seen]),
        )
        looked = Sight.joined(sights) if sights else None
        columns = map(torch.stack, zip(*steps, strict=True))
        segment = Segment(moments, torch.stack(features), self._triumphs, looked, *columns)
        self.curves.steps += int(segment.real.sum())
        if self._recent:
            success, total = np.mean(self._recent, 0).tolist()
            self.curves.success.append((self.curves.steps, success))
            self.curves.total_reward.append((self.curves.steps, total))
        return segment

    def _sights(self) -> list[Sight]:
        if not self._looks:
            return []
        return [Sight.of(self._network.grounding, self._watcher.canvases, self._now.percepts)]

    def _step(self, actions: Tensor) -> tuple[Tensor, ...]:
        observations, rewards, terminated, truncated, infos = self._envs.step(
            as_taken(self._network.command(actions), self._envs.single_action_space)
        )
        restarted, self._ended = self._ended, terminated | truncated
        self._move_on(self._watcher.see(observations, restarted), torch.from_numpy(restarted))
        self._totals = (self._totals + rewards) * ~restarted
        success = np.asarray(infos.get("is_success", False), bool) & ~restarted
        if (first := success & ~self._succeeded).any():
            self._triumphs.append(self._now.percepts[torch.from_numpy(first)])
        self._succeeded = self._succeeded & ~restarted | success
        self._recent.extend(
            zip(self._succeeded[self._ended], self._totals[self._ended], strict=True)
        )
        numbers = rewards, infos.get("uncertainty", np.zeros(len(rewards)))
        flags = map(torch.tensor, (terminated, self._ended, self._succeeded, ~restarted))
        return *(torch.tensor(each, dtype=torch.float32) for each in numbers), *flags

    def _move_on(self, percepts: Percepts, restarted: Tensor) -> None:
        planned, offsets = self._now.planned, self._now.offsets
        if planned:
            offsets = (offsets + 1) % self._network.chunk * ~restarted
            due = offsets == 0
            planned = replace(
                percepts,
                parts=percepts.parts.where(due[:, None, None], planned.parts),
                states=percepts.states.where(due[:, None], planned.states),
            )
        self._now = Moments(percepts, planned, offsets)
