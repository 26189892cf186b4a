"""Scoring a policy on a vector env. Episode k has seed `seed + k`, whatever the batch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from tqdm import tqdm

from worldsim.audit.metrics import wilson_interval
from worldsim.policy.policy import Policy


@dataclass
class Outcome:
    family: str | None
    success: bool = False
    total_reward: float = 0.0
    best_reward: float = -np.inf


def evaluate(
    policy: Policy,
    envs: VectorEnv[Any, Any, Any],
    episodes: int,
    seed: int,
    families: Sequence[str] = (),
) -> dict[str, Any]:
    """Success with its 95% interval. Episodes take the `families`, a reset option, in turn."""
    policy = policy.for_env(envs)
    outcomes = [Outcome(families[k % len(families)] if families else None) for k in range(episodes)]
    waiting = list(reversed(range(episodes)))
    playing: dict[int, Outcome] = {}
    observations, _ = envs.reset(seed=seed)
    with tqdm(total=episodes, desc="Scoring", unit="episode", delay=1, mininterval=2) as bar:
        while waiting or playing:
            starting = np.zeros(envs.num_envs, np.bool_)
            for env in [env for env in range(envs.num_envs) if env not in playing][: len(waiting)]:
                number = waiting.pop()
                playing[env], starting[env] = outcomes[number], True
                options: dict[str, Any] = {"reset_mask": np.arange(envs.num_envs) == env}
                if families:
                    options["family"] = outcomes[number].family
                seeds: Any = [seed + number] * envs.num_envs
                observations, _ = envs.reset(seed=seeds, options=options)
            observations, rewards, terminated, truncated, infos = envs.step(
                policy.act_batch(observations, starting)
            )
            for env, outcome in list(playing.items()):
                outcome.success |= bool("is_success" in infos and infos["is_success"][env])
                outcome.total_reward += float(rewards[env])
                outcome.best_reward = max(outcome.best_reward, float(rewards[env]))
                if terminated[env] or truncated[env]:
                    del playing[env]
                    bar.update()
    return _summary(outcomes)


def _summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    by_family = defaultdict(list)
    for outcome in outcomes:
        if outcome.family:
            by_family[outcome.family].append(outcome.success)
    successes = sum(outcome.success for outcome in outcomes)
    return {
        "success": successes / len(outcomes),
        "interval": list(wilson_interval(successes, len(outcomes))),
        "episodes": len(outcomes),
        "by_family": {family: float(np.mean(flags)) for family, flags in by_family.items()},
        "return": float(np.mean([outcome.total_reward for outcome in outcomes])),
        "best_reward": float(np.mean([outcome.best_reward for outcome in outcomes])),
    }
