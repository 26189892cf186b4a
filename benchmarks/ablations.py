"""What each part of RL adds to true success on the tabletop, at equal imagined steps."""

import argparse
import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import torch

from benchmarks.table import Table
from worldsim.cli.arguments.common import COUNT, SEED
from worldsim.cli.envs import IMAGINED, RL_ENVS, TABLETOP, make_envs
from worldsim.policy.evaluation import evaluate
from worldsim.policy.policy import load_policy
from worldsim.policy.ppo import PPO, REINFORCE, Settings
from worldsim.tabletop import FAMILIES

VARIANTS = {
    "ppo": Settings(),
    "no-hindsight": replace(Settings(), hindsight=0),
    "no-uncertainty": replace(Settings(), trusted=1),
    "no-anchor": replace(Settings(), anchor=0),
    "reinforce": REINFORCE,
}
SCORING_SEED = 500_000  # Apart from the episodes of the headline figures, since this guides tuning.


def success(args: argparse.Namespace, settings: Settings, seed: int) -> float:
    torch.manual_seed(seed)
    policy = load_policy(args.policy)
    segments = math.ceil(args.steps / (RL_ENVS * settings.segment))
    how = {"world": args.world, "max_episode_steps": policy.network.patience()}
    with closing(make_envs(IMAGINED, RL_ENVS, how)) as envs:
        torch.set_num_threads(1)
        updates = segments * settings.epochs * settings.minibatches
        PPO(policy.network, envs, settings, seed).improve(math.inf, updates)
    with closing(make_envs(TABLETOP, RL_ENVS, {})) as envs:
        return float(evaluate(policy, envs, args.episodes, SCORING_SEED, FAMILIES)["success"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ablations", description=__doc__)
    parser.add_argument("--policy", default="tabletop-bc")
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--only", choices=VARIANTS, nargs="+", default=list(VARIANTS))
    parser.add_argument("--steps", type=COUNT, default=50_000)
    parser.add_argument("--episodes", type=COUNT, default=1200)
    parser.add_argument("--seeds", type=SEED, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    rows = []
    for name in args.only:
        found = [success(args, VARIANTS[name], seed) for seed in args.seeds]
        rows.append([name, f"{np.mean(found):.3f}", ", ".join(f"{each:.3f}" for each in found)])
    note = f"{args.steps:,} imagined steps, and {args.episodes:,} true episodes for each seed."
    print(Table("Parts of RL", ["Variant", "Success", "By seed"], rows, note).markdown())


if __name__ == "__main__":
    main()
