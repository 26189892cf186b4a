"""Recording a policy's true rollouts, many envs at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.vector.utils import concatenate, create_empty_array
from torch import Tensor
from tqdm import tqdm

from worldsim.data.collect import DEFAULT_STEP_LIMIT, Recording, describe, episode_seed
from worldsim.data.store import StoreWriter
from worldsim.policy.policy import Policy


def record_rollouts(
    policy: Policy,
    envs: Sequence[Env[Any, Any]],
    out: Path,
    episodes: int,
    noise: Tensor,
    seed: int,
) -> list[bool | None]:
    """Returns each episode's success. `noise` is a spread, in halves of the actions' range."""
    policy, info = policy.for_env(envs[0]), describe(envs[0], seed, actions=True)
    policy.noise = noise
    limit, space = info.max_episode_steps or DEFAULT_STEP_LIMIT, envs[0].observation_space
    batch: Any = create_empty_array(space, len(envs))
    seeds = [episode_seed(seed, position) for position in reversed(range(episodes))]
    playing = [Recording(env, seeds.pop(), limit) for env in envs[:episodes]]
    playing += [playing[0]] * (len(envs) - len(playing))  # Only to fill the batch.
    busy, starting = list(range(min(episodes, len(envs)))), np.ones(len(envs), np.bool_)
    successes = []
    with StoreWriter(out, info) as writer, tqdm(desc="Rollouts", total=episodes) as bar:
        while busy:
            observations = concatenate(space, [each.observation for each in playing], batch)
            actions = policy.act_batch(observations, starting)
            starting[:] = False
            for number in busy.copy():
                if playing[number].step(actions[number]):
                    continue
                writer.add(episode := playing[number].episode())
                successes.append(episode.success)
                bar.update()
                if seeds:
                    playing[number] = Recording(envs[number], seeds.pop(), limit)
                    starting[number] = True
                else:
                    busy.remove(number)
    return successes
