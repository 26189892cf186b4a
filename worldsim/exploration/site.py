"""The interface of an explorer: it plays the envs of a site, which records all that happens."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import AddRenderObservation, TimeLimit
from tqdm import tqdm

from worldsim.data.collect import DEFAULT_STEP_LIMIT, FIRST_SEED, Env, Tape, bounded
from worldsim.data.episodes import Episode
from worldsim.data.observations import read_cameras


class Explorer(Protocol):
    def explore(self, site: "Site") -> None:
        """Play on without end. The site stops it when the budget is spent."""


@dataclass(frozen=True)
class Budget:
    """Whichever runs out first."""

    frames: float = math.inf
    episodes: float = math.inf
    deadline: float = math.inf  # On the monotonic clock.


class _Spent(BaseException):
    """Like an interrupt, it must pass whatever an explorer catches."""


class Site:
    def __init__(
        self,
        make_env: Callable[[], Env],
        budget: Budget,
        seed: int | Sequence[int] = 0,
        keep: Callable[[Episode], None] | None = None,
    ) -> None:
        """`keep` is given every episode. Without it, none is recorded."""
        self._make_env, self._budget, self.keep = make_env, budget, keep
        self.random = np.random.default_rng(seed)
        self.frames = self.episodes = self.steps = 0
        self._envs: list[Watched] = []
        self._started = time.monotonic()

    def run(self, explorer: Explorer) -> None:
        total = None if math.isinf(self._budget.frames) else self._budget.frames
        with tqdm(total=total, desc="explore", unit="frame", mininterval=2) as self._bar:
            try:
                with suppress(_Spent):
                    explorer.explore(self)
            finally:
                for env in self._envs:
                    env.close()

    def env(self) -> "Watched":
        env = self._make_env()
        if env.render_mode == "rgb_array" and not read_cameras(env.observation_space.sample()):
            env = _with_render(env)
        self._envs.append(Watched(env, self))
        return self._envs[-1]

    def limited_env(self) -> Env:
        """One whose episodes end."""
        env = self.env()
        return TimeLimit(env, env.step_limit)

    def envs(self, count: int) -> SyncVectorEnv:
        """Up to `count`. With few episodes to record, there are fewer, so that they learn."""
        return SyncVectorEnv([self.limited_env] * int(min(count, self._budget.episodes)))

    def seed(self) -> int:
        """For a reset. Scoring has the seeds below these."""
        return int(self.random.integers(FIRST_SEED, 2**32))

    def share_spent(self) -> float:
        budget, seconds = self._budget, time.monotonic() - self._started
        by_time = seconds / max(budget.deadline - self._started, 1e-9)
        return max(self.frames / budget.frames, self.episodes / budget.episodes, by_time)

    def charge(self, frames: int) -> None:
        """Called before a step, which adds this many frames."""
        if self.frames + frames > self._budget.frames or (self.steps and self.share_spent() >= 1):
            raise _Spent
        self.frames, self.steps = self.frames + frames, self.steps + 1
        self._bar.update(frames)

    def finish(self, tape: Tape | None) -> None:
        if self.episodes < self._budget.episodes:
            self.episodes += 1
            if self.keep and tape:
                self.keep(tape.episode())


class Watched(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An episode that outlasts the step limit is recorded in pieces."""

    def __init__(self, env: Env, site: Site) -> None:
        super().__init__(env)
        self._site, self._steps = site, 0
        self._tape: Tape | None = None
        self.step_limit = (env.spec and env.spec.max_episode_steps) or DEFAULT_STEP_LIMIT

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.begin(*self.env.reset(seed=seed, options=options))

    def begin(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Record a new episode from here, as after a restore."""
        self._end()
        self._tape = Tape(self.env, observation, info) if self._site.keep else None
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._site.charge(1 if self._steps else 2)
        action = bounded(action, self.action_space)
        observation, reward, terminated, truncated, info = self.env.step(copy(action))
        if self._tape:
            self._tape.add(action, observation, reward, info)
        self._steps += 1
        if terminated or truncated or self._steps == self.step_limit:
            self.begin(observation, info)
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        self._end()
        super().close()

    def _end(self) -> None:
        steps, self._steps = self._steps, 0
        if steps:
            self._site.finish(self._tape)


def _with_render(env: Env) -> Env:
    is_dict = isinstance(env.observation_space, gymnasium.spaces.Dict)
    return AddRenderObservation(env, render_only=not is_dict)
