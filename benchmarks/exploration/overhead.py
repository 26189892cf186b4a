"""What each bonus adds to the time of a step of RL."""

import math
import time
from argparse import Namespace
from contextlib import closing
from statistics import median

import torch

from benchmarks.table import Table
from worldsim.cli.envs import IMAGINED, TABLETOP, make_envs
from worldsim.cli.rl import ENVS
from worldsim.exploration.methods import BONUSES, method
from worldsim.policy.policy import load_policy
from worldsim.policy.ppo import PPO, Settings

UPDATES = 2 * Settings.epochs * Settings.minibatches  # Two rounds.


def seconds(env_id: str, names: list[str], seeds: list[int]) -> dict[str, list[float]]:
    """The methods take turns, so that a slow spell of the machine hits them alike."""
    times: dict[str, list[float]] = {name: [] for name in names}
    with closing(make_envs(env_id, ENVS, {})) as envs:
        for seed in seeds:
            for name in names:
                bonus = None if name == "none" else method(name)
                ppo = PPO(load_policy("tabletop-bc").network, envs, Settings(), seed, bonus)
                started = time.perf_counter()
                ppo.improve(math.inf, UPDATES)
                times[name].append(time.perf_counter() - started)
    return times


def table(args: Namespace) -> Table:
    torch.set_num_threads(1)
    names = args.methods or list(BONUSES)
    columns = [seconds(env, ["none", *names], args.seeds) for env in (TABLETOP, IMAGINED)]
    rows = [
        [name, *(f"{median(each[name]) / median(each['none']) - 1:+.0%}" for each in columns)]
        for name in names
    ]
    return Table("Time added to a step of RL", ["Bonus", "True tabletop", "Imagined"], rows)
