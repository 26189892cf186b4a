"""Scoring a policy on a vector env. Episode k has seed `seed + k`, whatever the batch."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv
from tqdm import tqdm

from worldsim.estimates import share
from worldsim.policy.policy import Policy

Options = Mapping[str, Any]


@dataclass
class Outcome:
    family: str | None = None
    success: bool = False
    total_reward: float = 0.0
    best_reward: float = -np.inf
    steps: int = 0

    def add(self, reward: float, success: bool) -> None:
        self.success |= success
        self.total_reward += reward
        self.best_reward = max(self.best_reward, reward)
        self.steps += 1


def evaluate(
    policy: Policy,
    envs: VectorEnv[Any, Any, Any],
    episodes: int,
    seed: int,
    families: Sequence[str] = (),
) -> dict[str, Any]:
    """Success with its 95% interval. Episodes take the `families`, a reset option, in turn."""
    return summary(play(policy, envs, in_turn(families, episodes), seed))


def in_turn(families: Sequence[str], episodes: int) -> list[Options]:
    """The reset options of episodes that are spread evenly over any families."""
    choices: list[Options] = [{"family": family} for family in families] or [{}]
    return [choices[number % len(choices)] for number in range(episodes)]


def play(
    policy: Policy, envs: VectorEnv[Any, Any, Any], starts: Sequence[Options], seed: int
) -> list[Outcome]:
    """One episode from each of these reset options."""
    policy = policy.for_env(envs)
    outcomes = [Outcome(options.get("family")) for options in starts]
    waiting = deque(range(len(starts)))
    playing: dict[int, int] = {}  # Each busy env's episode.
    observations, _ = envs.reset(seed=seed)
    with tqdm(total=len(starts), desc="Scoring", unit="episode", delay=1, mininterval=2) as bar:
        while waiting or playing:
            starting = np.zeros(envs.num_envs, np.bool_)
            alike = defaultdict(list)  # Envs with the same options share a reset.
            for env in [env for env in range(envs.num_envs) if env not in playing][: len(waiting)]:
                playing[env], starting[env] = waiting.popleft(), True
                alike[id(starts[playing[env]])].append(env)
            for group in alike.values():
                seeds: Any = [seed + playing.get(env, 0) for env in range(envs.num_envs)]
                mask = np.isin(np.arange(envs.num_envs), group)
                options = {**starts[playing[group[0]]], "reset_mask": mask}
                observations, _ = envs.reset(seed=seeds, options=options)
            observations, rewards, terminated, truncated, infos = envs.step(
                policy.act_batch(observations, starting)
            )
            for env, number in list(playing.items()):
                success = bool("is_success" in infos and infos["is_success"][env])
                outcomes[number].add(float(rewards[env]), success)
                if terminated[env] or truncated[env]:
                    del playing[env]
                    bar.update()
    return outcomes


def summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    by_family = defaultdict(list)
    for outcome in outcomes:
        if outcome.family:
            by_family[outcome.family].append(outcome.success)
    success = share([outcome.success for outcome in outcomes])
    return {
        "success": success.value,
        "interval": list(success.interval),
        "episodes": len(outcomes),
        "by_family": {family: float(np.mean(flags)) for family, flags in by_family.items()},
        "return": float(np.mean([outcome.total_reward for outcome in outcomes])),
        "best_reward": float(np.mean([outcome.best_reward for outcome in outcomes])),
    }


def families_of(envs: VectorEnv[Any, Any, Any]) -> tuple[str, ...]:
    """An env that has `families` takes one as a reset option, so episodes can be spread evenly."""
    return (
        tuple(getattr(envs.envs[0].unwrapped, "families", ()))
        if isinstance(envs, SyncVectorEnv)
        else ()
    )
