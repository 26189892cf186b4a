"""The client's side of the speed benchmark. It imports no torch, so that many can run."""

import itertools
import time
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from worldsim_client.backend import Floats, Pixels


@dataclass(frozen=True)
class Script:
    starts: Pixels  # (episodes, height, width, 3)
    actions: Floats  # (episodes, steps, action_dim)


def steps_per_second(envs: VectorEnv[Any, Any, Any], script: Script, seconds: float) -> float:
    """Only steps are timed. The first pass warms up."""
    count, spent, steps = envs.num_envs, 0.0, 0
    envs.reset(seed=0)
    for turn in itertools.count():
        episodes = (np.arange(count) + turn * count) % len(script.starts)
        for env, start in enumerate(script.starts[episodes]):
            envs.reset(options={"pixels": start, "reset_mask": np.arange(count) == env})
        started = time.perf_counter()
        for actions in script.actions[episodes].swapaxes(0, 1):
            envs.step(actions)
        if turn:
            spent += time.perf_counter() - started
            steps += count * script.actions.shape[1]
        if spent > seconds:
            break
    return steps / spent


def run_client(
    address: str, script: Script, number: int, barrier: Any, seconds: float
) -> tuple[int, float]:
    """The steps that one env takes in `seconds` once all are ready, and its own CPU seconds."""
    env = gymnasium.make(
        "worldsim_client:worldsim/Remote-v0", address=address, terminate_on_success=False
    )
    steps = 0
    for turn in itertools.count():
        if turn == 1:
            barrier.wait()
            steps, deadline = 0, time.perf_counter() + seconds
            cpu_before = time.process_time()  # Of every thread, so gRPC's count too.
        episode = (number + turn) % len(script.starts)
        env.reset(seed=episode, options={"pixels": script.starts[episode]})
        for action in script.actions[episode]:
            env.step(action)
            if turn and time.perf_counter() > deadline:
                cpu = time.process_time() - cpu_before
                env.close()
                return steps, cpu
            steps += 1
    raise AssertionError
