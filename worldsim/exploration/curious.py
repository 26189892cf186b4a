"""An explorer that learns by PPO to earn a bonus, and nothing else."""

import math
from typing import Any

from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv

from worldsim.data.collect import Env
from worldsim.exploration.site import Site
from worldsim.policy.bonus import MakeBonus
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.newcomer import aimless_play, fresh_senses, newcomer
from worldsim.policy.ppo import PPO, Settings

ENVS = 16
EXPLORING = Settings(critic_rounds=0, epochs=3, narrows=False, task_weight=0, hindsight=0)


def fresh_policy(site: Site) -> PolicyNetwork:
    """One that knows nothing, but has learned to see from the site's first frames."""
    env = site.limited_env()
    corpus = aimless_play(env, int(site.random.integers(2**31)))
    env.reset()  # This ends the last episode.
    discrete = isinstance(env.action_space, Discrete)
    return newcomer(corpus, fresh_senses(corpus, discrete), discrete)


class Learner:
    """An explorer that ends with a policy."""

    _policy: PolicyNetwork | None = None

    def begin(self, site: Site) -> PolicyNetwork:
        self._policy = fresh_policy(site)
        return self._policy

    def learned(self, env: Env) -> PolicyNetwork:
        if self._policy is None:
            raise ValueError(
                "The data is saved, but no policy had begun to learn. Give more --frames."
            )
        return self._policy


def practise(
    site: Site,
    policy: PolicyNetwork,
    envs: VectorEnv[Any, Any, Any],
    bonus: MakeBonus,
    settings: Settings = EXPLORING,
) -> None:
    PPO(policy, envs, settings, site.seed(), bonus).improve(math.inf)


class Curious(Learner):
    def __init__(self, bonus: MakeBonus) -> None:
        self._bonus = bonus

    def explore(self, site: Site) -> None:
        practise(site, self.begin(site), site.envs(ENVS), self._bonus)
