"""What each bonus adds to the time of a step of RL."""

import math
import time
from argparse import Namespace
from contextlib import closing

import torch

from benchmarks.table import Table
from worldsim.cli.envs import RL_ENVS, TABLETOP, make_envs
from worldsim.exploration.methods import BONUSES, method
from worldsim.policy.policy import load_policy
from worldsim.policy.ppo import PPO, Settings

PLAIN = Settings(hindsight=0)  # Its cost would flatter the bonuses.
UPDATES = 2 * Settings.epochs * Settings.minibatches  # Two rounds.


def table(args: Namespace) -> Table:
    """On the true tabletop, whose steps are the cheapest. The methods take turns."""
    torch.set_num_threads(1)
    best = dict.fromkeys(["none", *(args.methods or BONUSES)], math.inf)
    with closing(make_envs(TABLETOP, RL_ENVS, {})) as envs:
        for seed in args.seeds:
            for name in best:
                bonus = None if name == "none" else method(name)
                ppo = PPO(load_policy("tabletop-bc").network, envs, PLAIN, seed, bonus)
                started = time.perf_counter()
                ppo.improve(math.inf, UPDATES)
                best[name] = min(best[name], time.perf_counter() - started)
    plain = best.pop("none")
    rows = [[name, f"{seconds / plain - 1:+.0%}"] for name, seconds in best.items()]
    return Table("Time added to a step of RL, by the quickest runs", ["Bonus", "Added"], rows)
