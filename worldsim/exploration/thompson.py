"""Thompson sampling (1933) of where to start: the starts or tasks that go on showing new things."""

from collections import deque
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import numpy as np
import torch

from worldsim.data.actors import Actor
from worldsim.data.collect import Env
from worldsim.exploration.counts import UpperConfidence
from worldsim.exploration.curious import fresh_policy
from worldsim.exploration.site import Site
from worldsim.grounding.watcher import Watcher
from worldsim.policy.bonus import Sight, Steps

STARTS = 100
RECENT = 50  # An episode pays if it is newer than the median of so many before it.
MEMORY = 0.95  # What an arm has paid fades as it is played, since novelty does.


class Bandit:
    """Arms that pay or do not, each with a Beta posterior."""

    def __init__(self, arms: int, random: np.random.Generator, memory: float = 1) -> None:
        self._outcomes, self._random, self._memory = np.zeros((2, arms)), random, memory

    def choose(self) -> int:
        failures, successes = self._outcomes
        return int(self._random.beta(1 + successes, 1 + failures).argmax())

    def learn(self, arm: int, paid: bool) -> None:
        self._outcomes[:, arm] *= self._memory
        self._outcomes[int(paid), arm] += 1


class Thompson:
    def __init__(
        self, make_actor: Callable[[Env], Actor], tasks: Sequence[dict[str, Any]] = ()
    ) -> None:
        """Each of the `tasks` is some options for `reset`. Without any, an arm is a seed."""
        self._make_actor, self._tasks = make_actor, tasks
        self.plays = np.zeros(len(tasks) or STARTS, np.int64)

    def explore(self, site: Site) -> None:
        self._eyes, env = fresh_policy(site), site.limited_env()
        actor, seeds = self._make_actor(env), [site.seed() for _ in self.plays]
        bandit, recent = Bandit(len(self.plays), site.random, MEMORY), deque([0.0], RECENT)
        bonus = None
        while True:
            arm = bandit.choose()
            self.plays[arm] += 1
            start = (site.seed(), self._tasks[arm]) if self._tasks else (seeds[arm], None)
            steps = self._play(env, actor, *start)
            bonus = bonus or UpperConfidence(steps)
            novelty = float(bonus(steps).mean())
            bandit.learn(arm, novelty > median(recent))
            recent.append(novelty)

    def _play(self, env: Env, actor: Actor, seed: int, options: Any) -> Steps:
        grounding = self._eyes.grounding
        watcher, sights, over = Watcher(grounding, self._eyes.view), [], False
        observation, _ = env.reset(seed=seed, options=options)
        actor.reset()
        while True:
            percepts = watcher.see(observation, np.ones(1, np.bool_))
            sights.append(Sight.of(grounding, watcher.canvases, percepts))
            if over:
                seen = Sight.joined(sights)
                return Steps(seen[:-1], torch.zeros(len(sights) - 1, 0), seen[1:])
            observation, _, terminated, truncated, _ = env.step(actor.act(observation))
            over = terminated or truncated
